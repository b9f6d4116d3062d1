#include "stores/backend.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"

/* Small enough that a commit locks its keys for only a few milliseconds. */
static constexpr size_t LOAD_BATCH_SIZE = 2048;

unsigned process_fork_depth;

static void increment_fork_depth(void) {
    process_fork_depth++;
}

__attribute__((constructor)) static void register_fork_handler(void) {
    pthread_atfork(nullptr, nullptr, increment_fork_depth);
}

dibs_status backend_report_unknown_outcome(dibs_error *error) {
    error_add_prefix(error, "the write may or may not have committed");
    return DIBS_OUTCOME_UNKNOWN;
}

dibs_status backend_validate_key_order(dibs_text *last_key, const store_record *records,
                                       size_t count, dibs_error *error) {
    string_view previous = {last_key->data, last_key->size};
    for (size_t i = 0; i < count; previous = records[i++].key) {
        if (records[i].key.size > DIBS_NAME_MAX || string_compare(previous, records[i].key) >= 0) {
            return FAIL(error, DIBS_BAD_ARGUMENT, "a key of the new store is out of order");
        }
    }
    memmove(last_key->data, previous.data, previous.size);
    last_key->size = previous.size;
    return DIBS_OK;
}

/* Bulk loading through conditional writes */

/* `mutations` and `conflicted` are indexed by record. `writes` and `keys` have the `count` records
 * that are neither applied nor conflicted yet. */
typedef struct {
    store_mutation mutations[LOAD_BATCH_SIZE];
    atomic_write writes[LOAD_BATCH_SIZE];
    string_view keys[LOAD_BATCH_SIZE];
    size_t count;
    bool *conflicted;
    int64_t now_ms;
} load_batch;

static dibs_status compare_existing_record(size_t index, const store_record *existing,
                                           void *context) {
    load_batch *const batch = context;
    const ptrdiff_t record_index = batch->writes[index].mutations - batch->mutations;
    batch->conflicted[record_index] = record_is_live(existing, batch->now_ms);
    batch->mutations[record_index].record.version = existing->version;
    return DIBS_OK;
}

static void remove_resolved_writes(load_batch *batch) {
    const size_t count = batch->count;
    batch->count = 0;
    for (size_t i = 0; i < count; i++) {
        const atomic_write pending = batch->writes[i];
        if (!pending.applied && !batch->conflicted[pending.mutations - batch->mutations]) {
            batch->keys[batch->count] = pending.mutations->record.key;
            batch->writes[batch->count++] = pending;
        }
    }
}

/* An expired record can be purged at any time, so the version from an earlier attempt is reset. */
static dibs_status read_existing_records(store *self, load_batch *batch, dibs_error *error) {
    for (size_t i = 0; i < batch->count; i++) {
        batch->mutations[batch->writes[i].mutations - batch->mutations].record.version =
            VERSION_ABSENT;
    }
    return self->backend->get(self, batch->keys, batch->count, &batch->now_ms,
                              compare_existing_record, batch, error);
}

static dibs_status commit_batch(store *self, backend_writer write, load_batch *batch,
                                dibs_error *error) {
    dibs_status status = DIBS_OK;
    while (status == DIBS_OK && batch->count > 0) {
        status = write(self, batch->writes, batch->count, error);
        remove_resolved_writes(batch);
        if (status == DIBS_OK && batch->count > 0) {
            status = read_existing_records(self, batch, error);
            remove_resolved_writes(batch);
        }
    }
    return status;
}

dibs_status backend_load_by_writes(store *self, backend_writer write, const store_record *records,
                                   size_t count, bool *conflicted, dibs_error *error) {
    load_batch *const batch = malloc(sizeof *batch);
    dibs_status status = batch == nullptr ? FAIL_NO_MEMORY(error) : DIBS_OK;
    for (size_t first = 0; status == DIBS_OK && first < count; first += LOAD_BATCH_SIZE) {
        batch->count = size_min(count - first, LOAD_BATCH_SIZE);
        batch->conflicted = conflicted + first;
        for (size_t i = 0; i < batch->count; i++) {
            batch->mutations[i] = (store_mutation){.record = records[first + i]};
            batch->mutations[i].record.version = VERSION_ABSENT;
            batch->writes[i] = (atomic_write){.mutations = &batch->mutations[i], .count = 1};
            conflicted[first + i] = false;
        }
        status = commit_batch(self, write, batch, error);
    }
    free(batch);
    return status;
}
