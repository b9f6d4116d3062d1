/* When holds and cool-downs end, and when their records are deleted, on an SQLite store. */
#include "support/checker_fixture.h"

#include <sqlite3.h>

#include "base/clock.h"
#include "support/store_clock.h"

static constexpr int64_t SECOND_MS = 1000;
static constexpr int64_t HOUR_MS = 3600 * SECOND_MS;
static constexpr int64_t DAY_MS = 24 * HOUR_MS;

static dibs_checker *checker;

/* Each of the next commits takes this long by the store's clock. */
static int64_t commit_delay_ms;
static int delayed_commit_count;
static void (*after_first_commit)(void);
static bool has_committed;

/* The checker detects a late commit by the monotonic clock, so real time must pass too. */
static int delay_commit(void *) {
    if (delayed_commit_count > 0) {
        delayed_commit_count--;
        clock_sleep(100L * NS_PER_MS);
        store_clock_step(commit_delay_ms);
        has_committed = true;
    }
    return 0;
}

static int run_between_commits(unsigned, void *, void *, void *sql) {
    if (has_committed && after_first_commit != nullptr && strcmp(sql, "BEGIN") == 0) {
        void (*const action)(void) = after_first_commit;
        after_first_commit = nullptr;
        action();
    }
    return 0;
}

static int install_hooks(sqlite3 *database) {
    sqlite3_commit_hook(database, delay_commit, nullptr);
    return sqlite3_trace_v2(database, SQLITE_TRACE_STMT, run_between_commits, nullptr);
}

static dibs_verdict write_name(dibs_checker *writer, dibs_action action, const char *name,
                               const char *owner, int64_t hold_ms) {
    const dibs_request request = {.action = action,
                                  .name = string_wrap(name),
                                  .owner = string_wrap(owner),
                                  .hold_ms = hold_ms};
    dibs_answer answer;
    assert_ok(dibs_write_many(writer, &request, 1, &answer, nullptr));
    return answer.verdict;
}

static int open_checker(void **) {
    scratch_clear();
    assert_ok(
        dibs_init(get_store_path().text, &(dibs_settings){.cooldown_ms = 5 * SECOND_MS}, nullptr));
    checker = open_checker_with_index(DIBS_INDEX_NONE);
    assert_int_equal(write_name(checker, DIBS_CLAIM, "anna", "1", 0), DIBS_CLAIMED);
    has_committed = false;
    return 0;
}

static int close_checker(void **) {
    assert_ok(dibs_verify(checker, nullptr));
    dibs_close(checker);
    return 0;
}

static void delay_commits(int count, int64_t delay_ms) {
    delayed_commit_count = count;
    commit_delay_ms = delay_ms;
}

static void assert_taken_for(const char *name, int64_t duration_ms) {
    store_clock_step(duration_ms - 1);
    assert_int_equal(check_name(checker, name).verdict, DIBS_TAKEN);
}

static int64_t count_rows(const char *sql) {
    sqlite3 *database = nullptr;
    sqlite3_stmt *query = nullptr;
    assert_int_equal(sqlite3_open(get_store_path().text, &database), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(database, sql, -1, &query, nullptr), SQLITE_OK);
    assert_int_equal(sqlite3_step(query), SQLITE_ROW);
    const int64_t row_count = sqlite3_column_int64(query, 0);
    sqlite3_finalize(query);
    sqlite3_close(database);
    return row_count;
}

static void a_hold_lasts_its_duration_from_a_late_commit(void **) {
    delay_commits(1, 6 * SECOND_MS);
    assert_int_equal(write_name(checker, DIBS_HOLD, "marta", "1", 5 * SECOND_MS), DIBS_HELD);
    assert_taken_for("marta", 5 * SECOND_MS);
    store_clock_step(SECOND_MS);
    assert_int_equal(check_name(checker, "marta").verdict, DIBS_FREE);
}

static void a_repeated_hold_lasts_its_duration_from_a_late_commit(void **) {
    assert_int_equal(write_name(checker, DIBS_HOLD, "marta", "1", 6 * SECOND_MS), DIBS_HELD);
    delay_commits(1, 4 * SECOND_MS);
    assert_int_equal(write_name(checker, DIBS_HOLD, "marta", "1", 5 * SECOND_MS), DIBS_HELD);
    assert_taken_for("marta", 5 * SECOND_MS);
}

static void a_hold_outlasts_commits_that_are_always_slow(void **) {
    delay_commits(INT_MAX, 100);
    assert_int_equal(write_name(checker, DIBS_HOLD, "marta", "1", SECOND_MS), DIBS_HELD);
    delay_commits(0, 0);
    assert_taken_for("marta", SECOND_MS - 50);
}

static void a_cooldown_lasts_its_duration_from_a_late_commit(void **) {
    delay_commits(1, 6 * SECOND_MS);
    assert_int_equal(write_name(checker, DIBS_RELEASE, "anna", "1", 0), DIBS_RELEASED);
    assert_taken_for("anna", 5 * SECOND_MS);
}

static void claim_as_other_owner() {
    dibs_checker *const other = open_checker_with_index(DIBS_INDEX_NONE);
    assert_int_equal(write_name(other, DIBS_CLAIM, "marta", "2", 0), DIBS_CLAIMED);
    dibs_close(other);
}

static void a_hold_that_expired_and_was_lost_is_not_acknowledged(void **) {
    delay_commits(1, 6 * SECOND_MS);
    after_first_commit = claim_as_other_owner;
    assert_int_equal(write_name(checker, DIBS_HOLD, "marta", "1", 5 * SECOND_MS), DIBS_TAKEN);
    assert_stored_record("marta", "marta/2");
}

static void a_name_has_at_most_one_expiry_row(void **) {
    for (int i = 0; i < 20; i++) {
        store_clock_step(1);
        assert_int_equal(write_name(checker, DIBS_RELEASE, "anna", "1", 0), DIBS_RELEASED);
        assert_int_equal(write_name(checker, DIBS_HOLD, "anna", "1", HOUR_MS), DIBS_HELD);
        assert_int_equal(count_rows("SELECT count(*) FROM expiries"), 1);
        assert_int_equal(write_name(checker, DIBS_CLAIM, "anna", "1", 0), DIBS_CLAIMED);
    }
    assert_int_equal(count_rows("SELECT count(*) FROM expiries"), 0);
}

static void write_repeatedly(int count, int64_t interval_ms) {
    for (int i = 0; i < count; i++) {
        store_clock_step(interval_ms);
        assert_int_equal(write_name(checker, DIBS_CLAIM, "other", "3", 0), DIBS_CLAIMED);
    }
}

static void writes_under_a_wrong_clock_delete_no_live_record(void **) {
    assert_int_equal(write_name(checker, DIBS_HOLD, "marta", "1", HOUR_MS), DIBS_HELD);
    assert_int_equal(write_name(checker, DIBS_RELEASE, "anna", "1", 0), DIBS_RELEASED);
    const int64_t true_time_ms = store_clock_now();
    for (int64_t error_ms = 40 * DAY_MS; error_ms <= 400 * DAY_MS; error_ms *= 10) {
        store_clock_step(error_ms);
        write_repeatedly(200, 5 * 60 * SECOND_MS);
        store_clock_step(true_time_ms - store_clock_now());
        write_repeatedly(1, 0);
    }
    assert_int_equal(check_name(checker, "marta").verdict, DIBS_TAKEN);
    assert_int_equal(check_name(checker, "anna").verdict, DIBS_TAKEN);
}

static void expired_records_are_deleted_within_days(void **) {
    assert_int_equal(write_name(checker, DIBS_HOLD, "marta", "1", HOUR_MS), DIBS_HELD);
    write_repeatedly(24, HOUR_MS);
    assert_int_equal(count_rows("SELECT count(*) FROM names WHERE key = 'marta'"), 1);
    write_repeatedly(2 * 24, HOUR_MS);
    assert_int_equal(count_rows("SELECT count(*) FROM names WHERE key = 'marta'"), 0);
    assert_int_equal(count_rows("SELECT count(*) FROM expiries"), 0);
}

#define CHECKER_TEST(name) cmocka_unit_test_setup_teardown(name, open_checker, close_checker)

int main() {
    store_clock_stop();
    sqlite3_auto_extension((void (*)(void))install_hooks);
    const struct CMUnitTest tests[] = {
        CHECKER_TEST(a_hold_lasts_its_duration_from_a_late_commit),
        CHECKER_TEST(a_repeated_hold_lasts_its_duration_from_a_late_commit),
        CHECKER_TEST(a_hold_outlasts_commits_that_are_always_slow),
        CHECKER_TEST(a_cooldown_lasts_its_duration_from_a_late_commit),
        CHECKER_TEST(a_hold_that_expired_and_was_lost_is_not_acknowledged),
        CHECKER_TEST(a_name_has_at_most_one_expiry_row),
        CHECKER_TEST(writes_under_a_wrong_clock_delete_no_live_record),
        CHECKER_TEST(expired_records_are_deleted_within_days),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
