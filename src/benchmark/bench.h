/* Measures targets, one at a time, at one or several sizes. docs/benchmarks.md describes the
 * method. */
#ifndef BENCHMARK_BENCH_H
#define BENCHMARK_BENCH_H

#include "benchmark/corpus.h"
#include "benchmark/result.h"

/* One for each target and each power of ten from 10^3 to 10^10. */
constexpr size_t BENCH_MAX_RESULTS = 8 * TARGET_COUNT;

typedef struct {
    const corpus *names;
    uint64_t count; /* at most names->count */
    bool sweep;     /* also the powers of ten below `count`, from 1000 */
    bool is_selected[TARGET_COUNT];
    dibs_set_options set; /* `kind` and `capacity` are ignored */
    uint64_t store_limit; /* the maximum number of names in a store */
    int64_t phase_ms;     /* the time budget for the optional rounds of each phase */

    /* Called between timed sections. Returning false stops the run with DIBS_UNAVAILABLE. */
    bool (*on_progress)(const bench_result *row, const char *step, uint64_t done_count,
                        void *context);
    void (*on_result)(const bench_result *row, void *context);
    void *context;
} bench_options;

/* A size that does not fit yields a skipped result. Returns DIBS_BAD_ARGUMENT before measuring,
 * DIBS_CORRUPT if a target returns a wrong answer, or the error of a store. */
[[nodiscard]] dibs_status bench_run(const bench_options *options, dibs_error *error);

#endif
