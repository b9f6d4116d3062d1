/* Writes an import's deduplicated records to a new store or to an existing one. */
#include <stdlib.h>

#include "base/error.h"
#include "import/deduplicate.h"
#include "index/builder.h"
#include "names/reserved.h"

/* A new store. Writing it is the slowest step, so the calling thread does nothing else, while a
 * producer thread merges the runs, finds conflicts and builds the index. The store is invisible
 * until its commit, so conflicts need no pass of their own: they stop the writing and abort it. */

static constexpr size_t RING_SIZE = 4;

/* Batch n is at index n % RING_SIZE, and is the consumer's while consumed <= n < produced. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    size_t produced, consumed;
    bool is_closed; /* by either thread */
    record_batch *batches;
} ring_buffer;

typedef struct {
    ring_buffer ring;

    /* The producer thread owns these until it is joined. */
    import_job *job;
    index_builder index;
    uint64_t record_count;
    dibs_status status;
    dibs_error error;
} store_creation;

/* Waits for the next batch to consume or to fill. Returns nullptr if there will be none. */
static record_batch *ring_acquire_batch(ring_buffer *ring, bool is_consumer) {
    const size_t blocking_length = is_consumer ? 0 : RING_SIZE;
    pthread_mutex_lock(&ring->lock);
    while (ring->produced - ring->consumed == blocking_length && !ring->is_closed) {
        pthread_cond_wait(&ring->has_changed, &ring->lock);
    }
    const bool is_ready = is_consumer ? ring->produced > ring->consumed : !ring->is_closed;
    const size_t number = is_consumer ? ring->consumed : ring->produced;
    pthread_mutex_unlock(&ring->lock);
    return is_ready ? &ring->batches[number % RING_SIZE] : nullptr;
}

/* `counter` is the ring's `produced` or `consumed`. */
static void ring_release_batch(ring_buffer *ring, size_t *counter) {
    pthread_mutex_lock(&ring->lock);
    ++*counter;
    pthread_mutex_unlock(&ring->lock);
    pthread_cond_signal(&ring->has_changed);
}

static void ring_close(ring_buffer *ring) {
    pthread_mutex_lock(&ring->lock);
    ring->is_closed = true;
    pthread_mutex_unlock(&ring->lock);
    pthread_cond_signal(&ring->has_changed);
}

static void add_batch_to_index(index_builder *index, const record_batch *batch) {
    for (size_t start = 0, end = 0; start < batch->count; start = end) {
        const bool is_claimed = record_is_claimed(&batch->records[start]);
        while (end < batch->count && record_is_claimed(&batch->records[end]) == is_claimed) {
            end++;
        }
        index_builder_add(index, batch->keys + start, end - start, is_claimed);
    }
}

static void *produce_batches(void *argument) {
    store_creation *const creation = argument;
    ring_buffer *const ring = &creation->ring;
    import_job *const job = creation->job;
    const bool is_dry_run = job->options.dry_run;
    dibs_import_progress progress = {is_dry_run ? DIBS_IMPORT_COMPARING : DIBS_IMPORT_WRITING, 0,
                                     job->report.names};
    run_merger *merger = nullptr;
    dibs_status status = merger_create(&merger, &job->runs, job->stage_memory, &creation->error);
    for (record_batch *batch; status == DIBS_OK && (batch = ring_acquire_batch(ring, false));) {
        status = deduplicate_next_batch(job, merger, &progress, batch, &creation->error);
        if (status != DIBS_OK || batch->count == 0) {
            break;
        }
        creation->record_count += batch->count;
        if (!is_dry_run && !job_has_fatal_conflicts(job)) {
            ring_release_batch(ring, &ring->produced);
            add_batch_to_index(&creation->index, batch); /* both threads only read it now */
        }
    }
    creation->status = status;
    merger_free(merger);
    ring_close(ring);
    return nullptr;
}

static dibs_status get_producer_status(const store_creation *creation, dibs_error *error) {
    return creation->status != DIBS_OK
               ? FAIL(error, creation->status, "%s", creation->error.message)
               : job_check_conflicts(creation->job, error);
}

static dibs_status consume_batches(store_creation *creation, store_builder *builder,
                                   dibs_error *error) {
    ring_buffer *const ring = &creation->ring;
    pthread_t producer;
    if (pthread_create(&producer, nullptr, produce_batches, creation) != 0) {
        return FAIL(error, DIBS_NO_MEMORY, "cannot start a thread");
    }
    dibs_status status = DIBS_OK;
    for (record_batch *batch; status == DIBS_OK && (batch = ring_acquire_batch(ring, true));) {
        status = store_builder_add(builder, batch->records, batch->count, error);
        ring_release_batch(ring, &ring->consumed);
    }
    ring_close(ring);
    pthread_join(producer, nullptr);
    return status != DIBS_OK ? status : get_producer_status(creation, error);
}

static dibs_status build_store(store_creation *creation, const store_definition *definition,
                               dibs_error *error) {
    const import_job *const job = creation->job;
    store_builder *builder = nullptr;
    RETURN_IF_ERROR(store_builder_begin(&builder, job->location, definition, error));
    if (store_builder_get_sidecar_path(builder) != nullptr) {
        index_builder_init(&creation->index, (index_size){job->report.names, job->key_bytes});
    }
    dibs_status status = consume_batches(creation, builder, error);
    const store_builder built = *builder; /* the commit frees the builder */
    if (status == DIBS_OK) {
        status = store_builder_commit(builder, error);
    } else {
        store_builder_abort(builder);
    }
    if (status == DIBS_OK) {
        index_builder_save(&creation->index, job->location, built.header.identity, built.cursor);
    }
    index_builder_free(&creation->index);
    return status;
}

static dibs_status create_store(import_job *job, dibs_error *error) {
    store_definition definition = {.settings = job->settings, .rule_version = RULE_VERSION};
    definition.reserved = reserved_get_builtin(job->settings.rule, &definition.reserved_count);
    dibs_status status =
        job->has_export ? patterns_plan_new_store(&job->patterns, &definition, error) : DIBS_OK;
    if (status != DIBS_OK) {
        return status;
    }
    buffer batches = {};
    if (!buffer_grow(&batches, RING_SIZE * sizeof(record_batch))) {
        return FAIL_NO_MEMORY(error);
    }
    store_creation creation = {.ring = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                        .has_changed = PTHREAD_COND_INITIALIZER,
                                        .batches = (record_batch *)batches.data},
                               .job = job};
    if (job->options.dry_run) {
        produce_batches(&creation);
        status = get_producer_status(&creation, error);
    } else {
        status = build_store(&creation, &definition, error);
    }
    if (status == DIBS_OK || job->options.dry_run) {
        job->report.imported = creation.record_count;
        job->report.created = true;
    }
    buffer_free(&batches);
    return status;
}

/* An existing store takes two passes. The first only reads: it compares every name with the store,
 * and writes the new ones to one run. The second loads that run, so any record that it finds in the
 * store was written between the passes. */

typedef struct {
    import_job *job;
    int64_t now_ms;
    uint64_t new_name_count;
    const import_entry *rejected_entry; /* the one being looked up, in the second pass */
    record_batch batch;
    bool is_in_store[BATCH_MAX_RECORDS]; /* whether each key of the batch has a live record */
    run_writer writer;
} store_update;

static dibs_status run_pass(store_update *update, dibs_import_phase phase, uint64_t entry_count,
                            dibs_status (*handle_batch)(store_update *, dibs_error *),
                            dibs_error *error) {
    import_job *const job = update->job;
    dibs_import_progress progress = {phase, 0, entry_count};
    run_merger *merger = nullptr;
    dibs_status status = merger_create(&merger, &job->runs, job->stage_memory, error);
    run_writer_begin(&update->writer, &job->runs); /* after merger_create(), which can add runs */
    while (status == DIBS_OK) {
        status = deduplicate_next_batch(job, merger, &progress, &update->batch, error);
        if (status != DIBS_OK || update->batch.count == 0) {
            break;
        }
        status = handle_batch(update, error);
    }
    merger_free(merger);
    return status;
}

/* For a record written during the import, only an equal owner shows that it is the same user. */
static bool is_same_user(const store_record *record, const import_entry *entry, bool is_late) {
    return record_subsumes_entry(record, entry) && (!is_late || (entry->flags & ENTRY_HAS_OWNER));
}

static dibs_status compare_record(size_t index, const store_record *record, void *context) {
    store_update *const update = context;
    import_job *const job = update->job;
    const import_entry *const entry = update->batch.entries[index];
    update->is_in_store[index] = record_is_live(record, update->now_ms);
    if (!update->is_in_store[index]) {
        return DIBS_OK;
    }
    if (is_same_user(record, entry, record->since_ms > job->started_ms)) {
        job->report.present++;
    } else {
        job_report_store_conflict(job, record, entry, record_subsumes_entry(record, entry));
    }
    return DIBS_OK;
}

static dibs_status compare_batch(store_update *update, dibs_error *error) {
    const import_job *const job = update->job;
    const record_batch *const batch = &update->batch;
    memset(update->is_in_store, false, sizeof update->is_in_store);
    dibs_status status = store_get(job->existing_store, batch->keys, batch->count, &update->now_ms,
                                   compare_record, update, error);
    const bool will_load = !job->options.dry_run && !job_has_fatal_conflicts(job);
    for (size_t i = 0; status == DIBS_OK && i < batch->count; i++) {
        update->new_name_count += !update->is_in_store[i];
        if (will_load && !update->is_in_store[i]) {
            status = run_writer_add(&update->writer, batch->entries[i], error);
        }
    }
    return status;
}

static dibs_status compare_late_record(size_t, const store_record *record, void *context) {
    store_update *const update = context;
    if (is_same_user(record, update->rejected_entry, true)) {
        update->job->report.present++;
    } else {
        job_report_store_conflict(update->job, record, update->rejected_entry, true);
    }
    update->rejected_entry = nullptr;
    return DIBS_OK;
}

static dibs_status report_rejected_entry(store_update *update, size_t index, dibs_error *error) {
    update->rejected_entry = update->batch.entries[index];
    const dibs_status status = store_get(update->job->existing_store, &update->batch.keys[index], 1,
                                         &update->now_ms, compare_late_record, update, error);
    if (status == DIBS_OK && update->rejected_entry != nullptr) {
        job_report_store_conflict(update->job, nullptr, update->rejected_entry, true);
    }
    return status;
}

static dibs_status load_batch(store_update *update, dibs_error *error) {
    const record_batch *const batch = &update->batch;
    dibs_status status = store_load(update->job->existing_store, batch->records, batch->count,
                                    update->is_in_store, error);
    for (size_t i = 0; status == DIBS_OK && i < batch->count; i++) {
        if (update->is_in_store[i]) {
            status = report_rejected_entry(update, i, error);
        } else {
            update->job->report.imported++;
        }
    }
    return status;
}

static dibs_status compare_with_store(store_update *update, dibs_error *error) {
    import_job *const job = update->job;
    dibs_status status =
        run_pass(update, DIBS_IMPORT_COMPARING, job->report.names, compare_batch, error);
    if (status == DIBS_OK && job->has_export) {
        status = patterns_plan_update(&job->patterns, job->existing_store, error);
    }
    if (job->options.dry_run) {
        job->report.imported = update->new_name_count;
    }
    return status != DIBS_OK ? status : job_check_conflicts(job, error);
}

static dibs_status load_new_names(store_update *update, dibs_error *error) {
    import_job *const job = update->job;
    RETURN_IF_ERROR(run_writer_replace_runs(&update->writer, run_set_count(&job->runs), error));
    RETURN_IF_ERROR(
        run_pass(update, DIBS_IMPORT_WRITING, update->new_name_count, load_batch, error));
    return patterns_apply_update(&job->patterns, job->existing_store, error);
}

static dibs_status update_store(import_job *job, dibs_error *error) {
    store_update *const update = calloc(1, sizeof *update);
    if (update == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    update->job = job;
    dibs_status status = compare_with_store(update, error);
    if (status == DIBS_OK && !job->options.dry_run) {
        status = load_new_names(update, error);
    }
    free(update);
    return status;
}

dibs_status import_load_records(import_job *job, dibs_error *error) {
    return job->existing_store == nullptr ? create_store(job, error) : update_store(job, error);
}
