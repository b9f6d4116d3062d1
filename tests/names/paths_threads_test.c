#include <pthread.h>

#include "helpers.h"

static void *parse_names(void *rule) {
    uint64_t random_state = 1; /* equal seeds, so that the threads race for each slot */
    for (size_t i = 0; i < 3000; i++) {
        const test_string name = make_random_name(&random_state);
        assert_paths_agree(rule, get_view(&name));
    }
    return nullptr;
}

static void concurrent_table_fills_match_icu(void **) {
    name_rule *rule = make_rule((dibs_settings){});
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], nullptr, parse_names, rule), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(pthread_join(threads[i], nullptr), 0);
    }
    rule_free(rule);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_table_fills_match_icu),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
