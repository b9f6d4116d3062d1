/* Times the implementations of one set type on one workload, in interleaved rounds. */
#ifndef BENCH_SETS_MEASURE_H
#define BENCH_SETS_MEASURE_H

#include "implementation.h"
#include "workload.h"

constexpr size_t MAX_ROUNDS = 15;

typedef enum : uint8_t {
    INSERT,
    LOOKUP,
    LOOKUP_PRESENT,
    LOOKUP_ABSENT,
    LOOKUP_THREADS,
    OPERATION_COUNT
} timed_operation;

typedef struct {
    implementation implementation;
    void *set;
    double samples[OPERATION_COUNT][MODE_COUNT][MAX_ROUNDS];
    double median_ns[OPERATION_COUNT]
                    [MODE_COUNT]; /* the median per name; 0 if the mode is unsupported */
    size_t memory;
    size_t absent_query_count, false_positive_count;
} benchmark_target;

/* Fills in the results of `targets`. Exits if a lookup result is wrong. */
void measure_targets(benchmark_target *targets, size_t count, const workload *work,
                     size_t round_count);

/* Returns the nanoseconds per prefetched random cache line of a table: the bound set by memory. */
double time_cache_line(size_t table_size);

#endif
