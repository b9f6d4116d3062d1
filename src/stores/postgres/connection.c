#include "stores/postgres/connection.h"

#include <endian.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"

constexpr int BINARY_FORMAT = 1;
constexpr uint32_t NULL_SIZE = UINT32_MAX;

/* Binary parameters and results */

static ALWAYS_INLINE void append_bytes(wire_message *message, const void *data, size_t size) {
    buffer *const bytes = &message->bytes;
    if (LIKELY(buffer_reserve(bytes, size))) {
        memcpy(bytes->data + bytes->size, data, size);
        bytes->size += size;
    } else {
        message->out_of_memory = true;
    }
}

static ALWAYS_INLINE void append_uint16(wire_message *message, uint16_t value) {
    append_bytes(message, &(uint16_t){htobe16(value)}, sizeof value);
}

static ALWAYS_INLINE void append_uint32(wire_message *message, uint32_t value) {
    append_bytes(message, &(uint32_t){htobe32(value)}, sizeof value);
}

static ALWAYS_INLINE void append_uint64(wire_message *message, uint64_t value) {
    append_bytes(message, &(uint64_t){htobe64(value)}, sizeof value);
}

static void append_string(wire_message *message, string_view string) {
    append_uint32(message, string.size == 0 ? NULL_SIZE : (uint32_t)string.size);
    if (string.size > 0) {
        append_bytes(message, string.data, string.size);
    }
}

void wire_append_number(wire_message *message, uint64_t number) {
    append_uint32(message, number == 0 ? NULL_SIZE : (uint32_t)sizeof number);
    if (number != 0) {
        append_uint64(message, number);
    }
}

void wire_append_field(wire_message *message, const store_record *record, record_field field) {
    const uint64_t numbers[FIELD_COUNT] = {
        [FIELD_SINCE] = (uint64_t)record->since_ms,
        [FIELD_HELD_UNTIL] = (uint64_t)record->held_until_ms,
        [FIELD_COOLING_UNTIL] = (uint64_t)record->cooling_until_ms,
        [FIELD_RENAMED_FROM] = record->renamed_from,
        [FIELD_VERSION] = record->version,
    };
    if (field == FIELD_KEY) {
        append_string(message, record->key);
    } else if (field == FIELD_SPELLING) {
        append_string(message, record_get_stored_spelling(record));
    } else if (field == FIELD_OWNER) {
        append_string(message, record->owner);
    } else {
        wire_append_number(message, numbers[field]);
    }
}

void wire_add_number(wire_message *message, uint64_t number) {
    message->offsets[message->count++] = message->bytes.size;
    append_uint64(message, number);
}

void wire_add_array(wire_message *message, wire_type type, size_t count) {
    message->offsets[message->count++] = message->bytes.size;
    append_uint32(message, 1); /* dimensions */
    append_uint32(message, 1); /* has NULL elements */
    append_uint32(message, type);
    append_uint32(message, (uint32_t)count);
    append_uint32(message, 1); /* lower bound */
}

void wire_add_strings(wire_message *message, const string_view *strings, size_t count) {
    wire_add_array(message, TYPE_BYTEA, count);
    for (size_t i = 0; i < count; i++) {
        append_string(message, strings[i]);
    }
}

void wire_append_copy_header(wire_message *message) {
    static const char SIGNATURE[] = "PGCOPY\n\377\r\n";
    append_bytes(message, SIGNATURE, sizeof SIGNATURE);
    append_uint64(message, 0); /* no flags, and no extension */
}

void wire_append_copy_row(wire_message *message, const store_record *record) {
    append_uint16(message, FIELD_VERSION);
    for (record_field field = FIELD_KEY; field < FIELD_VERSION; field++) {
        wire_append_field(message, record, field);
    }
}

void wire_append_copy_trailer(wire_message *message) {
    append_uint16(message, UINT16_MAX);
}

string_view wire_read_string(const PGresult *result, int row, int column) {
    return (string_view){libpq.PQgetvalue(result, row, column),
                         (size_t)libpq.PQgetlength(result, row, column)};
}

uint64_t wire_read_number(const PGresult *result, int row, int column) {
    const string_view bytes = wire_read_string(result, row, column);
    return bytes.size == sizeof(uint64_t) ? be64toh(load64(bytes.data)) : 0;
}

bool wire_read_record(const PGresult *result, int row, store_record *record) {
    *record = (store_record){
        .key = wire_read_string(result, row, FIELD_KEY),
        .spelling = wire_read_string(result, row, FIELD_SPELLING),
        .owner = wire_read_string(result, row, FIELD_OWNER),
        .since_ms = (int64_t)wire_read_number(result, row, FIELD_SINCE),
        .held_until_ms = (int64_t)wire_read_number(result, row, FIELD_HELD_UNTIL),
        .cooling_until_ms = (int64_t)wire_read_number(result, row, FIELD_COOLING_UNTIL),
        .renamed_from = wire_read_number(result, row, FIELD_RENAMED_FROM),
        .version = wire_read_number(result, row, FIELD_VERSION),
    };
    return record_fill_defaults(record);
}

/* Failures */

void session_fail(postgres_session *self, dibs_status status, const char *message) {
    if (session_is_ok(self)) {
        self->status = FAIL(self->error, status, "%s: %.*s", self->pool->url.label.text,
                            (int)strcspn(message, "\n"), message);
    }
}

/* For a message that may come from a login, as when a pooler connects to its server. */
static void fail_redacted(postgres_session *self, const char *message) {
    char redacted[512];
    url_redact_user(&self->pool->url, message, redacted, sizeof redacted);
    session_fail(self, DIBS_UNAVAILABLE, redacted);
}

static void fail_on_timeout(postgres_session *self, const char *problem) {
    char message[128];
    snprintf(message, sizeof message, "%s within timeout_ms=%" PRIu32, problem,
             self->pool->timeout_ms);
    session_fail(self, DIBS_UNAVAILABLE, message);
    self->is_broken = true;
}

/* `succeeded` is the result of a libpq call. */
static void require_success(postgres_session *self, bool succeeded) {
    if (!succeeded) {
        fail_redacted(self, libpq.PQerrorMessage(self->connection.handle));
        self->is_broken = true;
    }
}

static bool has_prefix(const char *text, const char *prefix) {
    return text != nullptr && string_starts_with(string_wrap(text), prefix);
}

static void fail_with_result(postgres_session *self, const PGresult *result) {
    static const char FOREIGN_MESSAGE[] = "the schema dibs holds something other than a store";
    static const struct {
        const char *state;
        dibs_status status;
        schema_error schema_error;
        const char *message; /* nullptr for the server's own */
    } ERROR_MAPPINGS[] = {
        {"3F000", DIBS_UNAVAILABLE, SCHEMA_OBJECT_MISSING, nullptr},
        {"42P01", DIBS_UNAVAILABLE, SCHEMA_OBJECT_MISSING, nullptr},
        {"42883", DIBS_UNAVAILABLE, SCHEMA_OBJECT_MISSING, nullptr},
        {"42703", DIBS_FOREIGN, SCHEMA_NO_ERROR, FOREIGN_MESSAGE},
        {"42P07", DIBS_FOREIGN, SCHEMA_NO_ERROR, FOREIGN_MESSAGE},
        {"DB001", DIBS_FOREIGN, SCHEMA_IDENTITY_REJECTED, nullptr},
        {"DB002", DIBS_EXISTS, SCHEMA_NO_ERROR, nullptr},
        {"DB003", DIBS_UNAVAILABLE, SCHEMA_NO_ERROR, nullptr}, /* incomplete */
        {"DB004", DIBS_UNAVAILABLE, SCHEMA_NO_ERROR, nullptr}, /* not durable */
        {"40P01", DIBS_UNAVAILABLE, SCHEMA_NO_ERROR, nullptr}, /* deadlock with a restore */
        {"42501", DIBS_UNAVAILABLE, SCHEMA_NO_ERROR, nullptr}, /* insufficient privilege */
        {"55P03", DIBS_UNAVAILABLE, SCHEMA_NO_ERROR, nullptr}, /* lock_timeout */
        {"57014", DIBS_UNAVAILABLE, SCHEMA_NO_ERROR, nullptr}, /* statement_timeout */
        {"53100", DIBS_IO_ERROR, SCHEMA_NO_ERROR, nullptr},
        {"58", DIBS_IO_ERROR, SCHEMA_NO_ERROR, nullptr},
        {"XX001", DIBS_CORRUPT, SCHEMA_NO_ERROR, nullptr},
        {"XX002", DIBS_CORRUPT, SCHEMA_NO_ERROR, nullptr},
    };
    const char *const state = libpq.PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *const message = libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (state == nullptr || message == nullptr) {
        require_success(self, false);
    }
    if (state == nullptr || message == nullptr || !session_is_ok(self)) {
        return;
    }
    /* Class 08 is how a pooler reports a lost server connection. */
    self->is_rolled_back =
        has_prefix(libpq.PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED), "ERROR") &&
        !has_prefix(state, "08");
    for (size_t i = 0; i < COUNT_OF(ERROR_MAPPINGS); i++) {
        if (has_prefix(state, ERROR_MAPPINGS[i].state)) {
            session_fail(self, ERROR_MAPPINGS[i].status,
                         ERROR_MAPPINGS[i].message != nullptr ? ERROR_MAPPINGS[i].message
                                                              : message);
            self->schema_error = ERROR_MAPPINGS[i].schema_error;
            return;
        }
    }
    self->is_suspect = true;
    if (self->is_rolled_back) {
        session_fail(self, DIBS_UNAVAILABLE, message);
    } else {
        fail_redacted(self, message);
    }
}

/* libpq's default receiver prints notices. The warning about a standby has no SQLSTATE of its own
 * and its text is localized, so it is identified by its source function. */
static void receive_notice(void *context, const PGresult *notice) {
    if (context != nullptr &&
        has_prefix(libpq.PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION), "SyncRepWait")) {
        ((postgres_session *)context)->is_unreplicated = true;
    }
}

/* Waiting for a response. It continues after a failure, until the connection is ready again or
 * broken. */

static void reset_deadline(postgres_session *self) {
    self->deadline_ns = clock_get_ns() + (int64_t)self->pool->timeout_ms * NS_PER_MS;
}

static void wait_and_read(postgres_session *self, short events) {
    struct pollfd socket = {.fd = libpq.PQsocket(self->connection.handle), .events = events};
    require_success(self, socket.fd >= 0);
    while (!self->is_broken) {
        const int64_t remaining_ns = self->deadline_ns - clock_get_ns();
        const struct timespec timeout = clock_make_timespec(remaining_ns);
        if (remaining_ns <= 0 && !self->has_no_deadline) {
            fail_on_timeout(self, "the server did not respond");
        } else if (ppoll(&socket, 1, self->has_no_deadline ? nullptr : &timeout, nullptr) > 0) {
            require_success(self, libpq.PQconsumeInput(self->connection.handle));
            return;
        }
    }
}

/* Also reads, because a server whose output buffer is full stops reading. */
static void flush_output(postgres_session *self) {
    reset_deadline(self);
    for (int flush_result = 0;
         !self->is_broken && (flush_result = libpq.PQflush(self->connection.handle)) != 0;) {
        require_success(self, flush_result > 0);
        wait_and_read(self, POLLIN | POLLOUT);
    }
}

/* `is_queued` is the result of the libpq call that completed the request. */
static void send_request(postgres_session *self, bool is_queued) {
    require_success(self, is_queued);
    self->awaits_response = is_queued;
    self->completed_count = 0;
    flush_output(self);
}

static void handle_result(postgres_session *self, PGresult *result) {
    const ExecStatusType kind = libpq.PQresultStatus(result);
    self->completed_count += kind == PGRES_TUPLES_OK || kind == PGRES_COMMAND_OK;
    if (kind == PGRES_TUPLES_OK) {
        libpq.PQclear(self->result);
        self->result = result;
        return;
    }
    if (kind == PGRES_FATAL_ERROR || kind == PGRES_BAD_RESPONSE) {
        fail_with_result(self, result);
    }
    libpq.PQclear(result);
}

const PGresult *session_receive(postgres_session *self) {
    PGconn *const handle = self->connection.handle;
    reset_deadline(self);
    while (self->awaits_response && !self->is_broken) {
        if (libpq.PQisBusy(handle)) {
            wait_and_read(self, POLLIN);
            continue;
        }
        PGresult *const result = libpq.PQgetResult(handle);
        self->awaits_response = !is_last_result(handle, result);
        if (result != nullptr) {
            handle_result(self, result);
        } else {
            require_success(self, libpq.PQstatus(handle) == CONNECTION_OK);
        }
    }
    if (!self->is_broken && libpq.PQpipelineStatus(handle) != PQ_PIPELINE_OFF) {
        require_success(self, libpq.PQexitPipelineMode(handle));
    }
    return session_is_ok(self) ? self->result : nullptr;
}

/* Beginning and ending */

static void acquire_connection(postgres_session *self) {
    reset_deadline(self);
    self->holds_slot =
        pool_acquire(self->pool, self->is_scan, self->deadline_ns, &self->connection);
    if (!self->holds_slot) {
        fail_on_timeout(self, "no connection of the pool became available");
    } else if (self->connection.handle == nullptr) {
        self->status = pool_connect(self->pool, self->deadline_ns, &self->connection, self->error);
        self->is_broken = !session_is_ok(self);
    }
    libpq.PQsetNoticeReceiver(self->connection.handle, receive_notice, self);
}

void session_begin(postgres_session *self, connection_pool *pool, dibs_error *error) {
    *self = (postgres_session){.pool = pool, .error = error};
    acquire_connection(self);
}

void session_begin_scan(postgres_session *self, connection_pool *pool, dibs_error *error) {
    *self = (postgres_session){.pool = pool, .error = error, .is_scan = true};
    acquire_connection(self);
}

/* Returns true if the connection is ready for a new transaction. */
static bool roll_back(postgres_session *self) {
    PGconn *const handle = self->connection.handle;
    self->has_no_deadline = false;
    if (self->awaits_response) {
        session_receive(self);
    }
    const PGTransactionStatusType state = libpq.PQtransactionStatus(handle);
    if (!self->is_broken && (state == PQTRANS_INTRANS || state == PQTRANS_INERROR)) {
        send_request(self, libpq.PQsendQuery(handle, "ROLLBACK"));
        session_receive(self);
    }
    return !self->is_broken && libpq.PQtransactionStatus(handle) == PQTRANS_IDLE;
}

bool session_reset(postgres_session *self) {
    self->schema_error = SCHEMA_NO_ERROR;
    if (roll_back(self)) {
        self->status = DIBS_OK;
        self->is_rolled_back = false;
    }
    return session_is_ok(self);
}

void session_release(postgres_session *self) {
    if (!self->holds_slot) {
        return;
    }
    const bool is_reusable = roll_back(self) && !self->is_suspect;
    libpq.PQsetNoticeReceiver(self->connection.handle, receive_notice, nullptr);
    if (!is_reusable && self->connection.handle != nullptr) {
        pool_retire(self->pool, self->connection, self->awaits_response);
    }
    pool_release(self->pool, self->is_scan, is_reusable ? self->connection : (pooled_connection){});
    self->connection = (pooled_connection){};
    self->holds_slot = false;
}

dibs_status session_end(postgres_session *self) {
    session_release(self);
    libpq.PQclear(self->result);
    return self->status;
}

/* Statements */

/* Marks the connection as broken, because the failure can interrupt a pipeline or a COPY. */
static void require_memory(postgres_session *self, const wire_message *message) {
    if (message->out_of_memory && session_is_ok(self)) {
        self->status = FAIL_NO_MEMORY(self->error);
        self->is_broken = true;
    }
}

static void queue_statement(postgres_session *self, const char *sql, wire_message *parameters) {
    wire_message empty = {};
    wire_message *const message = parameters != nullptr ? parameters : &empty;
    require_memory(self, message);
    if (session_is_ok(self)) {
        const char *values[MAX_PARAMETERS];
        int sizes[MAX_PARAMETERS];
        int formats[MAX_PARAMETERS];
        for (int i = 0; i < message->count; i++) {
            const size_t end =
                i + 1 < message->count ? message->offsets[i + 1] : message->bytes.size;
            values[i] = message->bytes.data + message->offsets[i];
            sizes[i] = (int)(end - message->offsets[i]);
            formats[i] = BINARY_FORMAT;
        }
        require_success(self,
                        libpq.PQsendQueryParams(self->connection.handle, sql, message->count,
                                                nullptr, values, sizes, formats, BINARY_FORMAT));
    }
    buffer_free(&message->bytes);
}

static bool is_in_transaction(const postgres_session *self) {
    return libpq.PQtransactionStatus(self->connection.handle) == PQTRANS_INTRANS;
}

static void begin_pipeline(postgres_session *self) {
    if (session_is_ok(self)) {
        require_success(self, libpq.PQenterPipelineMode(self->connection.handle));
    }
}

static const PGresult *run_pipeline(postgres_session *self) {
    if (session_is_ok(self)) {
        send_request(self, libpq.PQpipelineSync(self->connection.handle));
    }
    return session_receive(self);
}

void session_send(postgres_session *self, const char *sql, wire_message *parameters) {
    queue_statement(self, sql, parameters);
    if (session_is_ok(self)) {
        send_request(self, true);
    }
}

/* A pipeline is one implicit transaction, so the setting lasts until its end. */
const PGresult *session_query(postgres_session *self, const char *sql, wire_message *parameters) {
    if (self->connection.has_statement_timeout || is_in_transaction(self)) {
        session_send(self, sql, parameters);
        return session_receive(self);
    }
    char set_timeout[80];
    snprintf(set_timeout, sizeof set_timeout,
             "SELECT set_config('statement_timeout', '%" PRIu32 "', true)",
             pool_get_server_timeout_ms(self->pool));
    begin_pipeline(self);
    queue_statement(self, set_timeout, nullptr);
    queue_statement(self, sql, parameters);
    return run_pipeline(self);
}

void session_run_script(postgres_session *self, const char *script) {
    if (session_is_ok(self)) {
        send_request(self, libpq.PQsendQuery(self->connection.handle, script));
        session_receive(self);
    }
}

/* statement_timeout would also run while a slow visitor keeps the server from sending a batch.
 * transaction_timeout exists from PostgreSQL 17. */
void session_begin_long_transaction(postgres_session *self, const char *mode, const char *prelude) {
    char script[1024];
    snprintf(script, sizeof script,
             "BEGIN ISOLATION LEVEL %s; SET LOCAL lock_timeout = %" PRIu32 ";"
             "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;"
             "%s; SELECT set_config('transaction_timeout', '0', true)"
             " WHERE current_setting('transaction_timeout', true) IS NOT NULL",
             mode, pool_get_server_timeout_ms(self->pool), prelude);
    session_run_script(self, script);
}

/* The WHERE clause sets dibs.durability before the function reads it. */
static void queue_prepare_commit(postgres_session *self) {
    const postgres_url *const url = &self->pool->url;
    const char *const required = url->host_count > 1 ? "standby" : "fsync";
    char sql[160];
    snprintf(sql, sizeof sql,
             "SELECT dibs.prepare_commit($1, $2)"
             " WHERE set_config('dibs.durability', '%s', true) IS NOT NULL",
             url->checks_durability ? required : "none");
    wire_message parameters = {};
    wire_add_number(&parameters, session_get_identity(self));
    wire_add_number(&parameters, pool_get_server_timeout_ms(self->pool));
    queue_statement(self, sql, &parameters);
}

void session_check_durability(postgres_session *self) {
    begin_pipeline(self);
    queue_prepare_commit(self);
    run_pipeline(self);
}

/* The server's default isolation could make writes fail needlessly. An error in response to COMMIT
 * is not trusted to mean a rollback, since a timeout can fire just as the commit completes. */
const PGresult *session_commit(postgres_session *self, const char *sql, wire_message *parameters) {
    size_t statement_count = 2; /* before COMMIT */
    const bool has_begun = is_in_transaction(self);
    begin_pipeline(self);
    if (!has_begun) {
        queue_statement(self, "BEGIN ISOLATION LEVEL READ COMMITTED", nullptr);
        statement_count++;
    }
    if (!has_begun && !self->connection.has_statement_timeout) {
        char set_timeout[64];
        snprintf(set_timeout, sizeof set_timeout, "SET LOCAL statement_timeout = %" PRIu32,
                 pool_get_server_timeout_ms(self->pool));
        queue_statement(self, set_timeout, nullptr);
        statement_count++;
    }
    queue_prepare_commit(self);
    queue_statement(self, sql, parameters);
    if (!session_is_ok(self)) {
        return nullptr;
    }
    queue_statement(self, "COMMIT", nullptr);
    run_pipeline(self);
    if (self->is_unreplicated) {
        session_fail(self, DIBS_UNAVAILABLE,
                     "the commit stopped waiting for its synchronous standby");
    }
    if (!session_is_ok(self) &&
        !(self->is_rolled_back && self->completed_count < statement_count)) {
        self->status = backend_report_unknown_outcome(self->error);
        self->schema_error = SCHEMA_NO_ERROR;
    }
    return session_is_ok(self) ? self->result : nullptr;
}

void session_send_copy_rows(postgres_session *self, wire_message *rows) {
    require_memory(self, rows);
    if (session_is_ok(self)) {
        require_success(self, libpq.PQputCopyData(self->connection.handle, rows->bytes.data,
                                                  (int)rows->bytes.size) == 1);
        flush_output(self);
    }
    rows->bytes.size = 0;
}

void session_end_copy(postgres_session *self) {
    if (session_is_ok(self)) {
        send_request(self, libpq.PQputCopyEnd(self->connection.handle, nullptr) == 1);
        session_receive(self);
    }
}
