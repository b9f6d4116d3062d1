/* The benchmark runner. Names are loaded into a batch before the clock starts, and every answer is
 * verified after it stops. */
#include "benchmark/bench.h"

#include <dibs/checker.h>
#include <dibs/transfer.h>

#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/random.h"
#include "base/string_view.h"

constexpr size_t BATCH_CAPACITY = 16384; /* small enough to leave the CPU caches to the target */
constexpr size_t MAX_ROUNDS = 255;

typedef struct {
    size_t count, text_size;
    dibs_name names[BATCH_CAPACITY];
    bool found[BATCH_CAPACITY];
    dibs_answer answers[BATCH_CAPACITY];
    char text[BATCH_CAPACITY * DIBS_NAME_MAX];
} name_batch;

/* The measurement of one target at one size. */
typedef struct {
    const bench_options *options;
    name_batch *batch;
    dibs_error *error;
    bench_result row;
    dibs_set *set; /* the target is either `set` or `checker` */
    dibs_checker *checker;
} target_run;

typedef struct {
    size_t count;
    double values[MAX_ROUNDS];
} sample_list;

/* Resident memory, as the kernel reports it */

/* Returns the bytes of a line such as "VmRSS:   1234 kB". */
static size_t read_proc_size(const char *path, const char *label, size_t default_size) {
    FILE *const file = fopen(path, "re");
    if (file == nullptr) {
        return default_size;
    }
    size_t bytes = default_size;
    for (char line[256]; fgets(line, sizeof line, file) != nullptr;) {
        if (strncmp(line, label, strlen(label)) == 0) {
            bytes = strtoull(line + strlen(label), nullptr, 10) * 1024;
        }
    }
    fclose(file);
    return bytes;
}

/* Returns how much more can be allocated without swapping or exceeding a limit. */
static size_t get_available_memory(void) {
    const size_t limit = machine_get_memory_limit();
    const size_t resident_size = size_min(limit, read_proc_size("/proc/self/status", "VmRSS:", 0));
    return size_min(limit - resident_size,
                    read_proc_size("/proc/meminfo", "MemAvailable:", SIZE_MAX));
}

/* Resets VmHWM, the peak resident size. */
static void reset_peak_memory(void) {
    malloc_trim(0);
    FILE *const file = fopen("/proc/self/clear_refs", "we");
    if (file != nullptr) {
        fputs("5", file); /* see proc(5) */
        fclose(file);
    }
}

/* Samples and batches */

static int compare_values(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts `samples`. Returns NAN if it is empty. */
static double get_quantile(sample_list *samples, double quantile) {
    if (samples->count == 0) {
        return NAN;
    }
    qsort(samples->values, samples->count, sizeof samples->values[0], compare_values);
    return samples->values[lround(quantile * (double)(samples->count - 1))];
}

static void load_name(target_run *run, size_t position, uint64_t index) {
    name_batch *batch = run->batch;
    const size_t offset = position == 0 ? 0 : batch->text_size;
    batch->names[position] = corpus_get_name(run->options->names, index, batch->text + offset);
    batch->text_size = offset + batch->names[position].size;
    batch->count = position + 1;
}

/* Fills the batch with `count` names whose indexes are `stride` apart, modulo the size. */
static void load_strided(target_run *run, uint64_t first, uint64_t stride, size_t count) {
    for (size_t i = 0; i < count; i++) {
        load_name(run, i, (first + i * stride) % run->row.count);
    }
}

/* Fills the batch with as many names of [first, end) as fit. */
static void load_range(target_run *run, uint64_t first, uint64_t end) {
    for (size_t i = 0; i < size_min(end - first, BATCH_CAPACITY); i++) {
        load_name(run, i, first + i);
    }
}

static dibs_status report_progress(const target_run *run, const char *step, uint64_t done_count) {
    return run->options->on_progress(&run->row, step, done_count, run->options->context)
               ? DIBS_OK
               : FAIL(run->error, DIBS_UNAVAILABLE, "interrupted");
}

static dibs_status report_wrong_answer(const target_run *run, dibs_name name) {
    return FAIL(run->error, DIBS_CORRUPT, "%s gave a wrong answer for %.*s",
                target_get_name(run->row.target), (int)name.size, name.data);
}

/* Lookups */

constexpr size_t MAX_NAMES_PER_CALL = 1024;
constexpr size_t MIN_BATCH_QUERIES = 32;
constexpr size_t MIN_SINGLE_QUERIES = 4;
constexpr size_t MAX_STRIDED_QUERIES = 64;
constexpr size_t MIN_ABSENT_NAMES = 65536;
constexpr size_t MIN_ROUNDS = 3;
constexpr int64_t MIN_ROUND_NS = 2 * NS_PER_MS;
constexpr double TARGET_FALSE_POSITIVES = 1000; /* for a sampling error of about 3% */
constexpr double MIN_PROBES = 1e6;
constexpr double MAX_PROBES = 2e7;

typedef struct {
    const char *step;
    bench_metric median_metric; /* the two percentiles follow it */
    bool is_present, is_batched;
} lookup_phase;

/* A small sample is spread evenly, because random positions would dominate a linear search. */
static void load_queries(target_run *run, bool is_present, size_t count, uint64_t *random_state) {
    const uint64_t size = run->row.count;
    if (is_present && count <= MAX_STRIDED_QUERIES) {
        load_strided(run, random_next_below(random_state, size), divide_up(size, count), count);
        return;
    }
    const uint64_t absent_count =
        size_min(size_max(size, MIN_ABSENT_NAMES), run->options->names->absent_count);
    for (size_t i = 0; i < count; i++) {
        load_name(run, i,
                  is_present ? random_next_below(random_state, size)
                             : GENERATOR_ABSENT + random_next_below(random_state, absent_count));
    }
}

static void query_set(const dibs_set *set, name_batch *batch, bool is_batched) {
    const size_t count = batch->count;
    for (size_t i = 0; is_batched && i < count; i += MAX_NAMES_PER_CALL) {
        dibs_set_contains_many(set, &batch->names[i], size_min(MAX_NAMES_PER_CALL, count - i),
                               &batch->found[i]);
    }
    for (size_t i = 0; !is_batched && i < count; i++) {
        batch->found[i] = dibs_set_contains(set, batch->names[i]);
    }
}

static dibs_status query_target(target_run *run, bool is_batched) {
    name_batch *batch = run->batch;
    if (run->set != nullptr) {
        query_set(run->set, batch, is_batched);
        return DIBS_OK;
    }
    dibs_status status = DIBS_OK;
    for (size_t i = 0; i < batch->count && status == DIBS_OK;
         i += is_batched ? MAX_NAMES_PER_CALL : 1) {
        status = is_batched
                     ? dibs_check_many(run->checker, &batch->names[i],
                                       size_min(MAX_NAMES_PER_CALL, batch->count - i),
                                       &batch->answers[i], run->error)
                     : dibs_check(run->checker, batch->names[i], &batch->answers[i], run->error);
    }
    return status;
}

/* Only a filter without a store may find an absent name. Adds the number of names that passed the
 * filter to `positive_count`. */
static dibs_status verify_answers(const target_run *run, bool is_present,
                                  uint64_t *positive_count) {
    const name_batch *batch = run->batch;
    const bool allows_false_positives = !is_present && target_is_approximate(run->row.target);
    for (size_t i = 0; i < batch->count; i++) {
        const bool found =
            run->set != nullptr ? batch->found[i] : batch->answers[i].verdict == DIBS_TAKEN;
        if (found != is_present && !allows_false_positives) {
            return report_wrong_answer(run, batch->names[i]);
        }
        *positive_count += run->set != nullptr ? found : batch->answers[i].asked_store;
    }
    return DIBS_OK;
}

/* Each round queries new names. The round size doubles until a round is long enough to time, so a
 * slow target gets fewer queries; the short rounds warm the caches. */
static dibs_status time_lookups(target_run *run, const lookup_phase *phase) {
    sample_list times = {};
    const int64_t budget_ns = run->options->phase_ms * NS_PER_MS;
    uint64_t random_state = phase->median_metric;
    uint64_t positive_count = 0;
    size_t count = phase->is_batched ? MIN_BATCH_QUERIES : MIN_SINGLE_QUERIES;
    dibs_status status = report_progress(run, phase->step, run->row.count);
    for (int64_t total_ns = 0; status == DIBS_OK && times.count < MAX_ROUNDS &&
                               (total_ns < budget_ns || times.count < MIN_ROUNDS);) {
        load_queries(run, phase->is_present, count, &random_state);
        const int64_t start_ns = clock_get_ns();
        status = query_target(run, phase->is_batched);
        const int64_t elapsed_ns = clock_get_ns() - start_ns;
        status =
            status == DIBS_OK ? verify_answers(run, phase->is_present, &positive_count) : status;
        if (elapsed_ns < MIN_ROUND_NS && count < BATCH_CAPACITY) {
            count *= 2;
        } else {
            times.values[times.count++] = (double)elapsed_ns / (double)count;
            total_ns += elapsed_ns;
        }
    }
    double *metrics = &run->row.metrics[phase->median_metric];
    metrics[0] = get_quantile(&times, 0.5);
    metrics[1] = get_quantile(&times, 0.1);
    metrics[2] = get_quantile(&times, 0.9);
    return status;
}

static dibs_status count_false_positives(target_run *run) {
    double *metrics = run->row.metrics;
    const double required_probes = TARGET_FALSE_POSITIVES / metrics[FORMULA_ERROR_RATE];
    const uint64_t probes = size_min((uint64_t)fmin(fmax(required_probes, MIN_PROBES), MAX_PROBES),
                                     run->options->names->absent_count);
    uint64_t positive_count = 0;
    dibs_status status = report_progress(run, "counting errors", run->row.count);
    for (uint64_t offset = 0; offset < probes && status == DIBS_OK; offset += BATCH_CAPACITY) {
        load_range(run, GENERATOR_ABSENT + offset, GENERATOR_ABSENT + probes);
        status = query_target(run, true);
        status = status == DIBS_OK ? verify_answers(run, false, &positive_count) : status;
    }
    metrics[PROBES] = (double)probes;
    metrics[FALSE_POSITIVES] = (double)positive_count;
    metrics[ERROR_RATE] = (double)positive_count / (double)probes;
    return status;
}

static dibs_status measure_lookups(target_run *run) {
    static const lookup_phase PHASES[] = {
        {"finding batches", BATCH_PRESENT_NS, .is_present = true, .is_batched = true},
        {"missing batches", BATCH_ABSENT_NS, .is_present = false, .is_batched = true},
        {"finding names", PRESENT_NS, .is_present = true, .is_batched = false},
        {"missing names", ABSENT_NS, .is_present = false, .is_batched = false},
    };
    dibs_status status = DIBS_OK;
    for (size_t i = 0; i < COUNT_OF(PHASES) && status == DIBS_OK; i++) {
        status = time_lookups(run, &PHASES[i]);
    }
    if (status == DIBS_OK && run->row.metrics[FORMULA_ERROR_RATE] > 0) {
        return count_false_positives(run);
    }
    /* The rate of an exact set is 0, which the lookups of absent names have verified. */
    run->row.metrics[ERROR_RATE] = run->row.metrics[FORMULA_ERROR_RATE];
    return status;
}

/* Sets */

constexpr size_t MAX_BUILDS = 31;

/* One sample per build, in nanoseconds. */
typedef struct {
    sample_list total, per_batched_name, per_single_name;
} build_times;

/* Returns how many names are added, and at most removed, one at a time. */
static size_t get_single_count(const target_run *run) {
    return size_min(run->row.count / 8, BATCH_CAPACITY);
}

static dibs_status annotate_status(const target_run *run, dibs_status status) {
    return status == DIBS_OK ? DIBS_OK
                             : FAIL(run->error, status, "%s: %s", target_get_name(run->row.target),
                                    dibs_status_text(status));
}

static dibs_status add_batches(target_run *run, uint64_t end, int64_t *elapsed_ns) {
    dibs_status status = DIBS_OK;
    for (uint64_t offset = 0; offset < end && status == DIBS_OK; offset += BATCH_CAPACITY) {
        load_range(run, offset, end);
        const int64_t start_ns = clock_get_ns();
        status = dibs_set_add_many(run->set, run->batch->names, run->batch->count, nullptr);
        *elapsed_ns += clock_get_ns() - start_ns;
        status = status == DIBS_OK ? report_progress(run, "building", offset)
                                   : annotate_status(run, status);
    }
    return status;
}

/* Applies `operation` to each name of the batch. */
static dibs_status apply_to_each(target_run *run, dibs_status (*operation)(dibs_set *, dibs_name),
                                 int64_t *elapsed_ns) {
    dibs_status status = DIBS_OK;
    const int64_t start_ns = clock_get_ns();
    for (size_t i = 0; i < run->batch->count && status == DIBS_OK; i++) {
        status = operation(run->set, run->batch->names[i]);
    }
    *elapsed_ns += clock_get_ns() - start_ns;
    return annotate_status(run, status);
}

static void add_sample(sample_list *times, int64_t elapsed_ns, uint64_t name_count) {
    times->values[times->count++] = (double)elapsed_ns / (double)name_count;
}

/* The last names are added one at a time, so that insertion is timed on a nearly full set. */
static dibs_status build_once(target_run *run, const dibs_set_options *options,
                              build_times *times) {
    const size_t single_count = get_single_count(run);
    const uint64_t batched_count = run->row.count - single_count;
    const int64_t start_ns = clock_get_ns();
    dibs_status status = annotate_status(run, dibs_set_create(&run->set, options));
    int64_t elapsed_ns = clock_get_ns() - start_ns;
    status = status == DIBS_OK ? add_batches(run, batched_count, &elapsed_ns) : status;
    add_sample(&times->per_batched_name, elapsed_ns, batched_count);

    int64_t single_ns = 0;
    if (status == DIBS_OK && single_count > 0) {
        load_range(run, batched_count, run->row.count);
        status = apply_to_each(run, dibs_set_add, &single_ns);
        add_sample(&times->per_single_name, single_ns, single_count);
    }
    add_sample(&times->total, elapsed_ns + single_ns, 1);
    return status;
}

/* A small set is built repeatedly, to get a median. */
static dibs_status time_builds(target_run *run, const dibs_set_options *options) {
    build_times times = {};
    const int64_t deadline = clock_get_ns() + run->options->phase_ms * NS_PER_MS;
    dibs_status status;
    do {
        dibs_set_free(run->set);
        run->set = nullptr;
        status = build_once(run, options, &times);
    } while (status == DIBS_OK && times.total.count < MAX_BUILDS && clock_get_ns() < deadline);
    run->row.metrics[BUILD_SECONDS] = get_quantile(&times.total, 0.5) / NS_PER_SECOND;
    run->row.metrics[BUILD_NS] = get_quantile(&times.per_batched_name, 0.5);
    run->row.metrics[INSERT_NS] = get_quantile(&times.per_single_name, 0.5);
    return status;
}

/* A stride near count / phi and coprime to `count` spreads evenly and visits no index twice. */
static uint64_t get_coprime_stride(uint64_t count) {
    for (uint64_t stride = count * 618 / 1000 + 1;; stride++) {
        uint64_t divisor = count;
        for (uint64_t remainder = stride; remainder != 0;) {
            const uint64_t next = divisor % remainder;
            divisor = remainder;
            remainder = next;
        }
        if (divisor == 1) {
            return stride;
        }
    }
}

/* A filter may report a removed name as a false positive. */
static dibs_status verify_removed(const target_run *run) {
    name_batch *batch = run->batch;
    dibs_set_contains_many(run->set, batch->names, batch->count, batch->found);
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->found[i] && !target_is_approximate(run->row.target)) {
            return report_wrong_answer(run, batch->names[i]);
        }
    }
    return DIBS_OK;
}

static dibs_status time_removal(target_run *run) {
    const uint64_t stride = get_coprime_stride(run->row.count);
    const size_t max_count = get_single_count(run);
    const int64_t budget_ns = run->options->phase_ms * NS_PER_MS;
    size_t removed_count = 0;
    int64_t elapsed_ns = 0;
    dibs_status status = report_progress(run, "removing", run->row.count);
    for (; status == DIBS_OK && removed_count < max_count && elapsed_ns <= budget_ns;
         removed_count += run->batch->count) {
        load_strided(run, removed_count * stride, stride,
                     size_min(4 + 3 * removed_count, max_count - removed_count));
        status = apply_to_each(run, dibs_set_remove, &elapsed_ns);
        status = status == DIBS_OK ? verify_removed(run) : status;
    }
    if (status == DIBS_UNSUPPORTED) {
        return DIBS_OK; /* this kind of set cannot remove */
    }
    if (removed_count > 0) {
        run->row.metrics[REMOVE_NS] = (double)elapsed_ns / (double)removed_count;
    }
    return status;
}

static dibs_status measure_set(target_run *run, const dibs_set_options *options) {
    dibs_status status = time_builds(run, options);
    if (status == DIBS_OK) {
        dibs_set_info info;
        dibs_set_describe(run->set, &info);
        result_record_set_info(&run->row, &info);
        /* Use the rate for all names: a Bloom filter counts only those that changed a bit. */
        status = dibs_set_plan(options, 0, &info, run->error);
        run->row.metrics[FORMULA_ERROR_RATE] = info.error_rate;
    }
    status = status == DIBS_OK ? measure_lookups(run) : status;
    status = status == DIBS_OK ? time_removal(run) : status;
    dibs_set_free(run->set);
    run->set = nullptr;
    return status;
}

/* Stores */

constexpr size_t WRITE_COUNT = 21;

/* A name is on disk in the CSV file, the sorted runs, the store and its index. */
constexpr double DISK_COPIES = 5;
constexpr double DISK_BYTES_PER_RECORD = 60;

/* Zeroed until the first store target of a size imports the names. The others reuse it. */
typedef struct {
    char directory[PATH_MAX];
    char path[PATH_MAX + 16];
    int64_t import_ns;
} temporary_store;

/* The default is not /tmp, which is often a tmpfs. */
static const char *get_temporary_directory(void) {
    const char *directory = getenv("TMPDIR");
    return directory == nullptr || *directory == '\0' ? "/var/tmp" : directory;
}

/* Marks the row as skipped if the store would exceed `store_limit` or the free disk space. */
static void check_store_limits(target_run *run, const temporary_store *store) {
    bench_result *row = &run->row;
    const double required_bytes =
        (double)row->count * (DISK_COPIES * row->metrics[MEAN_NAME_BYTES] + DISK_BYTES_PER_RECORD);
    struct statvfs disk;
    if (row->count > run->options->store_limit) {
        error_format(&row->skipped, "--store-limit is %" PRIu64 " names",
                     run->options->store_limit);
    } else if (store->import_ns == 0 && statvfs(get_temporary_directory(), &disk) == 0 &&
               required_bytes > (double)(disk.f_bavail * disk.f_frsize)) {
        error_format(&row->skipped, "needs %.3g GiB of temporary disk space, and %.3g GiB is free",
                     required_bytes / 0x1p30, (double)(disk.f_bavail * disk.f_frsize) / 0x1p30);
    }
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
    remove(path);
    return 0;
}

static void remove_store(temporary_store *store) {
    if (store->directory[0] != '\0') {
        nftw(store->directory, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
    }
    *store = (temporary_store){};
}

/* Always quoted, since a name from a file can contain any character. */
static void write_csv_row(dibs_name name, FILE *file) {
    fputc_unlocked('"', file);
    for (size_t i = 0; i < name.size; i++) {
        if (name.data[i] == '"') {
            fputc_unlocked('"', file);
        }
        fputc_unlocked(name.data[i], file);
    }
    fputs_unlocked("\"\n", file);
}

static dibs_status write_csv(target_run *run, const char *path) {
    FILE *const file = fopen(path, "we");
    if (file == nullptr) {
        return FAIL_ERRNO(run->error, DIBS_IO_ERROR, "cannot create %s", path);
    }
    fputs("username\n", file);
    dibs_status status = DIBS_OK;
    for (uint64_t offset = 0; offset < run->row.count && status == DIBS_OK;
         offset += BATCH_CAPACITY) {
        load_range(run, offset, run->row.count);
        for (size_t i = 0; i < run->batch->count; i++) {
            write_csv_row(run->batch->names[i], file);
        }
        status = report_progress(run, "importing", offset);
    }
    const bool failed = ferror(file);
    if (fclose(file) != 0 || failed) {
        return FAIL_ERRNO(run->error, DIBS_IO_ERROR, "cannot write %s", path);
    }
    return status;
}

static dibs_status create_store(target_run *run, temporary_store *store) {
    remove_store(store);
    snprintf(store->directory, sizeof store->directory, "%s/dibs-bench-XXXXXX",
             get_temporary_directory());
    if (mkdtemp(store->directory) == nullptr) {
        store->directory[0] = '\0';
        return FAIL_ERRNO(run->error, DIBS_IO_ERROR, "cannot create a directory in %s",
                          get_temporary_directory());
    }
    char csv_path[sizeof store->path];
    snprintf(csv_path, sizeof csv_path, "%s/names.csv", store->directory);
    snprintf(store->path, sizeof store->path, "%s/names.db", store->directory);
    dibs_status status = write_csv(run, csv_path);
    if (status == DIBS_OK) {
        const dibs_import_options options = {.list.column = "username", .rule_given = true};
        const int64_t start_ns = clock_get_ns();
        status =
            dibs_import(store->path, (const char *[]){csv_path}, 1, &options, nullptr, run->error);
        store->import_ns = status == DIBS_OK ? clock_get_ns() - start_ns : 0;
    }
    remove(csv_path);
    reset_peak_memory();
    return status;
}

static dibs_status open_checker(target_run *run, const temporary_store *store) {
    dibs_options options = {.index = DIBS_INDEX_NONE, .error_rate = run->options->set.error_rate};
    if (run->row.target != TARGET_STORE) {
        options.index = (dibs_index)(DIBS_INDEX_NONE + target_get_set_kind(run->row.target));
    }
    const int64_t start_ns = clock_get_ns();
    dibs_status status = dibs_open(&run->checker, store->path, &options, run->error);
    const double elapsed_ns = (double)(clock_get_ns() - start_ns + store->import_ns);
    run->row.metrics[BUILD_SECONDS] = elapsed_ns / NS_PER_SECOND;
    run->row.metrics[BUILD_NS] = elapsed_ns / (double)run->row.count;

    dibs_stats stats;
    status = status == DIBS_OK ? dibs_get_stats(run->checker, &stats, run->error) : status;
    if (status == DIBS_OK) {
        run->row.metrics[STORE_BYTES] = (double)stats.store_bytes;
        if (stats.index != DIBS_INDEX_NONE) {
            result_record_set_info(&run->row, &stats.base);
        }
    }
    return status;
}

/* Each write is one durable commit. The store has none of `new_names`, whose seed is random. */
static dibs_status time_writes(target_run *run, const generator *new_names, dibs_action action,
                               bench_metric median_metric) {
    sample_list times = {};
    while (times.count < WRITE_COUNT) {
        char text[GENERATOR_BUFFER_SIZE];
        const dibs_request request = {.action = action,
                                      .name = generator_make_name(new_names, times.count, text),
                                      .owner = string_wrap("bench")};
        dibs_answer answer;
        const int64_t start_ns = clock_get_ns();
        const dibs_status status = dibs_write_many(run->checker, &request, 1, &answer, run->error);
        times.values[times.count++] = (double)(clock_get_ns() - start_ns);
        if (status != DIBS_OK || !answer.changed) {
            return status != DIBS_OK ? status : report_wrong_answer(run, request.name);
        }
    }
    run->row.metrics[median_metric] = get_quantile(&times, 0.5);
    return DIBS_OK;
}

static dibs_status measure_store(target_run *run, temporary_store *store) {
    const generator new_names = generator_make(STYLE_LONG, random_generate_secret());
    dibs_status status = store->import_ns == 0 ? create_store(run, store) : DIBS_OK;
    status = status == DIBS_OK ? open_checker(run, store) : status;
    status = status == DIBS_OK ? measure_lookups(run) : status;
    status = status == DIBS_OK ? time_writes(run, &new_names, DIBS_CLAIM, INSERT_NS) : status;
    status = status == DIBS_OK ? time_writes(run, &new_names, DIBS_RELEASE, REMOVE_NS) : status;
    dibs_close(run->checker);
    run->checker = nullptr;
    return status;
}

/* The sweep over sizes and targets */

constexpr uint64_t FIRST_SWEEP_SIZE = 1000;
constexpr double HEADROOM_PERCENT = 2; /* for page tables, and the error of the size estimate */

static dibs_set_options make_set_options(const bench_options *options, bench_target target,
                                         uint64_t count) {
    /* A checker takes only the rate. */
    dibs_set_options set = target < TARGET_STORE
                               ? options->set
                               : (dibs_set_options){.error_rate = options->set.error_rate};
    set.kind = target_get_set_kind(target);
    set.capacity = count;
    return set;
}

/* Marks `row` as skipped if the set cannot be created at this size. */
static void check_memory_limit(bench_result *row, const dibs_set_options *set) {
    dibs_set_info planned;
    if (dibs_set_plan(set, row->metrics[MEAN_NAME_BYTES], &planned, &row->skipped) != DIBS_OK) {
        return;
    }
    row->metrics[PLANNED_BYTES] = (double)planned.memory;
    const double required_bytes = (double)planned.memory * (100 + HEADROOM_PERCENT) / 100;
    const double available_bytes = (double)get_available_memory();
    if (required_bytes > available_bytes) {
        error_format(&row->skipped, "needs %.3g GiB of memory, and %.3g GiB is available",
                     required_bytes / 0x1p30, available_bytes / 0x1p30);
    }
}

static dibs_status measure_target(target_run *run, temporary_store *store) {
    bench_result *row = &run->row;
    const dibs_set_options set = make_set_options(run->options, row->target, row->count);
    const bool has_store = row->target >= TARGET_STORE;
    row->metrics[MEAN_NAME_BYTES] = corpus_get_mean_size(run->options->names, row->count);
    reset_peak_memory();
    if (row->target != TARGET_STORE) {
        check_memory_limit(row, &set);
    }
    if (has_store) {
        check_store_limits(run, store);
    }
    if (result_was_skipped(row)) {
        return DIBS_OK;
    }
    const dibs_status status = has_store ? measure_store(run, store) : measure_set(run, &set);
    row->metrics[PEAK_BYTES] = (double)read_proc_size("/proc/self/status", "VmHWM:", 0);
    if (status == DIBS_NO_MEMORY) {
        *row = result_make_empty(row->target, row->count);
        error_format(&row->skipped, "memory ran out");
        return DIBS_OK;
    }
    return status;
}

static dibs_status measure_size(target_run *run, uint64_t count) {
    const bench_options *options = run->options;
    temporary_store store = {};
    dibs_status status = DIBS_OK;
    for (bench_target target = 0; target < TARGET_COUNT && status == DIBS_OK; target++) {
        if (options->is_selected[target]) {
            run->row = result_make_empty(target, count);
            status = measure_target(run, &store);
            if (status == DIBS_OK) {
                options->on_result(&run->row, options->context);
            }
        }
    }
    remove_store(&store);
    return status;
}

/* Options that are invalid at every size are an error, not a reason to skip. */
static dibs_status validate_options(const bench_options *options, dibs_error *error) {
    dibs_status status = DIBS_OK;
    for (bench_target target = 0; target < TARGET_COUNT && status == DIBS_OK; target++) {
        const dibs_set_options set = make_set_options(options, target, 1);
        dibs_set_info planned;
        status = options->is_selected[target] ? dibs_set_plan(&set, 1, &planned, error) : DIBS_OK;
    }
    return status;
}

dibs_status bench_run(const bench_options *options, dibs_error *error) {
    dibs_status status = validate_options(options, error);
    if (status != DIBS_OK) {
        return status;
    }
    target_run run = {.options = options, .batch = malloc(sizeof *run.batch), .error = error};
    if (run.batch == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    for (uint64_t count = FIRST_SWEEP_SIZE;
         options->sweep && count < options->count && status == DIBS_OK; count *= 10) {
        status = measure_size(&run, count);
    }
    status = status == DIBS_OK ? measure_size(&run, options->count) : status;
    free(run.batch);
    return status;
}
