#include "benchmark/bench.h"

#include <stdio.h>

#include "support/faults.h"
#include "support/testing.h"

static size_t result_count;
static bench_result last_result;

static bool ignore_progress(const bench_result *, const char *, uint64_t, void *) {
    return true;
}

static void save_result(const bench_result *row, void *) {
    last_result = *row;
    result_count++;
}

static bench_options make_options(const corpus *names, uint64_t count, bench_target target) {
    bench_options options = {
        .names = names, .count = count, .on_progress = ignore_progress, .on_result = save_result};
    options.is_selected[target] = true;
    result_count = 0;
    return options;
}

/* NAME0 to NAME999: replacing the last character often gives the key of another of them. */
static int read_numbered_names(void **state) {
    static corpus names;
    const scratch_path path = scratch("names.txt");
    FILE *const file = fopen(path.text, "we");
    assert_non_null(file);
    for (int i = 0; i < 1000; i++) {
        fprintf(file, "NAME%d\nname%d\n", i, i);
    }
    fclose(file);
    *state = &names;
    return (int)corpus_read(&names, path.text, nullptr, 1, nullptr);
}

static int free_names(void **state) {
    corpus_free(*state);
    return 0;
}

static void a_file_keeps_one_spelling_and_its_absent_names_are_new(void **state) {
    const corpus *names = *state;
    assert_int_equal(names->count, 1000);
    assert_int_equal(names->duplicate_count, 1000);
    dibs_set *keys = nullptr;
    assert_ok(dibs_set_create(&keys, nullptr));
    for (uint64_t i = 0; i < 100000; i++) {
        char text[DIBS_NAME_MAX];
        const dibs_name name =
            corpus_get_name(names, i < 1000 ? i : GENERATOR_ABSENT + i - 1000, text);
        for (size_t offset = 0; offset < name.size; offset++) {
            text[offset] |= 0x20; /* lower-cases letters, and leaves digits */
        }
        assert_false(dibs_set_contains(keys, name));
        assert_ok(dibs_set_add(keys, name));
    }
    dibs_set_free(keys);
}

static void a_wrong_answer_ends_the_run(void **state) {
    corpus *names = *state;
    memset(names->text.data, 'a', names->text.size); /* so the absent names are present */
    const bench_options options = make_options(names, names->count, TARGET_HASH);
    dibs_error error;
    assert_int_equal(bench_run(&options, &error), DIBS_CORRUPT);
    assert_contains(error.message, "hash gave a wrong answer for aaaa");
    assert_int_equal(result_count, 0);
}

static void a_set_that_runs_out_of_memory_is_skipped(void **) {
    const corpus names = corpus_make_generated(STYLE_TYPICAL, 1);
    const bench_options options = make_options(&names, 1000, TARGET_HASH);
    fail_allocation_after(0);
    assert_int_equal(bench_run(&options, nullptr), DIBS_NO_MEMORY);
    fail_allocation_after(1);
    assert_ok(bench_run(&options, nullptr));
    assert_true(allocation_failed());
    assert_int_equal(result_count, 1);
    assert_string_equal(last_result.skipped.message, "memory ran out");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_keeps_one_spelling_and_its_absent_names_are_new),
        cmocka_unit_test(a_wrong_answer_ends_the_run),
        cmocka_unit_test(a_set_that_runs_out_of_memory_is_skipped),
    };
    return cmocka_run_group_tests(tests, read_numbered_names, free_names);
}
