/* The server's counters, and their Prometheus text format. Each event loop has a shard of the
 * counters, to avoid contention. They are atomic, since workers add to the same shards. */
#ifndef SERVER_METRICS_H
#define SERVER_METRICS_H

#include <dibs/checker.h>

#include <stdatomic.h>

#include "base/buffer.h"

/* The `route` label of the latency histogram. */
typedef enum : uint8_t {
    LATENCY_OTHER,
    LATENCY_CHECK,
    LATENCY_BATCH,
    LATENCY_WRITE,
    LATENCY_LABEL_COUNT
} latency_label;

constexpr size_t VERDICT_COUNT = DIBS_NOT_OWNER + 1;
constexpr size_t LATENCY_BUCKET_COUNT = 18;
constexpr size_t RESPONSE_CODE_COUNT = 600;

/* Indexes into a shard. Those with a comment start a range. */
enum : uint16_t {
    COUNTER_CHECKS,                                  /* by verdict */
    COUNTER_WRITES = COUNTER_CHECKS + VERDICT_COUNT, /* by verdict */
    COUNTER_LOOKUPS_SAVED = COUNTER_WRITES + VERDICT_COUNT,
    COUNTER_LOOKUPS,
    COUNTER_FALSE_POSITIVES,
    COUNTER_WRITE_BATCHES,
    COUNTER_DROPPED_CONNECTIONS,
    COUNTER_LATENCY_NS,                                         /* by label */
    COUNTER_BUCKETS = COUNTER_LATENCY_NS + LATENCY_LABEL_COUNT, /* by label and bucket */
    COUNTER_RESPONSES = COUNTER_BUCKETS + LATENCY_LABEL_COUNT * LATENCY_BUCKET_COUNT, /* by code */
    COUNTER_COUNT = COUNTER_RESPONSES + RESPONSE_CODE_COUNT
};

typedef struct {
    alignas(CACHE_LINE) _Atomic uint64_t counters[COUNTER_COUNT];
} metrics_shard;

typedef struct {
    metrics_shard *shards;
    size_t shard_count;
    atomic_size_t connection_count;
} server_metrics;

typedef struct {
    uint64_t counters[COUNTER_COUNT];
    size_t connection_count;
    dibs_stats stats;
} metrics_snapshot;

static inline void metrics_add(metrics_shard *shard, size_t counter, uint64_t amount) {
    if (amount > 0) {
        atomic_fetch_add_explicit(&shard->counters[counter], amount, memory_order_relaxed);
    }
}

void metrics_count_checks(metrics_shard *shard, dibs_checker *checker, const dibs_answer *answers,
                          size_t count);

/* `code` is the protocol's status code, below RESPONSE_CODE_COUNT. */
void metrics_count_response(metrics_shard *shard, latency_label label, unsigned code,
                            int64_t elapsed_ns);

void metrics_take_snapshot(const server_metrics *metrics, dibs_checker *checker,
                           metrics_snapshot *snapshot);

/* Appends Prometheus text, with `protocol` in the names of the response and connection metrics. A
 * response code is omitted while its count is 0, unless it is set in `always_exported_codes`.
 * Returns false if memory runs out. */
[[nodiscard]] bool metrics_write(buffer *out, const metrics_snapshot *snapshot,
                                 const char *protocol,
                                 const bool always_exported_codes[static RESPONSE_CODE_COUNT]);

#endif
