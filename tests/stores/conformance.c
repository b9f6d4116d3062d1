/* The contracts of stores/store.h, for any back end. */
#include "stores/fixture.h"

#include <stdio.h>
#include <stdlib.h>

static constexpr int64_t SHORT_HOLD_MS = 500;
static constexpr int64_t HOUR_MS = 3600000;

static constexpr int64_t YEAR_MS = 365LL * 24 * HOUR_MS;

static const store_fixture *fixture;
static const char *location;
static store *handle;

static int set_up_without_store(void **) {
    location = fixture->get_unused_location();
    handle = nullptr;
    return 0;
}

static int set_up_empty_store(void **state) {
    set_up_without_store(state);
    handle = create_and_open_store(location);
    return 0;
}

static int tear_down(void **) {
    store_close(handle);
    return 0;
}

static store_record make_held_record(const char *key, int64_t duration_ms) {
    store_record record = make_claimed_record(key, "holder");
    record.held_until_ms = get_snapshot(handle).now_ms + duration_ms;
    return record;
}

static bool is_live(const char *key) {
    const string_view name = string_wrap(key);
    bool live = true;
    assert_ok(store_check_live(handle, &name, 1, &live, nullptr));
    return live;
}

/* A store without a change log reports no keys. */
static const char *get_expected_changes(const char *changes) {
    return store_has_capability(handle, STORE_CHANGE_LOG) ? changes : "";
}

static void opening_never_creates_a_store(void **) {
    assert_int_equal(store_open(&handle, location, 0, nullptr), DIBS_NOT_FOUND);
    assert_int_equal(store_open(&handle, location, 0, nullptr), DIBS_NOT_FOUND);
    assert_null(handle);
}

static void a_store_is_created_once_and_keeps_its_header(void **) {
    assert_int_equal(store_create(location, &TEST_DEFINITION, nullptr), DIBS_EXISTS);
    assert_int_equal(handle->header.settings.rule, TEST_DEFINITION.settings.rule);
    assert_int_equal(handle->header.settings.min_length, TEST_DEFINITION.settings.min_length);
    assert_int_equal(handle->header.settings.max_length, TEST_DEFINITION.settings.max_length);
    assert_int_equal(handle->header.settings.cooldown_ms, TEST_DEFINITION.settings.cooldown_ms);
    assert_int_equal(handle->header.rule_version, TEST_DEFINITION.rule_version);
}

static void a_builder_is_invisible_until_commit_and_predicts_its_cursor(void **) {
    store_builder *builder = nullptr;
    assert_ok(store_builder_begin(&builder, location, &TEST_DEFINITION, nullptr));
    const store_record record = make_claimed_record("ada", "");
    assert_ok(store_builder_add(builder, &record, 1, nullptr));
    assert_int_equal(store_open(&handle, location, 0, nullptr), DIBS_NOT_FOUND);
    store_builder predicted = *builder;
    assert_ok(store_builder_commit(builder, nullptr));

    handle = open_store(location);
    assert_stored(handle, record);
    assert_int_equal(handle->header.identity, predicted.header.identity);
    assert_string_equal(format_changes_since(handle, &predicted.cursor), "");
}

static void an_aborted_builder_leaves_the_location_unused(void **) {
    store_builder *builder = nullptr;
    assert_ok(store_builder_begin(&builder, location, &TEST_DEFINITION, nullptr));
    const store_record duplicates[] = {make_claimed_record("ada", "1"),
                                       make_claimed_record("ada", "2")};
    assert_int_equal(store_builder_add(builder, duplicates, 2, nullptr), DIBS_BAD_ARGUMENT);
    store_builder_abort(builder);
    handle = create_and_open_store(location);
    assert_false(is_live("ada"));
}

static void a_builder_keeps_fields_that_first_appear_late(void **) {
    static constexpr size_t COUNT = 2000;
    store_record *const records = make_numbered_records(COUNT);
    records[300].spelling = string_wrap("N0000300");
    records[700].owner = string_wrap("007");
    records[1100].since_ms = 5;
    records[1500].held_until_ms = INT64_MAX;
    records[1990].cooling_until_ms = INT64_MAX;
    create_store_with_records(location, records, COUNT);
    handle = open_store(location);
    assert_all_stored(handle, records, COUNT);
    assert_in_range(get_snapshot(handle).records, COUNT / 2, COUNT * 2);
    assert_in_range(get_snapshot(handle).key_bytes, COUNT * 4, COUNT * 16);
    assert_ok(store_verify(handle, nullptr));
    free(records);
}

static void many_lookups_stay_correct_across_a_commit(void **) {
    static constexpr size_t COUNT = 10000;
    static string_view keys[COUNT];
    static bool live[COUNT];
    store_record *const records = make_numbered_records(COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        keys[i] = records[i].key;
    }
    create_store_with_records(location, records, COUNT / 2);
    handle = open_store(location);
    for (size_t stored = COUNT / 2; stored < COUNT / 2 + 3; stored++) {
        assert_ok(store_check_live(handle, keys, COUNT, live, nullptr));
        for (size_t i = 0; i < COUNT; i++) {
            assert_int_equal(live[i], i < stored);
        }
        put_record(handle, records[stored]);
        assert_stored(handle, records[stored]);
    }
    free(records);
}

static void a_record_survives_closing_in_every_field(void **) {
    char longest[DIBS_NAME_MAX];
    memset(longest, 'x', sizeof longest);
    const string_view name = {longest, sizeof longest};
    const store_record record = {name, string_wrap("Zoë'); --"), name, 1, INT64_MAX, 3, UINT64_MAX,
                                 0};
    put_record(handle, record);
    store_close(handle);
    handle = open_store(location);
    assert_stored(handle, record);
}

static void keys_are_compared_as_bytes(void **) {
    const string_view keys[] = {{"7", 1}, {"007", 3}, {"7.0", 3},  {"a", 1},
                                {"A", 1}, {"a ", 2},  {"a\0b", 3}, {"a\0c", 3}};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        put_record(handle, (store_record){.key = keys[i], .since_ms = (int64_t)i});
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_stored(handle, (store_record){.key = keys[i], .since_ms = (int64_t)i});
    }
    assert_false(is_live(""));
}

static void a_mutation_requires_the_current_version(void **) {
    store_mutation mutation = {.record = make_claimed_record("ada", "1")};
    assert_true(try_mutation(handle, mutation));
    assert_false(try_mutation(handle, mutation));
    mutation.record.version = get_record_version(handle, "ada");
    assert_true(try_mutation(handle, mutation));
    mutation.remove = true;
    assert_false(try_mutation(handle, mutation));
    mutation.record.version = get_record_version(handle, "ada");
    assert_true(try_mutation(handle, mutation));
    assert_false(try_mutation(handle, mutation));
    assert_false(is_live("ada"));
}

static void each_write_of_a_batch_is_atomic(void **) {
    put_record(handle, make_claimed_record("taken", "1"));
    const store_mutation mutations[] = {{.record = make_claimed_record("a", "2")},
                                        {.record = make_claimed_record("taken", "2")},
                                        {.record = make_claimed_record("b", "3")},
                                        {.record = make_claimed_record("c", "3")}};
    atomic_write writes[] = {{mutations, 2, true}, {mutations + 2, 2, false}};
    assert_ok(store_write(handle, writes, 2, nullptr));
    assert_false(writes[0].applied);
    assert_false(is_live("a"));
    assert_stored(handle, make_claimed_record("taken", "1"));
    assert_true(writes[1].applied && is_live("b") && is_live("c"));
}

static void an_expired_record_is_absent_immediately_and_purged_by_later_writes(void **) {
    store_record ancient = make_claimed_record("ancient", "holder");
    ancient.held_until_ms = 1;
    put_record(handle, ancient);
    put_record(handle, make_held_record("brief", SHORT_HOLD_MS));
    put_record(handle, make_held_record("long", YEAR_MS));
    put_record(handle, make_held_record("confirmed", SHORT_HOLD_MS));
    store_record confirmed = make_claimed_record("confirmed", "holder");
    confirmed.version = get_record_version(handle, "confirmed");
    put_record(handle, confirmed);

    fixture->advance_clock(SHORT_HOLD_MS);
    assert_false(is_live("brief"));
    put_record(handle, make_claimed_record("other", ""));
    assert_int_not_equal(get_record_version(handle, "brief"), VERSION_ABSENT);
    if (fixture->purge_expired != nullptr) {
        fixture->purge_expired();
    }
    assert_int_equal(get_record_version(handle, "ancient"), VERSION_ABSENT);
    assert_true(is_live("long") && is_live("confirmed"));
    assert_ok(store_verify(handle, nullptr));
}

static void only_live_records_are_counted(void **) {
    put_record(handle, make_claimed_record("claimed", ""));
    put_record(handle, make_held_record("held", HOUR_MS));
    store_record cooling = make_held_record("cooling", SHORT_HOLD_MS);
    cooling.cooling_until_ms = cooling.held_until_ms + HOUR_MS;
    put_record(handle, cooling);
    put_record(handle, make_held_record("expired", SHORT_HOLD_MS));
    fixture->advance_clock(SHORT_HOLD_MS);
    store_counts counts;
    assert_ok(store_count_records(handle, &counts, nullptr));
    assert_true(counts.claimed == 1 && counts.held == 1 && counts.cooling == 1 && counts.bytes > 0);
}

static void changes_reach_another_handle_once_and_in_order(void **) {
    store *const follower = open_store(location);
    store_cursor cursor = get_snapshot(follower).cursor;
    put_record(handle, make_claimed_record("b", "1"));
    put_record(handle, make_held_record("a", HOUR_MS));
    assert_true(try_mutation(handle, (store_mutation){{.key = string_wrap("b"),
                                                       .version = get_record_version(handle, "b")},
                                                      .remove = true}));
    assert_string_equal(format_changes_since(follower, &cursor), get_expected_changes("+b -a -b "));
    assert_string_equal(format_changes_since(follower, &cursor), "");
    store_close(follower);
}

static void a_cursor_of_another_history_requires_a_rebuild(void **) {
    store_cursor cursor = {};
    assert_string_equal(format_changes_since(handle, &cursor), "reserved rebuild ");
    cursor.token++;
    assert_string_equal(format_changes_since(handle, &cursor), "reserved rebuild ");
    assert_string_equal(format_changes_since(handle, &cursor), "");
}

static void a_commit_changes_the_commit_version(void **) {
    store *const follower = open_store(location);
    const uint64_t version = store_get_commit_version(follower);
    assert_false(store_is_unchanged(follower, COMMIT_VERSION_NONE));
    put_record(handle, make_claimed_record("ada", ""));
    assert_false(store_is_unchanged(follower, version));
    store_close(follower);
}

static dibs_status print_pattern(string_view pattern, void *context) {
    fprintf(context, "%.*s ", (int)pattern.size, pattern.data);
    return DIBS_OK;
}

static dibs_status print_key_and_write(string_view key, bool claimed, void *context) {
    try_mutation(handle, (store_mutation){.record = make_claimed_record("z", "")});
    fputc(claimed ? '+' : '-', context);
    return print_pattern(key, context);
}

static dibs_status print_owner(const store_record *record, void *context) {
    return print_pattern(record->owner, context);
}

static void a_scan_reads_one_snapshot_and_its_cursor(void **) {
    put_record(handle, make_claimed_record("é", "second"));
    put_record(handle, make_held_record("a", HOUR_MS));
    char text[128];
    FILE *const stream = fmemopen(text, sizeof text, "w");
    const store_visitors visitors = {print_pattern, print_key_and_write, print_owner, stream};
    store_snapshot snapshot;
    assert_ok(store_scan(handle, &snapshot, &visitors, nullptr));
    fclose(stream);
    assert_string_equal(text, "admin* root -a +é holder second ");
    assert_string_equal(format_changes_since(handle, &snapshot.cursor),
                        get_expected_changes("+z "));
}

static dibs_status reject_key(string_view, bool claimed, void *context) {
    *(int *)context += claimed;
    return DIBS_FULL;
}

static void a_visitor_can_stop_without_advancing_the_cursor(void **) {
    store_cursor cursor = get_snapshot(handle).cursor;
    put_record(handle, make_claimed_record("a", ""));
    put_record(handle, make_claimed_record("b", ""));
    int visit_count = 0;
    store_snapshot snapshot;
    const store_visitors visitors = {.key = reject_key, .context = &visit_count};
    assert_int_equal(store_scan(handle, &snapshot, &visitors, nullptr), DIBS_FULL);
    change_summary summary;
    assert_int_equal(
        store_read_changes(handle, &cursor, &summary, reject_key, &visit_count, nullptr),
        store_has_capability(handle, STORE_CHANGE_LOG) ? DIBS_FULL : DIBS_OK);
    assert_int_equal(visit_count, 1 + store_has_capability(handle, STORE_CHANGE_LOG));
    assert_string_equal(format_changes_since(handle, &cursor), get_expected_changes("+a +b "));
}

static void reserved_patterns_are_changed_and_reported(void **) {
    store_snapshot snapshot = get_snapshot(handle);
    const string_view removed[] = {string_wrap("root"), string_wrap("absent")};
    const string_view added[] = {string_wrap("*bot"), string_wrap("admin*")};
    assert_ok(store_reserve(handle, &(reserved_list_change){removed, 2, added, 2}, nullptr));
    assert_string_equal(format_changes_since(handle, &snapshot.cursor), "reserved ");
    char text[128];
    FILE *const stream = fmemopen(text, sizeof text, "w");
    const store_visitors visitors = {.reserved = print_pattern, .context = stream};
    assert_ok(store_scan(handle, &snapshot, &visitors, nullptr));
    fclose(stream);
    assert_string_equal(text, "*bot admin* ");
}

static void a_load_replaces_expired_records_but_never_live_ones(void **) {
    put_record(handle, make_claimed_record("claimed", "first"));
    put_record(handle, make_held_record("held", HOUR_MS));
    put_record(handle, make_held_record("expired", SHORT_HOLD_MS));
    fixture->advance_clock(SHORT_HOLD_MS);
    store_cursor cursor = get_snapshot(handle).cursor;
    const store_record records[] = {
        make_claimed_record("claimed", "late"), make_claimed_record("expired", "late"),
        make_claimed_record("held", "late"), make_claimed_record("new", "late")};
    bool conflicted[COUNT_OF(records)];
    assert_ok(store_load(handle, records, COUNT_OF(records), conflicted, nullptr));
    assert_true(conflicted[0] && !conflicted[1] && conflicted[2] && !conflicted[3]);
    assert_stored(handle, make_claimed_record("claimed", "first"));
    assert_stored(handle, records[1]);
    assert_stored(handle, records[3]);
    assert_contains(format_changes_since(handle, &cursor), get_expected_changes("rebuild "));
    assert_ok(store_verify(handle, nullptr));
}

#define WITHOUT_STORE(test) cmocka_unit_test_setup_teardown(test, set_up_without_store, tear_down)
#define WITH_EMPTY_STORE(test) cmocka_unit_test_setup_teardown(test, set_up_empty_store, tear_down)

int run_conformance_suite(const store_fixture *database_fixture) {
    fixture = database_fixture;
    const struct CMUnitTest conformance[] = {
        WITHOUT_STORE(opening_never_creates_a_store),
        WITH_EMPTY_STORE(a_store_is_created_once_and_keeps_its_header),
        WITHOUT_STORE(a_builder_is_invisible_until_commit_and_predicts_its_cursor),
        WITHOUT_STORE(an_aborted_builder_leaves_the_location_unused),
        WITHOUT_STORE(a_builder_keeps_fields_that_first_appear_late),
        WITHOUT_STORE(many_lookups_stay_correct_across_a_commit),
        WITH_EMPTY_STORE(a_record_survives_closing_in_every_field),
        WITH_EMPTY_STORE(keys_are_compared_as_bytes),
        WITH_EMPTY_STORE(a_mutation_requires_the_current_version),
        WITH_EMPTY_STORE(each_write_of_a_batch_is_atomic),
        WITH_EMPTY_STORE(an_expired_record_is_absent_immediately_and_purged_by_later_writes),
        WITH_EMPTY_STORE(only_live_records_are_counted),
        WITH_EMPTY_STORE(changes_reach_another_handle_once_and_in_order),
        WITH_EMPTY_STORE(a_cursor_of_another_history_requires_a_rebuild),
        WITH_EMPTY_STORE(a_commit_changes_the_commit_version),
        WITH_EMPTY_STORE(a_scan_reads_one_snapshot_and_its_cursor),
        WITH_EMPTY_STORE(a_visitor_can_stop_without_advancing_the_cursor),
        WITH_EMPTY_STORE(reserved_patterns_are_changed_and_reported),
        WITH_EMPTY_STORE(a_load_replaces_expired_records_but_never_live_ones),
    };
    return cmocka_run_group_tests(conformance, nullptr, nullptr);
}
