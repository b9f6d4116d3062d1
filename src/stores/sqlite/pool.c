/* The connections of an open store, and the checks that they still reach that store. */
#include "stores/sqlite/internal.h"

#include "base/error.h"

/* The writer's cache holds the pages of a large batch, which would otherwise be spilled and written
 * twice. */
static constexpr char WRITER_SETUP[] = "PRAGMA synchronous = FULL; PRAGMA cache_size = -16384;"
                                       "PRAGMA journal_size_limit = 67108864;"
                                       "PRAGMA wal_autocheckpoint = 0";

/* Checks */

void sqlite_check_unmoved(const sqlite_store *self, sqlite_connection *connection) {
    if (!watcher_files_are_unmoved(&self->watcher)) {
        connection_fail(connection, DIBS_FOREIGN,
                        "the store was removed or replaced while it was open");
    }
}

void sqlite_check_unmoved_unless_watched(const sqlite_store *self, sqlite_connection *connection) {
    if (!self->watcher.is_started || self->base.commit_version == nullptr) {
        sqlite_check_unmoved(self, connection);
    }
}

void sqlite_check_pairing(sqlite_store *self, sqlite_connection *connection) {
    dibs_error cause;
    const dibs_status status = wal_pairing_verify(&self->pairing, &cause);
    if (status == DIBS_FOREIGN) {
        self->base.commit_version = nullptr;
    }
    if (status == DIBS_FOREIGN || (status != DIBS_OK && connection_is_ok(connection))) {
        connection->status = FAIL(connection->error, status, "%s", cause.message);
    }
}

void sqlite_check_identity(const sqlite_store *self, sqlite_connection *connection,
                           uint64_t identity) {
    if (identity != self->base.header.identity) {
        connection_fail(connection, DIBS_FOREIGN,
                        "another store has replaced the one that was opened");
    }
}

store_snapshot sqlite_read_head(const sqlite_store *self, sqlite_connection *connection) {
    sqlite_check_unmoved_unless_watched(self, connection);
    uint64_t identity = 0;
    const store_snapshot head = change_log_read_head(connection, &identity);
    sqlite_check_identity(self, connection, identity);
    return head;
}

/* Connections */

void sqlite_close_connection(sqlite_connection *connection, bool may_checkpoint) {
    if (connection != nullptr && !may_checkpoint) {
        sqlite3_db_config(connection->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    }
    connection_close(connection);
}

/* A later connection must reach the same store as the first did. */
static dibs_status open_additional_connection(sqlite_store *self, const char *setup_sql,
                                              sqlite_connection **out, dibs_error *error) {
    sqlite_connection *connection = nullptr;
    RETURN_IF_ERROR(connection_open(&connection, self->path, self->path, error));
    connection_start(connection, sqlite_get_deadline_ns(self), error);
    sqlite_check_unmoved(self, connection);
    sql_run_script(connection, setup_sql);
    sqlite_read_head(self, connection);
    sqlite_check_pairing(self, connection);
    const dibs_status status = connection_finish(connection);
    if (status != DIBS_OK) {
        sqlite_close_connection(connection, false);
        return status;
    }
    *out = connection;
    return DIBS_OK;
}

dibs_status sqlite_acquire_reader(sqlite_store *self, sqlite_connection **out, dibs_error *error) {
    pthread_mutex_lock(&self->readers_lock);
    *out = self->idle_readers;
    if (*out != nullptr) {
        self->idle_readers = (*out)->next_idle;
    }
    pthread_mutex_unlock(&self->readers_lock);

    const dibs_status status =
        *out == nullptr ? open_additional_connection(self, READER_SETUP, out, error) : DIBS_OK;
    if (status == DIBS_OK) {
        connection_start(*out, sqlite_get_deadline_ns(self), error);
        if ((*out)->is_mapped) {
            sqlite_check_pairing(self, *out); /* reading a truncated mapping raises SIGBUS */
        }
    }
    return status;
}

dibs_status sqlite_release_reader(sqlite_store *self, sqlite_connection *reader) {
    sqlite_check_pairing(self, reader);
    const dibs_status status = connection_finish(reader);
    pthread_mutex_lock(&self->readers_lock);
    reader->next_idle = self->idle_readers;
    self->idle_readers = reader;
    pthread_mutex_unlock(&self->readers_lock);
    return status;
}

static bool lock_with_timeout(pthread_mutex_t *lock, uint32_t timeout_ms) {
    const struct timespec deadline =
        clock_make_timespec(clock_get_wall_ns() + (int64_t)timeout_ms * NS_PER_MS);
    return pthread_mutex_timedlock(lock, &deadline) == 0;
}

static dibs_status open_writer(sqlite_store *self, int64_t deadline_ns, dibs_error *error) {
    const dibs_status status =
        watcher_wait_for_stale_watchers(self->path, self->watcher.inodes, deadline_ns, error);
    return status == DIBS_OK ? open_additional_connection(self, WRITER_SETUP, &self->writer, error)
                             : status;
}

dibs_status sqlite_acquire_writer(sqlite_store *self, sqlite_connection **out, dibs_error *error) {
    const int64_t deadline_ns = sqlite_get_deadline_ns(self);
    if (!lock_with_timeout(&self->writer_lock, self->base.timeout_ms)) {
        return FAIL(error, DIBS_UNAVAILABLE, "%s: the store stayed busy with other writes",
                    self->path);
    }
    const dibs_status status =
        self->writer == nullptr ? open_writer(self, deadline_ns, error) : DIBS_OK;
    if (status != DIBS_OK) {
        pthread_mutex_unlock(&self->writer_lock);
        return status;
    }
    *out = self->writer;
    connection_start(*out, deadline_ns, error);
    return DIBS_OK;
}

dibs_status sqlite_release_writer(sqlite_store *self, sqlite_connection *writer) {
    const dibs_status status = connection_finish(writer);
    pthread_mutex_unlock(&self->writer_lock);
    return status;
}
