/* Lookups, scans, the change log and verification. Each reads one snapshot. */
#include "stores/sqlite/internal.h"

#include <stdio.h>

#include "base/error.h"
#include "base/machine.h"

static constexpr size_t MIN_LOOKUPS_FOR_MAPPING = 4096;

/* Lookups in a mapped file are faster, but SQLite drops the mapping after every commit, and
 * faulting it in again costs more than a few reads. So the file is mapped only after many lookups
 * without a commit. */
static void update_mapping(const sqlite_store *self, sqlite_connection *reader, size_t key_count) {
    if (!store_is_unchanged(&self->base, reader->lookup_version)) {
        reader->lookup_version = store_get_commit_version(&self->base);
        reader->lookup_count = 0;
    }
    reader->lookup_count += key_count;
    const bool should_map = reader->lookup_count >= MIN_LOOKUPS_FOR_MAPPING;
    if (should_map != reader->is_mapped) {
        /* Each connection has its own mapping, and an address space limit counts them all. */
        char sql[64];
        snprintf(sql, sizeof sql, "PRAGMA mmap_size = %zu",
                 should_map ? machine_get_memory_limit() / 4 / machine_get_core_count() : 0);
        sql_run_script(reader, sql);
        reader->is_mapped = should_map;
    }
}

/* After a success, call end_read(). */
static dibs_status begin_read(sqlite_store *self, sqlite_connection **out, store_snapshot *head,
                              dibs_error *error) {
    RETURN_IF_ERROR(sqlite_acquire_reader(self, out, error));
    sql_execute(*out, "BEGIN");
    *head = sqlite_read_head(self, *out);
    return DIBS_OK;
}

static dibs_status end_read(sqlite_store *self, sqlite_connection *reader) {
    sql_execute(reader, "COMMIT");
    return sqlite_release_reader(self, reader);
}

/* A restore can put another store in the same file, which takes a commit. `version` is the commit
 * version from before the open transaction began. */
static void recheck_identity(const sqlite_store *self, sqlite_connection *reader,
                             uint64_t version) {
    if (!store_is_unchanged(&self->base, reader->identity_version)) {
        sqlite_check_identity(self, reader,
                              (uint64_t)sql_query_integer(reader, "SELECT identity FROM settings"));
        reader->identity_version = connection_is_ok(reader) ? version : COMMIT_VERSION_NONE;
    }
}

dibs_status sqlite_get(store *base, const string_view *keys, size_t count, int64_t *now_ms,
                       store_record_visitor visit, void *context, dibs_error *error) {
    sqlite_store *const self = (sqlite_store *)base;
    sqlite_connection *reader = nullptr;
    RETURN_IF_ERROR(sqlite_acquire_reader(self, &reader, error));
    sqlite_check_unmoved_unless_watched(self, reader);
    update_mapping(self, reader, count);
    *now_ms = connection_get_time_ms(reader);
    const uint64_t version = store_get_commit_version(&self->base);
    sql_execute(reader, "BEGIN");
    for (size_t i = 0; i < count && connection_is_ok(reader); i++) {
        store_record record;
        if (keys[i].size <= DIBS_NAME_MAX && row_find(reader, keys[i], &record)) {
            reader->status = visit(i, &record, context);
        }
    }
    recheck_identity(self, reader, version);
    return end_read(self, reader);
}

static void visit_reserved(sqlite_connection *reader, const store_visitors *visitors) {
    sqlite3_stmt *const query =
        sql_prepare_cached(reader, "SELECT pattern FROM reserved ORDER BY pattern");
    while (sql_step(reader, query)) {
        const string_view pattern = row_get_text(reader, query, 0);
        if (connection_is_ok(reader)) {
            reader->status = visitors->reserved(pattern, visitors->context);
        }
    }
}

static void visit_keys(sqlite_connection *reader, const store_visitors *visitors) {
    /* If `expiries` is empty, every record is claimed, and only its key has to be read. */
    const bool all_claimed = !sql_query_integer(reader, "SELECT EXISTS (SELECT 1 FROM expiries)");
    sqlite3_stmt *const query = sql_prepare_cached(
        reader, all_claimed ? "SELECT key FROM names ORDER BY key"
                            : "SELECT key, held_until_ms IS NULL AND cooling_until_ms IS NULL"
                              " FROM names ORDER BY key");
    while (sql_step(reader, query)) {
        const string_view key = row_get_text(reader, query, 0);
        if (connection_is_ok(reader)) {
            reader->status =
                visitors->key(key, all_claimed || sqlite3_column_int(query, 1), visitors->context);
        }
    }
}

static void visit_records(sqlite_connection *reader, const store_visitors *visitors) {
    sqlite3_stmt *const query = sql_prepare_cached(reader, "SELECT * FROM names ORDER BY key");
    while (sql_step(reader, query)) {
        const store_record record = row_get_record(reader, query);
        if (connection_is_ok(reader)) {
            reader->status = visitors->record(&record, visitors->context);
        }
    }
}

dibs_status sqlite_scan(store *base, store_snapshot *snapshot, const store_visitors *visitors,
                        dibs_error *error) {
    sqlite_store *const self = (sqlite_store *)base;
    sqlite_connection *reader = nullptr;
    RETURN_IF_ERROR(begin_read(self, &reader, snapshot, error));
    if (visitors->reserved != nullptr) {
        visit_reserved(reader, visitors);
    }
    if (visitors->key != nullptr) {
        visit_keys(reader, visitors);
    }
    if (visitors->record != nullptr) {
        visit_records(reader, visitors);
    }
    return end_read(self, reader);
}

static change_summary visit_changes(sqlite_connection *reader, store_cursor cursor,
                                    store_key_visitor visit, void *context) {
    sqlite3_stmt *const query = sql_prepare_cached(
        reader,
        "SELECT sequence, token, kind, key FROM changes WHERE sequence >= ? ORDER BY sequence");
    sql_bind_integer(query, 1, (int64_t)cursor.sequence);
    if (!sql_step(reader, query) || sql_get_unsigned(query, 0) != cursor.sequence ||
        sql_get_unsigned(query, 1) != cursor.token) {
        return (change_summary){.needs_rebuild = true, .reserved_changed = true};
    }
    change_summary summary = {};
    while (sql_step(reader, query)) {
        const int kind = sqlite3_column_int(query, 2);
        const string_view key = row_get_text(reader, query, 3);
        if (kind == CHANGE_RESERVED) {
            summary.reserved_changed = true;
        } else if (kind != CHANGE_CLAIMED && kind != CHANGE_UNCLAIMED) {
            summary.needs_rebuild = true;
        } else if (visit != nullptr && connection_is_ok(reader)) {
            reader->status = visit(key, kind == CHANGE_CLAIMED, context);
        }
    }
    return summary;
}

dibs_status sqlite_read_changes(store *base, store_cursor *cursor, change_summary *summary,
                                store_key_visitor visit, void *context, dibs_error *error) {
    sqlite_store *const self = (sqlite_store *)base;
    sqlite_connection *reader = nullptr;
    store_snapshot head;
    RETURN_IF_ERROR(begin_read(self, &reader, &head, error));
    *summary = visit_changes(reader, *cursor, visit, context);
    RETURN_IF_ERROR(end_read(self, reader));
    *cursor = head.cursor;
    return DIBS_OK;
}

dibs_status sqlite_count_records(store *base, store_counts *counts, dibs_error *error) {
    sqlite_store *const self = (sqlite_store *)base;
    sqlite_connection *reader = nullptr;
    store_snapshot head;
    RETURN_IF_ERROR(begin_read(self, &reader, &head, error));
    sqlite3_stmt *const query =
        sql_prepare_cached(reader, "SELECT count(*), sum(held_until_ms > ?1),"
                                   " sum(ifnull(held_until_ms, 0) <= ?1 AND cooling_until_ms > ?1)"
                                   " FROM names WHERE key IN (SELECT key FROM expiries)"
                                   " AND (held_until_ms NOT NULL OR cooling_until_ms NOT NULL)");
    sql_bind_integer(query, 1, head.now_ms);
    if (sql_step(reader, query)) {
        counts->claimed = head.records - sql_get_unsigned(query, 0);
        counts->held = sql_get_unsigned(query, 1);
        counts->cooling = sql_get_unsigned(query, 2);
    }
    counts->bytes = (uint64_t)(sql_query_integer(reader, "PRAGMA page_count") *
                               sql_query_integer(reader, "PRAGMA page_size"));
    return end_read(self, reader);
}

static void verify_pages(sqlite_connection *reader) {
    sqlite3_stmt *const query = sql_prepare_cached(
        reader, "SELECT 'the store is damaged: ' || replace(integrity_check, char(10), ' ')"
                " FROM pragma_integrity_check(1) WHERE integrity_check != 'ok'");
    if (sql_step(reader, query)) {
        const char *const message = (const char *)sqlite3_column_text(query, 0);
        connection_fail(reader, DIBS_CORRUPT,
                        message != nullptr ? message : "the store is damaged");
    }
}

static void verify_records(sqlite_connection *reader, const store_snapshot *head) {
    sqlite3_stmt *const query = sql_prepare_cached(
        reader, "SELECT count(*), sum(length(CAST(key AS BLOB))), sum(typeof(key) != 'text'),"
                " sum(CASE WHEN held_until_ms NOT NULL OR cooling_until_ms NOT NULL THEN"
                "  NOT EXISTS (SELECT 1 FROM expiries WHERE expiries.key = names.key AND"
                "   due_ms = max(ifnull(held_until_ms, 0), ifnull(cooling_until_ms, 0))) END)"
                " FROM names");
    if (!sql_step(reader, query)) {
        return;
    }
    if (sql_get_unsigned(query, 0) != head->records ||
        sql_get_unsigned(query, 1) != head->key_bytes) {
        connection_fail(reader, DIBS_CORRUPT, "names were added or removed behind the change log");
    }
    if (sqlite3_column_int64(query, 2) != 0) {
        connection_fail(reader, DIBS_CORRUPT, "a key is not text");
    }
    if (sqlite3_column_int64(query, 3) != 0) {
        connection_fail(reader, DIBS_CORRUPT, "a hold or a cool-down is missing from the expiries");
    }
}

void sqlite_verify_contents(sqlite_connection *reader) {
    uint64_t identity = 0;
    const store_snapshot head = change_log_read_head(reader, &identity);
    verify_pages(reader);
    verify_records(reader, &head);
    if (!sql_query_integer(reader,
                           "SELECT count(*) = max(sequence) - min(sequence) + 1 FROM changes")) {
        connection_fail(reader, DIBS_CORRUPT, "the change log has a gap");
    }
}

dibs_status sqlite_verify(store *base, dibs_error *error) {
    sqlite_store *const self = (sqlite_store *)base;
    sqlite_connection *reader = nullptr;
    RETURN_IF_ERROR(sqlite_acquire_reader(self, &reader, error));
    sqlite3_db_release_memory(reader->database); /* to read the disk instead of the cache */
    sql_execute(reader, "BEGIN");
    sqlite_read_head(self, reader);
    sqlite_verify_contents(reader);
    return end_read(self, reader);
}
