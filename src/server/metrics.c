#include "server/metrics.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "checker/checker.h"

/* The last bucket has no upper bound. */
static constexpr int64_t BUCKET_BOUNDS_US[LATENCY_BUCKET_COUNT - 1] = {
    5,    10,    25,    50,    100,    250,    500,     1000,    2500,
    5000, 10000, 25000, 50000, 100000, 250000, 1000000, 5000000,
};

/* Counting */

static bool is_index_approximate(dibs_checker *checker) {
    dibs_stats stats;
    checker_describe_index(checker, &stats);
    return stats.index != DIBS_INDEX_NONE && !dibs_set_kind_is_exact(stats.base.options.kind);
}

void metrics_count_checks(metrics_shard *shard, dibs_checker *checker, const dibs_answer *answers,
                          size_t count) {
    uint64_t verdict_counts[VERDICT_COUNT] = {};
    uint64_t lookup_count = 0;
    uint64_t miss_count = 0;
    for (size_t i = 0; i < count; i++) {
        verdict_counts[answers[i].verdict]++;
        lookup_count += answers[i].asked_store;
        miss_count += answers[i].asked_store && answers[i].verdict != DIBS_TAKEN;
    }
    for (dibs_verdict verdict = DIBS_FREE; verdict <= DIBS_RESERVED; verdict++) {
        metrics_add(shard, COUNTER_CHECKS + verdict, verdict_counts[verdict]);
    }
    metrics_add(shard, COUNTER_LOOKUPS, lookup_count);
    metrics_add(shard, COUNTER_LOOKUPS_SAVED, count - lookup_count);
    if (miss_count > 0 && is_index_approximate(checker)) {
        metrics_add(shard, COUNTER_FALSE_POSITIVES, miss_count);
    }
}

void metrics_count_response(metrics_shard *shard, latency_label label, unsigned code,
                            int64_t elapsed_ns) {
    size_t bucket = 0;
    while (bucket < COUNT_OF(BUCKET_BOUNDS_US) && elapsed_ns > BUCKET_BOUNDS_US[bucket] * 1000) {
        bucket++;
    }
    metrics_add(shard, COUNTER_RESPONSES + code, 1);
    metrics_add(shard, COUNTER_BUCKETS + label * LATENCY_BUCKET_COUNT + bucket, 1);
    metrics_add(shard, COUNTER_LATENCY_NS + label, (uint64_t)elapsed_ns);
}

void metrics_take_snapshot(const server_metrics *metrics, dibs_checker *checker,
                           metrics_snapshot *snapshot) {
    *snapshot = (metrics_snapshot){.connection_count = metrics->connection_count};
    for (size_t i = 0; i < metrics->shard_count; i++) {
        for (size_t counter = 0; counter < COUNTER_COUNT; counter++) {
            snapshot->counters[counter] +=
                atomic_load_explicit(&metrics->shards[i].counters[counter], memory_order_relaxed);
        }
    }
    checker_describe_index(checker, &snapshot->stats);
}

/* Formatting */

typedef struct {
    buffer *out;
    bool has_failed;
    char prefix[32]; /* of the following names */
    char name[96];   /* of the current metric */
} metrics_writer;

/* No line comes near the size of `text`. */
PRINTF_LIKE(2) static void write_text(metrics_writer *writer, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    writer->has_failed |= !buffer_append_string(writer->out, text);
}

static void begin_metric(metrics_writer *writer, const char *name, const char *type,
                         const char *help) {
    snprintf(writer->name, sizeof writer->name, "%s_%s", writer->prefix, name);
    write_text(writer, "# HELP %s %s\n# TYPE %s %s\n", writer->name, help, writer->name, type);
}

static void write_counter(metrics_writer *writer, const char *name, const char *help,
                          uint64_t value) {
    begin_metric(writer, name, "counter", help);
    write_text(writer, "%s %" PRIu64 "\n", writer->name, value);
}

static void write_gauge(metrics_writer *writer, const char *name, const char *help, double value) {
    begin_metric(writer, name, "gauge", help);
    write_text(writer, "%s %.15g\n", writer->name, value);
}

static void write_verdicts(metrics_writer *writer, const uint64_t *counts, dibs_verdict first,
                           dibs_verdict last) {
    for (dibs_verdict verdict = first; verdict <= last; verdict++) {
        write_text(writer, "%s{status=\"%s\"} %" PRIu64 "\n", writer->name,
                   dibs_verdict_text(verdict), counts[verdict]);
    }
}

static void write_histogram(metrics_writer *writer, const uint64_t *counters, latency_label label) {
    static const char *const ROUTES[LATENCY_LABEL_COUNT] = {"other", "check", "batch", "write"};
    const char *const route = ROUTES[label];
    const uint64_t *const buckets = &counters[COUNTER_BUCKETS + label * LATENCY_BUCKET_COUNT];
    uint64_t count = 0;
    for (size_t i = 0; i < LATENCY_BUCKET_COUNT; i++) {
        char bound[16] = "+Inf";
        if (i < COUNT_OF(BUCKET_BOUNDS_US)) {
            snprintf(bound, sizeof bound, "%g", (double)BUCKET_BOUNDS_US[i] / 1e6);
        }
        count += buckets[i];
        write_text(writer, "%s_bucket{route=\"%s\",le=\"%s\"} %" PRIu64 "\n", writer->name, route,
                   bound, count);
    }
    write_text(writer, "%s_sum{route=\"%s\"} %.9f\n", writer->name, route,
               (double)counters[COUNTER_LATENCY_NS + label] / NS_PER_SECOND);
    write_text(writer, "%s_count{route=\"%s\"} %" PRIu64 "\n", writer->name, route, count);
}

static void write_operation_metrics(metrics_writer *writer, const uint64_t *counters) {
    begin_metric(writer, "checks_total", "counter", "Names checked, by result.");
    write_verdicts(writer, &counters[COUNTER_CHECKS], DIBS_FREE, DIBS_RESERVED);
    begin_metric(writer, "writes_total", "counter", "Writes, by result.");
    write_verdicts(writer, &counters[COUNTER_WRITES], DIBS_TAKEN, DIBS_NOT_OWNER);
    write_counter(writer, "write_groups_total", "Groups of writes that shared a commit.",
                  counters[COUNTER_WRITE_BATCHES]);
    write_counter(writer, "store_lookups_saved_total", "Checks that memory answered.",
                  counters[COUNTER_LOOKUPS_SAVED]);
    write_counter(writer, "store_lookups_total", "Checks that the store answered.",
                  counters[COUNTER_LOOKUPS]);
    write_counter(writer, "false_positives_total",
                  "Names that a filter passed on, and the store did not have.",
                  counters[COUNTER_FALSE_POSITIVES]);
}

static void write_index_metrics(metrics_writer *writer, const dibs_stats *stats) {
    begin_metric(writer, "index_info", "gauge", "The kind of index in use.");
    write_text(writer, "%s{kind=\"%s\"} 1\n", writer->name, dibs_index_text(stats->index));
    write_gauge(writer, "index_names", "Names in the base.", (double)stats->base.count);
    write_gauge(writer, "index_bytes", "Memory of the base.", (double)stats->base.memory);
    write_gauge(writer, "index_load", "The share of the base in use.", stats->base.load);
    write_gauge(writer, "index_overlay_names", "Names changed since the base was built.",
                (double)stats->overlay_count);
}

bool metrics_write(buffer *out, const metrics_snapshot *snapshot, const char *protocol,
                   const bool always_exported_codes[static RESPONSE_CODE_COUNT]) {
    const uint64_t *const counters = snapshot->counters;
    metrics_writer writer = {.out = out, .prefix = "dibs"};
    write_operation_metrics(&writer, counters);
    write_index_metrics(&writer, &snapshot->stats);
    begin_metric(&writer, "request_seconds", "histogram",
                 "From a request's first line until its reply is ready.");
    for (latency_label label = 0; label < LATENCY_LABEL_COUNT; label++) {
        write_histogram(&writer, counters, label);
    }

    snprintf(writer.prefix, sizeof writer.prefix, "dibs_%s", protocol);
    begin_metric(&writer, "responses_total", "counter", "Replies, by status code.");
    for (size_t code = 0; code < RESPONSE_CODE_COUNT; code++) {
        const uint64_t count = counters[COUNTER_RESPONSES + code];
        if (count > 0 || always_exported_codes[code]) {
            write_text(&writer, "%s{code=\"%zu\"} %" PRIu64 "\n", writer.name, code, count);
        }
    }
    write_gauge(&writer, "connections", "Open connections.", (double)snapshot->connection_count);
    write_counter(&writer, "connections_dropped_total",
                  "Connections closed for being slow or idle, or to make room.",
                  counters[COUNTER_DROPPED_CONNECTIONS]);
    return !writer.has_failed;
}
