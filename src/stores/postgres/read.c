/* Lookups, the change log, and scans of one snapshot. */
#include "stores/postgres/internal.h"

#include <endian.h>
#include <stdio.h>

/* Lookups */

/* The columns of dibs.get() that follow those of the record. */
constexpr int COLUMN_ORDINAL = FIELD_COUNT;
constexpr int COLUMN_NOW_MS = FIELD_COUNT + 1;

static bool read_record(postgres_session *session, const PGresult *rows, int row,
                        store_record *record) {
    if (!wire_read_record(rows, row, record)) {
        session_fail(session, DIBS_CORRUPT,
                     "a record of dibs.names exceeds the maximum size of a name or owner");
    }
    return session_is_ok(session);
}

dibs_status postgres_get(store *self, const string_view *keys, size_t count, int64_t *now_ms,
                         store_record_visitor visit, void *context, dibs_error *error) {
    postgres_session session;
    session_begin(&session, postgres_get_pool(self), error);
    const PGresult *rows = nullptr;
    do {
        wire_message parameters = {};
        wire_add_number(&parameters, session_get_identity(&session));
        wire_add_strings(&parameters, keys, count);
        rows = session_query(&session, "SELECT * FROM dibs.get($1, $2)", &parameters);
    } while (postgres_recover_schema(&session));
    session_release(&session);
    *now_ms = (int64_t)wire_read_number(rows, 0, COLUMN_NOW_MS);
    for (int row = 0; row < libpq.PQntuples(rows) && session_is_ok(&session); row++) {
        const uint64_t ordinal = wire_read_number(rows, row, COLUMN_ORDINAL);
        store_record record;
        if (ordinal > 0 && ordinal <= count && read_record(&session, rows, row, &record)) {
            session.status = visit(ordinal - 1, &record, context);
        }
    }
    return session_end(&session);
}

/* The change log. A cursor is a server snapshot: its token is the log's epoch, and its sequence is
 * the snapshot's xmax. */

/* The values of dibs.changes.kinds. */
enum : uint8_t {
    CHANGE_CLAIMED = 1,
    CHANGE_UNCLAIMED,
    CHANGE_RESERVED,
    CHANGE_REBUILD
};

/* A binary pg_snapshot is a 32-bit count, then 64-bit ids: xmin, xmax, and the pending, ascending.
 */
constexpr size_t XMAX_OFFSET = 12;
constexpr size_t PENDING_OFFSET = 20;

static uint64_t read_transaction_id(string_view snapshot, size_t offset) {
    return be64toh(load64(snapshot.data + offset));
}

/* With more than CURSOR_MAX_PENDING pending ids, the sequence is the first that does not fit. Later
 * changes are then reported again, in the same order. */
static store_cursor parse_cursor(const PGresult *rows) {
    const string_view snapshot = wire_read_string(rows, 0, 1);
    const size_t pending_count = (snapshot.size - PENDING_OFFSET) / sizeof(uint64_t);
    const size_t stored_count = size_min(pending_count, CURSOR_MAX_PENDING);
    store_cursor cursor = {
        .sequence =
            read_transaction_id(snapshot, stored_count == pending_count
                                              ? XMAX_OFFSET
                                              : PENDING_OFFSET + stored_count * sizeof(uint64_t)),
        .token = wire_read_number(rows, 0, 0),
    };
    for (size_t i = 0; i < stored_count; i++) {
        const uint64_t id = read_transaction_id(snapshot, PENDING_OFFSET + i * sizeof id);
        cursor.pending[i] = (uint32_t)(cursor.sequence - id);
    }
    return cursor;
}

static const PGresult *poll_change_log(postgres_session *session, const store_cursor *cursor) {
    size_t pending_count = 0;
    while (pending_count < CURSOR_MAX_PENDING && cursor->pending[pending_count] != 0) {
        pending_count++;
    }
    wire_message parameters = {};
    wire_add_number(&parameters, session_get_identity(session));
    wire_add_number(&parameters, cursor->token);
    wire_add_number(&parameters, cursor->sequence);
    wire_add_array(&parameters, TYPE_BIGINT, pending_count);
    for (size_t i = 0; i < pending_count; i++) {
        wire_append_number(&parameters, cursor->sequence - cursor->pending[i]);
    }
    return session_query(session, "SELECT * FROM dibs.poll($1, $2, $3, $4)", &parameters);
}

bool postgres_read_cursor(postgres_session *session, store_cursor *cursor) {
    const PGresult *const rows = poll_change_log(session, &(store_cursor){});
    const bool found = libpq.PQntuples(rows) > 0;
    if (found) {
        *cursor = parse_cursor(rows);
    }
    return found;
}

static dibs_status visit_changes(const PGresult *rows, change_summary *summary,
                                 store_key_visitor visit, void *context) {
    dibs_status status = DIBS_OK;
    for (int row = 1; row < libpq.PQntuples(rows) && status == DIBS_OK; row++) {
        const uint64_t kind = wire_read_number(rows, row, 0);
        summary->reserved_changed |= kind == CHANGE_RESERVED;
        summary->needs_rebuild |= kind == CHANGE_REBUILD;
        if (kind <= CHANGE_UNCLAIMED && visit != nullptr) {
            status = visit(wire_read_string(rows, row, 1), kind == CHANGE_CLAIMED, context);
        }
    }
    return status;
}

dibs_status postgres_read_changes(store *self, store_cursor *cursor, change_summary *summary,
                                  store_key_visitor visit, void *context, dibs_error *error) {
    *summary = (change_summary){};
    postgres_session session;
    session_begin(&session, postgres_get_pool(self), error);
    const PGresult *rows = nullptr;
    do {
        while (libpq.PQntuples(rows = poll_change_log(&session, cursor)) == 0 &&
               session_is_ok(&session)) {
            postgres_begin_epoch(&session);
        }
    } while (postgres_recover_schema(&session));
    session_release(&session);
    const dibs_status visitor_status = visit_changes(rows, summary, visit, context);
    if (session_is_ok(&session) && visitor_status == DIBS_OK) {
        *cursor = parse_cursor(rows);
    }
    const dibs_status status = session_end(&session);
    return status != DIBS_OK ? status : visitor_status;
}

/* Scans */

typedef void (*row_visitor)(postgres_session *session, const PGresult *rows, int row,
                            const store_visitors *visitors);

static void visit_pattern(postgres_session *session, const PGresult *rows, int row,
                          const store_visitors *visitors) {
    session->status = visitors->reserved(wire_read_string(rows, row, 0), visitors->context);
}

static void visit_key(postgres_session *session, const PGresult *rows, int row,
                      const store_visitors *visitors) {
    session->status = visitors->key(wire_read_string(rows, row, 0),
                                    wire_read_number(rows, row, 1) == 0, visitors->context);
}

static void visit_record(postgres_session *session, const PGresult *rows, int row,
                         const store_visitors *visitors) {
    store_record record;
    if (read_record(session, rows, row, &record)) {
        session->status = visitors->record(&record, visitors->context);
    }
}

/* The server produces the next batch of rows while the current one is visited. */
static void scan_rows(postgres_session *session, const char *query, row_visitor visit,
                      const store_visitors *visitors) {
    constexpr int FETCH_ROWS = 4096;
    char sql[256];
    snprintf(sql, sizeof sql, "DECLARE scan NO SCROLL CURSOR FOR %s", query);
    session_run_script(session, sql);
    snprintf(sql, sizeof sql, "FETCH %d FROM scan", FETCH_ROWS);
    session_send(session, sql, nullptr);
    for (int count = FETCH_ROWS; count == FETCH_ROWS;) {
        const PGresult *const rows = session_receive(session);
        count = libpq.PQntuples(rows);
        session_send(session, count == FETCH_ROWS ? sql : "CLOSE scan", nullptr);
        for (int row = 0; row < count && session_is_ok(session); row++) {
            visit(session, rows, row, visitors);
        }
    }
    session_receive(session);
}

/* As the planner does: the rows per page at the last ANALYZE, times the current page count. */
static void estimate_totals(postgres_session *session, store_snapshot *snapshot) {
    const PGresult *const row = session_query(
        session,
        "SELECT dibs.now_ms(), records::bigint, (records * key_size)::bigint FROM"
        " (SELECT pg_relation_size(oid) / current_setting('block_size')::int *"
        "   CASE WHEN relpages > 0 AND reltuples > 0 THEN reltuples / relpages ELSE 100 END"
        "  FROM pg_class WHERE oid = 'dibs.names'::regclass) total (records),"
        " (SELECT coalesce((SELECT avg_width - 1 FROM pg_stats WHERE schemaname = 'dibs'"
        "    AND tablename = 'names' AND attname = 'key'),"
        "   (SELECT avg(length(key)) FROM (SELECT key FROM dibs.names LIMIT 256) first)))"
        "  sample (key_size)",
        nullptr);
    snapshot->now_ms = (int64_t)wire_read_number(row, 0, 0);
    snapshot->records = wire_read_number(row, 0, 1);
    snapshot->key_bytes = wire_read_number(row, 0, 2);
}

/* The locks come before the snapshot, because TRUNCATE is not MVCC-safe: a table that a restore
 * reloads after the snapshot would read as empty. A sort would not return its first row in time. */
static bool try_begin_snapshot(postgres_session *session, store_cursor *cursor) {
    session_begin_long_transaction(
        session, "REPEATABLE READ READ ONLY",
        "SET LOCAL enable_sort = off; SET LOCAL jit = off;"
        "LOCK dibs.names, dibs.changes, dibs.reserved, dibs.settings, dibs.feed"
        " IN ACCESS SHARE MODE");
    return postgres_read_cursor(session, cursor);
}

/* Begins a read-only transaction on one snapshot of a complete store, and reads its cursor. */
static void begin_snapshot(postgres_session *session, store_cursor *cursor) {
    do {
        while (!try_begin_snapshot(session, cursor) && session_is_ok(session)) {
            session_run_script(session, "ROLLBACK");
            postgres_begin_epoch(session);
        }
    } while (postgres_recover_schema(session));
}

dibs_status postgres_scan(store *self, store_snapshot *snapshot, const store_visitors *visitors,
                          dibs_error *error) {
    postgres_session session;
    session_begin_scan(&session, postgres_get_pool(self), error);
    begin_snapshot(&session, &snapshot->cursor);
    estimate_totals(&session, snapshot);
    if (visitors->reserved != nullptr) {
        scan_rows(&session, "SELECT pattern FROM dibs.reserved ORDER BY pattern", visit_pattern,
                  visitors);
    }
    if (visitors->key != nullptr) {
        scan_rows(
            &session,
            "SELECT key, coalesce(held_until_ms, cooling_until_ms) FROM dibs.names ORDER BY key",
            visit_key, visitors);
    }
    if (visitors->record != nullptr) {
        scan_rows(&session, "SELECT * FROM dibs.names ORDER BY key", visit_record, visitors);
    }
    session_run_script(&session, "COMMIT");
    return session_end(&session);
}

/* A statement that reads every record has no deadline, but the setup before it has. */
static void begin_long_read(postgres_session *session, store *self, dibs_error *error) {
    session_begin_scan(session, postgres_get_pool(self), error);
    begin_snapshot(session, &(store_cursor){});
    session->has_no_deadline = true;
}

dibs_status postgres_count_records(store *self, store_counts *counts, dibs_error *error) {
    postgres_session session;
    begin_long_read(&session, self, error);
    const PGresult *const row = session_query(
        &session,
        "SELECT count(*) FILTER (WHERE held_until_ms IS NULL AND cooling_until_ms IS NULL),"
        " count(*) FILTER (WHERE held_until_ms > now_ms),"
        " count(*) FILTER (WHERE cooling_until_ms > now_ms"
        "  AND coalesce(held_until_ms, 0) <= now_ms),"
        " pg_total_relation_size('dibs.names') + pg_total_relation_size('dibs.changes')"
        " FROM dibs.names, (SELECT dibs.now_ms() OFFSET 0) clock",
        nullptr);
    *counts = (store_counts){wire_read_number(row, 0, 0), wire_read_number(row, 0, 1),
                             wire_read_number(row, 0, 2), wire_read_number(row, 0, 3)};
    session_run_script(&session, "COMMIT");
    return session_end(&session);
}

static void require_no_rows(postgres_session *session, const char *query, const char *message) {
    if (libpq.PQntuples(session_query(session, query, nullptr)) > 0) {
        session_fail(session, DIBS_CORRUPT, message);
    }
}

dibs_status postgres_verify(store *self, dibs_error *error) {
    postgres_session session;
    begin_long_read(&session, self, error);
    require_no_rows(
        &session,
        "SELECT WHERE NOT EXISTS (SELECT FROM pg_index WHERE indisprimary AND indisvalid"
        " AND indrelid = 'dibs.names'::regclass AND indkey::text = '1')",
        "the table dibs.names has no valid primary key");
    require_no_rows(
        &session,
        "SELECT FROM pg_class WHERE oid = 'dibs.names'::regclass AND relpersistence <> 'p'",
        "the table dibs.names is unlogged, so a crash would empty it");
    require_no_rows(&session,
                    "SELECT FROM dibs.names n WHERE ctid IS DISTINCT FROM"
                    " (SELECT ctid FROM dibs.names WHERE key = n.key LIMIT 1) LIMIT 1",
                    "the primary key of dibs.names lacks a record, or a key is duplicated");
    session_run_script(&session, "COMMIT");
    return session_end(&session);
}
