/* Creating a store: the collection of names is filled first, and the header is inserted last.
 *
 * A shard processes an insert on one thread, and then idles until a majority has replicated it, so
 * several inserts run concurrently. A duplicate key can only result from a retry, since the keys
 * ascend and no other client knows the collection. */
#include "stores/mongodb/internal.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/random.h"
#include "base/threads.h"

constexpr size_t MAX_CONCURRENT_INSERTS = 4;

typedef struct {
    const mongo_client *client;
    bson_t *insert;
    bool is_running;
    pthread_t thread;
    dibs_status status;
    dibs_error error;
} insert_task;

typedef struct {
    store_builder base;
    mongo_store store;
    bson_t *insert_header;
    dibs_text last_key;
    size_t started_count;
    insert_task tasks[MAX_CONCURRENT_INSERTS];
} mongo_builder;

static dibs_status fail_exists(const mongo_store *self, dibs_error *error) {
    return FAIL_AT(&self->client, error, DIBS_EXISTS, "there is a store already");
}

static void *send_insert(void *argument) {
    insert_task *const task = argument;
    task->status =
        mongo_run_command(task->client, MONGO_WRITE, task->insert, nullptr, &task->error);
    return nullptr;
}

static void join_insert(insert_task *task) {
    if (task->is_running) {
        pthread_join(task->thread, nullptr);
        task->is_running = false;
    }
}

/* Waits for the insert. The first builder to commit drops the collections of the others. */
static dibs_status finish_insert(const mongo_builder *builder, insert_task *task,
                                 dibs_error *error) {
    join_insert(task);
    if (task->status == DIBS_FOREIGN) {
        return fail_exists(&builder->store, error);
    }
    return task->status == DIBS_OK ? DIBS_OK : FAIL(error, task->status, "%s", task->error.message);
}

static void drop_collection(const mongo_store *self, const char *collection) {
    mongo_run_command(&self->client, MONGO_WRITE, BCON_NEW("drop", BCON_UTF8(collection)), nullptr,
                      nullptr);
}

static void free_builder(mongo_builder *builder) {
    bson_destroy(builder->insert_header);
    mongo_disconnect(&builder->store.client);
    free(builder);
}

void mongo_builder_abort(store_builder *base) {
    mongo_builder *const builder = (mongo_builder *)base;
    for (size_t i = 0; i < MAX_CONCURRENT_INSERTS; i++) {
        join_insert(&builder->tasks[i]);
    }
    drop_collection(&builder->store, builder->store.names);
    free_builder(builder);
}

dibs_status mongo_builder_begin(store_builder **out, const char *location,
                                const store_definition *definition, dibs_error *error) {
    mongo_builder *const builder = calloc(1, sizeof *builder);
    if (builder == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    mongo_store *const self = &builder->store;
    dibs_error cause;
    dibs_status status = mongo_connect(&self->client, location, DEFAULT_TIMEOUT_MS, &cause);
    if (status == DIBS_OK) {
        status = mongo_load_header(self, &cause);
    }
    if (status == DIBS_OK) {
        status = fail_exists(self, &cause);
    } else if (status == DIBS_NOT_FOUND) {
        status = mongo_validate_no_restore(self, &cause);
    }
    if (status != DIBS_OK) {
        free_builder(builder);
        return FAIL(error, status, "%s", cause.message);
    }
    const store_header header = {definition->settings, definition->rule_version,
                                 random_generate_secret()};
    mongo_set_header(self, header);
    builder->base = (store_builder){.header = header, .cursor.token = header.identity};
    builder->insert_header = mongo_build_header_insert(self, definition);
    status = mongo_create_collection(self, error);
    if (status == DIBS_CORRUPT || status == DIBS_FOREIGN) {
        /* Another builder has committed, and dropped the collection. */
        status = fail_exists(self, error);
    }
    if (status != DIBS_OK) {
        mongo_builder_abort(&builder->base);
        return status;
    }
    *out = &builder->base;
    return DIBS_OK;
}

static bson_t *build_insert(const mongo_store *self, const store_record *records, size_t count) {
    bson_t *const insert = BCON_NEW("insert", BCON_UTF8(self->names), COLLECTION_UUID(self),
                                    "ordered", BCON_BOOL(false));
    bson_t documents;
    BSON_APPEND_ARRAY_BEGIN(insert, "documents", &documents);
    for (size_t i = 0; i < count; i++) {
        bson_t document;
        mongo_begin_item(&documents, i, &document);
        mongo_append_record(&document, &records[i], VERSION_IMPORTED);
        bson_append_document_end(&documents, &document);
    }
    bson_append_array_end(insert, &documents);
    return insert;
}

static dibs_status start_insert(mongo_builder *builder, const store_record *records, size_t count,
                                dibs_error *error) {
    insert_task *const task = &builder->tasks[builder->started_count++ % MAX_CONCURRENT_INSERTS];
    RETURN_IF_ERROR(finish_insert(builder, task, error));
    task->client = &builder->store.client;
    task->insert = build_insert(&builder->store, records, count);
    task->is_running = start_background_thread(&task->thread, send_insert, task);
    if (!task->is_running) {
        send_insert(task);
    }
    return DIBS_OK;
}

dibs_status mongo_builder_add(store_builder *base, const store_record *records, size_t count,
                              dibs_error *error) {
    mongo_builder *const builder = (mongo_builder *)base;
    dibs_status status = backend_validate_key_order(&builder->last_key, records, count, error);
    for (size_t first = 0; status == DIBS_OK && first < count; first += MONGO_MAX_BATCH) {
        status =
            start_insert(builder, records + first, size_min(count - first, MONGO_MAX_BATCH), error);
    }
    return status;
}

/* Drops the collections of imports that were killed, or that can no longer commit. */
static dibs_status drop_if_unused(const bson_t *collection, void *context) {
    const mongo_store *const self = context;
    const char *const name = mongo_get_string(collection, "name").data;
    if (strcmp(name, self->names) != 0) {
        drop_collection(self, name);
    }
    return DIBS_OK;
}

/* After a failure the insert may still commit, so the collection of names must not be dropped. */
static dibs_status insert_header(mongo_builder *builder, dibs_error *error) {
    mongo_store *const self = &builder->store;
    dibs_status status = mongo_run_command(&self->client, MONGO_WRITE,
                                           bson_copy(builder->insert_header), nullptr, error);
    if (status == DIBS_OK && mongo_load_header(self, error) != DIBS_OK) {
        status = backend_report_unknown_outcome(error);
    }
    if (status == DIBS_OK) {
        /* `self` now has the header that was inserted first, possibly another builder's. */
        mongo_visit_name_collections(&self->client, drop_if_unused, self, nullptr);
    }
    if (status == DIBS_OK && self->base.header.identity != builder->base.header.identity) {
        status = fail_exists(self, error);
    }
    return status;
}

dibs_status mongo_builder_commit(store_builder *base, dibs_error *error) {
    mongo_builder *const builder = (mongo_builder *)base;
    for (size_t i = 0; i < MAX_CONCURRENT_INSERTS; i++) {
        const dibs_status status = finish_insert(builder, &builder->tasks[i], error);
        if (status != DIBS_OK) {
            mongo_builder_abort(base);
            return status;
        }
    }
    const dibs_status status = insert_header(builder, error);
    free_builder(builder);
    return status;
}
