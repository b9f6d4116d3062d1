#include "base/batcher.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/error.h"
#include "support/testing.h"

static constexpr int MAX_CONCURRENT_BATCHES = 2;
static constexpr int THREAD_COUNT = 16;
static constexpr int REQUESTS_PER_THREAD = 200;

typedef struct {
    int earlier_batch_count; /* the batches that had started when it arrived */
    int batch_number;
    int handled_count;
} test_payload;

static batcher shared;
static atomic_int started_count, running_count, violation_count;

/* Every third batch fails. */
static dibs_status handle_batch(const batch_request *requests, [[maybe_unused]] void *context,
                                dibs_error *error) {
    const int batch_number = ++started_count;
    violation_count += ++running_count > MAX_CONCURRENT_BATCHES;
    usleep(100);
    for (const batch_request *request = requests; request != nullptr; request = request->next) {
        test_payload *const payload = request->payload;
        payload->batch_number = batch_number;
        payload->handled_count++;
    }
    running_count--;
    return batch_number % 3 == 0 ? FAIL(error, DIBS_UNAVAILABLE, "injected failure") : DIBS_OK;
}

static void *submit_requests(void *argument) {
    for (int i = 0; i < REQUESTS_PER_THREAD; i++) {
        test_payload payload = {.earlier_batch_count = started_count};
        dibs_error error = {""};
        const bool failed = batcher_submit(&shared, &payload, &error) != DIBS_OK;
        violation_count += payload.handled_count != 1 ||
                           payload.batch_number <= payload.earlier_batch_count ||
                           failed != (payload.batch_number % 3 == 0) ||
                           strcmp(error.message, failed ? "injected failure" : "") != 0;
    }
    return argument;
}

static void each_request_shares_one_later_batch_and_its_status([[maybe_unused]] void **state) {
    batcher_init(&shared, (batcher_options){.handler = handle_batch,
                                            .max_concurrent_batches = MAX_CONCURRENT_BATCHES});
    pthread_t threads[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        assert_int_equal(pthread_create(&threads[i], nullptr, submit_requests, nullptr), 0);
    }
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_join(threads[i], nullptr);
    }
    assert_int_equal(violation_count, 0);
    assert_true(started_count < THREAD_COUNT * REQUESTS_PER_THREAD);
}

static sem_t batch_started, batch_may_finish;

static dibs_status handle_when_allowed(const batch_request *requests, void *context,
                                       dibs_error *error) {
    sem_post(&batch_started);
    sem_wait(&batch_may_finish);
    return handle_batch(requests, context, error);
}

static void workers_keep_the_limits_and_drain_the_queue([[maybe_unused]] void **state) {
    static const int EXPECTED_BATCH_NUMBERS[] = {1, 2, 2, 2, 3, 3, 0};
    test_payload payloads[COUNT_OF(EXPECTED_BATCH_NUMBERS)] = {};
    batch_request requests[COUNT_OF(payloads)];
    started_count = 0;
    sem_init(&batch_started, 0, 0);
    sem_init(&batch_may_finish, 0, 0);
    batcher_init(&shared, (batcher_options){.handler = handle_when_allowed,
                                            .max_concurrent_batches = 1,
                                            .max_batch_size = 3,
                                            .max_queue_length = 5});
    assert_true(batcher_start_workers(&shared));
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        requests[i].payload = &payloads[i];
        assert_int_equal(batcher_enqueue(&shared, &requests[i]), EXPECTED_BATCH_NUMBERS[i] != 0);
        if (i == 0) {
            sem_wait(&batch_started);
        }
    }
    for (int i = 0; i < 3; i++) {
        sem_post(&batch_may_finish);
    }
    batcher_stop_workers(&shared);
    for (size_t i = 0; i < COUNT_OF(payloads); i++) {
        assert_int_equal(payloads[i].batch_number, EXPECTED_BATCH_NUMBERS[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_request_shares_one_later_batch_and_its_status),
        cmocka_unit_test(workers_keep_the_limits_and_drain_the_queue),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
