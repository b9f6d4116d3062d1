#include "stores/sqlite/schema.h"

#include <stdio.h>

#include "base/error.h"

static constexpr int APPLICATION_ID = 0x64696273; /* "dibs" */

/* New stores have FORMAT_VERSION. Every version from MIN_FORMAT_VERSION to that one must open. */
static constexpr int MIN_FORMAT_VERSION = 1;
static constexpr int FORMAT_VERSION = 1;

/* Keys are TEXT, which SQLite compares as bytes, and faster than BLOB. `expiries` is a table
 * because creating a partial index would read a freshly loaded store once more. */
static constexpr char TABLES[] =
    "CREATE TABLE settings(identity INTEGER, rule INTEGER, rule_version INTEGER,"
    " min_length INTEGER, max_length INTEGER, cooldown_ms INTEGER);"
    "CREATE TABLE names(key TEXT PRIMARY KEY) WITHOUT ROWID;"
    "CREATE TABLE expiries(due_ms INTEGER, key TEXT, PRIMARY KEY(due_ms, key)) WITHOUT ROWID;"
    "CREATE TABLE reserved(pattern TEXT PRIMARY KEY) WITHOUT ROWID;"
    "CREATE TABLE changes(sequence INTEGER PRIMARY KEY, token INTEGER, kind INTEGER, key TEXT,"
    " records INTEGER, key_bytes INTEGER);";

static const char *const OPTIONAL_COLUMNS[COLUMN_COUNT] = {
    [COLUMN_SPELLING] = "spelling TEXT",
    [COLUMN_OWNER] = "owner TEXT",
    [COLUMN_SINCE] = "since_ms INTEGER",
    [COLUMN_HELD_UNTIL] = "held_until_ms INTEGER",
    [COLUMN_COOLING_UNTIL] = "cooling_until_ms INTEGER",
    [COLUMN_RENAMED_FROM] = "renamed_from INTEGER",
    [COLUMN_VERSION] = "stamp INTEGER",
};

void schema_create(sqlite_connection *connection, const store_header *header) {
    char format[80];
    snprintf(format, sizeof format, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, FORMAT_VERSION);
    sql_run_script(connection, format);
    sql_run_script(connection, TABLES);

    sqlite3_stmt *const insert =
        sql_prepare_cached(connection, "INSERT INTO settings VALUES(?, ?, ?, ?, ?, ?)");
    sql_bind_integer(insert, 1, (int64_t)header->identity);
    sql_bind_integer(insert, 2, header->settings.rule);
    sql_bind_integer(insert, 3, header->rule_version);
    sql_bind_integer(insert, 4, header->settings.min_length);
    sql_bind_integer(insert, 5, header->settings.max_length);
    sql_bind_integer(insert, 6, header->settings.cooldown_ms);
    sql_run(connection, insert);
}

void schema_create_purge_clock(sqlite_connection *connection) {
    sql_execute(connection, "CREATE TABLE IF NOT EXISTS purge_clock(id INTEGER PRIMARY KEY,"
                            " confirmed_ms INTEGER, observed_ms INTEGER,"
                            " observed_sequence INTEGER)");
}

void schema_add_column(sqlite_connection *connection, int column) {
    char sql[80];
    snprintf(sql, sizeof sql, "ALTER TABLE names ADD COLUMN %s", OPTIONAL_COLUMNS[column]);
    sql_run_script(connection, sql);
}

void schema_check_format(sqlite_connection *connection) {
    if (sql_query_integer(connection, "PRAGMA application_id") != APPLICATION_ID) {
        connection_fail(connection, DIBS_FOREIGN, "not a dibs store");
    }
    const int version = (int)sql_query_integer(connection, "PRAGMA user_version");
    if (version > FORMAT_VERSION) {
        connection->status =
            FAIL(connection->error, DIBS_NEWER_FORMAT,
                 "%s: the store has format %d, and this dibs reads up to format %d",
                 connection->name, version, FORMAT_VERSION);
    } else if (version < MIN_FORMAT_VERSION && connection_is_ok(connection)) {
        connection->status =
            FAIL(connection->error, DIBS_CORRUPT,
                 "%s: the store is damaged: its format version is %d, and the minimum is %d",
                 connection->name, version, MIN_FORMAT_VERSION);
    }
}

store_header schema_read_header(sqlite_connection *connection) {
    sqlite3_stmt *const query = sql_prepare_cached(connection, "SELECT * FROM settings");
    if (!sql_step(connection, query)) {
        connection_fail(connection, DIBS_CORRUPT, "the settings table is empty");
        return (store_header){};
    }
    return (store_header){
        .identity = sql_get_unsigned(query, 0),
        .settings.rule = (dibs_rule)sqlite3_column_int(query, 1),
        .rule_version = (unsigned)sqlite3_column_int(query, 2),
        .settings.min_length = (unsigned)sqlite3_column_int(query, 3),
        .settings.max_length = (unsigned)sqlite3_column_int(query, 4),
        .settings.cooldown_ms = sqlite3_column_int64(query, 5),
    };
}

/* Records */

static int64_t get_integer_field(const store_record *record, int column) {
    switch (column) {
    case COLUMN_SINCE:
        return record->since_ms;
    case COLUMN_HELD_UNTIL:
        return record->held_until_ms;
    case COLUMN_COOLING_UNTIL:
        return record->cooling_until_ms;
    default:
        return (int64_t)record->renamed_from;
    }
}

int row_get_column_count(const store_record *record) {
    for (int column = COLUMN_RENAMED_FROM; column >= COLUMN_SINCE; column--) {
        if (get_integer_field(record, column) != 0) {
            return column + 1;
        }
    }
    if (record->owner.size > 0) {
        return COLUMN_OWNER + 1;
    }
    return (record_get_stored_spelling(record).size > 0 ? COLUMN_SPELLING : COLUMN_KEY) + 1;
}

void row_bind(sqlite3_stmt *statement, int first_index, int column_count,
              const store_record *record) {
    sql_bind_text(statement, first_index + COLUMN_KEY, record->key);
    if (column_count > COLUMN_SPELLING) {
        sql_bind_text(statement, first_index + COLUMN_SPELLING, record_get_stored_spelling(record));
    }
    if (column_count > COLUMN_OWNER) {
        sql_bind_text(statement, first_index + COLUMN_OWNER, record->owner);
    }
    for (int column = COLUMN_SINCE; column < column_count && column < COLUMN_VERSION; column++) {
        const int64_t number = get_integer_field(record, column);
        if (number == 0) {
            sql_bind_text(statement, first_index + column, (string_view){});
        } else {
            sql_bind_integer(statement, first_index + column, number);
        }
    }
}

string_view row_get_text(sqlite_connection *connection, sqlite3_stmt *statement, int column) {
    /* Read as a blob, because reading it as text would copy it to append a NUL. */
    sqlite3_value *const value = sqlite3_column_value(statement, column);
    const char *const data = sqlite3_value_blob(value);
    const size_t size = (size_t)sqlite3_value_bytes(value);
    if (UNLIKELY(size > DIBS_NAME_MAX)) {
        connection_fail(connection, DIBS_CORRUPT,
                        "the store holds a name or an owner that is too long");
    } else if (UNLIKELY(data == nullptr && size > 0)) {
        connection->status = FAIL_NO_MEMORY(connection->error);
    }
    return (string_view){data, size};
}

store_record row_get_record(sqlite_connection *connection, sqlite3_stmt *statement) {
    store_record record = {
        .key = row_get_text(connection, statement, COLUMN_KEY),
        .spelling = row_get_text(connection, statement, COLUMN_SPELLING),
        .owner = row_get_text(connection, statement, COLUMN_OWNER),
        .since_ms = sqlite3_column_int64(statement, COLUMN_SINCE),
        .held_until_ms = sqlite3_column_int64(statement, COLUMN_HELD_UNTIL),
        .cooling_until_ms = sqlite3_column_int64(statement, COLUMN_COOLING_UNTIL),
        .renamed_from = sql_get_unsigned(statement, COLUMN_RENAMED_FROM),
        .version = sql_get_unsigned(statement, COLUMN_VERSION),
    };
    record_fill_defaults(&record); /* row_get_text() has checked the sizes */
    return record;
}

bool row_find(sqlite_connection *connection, string_view key, store_record *record) {
    sqlite3_stmt *const query = sql_prepare_cached(connection, "SELECT * FROM names WHERE key = ?");
    sql_bind_text(query, 1, key);
    if (!sql_step(connection, query)) {
        return false;
    }
    *record = row_get_record(connection, query);
    return connection_is_ok(connection);
}

void row_delete(sqlite_connection *connection, string_view key) {
    sql_execute_with_text(connection, "DELETE FROM names WHERE key = ?", key);
}

/* The other tables */

void reserved_insert_patterns(sqlite_connection *connection, const string_view *patterns,
                              size_t count) {
    for (size_t i = 0; i < count; i++) {
        sql_execute_with_text(connection, "INSERT OR IGNORE INTO reserved VALUES(?)", patterns[i]);
    }
}

void change_log_append(sqlite_connection *connection, store_snapshot *head, change_kind kind,
                       string_view key) {
    sqlite3_stmt *const insert =
        sql_prepare_cached(connection, "INSERT INTO changes VALUES(?, ?, ?, ?, ?, ?)");
    sql_bind_integer(insert, 1, (int64_t)++head->cursor.sequence);
    sql_bind_integer(insert, 2, (int64_t)head->cursor.token);
    sql_bind_integer(insert, 3, kind);
    sql_bind_text(insert, 4, key);
    sql_bind_integer(insert, 5, (int64_t)head->records);
    sql_bind_integer(insert, 6, (int64_t)head->key_bytes);
    sql_run(connection, insert);
}

store_snapshot change_log_read_head(sqlite_connection *connection, uint64_t *identity) {
    store_snapshot head = {.now_ms = connection_get_time_ms(connection)};
    sqlite3_stmt *const query = sql_prepare_cached(
        connection, "SELECT sequence, token, records, key_bytes, (SELECT identity FROM settings)"
                    " FROM changes ORDER BY sequence DESC LIMIT 1");
    if (!sql_step(connection, query)) {
        connection_fail(connection, DIBS_CORRUPT, "the change log is empty");
        return head;
    }
    head.cursor.sequence = sql_get_unsigned(query, 0);
    head.cursor.token = sql_get_unsigned(query, 1);
    head.records = sql_get_unsigned(query, 2);
    head.key_bytes = sql_get_unsigned(query, 3);
    *identity = sql_get_unsigned(query, 4);
    sqlite3_reset(query);
    return head;
}

void expiry_schedule(sqlite_connection *connection, const store_record *record) {
    if (record_is_claimed(record)) {
        return;
    }
    sqlite3_stmt *const insert =
        sql_prepare_cached(connection, "INSERT OR IGNORE INTO expiries VALUES(max(?, ?), ?)");
    sql_bind_integer(insert, 1, record->held_until_ms);
    sql_bind_integer(insert, 2, record->cooling_until_ms);
    sql_bind_text(insert, 3, record->key);
    sql_run(connection, insert);
}

void expiry_cancel(sqlite_connection *connection, string_view key) {
    sql_execute_with_text(connection,
                          "DELETE FROM expiries WHERE key = ?1 AND due_ms = (SELECT"
                          " max(ifnull(held_until_ms, 0), ifnull(cooling_until_ms, 0))"
                          " FROM names WHERE key = ?1)",
                          key);
}
