/* One SQLite store, used by several threads. */
#include "stores/fixture.h"

#include <pthread.h>
#include <stdlib.h>

static constexpr size_t THREAD_COUNT = 4;
static constexpr int INCREMENT_COUNT = 50;
static constexpr size_t LOAD_RECORD_COUNT = 200000;

static dibs_status copy_counter(size_t index, const store_record *record, void *context) {
    store_record *const copy = (store_record *)context + index;
    copy->since_ms = record->since_ms;
    copy->version = record->version;
    return DIBS_OK;
}

static void *increment_counter(void *context) {
    store_mutation mutation = {.record = make_claimed_record("counter", "")};
    atomic_write write = {.mutations = &mutation, .count = 1};
    for (int done = 0; done < INCREMENT_COUNT; done += write.applied) {
        int64_t now_ms = 0;
        if (store_get(context, &mutation.record.key, 1, &now_ms, copy_counter, &mutation.record,
                      nullptr) != DIBS_OK) {
            break;
        }
        mutation.record.since_ms++;
        if (store_write(context, &write, 1, nullptr) != DIBS_OK) {
            break;
        }
    }
    return nullptr;
}

static void racing_writers_lose_no_update(void **) {
    store *const handles[] = {create_and_open_store(scratch("race").text),
                              open_store(scratch("race").text)};
    put_record(handles[0], make_claimed_record("counter", ""));
    pthread_t threads[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        assert_int_equal(pthread_create(&threads[i], nullptr, increment_counter, handles[i % 2]),
                         0);
    }
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        pthread_join(threads[i], nullptr);
    }
    assert_stored(handles[0], (store_record){.key = string_wrap("counter"),
                                             .since_ms = (int64_t)THREAD_COUNT * INCREMENT_COUNT});
    store_close(handles[0]);
    store_close(handles[1]);
}

typedef struct {
    store *store;
    store_record *records;
    bool conflicted[LOAD_RECORD_COUNT];
    dibs_status status;
    atomic_bool done;
} load_job;

static void *run_load(void *context) {
    load_job *const job = context;
    job->status = store_load(job->store, job->records, LOAD_RECORD_COUNT, job->conflicted, nullptr);
    job->done = true;
    return nullptr;
}

static void a_claim_commits_while_a_load_runs_and_is_reported(void **) {
    static load_job job;
    job.store = create_and_open_store(scratch("load").text);
    job.records = make_numbered_records(LOAD_RECORD_COUNT);
    store *const claimant = open_store(scratch("load").text);
    pthread_t loader;
    assert_int_equal(pthread_create(&loader, nullptr, run_load, &job), 0);
    while (!job.done && get_snapshot(claimant).records == 0) {
        sched_yield();
    }
    const store_record last =
        make_claimed_record(job.records[LOAD_RECORD_COUNT - 1].key.data, "quick");
    const bool is_applied = try_mutation(claimant, (store_mutation){.record = last});
    pthread_join(loader, nullptr);

    assert_ok(job.status);
    assert_true(is_applied);
    assert_ptr_equal(memchr(job.conflicted, true, LOAD_RECORD_COUNT),
                     &job.conflicted[LOAD_RECORD_COUNT - 1]);
    assert_stored(claimant, last);
    assert_int_equal(get_snapshot(claimant).records, LOAD_RECORD_COUNT);
    store_close(claimant);
    store_close(job.store);
    free(job.records);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(racing_writers_lose_no_update),
        cmocka_unit_test(a_claim_commits_while_a_load_runs_and_is_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
