/* Resolves an import's settings, parses and validates its files on all cores, and adds their names
 * to the job's sorted runs. */
#include <inttypes.h>

#include "base/error.h"
#include "base/machine.h"
#include "base/threads.h"
#include "import/job.h"

static constexpr size_t MIN_RUN_SIZE = 4 << 10;
static constexpr size_t MAX_RUN_SIZE = 4 << 20; /* a longer run would not fit in the CPU caches */
static constexpr size_t MIN_WORKER_MEMORY = 2 << 20;
static constexpr size_t MIN_WORKER_INPUT = 32 << 10; /* if compressed, this can fill a block */
static constexpr uint64_t NO_SOURCE_LOCATION = UINT64_MAX;

/* A worker sees ascending source locations, so its stable sort orders equal keys by them too. */
typedef struct {
    alignas(CACHE_LINE) entry_sorter sorter;
    list_block block;
    uint64_t key_bytes, email_count, bad_line_count;
    uint64_t first_bad_location;
    const char *first_bad_cause; /* static */
    dibs_status status;
    dibs_error error;
} parse_worker;

typedef struct {
    import_job *job;
    parse_worker *workers;
    size_t worker_count;
    size_t used_worker_count; /* the maximum over all files */
    size_t run_size;
    bool counts_emails;
    pthread_mutex_t progress_lock;
    size_t file_index;
    list_reader *reader;
} input_parser;

/* Settings. The options override an export's, which override the store's or the defaults. */

static dibs_settings override_settings(dibs_settings settings, const dibs_import_options *options) {
    const dibs_settings *const given = &options->settings;
    if (options->rule_given && given->rule != settings.rule) {
        /* The length limits of one rule need not suit another. */
        settings = (dibs_settings){.rule = given->rule, .cooldown_ms = settings.cooldown_ms};
    }
    settings.min_length = given->min_length != 0 ? given->min_length : settings.min_length;
    settings.max_length = given->max_length != 0 ? given->max_length : settings.max_length;
    settings.cooldown_ms = given->cooldown_ms != 0 ? given->cooldown_ms : settings.cooldown_ms;
    return settings;
}

static int64_t get_cooldown_ms(const dibs_settings *settings) {
    return settings->cooldown_ms == DIBS_NO_COOLDOWN ? 0 : settings->cooldown_ms;
}

static dibs_status require_same_settings(const dibs_settings *actual,
                                         const dibs_settings *requested, dibs_error *error) {
    if (requested->rule != actual->rule) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the store's rule is %s, not %s",
                    dibs_rule_text(actual->rule), dibs_rule_text(requested->rule));
    }
    const struct {
        const char *name;
        int64_t actual, requested;
    } fields[] = {
        {"minimum length", actual->min_length, requested->min_length},
        {"maximum length", actual->max_length, requested->max_length},
        {"cool-down in milliseconds", get_cooldown_ms(actual), get_cooldown_ms(requested)},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i].requested != fields[i].actual) {
            return FAIL(error, DIBS_BAD_ARGUMENT, "the store's %s is %" PRId64 ", not %" PRId64,
                        fields[i].name, fields[i].actual, fields[i].requested);
        }
    }
    return DIBS_OK;
}

/* The first file fixes the settings and the rule. Later exports must match them. */
static dibs_status resolve_settings(import_job *job, const export_header *header,
                                    dibs_error *error) {
    dibs_settings requested =
        override_settings(header != nullptr ? header->settings : job->settings, &job->options);
    dibs_status status = rule_complete_settings(&requested, error);
    if (status == DIBS_OK && (job->existing_store != nullptr || job->rule != nullptr)) {
        status = require_same_settings(&job->settings, &requested, error);
    }
    if (status != DIBS_OK || job->rule != nullptr) {
        return status;
    }
    job->settings = requested;
    return rule_create(&job->rule, &job->settings, error);
}

/* Workers */

static bool looks_like_email(dibs_name name) {
    const char *const at_sign = memchr(name.data + 1, '@', name.size - 1);
    return at_sign != nullptr &&
           memchr(at_sign, '.', (size_t)(name.data + name.size - at_sign)) != nullptr;
}

static const char *describe_key_error(dibs_reason reason) {
    switch (reason) {
    case DIBS_BAD_UTF8:
        return parse_error_get_text(PARSE_BAD_UTF8);
    case DIBS_TOO_LONG:
        return "the name is too long once it is normalised";
    default:
        return "the name has no key under this rule: it is invisible, or has a forbidden character";
    }
}

static dibs_status record_bad_line(const input_parser *parser, parse_worker *worker, size_t index) {
    const list_block *const block = &worker->block;
    if (worker->bad_line_count++ == 0) {
        const parse_error cause = block_get_error(block, index);
        dibs_reason reason = DIBS_NO_REASON;
        if (cause == PARSE_OK &&
            rule_validate_name(parser->job->rule, block->names[index], &reason) != DIBS_OK) {
            return FAIL_NO_MEMORY(&worker->error);
        }
        worker->first_bad_location =
            source_make_location(parser->file_index, block_get_line(block, index));
        worker->first_bad_cause =
            cause == PARSE_OK ? describe_key_error(reason) : parse_error_get_text(cause);
    }
    return parser->job->options.skip_bad ? DIBS_OK : DIBS_BAD_INPUT;
}

static bool append_spelling(import_entry *entry, const name_rule *rule, dibs_name name) {
    char text[NAME_BUFFER_SIZE];
    string_view spelling = {text, 0};
    if (rule_make_spelling(rule, name, text, &spelling.size) != DIBS_OK) {
        return false;
    }
    entry_append_text(entry, ENTRY_HAS_SPELLING, spelling);
    return true;
}

static void append_owner_and_history(import_entry *entry, const list_block *block, size_t index) {
    if (block->owners != nullptr) {
        entry->flags |= ENTRY_OWNER_IS_KNOWN;
        if (block->owners[index].size > 0) {
            entry_append_text(entry, ENTRY_HAS_OWNER, block->owners[index]);
        }
    }
    if (block->histories != nullptr &&
        memcmp(&block->histories[index], &(list_history){}, sizeof(list_history)) != 0) {
        entry_append_history(entry, &block->histories[index]);
    }
}

static dibs_status add_name(const input_parser *parser, parse_worker *worker, size_t index) {
    const list_block *const block = &worker->block;
    const dibs_name name = block->names[index];
    import_entry *const entry = sorter_get_next_slot(&worker->sorter);
    size_t key_size = 0;
    if (block_get_error(block, index) == PARSE_OK &&
        rule_make_key(parser->job->rule, name, entry->key, &key_size) != DIBS_OK) {
        return FAIL_NO_MEMORY(&worker->error);
    }
    if (UNLIKELY(key_size == 0)) {
        return record_bad_line(parser, worker, index);
    }
    entry_init(entry, key_size,
               source_make_location(parser->file_index, block_get_line(block, index)));
    if (!string_equals(name, entry_get_key(entry)) &&
        !append_spelling(entry, parser->job->rule, name)) {
        return FAIL_NO_MEMORY(&worker->error);
    }
    append_owner_and_history(entry, block, index);
    sorter_commit_entry(&worker->sorter, entry);
    worker->key_bytes += key_size;
    worker->email_count += parser->counts_emails && looks_like_email(name);
    return DIBS_OK;
}

static void update_progress(input_parser *parser, uint64_t added_name_count) {
    import_job *const job = parser->job;
    pthread_mutex_lock(&parser->progress_lock);
    job->report.names += added_name_count;
    const list_progress bytes = list_get_progress(parser->reader);
    const uint64_t done = bytes.total > 0 ? bytes.done : job->report.names;
    job_report_progress(job, (dibs_import_progress){DIBS_IMPORT_READING, done, bytes.total});
    pthread_mutex_unlock(&parser->progress_lock);
}

static dibs_status add_block(input_parser *parser, parse_worker *worker) {
    if (!buffer_grow(&worker->sorter.entries, parser->run_size)) {
        return FAIL_NO_MEMORY(&worker->error);
    }
    const uint64_t earlier_bad_count = worker->bad_line_count;
    for (size_t i = 0; i < worker->block.count; i++) {
        dibs_status status = add_name(parser, worker, i);
        if (status == DIBS_OK && sorter_is_full(&worker->sorter)) {
            status = sorter_flush(&worker->sorter, &parser->job->runs, &worker->error);
        }
        if (status != DIBS_OK) {
            return status;
        }
    }
    update_progress(parser, worker->block.count - (worker->bad_line_count - earlier_bad_count));
    return DIBS_OK;
}

static void parse_blocks(size_t worker_index, void *context) {
    input_parser *const parser = context;
    parse_worker *const worker = &parser->workers[worker_index];
    for (bool has_block = true; has_block && worker->status == DIBS_OK;) {
        worker->status =
            list_read_block(parser->reader, &worker->block, &has_block, &worker->error);
        if (worker->status == DIBS_OK && has_block) {
            worker->status = add_block(parser, worker);
        }
    }
    if (worker->status != DIBS_OK) {
        list_stop(parser->reader);
    }
}

static void flush_last_run(size_t worker_index, void *context) {
    const input_parser *const parser = context;
    parse_worker *const worker = &parser->workers[worker_index];
    worker->status = sorter_flush(&worker->sorter, &parser->job->runs, &worker->error);
}

/* Blocks are assigned in order and every assigned block is parsed, so the minimum over the workers
 * is the first bad line of the input. Returns false if there is none. */
static bool describe_first_bad_line(const input_parser *parser, dibs_error *description) {
    const parse_worker *first = &parser->workers[0];
    for (size_t i = 1; i < parser->worker_count; i++) {
        const parse_worker *const worker = &parser->workers[i];
        first = worker->first_bad_location < first->first_bad_location ? worker : first;
    }
    if (first->first_bad_location == NO_SOURCE_LOCATION) {
        return false;
    }
    error_format(description, "%s:%" PRIu64 ": %s",
                 job_get_file_label(parser->job, first->first_bad_location),
                 source_get_line(first->first_bad_location), first->first_bad_cause);
    return true;
}

static dibs_status run_workers(input_parser *parser, size_t count, parallel_task task,
                               dibs_error *error) {
    parser->used_worker_count = size_max(parser->used_worker_count, count);
    parallel_run(count, task, parser);
    dibs_error line;
    if (!parser->job->options.skip_bad && describe_first_bad_line(parser, &line)) {
        return FAIL(error, DIBS_BAD_INPUT, "%s; --skip-bad leaves such lines out", line.message);
    }
    for (size_t i = 0; i < parser->worker_count; i++) {
        if (parser->workers[i].status != DIBS_OK) {
            return FAIL(error, parser->workers[i].status, "%s", parser->workers[i].error.message);
        }
    }
    return DIBS_OK;
}

/* Adds the workers' counters to the job, and frees their buffers. */
static void finish_workers(const input_parser *parser) {
    import_job *const job = parser->job;
    if (job->options.skip_bad) {
        describe_first_bad_line(parser, &job->report.first_skipped);
    }
    for (size_t i = 0; i < parser->worker_count; i++) {
        parse_worker *const worker = &parser->workers[i];
        job->key_bytes += worker->key_bytes;
        job->email_count += worker->email_count;
        job->report.skipped += job->options.skip_bad ? worker->bad_line_count : 0;
        sorter_free(&worker->sorter);
        block_free(&worker->block);
    }
}

/* Files */

static dibs_status apply_header(import_job *job, const list_reader *reader, dibs_error *error) {
    const export_header *const header = list_get_export_header(reader);
    dibs_status status = resolve_settings(job, header, error);
    if (status == DIBS_OK && header != nullptr) {
        job->has_export = true;
        status = patterns_add_export(&job->patterns, job->rule, job->settings.rule, header, error);
    }
    if (status != DIBS_OK && header != nullptr) {
        error_add_prefix(error, "%s", list_get_label(reader));
    }
    return status;
}

static dibs_status parse_file(input_parser *parser, dibs_error *error) {
    import_job *const job = parser->job;
    RETURN_IF_ERROR(
        list_open(&parser->reader, job->paths[parser->file_index], &job->options.list, error));
    dibs_status status = apply_header(job, parser->reader, error);
    if (status == DIBS_OK) {
        const uint64_t size = list_get_progress(parser->reader).total;
        const size_t max_workers = size == 0 ? SIZE_MAX : divide_up(size, MIN_WORKER_INPUT);
        status =
            run_workers(parser, size_min(parser->worker_count, max_workers), parse_blocks, error);
    }
    list_close(parser->reader);
    return status;
}

dibs_status import_parse_inputs(import_job *job, dibs_error *error) {
    const size_t worker_count =
        size_max(1, size_min(machine_get_core_count(), job->stage_memory / MIN_WORKER_MEMORY));
    const size_t run_size = job->stage_memory / worker_count / SORTER_MEMORY_FACTOR;
    buffer workers = {};
    if (!buffer_grow(&workers, worker_count * sizeof(parse_worker))) {
        return FAIL_NO_MEMORY(error);
    }
    input_parser parser = {
        .job = job,
        .workers = (parse_worker *)workers.data,
        .worker_count = worker_count,
        .run_size = size_max(MIN_RUN_SIZE, size_min(MAX_RUN_SIZE, run_size)),
        .counts_emails = job->existing_store == nullptr && !job->options.rule_given,
        .progress_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    for (size_t i = 0; i < worker_count; i++) {
        parser.workers[i].first_bad_location = NO_SOURCE_LOCATION;
    }
    dibs_status status = DIBS_OK;
    for (; status == DIBS_OK && parser.file_index < job->path_count; parser.file_index++) {
        status = parse_file(&parser, error);
    }
    if (status == DIBS_OK) {
        status = run_workers(&parser, parser.used_worker_count, flush_last_run, error);
    }
    finish_workers(&parser);
    buffer_free(&workers);
    return status;
}
