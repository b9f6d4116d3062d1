/* The guarantees of every filter: its error rate, its capacity, and no false negatives. */
#include <math.h>

#include "sets/fixture.h"

constexpr unsigned MAX_NAME_COUNT = 70000;
constexpr unsigned QUERY_COUNT = 100000;

static name_list present;
static name_list absent;

static int set_up_names(void **) {
    present = make_numbered_names(1, MAX_NAME_COUNT);
    absent = make_numbered_names(MAX_NAME_COUNT + 1, QUERY_COUNT);
    return 0;
}

static int tear_down_names(void **) {
    free_names(&present);
    free_names(&absent);
    return 0;
}

/* Asserts that the mean over seeds is at most 1.1 times the error rate, plus 4 standard errors. */
static void assert_error_rate(dibs_set_options options, size_t name_count, size_t seed_count) {
    const size_t queries = size_min(QUERY_COUNT, (size_t)(200 / options.error_rate));
    double sum = 0;
    double squares = 0;
    for (options.seed = 1; options.seed <= seed_count; options.seed++) {
        dibs_set *const set = make_set(options);
        size_t accepted = 0;
        dibs_set_add_many(set, present.names, name_count, &accepted);
        assert_in_range(accepted, options.capacity, name_count);
        assert_int_equal(count_found(set, present.names, accepted), accepted);
        const double false_positives = (double)count_found(set, absent.names, queries);
        sum += false_positives;
        squares += false_positives * false_positives;
        dibs_set_free(set);
    }
    const double allowed = 1.1 * options.error_rate * (double)(queries * seed_count);
    const double standard_error = sqrt(fmax(squares - sum * sum / (double)seed_count, allowed));
    if (sum > allowed + 4 * standard_error) {
        fail_msg("%s, n = %zu, p = %g: %.0f false positives, %.0f allowed",
                 dibs_set_kind_text(options.kind), options.capacity, options.error_rate, sum,
                 allowed);
    }
}

static void the_rate_holds_for_numbered_names_at_tiny_sizes_and_around_powers_of_two(void **) {
    static const size_t sizes[] = {1, 2, 7, 24, 100, 1023, 1025, 4096, 65535, 65537};
    static const double rates[] = {0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-6};
    for (size_t kind = 0; kind < count_kinds(FILTER); kind++) {
        for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(rates); i++) {
            const dibs_set_options options = {.kind = get_kind(FILTER, kind),
                                              .capacity = sizes[i / COUNT_OF(rates)],
                                              .error_rate = rates[i % COUNT_OF(rates)]};
            assert_error_rate(options, options.capacity, 8);
        }
    }
}

/* Stores the 3 low bytes of `number` `stride` apart, from offset `first`. */
static dibs_name make_counter_name(char text[static 64], uint64_t number, size_t first,
                                   size_t stride) {
    for (size_t i = 0; i < 3; i++) {
        text[first + i * stride] = (char)(number >> 8 * i);
    }
    return (dibs_name){text, first + 2 * stride + 1};
}

/* A mean over seeds would hide a weak hash, whose error rate is low for some and high for
 * others. */
static void the_rate_holds_under_every_seed_for_names_that_are_counters(void **) {
    static const size_t patterns[][2] = {{0, 1}, {1, 1}, {3, 8}, {29, 1}, {60, 1}};
    for (size_t i = 0; i < 16 * COUNT_OF(patterns); i++) {
        const size_t *const pattern = patterns[i / 16];
        const dibs_set_options options = {.kind = get_kind(FILTER, i % 2),
                                          .capacity = 1 << 16,
                                          .error_rate = 0.01,
                                          .seed = 1 + i};
        dibs_set *const set = make_set(options);
        char text[64] = {};
        for (uint64_t number = 0; number < options.capacity; number++) {
            assert_ok(dibs_set_add(set, make_counter_name(text, number, pattern[0], pattern[1])));
        }
        double false_positives = 0;
        for (uint64_t number = options.capacity; number < options.capacity + QUERY_COUNT;
             number++) {
            false_positives +=
                dibs_set_contains(set, make_counter_name(text, number, pattern[0], pattern[1]));
        }
        const double expected = get_info(set).error_rate * QUERY_COUNT;
        assert_true(fabs(false_positives - expected) < 0.1 * expected + 4 * sqrt(expected));
        dibs_set_free(set);
    }
}

static void an_overfilled_filter_rejects_additions_and_keeps_its_rate_and_names(void **) {
    static const double rates[] = {0.1, 0.01, 1e-4};
    for (size_t kind = 0; kind < count_kinds(FILTER); kind++) {
        for (size_t i = 0; i < COUNT_OF(rates); i++) {
            const dibs_set_options options = {.kind = get_kind(FILTER, kind),
                                              .capacity = 5000,
                                              .error_rate = rates[i],
                                              .seed = 1};
            assert_error_rate(options, MAX_NAME_COUNT, 16);
            dibs_set *const set = make_set(options);
            size_t accepted = 0;
            assert_int_equal(dibs_set_add_many(set, present.names, MAX_NAME_COUNT, &accepted),
                             DIBS_FULL);
            assert_int_equal(dibs_set_add(set, present.names[accepted]), DIBS_FULL);
            assert_true(get_info(set).error_rate <= 1.1 * rates[i]);
            dibs_set_free(set);
        }
    }
}

static void the_reported_rate_and_load_match_the_measured_ones(void **) {
    for (size_t kind = 0; kind < count_kinds(FILTER); kind++) {
        dibs_set *const set = make_set((dibs_set_options){.kind = get_kind(FILTER, kind),
                                                          .capacity = MAX_NAME_COUNT,
                                                          .error_rate = 0.05,
                                                          .seed = 3});
        assert_true(get_info(set).load == 0 && get_info(set).error_rate < 1e-15);
        assert_ok(dibs_set_add_many(set, present.names, MAX_NAME_COUNT, nullptr));
        const dibs_set_info info = get_info(set);
        dibs_set_info plan;
        assert_ok(dibs_set_plan(&info.options, 0, &plan, nullptr));
        const double measured = (double)count_found(set, absent.names, QUERY_COUNT) / QUERY_COUNT;
        assert_true(fabs(info.error_rate / measured - 1) < 0.1);
        assert_true(fabs(info.load / plan.load - 1) < 0.02);
        assert_int_equal(info.memory, plan.memory);
        dibs_set_free(set);
    }
}

static double plan_bits_per_name(dibs_set_options options) {
    dibs_set_info info;
    assert_ok(dibs_set_plan(&options, 0, &info, nullptr));
    assert_true(info.error_rate <= info.options.error_rate);
    return 8 * (double)info.memory / (double)options.capacity;
}

static void bits_per_name_are_within_bounds_at_any_capacity(void **) {
    for (uint64_t count = 10000; count < 10000000000; count += count / (count < 200000 ? 50 : 2)) {
        assert_true(
            plan_bits_per_name((dibs_set_options){.kind = DIBS_CUCKOO, .capacity = count}) <= 17.1);
        assert_true(plan_bits_per_name(
                        (dibs_set_options){.kind = DIBS_BLOOM, .capacity = count * 100}) <= 10.6);
        for (int digits = 1; digits <= 6; digits++) {
            for (size_t kind = 0; kind < count_kinds(FILTER); kind++) {
                const dibs_set_options options = {.kind = get_kind(FILTER, kind),
                                                  .capacity = count,
                                                  .error_rate = pow(10, -digits)};
                assert_true(plan_bits_per_name(options) > -log2(options.error_rate));
            }
        }
    }
}

static void invalid_options_are_rejected_with_the_cause(void **) {
    static const struct {
        dibs_set_options options;
        const char *cause;
    } cases[] = {
        {{.kind = DIBS_KIND_END}, "no kind"},
        {{.kind = DIBS_HASH, .capacity = UINT64_MAX}, "at most"},
        {{.kind = DIBS_BLOOM}, "needs a capacity"},
        {{.kind = DIBS_CUCKOO, .capacity = 9, .error_rate = -0.1}, "error rate must"},
        {{.kind = DIBS_BLOOM, .capacity = 9, .error_rate = 1}, "error rate must"},
        {{.kind = DIBS_BLOOM, .capacity = 9, .error_rate = NAN}, "error rate must"},
        {{.kind = DIBS_BLOOM, .capacity = 9, .error_rate = 1e-30}, "error rate must"},
        {{.kind = DIBS_BLOOM, .capacity = 9, .bloom_hashes = 65}, "k up to 64"},
        {{.kind = DIBS_BLOOM, .capacity = 9, .bloom_layout = (dibs_bloom_layout)7},
         "no Bloom layout"},
        {{.kind = DIBS_BLOOM, .capacity = 9, .bloom_layout = DIBS_BLOOM_BLOCKED, .bloom_hashes = 3},
         "k = 8"},
        {{.kind = DIBS_BLOOM, .capacity = 999, .error_rate = 0.01, .bloom_bits = 999}, "too few"},
        {{.kind = DIBS_CUCKOO, .capacity = 9, .cuckoo_fingerprint_bits = 9}, "f = 8, 12"},
        {{.kind = DIBS_CUCKOO, .capacity = 9, .cuckoo_bucket_size = 3}, "b = 2, 4"},
        {{.kind = DIBS_CUCKOO, .capacity = 9, .error_rate = 1e-4, .cuckoo_fingerprint_bits = 8},
         "cannot give"},
        {{.kind = DIBS_CUCKOO,
          .capacity = 1000000000,
          .cuckoo_fingerprint_bits = 8,
          .cuckoo_bucket_size = 2},
         "too weak"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        dibs_set *set = nullptr;
        dibs_set_info info;
        dibs_error error;
        assert_int_equal(dibs_set_create(&set, &cases[i].options), DIBS_BAD_ARGUMENT);
        assert_null(set);
        assert_int_equal(dibs_set_plan(&cases[i].options, 0, &info, &error), DIBS_BAD_ARGUMENT);
        assert_contains(error.message, cases[i].cause);
    }
}

static void default_seeds_make_false_positives_independent(void **) {
    const dibs_set_options options = {.kind = DIBS_BLOOM, .capacity = MAX_NAME_COUNT};
    dibs_set *const first_set = make_filled_set(options, &present);
    dibs_set *const second_set = make_filled_set(options, &present);
    assert_int_not_equal(get_info(first_set).options.seed, get_info(second_set).options.seed);
    size_t common_count = 0;
    for (size_t i = 0; i < QUERY_COUNT; i++) {
        common_count += dibs_set_contains(first_set, absent.names[i]) &&
                        dibs_set_contains(second_set, absent.names[i]);
    }
    assert_in_range(common_count, 0, QUERY_COUNT / 1000);
    dibs_set_free(first_set);
    dibs_set_free(second_set);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_holds_for_numbered_names_at_tiny_sizes_and_around_powers_of_two),
        cmocka_unit_test(the_rate_holds_under_every_seed_for_names_that_are_counters),
        cmocka_unit_test(an_overfilled_filter_rejects_additions_and_keeps_its_rate_and_names),
        cmocka_unit_test(the_reported_rate_and_load_match_the_measured_ones),
        cmocka_unit_test(bits_per_name_are_within_bounds_at_any_capacity),
        cmocka_unit_test(invalid_options_are_rejected_with_the_cause),
        cmocka_unit_test(default_seeds_make_false_positives_independent),
    };
    return cmocka_run_group_tests(tests, set_up_names, tear_down_names);
}
