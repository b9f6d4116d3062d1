#include "table.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* The ratios to the best peer that dibs aims for at 10^7 typical names. */
static const struct {
    double batch_insert, lookup, batch_lookup;
} TARGET_RATIOS[DIBS_KIND_END] = {
    [DIBS_LINEAR] = {2, 40, 200}, [DIBS_SORTED] = {2, 4, 15}, [DIBS_HASH] = {2, 2, 4},
    [DIBS_BLOOM] = {1.5, 2, 1.5}, [DIBS_CUCKOO] = {1, 1, 3},
};

static void print_value(double value, const char *unit) {
    char text[32] = "-";
    if (value > 0 && isfinite(value)) {
        snprintf(text, sizeof text, "%.*f%s", (value < 10) + (value < 100), value, unit);
    }
    printf(" %9s", text);
}

/* Uses a peer's time for single calls if that is lower than its batch time, or it has no batch
 * call. */
static double get_best_peer_ns(const benchmark_target *targets, size_t count,
                               timed_operation operation, size_t mode) {
    double best = INFINITY;
    for (const benchmark_target *target = targets; target < targets + count; target++) {
        for (size_t other = 0; other <= mode && target->implementation.kernel == nullptr; other++) {
            best = target->median_ns[operation][other] > 0
                       ? fmin(best, target->median_ns[operation][other])
                       : best;
        }
    }
    return best;
}

static void print_times(const benchmark_target *target, const workload *work) {
    printf("%-5s%-19s", target->implementation.kernel == nullptr ? "" : "dibs",
           target->implementation.name);
    for (timed_operation operation = 0; operation < OPERATION_COUNT; operation++) {
        print_value(target->median_ns[operation][SINGLE], "");
        print_value(target->median_ns[operation][BATCH], "");
    }
    printf(" %9.3f %9.4f%%\n", (double)target->memory / (double)work->count,
           100.0 * (double)target->false_positive_count / (double)target->absent_query_count);
}

static void print_ratios(const benchmark_target *target, const benchmark_target *targets,
                         size_t count) {
    printf("best peer / %-12s", target->implementation.name);
    for (timed_operation operation = 0; operation < OPERATION_COUNT; operation++) {
        for (size_t mode = 0; mode < MODE_COUNT; mode++) {
            print_value(get_best_peer_ns(targets, count, operation, mode) /
                            target->median_ns[operation][mode],
                        "x");
        }
    }
    printf("\n");
}

void print_table(const benchmark_target *targets, size_t count, const workload *work) {
    const dibs_set_kind kind = targets->implementation.kind;
    printf("\n%s: %zu %s names of %.2f bytes\n", dibs_set_kind_text(kind), work->count, work->label,
           work->mean_size);
    printf("%-24s %9s %9s %9s %9s %9s %9s %9s %9s %9s %9s %9s %10s\n", "ns a name", "insert",
           "batch", "lookup", "batch", "present", "batch", "absent", "batch", "threads", "batch",
           "bytes", "errors");
    for (size_t i = 0; i < count; i++) {
        print_times(&targets[i], work);
    }
    for (size_t i = 0; i < count && targets[i].implementation.kernel != nullptr; i++) {
        print_ratios(&targets[i], targets, count);
    }
    if (work->count == 10000000 && strcmp(work->label, "typical") == 0) {
        printf("%-34s", "target");
        print_value(TARGET_RATIOS[kind].batch_insert, "x");
        print_value(TARGET_RATIOS[kind].lookup, "x");
        print_value(TARGET_RATIOS[kind].batch_lookup, "x");
        printf("\n");
    }
    if (kind != DIBS_LINEAR) {
        const double cache_line_ns = time_cache_line(targets->memory);
        printf("a prefetched random cache line takes %.2f ns; a batch lookup, %.1f times that\n",
               cache_line_ns, targets->median_ns[LOOKUP][BATCH] / cache_line_ns);
    }
    fflush(stdout);
}
