#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/random.h"
#include "benchmark/bench.h"
#include "benchmark/plot.h"
#include "cli/common.h"
#include "cli/output.h"

static constexpr size_t DEFAULT_COUNT = 1000000;
static constexpr size_t DEFAULT_STORE_LIMIT = 10000000;
static constexpr int64_t DEFAULT_PHASE_MS = 150;

typedef struct {
    invocation *call;
    progress_bar bar;
    bench_result rows[BENCH_MAX_RESULTS];
    size_t row_count;
} bench_session;

static bench_options options = {.store_limit = DEFAULT_STORE_LIMIT, .phase_ms = DEFAULT_PHASE_MS};
static dibs_list_options list;
static const char *file, *structures, *plot_directory;
static uint64_t seed = 1;
static uint64_t fingerprint_bits, bucket_size;
static generator_style style;
static bool csv;

static const char LEGEND[] = "Times are medians on one thread; all but the build are for one name. "
                             "± is half the range from\n"
                             "the 10th to the 90th percentile. In a store, insert and remove are a "
                             "durable claim and release.\n";

static const char TABLE_HEADER[] =
    "                                                    one lookup               "
    "batch lookups                            false positives\n"
    "structure      build  insert  remove      present       absent      present       absent"
    "     memory       peak  measured   formula\n";

static void print_time(double ns) {
    static const char *const UNITS[] = {"ns", "µs", "ms", " s"};
    size_t unit = 0;
    for (; ns >= 999.5 && unit + 1 < COUNT_OF(UNITS); unit++) {
        ns /= 1000;
    }
    if (isnan(ns)) {
        printf(" %7s", "-");
    } else {
        printf(" %4.*f %s", ns < 9.95, ns, UNITS[unit]);
    }
}

static void print_lookup(const double *metrics) {
    print_time(metrics[0]);
    const int width = printf(" ±%.0f%%", fmin(99, 50 * (metrics[2] - metrics[1]) / metrics[0]));
    printf("%*s", (int)sizeof " ±99%" - 1 - width, "");
}

static void print_bytes(double bytes) {
    printf(" %10s", isnan(bytes) ? "-" : format_bytes((uint64_t)bytes).text);
}

static void print_rate(double rate) {
    if (isnan(rate)) {
        printf(" %9s", "-");
    } else {
        printf(" %8.3g%%", 100 * rate);
    }
}

/* Starts a new table when the size differs from that of `previous`, which may be nullptr. */
static void print_table_row(const bench_result *row, const bench_result *previous) {
    const double *metrics = row->metrics;
    if (previous == nullptr || previous->count != row->count) {
        printf("%s\n%s names\n%s", previous == nullptr ? LEGEND : "", format_count(row->count).text,
               TABLE_HEADER);
    }
    printf("%-12s", target_get_name(row->target));
    if (result_was_skipped(row)) {
        printf(" skipped: %s\n", row->skipped.message);
        return;
    }
    print_time(metrics[BUILD_SECONDS] * NS_PER_SECOND);
    print_time(metrics[INSERT_NS]);
    print_time(metrics[REMOVE_NS]);
    print_lookup(&metrics[PRESENT_NS]);
    print_lookup(&metrics[ABSENT_NS]);
    print_lookup(&metrics[BATCH_PRESENT_NS]);
    print_lookup(&metrics[BATCH_ABSENT_NS]);
    print_bytes(metrics[MEMORY_BYTES]);
    print_bytes(metrics[PEAK_BYTES]);
    print_rate(metrics[ERROR_RATE]);
    print_rate(metrics[FORMULA_ERROR_RATE]);
    putchar('\n');
}

static volatile sig_atomic_t caught_signal;

static void catch_signal(int number) {
    caught_signal = number;
}

/* The run stops at its next step instead, and removes its temporary store. */
static void defer_signals(void) {
    static const int TERMINATING_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    const struct sigaction action = {.sa_handler = catch_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(TERMINATING_SIGNALS); i++) {
        struct sigaction previous_action;
        if (sigaction(TERMINATING_SIGNALS[i], nullptr, &previous_action) == 0 &&
            previous_action.sa_handler != SIG_IGN) {
            sigaction(TERMINATING_SIGNALS[i], &action, nullptr);
        }
    }
}

static bool show_progress(const bench_result *row, const char *step, uint64_t done, void *context) {
    char label[80];
    snprintf(label, sizeof label, "%s: %s", target_get_name(row->target), step);
    progress_show(&((bench_session *)context)->bar, label, done, row->count);
    return caught_signal == 0 && !ferror(stdout);
}

static void show_result(const bench_result *row, void *context) {
    bench_session *state = context;
    const bool is_first = state->row_count == 0;
    progress_clear(&state->bar);
    if (state->call->json) {
        result_write_json(row, stdout);
    } else if (csv) {
        if (is_first) {
            result_write_csv_header(stdout);
        }
        result_write_csv(row, stdout);
    } else {
        print_table_row(row, is_first ? nullptr : &state->rows[state->row_count - 1]);
    }
    fflush(stdout);
    state->rows[state->row_count++] = *row;
}

static dibs_status select_structures(dibs_error *error) {
    memset(options.is_selected, structures == nullptr, sizeof options.is_selected);
    for (const char *rest = structures; rest != nullptr;) {
        const size_t size = strcspn(rest, ",");
        value_text name;
        snprintf(name.text, sizeof name.text, "%.*s", (int)size, rest);
        unsigned target = 0;
        const dibs_status status = parse_choice(name.text, target_get_name, &target, error);
        if (status != DIBS_OK) {
            error_add_prefix(error, "--structures");
            return status;
        }
        options.is_selected[target] = true;
        rest = rest[size] == ',' ? rest + size + 1 : nullptr;
    }
    return DIBS_OK;
}

static dibs_status reject_ineffective_options(invocation *call) {
    bool has_filter = false;
    bool has_store = false;
    for (bench_target target = 0; target < TARGET_COUNT; target++) {
        has_filter |=
            options.is_selected[target] && (target_is_approximate(target) || target > TARGET_STORE);
        has_store |= options.is_selected[target] && target >= TARGET_STORE;
    }
    const struct {
        const char *option, *needed;
        bool is_selected;
    } uses[] = {
        {"error-rate", "a filter", has_filter},
        {"bloom-layout", "bloom", options.is_selected[TARGET_BLOOM]},
        {"fingerprint-bits", "cuckoo", options.is_selected[TARGET_CUCKOO]},
        {"bucket-size", "cuckoo", options.is_selected[TARGET_CUCKOO]},
        {"store-limit", "a store", has_store},
    };
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        if (!uses[i].is_selected && options_is_given(&call->options, uses[i].option)) {
            return FAIL(&call->error, DIBS_BAD_ARGUMENT,
                        "--%s has no effect without %s in --structures", uses[i].option,
                        uses[i].needed);
        }
    }
    return DIBS_OK;
}

static dibs_status validate_arguments(invocation *call) {
    dibs_error *error = &call->error;
    if (csv && call->json) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "give --csv or --json, not both");
    }
    if (file != nullptr && (options.count != 0 || options_is_given(&call->options, "style"))) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "--count and --style are for generated names, not --file");
    }
    dibs_status status = select_structures(error);
    status = status == DIBS_OK ? reject_ineffective_options(call) : status;
    return status == DIBS_OK && plot_directory != nullptr ? plot_prepare(plot_directory, error)
                                                          : status;
}

static dibs_status load_names(corpus *names, dibs_error *error) {
    if (file == nullptr) {
        *names = corpus_make_generated(style, seed);
        options.sweep = options.sweep || options.count == 0;
        options.count = options.count == 0 ? DEFAULT_COUNT : options.count;
        return DIBS_OK;
    }
    const dibs_status status = corpus_read(names, file, &list, seed, error);
    options.count = names->count;
    if (status == DIBS_OK && names->duplicate_count > 0) {
        output_diagnostic("left out %s repeats and other spellings of a name",
                          format_count(names->duplicate_count).text);
    }
    return status;
}

static dibs_status run_benchmark(bench_session *state, const corpus *names) {
    options.names = names;
    options.set.seed = random_mix(seed) | 1;
    options.set.cuckoo_fingerprint_bits = (unsigned)fingerprint_bits;
    options.set.cuckoo_bucket_size = (unsigned)bucket_size;
    options.on_progress = show_progress;
    options.on_result = show_result;
    options.context = state;

    defer_signals();
    const dibs_status status = bench_run(&options, &state->call->error);
    progress_clear(&state->bar);
    if (caught_signal != 0) {
        signal(caught_signal, SIG_DFL);
        raise(caught_signal);
    }
    if (ferror(stdout)) {
        return FAIL(&state->call->error, DIBS_IO_ERROR, "cannot write the results");
    }
    return status;
}

static dibs_status run_bench(invocation *call) {
    bench_session state = {.call = call};
    corpus names = {};
    dibs_status status = validate_arguments(call);
    status = status == DIBS_OK ? load_names(&names, &call->error) : status;
    status = status == DIBS_OK ? run_benchmark(&state, &names) : status;
    corpus_free(&names);
    if (status == DIBS_OK && plot_directory != nullptr) {
        status = plot_draw(plot_directory, state.rows, state.row_count, &call->error);
        if (status == DIBS_OK) {
            output_diagnostic("the figures are on the page %s/index.html", plot_directory);
        }
    }
    return status;
}

const cli_command BENCH_COMMAND = {
    .name = "bench",
    .summary = "Compare the five structures on this machine",
    .description = "Builds each structure, times it, counts its false positives and verifies its "
                   "answers; then does the same for a temporary store, alone and behind each "
                   "filter. With neither --count nor --file it sweeps from 1,000 to 1,000,000 "
                   "generated names.",
    .options =
        {
            {"count", "N", "Generated names, up to 1e10", .count = &options.count,
             .max = GENERATOR_MAX_COUNT},
            {"style", "STYLE", "What they look like (default: typical)", .choice = &style,
             .get_choice_name = generator_get_style_name},
            {"file", "FILE", "Your own names instead", .text = &file},
            LIST_OPTIONS(list, "file"),
            {"sweep", .help = "Also each smaller power of ten, from 1,000", .flag = &options.sweep},
            {"structures", "LIST", "Some of these, with commas between (default: all)",
             .text = &structures, .get_choice_name = target_get_name},
            {"error-rate", "P", "Of the filters (default: 1% for Bloom, 0.012% for cuckoo)",
             .rate = &options.set.error_rate},
            {"bloom-layout", "LAYOUT", "Of the bare Bloom filter",
             .choice = &options.set.bloom_layout, .get_choice_name = bloom_layout_get_name},
            {"fingerprint-bits", "F", "Of the bare cuckoo filter: 8, 12, 16 or 32",
             .count = &fingerprint_bits, .max = 32},
            {"bucket-size", "B", "Of the bare cuckoo filter: 2, 4 or 8", .count = &bucket_size,
             .max = 8},
            {"store-limit", "N", "The most names to put in a store (default: 1e7)",
             .count = &options.store_limit, .max = GENERATOR_MAX_COUNT},
            {"time", "TIME", "The most to spend on repeating each timing (default: 150ms)",
             .duration_ms = &options.phase_ms},
            {"seed", "N", "Of the names and the hash functions (default: 1)", .number = &seed},
            {"csv", .help = "Print CSV", .flag = &csv},
            {"plot", "DIR", "Also draw figures there, with gnuplot", .text = &plot_directory},
        },
    .examples =
        {
            {"dibs bench --plot plots", "A quick sweep, with figures"},
            {"dibs bench --file users.txt", "On your own names"},
            {"dibs bench --count 1e9 --sweep --json", "Up to a billion, as far as memory allows"},
            {"dibs bench --count 10M --structures bloom,cuckoo --error-rate 0.1%", "The filters"},
        },
    .run = run_bench,
};
