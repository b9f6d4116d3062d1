/* Running statements on a pooled connection, with a deadline for each response.
 *
 * A session holds a connection for one operation. Its first failure is sticky: later calls do
 * nothing and return nullptr, which reads as a result with no rows, so an operation checks the
 * status once, at its end. Behind a pooler no state stays on a connection between transactions, so
 * it may assign each to another backend.
 *
 * The server has a shorter timeout than the client, so a long wait normally ends in a rollback and
 * keeps the connection. If the client's deadline passes, the pool cancels the statement. */
#ifndef STORES_POSTGRES_CONNECTION_H
#define STORES_POSTGRES_CONNECTION_H

#include "stores/backend.h"
#include "stores/postgres/pool.h"

/* Binary parameters and results. The elements of an array and the fields of a COPY row have the
 * same encoding: a size, or -1 for NULL, and then the bytes. Numbers are big-endian. */

constexpr size_t MAX_PARAMETERS = 12;

/* The OIDs in pg_type. */
typedef enum : uint32_t {
    TYPE_BYTEA = 17,
    TYPE_BIGINT = 20
} wire_type;

/* The columns of dibs.names. */
typedef enum : uint8_t {
    FIELD_KEY,
    FIELD_SPELLING,
    FIELD_OWNER,
    FIELD_SINCE,
    FIELD_HELD_UNTIL,
    FIELD_COOLING_UNTIL,
    FIELD_RENAMED_FROM,
    FIELD_VERSION,
    FIELD_COUNT
} record_field;

/* The parameters of a statement, or the rows of a COPY. Zeroed, it is empty. */
typedef struct {
    buffer bytes;
    size_t offsets[MAX_PARAMETERS];
    int count;
    bool out_of_memory; /* checked when it is sent */
} wire_message;

/* Each adds a parameter. The elements of an array follow it. */
void wire_add_number(wire_message *message, uint64_t number);
void wire_add_array(wire_message *message, wire_type type, size_t count);
void wire_add_strings(wire_message *message, const string_view *strings, size_t count);

/* Each appends an array element, which is NULL for 0 or an empty string. */
void wire_append_number(wire_message *message, uint64_t number);
void wire_append_field(wire_message *message, const store_record *record, record_field field);

void wire_append_copy_header(wire_message *message);
void wire_append_copy_row(wire_message *message, const store_record *record);
void wire_append_copy_trailer(wire_message *message);

/* NULL reads as empty, or as 0. */
string_view wire_read_string(const PGresult *result, int row, int column);
uint64_t wire_read_number(const PGresult *result, int row, int column);

/* Reads the first FIELD_COUNT columns. Returns false if a field exceeds its maximum size. */
[[nodiscard]] bool wire_read_record(const PGresult *result, int row, store_record *record);

/* Sessions */

/* The revision of functions.sql. dibs.vouch() has the same number. */
constexpr uint64_t FUNCTIONS_REVISION = 1;

/* What the server's error says about the schema. postgres_recover_schema() acts on it. */
typedef enum : uint8_t {
    SCHEMA_NO_ERROR,
    SCHEMA_OBJECT_MISSING,
    SCHEMA_IDENTITY_REJECTED
} schema_error;

typedef struct {
    connection_pool *pool;
    pooled_connection connection;
    PGresult *result;
    dibs_status status;
    dibs_error *error;
    int64_t deadline_ns;
    size_t completed_count; /* statements that succeeded since the last send */
    schema_error schema_error;
    bool holds_slot;
    bool is_scan;
    bool has_no_deadline; /* waits for as long as the server's machine is reachable */
    bool awaits_response;
    bool is_broken;       /* nothing more can be sent or received */
    bool is_suspect;      /* the server's error may not recur on a new connection */
    bool is_rolled_back;  /* the failure is the server's report that it aborted the transaction */
    bool is_unreplicated; /* a commit stopped waiting for its standby */
    bool has_upgraded;
} postgres_session;

/* `self` must not move until session_end(). */
void session_begin(postgres_session *self, connection_pool *pool, dibs_error *error);

/* For a session that keeps its connection while a visitor runs, or that reads every record. */
void session_begin_scan(postgres_session *self, connection_pool *pool, dibs_error *error);

/* Rolls back an open transaction, and releases the connection. The last result stays valid. */
void session_release(postgres_session *self);

/* Releases the connection, and returns the session's status. */
dibs_status session_end(postgres_session *self);

static inline bool session_is_ok(const postgres_session *self) {
    return self->status == DIBS_OK;
}

/* Does nothing after an earlier failure. */
void session_fail(postgres_session *self, dibs_status status, const char *message);

/* Rolls back, and clears the failure. Returns false, and stays failed, if the connection is broken.
 */
[[nodiscard]] bool session_reset(postgres_session *self);

/* The `identity` argument of the store's functions. */
static inline uint64_t session_get_identity(const postgres_session *self) {
    return self->pool->identity ^ FUNCTIONS_REVISION;
}

/* The result is valid until the session receives the next. Frees `parameters`, which may be
 * nullptr. Outside a transaction, the statement runs under the pool's statement_timeout. */
const PGresult *session_query(postgres_session *self, const char *sql, wire_message *parameters);

/* The two steps of session_query() in a transaction, for working while the server does. */
void session_send(postgres_session *self, const char *sql, wire_message *parameters);
const PGresult *session_receive(postgres_session *self);

/* Runs several statements, and ignores their rows. */
void session_run_script(postgres_session *self, const char *script);

/* Begins a transaction with `mode` in which the server limits only waits for locks. `prelude` runs
 * before the transaction's snapshot is taken. */
void session_begin_long_transaction(postgres_session *self, const char *mode, const char *prelude);

/* In an open transaction, fails now if session_commit() would reject the server's settings. */
void session_check_durability(postgres_session *self);

/* Runs a statement and commits durably, all in one round trip. It begins a transaction unless one
 * is open. It can fail with DIBS_OUTCOME_UNKNOWN. */
const PGresult *session_commit(postgres_session *self, const char *sql, wire_message *parameters);

/* Sends rows of a COPY that has begun, and empties `rows`. */
void session_send_copy_rows(postgres_session *self, wire_message *rows);
void session_end_copy(postgres_session *self);

#endif
