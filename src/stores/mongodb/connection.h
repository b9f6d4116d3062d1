/* The connection pool of libmongoc, which is loaded on first use, and commands that are retried
 * until a deadline. */
#ifndef STORES_MONGODB_CONNECTION_H
#define STORES_MONGODB_CONNECTION_H

#include <mongoc/mongoc.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/library.h"
#include "base/string_view.h"
#include "stores/store.h"

/* clang-format off */
#define MONGOC_FUNCTIONS(X)                                                                        \
    X(mongoc_init) X(mongoc_log_set_handler)                                                       \
    X(mongoc_uri_new_with_error) X(mongoc_uri_destroy) X(mongoc_uri_get_database)                  \
    X(mongoc_uri_has_option)                                                                       \
    X(mongoc_uri_set_option_as_bool) X(mongoc_uri_set_option_as_int32)                             \
    X(mongoc_uri_set_read_concern) X(mongoc_uri_set_read_prefs_t) X(mongoc_uri_set_write_concern)  \
    X(mongoc_read_concern_new) X(mongoc_read_concern_destroy)                                      \
    X(mongoc_read_prefs_new) X(mongoc_read_prefs_destroy)                                          \
    X(mongoc_write_concern_new) X(mongoc_write_concern_destroy)                                    \
    X(mongoc_write_concern_set_wmajority) X(mongoc_write_concern_set_journal)                      \
    X(mongoc_client_pool_new_with_error) X(mongoc_client_pool_set_error_api)                       \
    X(mongoc_client_pool_pop) X(mongoc_client_pool_push) X(mongoc_client_pool_destroy)             \
    X(mongoc_client_command_with_opts) X(mongoc_client_write_command_with_opts)                    \
    X(mongoc_client_start_session) X(mongoc_client_session_append)                                 \
    X(mongoc_client_session_start_transaction) X(mongoc_client_session_commit_transaction)         \
    X(mongoc_client_session_destroy) X(mongoc_session_opts_new)                                    \
    X(mongoc_session_opts_set_snapshot) X(mongoc_session_opts_destroy)                             \
    X(mongoc_client_get_collection) X(mongoc_collection_find_with_opts)                            \
    X(mongoc_collection_destroy) X(mongoc_cursor_next) X(mongoc_cursor_error)                      \
    X(mongoc_cursor_destroy)
/* clang-format on */

DECLARE_LIBRARY(libmongoc, MONGOC_FUNCTIONS);

/* Fields of commands and replies */

/* `path` is dotted. For a missing field these return false, 0 or an empty string. */
bool mongo_find_field(const bson_t *document, const char *path, bson_iter_t *field);
int64_t mongo_get_number(const bson_t *document, const char *path);
string_view mongo_get_string(const bson_t *document, const char *path);

/* Positions `items` before the first element of an array or document. */
bool mongo_iterate_items(const bson_t *document, const char *path, bson_iter_t *items);

typedef dibs_status (*mongo_visitor)(const bson_t *document, void *context);

/* Visits the documents of the array at a dotted path, if there is one. */
dibs_status mongo_visit_documents(const bson_t *reply, const char *path, mongo_visitor visit,
                                  void *context);

void mongo_append_string(bson_t *document, const char *field, string_view text);

/* The caller frees the array. */
bson_t *mongo_create_string_array(const string_view *strings, size_t count);

/* Begins a document as element `index`, the next one, of `array`. */
void mongo_begin_item(bson_t *array, size_t index, bson_t *item);

/* Commands */

#define STORE_REPLACED_MESSAGE                                                                     \
    "the store was removed or replaced: its database or a collection was dropped, restored or "    \
    "resharded since it was opened; restore it if necessary, then restart dibs"

/* As FAIL(), with the server's location before the message. */
#define FAIL_AT(client, error, status, format, ...)                                                \
    FAIL(error, status, "%s: " format, (client)->label.text __VA_OPT__(, ) __VA_ARGS__)

constexpr int64_t MONGO_RETRY_DELAY_NS = 20LL * NS_PER_MS;

typedef struct {
    mongoc_client_pool_t *pool;
    uint32_t timeout_ms;
    bool is_sharded;
    char database[64];
    location_label label;
} mongo_client;

typedef enum : uint8_t {
    /* The default read concern: for metadata, and for reads that may be stale. */
    MONGO_QUERY,
    /* Linearizable. A majority read would let a deposed primary answer from before a write that its
     * successor has acknowledged, and would not wait for a transaction that is acknowledged but
     * still being applied on some shard. */
    MONGO_READ,
    /* Journaled on a majority. It may be sent twice, so it must be idempotent. */
    MONGO_WRITE,
    /* As MONGO_WRITE, but any write error rolls back the whole command. */
    MONGO_TRANSACTION,
} mongo_mode;

/* Call mongo_disconnect() afterwards, even on failure. Returns DIBS_UNSUPPORTED for a server that
 * is too old, standalone, a secondary, a shard or a config server. */
[[nodiscard]] dibs_status mongo_connect(mongo_client *client, const char *location,
                                        uint32_t timeout_ms, dibs_error *error);
void mongo_disconnect(mongo_client *client);

/* Frees `command`, and replaces `reply`, which is initialized or nullptr. A duplicate key is not a
 * failure, and stays in the reply's writeErrors. */
dibs_status mongo_run_command_in(const mongo_client *client, const char *database, mongo_mode mode,
                                 bson_t *command, bson_t *reply, dibs_error *error);

static inline dibs_status mongo_run_command(const mongo_client *client, mongo_mode mode,
                                            bson_t *command, bson_t *reply, dibs_error *error) {
    return mongo_run_command_in(client, client->database, mode, command, reply, error);
}

/* Reads the server's clock. Returns DIBS_UNSUPPORTED if the server no longer meets the conditions
 * of mongo_connect(), as when a replica set has become a shard. */
[[nodiscard]] dibs_status mongo_read_clock(const mongo_client *client, int64_t *now_ms,
                                           dibs_error *error);

/* Returns true if `reply` reports a missing privilege. */
bool mongo_is_unauthorized(const bson_t *reply);

/* Returns true if a failover can cause the error, so that a retry may succeed. */
bool mongo_is_transient(const bson_error_t *cause);

/* Returns the status for an error of libmongoc, and fills in `error`. */
[[nodiscard]] dibs_status mongo_translate_error(const mongo_client *client,
                                                const bson_error_t *cause, dibs_error *error);

#endif
