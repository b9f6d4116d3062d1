/* The conformance suite on PostgreSQL, and the tests specific to it. The argument "conformance",
 * for use through a pooler, runs only the suite. */
#include "database.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/faults.h"

/* The change log entry for a claim of the key "late". */
#define LOG_LATE_CLAIM "INSERT INTO dibs.changes (kinds, keys) VALUES ('{1}', '{late}')"

static store *test_store;
static store_cursor cursor;
static dibs_error error;

static int set_up(void **) {
    test_store = create_and_open_store(reset_database());
    cursor = get_snapshot(test_store).cursor;
    return 0;
}

static int tear_down(void **) {
    store_close(test_store);
    return 0;
}

static dibs_status try_claim(store *target, const char *key) {
    const store_mutation mutation = {.record = make_claimed_record(key, "1")};
    return store_write(target, &(atomic_write){.mutations = &mutation, .count = 1}, 1, &error);
}

static void an_open_transaction_blocks_no_poll_and_its_commit_is_reported(void **) {
    PGconn *const slow_writer =
        open_sql_session("BEGIN; SAVEPOINT within; " LOG_LATE_CLAIM "; RELEASE within");
    put_record(test_store, make_claimed_record("prompt", ""));
    assert_string_equal(format_changes_since(test_store, &cursor), "+prompt ");
    assert_string_equal(format_changes_since(test_store, &cursor), "");
    close_sql_session(slow_writer, "COMMIT");
    assert_string_equal(format_changes_since(test_store, &cursor), "+late ");
    assert_string_equal(format_changes_since(test_store, &cursor), "");
}

static void more_than_max_pending_open_transactions_lose_no_change(void **) {
    PGconn *idle[CURSOR_MAX_PENDING];
    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        idle[i] = open_sql_session("BEGIN; SELECT pg_current_xact_id()");
    }
    PGconn *const slow_writer = open_sql_session("BEGIN; " LOG_LATE_CLAIM);
    put_record(test_store, make_claimed_record("prompt", ""));
    assert_string_equal(format_changes_since(test_store, &cursor), "+prompt ");
    close_sql_session(slow_writer, "COMMIT");
    assert_string_equal(format_changes_since(test_store, &cursor), "+late +prompt ");
    assert_string_equal(format_changes_since(test_store, &cursor), "");
    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        close_sql_session(idle[i], "ROLLBACK");
    }
}

static void prune_ten_minutes_later(void) {
    run_sql("UPDATE dibs.feed SET next_due = now(); SELECT dibs.prune()");
}

static void only_a_cursor_before_the_pruned_id_needs_a_rebuild(void **) {
    store_cursor stale_cursor = cursor;
    put_record(test_store, make_claimed_record("old", ""));
    prune_ten_minutes_later();
    assert_string_equal(format_changes_since(test_store, &cursor), "+old ");
    put_record(test_store, make_claimed_record("new", ""));
    prune_ten_minutes_later();
    assert_int_equal(query_number("SELECT count(*) FROM dibs.changes"), 1);
    assert_string_equal(format_changes_since(test_store, &cursor), "+new ");
    assert_string_equal(format_changes_since(test_store, &stale_cursor), "reserved rebuild ");
}

static void writes_prune_the_change_log(void **) {
    put_record(test_store, make_claimed_record("old", ""));
    prune_ten_minutes_later();
    run_sql("UPDATE dibs.feed SET next_due = now()");
    for (int i = 0; i < 400; i++) {
        try_mutation(test_store, (store_mutation){.record = make_claimed_record("old", "")});
    }
    assert_int_equal(query_number("SELECT count(*) FROM dibs.changes"), 0);
}

static void a_new_epoch_deletes_changes_with_unassigned_transaction_ids(void **) {
    run_sql("INSERT INTO dibs.changes VALUES (1e15, '{1}', '{ghost}');"
            "UPDATE dibs.feed SET origin = 'a dump', pruned = 1e15");
    assert_string_equal(format_changes_since(test_store, &cursor), "reserved rebuild ");
    assert_string_equal(format_changes_since(test_store, &cursor), "");
}

static void changes_that_a_restore_adds_later_end_the_epoch(void **) {
    run_sql("INSERT INTO dibs.changes SELECT 1e15 + n, '{1}', '{restored}'"
            " FROM generate_series(1, 10000) n");
    assert_string_equal(format_changes_since(test_store, &cursor), "reserved rebuild ");
    assert_int_equal(query_number("SELECT count(*) FROM dibs.changes"), 0);
}

static void a_write_that_is_open_while_an_epoch_begins_is_reported(void **) {
    PGconn *const writer = open_sql_session("BEGIN; " LOG_LATE_CLAIM);
    run_sql("DELETE FROM dibs.feed");
    assert_string_equal(format_changes_since(test_store, &cursor), "reserved rebuild ");
    close_sql_session(writer, "COMMIT");
    assert_string_equal(format_changes_since(test_store, &cursor), "+late ");
}

constexpr int64_t MINUTE_MS = 60000;
constexpr int64_t DAY_MS = 1440 * MINUTE_MS;

/* Sets the store's clock to `offset_ms` after the server's. */
static void set_clock_offset(int64_t offset_ms) {
    char script[256];
    snprintf(script, sizeof script,
             "CREATE OR REPLACE FUNCTION dibs.now_ms() RETURNS bigint LANGUAGE sql STABLE AS $$"
             " SELECT floor(extract(epoch FROM statement_timestamp()) * 1000)::bigint + %" PRId64
             " $$",
             offset_ms);
    run_sql(script);
}

static void write_at_offset(int64_t offset_ms, int write_count) {
    set_clock_offset(offset_ms);
    for (int i = 0; i < write_count; i++) {
        try_mutation(test_store, (store_mutation){.record = make_claimed_record("other", "")});
    }
}

static void put_hold_and_cooldown(int64_t duration_ms) {
    const int64_t until_ms = get_snapshot(test_store).now_ms + duration_ms;
    put_record(test_store, (store_record){.key = string_wrap("held"), .held_until_ms = until_ms});
    put_record(test_store,
               (store_record){.key = string_wrap("cooling"), .cooling_until_ms = until_ms});
}

static long count_expiring_records(void) {
    return query_number("SELECT count(*) FROM dibs.names WHERE key IN ('held', 'cooling')");
}

static void writes_under_a_wrong_clock_purge_nothing_live(void **) {
    put_hold_and_cooldown(30 * DAY_MS);
    write_at_offset(40 * DAY_MS, 50);
    write_at_offset(40 * DAY_MS + 50 * MINUTE_MS, 50);
    assert_int_equal(count_expiring_records(), 2);

    /* A write under the corrected clock discards the wrong sample. */
    write_at_offset(0, 1);
    write_at_offset(80 * DAY_MS, 50);
    assert_int_equal(count_expiring_records(), 2);
}

static void a_wrong_clock_after_a_crash_purges_nothing_live(void **) {
    put_hold_and_cooldown(30 * DAY_MS);
    run_sql("TRUNCATE dibs.feed, dibs.changes");
    write_at_offset(40 * DAY_MS, 5);
    assert_string_equal(format_changes_since(test_store, &cursor), "reserved rebuild ");
    write_at_offset(40 * DAY_MS, 5);
    assert_int_equal(count_expiring_records(), 2);
}

static void a_record_is_purged_an_hour_before_the_confirmed_time(void **) {
    put_hold_and_cooldown(30 * MINUTE_MS);
    write_at_offset(70 * MINUTE_MS, 2);
    write_at_offset(140 * MINUTE_MS, 2); /* confirms minute 70 */
    assert_int_equal(count_expiring_records(), 2);
    write_at_offset(210 * MINUTE_MS, 2); /* confirms minute 140 */
    assert_int_equal(count_expiring_records(), 0);
}

static void a_wrong_clock_does_not_postpone_pruning(void **) {
    put_record(test_store, make_claimed_record("old", ""));
    prune_ten_minutes_later();
    run_sql("UPDATE dibs.feed SET next_due = now() + interval '40 days'; SELECT dibs.prune()");
    assert_int_equal(query_number("SELECT count(*) FROM dibs.changes"), 0);
}

static void a_store_that_writes_have_emptied_is_complete(void **) {
    put_record(test_store, make_claimed_record("ada", ""));
    const store_record ada = {.key = string_wrap("ada"),
                              .version = get_record_version(test_store, "ada")};
    assert_true(try_mutation(test_store, (store_mutation){.record = ada, .remove = true}));
    run_sql("DELETE FROM dibs.feed");
    assert_string_equal(format_changes_since(test_store, &cursor), "reserved rebuild ");
}

static void a_truncated_table_is_an_error(void **) {
    put_record(test_store, make_claimed_record("ada", ""));
    run_sql("TRUNCATE dibs.names");
    bool is_live = false;
    assert_int_equal(store_check_live(test_store, &(string_view){"ada", 3}, 1, &is_live, &error),
                     DIBS_UNAVAILABLE);
    assert_contains(error.message, "dibs.names is empty");
    assert_int_equal(try_claim(test_store, "ada"), DIBS_UNAVAILABLE);
}

static void a_dropped_schema_is_named_in_the_error(void **) {
    reset_database();
    change_summary summary;
    store_snapshot snapshot;
    store_counts counts;
    bool is_live = false;
    dibs_error errors[4];
    assert_int_equal(
        store_read_changes(test_store, &cursor, &summary, nullptr, nullptr, &errors[0]),
        DIBS_NOT_FOUND);
    assert_int_equal(
        store_check_live(test_store, &(string_view){"ada", 3}, 1, &is_live, &errors[1]),
        DIBS_NOT_FOUND);
    assert_int_equal(store_scan(test_store, &snapshot, nullptr, &errors[2]), DIBS_NOT_FOUND);
    assert_int_equal(store_count_records(test_store, &counts, &errors[3]), DIBS_NOT_FOUND);
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        assert_contains(errors[i].message, "the schema dibs was dropped");
    }
    assert_int_equal(try_claim(test_store, "ada"), DIBS_NOT_FOUND);
    assert_contains(error.message, "the schema dibs was dropped");
}

static void a_store_that_was_replaced_is_neither_read_nor_written(void **) {
    assert_ok(store_create(reset_database(), &TEST_DEFINITION, nullptr));
    change_summary summary;
    bool is_live = false;
    assert_int_equal(store_read_changes(test_store, &cursor, &summary, nullptr, nullptr, nullptr),
                     DIBS_FOREIGN);
    assert_int_equal(store_check_live(test_store, &(string_view){"ada", 3}, 1, &is_live, nullptr),
                     DIBS_FOREIGN);
    assert_int_equal(try_claim(test_store, "ada"), DIBS_FOREIGN);
}

static void a_lock_timeout_fails_the_write_with_a_known_outcome(void **) {
    store *short_timeout_store = nullptr;
    assert_ok(store_open(&short_timeout_store, get_database_location(), 2000, nullptr));
    PGconn *const blocker = open_sql_session("BEGIN; INSERT INTO dibs.names VALUES ('ada')");
    assert_int_equal(try_claim(short_timeout_store, "ada"), DIBS_UNAVAILABLE);
    close_sql_session(blocker, "ROLLBACK");
    assert_int_equal(get_record_version(test_store, "ada"), VERSION_ABSENT);
    assert_ok(try_claim(short_timeout_store, "ada"));
    store_close(short_timeout_store);
}

static void a_second_builder_is_rejected_while_the_first_is_open(void **) {
    store_builder *first = nullptr;
    assert_ok(store_builder_begin(&first, reset_database(), &TEST_DEFINITION, nullptr));
    assert_int_equal(store_create(get_database_location(), &TEST_DEFINITION, &error), DIBS_EXISTS);
    assert_contains(error.message, "another process");
    assert_ok(store_builder_commit(first, nullptr));
}

static void a_foreign_schema_is_not_modified(void **) {
    reset_database();
    run_sql("CREATE SCHEMA dibs; CREATE TABLE dibs.names AS SELECT 7 AS theirs");
    assert_int_equal(store_create(get_database_location(), &TEST_DEFINITION, nullptr),
                     DIBS_FOREIGN);
    assert_int_equal(query_number("SELECT theirs FROM dibs.names"), 7);
}

static void corruption_and_unsupported_formats_are_detected(void **) {
    run_sql("INSERT INTO dibs.names VALUES ('ada', NULL, repeat('x', 999)::bytea)");
    bool is_live = false;
    assert_int_equal(store_check_live(test_store, &(string_view){"ada", 3}, 1, &is_live, nullptr),
                     DIBS_CORRUPT);
    run_sql("ALTER TABLE dibs.names DROP CONSTRAINT names_pkey");
    assert_int_equal(store_verify(test_store, nullptr), DIBS_CORRUPT);
    assert_int_not_equal(try_claim(test_store, "bob"), DIBS_OK);
    run_sql("UPDATE dibs.settings SET format = 2");
    store *newer_store = nullptr;
    assert_int_equal(store_open(&newer_store, get_database_location(), 0, nullptr),
                     DIBS_NEWER_FORMAT);
    run_sql("UPDATE dibs.settings SET format = 0");
    assert_int_equal(store_open(&newer_store, get_database_location(), 0, nullptr), DIBS_FOREIGN);
}

static dibs_status count_key(string_view, bool claimed, void *count) {
    *(size_t *)count += claimed;
    return DIBS_OK;
}

static void a_load_and_a_scan_span_several_batches(void **) {
    constexpr size_t RECORD_COUNT = 8192;
    static bool conflicted[RECORD_COUNT];
    store_record *const records = make_numbered_records(RECORD_COUNT);
    put_record(test_store, records[5000]);
    assert_ok(store_load(test_store, records, RECORD_COUNT, conflicted, nullptr));
    for (size_t i = 0; i < RECORD_COUNT; i++) {
        assert_int_equal(conflicted[i], i == 5000);
    }
    size_t count = 0;
    store_snapshot snapshot;
    assert_ok(store_scan(test_store, &snapshot,
                         &(store_visitors){.key = count_key, .context = &count}, nullptr));
    assert_int_equal(count, RECORD_COUNT);
    free(records);
}

static void an_allocation_failure_is_reported_and_writes_nothing(void **) {
    for (size_t allocation_count = 0;; allocation_count++) {
        fail_allocation_after(allocation_count);
        store *other = nullptr;
        dibs_status status = store_open(&other, get_database_location(), 0, nullptr);
        status = status != DIBS_OK ? status : try_claim(other, "ada");
        store_close(other);
        if (!allocation_failed()) {
            assert_ok(status);
            return;
        }
        assert_int_equal(status, DIBS_NO_MEMORY);
        assert_int_equal(get_record_version(test_store, "ada"), VERSION_ABSENT);
    }
}

/* Writes an hour from now, with that time confirmed. */
static void purge_expired_records(void) {
    store *const writer = open_store(get_database_location());
    set_clock_offset(60 * MINUTE_MS);
    run_sql("UPDATE dibs.feed SET pruned = dibs.now_ms(), next_pruned = dibs.now_ms()"
            " WHERE origin = 'purge clock'");
    assert_ok(store_write(writer, nullptr, 0, nullptr));
    set_clock_offset(0);
    store_close(writer);
}

#define WITH_EMPTY_STORE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_EMPTY_STORE(an_open_transaction_blocks_no_poll_and_its_commit_is_reported),
        WITH_EMPTY_STORE(more_than_max_pending_open_transactions_lose_no_change),
        WITH_EMPTY_STORE(only_a_cursor_before_the_pruned_id_needs_a_rebuild),
        WITH_EMPTY_STORE(writes_prune_the_change_log),
        WITH_EMPTY_STORE(a_new_epoch_deletes_changes_with_unassigned_transaction_ids),
        WITH_EMPTY_STORE(changes_that_a_restore_adds_later_end_the_epoch),
        WITH_EMPTY_STORE(a_write_that_is_open_while_an_epoch_begins_is_reported),
        WITH_EMPTY_STORE(writes_under_a_wrong_clock_purge_nothing_live),
        WITH_EMPTY_STORE(a_wrong_clock_after_a_crash_purges_nothing_live),
        WITH_EMPTY_STORE(a_record_is_purged_an_hour_before_the_confirmed_time),
        WITH_EMPTY_STORE(a_wrong_clock_does_not_postpone_pruning),
        WITH_EMPTY_STORE(a_store_that_writes_have_emptied_is_complete),
        WITH_EMPTY_STORE(a_truncated_table_is_an_error),
        WITH_EMPTY_STORE(a_dropped_schema_is_named_in_the_error),
        WITH_EMPTY_STORE(a_store_that_was_replaced_is_neither_read_nor_written),
        WITH_EMPTY_STORE(a_lock_timeout_fails_the_write_with_a_known_outcome),
        WITH_EMPTY_STORE(a_second_builder_is_rejected_while_the_first_is_open),
        WITH_EMPTY_STORE(a_foreign_schema_is_not_modified),
        WITH_EMPTY_STORE(corruption_and_unsupported_formats_are_detected),
        WITH_EMPTY_STORE(a_load_and_a_scan_span_several_batches),
        WITH_EMPTY_STORE(an_allocation_failure_is_reported_and_writes_nothing),
    };
    const int failure_count = run_conformance_suite(
        &(store_fixture){reset_database, sleep_ms, .purge_expired = purge_expired_records});
    if (argc > 1 && strcmp(argv[1], "conformance") == 0) {
        return failure_count;
    }
    return failure_count + cmocka_run_group_tests(tests, nullptr, nullptr);
}
