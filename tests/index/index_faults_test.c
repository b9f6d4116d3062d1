/* Each allocation fails in turn. A call may then fail, but no answer may be wrong. */
#include <unistd.h>

#include "support/checker_fixture.h"
#include "support/faults.h"

static constexpr size_t NAME_COUNT = 40;

static void assert_correct_or_unanswered(dibs_checker *checker, const char *name,
                                         dibs_verdict verdict) {
    dibs_answer answer = {.verdict = DIBS_FREE};
    const dibs_status status = dibs_check(checker, string_wrap(name), &answer, nullptr);
    assert_true(status == DIBS_OK || status == DIBS_NO_MEMORY);
    assert_int_equal(answer.verdict, status == DIBS_OK ? verdict : DIBS_NO_ANSWER);
}

static void open_check_and_verify(dibs_index index) {
    dibs_checker *checker = nullptr;
    const dibs_options options = {.index = index};
    dibs_status status = dibs_open(&checker, get_store_path().text, &options, nullptr);
    if (status == DIBS_OK) {
        for (size_t number = 0; number < NAME_COUNT; number++) {
            assert_correct_or_unanswered(checker, make_numbered_name(number).text, DIBS_TAKEN);
        }
        assert_correct_or_unanswered(checker, "admin", DIBS_RESERVED);
        assert_correct_or_unanswered(checker, "newcomer", DIBS_FREE);
        status = dibs_verify(checker, nullptr);
    }
    assert_true(status == DIBS_OK || status == DIBS_NO_MEMORY);
    dibs_close(checker);
}

static void fail_each_allocation(dibs_index index, bool has_index_file) {
    for (size_t success_count = 0;; success_count++) {
        if (has_index_file) {
            dibs_close(open_checker_with_index(index));
        } else {
            unlink(get_index_path(index).text);
        }
        fail_allocation_after(success_count);
        open_check_and_verify(index);
        if (!allocation_failed()) {
            assert_true(success_count > 0);
            return;
        }
    }
}

static void building_and_loading_survive_each_failure(void **) {
    reset_store(NAME_COUNT - 5);
    write_numbered_names(DIBS_HOLD, NAME_COUNT - 5, 5);
    fail_each_allocation(DIBS_INDEX_NONE, false);
    FOR_EACH_SET_INDEX(index) {
        fail_each_allocation(index, false);
        fail_each_allocation(index, true);
    }
}

static void following_the_log_survives_each_failure(void **) {
    bool has_failed = true;
    for (size_t success_count = 0; has_failed; success_count++) {
        reset_store(NAME_COUNT);
        dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_HASH);
        assert_verdicts(checker, NAME_COUNT, NAME_COUNT, DIBS_FREE);
        write_numbered_names(DIBS_CLAIM, NAME_COUNT, NAME_COUNT);
        write_numbered_names(DIBS_RELEASE, 0, NAME_COUNT);
        assert_ok(dibs_reserve(checker, (dibs_name[]){string_wrap("newcomer")}, 1, nullptr));
        fail_allocation_after(success_count);
        assert_correct_or_unanswered(checker, make_numbered_name(NAME_COUNT).text, DIBS_TAKEN);
        has_failed = allocation_failed();
        assert_int_equal(check_name(checker, "newcomer").verdict, DIBS_RESERVED);
        assert_verdicts(checker, 0, NAME_COUNT, DIBS_FREE);
        assert_verdicts(checker, NAME_COUNT, NAME_COUNT, DIBS_TAKEN);
        wait_for_base(checker, NAME_COUNT);
        dibs_close(checker);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(building_and_loading_survive_each_failure),
        cmocka_unit_test(following_the_log_survives_each_failure),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
