#include <stdlib.h>

#include "base/random.h"
#include "import/sort.h"
#include "support/testing.h"

static constexpr size_t KEY_COUNT = 20000;

/* Keys are `prefix_size` equal bytes, then 1 to `max_suffix_size` bytes below `alphabet_size`. */
typedef struct {
    size_t prefix_size, max_suffix_size, alphabet_size;
} key_shape;

static const key_shape SHAPES[] = {
    {0, 12, 26}, {0, 20, 2},  {0, 256, 1}, {0, 3, 256},   {6, 3, 3},
    {13, 3, 3},  {250, 6, 4}, {255, 1, 1}, {0, 256, 256},
};

/* A key depends only on its source location, so that the output can be verified. */
static size_t make_key(key_shape shape, uint64_t source_location, char *key) {
    uint64_t state = random_mix(source_location);
    const size_t size = shape.prefix_size + 1 + random_next_below(&state, shape.max_suffix_size);
    memset(key, 0xFF, shape.prefix_size);
    for (size_t i = shape.prefix_size; i < size; i++) {
        key[i] = (char)random_next_below(&state, shape.alphabet_size);
    }
    return size;
}

static void fill_runs(run_set *runs, key_shape shape, size_t run_size) {
    entry_sorter sorter = {};
    assert_true(buffer_grow(&sorter.entries, run_size));
    for (uint64_t source_location = 0; source_location < KEY_COUNT; source_location++) {
        import_entry *const entry = sorter_get_next_slot(&sorter);
        entry_init(entry, make_key(shape, source_location, entry->key), source_location);
        sorter_commit_entry(&sorter, entry);
        if (sorter_is_full(&sorter) || source_location == KEY_COUNT - 1) {
            assert_ok(sorter_flush(&sorter, runs, nullptr));
        }
    }
    sorter_free(&sorter);
}

static void assert_merged_in_order(run_merger *merger, key_shape shape) {
    char previous[ENTRY_BUFFER_SIZE] = {};
    size_t count = 0;
    for (const import_entry *next; (next = merger_peek(merger)) != nullptr; count++) {
        char key[DIBS_NAME_MAX];
        assert_true(string_equals(entry_get_key(next),
                                  (string_view){key, make_key(shape, next->source_location, key)}));
        assert_true(count == 0 || entry_precedes((const import_entry *)previous, next));
        entry_copy(previous, next);
        assert_ok(merger_advance(merger, nullptr));
    }
    assert_int_equal(count, KEY_COUNT);
}

static void sort_every_shape(size_t run_size, size_t memory_limit) {
    for (size_t i = 0; i < COUNT_OF(SHAPES); i++) {
        run_set runs;
        run_set_init(&runs, scratch("").text, memory_limit);
        fill_runs(&runs, SHAPES[i], run_size);
        run_merger *merger = nullptr;
        assert_ok(merger_create(&merger, &runs, memory_limit, nullptr));
        assert_in_range(run_set_count(&runs), 1, size_max(2, memory_limit / RUN_IO_SIZE));
        assert_merged_in_order(merger, SHAPES[i]);
        merger_free(merger);
        run_set_free(&runs);
    }
}

static void one_run_is_ordered_by_key_and_then_by_source_location(void **) {
    sort_every_shape(8 << 20, 1 << 30);
}

static void runs_in_memory_merge_in_order(void **) {
    sort_every_shape(30000, 1 << 30);
}

static void runs_in_memory_and_on_disk_merge_in_order(void **) {
    sort_every_shape(100000, 5 * RUN_IO_SIZE);
}

static void runs_that_exceed_the_read_buffers_are_combined_first(void **) {
    sort_every_shape(20000, 0);
}

static void a_spill_error_names_the_directory(void **) {
    run_set runs;
    run_set_init(&runs, scratch("missing").text, 0);
    entry_sorter sorter = {};
    assert_true(buffer_grow(&sorter.entries, ENTRY_BUFFER_SIZE));
    import_entry *const entry = sorter_get_next_slot(&sorter);
    entry_init(entry, make_key(SHAPES[0], 0, entry->key), 0);
    sorter_commit_entry(&sorter, entry);
    dibs_error error;
    assert_int_equal(sorter_flush(&sorter, &runs, &error), DIBS_IO_ERROR);
    assert_contains(error.message, "missing: No such file");
    sorter_free(&sorter);
    run_set_free(&runs);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_run_is_ordered_by_key_and_then_by_source_location),
        cmocka_unit_test(runs_in_memory_merge_in_order),
        cmocka_unit_test(runs_in_memory_and_on_disk_merge_in_order),
        cmocka_unit_test(runs_that_exceed_the_read_buffers_are_combined_first),
        cmocka_unit_test(a_spill_error_names_the_directory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
