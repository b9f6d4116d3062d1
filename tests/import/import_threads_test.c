#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "support/checker_fixture.h"

static constexpr size_t NAME_COUNT = 60000;
static constexpr size_t TWO_WORKER_SPILLING_MEMORY_BYTES = 8 << 20;

/* Writes each name three times, far apart. Only the first occurrence is in upper case. */
static void write_list_with_duplicates(const char *bad_line) {
    FILE *const list = fopen(scratch("list").text, "we");
    assert_non_null(list);
    for (size_t i = 0; i < 3 * NAME_COUNT; i++) {
        if (i >= NAME_COUNT && i % 1000 == 0) {
            fputs(bad_line, list);
        }
        fprintf(list, "%s.with.a.long.prefix%zu\n", i < NAME_COUNT ? "USER" : "user",
                i % NAME_COUNT);
    }
    assert_int_equal(fclose(list), 0);
}

static void assert_first_spellings_are_kept(size_t memory_bytes) {
    write_list_with_duplicates("");
    const import_outcome outcome =
        import_file("list", (dibs_import_options){.memory_bytes = memory_bytes});
    assert_ok(outcome.status);
    assert_int_equal(outcome.report.merged, 2 * NAME_COUNT);
    assert_int_equal(count_claimed("store"), NAME_COUNT);
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_NONE);
    for (size_t i = 0; i < NAME_COUNT; i += 97) {
        char name[64];
        snprintf(name, sizeof name, "USER.with.a.long.prefix%zu", i);
        dibs_record record;
        assert_ok(dibs_show(checker, string_wrap(name), &record, nullptr));
        assert_string_equal(record.spelling.data, name);
    }
    dibs_close(checker);
}

static void the_first_spelling_wins_across_threads_and_spilled_runs(void **) {
    assert_first_spellings_are_kept(TWO_WORKER_SPILLING_MEMORY_BYTES);
}

static void a_small_memory_budget_loads_the_same_names_into_an_existing_store(void **) {
    assert_ok(dibs_init(scratch("store").text, nullptr, nullptr));
    assert_first_spellings_are_kept(512 << 10);
}

static void the_first_of_many_bad_lines_is_reported(void **) {
    write_list_with_duplicates("\xFF\n");
    assert_contains(import_file("list", (dibs_import_options){}).error.message, "list:60001: ");
    const import_outcome outcome =
        import_file("list", (dibs_import_options){.skip_bad = true, .dry_run = true});
    assert_int_equal(outcome.report.skipped, 2 * NAME_COUNT / 1000);
    assert_contains(outcome.report.first_skipped.message, "list:60001: ");
}

static void assert_progress_is_monotonic(const dibs_import_progress *progress, void *context) {
    dibs_import_progress *const last = context;
    assert_true(progress->phase > last->phase ||
                (progress->phase == last->phase && progress->done >= last->done));
    *last = *progress;
}

static void progress_is_monotonic_and_reaches_its_total(void **) {
    write_numbered_list("list", NAME_COUNT);
    dibs_import_progress last = {};
    assert_ok(import_file("list", (dibs_import_options){.on_progress = assert_progress_is_monotonic,
                                                        .context = &last})
                  .status);
    assert_int_equal(last.phase, DIBS_IMPORT_WRITING);
    assert_int_equal(last.done, NAME_COUNT);
    assert_int_equal(last.total, NAME_COUNT);
}

typedef struct {
    dibs_checker *checker;
    atomic_bool should_stop;
    uint64_t claimed_count, failure_count;
} claim_thread;

static void *claim_until_stopped(void *argument) {
    claim_thread *const self = argument;
    for (size_t i = 0; !self->should_stop && i < NAME_COUNT; i++) {
        char name[32];
        snprintf(name, sizeof name, "user%zu", i * 7919 % NAME_COUNT);
        dibs_answer answer;
        self->failure_count += dibs_claim(self->checker, string_wrap(name), string_wrap("claimer"),
                                          &answer, nullptr) != DIBS_OK;
        self->claimed_count += answer.verdict == DIBS_CLAIMED;
    }
    return nullptr;
}

static void each_name_goes_to_the_import_or_to_a_racing_claim(void **) {
    write_numbered_list("list", NAME_COUNT);
    assert_ok(dibs_init(scratch("store").text, nullptr, nullptr));
    claim_thread claimer = {.checker = open_checker_with_index(DIBS_INDEX_NONE)};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, nullptr, claim_until_stopped, &claimer), 0);
    const import_outcome outcome = import_file("list", (dibs_import_options){});
    claimer.should_stop = true;
    pthread_join(thread, nullptr);
    dibs_close(claimer.checker);
    assert_ok(outcome.status);
    assert_int_equal(claimer.failure_count, 0);
    assert_int_equal(outcome.report.late + outcome.report.present, claimer.claimed_count);
    assert_int_equal(count_claimed("store"), NAME_COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_first_spelling_wins_across_threads_and_spilled_runs),
        SCRATCH_TEST(a_small_memory_budget_loads_the_same_names_into_an_existing_store),
        SCRATCH_TEST(the_first_of_many_bad_lines_is_reported),
        SCRATCH_TEST(progress_is_monotonic_and_reaches_its_total),
        SCRATCH_TEST(each_name_goes_to_the_import_or_to_a_racing_claim),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
