#include "stores/sqlite/connection.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"

journal_path sqlite_format_journal_path(const char *database_path, const char *suffix) {
    journal_path path;
    snprintf(path.text, sizeof path.text, "%s%s", database_path, suffix);
    return path;
}

/* SQLite's own handler backs off to 100 ms, and so sleeps through the gaps between the commits of
 * a busy writer. */
static int wait_while_busy(void *context, int attempt_count) {
    const sqlite_connection *const connection = context;
    if (clock_get_ns() >= connection->deadline_ns) {
        return false;
    }
    clock_sleep(attempt_count < 4 ? BUSY_POLL_INTERVAL_NS / 8 : BUSY_POLL_INTERVAL_NS);
    return true;
}

dibs_status connection_open(sqlite_connection **out, const char *path, const char *name,
                            dibs_error *error) {
    sqlite_connection *const connection = calloc(1, sizeof *connection);
    if (connection == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    connection->name = name;
    connection->error = error;
    connection_check(connection,
                     sqlite3_open_v2(path, &connection->database,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI,
                                     nullptr));
    const dibs_status status = connection->status;
    if (status != DIBS_OK) {
        connection_close(connection);
        return status;
    }
    sqlite3_busy_handler(connection->database, wait_while_busy, connection);
    *out = connection;
    return DIBS_OK;
}

void connection_close(sqlite_connection *connection) {
    if (connection == nullptr) {
        return;
    }
    for (size_t i = 0; i < connection->cached_count; i++) {
        sqlite3_finalize(connection->cache[i].statement);
    }
    sqlite3_close(connection->database);
    free(connection);
}

void connection_start(sqlite_connection *connection, int64_t deadline_ns, dibs_error *error) {
    connection->status = DIBS_OK;
    connection->error = error;
    connection->deadline_ns = deadline_ns;
}

dibs_status connection_finish(sqlite_connection *connection) {
    for (size_t i = 0; i < connection->cached_count; i++) {
        sqlite3_reset(connection->cache[i].statement);
    }
    if (!sqlite3_get_autocommit(connection->database)) {
        sqlite3_exec(connection->database, "ROLLBACK", nullptr, nullptr, nullptr);
    }
    return connection->status;
}

void connection_fail(sqlite_connection *connection, dibs_status status, const char *message) {
    if (connection_is_ok(connection)) {
        connection->status = FAIL(connection->error, status, "%s: %s", connection->name, message);
    }
}

/* If SQLite cannot create the WAL it tries to open it read-only, which overwrites errno. */
static dibs_status format_io_error(const sqlite_connection *connection, int code,
                                   const char *message) {
    char directory[PATH_MAX];
    file_get_directory(connection->name, directory);
    if ((code == SQLITE_CANTOPEN || code == SQLITE_READONLY) && eaccess(directory, W_OK) != 0) {
        return FAIL_ERRNO(connection->error, DIBS_IO_ERROR,
                          "%s: the store's directory must be writable, even for reading",
                          connection->name);
    }
    errno = code == SQLITE_CANTOPEN || code == SQLITE_IOERR
                ? sqlite3_system_errno(connection->database)
                : 0;
    return errno == 0
               ? FAIL(connection->error, DIBS_IO_ERROR, "%s: %s", connection->name, message)
               : FAIL_ERRNO(connection->error, DIBS_IO_ERROR, "%s: %s", connection->name, message);
}

void connection_check(sqlite_connection *connection, int code) {
    if (LIKELY(code == SQLITE_OK || code == SQLITE_DONE) || !connection_is_ok(connection)) {
        return;
    }
    const char *const message = sqlite3_errmsg(connection->database);
    switch (code) {
    case SQLITE_NOMEM:
        connection->status = FAIL_NO_MEMORY(connection->error);
        break;
    case SQLITE_BUSY:
    case SQLITE_PROTOCOL:
        connection_fail(connection, DIBS_UNAVAILABLE, "the store stayed locked by another writer");
        break;
    case SQLITE_NOTADB:
        connection_fail(connection, DIBS_FOREIGN, "not a dibs store");
        break;
    case SQLITE_CONSTRAINT:
        connection_fail(connection, DIBS_BAD_ARGUMENT, message);
        break;
    case SQLITE_CORRUPT:
    case SQLITE_ERROR: /* a table or a column is missing */
        connection->status = FAIL(connection->error, DIBS_CORRUPT, "%s: the store is damaged: %s",
                                  connection->name, message);
        break;
    default:
        connection->status = format_io_error(connection, code, message);
    }
}

void connection_check_file(sqlite_connection *connection, int code) {
    if (code != SQLITE_OK) {
        connection_fail(connection, DIBS_IO_ERROR, sqlite3_errstr(code & 0xFF));
    }
}

sqlite3_file *connection_get_file(sqlite_connection *connection) {
    sqlite3_file *file = nullptr;
    sqlite3_file_control(connection->database, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    return file;
}

int64_t connection_get_time_ms(sqlite_connection *connection) {
    /* SQLite counts from the start of the Julian period. */
    constexpr int64_t JULIAN_MS_AT_1970 = 210866760000000;
    sqlite3_vfs *vfs = nullptr;
    sqlite3_file_control(connection->database, "main", SQLITE_FCNTL_VFS_POINTER, &vfs);
    sqlite3_int64 julian_ms = 0;
    vfs->xCurrentTimeInt64(vfs, &julian_ms);
    return julian_ms - JULIAN_MS_AT_1970;
}

void sql_run_script(sqlite_connection *connection, const char *sql) {
    if (connection_is_ok(connection)) {
        connection_check(connection,
                         sqlite3_exec(connection->database, sql, nullptr, nullptr, nullptr));
    }
}

sqlite3_stmt *sql_prepare(sqlite_connection *connection, const char *sql) {
    sqlite3_stmt *statement = nullptr;
    if (connection_is_ok(connection)) {
        connection_check(connection,
                         sqlite3_prepare_v2(connection->database, sql, -1, &statement, nullptr));
    }
    return statement;
}

sqlite3_stmt *sql_prepare_cached(sqlite_connection *connection, const char *sql) {
    for (size_t i = 0; i < connection->cached_count && connection_is_ok(connection); i++) {
        if (connection->cache[i].sql == sql) {
            sqlite3_reset(connection->cache[i].statement);
            return connection->cache[i].statement;
        }
    }
    sqlite3_stmt *const statement = sql_prepare(connection, sql);
    if (statement != nullptr) {
        assert(connection->cached_count < MAX_CACHED_STATEMENTS);
        connection->cache[connection->cached_count].sql = sql;
        connection->cache[connection->cached_count++].statement = statement;
    }
    return statement;
}

bool sql_step(sqlite_connection *connection, sqlite3_stmt *statement) {
    if (!connection_is_ok(connection)) {
        return false;
    }
    const int code = sqlite3_step(statement);
    if (code != SQLITE_ROW) {
        connection_check(connection, code);
    }
    return code == SQLITE_ROW;
}

void sql_run(sqlite_connection *connection, sqlite3_stmt *statement) {
    sql_step(connection, statement);
    sqlite3_reset(statement);
}

int64_t sql_query_integer(sqlite_connection *connection, const char *sql) {
    sqlite3_stmt *const query = sql_prepare_cached(connection, sql);
    const int64_t number = sql_step(connection, query) ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return number;
}
