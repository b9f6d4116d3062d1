/* A store in a MongoDB replica set or sharded cluster has two collections:
 *
 *     dibs.store            one document: the header, the reserved list, and its version
 * (`edition`) dibs.names.IDENTITY   a document for each record, sharded on the hash of _id, the key
 *
 * 1. The header is inserted last, and names the other collection, so an unfinished store is
 * invisible.
 * 2. Only the uniqueness of _id detects a write conflict, so the shard key can have no other field.
 * 3. A write's version (`stamp`) is random, so reading it back shows whether the write committed.
 * 4. A removal writes an expired record, a tombstone. Later writes delete it (purge.c), which
 * changes no answer.
 * 5. Reads and writes pass the collection's UUID, since a dropped collection would read as empty.
 * 6. They also run between two validations, since a partly restored collection, or one shard's part
 *    of it, would read as complete. */
#ifndef STORES_MONGODB_SCHEMA_H
#define STORES_MONGODB_SCHEMA_H

#include "stores/backend.h"
#include "stores/mongodb/connection.h"

#define HEADER_COLLECTION "dibs.store"

/* The paths to the documents that a query found, and to a field of the first. */
#define FIRST_BATCH "cursor.firstBatch"
#define FIRST_RESULT(field) FIRST_BATCH ".0." field

#define FAIL_REPLACED(self, error)                                                                 \
    FAIL_AT(&(self)->client, error, DIBS_FOREIGN, STORE_REPLACED_MESSAGE)

constexpr size_t MONGO_UUID_SIZE = 16;
/* The records in one command or reply. At their maximum size they stay within the limit of 16 MiB.
 */
constexpr size_t MONGO_MAX_BATCH = 8192;

typedef struct {
    store base;
    mongo_client client;
    char names[32]; /* the name of the collection of names */
    uint8_t uuid[MONGO_UUID_SIZE];
    _Atomic int64_t next_validation_ns, next_purge_ns; /* by clock_get_ns() */
    atomic_bool is_shard_identity_denied;
} mongo_store;

/* Argument lists for BCON_NEW(). */
#define HEADER_FILTER "{", "_id", "header", "}"
#define OWN_HEADER_FILTER(self)                                                                    \
    "{", "_id", "header", "identity", BCON_INT64((int64_t)(self)->base.header.identity), "}"
#define BY_KEY "{", "_id", BCON_INT32(1), "}"
#define COLLECTION_UUID(self)                                                                      \
    "collectionUUID", BCON_BIN(BSON_SUBTYPE_UUID, (self)->uuid, sizeof(self)->uuid)

/* Records */

void mongo_append_record(bson_t *document, const store_record *record, uint64_t version);
void mongo_append_tombstone(bson_t *document, string_view key, uint64_t version, int64_t now_ms);

/* `record` points into `document`. Returns DIBS_CORRUPT for a document that dibs did not write. */
[[nodiscard]] dibs_status mongo_parse_record(const mongo_store *self, const bson_t *document,
                                             store_record *record, dibs_error *error);

/* The header */

/* Fills in `base` and `names`. */
void mongo_set_header(mongo_store *self, store_header header);

/* The same, with the header on the server. Returns DIBS_NOT_FOUND if there is none. */
[[nodiscard]] dibs_status mongo_load_header(mongo_store *self, dibs_error *error);

/* Reads the header, without the reserved list. */
[[nodiscard]] dibs_status mongo_read_header(const mongo_client *client, bson_t *reply,
                                            dibs_error *error);

/* Returns the command that inserts the header of a new store. */
bson_t *mongo_build_header_insert(const mongo_store *self, const store_definition *definition);

/* The collection of names */

/* Creates it with its index. Returns DIBS_CORRUPT or DIBS_FOREIGN if it is dropped meanwhile. */
[[nodiscard]] dibs_status mongo_create_collection(mongo_store *self, dibs_error *error);

/* Fills in `uuid`. Returns DIBS_CORRUPT if the collection does not exist. */
[[nodiscard]] dibs_status mongo_load_uuid(mongo_store *self, dibs_error *error);

/* Visits the listCollections entry of each collection of names, of any store or builder. */
dibs_status mongo_visit_name_collections(const mongo_client *client, mongo_visitor visit,
                                         void *context, dibs_error *error);

/* Returns DIBS_CORRUPT if the database has a collection of names whose restore has not finished. */
[[nodiscard]] dibs_status mongo_validate_no_restore(const mongo_store *self, dibs_error *error);

/* Returns DIBS_CORRUPT for an incomplete store, DIBS_FOREIGN for a dropped or replaced one, and
 * DIBS_UNSUPPORTED for a shard or an unsafe shard key. A success is cached for one second. */
[[nodiscard]] dibs_status mongo_validate_deployment(mongo_store *self, dibs_error *error);

/* The same, but never misses a restore in progress. Call it before accessing the names, and again
 * before reporting a write or that a key is not claimed. */
[[nodiscard]] dibs_status mongo_validate_store(mongo_store *self, dibs_error *error);

#endif
