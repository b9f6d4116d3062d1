/* The measurements of one target at one size, and their JSON and CSV output. */
#ifndef BENCHMARK_RESULT_H
#define BENCHMARK_RESULT_H

#include <dibs/sets.h>

#include <stdio.h>

/* The targets: each set kind, then a real store, alone and behind each filter. */
typedef enum {
    TARGET_SORTED = DIBS_SORTED - DIBS_LINEAR,
    TARGET_HASH = DIBS_HASH - DIBS_LINEAR,
    TARGET_BLOOM = DIBS_BLOOM - DIBS_LINEAR,
    TARGET_CUCKOO = DIBS_CUCKOO - DIBS_LINEAR,
    TARGET_STORE = DIBS_KIND_END - DIBS_LINEAR,
    TARGET_BLOOM_STORE,
    TARGET_CUCKOO_STORE,
    TARGET_COUNT
} bench_target;

/* docs/benchmarks.md describes each. A lookup time is followed by its 10th and 90th percentiles. */
typedef enum {
    MEAN_NAME_BYTES,
    BUILD_SECONDS,
    BUILD_NS,
    INSERT_NS,
    REMOVE_NS,
    PRESENT_NS,
    PRESENT_LOW_NS,
    PRESENT_HIGH_NS,
    ABSENT_NS,
    ABSENT_LOW_NS,
    ABSENT_HIGH_NS,
    BATCH_PRESENT_NS,
    BATCH_PRESENT_LOW_NS,
    BATCH_PRESENT_HIGH_NS,
    BATCH_ABSENT_NS,
    BATCH_ABSENT_LOW_NS,
    BATCH_ABSENT_HIGH_NS,
    MEMORY_BYTES,
    PLANNED_BYTES,
    PEAK_BYTES,
    STORE_BYTES,
    LOAD,
    BLOOM_BITS,
    BLOOM_HASHES,
    FINGERPRINT_BITS,
    BUCKET_SIZE,
    PROBES,
    FALSE_POSITIVES,
    ERROR_RATE,
    FORMULA_ERROR_RATE,
    METRIC_COUNT
} bench_metric;

typedef struct {
    bench_target target;
    uint64_t count;
    const char *kernel;           /* static; nullptr if no set was created */
    const char *layout;           /* static; nullptr except for a Bloom filter */
    double metrics[METRIC_COUNT]; /* NAN if not applicable */
    dibs_error skipped;           /* why nothing was measured, or empty */
} bench_result;

/* Returns "linear", "bloom+store" and so on, or nullptr past the last target. */
const char *target_get_name(bench_target target);

/* Returns the kind of the target's set or filter. Not meaningful for TARGET_STORE. */
dibs_set_kind target_get_set_kind(bench_target target);

/* Whether the target can report a false positive: a filter without a store. */
bool target_is_approximate(bench_target target);

/* Returns "auto", "blocked" or "classic", or nullptr past the last layout. */
const char *bloom_layout_get_name(dibs_bloom_layout layout);

bench_result result_make_empty(bench_target target, uint64_t count);

/* Records a set's parameters, memory and theoretical error rate. */
void result_record_set_info(bench_result *row, const dibs_set_info *info);

static inline bool result_was_skipped(const bench_result *row) {
    return row->skipped.message[0] != '\0';
}

/* The caller checks ferror(out). */
void result_write_json(const bench_result *row, FILE *out);
void result_write_csv_header(FILE *out);
void result_write_csv(const bench_result *row, FILE *out);

#endif
