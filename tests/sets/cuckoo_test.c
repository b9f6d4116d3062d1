#include <math.h>

#include "sets/fixture.h"

constexpr size_t GEOMETRY_COUNT = 12;
constexpr unsigned QUERY_COUNT = 400000;

static dibs_set_options get_geometry_options(size_t index, uint64_t capacity, uint64_t seed) {
    static const unsigned fingerprint_bits[] = {8, 12, 16, 32};
    return (dibs_set_options){.kind = DIBS_CUCKOO,
                              .capacity = capacity,
                              .seed = seed,
                              .cuckoo_fingerprint_bits = fingerprint_bits[index % 4],
                              .cuckoo_bucket_size = 2U << (index / 4)};
}

static void every_geometry_accepts_its_capacity_at_small_sizes(void **) {
    name_list names = make_numbered_names(0, 12000);
    for (size_t geometry = 0; geometry < GEOMETRY_COUNT; geometry++) {
        for (size_t count = 1; count < names.count; count += 1 + count / 4) {
            for (uint64_t seed = 1; seed <= 2 + 2000 / (count + 10); seed++) {
                dibs_set *const set = make_set(get_geometry_options(geometry, count, seed));
                assert_ok(dibs_set_add_many(set, names.names, count, nullptr));
                assert_int_equal(count_found(set, names.names, count), count);
                dibs_set_free(set);
            }
        }
    }
    free_names(&names);
}

static void failed_additions_and_removals_cause_no_false_negatives(void **) {
    name_list names = make_numbered_names(0, 4000);
    for (size_t geometry = 0; geometry < GEOMETRY_COUNT; geometry++) {
        dibs_set *const set = make_set(get_geometry_options(geometry, 3000, 1));
        dibs_name accepted[4000];
        size_t count = 0;
        for (size_t i = 0; i < names.count; i++) {
            accepted[count] = names.names[i];
            count += dibs_set_add(set, accepted[count]) == DIBS_OK;
        }
        assert_in_range(count, 3000, names.count - 1);
        while (count > 0) {
            assert_int_equal(count_found(set, accepted, count), count);
            for (const size_t remaining_count = count / 2; count > remaining_count;) {
                assert_ok(dibs_set_remove(set, accepted[--count]));
            }
        }
        assert_int_equal(count_found(set, names.names, names.count), 0);
        assert_int_equal(dibs_set_remove(set, names.names[0]), DIBS_NOT_FOUND);
        dibs_set_free(set);
    }
    free_names(&names);
}

static void two_names_with_one_fingerprint_are_stored_twice(void **) {
    name_list names = make_numbered_names(0, 50000);
    dibs_set *const set = make_set(get_geometry_options(0, 1, 1));
    assert_ok(dibs_set_add(set, names.names[0]));
    size_t colliding_index = 1;
    while (!dibs_set_contains(set, names.names[colliding_index])) {
        assert_in_range(++colliding_index, 0, names.count - 1);
    }
    assert_ok(dibs_set_add(set, names.names[colliding_index]));
    assert_ok(dibs_set_remove(set, names.names[0]));
    assert_true(dibs_set_contains(set, names.names[colliding_index]));
    dibs_set_free(set);
    free_names(&names);
}

static void a_repeated_name_fills_only_its_two_buckets(void **) {
    name_list names = make_numbered_names(0, 900);
    dibs_set *const set = make_filled_set(
        (dibs_set_options){.kind = DIBS_CUCKOO, .capacity = 1000, .seed = 1}, &names);
    const size_t memory = dibs_set_memory(set);
    size_t copies = 0;
    for (size_t i = 0; i < 10000; i++) {
        copies += dibs_set_add(set, string_wrap("again")) == DIBS_OK;
    }
    assert_int_equal(copies, 2 * 4);
    assert_int_equal(dibs_set_memory(set), memory);
    assert_ok(dibs_set_add(set, string_wrap("another")));
    assert_int_equal(count_found(set, names.names, names.count), names.count);
    dibs_set_free(set);
    free_names(&names);
}

static void the_false_positive_rate_matches_the_formula(void **) {
    constexpr unsigned NAME_COUNT = 20000;
    name_list names = make_numbered_names(0, NAME_COUNT + QUERY_COUNT);
    for (size_t geometry = 0; geometry < GEOMETRY_COUNT; geometry++) {
        const dibs_set_options options = get_geometry_options(geometry, NAME_COUNT, 2);
        dibs_set *const set = make_set(options);
        assert_ok(dibs_set_add_many(set, names.names, NAME_COUNT, nullptr));
        const double expected = QUERY_COUNT * 2.0 * options.cuckoo_bucket_size *
                                get_info(set).load / exp2(options.cuckoo_fingerprint_bits);
        const double false_positives =
            (double)count_found(set, names.names + NAME_COUNT, QUERY_COUNT);
        assert_true(fabs(false_positives - expected) < 0.04 * expected + 4 * sqrt(expected));
        dibs_set_free(set);
    }
    free_names(&names);
}

static void f_and_b_are_derived_from_the_error_rate(void **) {
    static const struct {
        double rate;
        unsigned bits;
    } cases[] = {{0, 16}, {0.1, 8}, {0.01, 12}, {2e-4, 16}, {1e-6, 32}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const dibs_set_options options = {
            .kind = DIBS_CUCKOO, .capacity = 1000000000, .error_rate = cases[i].rate};
        dibs_set_info info;
        assert_ok(dibs_set_plan(&options, 0, &info, nullptr));
        assert_int_equal(info.options.cuckoo_fingerprint_bits, cases[i].bits);
        assert_int_equal(info.options.cuckoo_bucket_size, 4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_geometry_accepts_its_capacity_at_small_sizes),
        cmocka_unit_test(failed_additions_and_removals_cause_no_false_negatives),
        cmocka_unit_test(two_names_with_one_fingerprint_are_stored_twice),
        cmocka_unit_test(a_repeated_name_fills_only_its_two_buckets),
        cmocka_unit_test(the_false_positive_rate_matches_the_formula),
        cmocka_unit_test(f_and_b_are_derived_from_the_error_rate),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
