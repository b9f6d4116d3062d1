#include <math.h>

#include "sets/fixture.h"

constexpr unsigned NAME_COUNT = 20000;
constexpr unsigned QUERY_COUNT = 400000;

static dibs_set_info plan_filter(double error_rate, dibs_bloom_layout layout) {
    const dibs_set_options options = {
        .kind = DIBS_BLOOM, .capacity = 10000000, .error_rate = error_rate, .bloom_layout = layout};
    dibs_set_info info;
    assert_ok(dibs_set_plan(&options, 0, &info, nullptr));
    return info;
}

static void the_blocked_layout_has_its_own_sizing_and_is_not_selected_at_low_rates(void **) {
    assert_in_range(plan_filter(0.01, DIBS_BLOOM_AUTO).options.bloom_bits, 105000000, 106000000);
    assert_in_range(plan_filter(0.001, DIBS_BLOOM_AUTO).options.bloom_bits, 168500000, 169500000);
    assert_in_range(plan_filter(0.01, DIBS_BLOOM_CLASSIC).options.bloom_bits, 95800000, 96500000);
    assert_int_equal(plan_filter(0.1, DIBS_BLOOM_AUTO).options.bloom_layout, DIBS_BLOOM_BLOCKED);
    assert_int_equal(plan_filter(1e-4, DIBS_BLOOM_AUTO).options.bloom_layout, DIBS_BLOOM_CLASSIC);
    assert_int_equal(plan_filter(1e-6, DIBS_BLOOM_AUTO).options.bloom_hashes, 20);
}

static void the_classic_layout_matches_the_textbook_formula(void **) {
    name_list names = make_numbered_names(0, NAME_COUNT + QUERY_COUNT);
    for (unsigned k = 1; k <= 9; k += 2) {
        const uint64_t m = 8 * NAME_COUNT + k;
        dibs_set *const set = make_set((dibs_set_options){.kind = DIBS_BLOOM,
                                                          .capacity = NAME_COUNT,
                                                          .bloom_bits = m,
                                                          .bloom_hashes = k,
                                                          .seed = k});
        assert_int_equal(get_info(set).options.bloom_bits, m);
        assert_ok(dibs_set_add_many(set, names.names, NAME_COUNT, nullptr));
        const double expected = QUERY_COUNT * pow(1 - exp(-(double)k * NAME_COUNT / (double)m), k);
        assert_in_range(count_found(set, names.names + NAME_COUNT, QUERY_COUNT), 0.95 * expected,
                        1.05 * expected);
        dibs_set_free(set);
    }
    free_names(&names);
}

static void a_repeated_name_changes_nothing_even_in_a_full_filter(void **) {
    name_list names = make_numbered_names(0, 1000);
    for (dibs_bloom_layout layout = DIBS_BLOOM_BLOCKED; layout <= DIBS_BLOOM_CLASSIC; layout++) {
        dibs_set *const set = make_set(
            (dibs_set_options){.kind = DIBS_BLOOM, .capacity = 100, .bloom_layout = layout});
        for (size_t i = 0; i < 10000; i++) {
            assert_ok(dibs_set_add(set, names.names[0]));
        }
        assert_int_equal(get_info(set).count, 1);
        assert_int_equal(dibs_set_add_many(set, names.names, names.count, nullptr), DIBS_FULL);
        assert_ok(dibs_set_add(set, names.names[0]));
        assert_int_equal(dibs_set_remove(set, names.names[0]), DIBS_UNSUPPORTED);
        assert_true(dibs_set_contains(set, names.names[0]));
        dibs_set_free(set);
    }
    free_names(&names);
}

static void an_overfilled_filter_rejects_names_before_exceeding_a_high_rate(void **) {
    name_list names = make_numbered_names(0, QUERY_COUNT);
    for (dibs_bloom_layout layout = DIBS_BLOOM_BLOCKED; layout <= DIBS_BLOOM_CLASSIC; layout++) {
        for (int tenths = 3; tenths <= 9; tenths += 2) {
            const double rate = tenths / 10.0;
            dibs_set *const set = make_set((dibs_set_options){.kind = DIBS_BLOOM,
                                                              .capacity = NAME_COUNT,
                                                              .error_rate = rate,
                                                              .bloom_layout = layout,
                                                              .seed = 1});
            assert_int_equal(dibs_set_add_many(set, names.names, names.count, nullptr), DIBS_FULL);
            assert_true(get_info(set).error_rate < 1.03 * rate);
            dibs_set_free(set);
        }
    }
    free_names(&names);
}

static void filters_with_equal_parameters_and_seed_merge(void **) {
    name_list first = make_numbered_names(0, 3 * NAME_COUNT / 4);
    name_list overlapping = make_numbered_names(NAME_COUNT / 4, 3 * NAME_COUNT / 4);
    name_list disjoint = make_numbered_names(NAME_COUNT, NAME_COUNT / 2);
    for (dibs_bloom_layout layout = DIBS_BLOOM_BLOCKED; layout <= DIBS_BLOOM_CLASSIC; layout++) {
        dibs_set *const into = make_filled_set(
            (dibs_set_options){
                .kind = DIBS_BLOOM, .capacity = NAME_COUNT, .bloom_layout = layout, .seed = 9},
            &first);
        dibs_set *const from = make_filled_set(get_info(into).options, &overlapping);
        dibs_set *const excess = make_filled_set(get_info(into).options, &disjoint);
        assert_ok(dibs_set_merge(into, from));
        assert_int_equal(count_found(into, first.names, first.count), first.count);
        assert_int_equal(count_found(into, overlapping.names, overlapping.count),
                         overlapping.count);
        assert_in_range(get_info(into).count, 0.98 * NAME_COUNT, 1.02 * NAME_COUNT);
        const double load = get_info(into).load;
        assert_int_equal(dibs_set_merge(into, excess), DIBS_FULL);
        assert_true(get_info(into).load == load);
        dibs_set_free(into);
        dibs_set_free(from);
        dibs_set_free(excess);
    }
    free_names(&first);
    free_names(&overlapping);
    free_names(&disjoint);
}

static void incompatible_filters_do_not_merge(void **) {
    static const dibs_set_options others[] = {
        {.kind = DIBS_BLOOM, .capacity = 100, .seed = 2},
        {.kind = DIBS_BLOOM, .capacity = 200, .seed = 1},
        {.kind = DIBS_CUCKOO, .capacity = 100, .seed = 1},
    };
    dibs_set *const into =
        make_set((dibs_set_options){.kind = DIBS_BLOOM, .capacity = 100, .seed = 1});
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        dibs_set *const from = make_set(others[i]);
        assert_int_equal(dibs_set_merge(into, from),
                         others[i].kind == DIBS_BLOOM ? DIBS_BAD_ARGUMENT : DIBS_UNSUPPORTED);
        dibs_set_free(from);
    }
    dibs_set_free(into);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_blocked_layout_has_its_own_sizing_and_is_not_selected_at_low_rates),
        cmocka_unit_test(the_classic_layout_matches_the_textbook_formula),
        cmocka_unit_test(a_repeated_name_changes_nothing_even_in_a_full_filter),
        cmocka_unit_test(an_overfilled_filter_rejects_names_before_exceeding_a_high_rate),
        cmocka_unit_test(filters_with_equal_parameters_and_seed_merge),
        cmocka_unit_test(incompatible_filters_do_not_merge),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
