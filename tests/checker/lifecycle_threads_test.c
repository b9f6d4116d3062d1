/* Concurrent batches that contend for the same names. */
#include <dibs/dibs.h>

#include <pthread.h>
#include <stdio.h>

#include "base/random.h"
#include "support/testing.h"

static constexpr size_t WORKER_COUNT = 4;
static constexpr size_t NAMES_PER_WORKER = 4; /* at any time */
static constexpr size_t NAME_COUNT = 24;
static constexpr size_t ROUND_COUNT = 100;

static char names[NAME_COUNT][8];

typedef struct {
    dibs_checker *checker;
    char owner[8];
    size_t name_indexes[NAMES_PER_WORKER];
    uint64_t seed;
    size_t unexpected_count;
} worker;

/* Renames each of its names to a random name that other workers also request. */
static void *run_worker(void *context) {
    worker *const self = context;
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        dibs_request requests[NAMES_PER_WORKER];
        size_t targets[NAMES_PER_WORKER];
        for (size_t i = 0; i < NAMES_PER_WORKER; i++) {
            targets[i] =
                random_next_below(&self->seed, NAME_COUNT / NAMES_PER_WORKER) * NAMES_PER_WORKER +
                i;
            requests[i] = (dibs_request){.action = DIBS_RENAME,
                                         .name = string_wrap(names[self->name_indexes[i]]),
                                         .new_name = string_wrap(names[targets[i]]),
                                         .owner = string_wrap(self->owner)};
        }
        dibs_answer answers[NAMES_PER_WORKER];
        dibs_write_many(self->checker, requests, NAMES_PER_WORKER, answers, nullptr);
        for (size_t i = 0; i < NAMES_PER_WORKER; i++) {
            if (answers[i].verdict == DIBS_RENAMED) {
                self->name_indexes[i] = targets[i];
            } else if (answers[i].verdict != DIBS_TAKEN) {
                self->unexpected_count++;
            }
        }
    }
    return nullptr;
}

static void claim_initial_names(worker *self, size_t number) {
    self->seed = number;
    snprintf(self->owner, sizeof self->owner, "%zu", number);
    for (size_t i = 0; i < NAMES_PER_WORKER; i++) {
        self->name_indexes[i] = number * NAMES_PER_WORKER + i;
        dibs_answer answer;
        assert_ok(dibs_claim(self->checker, string_wrap(names[self->name_indexes[i]]),
                             string_wrap(self->owner), &answer, nullptr));
    }
}

static void assert_owns_names(const worker *self) {
    assert_int_equal(self->unexpected_count, 0);
    for (size_t i = 0; i < NAMES_PER_WORKER; i++) {
        dibs_record record;
        assert_ok(
            dibs_show(self->checker, string_wrap(names[self->name_indexes[i]]), &record, nullptr));
        assert_string_equal(record.owner.data, self->owner);
    }
}

static void concurrent_renames_neither_duplicate_nor_lose_a_name(void **) {
    for (size_t i = 0; i < NAME_COUNT; i++) {
        snprintf(names[i], sizeof names[i], "name%zu", i);
    }
    const scratch_path path = scratch("dibs.db");
    assert_ok(dibs_init(path.text, &(dibs_settings){.cooldown_ms = DIBS_NO_COOLDOWN}, nullptr));
    dibs_checker *checkers[2];
    assert_ok(dibs_open(&checkers[0], path.text, nullptr, nullptr));
    assert_ok(dibs_open(&checkers[1], path.text, nullptr, nullptr));
    worker workers[WORKER_COUNT] = {};
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        workers[i].checker = checkers[i % 2];
        claim_initial_names(&workers[i], i);
    }
    pthread_t threads[WORKER_COUNT];
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        assert_int_equal(pthread_create(&threads[i], nullptr, run_worker, &workers[i]), 0);
    }
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        pthread_join(threads[i], nullptr);
    }
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        assert_owns_names(&workers[i]);
    }
    dibs_stats stats;
    assert_ok(dibs_get_stats(checkers[0], &stats, nullptr));
    assert_int_equal(stats.claimed, WORKER_COUNT * NAMES_PER_WORKER);
    dibs_close(checkers[0]);
    dibs_close(checkers[1]);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_renames_neither_duplicate_nor_lose_a_name),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
