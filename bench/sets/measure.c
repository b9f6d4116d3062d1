#include "measure.h"

#include <err.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/machine.h"
#include "base/random.h"
#include "base/threads.h"

constexpr size_t NAMES_PER_CALL = 16384;
constexpr size_t MIN_INSERTIONS = 500000; /* per sample, so a small set is built repeatedly */
constexpr size_t MAX_NAMES_FOR_REPEATED_BUILDS = 10000000;

static size_t get_heap_usage(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Rebuilds the target's set. The returned time includes creation, but not name generation. */
static int64_t build_set(benchmark_target *target, size_t mode, const workload *work) {
    static char text[NAMES_PER_CALL * DIBS_NAME_MAX];
    static dibs_name names[NAMES_PER_CALL];
    if (target->set != nullptr) {
        target->implementation.destroy(target->set);
    }
    const size_t heap_before = get_heap_usage();
    int64_t elapsed_ns = -clock_get_ns();
    target->set = target->implementation.create(&target->implementation, work->count);
    for (uint64_t first = 0; first < work->count; first += NAMES_PER_CALL) {
        const size_t count = size_min(NAMES_PER_CALL, work->count - first);
        elapsed_ns += clock_get_ns();
        for (size_t i = 0, size = 0; i < count; size += names[i++].size) {
            names[i] = corpus_get_name(&work->source, first + i, text + size);
        }
        elapsed_ns -= clock_get_ns();
        target->implementation.add[mode](target->set, names, count);
    }
    if (target->implementation.finish != nullptr) {
        target->implementation.finish(target->set);
    }
    elapsed_ns += clock_get_ns();
    target->memory = target->implementation.kernel == nullptr ? get_heap_usage() - heap_before
                                                              : dibs_set_memory(target->set);
    return elapsed_ns;
}

static double time_insertion(benchmark_target *target, size_t mode, const workload *work) {
    const size_t build_count = divide_up(MIN_INSERTIONS, work->count);
    int64_t elapsed_ns = 0;
    for (size_t i = 0; i < build_count; i++) {
        elapsed_ns += build_set(target, mode, work);
    }
    return (double)elapsed_ns / (double)(build_count * work->count);
}

/* The slow set types get fewer queries per round, and different ones in each round. */
static size_t get_queries_per_round(const benchmark_target *target, size_t mode,
                                    timed_operation operation, uint64_t names) {
    if (target->implementation.kind == DIBS_LINEAR) {
        const size_t comparisons =
            target->implementation.kernel == nullptr ? 200000000 : 4000000000;
        return size_min(size_max(comparisons / names, mode == BATCH ? 256 : 4), QUERY_COUNT / 16);
    }
    if (target->implementation.kind == DIBS_SORTED) {
        return operation == LOOKUP ? QUERY_COUNT / 4 : QUERY_COUNT / 32;
    }
    return operation == LOOKUP ? QUERY_COUNT : QUERY_COUNT / 2;
}

typedef struct {
    lookup_loop look_up;
    const void *set;
    const dibs_name *names;
    size_t count;
    size_t thread_count;
    atomic_size_t found;
} lookup_run;

static void look_up_partition(size_t thread, void *context) {
    lookup_run *const run = context;
    const size_t from = run->count * thread / run->thread_count;
    const size_t to = run->count * (thread + 1) / run->thread_count;
    run->found += run->look_up(run->set, run->names + from, to - from);
}

static double time_lookups(benchmark_target *target, size_t mode, timed_operation operation,
                           const workload *work, size_t round) {
    static const query_mix mixes[OPERATION_COUNT] = {[LOOKUP_PRESENT] = PRESENT,
                                                     [LOOKUP_ABSENT] = ABSENT};
    const query_list *const queries = &work->queries[mixes[operation]];
    const size_t count = get_queries_per_round(target, mode, operation, work->count);
    const size_t first = round % (QUERY_COUNT / count) * count;
    lookup_run run = {target->implementation.look_up[mode],
                      target->set,
                      queries->names + first,
                      count,
                      operation == LOOKUP_THREADS ? machine_get_core_count() : 1,
                      0};
    const int64_t start = clock_get_ns();
    parallel_run(run.thread_count, look_up_partition, &run);
    const int64_t elapsed_ns = clock_get_ns() - start;

    size_t present = 0;
    for (size_t i = 0; i < count; i++) {
        present += queries->present[first + i];
    }
    const bool is_exact = dibs_set_kind_is_exact(target->implementation.kind);
    if (run.found < present || (is_exact && run.found > present)) {
        errx(1, "%s found %zu names where %zu are present", target->implementation.name,
             (size_t)run.found, present);
    }
    target->absent_query_count += count - present;
    target->false_positive_count += run.found - present;
    return (double)elapsed_ns / (double)count;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double compute_median(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, compare_times);
    return samples[count / 2];
}

static void run_interleaved_rounds(benchmark_target *targets, size_t count,
                                   timed_operation operation, size_t mode, const workload *work,
                                   size_t round_count) {
    for (size_t round = 0; round < round_count; round++) {
        for (benchmark_target *target = targets; target < targets + count; target++) {
            if (operation == INSERT && target->implementation.add[mode] != nullptr) {
                target->samples[operation][mode][round] = time_insertion(target, mode, work);
            } else if (operation != INSERT && target->implementation.look_up[mode] != nullptr) {
                target->samples[operation][mode][round] =
                    time_lookups(target, mode, operation, work, round);
            }
        }
    }
    for (benchmark_target *target = targets; target < targets + count; target++) {
        target->median_ns[operation][mode] =
            compute_median(target->samples[operation][mode], round_count);
    }
}

void measure_targets(benchmark_target *targets, size_t count, const workload *work,
                     size_t round_count) {
    const size_t build_count =
        work->count > MAX_NAMES_FOR_REPEATED_BUILDS ? 1 : divide_up(round_count, 2);
    for (timed_operation operation = 0; operation < OPERATION_COUNT; operation++) {
        for (size_t mode = 0; mode < MODE_COUNT; mode++) {
            run_interleaved_rounds(targets, count, operation, mode, work,
                                   operation == INSERT ? build_count : round_count);
        }
    }
    for (benchmark_target *target = targets; target < targets + count; target++) {
        target->implementation.destroy(target->set);
    }
}

double time_cache_line(size_t table_size) {
    constexpr size_t PREFETCH_DISTANCE = 64;
    constexpr size_t ROUND_COUNT = 5;
    buffer table = {};
    const size_t lines = divide_up(table_size, CACHE_LINE);
    if (!buffer_grow(&table, lines * CACHE_LINE)) {
        errx(2, "out of memory");
    }
    memset(table.data, 1, lines * CACHE_LINE);
    const volatile char *pending_lines[PREFETCH_DISTANCE];
    for (size_t i = 0; i < PREFETCH_DISTANCE; i++) {
        pending_lines[i] = table.data;
    }
    uint64_t random = 0;
    double samples[ROUND_COUNT];
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        const int64_t start = clock_get_ns();
        for (size_t i = 0; i < QUERY_COUNT; i++) {
            const char *const line = table.data + random_next_below(&random, lines) * CACHE_LINE;
            prefetch(line);
            (void)*pending_lines[i % PREFETCH_DISTANCE];
            pending_lines[i % PREFETCH_DISTANCE] = line;
        }
        samples[round] = (double)(clock_get_ns() - start) / QUERY_COUNT;
    }
    buffer_free(&table);
    return compute_median(samples, ROUND_COUNT);
}
