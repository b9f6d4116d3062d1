/* Turns an import's runs into batches of records with strictly ascending keys. Of the entries with
 * one key, the first in the input is kept, and the others are counted as merged or as conflicts. */
#ifndef IMPORT_DEDUPLICATE_H
#define IMPORT_DEDUPLICATE_H

#include "import/job.h"

static constexpr size_t BATCH_MAX_RECORDS = 8192;
static constexpr size_t BATCH_MAX_BYTES = 48 * BATCH_MAX_RECORDS;

/* Three views of the same names, all pointing into `bytes`. */
typedef struct {
    size_t count;
    store_record records[BATCH_MAX_RECORDS];
    string_view keys[BATCH_MAX_RECORDS];
    const import_entry *entries[BATCH_MAX_RECORDS];
    char bytes[BATCH_MAX_BYTES + ENTRY_BUFFER_SIZE];
} record_batch;

/* Fills `batch` from `merger`, adds the entries consumed to `progress`, and reports that. An empty
 * batch is the last. */
[[nodiscard]] dibs_status deduplicate_next_batch(import_job *job, run_merger *merger,
                                                 dibs_import_progress *progress,
                                                 record_batch *batch, dibs_error *error);

/* Returns whether `entry` can be dropped without loss if `kept`, which has the same key, stays. */
bool record_subsumes_entry(const store_record *kept, const import_entry *entry);

/* Counts and reports a conflict with a record of the store, which is nullptr if it has since been
 * removed. */
void job_report_store_conflict(import_job *job, const store_record *kept,
                               const import_entry *dropped, bool is_late);

/* Returns whether conflicts require the import to leave the store unchanged. */
static inline bool job_has_fatal_conflicts(const import_job *job) {
    return job->report.conflicts > 0 && !job->options.keep_first;
}

/* Returns DIBS_CONFLICT if they do. */
[[nodiscard]] dibs_status job_check_conflicts(const import_job *job, dibs_error *error);

#endif
