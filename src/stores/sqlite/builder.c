/* Creating a database file atomically, and filling it as a new store. */
#include "stores/sqlite/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/random.h"

static constexpr int ROWS_PER_STATEMENT = 256;
/* Starting writeback along the way leaves little for the final sync to wait for. */
static constexpr uint64_t RECORDS_PER_WRITEBACK = 1 << 19;

pthread_rwlock_t sqlite_rename_lock = PTHREAD_RWLOCK_INITIALIZER;

/* New database files */

dibs_status require_unused_path(const char *path, dibs_error *error) {
    struct stat file;
    return lstat(path, &file) == 0 ? FAIL(error, DIBS_EXISTS, "%s exists already", path) : DIBS_OK;
}

dibs_status format_replaced_path(const char *path, char replaced_path[static PATH_MAX],
                                 dibs_error *error) {
    const struct timespec now = clock_make_timespec(clock_get_wall_ns());
    struct tm utc;
    char timestamp[32];
    strftime(timestamp, sizeof timestamp, "%Y%m%dT%H%M%S", gmtime_r(&now.tv_sec, &utc));
    const size_t capacity = PATH_MAX - strlen("-wal");
    if ((size_t)snprintf(replaced_path, capacity, "%s.replaced-%s.%03ldZ", path, timestamp,
                         now.tv_nsec / NS_PER_MS) >= capacity) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%.200s...: the path is too long", path);
    }
    return require_unused_path(replaced_path, error);
}

static dibs_status make_absolute_path(const char *location, char path[static PATH_MAX],
                                      dibs_error *error) {
    char directory[PATH_MAX];
    file_get_directory(location, directory);
    if (realpath(directory, path) == nullptr) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot create %s", location);
    }
    const size_t size = strcmp(path, "/") == 0 ? 0 : strlen(path);
    if ((size_t)snprintf(path + size, PATH_MAX - size, "/%s", basename(location)) >=
        PATH_MAX - size) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%.200s...: the path is too long", location);
    }
    return DIBS_OK;
}

dibs_status new_database_begin(new_database *database, const char *location, dibs_error *error) {
    RETURN_IF_ERROR(make_absolute_path(location, database->destination, error));
    RETURN_IF_ERROR(atomic_file_begin(&database->file, database->destination, error));
    const dibs_status status =
        connection_open(&database->connection, database->file.path, database->destination, error);
    if (status != DIBS_OK) {
        atomic_file_abort(&database->file);
        return status;
    }
    sql_run_script(
        database->connection,
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF");
    wal_pairing_initialize(database->connection);
    return DIBS_OK;
}

/* A WAL without a database file may have the only copy of the commits of a file that was moved. */
static dibs_status keep_orphaned_wal(const atomic_file *file, dibs_error *error) {
    const journal_path wal_path = sqlite_format_journal_path(file->destination, "-wal");
    struct stat wal;
    if (stat(wal_path.text, &wal) != 0 || wal.st_size == 0) {
        return DIBS_OK;
    }
    char kept_path[PATH_MAX];
    RETURN_IF_ERROR(format_replaced_path(file->destination, kept_path, error));
    stpcpy(strchr(kept_path, '\0'), "-wal");
    return rename(wal_path.text, kept_path) == 0 && fsync(file->directory_lock) == 0
               ? DIBS_OK
               : FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot rename %s", wal_path.text);
}

/* SQLite would replay the journals of a removed database into the new one at the same path. */
static dibs_status remove_stale_journals(const atomic_file *file, dibs_error *error) {
    static const char *const SUFFIXES[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++) {
        const journal_path path = sqlite_format_journal_path(file->destination, SUFFIXES[i]);
        if (unlink(path.text) == 0 ? fsync(file->directory_lock) != 0 : errno != ENOENT) {
            return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot remove %s", path.text);
        }
    }
    return DIBS_OK;
}

/* Without the directory lock, a store that another process has just created could lose its WAL.
 * The slow first sync comes before that lock. */
static dibs_status prepare_destination(atomic_file *file, dibs_error *error) {
    if (fsync(file->descriptor) != 0 || !atomic_file_lock_directory(file)) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot write %s", file->destination);
    }
    RETURN_IF_ERROR(require_unused_path(file->destination, error));
    const int64_t deadline_ns = clock_get_ns() + ((int64_t)DEFAULT_TIMEOUT_MS * NS_PER_MS);
    RETURN_IF_ERROR(
        watcher_wait_for_stale_watchers(file->destination, (store_inodes){}, deadline_ns, error));
    RETURN_IF_ERROR(keep_orphaned_wal(file, error));
    return remove_stale_journals(file, error);
}

dibs_status new_database_commit(new_database *database, dibs_error *error) {
    dibs_status status = database->connection->status;
    connection_close(database->connection);
    if (status == DIBS_OK) {
        status = prepare_destination(&database->file, error);
    }
    if (status != DIBS_OK) {
        atomic_file_abort(&database->file);
        return status;
    }
    pthread_rwlock_wrlock(&sqlite_rename_lock);
    status = atomic_file_commit(&database->file, ATOMIC_FILE_CREATE, error);
    pthread_rwlock_unlock(&sqlite_rename_lock);
    return status;
}

void new_database_abort(new_database *database) {
    connection_close(database->connection);
    atomic_file_abort(&database->file);
}

/* Filling a new store
 *
 * `names` starts with only its key column, and gets each other column when a record first needs it.
 * SQLite does not rewrite the earlier rows, so a record that is only a key costs one bound value
 * and three bytes of overhead. */

typedef struct {
    store_builder base;
    new_database database;
    store_snapshot head;
    int column_count;
    sqlite3_stmt *insert_many; /* both have `column_count` columns, and are prepared on first use */
    sqlite3_stmt *insert_one;
} sqlite_builder;

static void finalize_inserts(sqlite_builder *builder) {
    sqlite3_finalize(builder->insert_many);
    sqlite3_finalize(builder->insert_one);
    builder->insert_many = builder->insert_one = nullptr;
}

static void add_columns(sqlite_builder *builder, int column_count) {
    for (; builder->column_count < column_count; builder->column_count++) {
        finalize_inserts(builder);
        schema_add_column(builder->database.connection, builder->column_count);
    }
}

/* OR FAIL avoids a statement journal. */
static sqlite3_stmt *prepare_insert(sqlite_connection *connection, int row_count,
                                    int column_count) {
    static constexpr char VALUES[] = "?,?,?,?,?,?,?,?";
    char sql[ROWS_PER_STATEMENT * (sizeof VALUES + 2) + 64];
    char *end = stpcpy(sql, "INSERT OR FAIL INTO names VALUES");
    for (int row = 0; row < row_count; row++) {
        end += sprintf(end, "(%.*s),", 2 * column_count - 1, VALUES);
    }
    end[-1] = '\0';
    return sql_prepare(connection, sql);
}

static void insert_rows(sqlite_builder *builder, const store_record *records, int row_count) {
    sqlite_connection *const connection = builder->database.connection;
    for (int row = 0; row < row_count; row++) {
        add_columns(builder, row_get_column_count(&records[row]));
        expiry_schedule(connection, &records[row]);
        builder->head.key_bytes += records[row].key.size;
    }
    builder->head.records += (uint64_t)row_count;

    sqlite3_stmt **const insert = row_count == 1 ? &builder->insert_one : &builder->insert_many;
    if (*insert == nullptr) {
        *insert = prepare_insert(connection, row_count, builder->column_count);
    }
    for (int row = 0; row < row_count; row++) {
        row_bind(*insert, 1 + row * builder->column_count, builder->column_count, &records[row]);
    }
    sql_run(connection, *insert);
}

dibs_status sqlite_builder_begin(store_builder **out, const char *location,
                                 const store_definition *definition, dibs_error *error) {
    sqlite_builder *const builder = calloc(1, sizeof *builder);
    if (builder == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    dibs_status status = require_unused_path(location, error);
    if (status == DIBS_OK) {
        status = new_database_begin(&builder->database, location, error);
    }
    if (status != DIBS_OK) {
        free(builder);
        return status;
    }
    builder->base = (store_builder){
        .path = builder->database.destination,
        .header = {definition->settings, definition->rule_version,
                   .identity = random_generate_secret()},
        .cursor = {.sequence = 1, .token = random_generate_secret()},
    };
    builder->head.cursor.token = builder->base.cursor.token;
    builder->column_count = COLUMN_KEY + 1;

    sqlite_connection *const connection = builder->database.connection;
    sql_run_script(connection, "BEGIN");
    schema_create(connection, &builder->base.header);
    schema_create_purge_clock(connection);
    reserved_insert_patterns(connection, definition->reserved, definition->reserved_count);
    status = connection->status;
    if (status != DIBS_OK) {
        sqlite_builder_abort(&builder->base);
        return status;
    }
    *out = &builder->base;
    return DIBS_OK;
}

dibs_status sqlite_builder_add(store_builder *base, const store_record *records, size_t count,
                               dibs_error *error) {
    sqlite_builder *const builder = (sqlite_builder *)base;
    sqlite_connection *const connection = builder->database.connection;
    connection->error = error;
    const uint64_t previous_count = builder->head.records;
    for (size_t done_count = 0; done_count < count && connection_is_ok(connection);) {
        const int row_count = count - done_count >= ROWS_PER_STATEMENT ? ROWS_PER_STATEMENT : 1;
        insert_rows(builder, records + done_count, row_count);
        done_count += (size_t)row_count;
    }
    if (builder->head.records / RECORDS_PER_WRITEBACK != previous_count / RECORDS_PER_WRITEBACK) {
        sync_file_range(builder->database.file.descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    return connection->status;
}

dibs_status sqlite_builder_commit(store_builder *base, dibs_error *error) {
    sqlite_builder *const builder = (sqlite_builder *)base;
    sqlite_connection *const connection = builder->database.connection;
    connection->error = error;
    add_columns(builder, COLUMN_COUNT);
    change_log_append(connection, &builder->head, CHANGE_REBUILD, (string_view){});
    sql_run_script(connection, "COMMIT; PRAGMA journal_mode = WAL");
    const dibs_status status = new_database_commit(&builder->database, error);
    free(builder);
    return status;
}

void sqlite_builder_abort(store_builder *base) {
    sqlite_builder *const builder = (sqlite_builder *)base;
    finalize_inserts(builder);
    new_database_abort(&builder->database);
    free(builder);
}
