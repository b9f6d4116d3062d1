/* The state that the stages of one import share.
 *
 *   files ──► parse ──► sorted runs ──► deduplicate ──► load: a new store and its index,
 *          (all cores)                (one record per key)    or an existing store
 */
#ifndef IMPORT_JOB_H
#define IMPORT_JOB_H

#include <dibs/transfer.h>

#include "formats/reader.h"
#include "import/patterns.h"
#include "import/sort.h"

typedef struct {
    const char *location;
    const char *const *paths;
    size_t path_count;
    dibs_import_options options;
    dibs_import_report report;

    /* Half of the memory budget. Runs use one half; sorting, and then merging, use the other. */
    size_t stage_memory;
    store *existing_store; /* nullptr if the store is to be created */
    int64_t started_ms;    /* by the store's clock */

    /* These are set once the first file is open. */
    dibs_settings settings;
    name_rule *rule;

    run_set runs;
    pattern_plan patterns;
    uint64_t key_bytes;
    uint64_t email_count; /* names that look like email addresses */
    bool has_export;
    dibs_error first_conflict;
} import_job;

/* Returns the name by which messages refer to the file of `source_location`. */
static inline const char *job_get_file_label(const import_job *job, uint64_t source_location) {
    return list_format_label(job->paths[source_get_file_index(source_location)]);
}

static inline void job_report_progress(const import_job *job, dibs_import_progress progress) {
    if (job->options.on_progress != nullptr) {
        job->options.on_progress(&progress, job->options.context);
    }
}

/* The stages, in parse.c and load.c. */
[[nodiscard]] dibs_status import_parse_inputs(import_job *job, dibs_error *error);
[[nodiscard]] dibs_status import_load_records(import_job *job, dibs_error *error);

#endif
