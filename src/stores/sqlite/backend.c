/* Opening and closing an SQLite store, and its table of operations. */
#include "stores/sqlite/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/error.h"

/* From https://sqlite.org/walformat.html. */
static constexpr int WAL_INDEX_REGION_SIZE = 32768;

/* The registry lists the stores that this process has open, or had open when it was forked.
 *
 * SQLite keeps one record of a process's locks on a file. A child inherits that record but not the
 * locks, so even a new connection there would hold none, and another process could delete the WAL
 * that it uses. */

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, sqlite_store) registry;

static void lock_registry(void) {
    pthread_mutex_lock(&registry_lock);
}

static void unlock_registry(void) {
    pthread_mutex_unlock(&registry_lock);
}

/* A child must inherit a consistent list and an unlocked mutex. */
__attribute__((constructor)) static void register_fork_handlers(void) {
    pthread_atfork(lock_registry, unlock_registry, unlock_registry);
}

static bool is_inherited(const struct stat *file) {
    const sqlite_store *other = nullptr;
    LIST_FOREACH(other, &registry, registry_links) {
        if (other->device == file->st_dev && other->inode == file->st_ino) {
            return other->registered_fork_depth != process_fork_depth;
        }
    }
    return false;
}

/* Returns false, and registers nothing, if the file was inherited through a fork. */
static bool register_store(sqlite_store *self, const struct stat *file) {
    self->registered_fork_depth = process_fork_depth;
    self->device = file->st_dev;
    self->inode = file->st_ino;
    lock_registry();
    self->is_registered = !is_inherited(file);
    if (self->is_registered) {
        LIST_INSERT_HEAD(&registry, self, registry_links);
    }
    unlock_registry();
    return self->is_registered;
}

static void unregister_store(sqlite_store *self) {
    if (self->is_registered) {
        lock_registry();
        LIST_REMOVE(self, registry_links);
        unlock_registry();
    }
}

/* Closing */

/* The last connection checkpoints the WAL that it has open, and then deletes the file at the WAL's
 * path. That recovers the commits of a WAL that was only unlinked, but would destroy files that
 * have replaced the store's. */
static bool can_checkpoint_on_close(const sqlite_store *self) {
    const store_inodes opened = self->watcher.inodes;
    const store_inodes current = watcher_read_inodes(self->path);
    return current.database == opened.database && current.wal_index == opened.wal_index &&
           (current.wal == opened.wal || current.wal == 0);
}

static bool was_moved_without_wal(const sqlite_store *self) {
    const store_inodes current = watcher_read_inodes(self->path);
    return current.database != self->watcher.inodes.database &&
           current.wal == self->watcher.inodes.wal;
}

/* Copies the WAL into a database file that was renamed, which SQLite does not do on closing. The
 * exclusive lock proves that no other connection has the file open, under any name. The WAL is left
 * unchanged: if the file was moved to another file system, the WAL is still needed there. */
static void checkpoint_moved_file(sqlite_connection *last_connection) {
    sqlite3_file *const file = connection_get_file(last_connection);
    if (file->pMethods->xLock(file, SQLITE_LOCK_EXCLUSIVE) == SQLITE_OK) {
        sqlite3_wal_checkpoint_v2(last_connection->database, "main", SQLITE_CHECKPOINT_PASSIVE,
                                  nullptr, nullptr);
    }
}

static void sqlite_close(store *base) {
    sqlite_store *const self = (sqlite_store *)base;
    watcher_stop(&self->watcher);
    const bool is_paired =
        self->idle_readers != nullptr && wal_pairing_verify(&self->pairing, nullptr) == DIBS_OK;
    const bool may_checkpoint = is_paired && can_checkpoint_on_close(self);
    const bool needs_forced_checkpoint =
        is_paired && wal_pairing_is_bound(&self->pairing) && was_moved_without_wal(self);
    sqlite_close_connection(self->writer, may_checkpoint);
    while (self->idle_readers != nullptr) {
        sqlite_connection *const connection = self->idle_readers;
        self->idle_readers = connection->next_idle;
        if (needs_forced_checkpoint && self->idle_readers == nullptr) {
            checkpoint_moved_file(connection);
        }
        sqlite_close_connection(connection, may_checkpoint);
    }
    wal_pairing_close(&self->pairing);
    unregister_store(self);
    pthread_mutex_destroy(&self->readers_lock);
    pthread_mutex_destroy(&self->writer_lock);
    free(self);
}

/* Opening */

static const wal_index *map_wal_index(sqlite_connection *connection) {
    sqlite3_file *const file = connection_get_file(connection);
    volatile void *index = nullptr;
    if (file->pMethods->xShmMap(file, 0, WAL_INDEX_REGION_SIZE, false, &index) != SQLITE_OK) {
        return nullptr; /* a reader without write access may keep a private index */
    }
    return (const wal_index *)index;
}

/* SQLite names the WAL after the path. Processes that reach one file through different paths would
 * each have a WAL and a write lock of their own. realpath() has resolved symbolic links. */
static dibs_status require_single_path(const char *path, const struct stat *file,
                                       dibs_error *error) {
    if (file->st_nlink > 1) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "%s: the file has %ju hard links, and each would get a WAL of its own. Remove "
                    "the other links, or replace them with symbolic links",
                    path, (uintmax_t)file->st_nlink);
    }
    struct statx details;
    if (statx(AT_FDCWD, path, 0, 0, &details) == 0 &&
        (details.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "%s: the file is a bind mount, so its WAL would not be shared with other "
                    "processes. Mount the directory that contains it instead",
                    path);
    }
    return DIBS_OK;
}

static dibs_status resolve_location(sqlite_store *self, const char *location, dibs_error *error) {
    struct stat file;
    if (realpath(location, self->path) == nullptr || stat(self->path, &file) != 0) {
        return errno == ENOENT
                   ? FAIL(error, DIBS_NOT_FOUND,
                          "%s: no such store; `dibs init` or `dibs import` creates one", location)
                   : FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot open %s", location);
    }
    if (!S_ISREG(file.st_mode)) {
        return FAIL(error, DIBS_FOREIGN, "%s: not a dibs store", location);
    }
    if (!register_store(self, &file)) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "%s: the store was open during fork(); close it before, and open it after",
                    location);
    }
    return require_single_path(self->path, &file, error);
}

static dibs_status open_first_connection(sqlite_store *self, dibs_error *error) {
    const ino_t database = watcher_read_inodes(self->path).database;
    pthread_rwlock_rdlock(&sqlite_rename_lock);
    dibs_status status = wal_pairing_open(&self->pairing, self->path, error);
    if (status == DIBS_OK) {
        status = connection_open(&self->idle_readers, self->path, self->path, error);
    }
    pthread_rwlock_unlock(&sqlite_rename_lock);
    if (status != DIBS_OK) {
        return status;
    }
    sqlite_connection *const connection = self->idle_readers;
    connection_start(connection, sqlite_get_deadline_ns(self), error);
    schema_check_format(connection);
    sql_run_script(connection, READER_SETUP);
    /* A copy made by VACUUM INTO has left WAL mode. */
    sql_run_script(connection, "PRAGMA journal_mode = WAL");
    self->base.header = schema_read_header(connection);
    if (connection_is_ok(connection)) {
        const wal_index *const index = map_wal_index(connection);
        self->base.commit_version = index == nullptr ? nullptr : &index->checksum;
        connection->status = wal_pairing_attach(&self->pairing, index, error);
    }
    /* The -wal and -shm files may have just been created, but the database must be the file that
     * was opened. */
    self->watcher.inodes = watcher_read_inodes(self->path);
    self->watcher.inodes.database = database;
    return connection_finish(connection);
}

static dibs_status sqlite_open(store **out, const char *location, uint32_t timeout_ms,
                               dibs_error *error) {
    sqlite_store *const self = calloc(1, sizeof *self);
    if (self == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    self->base = (store){.backend = &SQLITE_BACKEND,
                         .kind = "sqlite",
                         .capabilities = STORE_CHANGE_LOG | STORE_LOCAL_READS |
                                         STORE_SIDECAR_FILES | STORE_SCANS_PIN_LOG,
                         .path = self->path,
                         .timeout_ms = timeout_ms,
                         .fork_depth = process_fork_depth};
    self->watcher.store = &self->base;
    self->watcher.pairing = &self->pairing;
    pthread_mutex_init(&self->readers_lock, nullptr);
    pthread_mutex_init(&self->writer_lock, nullptr);

    dibs_status status = resolve_location(self, location, error);
    if (status == DIBS_OK) {
        status = open_first_connection(self, error);
    }
    if (status != DIBS_OK) {
        sqlite_close(&self->base);
        return status;
    }
    sqlite_bind_existing_wal(self);
    *out = &self->base;
    return DIBS_OK;
}

static void sqlite_start_watcher(store *base) {
    watcher_start(&((sqlite_store *)base)->watcher);
}

const store_backend SQLITE_BACKEND = {
    BACKEND_SLOTS(sqlite),
    .start_watcher = sqlite_start_watcher,
    .backup = sqlite_backup,
    .restore = sqlite_restore,
};
