/* One SQLite connection, used by one thread at a time.
 *
 * An operation runs from connection_start() to connection_finish(). The first failure is kept in
 * `status` and turns later calls into no-ops, so a sequence of statements is checked once, at its
 * end. */
#ifndef STORES_SQLITE_CONNECTION_H
#define STORES_SQLITE_CONNECTION_H

#include <limits.h>
#include <sqlite3.h>

#include "base/string_view.h"

static constexpr size_t MAX_CACHED_STATEMENTS = 48;
/* The longest sleep between attempts to get the write lock. */
static constexpr int64_t BUSY_POLL_INTERVAL_NS = 500000;

typedef struct sqlite_connection {
    sqlite3 *database;
    const char *name; /* for messages; borrowed */
    dibs_status status;
    dibs_error *error;
    int64_t deadline_ns;
    size_t cached_count;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } cache[MAX_CACHED_STATEMENTS];

    /* Used by readers only. */
    struct sqlite_connection *next_idle;
    uint64_t lookup_version;   /* the commit version that `lookup_count` refers to */
    uint64_t identity_version; /* the commit version of the last identity check */
    size_t lookup_count;
    bool is_mapped;
} sqlite_connection;

typedef struct {
    char text[PATH_MAX + sizeof "-journal"];
} journal_path;

/* Returns `database_path` followed by `suffix`, such as "-wal". */
journal_path sqlite_format_journal_path(const char *database_path, const char *suffix);

/* Opens an existing file. `path` is absolute or a file: URI, because SQLite interprets other
 * paths specially. */
[[nodiscard]] dibs_status connection_open(sqlite_connection **out, const char *path,
                                          const char *name, dibs_error *error);

/* Accepts nullptr. */
void connection_close(sqlite_connection *connection);

/* Statements wait for a busy database until clock_get_ns() reaches `deadline_ns`. */
void connection_start(sqlite_connection *connection, int64_t deadline_ns, dibs_error *error);

/* Rolls back any open transaction, and returns the first failure. */
dibs_status connection_finish(sqlite_connection *connection);

static inline bool connection_is_ok(const sqlite_connection *connection) {
    return connection->status == DIBS_OK;
}

/* Records the SQLite result `code` as the connection's failure, unless it is a success. */
void connection_check(sqlite_connection *connection, int code);

/* The same for the result code of a method of connection_get_file(). */
void connection_check_file(sqlite_connection *connection, int code);

/* Records a failure that dibs detected. `message` is prefixed with the store's name. */
void connection_fail(sqlite_connection *connection, dibs_status status, const char *message);

/* Returns SQLite's handle of the database file, which the connection owns. */
sqlite3_file *connection_get_file(sqlite_connection *connection);

/* Returns the store's clock, in milliseconds since 1970. */
int64_t connection_get_time_ms(sqlite_connection *connection);

/* Runs statements without caching them. */
void sql_run_script(sqlite_connection *connection, const char *sql);

/* Returns a statement that the caller finalizes, or nullptr after a failure. */
sqlite3_stmt *sql_prepare(sqlite_connection *connection, const char *sql);

/* Returns a cached statement, ready to be bound, or nullptr after a failure. The cache is keyed by
 * the address of `sql`, which must be static. */
sqlite3_stmt *sql_prepare_cached(sqlite_connection *connection, const char *sql);

/* Steps to the next row. Returns false at the end, and after a failure. */
bool sql_step(sqlite_connection *connection, sqlite3_stmt *statement);

/* Runs a statement that returns no rows, and resets it. */
void sql_run(sqlite_connection *connection, sqlite3_stmt *statement);

/* Runs a static statement that has no parameters and returns no rows. */
static inline void sql_execute(sqlite_connection *connection, const char *sql) {
    sql_run(connection, sql_prepare_cached(connection, sql));
}

static inline uint64_t sql_get_unsigned(sqlite3_stmt *statement, int column) {
    return (uint64_t)sqlite3_column_int64(statement, column);
}

/* Returns the first value of a static query's result, or 0. */
int64_t sql_query_integer(sqlite_connection *connection, const char *sql);

/* `text` is borrowed until the statement has run. Empty text is bound as NULL. */
static inline void sql_bind_text(sqlite3_stmt *statement, int parameter_index, string_view text) {
    if (statement != nullptr) {
        sqlite3_bind_text(statement, parameter_index, text.size == 0 ? nullptr : text.data,
                          (int)text.size, SQLITE_STATIC);
    }
}

/* Runs a static statement that returns no rows, with `text` as its only parameter. */
static inline void sql_execute_with_text(sqlite_connection *connection, const char *sql,
                                         string_view text) {
    sqlite3_stmt *const statement = sql_prepare_cached(connection, sql);
    sql_bind_text(statement, 1, text);
    sql_run(connection, statement);
}

static inline void sql_bind_integer(sqlite3_stmt *statement, int parameter_index, int64_t number) {
    if (statement != nullptr) {
        sqlite3_bind_int64(statement, parameter_index, number);
    }
}

#endif
