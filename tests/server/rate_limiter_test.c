#include "server/rate_limiter.h"

#include "base/clock.h"
#include "support/testing.h"

static constexpr int64_t START_NS = NS_PER_SECOND;

static ip_address make_address(uint32_t number) {
    return (ip_address){.s6_addr32 = {1, number, 0, 0}};
}

static size_t count_admitted(rate_limiter *limiter, int64_t now_ns) {
    size_t admitted_count = 0;
    for (size_t i = 0; i < 100; i++) {
        admitted_count += rate_limiter_admit(limiter, make_address(0), now_ns) == 0;
    }
    return admitted_count;
}

static void quota_refills_at_the_rate_up_to_the_burst_size(void **) {
    rate_limiter *const limiter = rate_limiter_create(60, 10);
    assert_non_null(limiter);
    assert_int_equal(count_admitted(limiter, START_NS), 10);
    assert_int_equal(rate_limiter_admit(limiter, make_address(0), START_NS + 1), NS_PER_SECOND - 1);
    assert_int_equal(count_admitted(limiter, START_NS + (int64_t)3 * NS_PER_SECOND), 3);
    assert_int_equal(count_admitted(limiter, START_NS + (int64_t)3600 * NS_PER_SECOND), 10);
    rate_limiter_free(limiter);
}

static void new_clients_are_admitted_without_evicting_a_throttled_one(void **) {
    rate_limiter *const limiter = rate_limiter_create(60, 10);
    assert_non_null(limiter);
    assert_int_equal(count_admitted(limiter, START_NS), 10);
    for (uint32_t number = 1; number <= 1000000; number++) {
        assert_int_equal(rate_limiter_admit(limiter, make_address(number), START_NS), 0);
    }
    assert_int_equal(count_admitted(limiter, START_NS), 0);
    rate_limiter_free(limiter);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quota_refills_at_the_rate_up_to_the_burst_size),
        cmocka_unit_test(new_clients_are_admitted_without_evicting_a_throttled_one),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
