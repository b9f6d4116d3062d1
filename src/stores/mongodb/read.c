/* Lookups, changes and scans. */
#include "stores/mongodb/internal.h"

#include "base/error.h"

#include <stdlib.h>

/* Lookups */

typedef struct {
    const mongo_store *self;
    const string_view *keys;
    const string_view **sorted; /* pointers into `keys` */
    size_t count, next_index;
    size_t claimed_count;
    store_record_visitor visit;
    void *context;
    dibs_error *error;
} lookup_request;

static int compare_keys(const void *a, const void *b) {
    return string_compare(**(const string_view *const *)a, **(const string_view *const *)b);
}

/* Records arrive in key order. A key can be requested more than once. */
static dibs_status match_record(const bson_t *document, void *context) {
    lookup_request *const request = context;
    store_record record;
    dibs_status status = mongo_parse_record(request->self, document, &record, request->error);
    for (; status == DIBS_OK && request->next_index < request->count; request->next_index++) {
        const string_view *const key = request->sorted[request->next_index];
        const int order = string_compare(*key, record.key);
        if (order > 0) {
            break;
        }
        if (order == 0) {
            request->claimed_count += record_is_claimed(&record);
            status = request->visit((size_t)(key - request->keys), &record, request->context);
        }
    }
    return status;
}

static dibs_status look_up_batch(lookup_request *request, size_t first) {
    const mongo_store *const self = request->self;
    for (size_t i = 0; i < request->count; i++) {
        request->sorted[i] = &request->keys[first + i];
    }
    qsort(request->sorted, request->count, sizeof(string_view *), compare_keys);
    request->next_index = 0;

    bson_t *const keys = mongo_create_string_array(request->keys + first, request->count);
    bson_t *const find =
        BCON_NEW("find", BCON_UTF8(self->names), COLLECTION_UUID(self), "filter", "{", "_id", "{",
                 "$in", BCON_ARRAY(keys), "}", "}", "sort", BY_KEY, "hint", BY_KEY, "batchSize",
                 BCON_INT32((int32_t)MONGO_MAX_BATCH + 1));
    bson_destroy(keys);
    bson_t reply = BSON_INITIALIZER;
    dibs_status status = mongo_run_command(&self->client, MONGO_READ, find, &reply, request->error);
    if (status == DIBS_OK && mongo_get_number(&reply, "cursor.id") != 0) {
        status = FAIL_AT(&self->client, request->error, DIBS_CORRUPT,
                         "a batch of records exceeds the maximum size of a reply");
    }
    if (status == DIBS_OK) {
        status = mongo_visit_documents(&reply, FIRST_BATCH, match_record, request);
    }
    bson_destroy(&reply);
    return status;
}

dibs_status mongo_get(store *base, const string_view *keys, size_t count, int64_t *now_ms,
                      store_record_visitor visit, void *context, dibs_error *error) {
    lookup_request request = {
        .self = (const mongo_store *)base,
        .keys = keys,
        .sorted = calloc(size_min(count, MONGO_MAX_BATCH) + 1, sizeof(string_view *)),
        .visit = visit,
        .context = context,
        .error = error,
    };
    if (request.sorted == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    dibs_status status = mongo_validate_store((mongo_store *)base, error);
    if (status == DIBS_OK) {
        status = mongo_read_clock(&request.self->client, now_ms, error);
    }
    for (size_t first = 0; status == DIBS_OK && first < count; first += MONGO_MAX_BATCH) {
        request.count = size_min(count - first, MONGO_MAX_BATCH);
        status = look_up_batch(&request, first);
    }
    free(request.sorted);
    /* A restore that began meanwhile can make a key seem free, but every claim that it has
     * inserted is one of the dump's. */
    if (status == DIBS_OK && request.claimed_count < count) {
        status = mongo_validate_store((mongo_store *)base, error);
    }
    return status;
}

/* Changes. There is no change log: a cursor is the store's identity and the reserved list's
 * version. */

static dibs_status read_cursor(const mongo_store *self, store_cursor *cursor, dibs_error *error) {
    bson_t reply = BSON_INITIALIZER;
    const dibs_status status = mongo_read_header(&self->client, &reply, error);
    *cursor =
        (store_cursor){.sequence = (uint64_t)mongo_get_number(&reply, FIRST_RESULT("edition")),
                       .token = (uint64_t)mongo_get_number(&reply, FIRST_RESULT("identity"))};
    bson_destroy(&reply);
    if (status == DIBS_OK && cursor->token != self->base.header.identity) {
        return FAIL_REPLACED(self, error);
    }
    return status;
}

dibs_status mongo_read_changes(store *base, store_cursor *cursor, change_summary *summary,
                               store_key_visitor, void *, dibs_error *error) {
    store_cursor current;
    RETURN_IF_ERROR(mongo_validate_deployment((mongo_store *)base, error));
    RETURN_IF_ERROR(read_cursor((const mongo_store *)base, &current, error));
    summary->needs_rebuild = cursor->token != current.token;
    summary->reserved_changed = summary->needs_rebuild || cursor->sequence != current.sequence;
    *cursor = current;
    return DIBS_OK;
}

/* Scans
 *
 * The server retains a snapshot for only a few minutes. A scan that outlives one takes another, and
 * resumes after the last visited key. After a failover it resumes within the same snapshot. */

constexpr uint64_t TYPICAL_KEY_BYTES = 12;

typedef struct {
    mongo_store *self;
    store_visitors visitors;
    dibs_error *error;
    mongoc_client_t *connection;
    /* Queries share a snapshot only through a session: libmongoc drops atClusterTime from a query.
     */
    mongoc_client_session_t *snapshot;
    dibs_text last_key; /* empty until a record has been visited */
    bool visits_keys;   /* instead of records */
    bool has_advanced;  /* since the last failure */
} scan_state;

#define SORTED_PATTERNS                                                                            \
    "projection", "{", "reserved", "{", "$sortArray", "{", "input", "$reserved", "sortBy",         \
        BCON_INT32(1), "}", "}", "}"

static dibs_status visit_patterns(const bson_t *header, void *context) {
    const store_visitors *const visitors = &((const scan_state *)context)->visitors;
    bson_iter_t items;
    dibs_status status = DIBS_OK;
    const bool found = mongo_iterate_items(header, "reserved", &items);
    while (found && status == DIBS_OK && bson_iter_next(&items)) {
        uint32_t size = 0;
        const char *const pattern = bson_iter_utf8(&items, &size);
        status = visitors->reserved((string_view){pattern, size}, visitors->context);
    }
    return status;
}

static dibs_status visit_name_document(const bson_t *document, void *context) {
    scan_state *const scan = context;
    store_record record;
    RETURN_IF_ERROR(mongo_parse_record(scan->self, document, &record, scan->error));
    memcpy(scan->last_key.data, record.key.data, record.key.size);
    scan->last_key.size = record.key.size;
    scan->has_advanced = true;
    const store_visitors *const visitors = &scan->visitors;
    return scan->visits_keys
               ? visitors->key(record.key, record_is_claimed(&record), visitors->context)
               : visitors->record(&record, visitors->context);
}

/* $gt would skip a foreign document whose _id is not a string. */
static bson_t *build_filter_after(const dibs_text *key) {
    if (key->size == 0) {
        return bson_new();
    }
    bson_t *const upper_bound = bson_new();
    bson_append_utf8(upper_bound, "$lte", -1, key->data, (int)key->size);
    bson_t *const filter = BCON_NEW("_id", "{", "$not", BCON_DOCUMENT(upper_bound), "}");
    bson_destroy(upper_bound);
    return filter;
}

static bool join_snapshot(scan_state *scan, bson_t *options, bson_error_t *cause) {
    if (scan->snapshot == nullptr) {
        mongoc_session_opt_t *const session_options = libmongoc.mongoc_session_opts_new();
        libmongoc.mongoc_session_opts_set_snapshot(session_options, true);
        scan->snapshot =
            libmongoc.mongoc_client_start_session(scan->connection, session_options, cause);
        libmongoc.mongoc_session_opts_destroy(session_options);
    }
    return scan->snapshot != nullptr &&
           libmongoc.mongoc_client_session_append(scan->snapshot, options, cause);
}

static void leave_snapshot(scan_state *scan) {
    libmongoc.mongoc_client_session_destroy(scan->snapshot);
    scan->snapshot = nullptr;
}

typedef struct {
    const char *collection;
    bson_t *options;
    mongo_visitor visit;
} scan_query;

/* Reads from after `last_key`. Returns false on a server error; otherwise `status` is the
 * visitor's. */
static bool resume_query(scan_state *scan, const scan_query *query, dibs_status *status,
                         bson_error_t *cause) {
    bson_t *const options = bson_copy(query->options);
    /* The limit is on the cursor's total server time. run_query() resumes a scan that exceeds it.
     */
    BSON_APPEND_INT64(options, "maxTimeMS", scan->self->client.timeout_ms);
    if (!join_snapshot(scan, options, cause)) {
        bson_destroy(options);
        return false;
    }
    bson_t *const filter = build_filter_after(&scan->last_key);
    mongoc_collection_t *const collection = libmongoc.mongoc_client_get_collection(
        scan->connection, scan->self->client.database, query->collection);
    mongoc_cursor_t *const cursor =
        libmongoc.mongoc_collection_find_with_opts(collection, filter, options, nullptr);
    const bson_t *document = nullptr;
    *status = DIBS_OK;
    while (*status == DIBS_OK && libmongoc.mongoc_cursor_next(cursor, &document)) {
        *status = query->visit(document, scan);
    }
    const bool failed = libmongoc.mongoc_cursor_error(cursor, cause);
    libmongoc.mongoc_cursor_destroy(cursor);
    libmongoc.mongoc_collection_destroy(collection);
    bson_destroy(filter);
    bson_destroy(options);
    return !failed;
}

static bool is_snapshot_expired(const bson_error_t *cause) {
    constexpr uint32_t SNAPSHOT_TOO_OLD = 239;
    constexpr uint32_t SNAPSHOT_UNAVAILABLE = 246;
    constexpr uint32_t STALE_CHUNK_HISTORY = 250;
    return cause->domain == MONGOC_ERROR_SERVER &&
           (cause->code == SNAPSHOT_TOO_OLD || cause->code == SNAPSHOT_UNAVAILABLE ||
            cause->code == STALE_CHUNK_HISTORY);
}

/* Frees the query's options. Retries until it has made no progress for timeout_ms. */
static dibs_status run_query(scan_state *scan, scan_query query) {
    const mongo_client *const client = &scan->self->client;
    scan->last_key.size = 0;
    scan->has_advanced = true;
    int64_t deadline_ns = 0;
    dibs_status status = DIBS_OK;
    bson_error_t cause;
    while (!resume_query(scan, &query, &status, &cause)) {
        if (scan->has_advanced) {
            deadline_ns = clock_get_ns() + (int64_t)client->timeout_ms * NS_PER_MS;
            scan->has_advanced = false;
        }
        if (!mongo_is_transient(&cause) || clock_get_ns() > deadline_ns) {
            status = mongo_translate_error(client, &cause, scan->error);
            break;
        }
        if (is_snapshot_expired(&cause)) {
            leave_snapshot(scan);
        }
        clock_sleep(MONGO_RETRY_DELAY_NS);
        status = mongo_validate_store(scan->self, scan->error);
        if (status != DIBS_OK) {
            break;
        }
    }
    bson_destroy(query.options);
    return status;
}

static dibs_status scan_names(scan_state *scan, bool visits_keys) {
    scan->visits_keys = visits_keys;
    const mongo_store *const self = scan->self;
    return run_query(scan,
                     (scan_query){self->names, BCON_NEW(COLLECTION_UUID(self), "sort", BY_KEY),
                                  visit_name_document});
}

/* A snapshot is at the latest cluster time that the router knows, which can precede a write made
 * through another router. The query for the first key makes it contact every shard. */
static dibs_status scan_snapshots(scan_state *scan) {
    const mongo_store *const self = scan->self;
    bson_t *const find =
        BCON_NEW("find", BCON_UTF8(self->names), "sort", BY_KEY, "limit", BCON_INT32(1));
    dibs_status status = mongo_run_command(&self->client, MONGO_READ, find, nullptr, scan->error);
    scan->connection = libmongoc.mongoc_client_pool_pop(self->client.pool);
    if (status == DIBS_OK && scan->visitors.reserved != nullptr) {
        status = run_query(
            scan, (scan_query){HEADER_COLLECTION, BCON_NEW(SORTED_PATTERNS), visit_patterns});
    }
    if (status == DIBS_OK && scan->visitors.key != nullptr) {
        status = scan_names(scan, true);
    }
    if (status == DIBS_OK && scan->visitors.record != nullptr) {
        status = scan_names(scan, false);
    }
    leave_snapshot(scan);
    libmongoc.mongoc_client_pool_push(self->client.pool, scan->connection);
    return status != DIBS_OK ? status : mongo_validate_store(scan->self, scan->error);
}

/* One document needs no snapshot. */
static dibs_status scan_patterns(scan_state *scan) {
    bson_t *const find =
        BCON_NEW("find", HEADER_COLLECTION, "filter", HEADER_FILTER, SORTED_PATTERNS);
    bson_t reply = BSON_INITIALIZER;
    dibs_status status =
        mongo_run_command(&scan->self->client, MONGO_READ, find, &reply, scan->error);
    if (status == DIBS_OK) {
        status = mongo_visit_documents(&reply, FIRST_BATCH, visit_patterns, scan);
    }
    bson_destroy(&reply);
    return status;
}

static dibs_status read_totals(mongo_store *self, store_snapshot *snapshot, uint64_t *bytes,
                               dibs_error *error) {
    RETURN_IF_ERROR(mongo_validate_store(self, error));
    bson_t *const totals =
        BCON_NEW("aggregate", BCON_UTF8(self->names), "cursor", "{", "}", "pipeline", "[", "{",
                 "$collStats", "{", "storageStats", "{", "}", "}", "}", "{", "$group", "{", "_id",
                 BCON_NULL, "records", "{", "$sum", "$storageStats.count", "}", "bytes", "{",
                 "$sum", "$storageStats.totalSize", "}", "}", "}", "]");
    bson_t reply = BSON_INITIALIZER;
    dibs_status status = mongo_run_command(&self->client, MONGO_QUERY, totals, &reply, error);
    snapshot->records = (uint64_t)mongo_get_number(&reply, FIRST_RESULT("records"));
    snapshot->key_bytes = snapshot->records * TYPICAL_KEY_BYTES;
    *bytes = (uint64_t)mongo_get_number(&reply, FIRST_RESULT("bytes"));
    bson_destroy(&reply);
    if (status == DIBS_OK) {
        status = mongo_read_clock(&self->client, &snapshot->now_ms, error);
    }
    return status != DIBS_OK ? status : read_cursor(self, &snapshot->cursor, error);
}

dibs_status mongo_scan(store *base, store_snapshot *snapshot, const store_visitors *visitors,
                       dibs_error *error) {
    scan_state scan = {.self = (mongo_store *)base, .visitors = *visitors, .error = error};
    uint64_t bytes = 0;
    dibs_status status = read_totals(scan.self, snapshot, &bytes, error);
    if (status == DIBS_OK && (visitors->key != nullptr || visitors->record != nullptr)) {
        status = scan_snapshots(&scan);
    } else if (status == DIBS_OK && visitors->reserved != nullptr) {
        status = scan_patterns(&scan);
    }
    return status;
}

typedef struct {
    store_counts *counts;
    store_snapshot snapshot;
} record_counter;

static dibs_status count_record(const store_record *record, void *context) {
    const record_counter *const counter = context;
    const dibs_state state = record_get_state(record, counter->snapshot.now_ms);
    counter->counts->claimed += state == DIBS_STATE_CLAIMED;
    counter->counts->held += state == DIBS_STATE_HELD;
    counter->counts->cooling += state == DIBS_STATE_COOLING;
    return DIBS_OK;
}

dibs_status mongo_count_records(store *base, store_counts *counts, dibs_error *error) {
    mongo_store *const self = (mongo_store *)base;
    *counts = (store_counts){};
    record_counter counter = {.counts = counts};
    const dibs_status status = read_totals(self, &counter.snapshot, &counts->bytes, error);
    scan_state scan = {self, {.record = count_record, .context = &counter}, .error = error};
    return status != DIBS_OK ? status : scan_snapshots(&scan);
}

/* Parsing a record is what verifies it. */
static dibs_status accept_record(const store_record *, void *) {
    return DIBS_OK;
}

dibs_status mongo_verify(store *base, dibs_error *error) {
    scan_state scan = {(mongo_store *)base, {.record = accept_record}, .error = error};
    const dibs_status status = mongo_validate_store(scan.self, error);
    return status != DIBS_OK ? status : scan_snapshots(&scan);
}
