#include "import/deduplicate.h"

#include <inttypes.h>

#include "base/error.h"

/* Conflicts */

static int64_t get_expiry_ms(const store_record *record) {
    if (record_is_claimed(record)) {
        return INT64_MAX;
    }
    return record->held_until_ms > record->cooling_until_ms ? record->held_until_ms
                                                            : record->cooling_until_ms;
}

bool record_subsumes_entry(const store_record *kept, const import_entry *entry) {
    const store_record other = entry_get_record(entry);
    const bool owners_match =
        !(entry->flags & ENTRY_OWNER_IS_KNOWN) || string_equals(kept->owner, other.owner);
    return owners_match && get_expiry_ms(kept) >= get_expiry_ms(&other);
}

static dibs_claimant make_record_claimant(const import_job *job, const store_record *record) {
    return (dibs_claimant){.spelling = record->spelling,
                           .owner = record->owner,
                           .state = record_get_state(record, job->started_ms)};
}

static dibs_claimant make_entry_claimant(const import_job *job, const import_entry *entry) {
    const store_record record = entry_get_record(entry);
    dibs_claimant claimant = make_record_claimant(job, &record);
    claimant.file = job_get_file_label(job, entry->source_location);
    claimant.line = source_get_line(entry->source_location);
    return claimant;
}

static void describe_conflict(dibs_error *description, const dibs_conflict *conflict) {
    const dibs_claimant *const kept = &conflict->kept;
    const dibs_claimant *const dropped = &conflict->dropped;
    if (kept->file == nullptr) {
        error_format(description, "in the store");
    } else {
        error_format(description, "at %s:%" PRIu64, kept->file, kept->line);
    }
    error_format(description, "%s:%" PRIu64 ": \"%.*s\" conflicts with \"%.*s\" %s", dropped->file,
                 dropped->line, (int)dropped->spelling.size, dropped->spelling.data,
                 (int)kept->spelling.size, kept->spelling.data, description->message);
}

static void report_conflict(import_job *job, dibs_claimant kept, const import_entry *dropped,
                            bool is_late) {
    const dibs_conflict conflict = {kept, make_entry_claimant(job, dropped), is_late};
    if (is_late) {
        job->report.late++;
    } else if (job->report.conflicts++ == 0) {
        describe_conflict(&job->first_conflict, &conflict);
    }
    if (job->options.on_conflict != nullptr) {
        job->options.on_conflict(&conflict, job->options.context);
    }
}

void job_report_store_conflict(import_job *job, const store_record *kept,
                               const import_entry *dropped, bool is_late) {
    const dibs_claimant claimant = kept == nullptr
                                       ? (dibs_claimant){.spelling = entry_get_key(dropped)}
                                       : make_record_claimant(job, kept);
    report_conflict(job, claimant, dropped, is_late);
}

dibs_status job_check_conflicts(const import_job *job, dibs_error *error) {
    if (!job_has_fatal_conflicts(job)) {
        return DIBS_OK;
    }
    error_format(error,
                 "%" PRIu64 " %s, so nothing was imported; --keep-first leaves out the later names",
                 job->report.conflicts, job->report.conflicts == 1 ? "conflict" : "conflicts");
    if (job->options.on_conflict == nullptr) {
        error_add_prefix(error, "%s", job->first_conflict.message);
    }
    return DIBS_CONFLICT;
}

/* Batches */

static bool has_expired(const import_job *job, const import_entry *entry) {
    if (LIKELY(!(entry->flags & ENTRY_HAS_HISTORY))) {
        return false;
    }
    const store_record record = entry_get_record(entry);
    return !record_is_live(&record, job->started_ms);
}

static bool repeats_last_key(const record_batch *batch, const import_entry *entry) {
    return batch->count > 0 && string_equals(batch->keys[batch->count - 1], entry_get_key(entry));
}

static void drop_duplicate(import_job *job, const record_batch *batch, const import_entry *entry) {
    const size_t last = batch->count - 1;
    if (record_subsumes_entry(&batch->records[last], entry)) {
        job->report.merged++;
    } else {
        report_conflict(job, make_entry_claimant(job, batch->entries[last]), entry, false);
    }
}

static void append_entry(record_batch *batch, char *destination, const import_entry *entry) {
    const size_t index = batch->count++;
    entry_copy(destination, entry);
    const import_entry *const copy = (const import_entry *)destination;
    const store_record record = entry_get_record(copy);
    batch->entries[index] = copy;
    batch->keys[index] = record.key;
    batch->records[index] = record;
}

/* A batch ends only before a new key, so the entries of one key never span two batches. */
dibs_status deduplicate_next_batch(import_job *job, run_merger *merger,
                                   dibs_import_progress *progress, record_batch *batch,
                                   dibs_error *error) {
    batch->count = 0;
    size_t used_size = 0;
    for (const import_entry *entry; (entry = merger_peek(merger)) != nullptr; progress->done++) {
        if (has_expired(job, entry)) {
            job->report.expired++;
        } else if (repeats_last_key(batch, entry)) {
            drop_duplicate(job, batch, entry);
        } else if (batch->count < BATCH_MAX_RECORDS && used_size <= BATCH_MAX_BYTES) {
            append_entry(batch, batch->bytes + used_size, entry);
            used_size += entry->size;
        } else {
            break;
        }
        RETURN_IF_ERROR(merger_advance(merger, error));
    }
    job_report_progress(job, *progress);
    return DIBS_OK;
}
