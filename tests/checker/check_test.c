#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "checker/internal.h"
#include "support/checker_fixture.h"
#include "support/store_clock.h"

static constexpr size_t INDEX_COUNT = DIBS_INDEX_NONE + DIBS_KIND_END;
static constexpr size_t MODEL_NAME_COUNT = 60;
static constexpr size_t MODEL_STEP_COUNT = 300;
static constexpr int64_t HOLD_MS = 1000;

static void open_rejects_a_missing_store_and_invalid_options(void **) {
    reset_store(0);
    const scratch_path path = get_store_path();
    dibs_checker *checker = nullptr;
    dibs_error error;
    assert_int_equal(dibs_open(&checker, scratch("typo.db").text, nullptr, nullptr),
                     DIBS_NOT_FOUND);
    assert_int_equal(access(scratch("typo.db").text, F_OK), -1);
    assert_int_equal(dibs_init(path.text, nullptr, nullptr), DIBS_EXISTS);
    assert_int_equal(dibs_open(&checker, path.text, &(dibs_options){.index = 99}, nullptr),
                     DIBS_BAD_ARGUMENT);
    assert_int_equal(dibs_open(&checker, path.text, &(dibs_options){.error_rate = 1.5}, &error),
                     DIBS_BAD_ARGUMENT);
    assert_contains(error.message, "1.5");
    assert_null(checker);
}

/* Opens a store that has `rule_version`, and restores it as a backup. */
static void assert_rule_version_status(int rule_version, dibs_status expected) {
    scratch_clear();
    store_definition definition = {.rule_version = (unsigned)rule_version};
    assert_ok(rule_complete_settings(&definition.settings, nullptr));
    const scratch_path path = get_store_path();
    assert_ok(store_create(path.text, &definition, nullptr));
    assert_int_equal(dibs_restore(scratch("restored").text, path.text, nullptr, nullptr, nullptr),
                     expected);
    dibs_checker *checker = nullptr;
    assert_int_equal(dibs_open(&checker, path.text, nullptr, nullptr), expected);
    dibs_close(checker);
}

static void only_released_rule_versions_open(void **) {
    for (int version = 1; version <= RULE_VERSION; version++) {
        assert_rule_version_status(version, DIBS_OK);
    }
    assert_rule_version_status(RULE_VERSION + 1, DIBS_NEWER_FORMAT);
    assert_rule_version_status(0, DIBS_CORRUPT);
    assert_rule_version_status(-1, DIBS_CORRUPT);
}

static void without_an_index_taken_names_do_not_load_the_reserved_list(void **) {
    reset_store(10);
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_NONE);
    assert_verdicts(checker, 0, 10, DIBS_TAKEN);
    assert_null(checker->reserved.matcher);
    assert_int_equal(check_name(checker, "admin").verdict, DIBS_RESERVED);
    assert_false(checker->index->has_maintenance_thread);
    dibs_close(checker);
}

static void the_reserved_list_is_reloaded_only_after_it_changes(void **) {
    FOR_EACH_INDEX(index) {
        reset_store(0);
        dibs_checker *const checker = open_checker_with_index(index);
        assert_int_equal(check_name(checker, "acme").verdict, DIBS_FREE);
        const uint64_t version = checker->reserved.version;
        write_numbered_names(DIBS_CLAIM, 0, 10);
        assert_int_equal(check_name(checker, "acme").verdict, DIBS_FREE);
        assert_int_equal(checker->reserved.version, version);

        assert_ok(dibs_reserve(checker, (dibs_name[]){string_wrap("acme")}, 1, nullptr));
        /* This poll leaves a current view with an outdated matcher. */
        assert_ok(dibs_get_stats(checker, &(dibs_stats){}, nullptr));
        assert_int_equal(checker->reserved.version, version);
        assert_int_equal(check_name(checker, "acme").verdict, DIBS_RESERVED);
        dibs_close(checker);
    }
}

static void taken_precedes_invalid_which_precedes_reserved(void **) {
    static const struct {
        const char *name;
        dibs_verdict verdict;
        dibs_reason reason;
    } CASES[] = {
        {"MEMBER1", DIBS_TAKEN, DIBS_NO_REASON},      {"m\u0435mber1", DIBS_TAKEN, DIBS_NO_REASON},
        {"old__name", DIBS_TAKEN, DIBS_NO_REASON},    {"root", DIBS_TAKEN, DIBS_NO_REASON},
        {"admin_", DIBS_INVALID, DIBS_BAD_SEPARATOR}, {"", DIBS_INVALID, DIBS_TOO_SHORT},
        {"\xff\xfe", DIBS_INVALID, DIBS_BAD_UTF8},    {"Adm1n", DIBS_RESERVED, DIBS_NO_REASON},
        {"j\u00fcrgen", DIBS_FREE, DIBS_NO_REASON},
    };
    reset_store(10);
    dibs_checker *const writer = open_checker_with_index(DIBS_INDEX_NONE);
    const store_record imported[] = {{.key = string_wrap("old__name")},
                                     {.key = string_wrap("root")}};
    assert_ok(store_load(writer->store, imported, COUNT_OF(imported), (bool[2]){}, nullptr));
    dibs_close(writer);
    FOR_EACH_INDEX(index) {
        dibs_checker *const checker = open_checker_with_index(index);
        for (size_t i = 0; i < COUNT_OF(CASES); i++) {
            dibs_answer answers[2] = {check_name(checker, CASES[i].name)};
            const dibs_name name = string_wrap(CASES[i].name);
            assert_ok(dibs_check_many(checker, &name, 1, &answers[1], nullptr));
            for (size_t j = 0; j < COUNT_OF(answers); j++) {
                assert_int_equal(answers[j].verdict, CASES[i].verdict);
                assert_int_equal(answers[j].reason, CASES[i].reason);
            }
        }
        dibs_close(checker);
    }
}

typedef struct {
    int64_t taken_until_ms;
    bool is_reserved;
} model_name;

static void apply_random_write(dibs_checker *writer, model_name *model, uint64_t *seed) {
    const size_t number = random_next_below(seed, MODEL_NAME_COUNT);
    const numbered_name text = make_numbered_name(number);
    const dibs_name name = string_wrap(text.text);
    model_name *const entry = &model[number];
    dibs_request request = {.name = name, .owner = string_wrap("owner"), .force = true};
    switch (random_next_below(seed, 5)) {
    case 0:
        entry->taken_until_ms = INT64_MAX;
        break;
    case 1:
        if (entry->is_reserved || entry->taken_until_ms == INT64_MAX) {
            return;
        }
        request = (dibs_request){
            .action = DIBS_HOLD, .name = name, .owner = request.owner, .hold_ms = HOLD_MS};
        entry->taken_until_ms = store_clock_now() + HOLD_MS;
        break;
    case 2:
        request.action = DIBS_RELEASE;
        entry->taken_until_ms = 0;
        break;
    case 3:
        assert_ok(entry->is_reserved ? dibs_unreserve(writer, name, nullptr)
                                     : dibs_reserve(writer, &name, 1, nullptr));
        entry->is_reserved = !entry->is_reserved;
        return;
    default:
        store_clock_step(HOLD_MS / 10);
        return;
    }
    assert_ok(dibs_write_many(writer, &request, 1, &(dibs_answer){}, nullptr));
}

static void assert_matches_model(dibs_checker *checker, const model_name *model) {
    for (size_t number = 0; number < MODEL_NAME_COUNT; number++) {
        const dibs_verdict verdict_if_absent =
            model[number].is_reserved ? DIBS_RESERVED : DIBS_FREE;
        const bool is_taken = model[number].taken_until_ms > store_clock_now();
        assert_verdicts(checker, number, 1, is_taken ? DIBS_TAKEN : verdict_if_absent);
    }
}

static void every_index_matches_a_reference_model(void **) {
    store_clock_stop();
    reset_store(0);
    model_name model[MODEL_NAME_COUNT] = {};
    dibs_checker *checkers[INDEX_COUNT] = {};
    FOR_EACH_INDEX(index) {
        checkers[index] = open_checker_with_index(index);
    }
    uint64_t seed = 1;
    for (size_t step = 0; step < MODEL_STEP_COUNT; step++) {
        apply_random_write(checkers[random_next_below(&seed, INDEX_COUNT)], model, &seed);
        const dibs_index index = (dibs_index)random_next_below(&seed, INDEX_COUNT);
        if (random_next_below(&seed, 6) == 0) {
            dibs_close(checkers[index]);
            if (random_next_below(&seed, 2) == 0) {
                unlink(get_index_path(index).text);
            }
            checkers[index] = open_checker_with_index(index);
        }
        assert_matches_model(checkers[index], model);
    }
    FOR_EACH_INDEX(index) {
        assert_matches_model(checkers[index], model);
        assert_ok(dibs_verify(checkers[index], nullptr));
        dibs_close(checkers[index]);
    }
}

/* Claims each number that it reads, and writes it back once that is acknowledged. */
static void serve_claims(const char *path, int requests, int replies) {
    dibs_checker *checker = nullptr;
    bool is_ok = dibs_open(&checker, path, nullptr, nullptr) == DIBS_OK;
    size_t number = 0;
    while (is_ok && read(requests, &number, sizeof number) > 0) {
        const numbered_name name = make_numbered_name(number);
        dibs_answer answer;
        is_ok =
            dibs_claim(checker, string_wrap(name.text), DIBS_NOBODY, &answer, nullptr) == DIBS_OK &&
            write(replies, &number, sizeof number) > 0;
    }
    _exit(is_ok ? 0 : 1);
}

static void an_open_checker_sees_the_claim_of_another_process_immediately(void **) {
    reset_store(0);
    int requests[2];
    int replies[2];
    assert_int_equal(pipe(requests) | pipe(replies), 0);
    const pid_t child = fork();
    if (child == 0) {
        close(requests[1]);
        serve_claims(get_store_path().text, requests[0], replies[1]);
    }
    close(requests[0]);
    close(replies[1]);
    size_t number = 0;
    FOR_EACH_INDEX(index) {
        dibs_checker *const checker = open_checker_with_index(index);
        for (int round = 0; round < 20; round++, number++) {
            assert_verdicts(checker, number, 1, DIBS_FREE);
            assert_true(write(requests[1], &number, sizeof number) > 0);
            assert_true(read(replies[0], &number, sizeof number) > 0);
            assert_int_equal(check_name(checker, make_numbered_name(number).text).verdict,
                             DIBS_TAKEN);
        }
        dibs_close(checker);
    }
    close(requests[1]);
    close(replies[0]);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void assert_rejected_after_fork(dibs_index index) {
    dibs_checker *const checker = open_checker_with_index(index);
    assert_int_equal(check_name(checker, "grace").verdict, DIBS_FREE);
    const pid_t child = fork();
    if (child == 0) {
        const dibs_name name = string_wrap("grace");
        dibs_answer answer;
        const bool is_rejected =
            dibs_claim(checker, name, DIBS_NOBODY, &answer, nullptr) == DIBS_BAD_ARGUMENT &&
            dibs_check(checker, name, &answer, nullptr) == DIBS_BAD_ARGUMENT;
        dibs_close(checker);
        dibs_checker *reopened = nullptr; /* it would have no file locks */
        _exit(!is_rejected ||
              dibs_open(&reopened, get_store_path().text, nullptr, nullptr) != DIBS_BAD_ARGUMENT);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(check_name(checker, "grace").verdict, DIBS_FREE);
    dibs_close(checker);
}

static void a_checker_inherited_through_fork_rejects_calls(void **) {
    reset_store(0);
    assert_rejected_after_fork(DIBS_INDEX_NONE);
    assert_rejected_after_fork(DIBS_INDEX_HASH);
}

static void only_filter_hits_need_a_store_lookup(void **) {
    reset_store(1000);
    FOR_EACH_SET_INDEX(index) {
        dibs_checker *const checker = open_checker_with_index(index);
        const bool is_exact = dibs_set_kind_is_exact(get_index_stats(checker).base.options.kind);
        size_t store_lookup_count = 0;
        for (size_t number = 0; number < 2000; number++) {
            const numbered_name name = make_numbered_name(number);
            const dibs_answer answer = check_name(checker, name.text);
            assert_int_equal(checker_check_in_memory(checker, string_wrap(name.text)).verdict,
                             answer.asked_store ? DIBS_NO_ANSWER : answer.verdict);
            store_lookup_count += answer.asked_store;
        }
        assert_in_range(store_lookup_count, is_exact ? 0 : 1000, is_exact ? 0 : 1050);
        dibs_close(checker);
    }
}

static void the_overlay_answers_for_a_claim_but_not_for_a_hold(void **) {
    reset_store(0);
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_BLOOM);
    write_numbered_names(DIBS_CLAIM, 0, 1);
    write_numbered_names(DIBS_HOLD, 1, 1);
    assert_int_equal(checker_check_in_memory(checker, string_wrap("member0")).verdict, DIBS_TAKEN);
    assert_int_equal(checker_check_in_memory(checker, string_wrap("member1")).verdict,
                     DIBS_NO_ANSWER);
    assert_verdicts(checker, 0, 2, DIBS_TAKEN);
    dibs_close(checker);
}

static void stats_count_the_store_and_describe_the_index(void **) {
    reset_store(100);
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_AUTO);
    write_numbered_names(DIBS_HOLD, 100, 3);
    dibs_stats stats;
    assert_ok(dibs_get_stats(checker, &stats, nullptr));
    assert_int_equal(stats.claimed, 100);
    assert_int_equal(stats.held, 3);
    assert_int_equal(stats.index, DIBS_INDEX_HASH);
    assert_int_equal(stats.base.count, 100);
    assert_int_equal(stats.base.options.seed, 0);
    assert_int_equal(stats.overlay_count, 3);
    assert_string_equal(stats.store_kind, "sqlite");
    dibs_close(checker);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(open_rejects_a_missing_store_and_invalid_options),
        cmocka_unit_test(only_released_rule_versions_open),
        cmocka_unit_test(without_an_index_taken_names_do_not_load_the_reserved_list),
        cmocka_unit_test(the_reserved_list_is_reloaded_only_after_it_changes),
        cmocka_unit_test(taken_precedes_invalid_which_precedes_reserved),
        cmocka_unit_test(an_open_checker_sees_the_claim_of_another_process_immediately),
        cmocka_unit_test(a_checker_inherited_through_fork_rejects_calls),
        cmocka_unit_test(only_filter_hits_need_a_store_lookup),
        cmocka_unit_test(the_overlay_answers_for_a_claim_but_not_for_a_hold),
        cmocka_unit_test(stats_count_the_store_and_describe_the_index),
        cmocka_unit_test(every_index_matches_a_reference_model),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
