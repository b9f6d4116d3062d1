#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/machine.h"
#include "checker/checker.h"
#include "import/job.h"

static constexpr size_t MAX_DEFAULT_MEMORY = 1 << 30;

static dibs_import_options complete_options(const dibs_import_options *requested) {
    dibs_import_options options = requested != nullptr ? *requested : (dibs_import_options){};
    options.rule_given |= options.settings.rule != DIBS_RULE_UNICODE;
    if (options.memory_bytes == 0) {
        options.memory_bytes = size_min(machine_get_memory_limit() / 4, MAX_DEFAULT_MEMORY);
    }
    return options;
}

/* The default is not /tmp, which is often a file system in memory. */
static void select_spill_directory(const import_job *job, char directory[static PATH_MAX]) {
    const char *const path = job->existing_store != nullptr
                                 ? store_get_sidecar_path(job->existing_store)
                                 : job->location;
    if (path != nullptr && location_get_scheme_size(path) == 0) {
        file_get_directory(path, directory);
        return;
    }
    const char *const requested = secure_getenv("TMPDIR");
    snprintf(directory, PATH_MAX, "%s",
             requested != nullptr && requested[0] != '\0' ? requested : "/var/tmp");
}

static dibs_status open_store_if_exists(import_job *job, dibs_checker **checker,
                                        dibs_error *error) {
    const dibs_options options = {.index = DIBS_INDEX_NONE, .timeout_ms = job->options.timeout_ms};
    dibs_error cause;
    dibs_status status = dibs_open(checker, job->location, &options, &cause);
    if (status == DIBS_NOT_FOUND) {
        job->started_ms = clock_get_wall_ns() / NS_PER_MS; /* there is no store clock yet */
        return DIBS_OK;
    }
    if (status != DIBS_OK) {
        return FAIL(error, status, "%s", cause.message);
    }
    job->existing_store = checker_get_store(*checker);
    job->settings = *checker_get_settings(*checker);
    store_snapshot snapshot = {};
    status = store_scan(job->existing_store, &snapshot, nullptr, error);
    job->started_ms = snapshot.now_ms;
    return status;
}

/* A pipe whose writer failed is an empty list, and a store created from it would report every name
 * as free. */
static dibs_status validate_new_store_input(const import_job *job, dibs_error *error) {
    if (job->report.names == 0) {
        return FAIL(
            error, DIBS_BAD_INPUT,
            "the input has no names, so no store was created; `dibs init` makes an empty one");
    }
    if (2 * job->email_count < job->report.names) {
        return DIBS_OK;
    }
    return FAIL(error, DIBS_BAD_INPUT,
                "%" PRIu64 " of %" PRIu64 " names are email addresses, and a store of usernames "
                "would let anyone probe for them. Give --rule email, or --rule unicode if they "
                "are public",
                job->email_count, job->report.names);
}

static dibs_status run_stages(import_job *job, dibs_error *error) {
    char directory[PATH_MAX];
    select_spill_directory(job, directory);
    job->stage_memory = job->options.memory_bytes / 2;
    run_set_init(&job->runs, directory, job->stage_memory);
    dibs_status status = import_parse_inputs(job, error);
    if (status == DIBS_OK && job->existing_store == nullptr && !job->has_export) {
        status = validate_new_store_input(job, error);
    }
    if (status == DIBS_OK) {
        status = import_load_records(job, error);
    }
    job->report.patterns = patterns_count_changes(&job->patterns);
    run_set_free(&job->runs);
    patterns_free(&job->patterns);
    rule_free(job->rule);
    return status;
}

dibs_status dibs_import(const char *location, const char *const *paths, size_t path_count,
                        const dibs_import_options *options, dibs_import_report *report,
                        dibs_error *error) {
    import_job job = {.location = location,
                      .paths = paths,
                      .path_count = path_count,
                      .options = complete_options(options)};
    dibs_checker *checker = nullptr;
    dibs_status status = DIBS_OK;
    if (REQUIRE_KNOWN_FIELDS(&job.options, error) != DIBS_OK ||
        REQUIRE_KNOWN_FIELDS(&job.options.list, error) != DIBS_OK ||
        REQUIRE_KNOWN_FIELDS(&job.options.settings, error) != DIBS_OK) {
        status = DIBS_UNSUPPORTED;
    } else if (path_count == 0 || path_count > SOURCE_MAX_FILES) {
        status = FAIL(error, DIBS_BAD_ARGUMENT, "an import takes 1 to %zu files", SOURCE_MAX_FILES);
    } else {
        status = open_store_if_exists(&job, &checker, error);
    }
    if (status == DIBS_OK) {
        status = run_stages(&job, error);
    }
    if (report != nullptr) {
        *report = job.report;
    }
    dibs_close(checker);
    return status;
}
