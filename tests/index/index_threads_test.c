/* Concurrent checks stay correct while the index is caught up and replaced. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/random.h"
#include "support/checker_fixture.h"

static constexpr size_t READER_COUNT = 3;
static constexpr size_t FIRST_UNCLAIMED_NUMBER = 1000000;
static constexpr size_t NAMES_PER_STEP = 500;

typedef struct {
    dibs_checker *checker;
    atomic_size_t acknowledged_count; /* the names numbered below this are claimed */
    atomic_bool should_stop;
    atomic_size_t round_count, failure_count;
    pthread_t readers[READER_COUNT];
} shared_state;

static bool check_round(shared_state *shared, uint64_t *seed) {
    const size_t acknowledged_count = shared->acknowledged_count;
    const numbered_name texts[] = {
        make_numbered_name(acknowledged_count - 1),
        make_numbered_name(random_next_below(seed, acknowledged_count)),
        make_numbered_name(FIRST_UNCLAIMED_NUMBER +
                           random_next_below(seed, FIRST_UNCLAIMED_NUMBER)),
        {"admin"}};
    static const dibs_verdict VERDICTS[] = {DIBS_TAKEN, DIBS_TAKEN, DIBS_FREE, DIBS_RESERVED};
    dibs_name names[COUNT_OF(texts)];
    dibs_answer answers[COUNT_OF(texts)];
    bool is_correct = true;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        names[i] = string_wrap(texts[i].text);
        is_correct &= dibs_check(shared->checker, names[i], &answers[i], nullptr) == DIBS_OK &&
                      answers[i].verdict == VERDICTS[i];
    }
    is_correct &=
        dibs_check_many(shared->checker, names, COUNT_OF(names), answers, nullptr) == DIBS_OK;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        is_correct &= answers[i].verdict == VERDICTS[i];
    }
    return is_correct;
}

static void *run_reader(void *argument) {
    shared_state *const shared = argument;
    uint64_t seed = shared->round_count++;
    do {
        shared->failure_count += !check_round(shared, &seed);
        if (shared->round_count++ % 16 == 0) {
            usleep(100);
        }
    } while (!shared->should_stop);
    return nullptr;
}

static void start_readers(shared_state *shared, dibs_index index) {
    reset_store(NAMES_PER_STEP);
    *shared = (shared_state){.checker = open_checker_with_index(index),
                             .acknowledged_count = NAMES_PER_STEP};
    for (size_t i = 0; i < READER_COUNT; i++) {
        assert_int_equal(pthread_create(&shared->readers[i], nullptr, run_reader, shared), 0);
    }
}

static void stop_readers(shared_state *shared) {
    shared->should_stop = true;
    for (size_t i = 0; i < READER_COUNT; i++) {
        pthread_join(shared->readers[i], nullptr);
    }
    assert_int_equal(shared->failure_count, 0);
    assert_verdicts(shared->checker, 0, shared->acknowledged_count, DIBS_TAKEN);
    dibs_close(shared->checker);
}

static void claim_next_names(shared_state *shared, size_t count) {
    write_numbered_names(DIBS_CLAIM, shared->acknowledged_count, count);
    shared->acknowledged_count += count;
}

static void the_base_grows_and_the_reserved_list_changes_during_checks(void **) {
    const dibs_name pattern = string_wrap("staff*");
    FOR_EACH_SET_INDEX(index) {
        shared_state shared;
        start_readers(&shared, index);
        while (shared.acknowledged_count < 10000) {
            claim_next_names(&shared, NAMES_PER_STEP);
            assert_ok(dibs_reserve(shared.checker, &pattern, 1, nullptr));
            assert_int_equal(check_name(shared.checker, "staffer").verdict, DIBS_RESERVED);
            assert_ok(dibs_unreserve(shared.checker, pattern, nullptr));
            assert_int_equal(check_name(shared.checker, "staffer").verdict, DIBS_FREE);
        }
        wait_for_base(shared.checker, 4500);
        stop_readers(&shared);
    }
}

static void the_base_is_rebuilt_after_bulk_loads_during_checks(void **) {
    FOR_EACH_SET_INDEX(index) {
        shared_state shared;
        start_readers(&shared, index);
        for (int load = 0; load < 5; load++) {
            load_numbered_names(shared.acknowledged_count, NAMES_PER_STEP);
            shared.acknowledged_count += NAMES_PER_STEP;
            claim_next_names(&shared, 1);
        }
        wait_for_base(shared.checker, shared.acknowledged_count - 1);
        stop_readers(&shared);
    }
}

static void a_lagging_index_is_caught_up_in_the_background_and_not_rebuilt(void **) {
    reset_store(NAMES_PER_STEP);
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_HASH);
    write_numbered_names(DIBS_CLAIM, NAMES_PER_STEP, 3000);
    assert_true(check_name(checker, make_numbered_name(NAMES_PER_STEP).text).asked_store);
    assert_verdicts(checker, 0, NAMES_PER_STEP + 3000, DIBS_TAKEN);
    wait_for_base(checker, NAMES_PER_STEP);
    assert_int_equal(get_index_stats(checker).overlay_count, 3000);
    assert_false(check_name(checker, make_numbered_name(NAMES_PER_STEP).text).asked_store);
    dibs_close(checker);
}

static void *claim_and_release(void *argument) {
    shared_state *const shared = argument;
    for (size_t iteration = 0; !shared->should_stop; iteration++) {
        const numbered_name name = make_numbered_name(iteration % NAMES_PER_STEP);
        const dibs_request request = {.action = iteration / NAMES_PER_STEP % 2 == 0 ? DIBS_RELEASE
                                                                                    : DIBS_CLAIM,
                                      .name = string_wrap(name.text),
                                      .owner = string_wrap("owner")};
        shared->failure_count +=
            dibs_write_many(shared->checker, &request, 1, &(dibs_answer){}, nullptr) != DIBS_OK;
        shared->round_count++;
    }
    return nullptr;
}

static void verify_succeeds_during_concurrent_writes(void **) {
    reset_store(3000);
    shared_state shared = {.checker = open_checker_with_index(DIBS_INDEX_HASH)};
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, nullptr, claim_and_release, &shared), 0);
    while (shared.round_count < 100) {
        shared.failure_count += dibs_verify(shared.checker, nullptr) != DIBS_OK;
    }
    shared.should_stop = true;
    pthread_join(writer, nullptr);
    assert_int_equal(shared.failure_count, 0);
    dibs_close(shared.checker);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_base_grows_and_the_reserved_list_changes_during_checks),
        cmocka_unit_test(the_base_is_rebuilt_after_bulk_loads_during_checks),
        cmocka_unit_test(a_lagging_index_is_caught_up_in_the_background_and_not_rebuilt),
        cmocka_unit_test(verify_succeeds_during_concurrent_writes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
