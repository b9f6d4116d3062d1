/* The SQLite store: one database file in WAL mode, shared by any number of processes.
 *
 * 1. Each reading thread acquires a connection of its own. Writers take turns on one other.
 * 2. No connection closes before the store does. They keep the WAL index mapped, and so the commit
 *    version readable.
 * 3. Only SQLite opens the database file and its -shm. Closing any other descriptor of them would
 *    drop the POSIX locks of the entire process.
 * 4. Every commit appends to the change log, whose last row is the cursor and has the totals.
 * 5. A checkpoint runs only under the write lock, or when the last connection closes.
 * 6. A result is valid only if the database file still matches its WAL after it was read. */
#ifndef STORES_SQLITE_INTERNAL_H
#define STORES_SQLITE_INTERNAL_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/file.h"
#include "stores/backend.h"
#include "stores/sqlite/schema.h"
#include "stores/sqlite/watcher.h"

/* A reader syncs too, because the last connection to close runs a checkpoint. */
static constexpr char READER_SETUP[] = "PRAGMA synchronous = FULL";

typedef struct sqlite_store {
    store base;
    pthread_mutex_t readers_lock;
    sqlite_connection *idle_readers;
    pthread_mutex_t writer_lock;
    sqlite_connection *writer;    /* opened by the first write */
    _Atomic int64_t next_load_ns; /* when the pause after a bulk commit ends */
    wal_pairing pairing;
    store_watcher watcher;
    char path[PATH_MAX];

    /* For the registry in backend.c. */
    LIST_ENTRY(sqlite_store) registry_links;
    bool is_registered;
    unsigned registered_fork_depth;
    dev_t device;
    ino_t inode;
} sqlite_store;

static inline int64_t sqlite_get_deadline_ns(const sqlite_store *self) {
    return clock_get_ns() + (int64_t)self->base.timeout_ms * NS_PER_MS;
}

/* pool.c */

/* Acquiring a connection calls connection_start(), and releasing it connection_finish(). */
[[nodiscard]] dibs_status sqlite_acquire_reader(sqlite_store *self, sqlite_connection **out,
                                                dibs_error *error);
dibs_status sqlite_release_reader(sqlite_store *self, sqlite_connection *reader);
[[nodiscard]] dibs_status sqlite_acquire_writer(sqlite_store *self, sqlite_connection **out,
                                                dibs_error *error);
dibs_status sqlite_release_writer(sqlite_store *self, sqlite_connection *writer);

/* Accepts nullptr. */
void sqlite_close_connection(sqlite_connection *connection, bool may_checkpoint);

/* Fails the connection if the store's files are no longer the ones at its path. */
void sqlite_check_unmoved(const sqlite_store *self, sqlite_connection *connection);

/* The same for a read, which skips the check while the watcher is running. */
void sqlite_check_unmoved_unless_watched(const sqlite_store *self, sqlite_connection *connection);

/* Fails the connection if the database file or its WAL was overwritten. That replaces an earlier
 * failure, of which it is the likely cause. */
void sqlite_check_pairing(sqlite_store *self, sqlite_connection *connection);

/* Fails the connection unless `identity` is that of the store when it was opened. */
void sqlite_check_identity(const sqlite_store *self, sqlite_connection *connection,
                           uint64_t identity);

/* Returns the snapshot of a transaction that has just begun, and checks the store's identity. */
store_snapshot sqlite_read_head(const sqlite_store *self, sqlite_connection *connection);

/* read.c */

/* Checks the pages and the records of a database, in an open transaction. */
void sqlite_verify_contents(sqlite_connection *reader);

/* write.c */

/* Call it after each commit, with what wal_pairing_bind() returned before the commit. */
void sqlite_finish_commit(sqlite_store *self, sqlite_connection *writer, bool is_bound);

/* Binds a WAL that 0.1.0 or another program wrote. If the store is busy or read-only, the next
 * commit does that instead. */
void sqlite_bind_existing_wal(sqlite_store *self);

/* builder.c */

/* A new database file is renamed before its descriptor is closed, so by invariant 3 no thread may
 * open it in between. Renaming takes this lock for writing, and opening for reading. */
extern pthread_rwlock_t sqlite_rename_lock;

/* A new database file, which appears complete or not at all. */
typedef struct {
    sqlite_connection *connection; /* writes without a journal, and without syncing */
    atomic_file file;
    char destination[PATH_MAX]; /* absolute */
} new_database;

/* Returns DIBS_EXISTS if `path` exists. */
[[nodiscard]] dibs_status require_unused_path(const char *path, dibs_error *error);

/* Writes an unused path like PATH.replaced-20270107T185500.123Z, short enough to append "-wal". */
[[nodiscard]] dibs_status
format_replaced_path(const char *path, char replaced_path[static PATH_MAX], dibs_error *error);

/* After a success, call new_database_commit() or new_database_abort(). */
[[nodiscard]] dibs_status new_database_begin(new_database *database, const char *location,
                                             dibs_error *error);

/* Renames the file durably, or aborts if its connection has failed. Returns DIBS_EXISTS if the
 * destination exists. */
[[nodiscard]] dibs_status new_database_commit(new_database *database, dibs_error *error);

void new_database_abort(new_database *database);

DECLARE_BACKEND_SLOTS(sqlite);
dibs_status sqlite_backup(store *base, const char *path, dibs_error *error);
dibs_status sqlite_restore(const store_backend *backend, const char *location,
                           const store_restore_request *request,
                           char replaced_path[static PATH_MAX], dibs_error *error);

#endif
