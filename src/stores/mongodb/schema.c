#include "stores/mongodb/schema.h"

#include <inttypes.h>
#include <stdio.h>

#define NAMES_PREFIX "dibs.names."
#define INDEX_NAME_PREFIX "expiry_"
#define RESTORE_ADVICE                                                                             \
    "wait for mongorestore to finish; if it was interrupted or given --noIndexRestore, run it "    \
    "again with --drop and without that option"

constexpr int64_t MIN_FORMAT_VERSION = 1;
constexpr int64_t FORMAT_VERSION = 1;

/* Records. A field that is 0 or empty is omitted. The key is a string, since strings sort by their
 * bytes, whereas binary data sorts by its length first. */

static void append_number(bson_t *document, const char *field, int64_t number) {
    if (number != 0) {
        BSON_APPEND_INT64(document, field, number);
    }
}

void mongo_append_record(bson_t *document, const store_record *record, uint64_t version) {
    mongo_append_string(document, "_id", record->key);
    append_number(document, "stamp", (int64_t)version);
    if (record_get_stored_spelling(record).size > 0) {
        mongo_append_string(document, "spelling", record->spelling);
    }
    if (record->owner.size > 0) {
        mongo_append_string(document, "owner", record->owner);
    }
    append_number(document, "since", record->since_ms);
    append_number(document, "held", record->held_until_ms);
    append_number(document, "cooling", record->cooling_until_ms);
    append_number(document, "from", (int64_t)record->renamed_from);
    if (!record_is_claimed(record)) {
        BSON_APPEND_INT64(document, "expires",
                          BSON_MAX(record->held_until_ms, record->cooling_until_ms));
    }
}

/* A tombstone is expired by any clock, but is retained as long as any other expired record. */
void mongo_append_tombstone(bson_t *document, string_view key, uint64_t version, int64_t now_ms) {
    mongo_append_record(document, &(store_record){.key = key}, version);
    append_number(document, "cooling", 1);
    BSON_APPEND_INT64(document, "expires", now_ms);
}

dibs_status mongo_parse_record(const mongo_store *self, const bson_t *document,
                               store_record *record, dibs_error *error) {
    *record = (store_record){
        .key = mongo_get_string(document, "_id"),
        .spelling = mongo_get_string(document, "spelling"),
        .owner = mongo_get_string(document, "owner"),
        .since_ms = mongo_get_number(document, "since"),
        .held_until_ms = mongo_get_number(document, "held"),
        .cooling_until_ms = mongo_get_number(document, "cooling"),
        .renamed_from = (uint64_t)mongo_get_number(document, "from"),
        .version = (uint64_t)mongo_get_number(document, "stamp"),
    };
    if (record->key.size == 0 || record->version == VERSION_ABSENT ||
        !record_fill_defaults(record)) {
        return FAIL_AT(&self->client, error, DIBS_CORRUPT,
                       "the record of \"%.64s\" was not written by dibs", record->key.data);
    }
    return DIBS_OK;
}

/* The header */

void mongo_set_header(mongo_store *self, store_header header) {
    self->base = (store){.backend = &MONGODB_BACKEND,
                         .kind = "mongodb",
                         .capabilities = STORE_CONCURRENT_WRITES,
                         .header = header,
                         .timeout_ms = self->client.timeout_ms};
    snprintf(self->names, sizeof self->names, NAMES_PREFIX "%016" PRIx64, header.identity);
}

static dibs_status parse_header(mongo_store *self, const bson_t *reply, dibs_error *error) {
    const int64_t format = mongo_get_number(reply, FIRST_RESULT("format"));
    if (mongo_get_string(reply, FIRST_RESULT("_id")).size == 0) {
        return FAIL_AT(&self->client, error, DIBS_NOT_FOUND,
                       "there is no store: it was never created, its database was dropped, or a "
                       "restore or its first import has not finished");
    }
    if (format > FORMAT_VERSION) {
        return FAIL_AT(&self->client, error, DIBS_NEWER_FORMAT,
                       "a later release of dibs made this store");
    }
    if (format < MIN_FORMAT_VERSION) {
        return FAIL_AT(&self->client, error, DIBS_FOREIGN,
                       HEADER_COLLECTION " was not written by dibs");
    }
    const dibs_settings settings = {
        .rule = (dibs_rule)mongo_get_number(reply, FIRST_RESULT("rule")),
        .min_length = (unsigned)mongo_get_number(reply, FIRST_RESULT("min_length")),
        .max_length = (unsigned)mongo_get_number(reply, FIRST_RESULT("max_length")),
        .cooldown_ms = mongo_get_number(reply, FIRST_RESULT("cooldown_ms")),
    };
    mongo_set_header(self,
                     (store_header){settings,
                                    (unsigned)mongo_get_number(reply, FIRST_RESULT("rule_version")),
                                    (uint64_t)mongo_get_number(reply, FIRST_RESULT("identity"))});
    return DIBS_OK;
}

dibs_status mongo_read_header(const mongo_client *client, bson_t *reply, dibs_error *error) {
    bson_t *const find = BCON_NEW("find", HEADER_COLLECTION, "filter", HEADER_FILTER, "projection",
                                  "{", "reserved", BCON_BOOL(false), "}");
    return mongo_run_command(client, MONGO_READ, find, reply, error);
}

dibs_status mongo_load_header(mongo_store *self, dibs_error *error) {
    bson_t reply = BSON_INITIALIZER;
    dibs_status status = mongo_read_header(&self->client, &reply, error);
    if (status == DIBS_OK) {
        status = parse_header(self, &reply, error);
    }
    bson_destroy(&reply);
    return status;
}

bson_t *mongo_build_header_insert(const mongo_store *self, const store_definition *definition) {
    const store_header *const header = &self->base.header;
    bson_t *const reserved =
        mongo_create_string_array(definition->reserved, definition->reserved_count);
    /* clang-format off */
    bson_t *const insert = BCON_NEW("insert", HEADER_COLLECTION, "documents", "[", "{",
        "_id", "header",
        "format", BCON_INT64(FORMAT_VERSION),
        "identity", BCON_INT64((int64_t)header->identity),
        "sharded", BCON_BOOL(self->client.is_sharded), /* read only by 0.1.0 */
        "rule", BCON_INT64(header->settings.rule),
        "rule_version", BCON_INT64(header->rule_version),
        "min_length", BCON_INT64(header->settings.min_length),
        "max_length", BCON_INT64(header->settings.max_length),
        "cooldown_ms", BCON_INT64(header->settings.cooldown_ms),
        "reserved", BCON_ARRAY(reserved), "}", "]");
    /* clang-format on */
    bson_destroy(reserved);
    return insert;
}

/* The collection of names */

typedef struct {
    char text[128];
} namespace_name;

typedef struct {
    char text[sizeof INDEX_NAME_PREFIX + (2 * MONGO_UUID_SIZE)];
} index_name;

static namespace_name format_namespace(const mongo_store *self) {
    namespace_name name;
    snprintf(name.text, sizeof name.text, "%s.%s", self->client.database, self->names);
    return name;
}

static index_name format_index_name(const uint8_t uuid[static MONGO_UUID_SIZE]) {
    index_name name;
    size_t size = (size_t)snprintf(name.text, sizeof name.text, INDEX_NAME_PREFIX);
    for (size_t i = 0; i < MONGO_UUID_SIZE; i++) {
        size += (size_t)snprintf(name.text + size, sizeof name.text - size, "%02" PRIx8, uuid[i]);
    }
    return name;
}

/* Copies the UUID from an entry of listCollections. Returns false if the entry has none. */
static bool parse_uuid(const bson_t *document, const char *path,
                       uint8_t uuid[static MONGO_UUID_SIZE]) {
    bson_iter_t field;
    uint32_t size = 0;
    const uint8_t *data = nullptr;
    if (mongo_find_field(document, path, &field)) {
        bson_iter_binary(&field, nullptr, &size, &data);
    }
    if (data == nullptr || size != MONGO_UUID_SIZE) {
        return false;
    }
    memcpy(uuid, data, size);
    return true;
}

dibs_status mongo_load_uuid(mongo_store *self, dibs_error *error) {
    bson_t *const command = BCON_NEW("listCollections", BCON_INT32(1), "filter", "{", "name",
                                     BCON_UTF8(self->names), "}");
    bson_t reply = BSON_INITIALIZER;
    bson_iter_t collation;
    dibs_status status = mongo_run_command(&self->client, MONGO_QUERY, command, &reply, error);
    if (status == DIBS_OK && !parse_uuid(&reply, FIRST_RESULT("info.uuid"), self->uuid)) {
        status = FAIL(error, DIBS_CORRUPT,
                      "%s: the collection %s is missing: it was dropped, or is not restored yet; "
                      "restore the store from a backup, or " RESTORE_ADVICE,
                      self->client.label.text, self->names);
    } else if (status == DIBS_OK &&
               mongo_find_field(&reply, FIRST_RESULT("options.collation"), &collation)) {
        status = FAIL_AT(&self->client, error, DIBS_UNSUPPORTED,
                         "%s has a collation, but keys are bytes", self->names);
    }
    bson_destroy(&reply);
    return status;
}

dibs_status mongo_visit_name_collections(const mongo_client *client, mongo_visitor visit,
                                         void *context, dibs_error *error) {
    bson_t *const command = BCON_NEW("listCollections", BCON_INT32(1), "filter", "{", "name",
                                     BCON_REGEX("^\\Q" NAMES_PREFIX "\\E[0-9a-f]{16}$", ""), "}");
    bson_t reply = BSON_INITIALIZER;
    dibs_status status = mongo_run_command(client, MONGO_QUERY, command, &reply, error);
    if (status == DIBS_OK) {
        status = mongo_visit_documents(&reply, FIRST_BATCH, visit, context);
    }
    bson_destroy(&reply);
    return status;
}

/* Unlike `create` before MongoDB 7.0, createIndexes succeeds when it is repeated. */
static dibs_status create_empty_collection(const mongo_store *self, dibs_error *error) {
    if (!self->client.is_sharded) {
        bson_t *const index = BCON_NEW("createIndexes", BCON_UTF8(self->names), "indexes", "[", "{",
                                       "name", "_id_", "key", BY_KEY, "}", "]");
        return mongo_run_command(&self->client, MONGO_WRITE, index, nullptr, error);
    }
    const namespace_name name = format_namespace(self);
    bson_t *const shard =
        BCON_NEW("shardCollection", BCON_UTF8(name.text), "key", "{", "_id", "hashed", "}");
    return mongo_run_command_in(&self->client, "admin", MONGO_WRITE, shard, nullptr, error);
}

dibs_status mongo_create_collection(mongo_store *self, dibs_error *error) {
    RETURN_IF_ERROR(create_empty_collection(self, error));
    RETURN_IF_ERROR(mongo_load_uuid(self, error));
    const index_name name = format_index_name(self->uuid);
    bson_t *const index =
        BCON_NEW("createIndexes", BCON_UTF8(self->names), COLLECTION_UUID(self), "indexes", "[",
                 "{", "name", BCON_UTF8(name.text), "key", "{", "expires", BCON_INT32(1), "}",
                 "sparse", BCON_BOOL(true), "}", "]");
    return mongo_run_command(&self->client, MONGO_WRITE, index, nullptr, error);
}

/* Validating that the collection is complete, and that its keys are unique across shards
 *
 * mongorestore creates a collection, inserts its documents, and builds the secondary indexes only
 * when every collection is filled. dibs creates the expiry index before it inserts any document.
 * So a collection without that index is one whose restore has not finished.
 *
 * The index is named after the collection's UUID. A restore keeps the name and assigns a new UUID,
 * which distinguishes a restored collection from one that dibs created in place. */

/* Bounds the delay until an open store detects a change of deployment. Each such change, from a
 * replica set to a shard or to another shard key, takes effect only after a chunk migration. */
constexpr int64_t VALIDATION_INTERVAL_NS = NS_PER_SECOND;

typedef struct {
    const char *name;
    uint8_t uuid[MONGO_UUID_SIZE];
    bool has_expiry_index;
    bool is_created_in_place; /* false also for a collection that 0.1.0 created */
    bool is_copy;             /* of a collection that was created in place */
    bool has_documents;
} collection_state;

static dibs_status inspect_index(const bson_t *index, void *context) {
    collection_state *const state = context;
    const index_name expected_name = format_index_name(state->uuid);
    const char *const name = mongo_get_string(index, "name").data;
    state->has_expiry_index |= mongo_get_number(index, "key.expires") == 1;
    if (strncmp(name, INDEX_NAME_PREFIX, strlen(INDEX_NAME_PREFIX)) == 0 &&
        strlen(name) == strlen(expected_name.text)) {
        state->is_created_in_place = strcmp(name, expected_name.text) == 0;
        state->is_copy = !state->is_created_in_place;
    }
    return DIBS_OK;
}

/* Sets every flag but has_documents. Returns DIBS_FOREIGN for a dropped collection. */
static dibs_status inspect_indexes(const mongo_client *client, collection_state *state,
                                   dibs_error *error) {
    bson_t reply = BSON_INITIALIZER;
    dibs_status status = mongo_run_command(
        client, MONGO_QUERY, BCON_NEW("listIndexes", BCON_UTF8(state->name)), &reply, error);
    if (status == DIBS_OK) {
        status = mongo_visit_documents(&reply, FIRST_BATCH, inspect_index, state);
    }
    bson_destroy(&reply);
    return status;
}

/* Sets every flag. Documents are read first: a builder creates the index before any. */
static dibs_status inspect_collection(const mongo_client *client, collection_state *state,
                                      dibs_error *error) {
    bson_t *const find = BCON_NEW("find", BCON_UTF8(state->name), "limit", BCON_INT32(1));
    bson_t reply = BSON_INITIALIZER;
    bson_iter_t key;
    const dibs_status status = mongo_run_command(client, MONGO_QUERY, find, &reply, error);
    state->has_documents = mongo_find_field(&reply, FIRST_RESULT("_id"), &key);
    bson_destroy(&reply);
    return status != DIBS_OK ? status : inspect_indexes(client, state, error);
}

/* Inspects an entry of listCollections. A collection dropped since then counts as empty. */
static dibs_status inspect_entry(const mongo_client *client, const bson_t *entry,
                                 collection_state *state, dibs_error *error) {
    *state = (collection_state){.name = mongo_get_string(entry, "name").data};
    const dibs_status status = parse_uuid(entry, "info.uuid", state->uuid)
                                   ? inspect_collection(client, state, error)
                                   : DIBS_OK;
    if (status == DIBS_FOREIGN) {
        state->has_documents = false;
        return DIBS_OK;
    }
    return status;
}

static collection_state describe_own_collection(const mongo_store *self) {
    collection_state state = {.name = self->names};
    memcpy(state.uuid, self->uuid, sizeof state.uuid);
    return state;
}

static dibs_status fail_incomplete(const mongo_client *client, const char *collection,
                                   dibs_error *error) {
    return FAIL(error, DIBS_CORRUPT,
                "%s: the store is incomplete: %s has no index on {expires: 1}, which a restore "
                "builds last; " RESTORE_ADVICE,
                client->label.text, collection);
}

static dibs_status validate_expiry_index(const mongo_store *self, collection_state *state,
                                         dibs_error *error) {
    const dibs_status status = inspect_indexes(&self->client, state, error);
    if (status == DIBS_OK && !state->has_expiry_index) {
        return fail_incomplete(&self->client, self->names, error);
    }
    return status;
}

/* If an archive ends before a collection begins, mongorestore still builds its indexes. */
static dibs_status validate_completeness(const mongo_store *self, dibs_error *error) {
    collection_state state = describe_own_collection(self);
    dibs_status status = validate_expiry_index(self, &state, error);
    if (status == DIBS_OK && state.is_copy) {
        status = inspect_collection(&self->client, &state, error);
    }
    if (status == DIBS_OK && state.is_copy && !state.has_documents) {
        return FAIL(
            error, DIBS_CORRUPT,
            "%s: the store is incomplete: %s was restored with no names, as from a "
            "truncated dump; restore a complete one, or if the store was empty, drop the index on "
            "expires and run createIndex({expires: 1}, {sparse: true})",
            self->client.label.text, self->names);
    }
    return status;
}

typedef struct {
    const mongo_store *self;
    dibs_error *error;
} validation_context;

static dibs_status reject_unfinished_restore(const bson_t *entry, void *argument) {
    const validation_context *const context = argument;
    const mongo_client *const client = &context->self->client;
    collection_state state;
    const dibs_status status = inspect_entry(client, entry, &state, context->error);
    if (status == DIBS_OK && state.has_documents && !state.has_expiry_index) {
        return fail_incomplete(client, state.name, context->error);
    }
    return status;
}

dibs_status mongo_validate_no_restore(const mongo_store *self, dibs_error *error) {
    return mongo_visit_name_collections(&self->client, reject_unfinished_restore,
                                        &(validation_context){self, error}, error);
}

/* Without --drop, mongorestore skips the header of another store as a duplicate, and puts its names
 * in a collection that nothing reads. Committing a new store drops all such collections, so one
 * found beside a store created in place arrived later. Beside any other store it may be what a
 * restore with --drop replaced, and is an error only if that store is empty. */
static dibs_status reject_shadowed_restore(const bson_t *entry, void *argument) {
    const validation_context *const context = argument;
    const mongo_store *const self = context->self;
    if (strcmp(mongo_get_string(entry, "name").data, self->names) == 0) {
        return DIBS_OK;
    }
    collection_state other;
    dibs_status status = inspect_entry(&self->client, entry, &other, context->error);
    if (status != DIBS_OK || !other.has_documents || other.is_created_in_place) {
        return status;
    }
    collection_state own = describe_own_collection(self);
    status = inspect_collection(&self->client, &own, context->error);
    if (status == DIBS_OK && (own.is_created_in_place || !own.has_documents)) {
        return FAIL(context->error, DIBS_CORRUPT,
                    "%s: the names in %s belong to another store, as after mongorestore without "
                    "--drop; to use them, restore the dump into an empty database; to keep this "
                    "store, drop that collection",
                    self->client.label.text, other.name);
    }
    return status;
}

/* Restoring another store with --drop replaces the header, and leaves this collection intact. */
static dibs_status validate_identity(const mongo_store *self, dibs_error *error) {
    bson_t *const find = BCON_NEW("find", HEADER_COLLECTION, "filter", OWN_HEADER_FILTER(self),
                                  "projection", BY_KEY);
    bson_t reply = BSON_INITIALIZER;
    dibs_status status = mongo_run_command(&self->client, MONGO_QUERY, find, &reply, error);
    if (status == DIBS_OK && mongo_get_string(&reply, FIRST_RESULT("_id")).size == 0) {
        status = FAIL_REPLACED(self, error);
    }
    bson_destroy(&reply);
    return status;
}

/* Sharding a collection for the first time, or refining its shard key, keeps its UUID. */
static dibs_status validate_shard_key(const mongo_store *self, dibs_error *error) {
    const namespace_name name = format_namespace(self);
    bson_t *const find =
        BCON_NEW("find", "collections", "filter", "{", "_id", BCON_UTF8(name.text), "}");
    bson_t reply = BSON_INITIALIZER;
    dibs_status status =
        mongo_run_command_in(&self->client, "config", MONGO_QUERY, find, &reply, error);
    bson_iter_t fields;
    const bool found = mongo_iterate_items(&reply, FIRST_RESULT("key"), &fields);
    while (found && status == DIBS_OK && bson_iter_next(&fields)) {
        if (strcmp(bson_iter_key(&fields), "_id") != 0) {
            status =
                FAIL(error, DIBS_UNSUPPORTED,
                     "%s: the shard key of %s has the field %s, so two shards could each grant "
                     "a name; reshard it on {_id: \"hashed\"}",
                     self->client.label.text, self->names, bson_iter_key(&fields));
        }
    }
    bson_destroy(&reply);
    return status;
}

/* A shard restarted without --shardsvr, as for maintenance, is recognizable only by its identity
 * document. The readWrite role cannot read that, and a denied query is not repeated. */
static dibs_status validate_replica_set(mongo_store *self, dibs_error *error) {
    int64_t now_ms = 0;
    dibs_status status = mongo_read_clock(&self->client, &now_ms, error);
    if (status != DIBS_OK || atomic_load(&self->is_shard_identity_denied)) {
        return status;
    }
    bson_t *const find =
        BCON_NEW("find", "system.version", "filter", "{", "_id", "shardIdentity", "}");
    bson_t reply = BSON_INITIALIZER;
    status = mongo_run_command_in(&self->client, "admin", MONGO_QUERY, find, &reply, error);
    if (mongo_is_unauthorized(&reply)) {
        atomic_store(&self->is_shard_identity_denied, true);
        status = DIBS_OK;
    } else if (status == DIBS_OK && mongo_get_string(&reply, FIRST_RESULT("_id")).size > 0) {
        status = FAIL(error, DIBS_UNSUPPORTED,
                      "%s is a shard started without --shardsvr, and may have only some of the "
                      "names; connect to mongos, or, if it has left its cluster with all the "
                      "names, delete shardIdentity from admin.system.version",
                      self->client.label.text);
    }
    bson_destroy(&reply);
    return status;
}

dibs_status mongo_validate_deployment(mongo_store *self, dibs_error *error) {
    const int64_t start_ns = clock_get_ns();
    if (start_ns < atomic_load(&self->next_validation_ns)) {
        return DIBS_OK;
    }
    RETURN_IF_ERROR(self->client.is_sharded ? validate_shard_key(self, error)
                                            : validate_replica_set(self, error));
    RETURN_IF_ERROR(validate_identity(self, error));
    RETURN_IF_ERROR(validate_completeness(self, error));
    RETURN_IF_ERROR(mongo_visit_name_collections(&self->client, reject_shadowed_restore,
                                                 &(validation_context){self, error}, error));
    atomic_store(&self->next_validation_ns, start_ns + VALIDATION_INTERVAL_NS);
    return DIBS_OK;
}

/* mongorestore --drop --preserveUUID empties the collection and keeps its UUID. It needs applyOps,
 * which mongos does not have. */
dibs_status mongo_validate_store(mongo_store *self, dibs_error *error) {
    const dibs_status status = mongo_validate_deployment(self, error);
    if (status != DIBS_OK || self->client.is_sharded) {
        return status;
    }
    collection_state state = describe_own_collection(self);
    return validate_expiry_index(self, &state, error);
}
