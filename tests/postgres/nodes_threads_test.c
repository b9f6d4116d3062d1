/* Several checkers on one database, each simulating a node. */
#include "database.h"

#include <pthread.h>
#include <stdio.h>

#include "base/random.h"
#include "checker/internal.h"
#include "stores/postgres/internal.h"

constexpr size_t NODE_COUNT = 3;
constexpr size_t THREAD_COUNT = 12;
constexpr size_t NAME_COUNT = 150;
constexpr uint32_t HOUR_MS = 3600000;

static dibs_checker *nodes[NODE_COUNT];
static atomic_int failure_count;

static dibs_checker *open_node(dibs_options options) {
    dibs_checker *node = nullptr;
    assert_ok(dibs_open(&node, get_database_location(), &options, nullptr));
    return node;
}

static int set_up(void **) {
    static const dibs_index INDEXES[NODE_COUNT] = {DIBS_INDEX_HASH, DIBS_INDEX_BLOOM,
                                                   DIBS_INDEX_NONE};
    assert_ok(
        dibs_init(reset_database(), &(dibs_settings){.cooldown_ms = DIBS_NO_COOLDOWN}, nullptr));
    for (size_t i = 0; i < NODE_COUNT; i++) {
        nodes[i] = open_node((dibs_options){.index = INDEXES[i]});
    }
    failure_count = 0;
    return 0;
}

static int tear_down(void **) {
    for (size_t i = 0; i < NODE_COUNT; i++) {
        dibs_close(nodes[i]);
    }
    return 0;
}

static dibs_verdict check_name(dibs_checker *node, const char *name) {
    dibs_answer answer;
    dibs_check(node, string_wrap(name), &answer, nullptr);
    return answer.verdict;
}

static dibs_verdict claim_name(dibs_checker *node, const char *name, const char *owner) {
    dibs_answer answer;
    dibs_claim(node, string_wrap(name), string_wrap(owner), &answer, nullptr);
    return answer.verdict;
}

static void run_threads(void *(*thread_main)(void *)) {
    pthread_t threads[THREAD_COUNT];
    size_t thread_indexes[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        thread_indexes[i] = i;
        assert_int_equal(pthread_create(&threads[i], nullptr, thread_main, &thread_indexes[i]), 0);
    }
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        pthread_join(threads[i], nullptr);
    }
    assert_int_equal(failure_count, 0);
}

static atomic_int winner_counts[NAME_COUNT];

static void *claim_then_check_on_next_node(void *argument) {
    const size_t thread_index = *(size_t *)argument;
    char owner[24];
    snprintf(owner, sizeof owner, "%zu", thread_index);
    for (size_t i = 0; i < NAME_COUNT; i++) {
        char name[24];
        snprintf(name, sizeof name, "contended%zu", i);
        const dibs_verdict verdict = claim_name(nodes[thread_index % NODE_COUNT], name, owner);
        winner_counts[i] += verdict == DIBS_CLAIMED;
        failure_count += verdict == DIBS_NO_ANSWER ||
                         check_name(nodes[(thread_index + 1) % NODE_COUNT], name) != DIBS_TAKEN;
    }
    return nullptr;
}

static void each_name_has_one_winner_and_every_node_sees_it_immediately(void **) {
    run_threads(claim_then_check_on_next_node);
    for (size_t i = 0; i < NAME_COUNT; i++) {
        assert_int_equal(winner_counts[i], 1);
    }
}

/* The server ends a deadlock by failing one side, so no failure means no deadlock. */
static void *write_at_random(void *argument) {
    static const char *const NAMES[] = {"ann", "bob", "cat", "dan", "eve", "fay", "gus", "hal"};
    uint64_t seed = *(size_t *)argument;
    dibs_checker *const node = nodes[seed % NODE_COUNT];
    for (int round = 0; round < 40; round++) {
        dibs_request requests[3];
        dibs_answer answers[COUNT_OF(requests)];
        for (size_t i = 0; i < COUNT_OF(requests); i++) {
            requests[i] = (dibs_request){
                .action = (dibs_action)random_next_below(&seed, DIBS_RENAME + 1),
                .name = string_wrap(NAMES[random_next_below(&seed, COUNT_OF(NAMES))]),
                .new_name = string_wrap(NAMES[random_next_below(&seed, COUNT_OF(NAMES))]),
                .owner = string_wrap(NAMES[random_next_below(&seed, 2)]),
            };
        }
        failure_count +=
            dibs_write_many(node, requests, COUNT_OF(requests), answers, nullptr) != DIBS_OK;
    }
    return nullptr;
}

static void mixed_writes_never_deadlock_and_keep_every_index_consistent(void **) {
    run_threads(write_at_random);
    for (size_t i = 0; i < NODE_COUNT; i++) {
        assert_ok(dibs_verify(nodes[i], nullptr));
    }
}

static void a_check_in_memory_answers_only_within_the_stale_bound(void **) {
    dibs_checker *const stale_node = open_node((dibs_options){.max_stale_ms = HOUR_MS});
    assert_int_equal(check_name(stale_node, "ada"), DIBS_FREE);
    assert_int_equal(check_name(nodes[0], "ada"), DIBS_FREE);
    PGconn *const blocker = open_sql_session("BEGIN; LOCK dibs.settings");
    assert_int_equal(check_name(stale_node, "ada"), DIBS_FREE);
    assert_int_equal(checker_check_in_memory(stale_node, string_wrap("ada")).verdict, DIBS_FREE);
    assert_int_equal(checker_check_in_memory(nodes[0], string_wrap("ada")).verdict, DIBS_NO_ANSWER);
    close_sql_session(blocker, "ROLLBACK");

    assert_ok(dibs_reserve(nodes[0], &(dibs_name){"ada", 3}, 1, nullptr));
    assert_int_equal(claim_name(stale_node, "ada", "1"), DIBS_RESERVED);
    dibs_close(stale_node);
}

static void a_node_polls_in_the_background_and_fails_beyond_max_stale_ms(void **) {
    constexpr uint32_t STALE_MS = 100;
    dibs_checker *const stale_node =
        open_node((dibs_options){.max_stale_ms = STALE_MS, .timeout_ms = 1000});
    assert_int_equal(claim_name(nodes[0], "ada", "1"), DIBS_CLAIMED);
    for (int attempt_count = 0;
         checker_check_in_memory(stale_node, string_wrap("ada")).verdict != DIBS_TAKEN;
         attempt_count++) {
        assert_in_range(attempt_count, 0, 3000);
        sleep_ms(10);
    }
    PGconn *const blocker = open_sql_session("BEGIN; LOCK dibs.settings");
    sleep_ms(STALE_MS);
    assert_int_equal(checker_check_in_memory(stale_node, string_wrap("bob")).verdict,
                     DIBS_NO_ANSWER);
    assert_int_equal(check_name(stale_node, "bob"), DIBS_NO_ANSWER);
    close_sql_session(blocker, "ROLLBACK");
    assert_int_equal(check_name(stale_node, "bob"), DIBS_FREE);
    dibs_close(stale_node);
}

static void *show_or_count(void *argument) {
    for (int round = 0; round < 10; round++) {
        dibs_record record;
        store_counts counts;
        failure_count += (*(size_t *)argument % 2 == 0
                              ? dibs_show(nodes[0], string_wrap("ada"), &record, nullptr)
                              : store_count_records(nodes[0]->store, &counts, nullptr)) != DIBS_OK;
    }
    return nullptr;
}

/* Ends the transaction that blocks the other threads, once the pool is exhausted. */
static void *unblock_exhausted_pool(void *blocker) {
    connection_pool *const pool = postgres_get_pool(nodes[0]->store);
    for (size_t used_count = 0; used_count < MAX_CONNECTIONS; sleep_ms(50)) {
        pthread_mutex_lock(&pool->lock);
        used_count = pool->used_count;
        failure_count += used_count > MAX_CONNECTIONS || pool->scan_count > MAX_SCANS;
        pthread_mutex_unlock(&pool->lock);
    }
    PQfinish(blocker);
    return nullptr;
}

static void more_threads_than_connections_wait_for_the_pool(void **) {
    assert_int_equal(claim_name(nodes[0], "ada", "1"), DIBS_CLAIMED);
    pthread_t thread;
    PGconn *const blocker = open_sql_session("BEGIN; LOCK dibs.names");
    assert_int_equal(pthread_create(&thread, nullptr, unblock_exhausted_pool, blocker), 0);
    run_threads(show_or_count);
    pthread_join(thread, nullptr);
}

static void enable_optimistic_writes(dibs_checker *node) {
    static int number;
    char name[24];
    snprintf(name, sizeof name, "newcomer%d", number++);
    node->hint.skip_reads_until_ns = 0;
    assert_int_equal(claim_name(node, name, "1"), DIBS_CLAIMED);
    assert_true(node->hint.skip_reads_until_ns > 0);
    node->hint.skip_reads_until_ns = INT64_MAX; /* however slowly the test runs */
}

static void new_names_are_held_with_no_read_and_by_the_servers_clock(void **) {
    enable_optimistic_writes(nodes[0]);
    store_backend without_reads = POSTGRES_BACKEND;
    without_reads.get = nullptr;
    nodes[0]->store->backend = &without_reads;
    dibs_answer answer;
    const dibs_status status =
        dibs_hold(nodes[0], string_wrap("ada"), string_wrap("1"), HOUR_MS, &answer, nullptr);
    nodes[0]->store->backend = &POSTGRES_BACKEND;
    assert_ok(status);
    assert_int_equal(answer.verdict, DIBS_HELD);

    dibs_record record;
    assert_ok(dibs_show(nodes[1], string_wrap("ada"), &record, nullptr));
    const int64_t now_ms = get_snapshot(nodes[1]->store).now_ms;
    assert_in_range(record.held_until_ms, now_ms + HOUR_MS / 2, now_ms + HOUR_MS);
}

static void a_mispredicted_optimistic_claim_returns_the_correct_verdict(void **) {
    static const struct {
        const char *name, *owner;
        dibs_verdict verdict;
    } CASES[] = {{"ada", "2", DIBS_TAKEN},
                 {"ada", "1", DIBS_CLAIMED},
                 {"bob", "2", DIBS_TAKEN},
                 {"bob", "1", DIBS_CLAIMED},
                 {"bobby", "1", DIBS_RESERVED}};
    assert_int_equal(claim_name(nodes[1], "ada", "1"), DIBS_CLAIMED);
    assert_int_equal(claim_name(nodes[1], "bob", "1"), DIBS_CLAIMED);
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_true(i == 0 || dibs_unreserve(nodes[1], string_wrap("bob*"), nullptr) == DIBS_OK);
        enable_optimistic_writes(nodes[0]);
        assert_ok(dibs_reserve(nodes[1], &(dibs_name){"bob*", 4}, 1, nullptr));
        dibs_answer answer;
        assert_ok(dibs_claim(nodes[0], string_wrap(CASES[i].name), string_wrap(CASES[i].owner),
                             &answer, nullptr));
        assert_int_equal(answer.verdict, CASES[i].verdict);
        assert_false(answer.changed);
    }
}

#define WITH_NODES(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_NODES(each_name_has_one_winner_and_every_node_sees_it_immediately),
        WITH_NODES(mixed_writes_never_deadlock_and_keep_every_index_consistent),
        WITH_NODES(more_threads_than_connections_wait_for_the_pool),
        WITH_NODES(new_names_are_held_with_no_read_and_by_the_servers_clock),
        WITH_NODES(a_mispredicted_optimistic_claim_returns_the_correct_verdict),
        WITH_NODES(a_check_in_memory_answers_only_within_the_stale_bound),
        WITH_NODES(a_node_polls_in_the_background_and_fails_beyond_max_stale_ms),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
