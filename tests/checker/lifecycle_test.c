/* Claims, holds, releases, renames and reservations, through the public interface. */
#include <dibs/dibs.h>

#include <locale.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checker/internal.h"
#include "support/faults.h"
#include "support/store_clock.h"
#include "support/testing.h"

static constexpr int64_t MINUTE_MS = 60000;
static constexpr int64_t COOLDOWN_MS = 30 * 24 * 60 * 60000LL;

static scratch_path store_path;
static dibs_checker *checker;
static dibs_answer last_answer;

static void reset_checker(const dibs_settings *settings) {
    dibs_close(checker);
    scratch_clear();
    store_path = scratch("dibs.db");
    assert_ok(dibs_init(store_path.text, settings, nullptr));
    assert_ok(dibs_open(&checker, store_path.text, nullptr, nullptr));
}

static int open_checker(void **) {
    reset_checker(nullptr);
    return 0;
}

static int close_checker(void **) {
    dibs_close(checker);
    checker = nullptr;
    return 0;
}

static dibs_name make_owner(const char *owner) {
    return owner == nullptr ? DIBS_NOBODY : string_wrap(owner);
}

static dibs_verdict check_name(const char *name) {
    assert_ok(dibs_check(checker, string_wrap(name), &last_answer, nullptr));
    return last_answer.verdict;
}

static dibs_verdict claim_name(const char *name, const char *owner) {
    assert_ok(dibs_claim(checker, string_wrap(name), make_owner(owner), &last_answer, nullptr));
    return last_answer.verdict;
}

static dibs_verdict hold_name(const char *name, const char *owner, int64_t hold_ms) {
    assert_ok(
        dibs_hold(checker, string_wrap(name), string_wrap(owner), hold_ms, &last_answer, nullptr));
    return last_answer.verdict;
}

static dibs_verdict release_name(const char *name, const char *owner) {
    assert_ok(dibs_release(checker, string_wrap(name), string_wrap(owner), &last_answer, nullptr));
    return last_answer.verdict;
}

static dibs_verdict rename_name(const char *name, const char *new_name, const char *owner) {
    assert_ok(dibs_rename(checker, string_wrap(name), string_wrap(new_name), string_wrap(owner),
                          &last_answer, nullptr));
    return last_answer.verdict;
}

static dibs_verdict force_action(dibs_action action, const char *name) {
    const dibs_request request = {.action = action, .name = string_wrap(name), .force = true};
    assert_ok(dibs_write_many(checker, &request, 1, &last_answer, nullptr));
    return last_answer.verdict;
}

static dibs_record get_record(const char *name) {
    dibs_record record;
    assert_ok(dibs_show(checker, string_wrap(name), &record, nullptr));
    return record;
}

static void assert_record(const char *name, const char *spelling, const char *owner) {
    const dibs_record record = get_record(name);
    assert_string_equal(record.spelling.data, spelling);
    assert_string_equal(record.owner.data, owner);
}

static uint64_t get_commit_count() {
    store_snapshot snapshot;
    assert_ok(store_scan(checker->store, &snapshot, nullptr, nullptr));
    return snapshot.cursor.sequence;
}

/* Exits with the verdict, which is 0 after any failure. */
static void claim_in_child(unsigned child_index, int start_descriptor) {
    char name[] = "marta";
    for (unsigned i = 0; i < 5; i++) {
        name[i] = (char)(name[i] - (child_index >> i & 1 ? 'a' - 'A' : 0));
    }
    dibs_answer answer = {};
    const dibs_options options = {
        .index = (dibs_index)(child_index % (DIBS_INDEX_NONE + DIBS_KIND_END))};
    char byte = 0;
    if (dibs_open(&checker, store_path.text, &options, nullptr) == DIBS_OK &&
        read(start_descriptor, &byte, 1) == 0) {
        dibs_claim(checker, string_wrap(name), child_index % 2 ? string_wrap(name) : DIBS_NOBODY,
                   &answer, nullptr);
    }
    dibs_close(checker);
    _exit((int)answer.verdict);
}

static void exactly_one_of_32_processes_claims_a_name(void **state) {
    constexpr size_t CHILD_COUNT = 32;
    close_checker(state);
    int start_pipe[2];
    assert_int_equal(pipe(start_pipe), 0);
    for (unsigned child_index = 0; child_index < CHILD_COUNT; child_index++) {
        const pid_t child = fork();
        assert_true(child >= 0);
        if (child == 0) {
            close(start_pipe[1]);
            claim_in_child(child_index, start_pipe[0]);
        }
    }
    close(start_pipe[0]);
    close(start_pipe[1]);
    size_t claimed_count = 0;
    size_t taken_count = 0;
    for (int status = 0; wait(&status) > 0;) {
        claimed_count += WIFEXITED(status) && WEXITSTATUS(status) == DIBS_CLAIMED;
        taken_count += WIFEXITED(status) && WEXITSTATUS(status) == DIBS_TAKEN;
    }
    assert_int_equal(claimed_count, 1);
    assert_int_equal(taken_count, CHILD_COUNT - 1);
}

static void a_repeated_claim_succeeds_with_a_new_commit(void **) {
    assert_true(claim_name("Marta", "1") == DIBS_CLAIMED && last_answer.changed);
    const uint64_t before = get_commit_count();
    assert_true(claim_name("marta", "1") == DIBS_CLAIMED && !last_answer.changed);
    assert_int_equal(get_commit_count(), before + 1);
    assert_int_equal(claim_name("marta", "2"), DIBS_TAKEN);
    assert_int_equal(get_commit_count(), before + 1);
    assert_record("MARTA", "Marta", "1");
}

static void without_an_owner_a_second_claim_is_taken(void **) {
    assert_int_equal(claim_name("marta", nullptr), DIBS_CLAIMED);
    assert_int_equal(claim_name("marta", nullptr), DIBS_TAKEN);
    assert_int_equal(release_name("marta", "1"), DIBS_NOT_OWNER);
    assert_int_equal(force_action(DIBS_RELEASE, "marta"), DIBS_RELEASED);
    assert_int_equal(get_record("marta").state, DIBS_STATE_COOLING);
}

static void check_and_claim_agree_on_every_name(void **) {
    char overlong[DIBS_NAME_MAX + 2] = {};
    memset(overlong, 'a', DIBS_NAME_MAX + 1);
    const char *const names[] = {"paypal", "PayPal", "раураӏ", "pаypal", "ｐａｙｐａｌ", "Zoë",
                                 "ZOË",    "x",      "",       "a b",    "a..b",         "\xff",
                                 "admin",  "Adm1n",  "\u00ad", "Straße", "STRASSE",      overlong};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const dibs_verdict checked = check_name(names[i]);
        const dibs_reason reason = last_answer.reason;
        assert_int_equal(claim_name(names[i], nullptr),
                         checked == DIBS_FREE ? DIBS_CLAIMED : checked);
        assert_int_equal(last_answer.reason, reason);
    }
}

static void case_is_ignored_on_both_sides_in_any_locale(void **) {
    static const char *const LOCALES[] = {"C.UTF-8", "C"};
    for (size_t i = 0; i < COUNT_OF(LOCALES); i++) {
        assert_non_null(setlocale(LC_ALL, LOCALES[i]));
        reset_checker(nullptr);
        assert_true(claim_name("İRİS", "1") == DIBS_CLAIMED &&
                    claim_name("émile", "1") == DIBS_CLAIMED);
        assert_true(check_name("iris") == DIBS_TAKEN && claim_name("IRIS", "2") == DIBS_TAKEN);
        assert_true(check_name("ÉMILE") == DIBS_TAKEN && claim_name("Émile", "2") == DIBS_TAKEN);
    }
}

static void a_stricter_rule_does_not_lock_an_imported_user_out(void **) {
    const store_record imported = {string_wrap("o'neil x"), string_wrap("O'Neil X"),
                                   .owner = string_wrap("1")};
    bool conflicted = false;
    assert_ok(store_load(checker->store, &imported, 1, &conflicted, nullptr));
    assert_true(check_name("o'neil x") == DIBS_TAKEN && claim_name("o'neil x", "2") == DIBS_TAKEN);
    assert_int_equal(claim_name("O'Neil X", "1"), DIBS_CLAIMED);
    assert_int_equal(release_name("o'neil x", "1"), DIBS_RELEASED);
    assert_int_equal(claim_name("O'NEIL X", "1"), DIBS_CLAIMED);
    assert_record("o'neil x", "O'Neil X", "1");
    assert_int_equal(rename_name("O'Neil X", "oneil", "1"), DIBS_RENAMED);
    store_clock_step(COOLDOWN_MS);
    assert_true(check_name("o'neil x") == DIBS_INVALID &&
                claim_name("o'neil x", "1") == DIBS_INVALID);
}

static void a_released_name_is_taken_for_others_until_its_cooldown_ends(void **) {
    claim_name("marta", "1");
    assert_int_equal(release_name("marta", "2"), DIBS_NOT_OWNER);
    assert_int_equal(release_name("marta", "1"), DIBS_RELEASED);
    assert_int_equal(get_record("marta").cooling_until_ms, store_clock_now() + COOLDOWN_MS);
    store_clock_step(COOLDOWN_MS - 1);
    assert_true(check_name("marta") == DIBS_TAKEN && claim_name("marta", "2") == DIBS_TAKEN);
    assert_true(release_name("marta", "1") == DIBS_RELEASED && !last_answer.changed);
    store_clock_step(1);
    assert_true(check_name("marta") == DIBS_FREE && claim_name("marta", "2") == DIBS_CLAIMED);
}

static void the_cool_down_does_not_block_the_last_owner(void **) {
    claim_name("marta", "1");
    release_name("marta", "1");
    assert_int_equal(hold_name("marta", "1", 0), DIBS_HELD);
    store_clock_step(10 * MINUTE_MS);
    assert_int_equal(get_record("marta").state, DIBS_STATE_COOLING);
    assert_true(claim_name("marta", "1") == DIBS_CLAIMED && last_answer.changed);
    assert_int_equal(get_record("marta").cooling_until_ms, 0);
}

static void an_expired_hold_frees_its_name(void **) {
    assert_int_equal(hold_name("marta", "1", 0), DIBS_HELD);
    store_clock_step(10 * MINUTE_MS - 1);
    assert_true(check_name("marta") == DIBS_TAKEN && hold_name("marta", "2", 0) == DIBS_TAKEN);
    store_clock_step(1);
    assert_int_equal(get_record("marta").state, DIBS_STATE_ABSENT);
    assert_true(check_name("marta") == DIBS_FREE && claim_name("marta", "2") == DIBS_CLAIMED);
    assert_int_equal(claim_name("marta", "1"), DIBS_TAKEN);
}

static void the_end_time_of_a_hold_does_not_overflow(void **) {
    assert_int_equal(hold_name("marta", "1", INT64_MAX), DIBS_HELD);
    assert_int_equal(get_record("marta").held_until_ms, INT64_MAX);
}

static void a_rejected_rename_keeps_the_old_name(void **) {
    claim_name("marta", "1");
    claim_name("bob", "2");
    assert_int_equal(rename_name("marta", "bob", "1"), DIBS_TAKEN);
    assert_int_equal(rename_name("marta", "admin", "1"), DIBS_RESERVED);
    assert_int_equal(rename_name("marta", "a b", "1"), DIBS_INVALID);
    assert_int_equal(rename_name("marta", "", "1"), DIBS_INVALID);
    assert_int_equal(rename_name("", "other", "1"), DIBS_INVALID);
    assert_int_equal(rename_name("marta", "bob", "2"), DIBS_NOT_OWNER);
    assert_int_equal(get_record("marta").state, DIBS_STATE_CLAIMED);
    assert_true(rename_name("marta", "Marta", "1") == DIBS_RENAMED && last_answer.changed);
    assert_record("marta", "Marta", "1");
}

static void a_rename_can_be_repeated_after_another_owner_claims_the_old_name(void **) {
    reset_checker(&(dibs_settings){.cooldown_ms = DIBS_NO_COOLDOWN});
    claim_name("marta", "1");
    assert_int_equal(rename_name("marta", "marta.k", "1"), DIBS_RENAMED);
    assert_int_equal(claim_name("marta", "2"), DIBS_CLAIMED);
    assert_true(rename_name("marta", "marta.k", "1") == DIBS_RENAMED && !last_answer.changed);
    assert_record("marta", "marta", "2");
}

static void an_invalid_request_fails_its_entire_batch(void **) {
    char overlong[DIBS_OWNER_MAX + 1];
    memset(overlong, 'a', sizeof overlong);
    const dibs_name name = string_wrap("marta");
    const dibs_request invalid_requests[] = {
        {.action = DIBS_CLAIM, .name = name, .owner = {"", 0}},
        {.action = DIBS_CLAIM, .name = name, .owner = {overlong, sizeof overlong}},
        {.action = DIBS_CLAIM, .name = name, .owner = {"\xff", 1}},
        {.action = DIBS_CLAIM, .name = name, .owner = {"a\0b", 3}},
        {.action = DIBS_HOLD, .name = name, .owner = DIBS_NOBODY},
        {.action = DIBS_HOLD, .name = name, .owner = name, .hold_ms = -1},
        {.action = DIBS_RELEASE, .name = name, .owner = DIBS_NOBODY},
        {.action = DIBS_RENAME, .name = name, .new_name = name, .force = true},
        {.action = (dibs_action)9, .name = name, .owner = name},
    };
    for (size_t i = 0; i < COUNT_OF(invalid_requests); i++) {
        const dibs_request requests[] = {{.name = name}, invalid_requests[i]};
        dibs_answer answers[2];
        dibs_error error;
        assert_int_equal(dibs_write_many(checker, requests, 2, answers, &error), DIBS_BAD_ARGUMENT);
        assert_contains(error.message, "request 2");
        assert_int_equal(answers[0].verdict, DIBS_NO_ANSWER);
    }
    assert_int_equal(check_name("marta"), DIBS_FREE);
}

static void a_long_chain_of_renames_in_one_call_runs_in_order(void **) {
    constexpr size_t RENAME_COUNT = 2500;
    static char names[RENAME_COUNT + 1][16];
    static dibs_request requests[RENAME_COUNT];
    static dibs_answer answers[RENAME_COUNT];
    snprintf(names[0], sizeof names[0], "marta");
    for (size_t i = 0; i < RENAME_COUNT; i++) {
        snprintf(names[i + 1], sizeof names[0], "marta%zu", i);
        requests[i] = (dibs_request){.action = DIBS_RENAME,
                                     .name = string_wrap(names[i]),
                                     .new_name = string_wrap(names[i + 1]),
                                     .owner = string_wrap("1")};
    }
    claim_name("marta", "1");
    assert_ok(dibs_write_many(checker, requests, RENAME_COUNT, answers, nullptr));
    for (size_t i = 0; i < RENAME_COUNT; i++) {
        assert_int_equal(answers[i].verdict, DIBS_RENAMED);
        assert_int_equal(get_record(names[i]).state, DIBS_STATE_COOLING);
    }
    assert_int_equal(get_record(names[RENAME_COUNT]).state, DIBS_STATE_CLAIMED);
}

static bool count_pattern(dibs_name, void *context) {
    ++*(size_t *)context;
    return true;
}

static size_t count_reserved() {
    size_t count = 0;
    assert_ok(dibs_each_reserved(checker, count_pattern, &count, nullptr));
    return count;
}

static void an_open_checker_sees_added_and_removed_reservations(void **) {
    dibs_checker *other = nullptr;
    assert_ok(dibs_open(&other, store_path.text, nullptr, nullptr));
    const size_t builtin_count = count_reserved();
    assert_int_equal(check_name("acme.eu"), DIBS_FREE);
    const dibs_name patterns[] = {
        string_wrap("Acme*"), string_wrap("acme*"), string_wrap("ADMIN"), {"", 0}};
    assert_int_equal(dibs_reserve(other, patterns, 4, nullptr), DIBS_BAD_ARGUMENT);
    assert_int_equal(count_reserved(), builtin_count);
    assert_ok(dibs_reserve(other, patterns, 3, nullptr));
    assert_int_equal(count_reserved(), builtin_count + 1);
    assert_true(claim_name("acme.eu", "1") == DIBS_RESERVED &&
                check_name("acme.eu") == DIBS_RESERVED);
    assert_int_equal(force_action(DIBS_CLAIM, "acme"), DIBS_CLAIMED);
    assert_int_equal(force_action(DIBS_CLAIM, "a b"), DIBS_INVALID);

    assert_ok(dibs_unreserve(other, string_wrap("Adm1n"), nullptr));
    assert_int_equal(dibs_unreserve(other, string_wrap("admin"), nullptr), DIBS_NOT_FOUND);
    assert_int_equal(claim_name("admin", "1"), DIBS_CLAIMED);
    dibs_close(other);
}

static void a_backup_is_a_snapshot_of_the_store(void **) {
    claim_name("Marta", "1");
    assert_ok(dibs_backup(checker, scratch("copy").text, nullptr));
    claim_name("later", "2");
    dibs_close(checker);
    assert_ok(dibs_open(&checker, scratch("copy").text, nullptr, nullptr));
    assert_record("marta", "Marta", "1");
    assert_int_equal(check_name("later"), DIBS_FREE);
}

static void a_claim_that_runs_out_of_memory_writes_nothing(void **) {
    dibs_status status = DIBS_NO_MEMORY;
    for (size_t success_count = 0; status != DIBS_OK; success_count++) {
        assert_int_equal(status, DIBS_NO_MEMORY);
        assert_int_equal(get_record("marta").state, DIBS_STATE_ABSENT);
        fail_allocation_after(success_count);
        status = dibs_claim(checker, string_wrap("marta"), DIBS_NOBODY, &last_answer, nullptr);
        allocation_failed();
        assert_int_equal(last_answer.verdict, status == DIBS_OK ? DIBS_CLAIMED : DIBS_NO_ANSWER);
    }
}

static dibs_status write_then_fail(const batch_request *requests, void *context,
                                   dibs_error *error) {
    assert_ok(checker_handle_writes(requests, context, error));
    return DIBS_UNAVAILABLE;
}

static void a_committed_claim_succeeds_when_the_rest_of_its_batch_fails(void **) {
    checker->writes.options.handler = write_then_fail;
    assert_int_equal(claim_name("ada", nullptr), DIBS_CLAIMED);
}

static void a_batch_from_another_batcher_bypasses_the_checkers_own(void **) {
    checker->writes.options.handler = nullptr;
    const dibs_request requests[] = {{.name = string_wrap("ada")},
                                     {.name = string_wrap("")},
                                     {.name = string_wrap("admin")},
                                     {.name = string_wrap("ADA")}};
    const dibs_verdict expected[] = {DIBS_CLAIMED, DIBS_INVALID, DIBS_RESERVED, DIBS_TAKEN};
    dibs_answer answers[COUNT_OF(requests)];
    assert_ok(checker_write_batch(checker, requests, COUNT_OF(requests), answers, nullptr));
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        assert_int_equal(answers[i].verdict, expected[i]);
    }
}

#define CHECKER_TEST(test) cmocka_unit_test_setup_teardown(test, open_checker, close_checker)

int main() {
    store_clock_stop();
    const struct CMUnitTest tests[] = {
        CHECKER_TEST(exactly_one_of_32_processes_claims_a_name),
        CHECKER_TEST(a_repeated_claim_succeeds_with_a_new_commit),
        CHECKER_TEST(without_an_owner_a_second_claim_is_taken),
        CHECKER_TEST(check_and_claim_agree_on_every_name),
        CHECKER_TEST(case_is_ignored_on_both_sides_in_any_locale),
        CHECKER_TEST(a_stricter_rule_does_not_lock_an_imported_user_out),
        CHECKER_TEST(a_released_name_is_taken_for_others_until_its_cooldown_ends),
        CHECKER_TEST(the_cool_down_does_not_block_the_last_owner),
        CHECKER_TEST(an_expired_hold_frees_its_name),
        CHECKER_TEST(the_end_time_of_a_hold_does_not_overflow),
        CHECKER_TEST(a_rejected_rename_keeps_the_old_name),
        CHECKER_TEST(a_rename_can_be_repeated_after_another_owner_claims_the_old_name),
        CHECKER_TEST(an_invalid_request_fails_its_entire_batch),
        CHECKER_TEST(a_long_chain_of_renames_in_one_call_runs_in_order),
        CHECKER_TEST(an_open_checker_sees_added_and_removed_reservations),
        CHECKER_TEST(a_committed_claim_succeeds_when_the_rest_of_its_batch_fails),
        CHECKER_TEST(a_batch_from_another_batcher_bypasses_the_checkers_own),
        CHECKER_TEST(a_backup_is_a_snapshot_of_the_store),
        CHECKER_TEST(a_claim_that_runs_out_of_memory_writes_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
