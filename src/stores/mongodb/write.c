/* Conditional writes, batched into commands.
 *
 * A mutation is an upsert on its key and its expected version. If the version differs, the upsert
 * tries to insert, and the reply reports a duplicate key. A committed mutation that is resent after
 * a failover has the same result, so the versions of duplicates are read back. */
#include "stores/mongodb/internal.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/random.h"

typedef struct {
    mongo_store *self;
    uint64_t version;
    bool uses_transaction; /* the pending writes have several mutations each */
    atomic_write **pending, **duplicates;
    string_view *duplicate_keys;
    size_t pending_count, duplicate_count;
    bool has_committed;
    dibs_error *error;
} write_batch;

static void append_mutation(bson_t *document, const store_mutation *mutation, uint64_t version,
                            int64_t now_ms) {
    if (mutation->remove) {
        mongo_append_tombstone(document, mutation->record.key, version, now_ms);
    } else {
        mongo_append_record(document, &mutation->record, version);
    }
}

static void append_upsert(bson_t *statement, const store_mutation *mutation, uint64_t version,
                          int64_t now_ms) {
    bson_t child;
    BSON_APPEND_DOCUMENT_BEGIN(statement, "q", &child);
    mongo_append_string(&child, "_id", mutation->record.key);
    BSON_APPEND_INT64(&child, "stamp", (int64_t)mutation->record.version);
    bson_append_document_end(statement, &child);
    BSON_APPEND_DOCUMENT_BEGIN(statement, "u", &child);
    append_mutation(&child, mutation, version, now_ms);
    bson_append_document_end(statement, &child);
    BCON_APPEND(statement, "upsert", BCON_BOOL(true), "hint", BY_KEY);
}

/* If no mutation expects a record, plain inserts are equivalent and faster. */
static bson_t *build_command(const write_batch *batch, bool is_insert_only, int64_t now_ms) {
    bson_t *const command =
        BCON_NEW(is_insert_only ? "insert" : "update", BCON_UTF8(batch->self->names),
                 COLLECTION_UUID(batch->self), "ordered", BCON_BOOL(batch->uses_transaction));
    bson_t statements;
    BSON_APPEND_ARRAY_BEGIN(command, is_insert_only ? "documents" : "updates", &statements);
    for (size_t i = 0, index = 0; i < batch->pending_count; i++) {
        for (size_t j = 0; j < batch->pending[i]->count; j++) {
            bson_t statement;
            mongo_begin_item(&statements, index++, &statement);
            (is_insert_only ? append_mutation : append_upsert)(
                &statement, &batch->pending[i]->mutations[j], batch->version, now_ms);
            bson_append_document_end(&statements, &statement);
        }
    }
    bson_append_array_end(command, &statements);
    return command;
}

static dibs_status send_pending(const write_batch *batch, bson_t *reply) {
    bool is_insert_only = true;
    bool has_removal = false;
    for (size_t i = 0; i < batch->pending_count; i++) {
        for (size_t j = 0; j < batch->pending[i]->count; j++) {
            is_insert_only &= batch->pending[i]->mutations[j].record.version == VERSION_ABSENT;
            has_removal |= batch->pending[i]->mutations[j].remove;
        }
    }
    int64_t now_ms = 0;
    dibs_status status = mongo_validate_store(batch->self, batch->error);
    if (status == DIBS_OK && has_removal) {
        status = mongo_read_clock(&batch->self->client, &now_ms, batch->error);
    }
    return status != DIBS_OK
               ? status
               : mongo_run_command(&batch->self->client,
                                   batch->uses_transaction ? MONGO_TRANSACTION : MONGO_WRITE,
                                   build_command(batch, is_insert_only, now_ms), reply,
                                   batch->error);
}

static dibs_status record_duplicate(const bson_t *write_error, void *context) {
    write_batch *const batch = context;
    size_t statement = (size_t)mongo_get_number(write_error, "index");
    atomic_write *const *write =
        batch->uses_transaction ? batch->pending : &batch->pending[statement];
    while (batch->uses_transaction && statement >= (*write)->count) {
        statement -= (*write++)->count;
    }
    if ((*write)->applied) {
        (*write)->applied = false;
        batch->duplicates[batch->duplicate_count] = *write;
        batch->duplicate_keys[batch->duplicate_count++] = (*write)->mutations[0].record.key;
    }
    return DIBS_OK;
}

static dibs_status check_own_version(size_t index, const store_record *record, void *context) {
    const write_batch *const batch = context;
    batch->duplicates[index]->applied = record->version == batch->version;
    return DIBS_OK;
}

/* A duplicate key rolls back a transaction, whose other writes stay pending. The read is
 * linearizable, so a version that it finds is as durable as an acknowledged write. */
static dibs_status resolve_duplicates(write_batch *batch, const bson_t *reply) {
    batch->has_committed = true;
    batch->duplicate_count = 0;
    mongo_visit_documents(reply, "writeErrors", record_duplicate, batch);
    const size_t rolled_back_count =
        batch->uses_transaction && batch->duplicate_count > 0 ? batch->pending_count : 0;
    batch->pending_count = 0;
    for (size_t i = 0; i < rolled_back_count; i++) {
        batch->pending[batch->pending_count] = batch->pending[i];
        batch->pending_count += batch->pending[i]->applied;
    }
    int64_t now_ms = 0;
    return batch->duplicate_count == 0
               ? mongo_validate_store(batch->self, batch->error)
               : mongo_get(&batch->self->base, batch->duplicate_keys, batch->duplicate_count,
                           &now_ms, check_own_version, batch, batch->error);
}

/* Runs either the writes that need a transaction, or those with a single mutation. */
static dibs_status run_writes(write_batch *batch, atomic_write *writes, size_t count,
                              bool uses_transaction) {
    batch->uses_transaction = uses_transaction;
    for (size_t i = 0; i < count; i++) {
        if (uses_transaction ? writes[i].count > 1 : writes[i].count == 1) {
            batch->pending[batch->pending_count++] = &writes[i];
        }
    }
    bson_t reply = BSON_INITIALIZER;
    dibs_status status = DIBS_OK;
    while (status == DIBS_OK && batch->pending_count > 0) {
        status = send_pending(batch, &reply);
        if (status == DIBS_OK) {
            status = resolve_duplicates(batch, &reply);
        }
    }
    bson_destroy(&reply);
    return status;
}

dibs_status mongo_write(store *base, atomic_write *writes, size_t count, dibs_error *error) {
    const size_t capacity = size_min(count, MONGO_MAX_BATCH) + 1;
    write_batch batch = {
        .self = (mongo_store *)base,
        .version = random_generate_secret(),
        .pending = calloc(capacity, sizeof(atomic_write *)),
        .duplicates = calloc(capacity, sizeof(atomic_write *)),
        .duplicate_keys = calloc(capacity, sizeof(string_view)),
        .error = error,
    };
    dibs_status status =
        batch.pending == nullptr || batch.duplicates == nullptr || batch.duplicate_keys == nullptr
            ? FAIL_NO_MEMORY(error)
            : DIBS_OK;
    for (size_t first = 0, end = 0; status == DIBS_OK && first < count; first = end) {
        for (size_t mutation_count = 0; end < count && mutation_count < MONGO_MAX_BATCH; end++) {
            mutation_count += writes[end].count;
            writes[end].applied = true;
        }
        status = run_writes(&batch, writes + first, end - first, false);
        if (status == DIBS_OK) {
            status = run_writes(&batch, writes + first, end - first, true);
        }
    }
    free(batch.pending);
    free(batch.duplicates);
    free(batch.duplicate_keys);
    if (status == DIBS_OK) {
        mongo_purge_expired(batch.self, count);
    }
    const bool is_ambiguous =
        status != DIBS_OK && status != DIBS_OUTCOME_UNKNOWN && batch.has_committed;
    return is_ambiguous ? backend_report_unknown_outcome(error) : status;
}

dibs_status mongo_load(store *base, const store_record *records, size_t count, bool *conflicted,
                       dibs_error *error) {
    return backend_load_by_writes(base, mongo_write, records, count, conflicted, error);
}

/* $literal keeps a pattern that begins with $ from being read as a field. */
dibs_status mongo_reserve(store *base, const reserved_list_change *change, dibs_error *error) {
    mongo_store *const self = (mongo_store *)base;
    RETURN_IF_ERROR(mongo_validate_store(self, error));
    bson_t *const removed = mongo_create_string_array(change->removed, change->removed_count);
    bson_t *const added = mongo_create_string_array(change->added, change->added_count);
    /* clang-format off */
    bson_t *const update = BCON_NEW("update", HEADER_COLLECTION, "updates", "[", "{",
        "q", OWN_HEADER_FILTER(self),
        "u", "[", "{", "$set", "{",
            "edition", BCON_INT64((int64_t)random_generate_secret()),
            "reserved", "{", "$setUnion", "[",
                "{", "$setDifference", "[",
                    "$reserved", "{", "$literal", BCON_ARRAY(removed), "}", "]", "}",
                "{", "$literal", BCON_ARRAY(added), "}", "]", "}",
        "}", "}", "]", "}", "]");
    /* clang-format on */
    bson_destroy(removed);
    bson_destroy(added);
    bson_t reply = BSON_INITIALIZER;
    dibs_status status = mongo_run_command(&self->client, MONGO_WRITE, update, &reply, error);
    if (status == DIBS_OK && mongo_get_number(&reply, "n") == 0) {
        status = FAIL_REPLACED(self, error);
    }
    bson_destroy(&reply);
    return status;
}
