#include "stores/mongodb/connection.h"

#include <pthread.h>
#include <stdio.h>

#include "stores/backend.h"

DEFINE_LIBRARY(libmongoc, MONGOC_FUNCTIONS, MONGOC_SONAME)

/* Fields of commands and replies */

bool mongo_find_field(const bson_t *document, const char *path, bson_iter_t *field) {
    bson_iter_t root;
    return bson_iter_init(&root, document) && bson_iter_find_descendant(&root, path, field);
}

int64_t mongo_get_number(const bson_t *document, const char *path) {
    bson_iter_t field;
    return mongo_find_field(document, path, &field) ? bson_iter_as_int64(&field) : 0;
}

string_view mongo_get_string(const bson_t *document, const char *path) {
    bson_iter_t field;
    uint32_t size = 0;
    const char *const data =
        mongo_find_field(document, path, &field) && BSON_ITER_HOLDS_UTF8(&field)
            ? bson_iter_utf8(&field, &size)
            : "";
    return (string_view){data, size};
}

bool mongo_iterate_items(const bson_t *document, const char *path, bson_iter_t *items) {
    bson_iter_t field;
    return mongo_find_field(document, path, &field) && bson_iter_recurse(&field, items);
}

dibs_status mongo_visit_documents(const bson_t *reply, const char *path, mongo_visitor visit,
                                  void *context) {
    bson_iter_t items;
    dibs_status status = DIBS_OK;
    const bool found = mongo_iterate_items(reply, path, &items);
    while (found && status == DIBS_OK && bson_iter_next(&items)) {
        uint32_t size = 0;
        const uint8_t *data = nullptr;
        bson_t document;
        bson_iter_document(&items, &size, &data);
        if (data != nullptr && bson_init_static(&document, data, size)) {
            status = visit(&document, context);
        }
    }
    return status;
}

void mongo_append_string(bson_t *document, const char *field, string_view text) {
    bson_append_utf8(document, field, -1, text.size == 0 ? "" : text.data, (int)text.size);
}

bson_t *mongo_create_string_array(const string_view *strings, size_t count) {
    bson_t *const array = bson_new();
    for (size_t i = 0; i < count; i++) {
        char digits[16];
        const char *key = nullptr;
        bson_uint32_to_string((uint32_t)i, &key, digits, sizeof digits);
        mongo_append_string(array, key, strings[i]);
    }
    return array;
}

void mongo_begin_item(bson_t *array, size_t index, bson_t *item) {
    char digits[16];
    const char *key = nullptr;
    bson_uint32_to_string((uint32_t)index, &key, digits, sizeof digits);
    BSON_APPEND_DOCUMENT_BEGIN(array, key, item);
}

/* Errors */

constexpr uint32_t CODE_UNAUTHORIZED = 13;
constexpr uint32_t CODE_ATLAS_ERROR =
    8000; /* how a shared Atlas cluster's proxy denies a command */
constexpr uint32_t CODE_DUPLICATE_KEY = 11000;

typedef struct {
    uint32_t code;
    dibs_status status;
    const char *prefix;
} permanent_error;

/* The server errors that a retry cannot resolve. A failover can cause any other. */
static const permanent_error PERMANENT_ERRORS[] = {
    {CODE_UNAUTHORIZED, DIBS_IO_ERROR, "the user lacks a privilege: "},
    {26, DIBS_FOREIGN, STORE_REPLACED_MESSAGE ": "},  /* NamespaceNotFound */
    {73, DIBS_BAD_ARGUMENT, ""},                      /* InvalidNamespace */
    {361, DIBS_FOREIGN, STORE_REPLACED_MESSAGE ": "}, /* CollectionUUIDMismatch */
    {CODE_ATLAS_ERROR, DIBS_IO_ERROR, ""},
    {10334, DIBS_FULL, ""}, /* BSONObjectTooLarge */
};

static const permanent_error *find_permanent_error(const bson_error_t *cause) {
    for (size_t i = 0; i < COUNT_OF(PERMANENT_ERRORS); i++) {
        if (cause->domain == MONGOC_ERROR_SERVER && cause->code == PERMANENT_ERRORS[i].code) {
            return &PERMANENT_ERRORS[i];
        }
    }
    return nullptr;
}

bool mongo_is_unauthorized(const bson_t *reply) {
    const int64_t code = mongo_get_number(reply, "code");
    return code == CODE_UNAUTHORIZED || code == CODE_ATLAS_ERROR;
}

bool mongo_is_transient(const bson_error_t *cause) {
    const bool is_denied =
        cause->domain == MONGOC_ERROR_CLIENT && cause->code == MONGOC_ERROR_CLIENT_AUTHENTICATE;
    return !is_denied && find_permanent_error(cause) == nullptr;
}

dibs_status mongo_translate_error(const mongo_client *client, const bson_error_t *cause,
                                  dibs_error *error) {
    const permanent_error *const permanent = find_permanent_error(cause);
    error_format(error, "%s: %s%s", client->label.text,
                 permanent != nullptr ? permanent->prefix : "", cause->message);
    return permanent != nullptr ? permanent->status : DIBS_UNAVAILABLE;
}

/* A shard's failure is reported in writeErrors, in a reply with "ok". A transient error takes
 * precedence, since its write may have been committed. */
static dibs_status record_write_error(const bson_t *write_error, void *cause) {
    const uint32_t code = (uint32_t)mongo_get_number(write_error, "code");
    if (code == CODE_DUPLICATE_KEY) {
        return DIBS_OK;
    }
    bson_set_error(cause, MONGOC_ERROR_SERVER, code, "%s",
                   mongo_get_string(write_error, "errmsg").data);
    return mongo_is_transient(cause) ? DIBS_UNAVAILABLE : DIBS_OK;
}

static bool has_only_duplicates(const bson_t *reply, bson_error_t *cause) {
    cause->domain = 0;
    mongo_visit_documents(reply, "writeErrors", record_write_error, cause);
    return cause->domain == 0;
}

/* Commands */

static bool send_command(mongoc_client_t *connection, const char *database, mongo_mode mode,
                         const bson_t *command, const bson_t *options, bson_t *reply,
                         bson_error_t *cause) {
    bson_destroy(reply);
    if (mode != MONGO_WRITE) {
        return libmongoc.mongoc_client_command_with_opts(connection, database, command, nullptr,
                                                         options, reply, cause);
    }
    return libmongoc.mongoc_client_write_command_with_opts(connection, database, command, options,
                                                           reply, cause);
}

/* Ending the session aborts a transaction that was not committed. */
static bool send_transaction(mongoc_client_t *connection, const char *database,
                             const bson_t *command, bson_t *options, bson_t *reply,
                             bson_error_t *cause) {
    mongoc_client_session_t *const session =
        libmongoc.mongoc_client_start_session(connection, nullptr, cause);
    const bool succeeded =
        session != nullptr && libmongoc.mongoc_client_session_append(session, options, cause) &&
        libmongoc.mongoc_client_session_start_transaction(session, nullptr, cause) &&
        send_command(connection, database, MONGO_TRANSACTION, command, options, reply, cause) &&
        (bson_has_field(reply, "writeErrors") ||
         libmongoc.mongoc_client_session_commit_transaction(session, nullptr, cause));
    libmongoc.mongoc_client_session_destroy(session);
    return succeeded;
}

static bool try_command(const mongo_client *client, const char *database, mongo_mode mode,
                        const bson_t *command, int64_t timeout_ms, bson_t *reply,
                        bson_error_t *cause) {
    bson_t *const options = BCON_NEW("maxTimeMS", BCON_INT64(timeout_ms));
    if (mode == MONGO_READ) {
        BCON_APPEND(options, "readConcern", "{", "level", "linearizable", "}");
    }
    mongoc_client_t *const connection = libmongoc.mongoc_client_pool_pop(client->pool);
    const bool sent =
        mode == MONGO_TRANSACTION
            ? send_transaction(connection, database, command, options, reply, cause)
            : send_command(connection, database, mode, command, options, reply, cause);
    libmongoc.mongoc_client_pool_push(client->pool, connection);
    bson_destroy(options);
    return sent && has_only_duplicates(reply, cause);
}

/* A permanent error on one shard does not roll back the writes on the others. */
static bool may_have_written(mongo_mode mode, const bson_t *reply, const bson_error_t *cause) {
    if (mongo_is_transient(cause)) {
        return mode >= MONGO_WRITE && cause->domain != MONGOC_ERROR_SERVER_SELECTION;
    }
    return mode == MONGO_WRITE && mongo_get_number(reply, "n") > 0;
}

static dibs_status run_with_retries(const mongo_client *client, const char *database,
                                    mongo_mode mode, const bson_t *command, bson_t *reply,
                                    dibs_error *error) {
    const int64_t deadline_ms = clock_get_ns() / NS_PER_MS + client->timeout_ms;
    bson_error_t cause;
    bool is_ambiguous = false;
    int64_t remaining_ms = client->timeout_ms;
    do {
        if (try_command(client, database, mode, command, remaining_ms, reply, &cause)) {
            return DIBS_OK;
        }
        is_ambiguous |= may_have_written(mode, reply, &cause);
        clock_sleep(MONGO_RETRY_DELAY_NS);
        remaining_ms = deadline_ms - clock_get_ns() / NS_PER_MS;
    } while (remaining_ms > 0 && mongo_is_transient(&cause));
    const dibs_status status = mongo_translate_error(client, &cause, error);
    return is_ambiguous ? backend_report_unknown_outcome(error) : status;
}

dibs_status mongo_run_command_in(const mongo_client *client, const char *database, mongo_mode mode,
                                 bson_t *command, bson_t *reply, dibs_error *error) {
    bson_t discarded_reply = BSON_INITIALIZER;
    const dibs_status status = run_with_retries(client, database, mode, command,
                                                reply == nullptr ? &discarded_reply : reply, error);
    bson_destroy(&discarded_reply);
    bson_destroy(command);
    return status;
}

/* Connecting */

/* By default libmongoc logs to standard error. */
static void initialize_library(void) {
    libmongoc.mongoc_log_set_handler(nullptr, nullptr);
    libmongoc.mongoc_init();
}

/* These override the options in the URL. */
static void override_concerns(mongoc_uri_t *uri, int32_t timeout_ms) {
    mongoc_write_concern_t *const durable = libmongoc.mongoc_write_concern_new();
    libmongoc.mongoc_write_concern_set_wmajority(durable, timeout_ms);
    libmongoc.mongoc_write_concern_set_journal(durable, true);
    libmongoc.mongoc_uri_set_write_concern(uri, durable);
    libmongoc.mongoc_write_concern_destroy(durable);

    mongoc_read_prefs_t *const primary = libmongoc.mongoc_read_prefs_new(MONGOC_READ_PRIMARY);
    libmongoc.mongoc_uri_set_read_prefs_t(uri, primary);
    libmongoc.mongoc_read_prefs_destroy(primary);

    mongoc_read_concern_t *const unspecified = libmongoc.mongoc_read_concern_new();
    libmongoc.mongoc_uri_set_read_concern(uri, unspecified);
    libmongoc.mongoc_read_concern_destroy(unspecified);
}

static void override_options(mongoc_uri_t *uri, int32_t timeout_ms) {
    libmongoc.mongoc_uri_set_option_as_int32(uri, MONGOC_URI_CONNECTTIMEOUTMS, timeout_ms);
    libmongoc.mongoc_uri_set_option_as_int32(uri, MONGOC_URI_SOCKETTIMEOUTMS, timeout_ms);
    libmongoc.mongoc_uri_set_option_as_int32(uri, MONGOC_URI_SERVERSELECTIONTIMEOUTMS, timeout_ms);
    /* A visitor may call the store, which would deadlock in an exhausted pool. */
    libmongoc.mongoc_uri_set_option_as_int32(uri, MONGOC_URI_MAXPOOLSIZE, INT32_MAX);
    /* Discover the whole replica set from one member, so that a failover is followed. */
    if (!libmongoc.mongoc_uri_has_option(uri, MONGOC_URI_DIRECTCONNECTION)) {
        libmongoc.mongoc_uri_set_option_as_bool(uri, MONGOC_URI_DIRECTCONNECTION, false);
    }
}

static bool copy_database_name(mongo_client *client, const mongoc_uri_t *uri) {
    const char *const name = libmongoc.mongoc_uri_get_database(uri);
    return snprintf(client->database, sizeof client->database, "%s",
                    name == nullptr ? "dibs" : name) < (int)sizeof client->database;
}

static dibs_status create_pool(mongo_client *client, const char *location, dibs_error *error) {
    bson_error_t cause; /* the parser's message would quote the password */
    mongoc_uri_t *const uri = libmongoc.mongoc_uri_new_with_error(location, &cause);
    dibs_status status = DIBS_OK;
    if (uri == nullptr || !copy_database_name(client, uri)) {
        status = FAIL(error, DIBS_BAD_ARGUMENT,
                      "%s: not a valid MongoDB URL; check its hosts, its database, its options and "
                      "the percent-encoding of its password",
                      client->label.text);
    } else {
        override_concerns(uri, (int32_t)client->timeout_ms);
        override_options(uri, (int32_t)client->timeout_ms);
        client->pool = libmongoc.mongoc_client_pool_new_with_error(uri, &cause);
        if (client->pool == nullptr) {
            status = mongo_translate_error(client, &cause, error);
        } else {
            libmongoc.mongoc_client_pool_set_error_api(client->pool, MONGOC_ERROR_API_VERSION_2);
        }
    }
    libmongoc.mongoc_uri_destroy(uri);
    return status;
}

static bool is_router(const bson_t *hello) {
    return string_equals(mongo_get_string(hello, "msg"), string_wrap("isdbgrid"));
}

/* Returns why the server is unsupported, or nullptr. */
static const char *find_unsupported_reason(const bson_t *hello) {
    constexpr int64_t WIRE_VERSION_OF_6_0 = 17;
    if (mongo_get_number(hello, "maxWireVersion") < WIRE_VERSION_OF_6_0) {
        return "is older than MongoDB 6.0";
    }
    if (is_router(hello)) {
        return nullptr;
    }
    if (bson_has_field(hello, "configsvr")) {
        return "is a config server, which has at most some of the names; connect to mongos";
    }
    /* Only a server started with --shardsvr sends this field, which addShard reads. The commands
     * that state a server's role need privileges that readWrite does not include. */
    if (bson_has_field(hello, "isImplicitDefaultMajorityWC")) {
        return "is a shard (--shardsvr), which may have only some of the names; connect to mongos";
    }
    if (!bson_has_field(hello, "setName")) {
        return "is a standalone server, which has no transactions; start it with --replSet";
    }
    return nullptr;
}

static dibs_status run_hello(const mongo_client *client, bson_t *hello, dibs_error *error) {
    const dibs_status status =
        mongo_run_command(client, MONGO_QUERY, BCON_NEW("hello", BCON_INT32(1)), hello, error);
    const char *const reason = status == DIBS_OK ? find_unsupported_reason(hello) : nullptr;
    if (reason != nullptr) {
        return FAIL(error, DIBS_UNSUPPORTED, "%s %s", client->label.text, reason);
    }
    return status;
}

dibs_status mongo_read_clock(const mongo_client *client, int64_t *now_ms, dibs_error *error) {
    bson_t hello = BSON_INITIALIZER;
    const dibs_status status = run_hello(client, &hello, error);
    bson_iter_t time;
    *now_ms = mongo_find_field(&hello, "localTime", &time) ? bson_iter_date_time(&time) : 0;
    bson_destroy(&hello);
    return status;
}

dibs_status mongo_connect(mongo_client *client, const char *location, uint32_t timeout_ms,
                          dibs_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *client = (mongo_client){.timeout_ms = (uint32_t)size_min(timeout_ms, INT32_MAX),
                             .label = location_format_label(location)};
    dibs_status status = libmongoc_load(error);
    if (status == DIBS_OK) {
        pthread_once(&once, initialize_library);
        status = create_pool(client, location, error);
    }
    bson_t hello = BSON_INITIALIZER;
    if (status == DIBS_OK) {
        status = run_hello(client, &hello, error);
    }
    /* Checked only here: later it would be a primary that has just stepped down. */
    if (status == DIBS_OK && mongo_get_number(&hello, "secondary") != 0) {
        status = FAIL(error, DIBS_UNSUPPORTED, "%s is a secondary; leave out directConnection",
                      client->label.text);
    }
    client->is_sharded = is_router(&hello);
    bson_destroy(&hello);
    return status;
}

void mongo_disconnect(mongo_client *client) {
    if (client->pool != nullptr) {
        libmongoc.mongoc_client_pool_destroy(client->pool);
    }
}
