#include "benchmark/result.h"

#include <inttypes.h>
#include <math.h>

#include "base/compiler.h"

static const char *const METRIC_NAMES[METRIC_COUNT] = {
    [MEAN_NAME_BYTES] = "mean_name_bytes",
    [BUILD_SECONDS] = "build_seconds",
    [BUILD_NS] = "build_ns",
    [INSERT_NS] = "insert_ns",
    [REMOVE_NS] = "remove_ns",
    [PRESENT_NS] = "present_ns",
    [PRESENT_LOW_NS] = "present_low_ns",
    [PRESENT_HIGH_NS] = "present_high_ns",
    [ABSENT_NS] = "absent_ns",
    [ABSENT_LOW_NS] = "absent_low_ns",
    [ABSENT_HIGH_NS] = "absent_high_ns",
    [BATCH_PRESENT_NS] = "batch_present_ns",
    [BATCH_PRESENT_LOW_NS] = "batch_present_low_ns",
    [BATCH_PRESENT_HIGH_NS] = "batch_present_high_ns",
    [BATCH_ABSENT_NS] = "batch_absent_ns",
    [BATCH_ABSENT_LOW_NS] = "batch_absent_low_ns",
    [BATCH_ABSENT_HIGH_NS] = "batch_absent_high_ns",
    [MEMORY_BYTES] = "memory_bytes",
    [PLANNED_BYTES] = "planned_bytes",
    [PEAK_BYTES] = "peak_bytes",
    [STORE_BYTES] = "store_bytes",
    [LOAD] = "load",
    [BLOOM_BITS] = "bloom_bits",
    [BLOOM_HASHES] = "bloom_hashes",
    [FINGERPRINT_BITS] = "fingerprint_bits",
    [BUCKET_SIZE] = "bucket_size",
    [PROBES] = "probes",
    [FALSE_POSITIVES] = "false_positives",
    [ERROR_RATE] = "error_rate",
    [FORMULA_ERROR_RATE] = "formula_error_rate",
};

const char *target_get_name(bench_target target) {
    static const char *const STORE_TARGET_NAMES[] = {"store", "bloom+store", "cuckoo+store"};
    if (target < TARGET_STORE) {
        return dibs_set_kind_text(target_get_set_kind(target));
    }
    return target < TARGET_COUNT ? STORE_TARGET_NAMES[target - TARGET_STORE] : nullptr;
}

dibs_set_kind target_get_set_kind(bench_target target) {
    if (target < TARGET_STORE) {
        return (dibs_set_kind)(DIBS_LINEAR + target);
    }
    return target == TARGET_CUCKOO_STORE ? DIBS_CUCKOO : DIBS_BLOOM;
}

bool target_is_approximate(bench_target target) {
    return target < TARGET_STORE && !dibs_set_kind_is_exact(target_get_set_kind(target));
}

const char *bloom_layout_get_name(dibs_bloom_layout layout) {
    static const char *const LAYOUT_NAMES[] = {"auto", "blocked", "classic"};
    return (size_t)layout < COUNT_OF(LAYOUT_NAMES) ? LAYOUT_NAMES[layout] : nullptr;
}

bench_result result_make_empty(bench_target target, uint64_t count) {
    bench_result row = {.target = target, .count = count};
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        row.metrics[i] = NAN;
    }
    return row;
}

void result_record_set_info(bench_result *row, const dibs_set_info *info) {
    const dibs_set_options *options = &info->options;
    row->kernel = options->kernel;
    row->metrics[MEMORY_BYTES] = (double)info->memory;
    row->metrics[LOAD] = info->load;
    row->metrics[FORMULA_ERROR_RATE] = info->error_rate;
    if (options->kind == DIBS_BLOOM) {
        row->layout = bloom_layout_get_name(options->bloom_layout);
        row->metrics[BLOOM_BITS] = (double)options->bloom_bits;
        row->metrics[BLOOM_HASHES] = options->bloom_hashes;
    } else if (options->kind == DIBS_CUCKOO) {
        row->metrics[FINGERPRINT_BITS] = options->cuckoo_fingerprint_bits;
        row->metrics[BUCKET_SIZE] = options->cuckoo_bucket_size;
    }
}

/* Integers keep every digit. */
static void write_number(double value, FILE *out) {
    fprintf(out, "%.*g", value == floor(value) ? 15 : 6, value);
}

/* JSON and CSV differ only in `escape`. `text` comes from dibs and has no control characters. */
static void write_quoted(const char *text, char escape, FILE *out) {
    fputc('"', out);
    for (; *text != '\0'; text++) {
        if (*text == '"' || *text == escape) {
            fputc(escape, out);
        }
        fputc(*text, out);
    }
    fputc('"', out);
}

static void write_json_text(const char *key, const char *text, FILE *out) {
    if (text != nullptr && *text != '\0') {
        fprintf(out, ",\"%s\":", key);
        write_quoted(text, '\\', out);
    }
}

void result_write_json(const bench_result *row, FILE *out) {
    fprintf(out, "{\"structure\":\"%s\",\"count\":%" PRIu64, target_get_name(row->target),
            row->count);
    write_json_text("kernel", row->kernel, out);
    write_json_text("layout", row->layout, out);
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        if (!isnan(row->metrics[i])) {
            fprintf(out, ",\"%s\":", METRIC_NAMES[i]);
            write_number(row->metrics[i], out);
        }
    }
    write_json_text("skipped", row->skipped.message, out);
    fputs("}\n", out);
}

void result_write_csv_header(FILE *out) {
    fputs("structure,count,kernel,layout,", out);
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        fprintf(out, "%s,", METRIC_NAMES[i]);
    }
    fputs("skipped\n", out);
}

void result_write_csv(const bench_result *row, FILE *out) {
    fprintf(out, "%s,%" PRIu64 ",%s,%s,", target_get_name(row->target), row->count,
            row->kernel == nullptr ? "" : row->kernel, row->layout == nullptr ? "" : row->layout);
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        if (!isnan(row->metrics[i])) {
            write_number(row->metrics[i], out);
        }
        fputc(',', out);
    }
    if (result_was_skipped(row)) {
        write_quoted(row->skipped.message, '"', out);
    }
    fputc('\n', out);
}
