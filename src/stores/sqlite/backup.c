/* Copying a store to a backup file, and back. */
#include "stores/sqlite/internal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

/* Takes the write lock of `destination`. Returns nullptr if that connection has failed. */
static sqlite3_backup *begin_copy(sqlite_connection *destination, sqlite_connection *source) {
    if (!connection_is_ok(destination)) {
        return nullptr;
    }
    sqlite3_backup *const copy =
        sqlite3_backup_init(destination->database, "main", source->database, "main");
    const int code =
        copy == nullptr ? sqlite3_errcode(destination->database) : sqlite3_backup_step(copy, 0);
    if (code == SQLITE_OK) {
        return copy;
    }
    sqlite3_backup_finish(copy);
    connection_check(destination, code);
    return nullptr;
}

/* Copies every page and commits, or rolls back if `destination` has failed. It takes one step, so
 * it reads one snapshot and no writer can make it start over. */
static void finish_copy(sqlite_connection *destination, sqlite3_backup *copy) {
    const int code = connection_is_ok(destination) ? sqlite3_backup_step(copy, -1) : SQLITE_OK;
    sqlite3_backup_finish(copy);
    connection_check(destination, code);
}

dibs_status sqlite_backup(store *base, const char *path, dibs_error *error) {
    sqlite_store *const self = (sqlite_store *)base;
    new_database copy;
    RETURN_IF_ERROR(require_unused_path(path, error));
    RETURN_IF_ERROR(new_database_begin(&copy, path, error));
    sqlite_connection *reader = nullptr;
    dibs_status status = sqlite_acquire_reader(self, &reader, error);
    if (status == DIBS_OK) {
        finish_copy(copy.connection, begin_copy(copy.connection, reader));
        status = sqlite_release_reader(self, reader);
    }
    if (status != DIBS_OK) {
        new_database_abort(&copy);
        return status;
    }
    return new_database_commit(&copy, error);
}

/* Restoring */

typedef struct {
    const store_backend *backend;
    const store_restore_request *request;
    char backup_path[PATH_MAX];
    sqlite_connection *backup; /* one read transaction covers validation and copying */
    store_header backup_header;
    char *replaced_path;
    dibs_error *error;
} restore_job;

/* Reads the database file alone, which needs no write access to its directory. */
static dibs_status open_immutable(sqlite_connection **out, const char *file_path,
                                  dibs_error *error) {
    char uri[(3 * PATH_MAX) + sizeof "file:?immutable=1"];
    char *end = stpcpy(uri, "file:");
    for (const char *character = file_path; *character != '\0'; character++) {
        end += sprintf(end, "%%%02X", (unsigned char)*character);
    }
    stpcpy(end, "?immutable=1");
    const char *const name = file_path;
    return connection_open(out, uri, name, error);
}

static dibs_status connect_to_backup(restore_job *job) {
    const char *const path = job->backup_path;
    return access(sqlite_format_journal_path(path, "-wal").text, F_OK) == 0
               ? connection_open(&job->backup, path, path, job->error)
               : open_immutable(&job->backup, path, job->error);
}

static dibs_status resolve_backup(restore_job *job, const char *location) {
    const char *const given_path = job->request->backup_path;
    struct stat backup;
    if (realpath(given_path, job->backup_path) == nullptr || stat(job->backup_path, &backup) != 0) {
        const dibs_status status = errno == ENOENT ? DIBS_NOT_FOUND : DIBS_IO_ERROR;
        return FAIL_ERRNO(job->error, status, "cannot open the backup %s", given_path);
    }
    if (!S_ISREG(backup.st_mode)) {
        return FAIL(job->error, DIBS_FOREIGN, "%s: not a dibs store", given_path);
    }
    struct stat current;
    if (stat(location, &current) == 0 && current.st_dev == backup.st_dev &&
        current.st_ino == backup.st_ino) {
        return FAIL(job->error, DIBS_BAD_ARGUMENT, "%s is the store itself", given_path);
    }
    wal_pairing pairing;
    const dibs_status status = wal_pairing_open(&pairing, job->backup_path, job->error);
    wal_pairing_close(&pairing);
    return status;
}

static dibs_status validate_backup(restore_job *job) {
    sqlite_connection *const backup = job->backup;
    connection_start(backup, clock_get_ns() + ((int64_t)job->request->timeout_ms * NS_PER_MS),
                     job->error);
    sql_run_script(backup, "BEGIN");
    schema_check_format(backup);
    job->backup_header = schema_read_header(backup);
    if (connection_is_ok(backup)) {
        backup->status = job->request->validate_header(&job->backup_header, job->error);
    }
    sqlite_verify_contents(backup);
    return backup->status;
}

static dibs_status require_identity(const restore_job *job, const char *path, uint64_t identity) {
    return job->request->force || identity == job->backup_header.identity
               ? DIBS_OK
               : FAIL(job->error, DIBS_FOREIGN,
                      "%s is a backup of another store than %s; --force restores it anyway",
                      job->backup_path, path);
}

static dibs_status require_same_store(const restore_job *job, store *current) {
    store_snapshot snapshot;
    const dibs_status status = sqlite_scan(current, &snapshot, &(store_visitors){}, job->error);
    return status == DIBS_OK && snapshot.records > 0
               ? require_identity(job, current->path, current->header.identity)
               : status;
}

/* A file whose identity cannot be read may be replaced by any backup. */
static dibs_status require_same_damaged_store(const restore_job *job, const char *path) {
    sqlite_connection *damaged = nullptr;
    if (open_immutable(&damaged, path, nullptr) != DIBS_OK) {
        return DIBS_OK;
    }
    const uint64_t identity = schema_read_header(damaged).identity;
    connection_close(damaged);
    return identity == 0 ? DIBS_OK : require_identity(job, path, identity);
}

/* One transaction replaces every page, so running checkers see the old store or the new one. The
 * old one is copied under that transaction's write lock, and so has every acknowledged write. */
static dibs_status restore_in_place(const restore_job *job, store *current) {
    sqlite_store *const self = (sqlite_store *)current;
    sqlite_connection *writer = nullptr;
    RETURN_IF_ERROR(require_same_store(job, current));
    RETURN_IF_ERROR(sqlite_acquire_writer(self, &writer, job->error));
    sqlite3_backup *const copy = begin_copy(writer, job->backup);
    sqlite_check_unmoved(self, writer);
    if (connection_is_ok(writer)) {
        writer->status = format_replaced_path(current->path, job->replaced_path, job->error);
    }
    if (connection_is_ok(writer)) {
        writer->status = sqlite_backup(current, job->replaced_path, job->error);
    }
    const bool is_committing = connection_is_ok(writer);
    finish_copy(writer, copy);
    if (is_committing) {
        sqlite_finish_commit(self, writer, false);
    }
    if (is_committing && !connection_is_ok(writer) && writer->status != DIBS_CORRUPT) {
        writer->status = backend_report_unknown_outcome(job->error);
    }
    return sqlite_release_writer(self, writer);
}

/* The new file gets the old one's owner and mode, so that the same processes can open it. */
static dibs_status rename_replaced_store(const restore_job *job, const new_database *replacement) {
    const char *const path = replacement->destination;
    struct stat file;
    if (lstat(path, &file) != 0) {
        return DIBS_OK;
    }
    if (!S_ISREG(file.st_mode)) {
        return FAIL(job->error, DIBS_FOREIGN, "%s: not a regular file", path);
    }
    RETURN_IF_ERROR(require_same_damaged_store(job, path));
    RETURN_IF_ERROR(format_replaced_path(path, job->replaced_path, job->error));
    const journal_path wal_path = sqlite_format_journal_path(path, "-wal");
    const journal_path replaced_wal_path = sqlite_format_journal_path(job->replaced_path, "-wal");
    const int descriptor = replacement->file.descriptor;
    if ((fchown(descriptor, file.st_uid, file.st_gid) != 0 && errno != EPERM) ||
        fchmod(descriptor, file.st_mode & ACCESSPERMS) != 0 || fsync(descriptor) != 0 ||
        rename(path, job->replaced_path) != 0 ||
        (rename(wal_path.text, replaced_wal_path.text) != 0 && errno != ENOENT)) {
        return FAIL_ERRNO(job->error, DIBS_IO_ERROR, "cannot replace %s", path);
    }
    return DIBS_OK;
}

/* For a store that is missing, or too damaged for SQLite to open. */
static dibs_status restore_as_new_file(const restore_job *job, const char *location) {
    char target[PATH_MAX];
    new_database replacement;
    RETURN_IF_ERROR(new_database_begin(
        &replacement, realpath(location, target) != nullptr ? target : location, job->error));
    finish_copy(replacement.connection, begin_copy(replacement.connection, job->backup));
    if (connection_is_ok(replacement.connection)) {
        replacement.connection->status = rename_replaced_store(job, &replacement);
    }
    return new_database_commit(&replacement, job->error);
}

static dibs_status replace_store(const restore_job *job, const char *location) {
    store *current = nullptr;
    dibs_status status =
        job->backend->open(&current, location, job->request->timeout_ms, job->error);
    if (status == DIBS_FOREIGN && !job->request->force) {
        return FAIL(job->error, status, "%s: not a dibs store; --force replaces it anyway",
                    location);
    }
    bool needs_new_file = status == DIBS_NOT_FOUND || status == DIBS_FOREIGN;
    if (status == DIBS_OK) {
        status = restore_in_place(job, current);
        job->backend->close(current);
    }
    needs_new_file |= status == DIBS_CORRUPT;
    return needs_new_file ? restore_as_new_file(job, location) : status;
}

dibs_status sqlite_restore(const store_backend *backend, const char *location,
                           const store_restore_request *request,
                           char replaced_path[static PATH_MAX], dibs_error *error) {
    restore_job job = {
        .backend = backend, .request = request, .replaced_path = replaced_path, .error = error};
    dibs_status status = resolve_backup(&job, location);
    if (status == DIBS_OK) {
        status = connect_to_backup(&job);
    }
    if (status == DIBS_OK) {
        status = validate_backup(&job);
    }
    if (status == DIBS_OK) {
        status = replace_store(&job, location);
    } else {
        error_add_prefix(error, "nothing was restored");
    }
    connection_close(job.backup);
    return status;
}
