/* Compares the exact sets with a reference model. */
#include <stdlib.h>

#include "sets/fixture.h"

constexpr size_t UNIVERSE_SIZE = 6000;
constexpr size_t MAX_BATCH_SIZE = 300;

typedef struct {
    dibs_set *set;
    dibs_set_kind kind;
    name_list universe; /* in byte order */
    unsigned copies[UNIVERSE_SIZE];
    size_t count;
    uint64_t random;
} reference_model;

static void record_addition(reference_model *model, size_t index) {
    if (model->kind == DIBS_LINEAR || model->copies[index] == 0) {
        model->copies[index]++;
        model->count++;
    }
}

static size_t pick_index(reference_model *model) {
    return random_next_below(&model->random, model->universe.count);
}

static void add_random_name(reference_model *model) {
    const size_t index = pick_index(model);
    assert_ok(dibs_set_add(model->set, model->universe.names[index]));
    record_addition(model, index);
}

static void add_batch(reference_model *model) {
    dibs_name names[MAX_BATCH_SIZE];
    const size_t count = random_next_below(&model->random, MAX_BATCH_SIZE);
    const size_t first_index = pick_index(model);
    const size_t spread = random_next_below(&model->random, 2) == 0 ? 100 : UNIVERSE_SIZE;
    for (size_t i = 0; i < count; i++) {
        const size_t index =
            (first_index + random_next_below(&model->random, spread)) % model->universe.count;
        names[i] = model->universe.names[index];
        record_addition(model, index);
    }
    size_t accepted = SIZE_MAX;
    assert_ok(dibs_set_add_many(model->set, names, count, &accepted));
    assert_int_equal(accepted, count);
}

static void remove_random_name(reference_model *model) {
    const size_t index = pick_index(model);
    assert_int_equal(dibs_set_remove(model->set, model->universe.names[index]),
                     model->copies[index] > 0 ? DIBS_OK : DIBS_NOT_FOUND);
    model->count -= model->copies[index];
    model->copies[index] = 0;
}

static bool count_visit(dibs_name name, void *context) {
    reference_model *const model = context;
    assert_true(dibs_set_contains(model->set, name));
    model->count--;
    return true;
}

static void assert_matches_model(reference_model *model) {
    static bool found[UNIVERSE_SIZE];
    dibs_set_contains_many(model->set, model->universe.names, model->universe.count, found);
    for (size_t i = 0; i < model->universe.count; i++) {
        assert_int_equal(found[i], model->copies[i] > 0);
        assert_int_equal(dibs_set_contains(model->set, model->universe.names[i]), found[i]);
    }
    const size_t count = model->count;
    assert_int_equal(get_info(model->set).count, count);
    assert_ok(dibs_set_each(model->set, count_visit, model));
    assert_int_equal(model->count, 0);
    model->count = count;
}

static void run_model(dibs_set_kind kind, const char *kernel) {
    static reference_model model;
    model = (reference_model){
        .kind = kind, .random = 11, .universe = make_edge_case_names(3, UNIVERSE_SIZE)};
    model.set = make_set((dibs_set_options){.kind = kind, .kernel = kernel, .seed = 5});
    assert_matches_model(&model);
    for (size_t phase = 0; phase < 6; phase++) {
        const bool is_growing = phase % 2 == 0;
        for (size_t step = 0; step < (is_growing ? 4000 : 15000); step++) {
            const uint64_t choice = random_next_below(&model.random, 100);
            if (is_growing && choice == 0) {
                add_batch(&model);
            } else if (choice < (is_growing ? 80 : 3)) {
                add_random_name(&model);
            } else {
                remove_random_name(&model);
            }
        }
        assert_matches_model(&model);
    }
    dibs_set_free(model.set);
    free_names(&model.universe);
}

static void random_operations_agree_with_an_array_on_every_kernel(void **) {
    for (size_t kernel = 0; get_kernel_name(kernel) != nullptr; kernel++) {
        for (size_t i = 0; i < count_kinds(EXACT); i++) {
            run_model(get_kind(EXACT, i), get_kernel_name(kernel));
        }
    }
}

typedef struct {
    const dibs_name *next;
    const dibs_name *end;
} expected_names;

static bool expect_next(dibs_name name, void *context) {
    expected_names *const expected = context;
    assert_true(expected->next < expected->end);
    assert_true(string_equals(name, *expected->next));
    return ++expected->next < expected->end;
}

static void the_sorted_set_iterates_in_order_from_any_name(void **) {
    name_list all = make_edge_case_names(4, 20000);
    name_list even = make_edge_case_names(4, 20000);
    name_list shuffled = make_edge_case_names(4, 20000);
    shuffled.count = even.count = (all.count + 1) / 2;
    for (size_t i = 0; i < even.count; i++) {
        shuffled.names[i] = even.names[i] = all.names[2 * i];
    }
    shuffle_names(&shuffled, 1);
    dibs_set *const set = make_filled_set((dibs_set_options){.kind = DIBS_SORTED}, &shuffled);
    expected_names all_expected = {even.names, even.names + even.count};
    assert_ok(dibs_set_each(set, expect_next, &all_expected));
    assert_ptr_equal(all_expected.next, all_expected.end);
    for (size_t i = 0; i < all.count; i++) {
        const size_t first = (i + 1) / 2;
        expected_names range_expected = {even.names + first,
                                         even.names + size_min(first + 3, even.count)};
        assert_ok(dibs_set_each_from(set, all.names[i], expect_next, &range_expected));
        assert_ptr_equal(range_expected.next, range_expected.end);
    }
    dibs_set_free(set);
    free_names(&all);
    free_names(&even);
    free_names(&shuffled);
}

static void the_linear_set_iterates_in_the_order_added(void **) {
    name_list list = make_edge_case_names(5, 2000);
    shuffle_names(&list, 2);
    dibs_set *const set = make_filled_set((dibs_set_options){.kind = DIBS_LINEAR}, &list);
    expected_names expected = {list.names, list.names + list.count};
    assert_ok(dibs_set_each(set, expect_next, &expected));
    assert_ptr_equal(expected.next, expected.end);
    assert_int_equal(dibs_set_each_from(set, list.names[0], expect_next, nullptr),
                     DIBS_UNSUPPORTED);
    dibs_set_free(set);
    free_names(&list);
}

static void a_tall_tree_is_correct_after_ascending_descending_and_random_additions(void **) {
    constexpr unsigned NAME_COUNT = 200000;
    name_list list = make_numbered_names(1000000, NAME_COUNT);
    name_list absent = make_numbered_names(1000000 + NAME_COUNT, 1000);
    for (int order = 0; order < 3; order++) {
        if (order == 2) {
            shuffle_names(&list, 3);
        }
        dibs_set *const set = make_set((dibs_set_options){.kind = DIBS_SORTED});
        for (size_t i = 0; i < NAME_COUNT; i++) {
            assert_ok(dibs_set_add(set, list.names[order == 1 ? NAME_COUNT - 1 - i : i]));
        }
        assert_int_equal(count_found(set, list.names, NAME_COUNT), NAME_COUNT);
        assert_int_equal(count_found(set, absent.names, absent.count), 0);
        assert_in_range(dibs_set_memory(set), NAME_COUNT, 12 * NAME_COUNT);
        dibs_set_free(set);
    }
    free_names(&list);
    free_names(&absent);
}

static void a_sliding_window_of_names_keeps_memory_bounded(void **) {
    constexpr size_t WINDOW_SIZE = 500;
    name_list list = make_numbered_names(0, 100000);
    for (size_t kind = 0; kind < count_kinds(EXACT); kind++) {
        dibs_set *const set = make_set((dibs_set_options){.kind = get_kind(EXACT, kind)});
        for (size_t i = 0; i < list.count; i++) {
            assert_ok(dibs_set_add(set, list.names[i]));
            if (i >= WINDOW_SIZE) {
                assert_ok(dibs_set_remove(set, list.names[i - WINDOW_SIZE]));
            }
        }
        assert_int_equal(count_found(set, list.names, list.count), WINDOW_SIZE);
        assert_in_range(dibs_set_memory(set), 1, 100 * WINDOW_SIZE);
        dibs_set_free(set);
    }
    free_names(&list);
}

static void a_name_of_megabytes_is_compared_to_its_last_byte(void **) {
    constexpr size_t NAME_SIZE = 3 << 20;
    static char text[NAME_SIZE];
    const dibs_name name = {text, NAME_SIZE};
    for (size_t kind = 0; kind < count_kinds(EXACT); kind++) {
        dibs_set *const set = make_set((dibs_set_options){.kind = get_kind(EXACT, kind)});
        assert_ok(dibs_set_add(set, name));
        assert_true(dibs_set_contains(set, name));
        assert_false(dibs_set_contains(set, (dibs_name){text, NAME_SIZE - 1}));
        text[NAME_SIZE - 1]++;
        assert_false(dibs_set_contains(set, name));
        dibs_set_free(set);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_operations_agree_with_an_array_on_every_kernel),
        cmocka_unit_test(the_sorted_set_iterates_in_order_from_any_name),
        cmocka_unit_test(the_linear_set_iterates_in_the_order_added),
        cmocka_unit_test(a_tall_tree_is_correct_after_ascending_descending_and_random_additions),
        cmocka_unit_test(a_sliding_window_of_names_keeps_memory_bounded),
        cmocka_unit_test(a_name_of_megabytes_is_compared_to_its_last_byte),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
