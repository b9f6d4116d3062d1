/* The names that every implementation stores, and the queries that it runs. */
#ifndef BENCH_SETS_WORKLOAD_H
#define BENCH_SETS_WORKLOAD_H

#include "benchmark/corpus.h"

constexpr unsigned QUERY_COUNT = 4 << 20;

typedef enum : uint8_t {
    MIXED,
    PRESENT,
    ABSENT,
    MIX_COUNT
} query_mix;

/* Queries in random order. In the MIXED list, each is present with probability 1/2. */
typedef struct {
    dibs_name *names;
    bool *present;
    char *text;
} query_list;

typedef struct {
    const char *label;
    corpus source;
    uint64_t count;
    double mean_size;
    query_list queries[MIX_COUNT];
} workload;

workload workload_generate(generator_style style, uint64_t count);

/* Uses the names of a file. Each absent name is one of them with a changed suffix. */
workload workload_read(const char *path);

void workload_free(workload *work);

#endif
