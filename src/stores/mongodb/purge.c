/* Deletes expired records, without trusting any single reading of the server's clock.
 *
 * The header holds a sample of the clock and a cutoff. Once the clock is a day past the sample, the
 * sample becomes the cutoff and a new one is taken. A reading before the sample replaces it. So a
 * record is deleted only if two readings a day apart both show it expired, and a clock that jumps
 * ahead deletes nothing live unless it then advances another day uncorrected.
 *
 * A TTL index would delete by one reading. It ignores `expires` unless that is a date, so records
 * store a number. The dates that 0.1.0 wrote, under a TTL index, are converted here. */
#include "stores/mongodb/internal.h"

#include <stdlib.h>

constexpr int64_t SAMPLE_INTERVAL_MS = 24LL * 60 * 60 * 1000;

/* An upsert cannot detect that the record which it expects was deleted. That is harmless if the
 * record had expired when it was read, and no write takes this long. */
constexpr int64_t MIN_RETENTION_MS = 60LL * 60 * 1000;

constexpr int64_t PURGE_INTERVAL_NS = 10LL * NS_PER_SECOND;
constexpr uint32_t PURGE_TIMEOUT_MS = 2000;
constexpr size_t MIN_BATCH_SIZE = 1024;

typedef struct {
    const mongo_store *self;
    mongo_client client; /* the store's, with a shorter timeout */
    size_t batch_size;
    bool has_backlog;
} purge_pass;

/* Updates the header's sample if it is due, and returns the expiry time before which to delete. */
static dibs_status advance_cutoff(const purge_pass *pass, int64_t *cutoff_ms) {
    bson_t reply = BSON_INITIALIZER;
    int64_t now_ms = 0;
    dibs_status status = mongo_read_header(&pass->client, &reply, nullptr);
    const int64_t sample_ms = mongo_get_number(&reply, FIRST_RESULT("purge.sample"));
    *cutoff_ms = mongo_get_number(&reply, FIRST_RESULT("purge.cutoff"));
    bson_destroy(&reply);
    if (status == DIBS_OK) {
        status = mongo_read_clock(&pass->client, &now_ms, nullptr);
    }
    const bool is_sample_due = now_ms - SAMPLE_INTERVAL_MS >= sample_ms;
    if (status != DIBS_OK || (now_ms >= sample_ms && !is_sample_due)) {
        return status;
    }
    *cutoff_ms = is_sample_due ? sample_ms - MIN_RETENTION_MS
                               : BSON_MIN(*cutoff_ms, now_ms - MIN_RETENTION_MS);
    /* clang-format off */
    bson_t *const update = BCON_NEW("update", HEADER_COLLECTION, "updates", "[", "{",
        "q", OWN_HEADER_FILTER(pass->self),
        "u", "{", "$set", "{", "purge", "{",
            "sample", BCON_INT64(now_ms),
            "cutoff", BCON_INT64(*cutoff_ms), "}", "}", "}", "}", "]");
    /* clang-format on */
    return mongo_run_command(&pass->client, MONGO_WRITE, update, nullptr, nullptr);
}

typedef struct {
    string_view *keys;
    size_t count, capacity;
} key_list;

static dibs_status append_key(const bson_t *document, void *context) {
    key_list *const list = context;
    if (list->count < list->capacity) {
        list->keys[list->count++] = mongo_get_string(document, "_id");
    }
    return DIBS_OK;
}

/* Returns a filter for up to batch_size records whose `expires` meets `condition`, or nullptr if
 * there are none. The filter repeats the condition, since a record can be rewritten meanwhile.
 * Frees `condition`. */
static bson_t *select_batch(purge_pass *pass, bson_t *condition) {
    /* clang-format off */
    bson_t *const find = BCON_NEW("find", BCON_UTF8(pass->self->names), COLLECTION_UUID(pass->self),
        "filter", "{", "expires", BCON_DOCUMENT(condition), "}",
        "projection", BY_KEY,
        "limit", BCON_INT64((int64_t)pass->batch_size),
        "batchSize", BCON_INT64((int64_t)pass->batch_size),
        "singleBatch", BCON_BOOL(true));
    /* clang-format on */
    bson_t reply = BSON_INITIALIZER;
    key_list list = {calloc(pass->batch_size, sizeof(string_view)), .capacity = pass->batch_size};
    if (mongo_run_command(&pass->client, MONGO_QUERY, find, &reply, nullptr) == DIBS_OK &&
        list.keys != nullptr) {
        mongo_visit_documents(&reply, FIRST_BATCH, append_key, &list);
    }
    pass->has_backlog |= list.count == list.capacity;
    bson_t *const keys = mongo_create_string_array(list.keys, list.count);
    bson_t *const filter = list.count == 0 ? nullptr
                                           : BCON_NEW("_id", "{", "$in", BCON_ARRAY(keys), "}",
                                                      "expires", BCON_DOCUMENT(condition));
    bson_destroy(keys);
    free(list.keys);
    bson_destroy(&reply);
    bson_destroy(condition);
    return filter;
}

static dibs_status convert_dates(purge_pass *pass) {
    bson_t *const filter = select_batch(pass, BCON_NEW("$type", "date"));
    if (filter == nullptr) {
        return DIBS_OK;
    }
    /* clang-format off */
    bson_t *const update = BCON_NEW(
        "update", BCON_UTF8(pass->self->names), COLLECTION_UUID(pass->self), "updates", "[", "{",
        "q", BCON_DOCUMENT(filter),
        "u", "[", "{", "$set", "{", "expires", "{", "$toLong", "$expires", "}", "}", "}", "]",
        "multi", BCON_BOOL(true), "}", "]");
    /* clang-format on */
    bson_destroy(filter);
    return mongo_run_command(&pass->client, MONGO_WRITE, update, nullptr, nullptr);
}

static dibs_status delete_expired(purge_pass *pass, int64_t cutoff_ms) {
    bson_t *const filter = select_batch(pass, BCON_NEW("$lt", BCON_INT64(cutoff_ms)));
    if (filter == nullptr) {
        return DIBS_OK;
    }
    bson_t *const command =
        BCON_NEW("delete", BCON_UTF8(pass->self->names), COLLECTION_UUID(pass->self), "deletes",
                 "[", "{", "q", BCON_DOCUMENT(filter), "limit", BCON_INT32(0), "}", "]");
    bson_destroy(filter);
    return mongo_run_command(&pass->client, MONGO_WRITE, command, nullptr, nullptr);
}

void mongo_purge_expired(mongo_store *self, size_t write_count) {
    const int64_t start_ns = clock_get_ns();
    int64_t due_ns = atomic_load(&self->next_purge_ns);
    if (start_ns < due_ns || !atomic_compare_exchange_strong(&self->next_purge_ns, &due_ns,
                                                             start_ns + PURGE_INTERVAL_NS)) {
        return;
    }
    purge_pass pass = {self, self->client,
                       .batch_size = size_min(MIN_BATCH_SIZE + (2 * write_count), MONGO_MAX_BATCH)};
    pass.client.timeout_ms = BSON_MIN(pass.client.timeout_ms, PURGE_TIMEOUT_MS);
    int64_t cutoff_ms = 0;
    if (advance_cutoff(&pass, &cutoff_ms) == DIBS_OK && convert_dates(&pass) == DIBS_OK &&
        delete_expired(&pass, cutoff_ms) == DIBS_OK && pass.has_backlog) {
        atomic_store(&self->next_purge_ns, 0);
    }
}
