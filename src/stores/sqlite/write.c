/* Commits to an open store, and the maintenance that each one performs: checkpointing the WAL,
 * pruning the change log and purging expired records. */
#include "stores/sqlite/internal.h"

#include <sys/param.h>

#include "base/error.h"
#include "base/random.h"

/* The change log keeps this many changes, or one per RECORDS_PER_LOGGED_CHANGE records if that is
 * more: the larger the store, the more it costs to rebuild an index that fell behind. */
static constexpr size_t MIN_RETAINED_CHANGES = 65536;
static constexpr size_t RECORDS_PER_LOGGED_CHANGE = 16;
static constexpr size_t PRUNE_INTERVAL = 1024;
/* A commit purges up to one entry for each record that it writes, plus this many. */
static constexpr size_t EXTRA_PURGES_PER_COMMIT = 64;
/* A bulk load holds the write lock this long, then releases it for a few polls of any waiter. */
static constexpr int64_t LOAD_BATCH_NS = 25 * NS_PER_MS;
static constexpr int64_t LOAD_PAUSE_NS = 4 * BUSY_POLL_INTERVAL_NS;

/* SQLite's default for its automatic checkpoints, which are turned off. */
static constexpr uint32_t CHECKPOINT_FRAME_COUNT = 1000;

static constexpr int64_t DAY_MS = 24 * 60 * 60 * 1000;

/* The changes that must follow a reading of the clock before it is confirmed. */
static constexpr int64_t CONFIRMING_CHANGE_COUNT = 16;

/* Checkpoints
 *
 * In SQLite 3.7.0 to 3.51.2, a checkpoint reads the WAL's length and later stores it as the count
 * of checkpointed frames. If a commit restarts the WAL in between, that many of its new frames are
 * never copied to the database. Only a writer restarts the WAL, so dibs checkpoints only while it
 * holds the write lock. The modes FULL and RESTART are no substitute: sqlite3WalCheckpoint() falls
 * back to PASSIVE, without the lock, when its busy handler times out. */

static bool needs_checkpoint(const sqlite_store *self) {
    const wal_index *const index = self->pairing.index;
    return index->frame_count >= CHECKPOINT_FRAME_COUNT && !wal_index_is_checkpointed(index);
}

/* A connection cannot checkpoint inside a transaction, so a reader does it while the writer holds
 * the lock. After a failure the frames stay in the WAL, and the next commit tries again. */
static void run_checkpoint(sqlite_store *self) {
    sqlite_connection *reader = nullptr;
    if (sqlite_acquire_reader(self, &reader, nullptr) == DIBS_OK) {
        sqlite3_wal_checkpoint_v2(reader->database, "main", SQLITE_CHECKPOINT_PASSIVE, nullptr,
                                  nullptr);
        sqlite_release_reader(self, reader);
    }
}

/* Takes the write lock, and checks that the files are still the store's. */
static void lock_for_writing(sqlite_store *self, sqlite_connection *writer) {
    sql_execute(writer, "BEGIN IMMEDIATE");
    sqlite_check_unmoved(self, writer);
    sqlite_check_pairing(self, writer);
}

/* Under the write lock, checkpoints the WAL if it is long, and binds the frames that remain. */
static void maintain_wal(sqlite_store *self, sqlite_connection *writer) {
    lock_for_writing(self, writer);
    if (connection_is_ok(writer) && needs_checkpoint(self)) {
        run_checkpoint(self);
    }
    int attempt_count = 0;
    /* A checkpoint that a reader blocked can clear the marker and still leave frames behind. */
    while (connection_is_ok(writer) && !wal_index_is_checkpointed(self->pairing.index) &&
           !wal_pairing_bind(writer)) {
        sql_execute(writer, "COMMIT");
        if (++attempt_count > 2) { /* another program is checkpointing */
            if (clock_get_ns() > writer->deadline_ns) {
                break;
            }
            clock_sleep(BUSY_POLL_INTERVAL_NS);
        }
        lock_for_writing(self, writer);
    }
    connection_finish(writer);
}

void sqlite_bind_existing_wal(sqlite_store *self) {
    const wal_index *const index = self->pairing.index;
    sqlite_connection *writer = nullptr;
    if (index != nullptr && !wal_index_is_checkpointed(index) &&
        !wal_pairing_is_bound(&self->pairing) &&
        sqlite_acquire_writer(self, &writer, nullptr) == DIBS_OK) {
        connection_start(writer, clock_get_ns(), nullptr);
        maintain_wal(self, writer);
        sqlite_release_writer(self, writer);
    }
}

/* A commit whose files were moved or overwritten meanwhile is not acknowledged. Other maintenance
 * failures do not fail it. If only a checkpoint is due, this does not wait for the write lock,
 * whose holder will run it. */
void sqlite_finish_commit(sqlite_store *self, sqlite_connection *writer, bool is_bound) {
    if (connection_is_ok(writer) && (!is_bound || needs_checkpoint(self))) {
        dibs_error *const error = writer->error;
        const int64_t timeout_ns = is_bound ? 0 : (int64_t)self->base.timeout_ms * NS_PER_MS;
        connection_finish(writer);
        connection_start(writer, clock_get_ns() + timeout_ns, nullptr);
        maintain_wal(self, writer);
        connection_start(writer, 0, error);
    }
    sqlite_check_unmoved(self, writer);
    sqlite_check_pairing(self, writer);
}

/* Transactions */

typedef struct {
    sqlite_store *store;
    sqlite_connection *writer;
    store_snapshot head; /* kept current; its token is also the version of written records */
    uint64_t first_sequence;
} write_transaction;

static dibs_status begin_transaction(write_transaction *transaction, sqlite_store *self,
                                     dibs_error *error) {
    transaction->store = self;
    RETURN_IF_ERROR(sqlite_acquire_writer(self, &transaction->writer, error));
    lock_for_writing(self, transaction->writer);
    transaction->head = sqlite_read_head(self, transaction->writer);
    transaction->head.cursor.token = random_generate_secret() | (VERSION_IMPORTED + 1);
    transaction->first_sequence = transaction->head.cursor.sequence;
    return DIBS_OK;
}

static void prune_change_log(write_transaction *transaction) {
    const uint64_t last_sequence = transaction->head.cursor.sequence;
    const uint64_t retained_count =
        size_max(MIN_RETAINED_CHANGES, transaction->head.records / RECORDS_PER_LOGGED_CHANGE);
    if (last_sequence > retained_count &&
        last_sequence / PRUNE_INTERVAL != transaction->first_sequence / PRUNE_INTERVAL) {
        sqlite3_stmt *const statement =
            sql_prepare_cached(transaction->writer, "DELETE FROM changes WHERE sequence < ?");
        sql_bind_integer(statement, 1, (int64_t)(last_sequence - retained_count));
        sql_run(transaction->writer, statement);
    }
}

/* A failed commit may still be found by WAL recovery, unless the disk had no space for its last
 * frame. If the files were moved meanwhile, the commit is in the moved files. */
static void commit_durably(sqlite_store *self, sqlite_connection *writer) {
    const bool is_bound = wal_pairing_bind(writer);
    sqlite3_stmt *const statement = sql_prepare_cached(writer, "COMMIT");
    if (!connection_is_ok(writer)) {
        return;
    }
    sql_step(writer, statement);
    const bool is_disk_full = sqlite3_errcode(writer->database) == SQLITE_FULL;
    sqlite_finish_commit(self, writer, is_bound);
    if (!connection_is_ok(writer) && !is_disk_full) {
        writer->status = backend_report_unknown_outcome(writer->error);
    }
}

/* A transaction that logged nothing is rolled back. */
static dibs_status commit_transaction(write_transaction *transaction) {
    prune_change_log(transaction);
    if (transaction->head.cursor.sequence != transaction->first_sequence) {
        commit_durably(transaction->store, transaction->writer);
    }
    return sqlite_release_writer(transaction->store, transaction->writer);
}

static void update_totals(write_transaction *transaction, string_view key, bool existed,
                          bool exists) {
    const uint64_t delta = (uint64_t)exists - (uint64_t)existed;
    transaction->head.records += delta;
    transaction->head.key_bytes += delta * key.size;
}

static void put_record(write_transaction *transaction, const store_record *record, bool existed) {
    if (existed) {
        expiry_cancel(transaction->writer, record->key);
    }
    sqlite3_stmt *const statement = sql_prepare_cached(
        transaction->writer, "REPLACE INTO names VALUES(?, ?, ?, ?, ?, ?, ?, ?)");
    row_bind(statement, 1, COLUMN_COUNT, record);
    sql_bind_integer(statement, 1 + COLUMN_VERSION, (int64_t)transaction->head.cursor.token);
    sql_run(transaction->writer, statement);
    expiry_schedule(transaction->writer, record);
    update_totals(transaction, record->key, existed, true);
}

/* Purging the records of holds and cool-downs that ended long ago
 *
 * A record counts as absent as soon as it expires, so a purge only reclaims space and can wait.
 * It cannot be undone, so it does not trust the clock of one commit. The table `purge_clock` has
 * the time of an earlier commit, which becomes `confirmed_ms` once the change log has grown and the
 * clock has advanced by a day. A clock that is wrong for less than a day deletes no live record. */

/* Returns the latest confirmed time. A reading from the future is replaced, and never confirmed. */
static int64_t advance_purge_clock(sqlite_connection *writer, const store_snapshot *head) {
    schema_create_purge_clock(writer);
    sqlite3_stmt *const upsert = sql_prepare_cached(
        writer, "INSERT INTO purge_clock VALUES(1, 0, ?1, ?2) ON CONFLICT DO UPDATE SET"
                " confirmed_ms = iif(observed_ms < ?1, observed_ms, min(confirmed_ms, ?1)),"
                " observed_ms = ?1, observed_sequence = ?2"
                " WHERE observed_ms > ?1"
                " OR (observed_ms + ?3 <= ?1 AND observed_sequence + ?4 <= ?2)");
    sql_bind_integer(upsert, 1, head->now_ms);
    sql_bind_integer(upsert, 2, (int64_t)head->cursor.sequence);
    sql_bind_integer(upsert, 3, DAY_MS);
    sql_bind_integer(upsert, 4, CONFIRMING_CHANGE_COUNT);
    sql_run(writer, upsert);
    return sql_query_integer(writer, "SELECT confirmed_ms FROM purge_clock");
}

/* Handles up to `max_entry_count` entries of `expiries`. */
static void purge_expired_records(write_transaction *transaction, size_t max_entry_count) {
    sqlite_connection *const writer = transaction->writer;
    const store_snapshot *const head = &transaction->head;
    if (sql_query_integer(writer, "SELECT EXISTS (SELECT 1 FROM expiries)") == 0) {
        return;
    }
    const int64_t confirmed_ms = advance_purge_clock(writer, head);
    const int64_t cutoff_ms = MIN(confirmed_ms, head->now_ms - DAY_MS);
    sqlite3_stmt *const due = sql_prepare_cached(
        writer, "SELECT due_ms, key FROM expiries WHERE due_ms <= ? ORDER BY due_ms");
    sql_bind_integer(due, 1, cutoff_ms);
    for (size_t i = 0; i < max_entry_count && sql_step(writer, due); i++) {
        /* In a store from 0.1.0, an entry can be older than the record of its key. */
        const string_view key = row_get_text(writer, due, 1);
        store_record record;
        if (row_find(writer, key, &record) && !record_is_live(&record, cutoff_ms)) {
            row_delete(writer, key);
            update_totals(transaction, key, true, false);
        }
        sqlite3_stmt *const statement =
            sql_prepare_cached(writer, "DELETE FROM expiries WHERE due_ms = ? AND key = ?");
        sql_bind_integer(statement, 1, sqlite3_column_int64(due, 0));
        sql_bind_text(statement, 2, key);
        sql_run(writer, statement);
    }
}

/* Operations */

static bool versions_match(write_transaction *transaction, const atomic_write *write) {
    for (size_t i = 0; i < write->count; i++) {
        store_record stored = {.version = VERSION_ABSENT};
        row_find(transaction->writer, write->mutations[i].record.key, &stored);
        if (stored.version != write->mutations[i].record.version) {
            return false;
        }
    }
    return true;
}

static void apply_mutation(write_transaction *transaction, const store_mutation *mutation) {
    const bool existed = mutation->record.version != VERSION_ABSENT;
    if (mutation->remove) {
        expiry_cancel(transaction->writer, mutation->record.key);
        row_delete(transaction->writer, mutation->record.key);
        update_totals(transaction, mutation->record.key, existed, false);
    } else {
        put_record(transaction, &mutation->record, existed);
    }
}

static void log_write(write_transaction *transaction, const atomic_write *write) {
    for (size_t i = 0; i < write->count; i++) {
        const store_mutation *const mutation = &write->mutations[i];
        const bool claimed = !mutation->remove && record_is_claimed(&mutation->record);
        change_log_append(transaction->writer, &transaction->head,
                          claimed ? CHANGE_CLAIMED : CHANGE_UNCLAIMED, mutation->record.key);
    }
}

dibs_status sqlite_write(store *base, atomic_write *writes, size_t count, dibs_error *error) {
    sqlite_store *const self = (sqlite_store *)base;
    write_transaction transaction;
    RETURN_IF_ERROR(begin_transaction(&transaction, self, error));
    size_t mutation_count = 0;
    for (atomic_write *write = writes; write < writes + count; write++) {
        write->applied = versions_match(&transaction, write);
        for (size_t i = 0; write->applied && i < write->count; i++, mutation_count++) {
            apply_mutation(&transaction, &write->mutations[i]);
        }
    }
    /* After the writes, whose version checks it would break, and before logging, which records the
     * totals. */
    purge_expired_records(&transaction, mutation_count + EXTRA_PURGES_PER_COMMIT);
    for (const atomic_write *write = writes; write < writes + count; write++) {
        if (write->applied) {
            log_write(&transaction, write);
        }
    }
    return commit_transaction(&transaction);
}

/* Returns the number of records that it processed. */
static size_t load_batch(write_transaction *transaction, const store_record *records, size_t count,
                         bool *conflicted) {
    const int64_t deadline_ns = clock_get_ns() + LOAD_BATCH_NS;
    bool has_written = false;
    size_t done_count = 0;
    do {
        store_record stored;
        const bool existed = row_find(transaction->writer, records[done_count].key, &stored);
        conflicted[done_count] = existed && record_is_live(&stored, transaction->head.now_ms);
        if (!conflicted[done_count]) {
            put_record(transaction, &records[done_count], existed);
            has_written = true;
        }
    } while (++done_count < count && connection_is_ok(transaction->writer) &&
             clock_get_ns() < deadline_ns);
    if (has_written) {
        change_log_append(transaction->writer, &transaction->head, CHANGE_REBUILD, (string_view){});
    }
    return done_count;
}

dibs_status sqlite_load(store *base, const store_record *records, size_t count, bool *conflicted,
                        dibs_error *error) {
    sqlite_store *const self = (sqlite_store *)base;
    dibs_status status = DIBS_OK;
    for (size_t done_count = 0; done_count < count && status == DIBS_OK;) {
        const int64_t pause_ns = self->next_load_ns - clock_get_ns();
        if (pause_ns > 0) {
            clock_sleep(pause_ns);
        }
        write_transaction transaction;
        status = begin_transaction(&transaction, self, error);
        if (status == DIBS_OK) {
            done_count += load_batch(&transaction, records + done_count, count - done_count,
                                     conflicted + done_count);
            status = commit_transaction(&transaction);
        }
        self->next_load_ns = clock_get_ns() + LOAD_PAUSE_NS;
    }
    return status;
}

dibs_status sqlite_reserve(store *base, const reserved_list_change *change, dibs_error *error) {
    sqlite_store *const self = (sqlite_store *)base;
    write_transaction transaction;
    RETURN_IF_ERROR(begin_transaction(&transaction, self, error));
    for (size_t i = 0; i < change->removed_count; i++) {
        sql_execute_with_text(transaction.writer, "DELETE FROM reserved WHERE pattern = ?",
                              change->removed[i]);
    }
    reserved_insert_patterns(transaction.writer, change->added, change->added_count);
    change_log_append(transaction.writer, &transaction.head, CHANGE_RESERVED, (string_view){});
    return commit_transaction(&transaction);
}
