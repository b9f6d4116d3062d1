/* The tables of an SQLite store, and conversion between records and rows. docs/store.md describes
 * the tables. */
#ifndef STORES_SQLITE_SCHEMA_H
#define STORES_SQLITE_SCHEMA_H

#include "stores/backend.h"
#include "stores/sqlite/connection.h"

/* The columns of `names`, the most often used first. A row can omit trailing columns, which read as
 * NULL. */
enum {
    COLUMN_KEY,
    COLUMN_SPELLING,
    COLUMN_OWNER,
    COLUMN_SINCE,
    COLUMN_HELD_UNTIL,
    COLUMN_COOLING_UNTIL,
    COLUMN_RENAMED_FROM,
    COLUMN_VERSION,
    COLUMN_COUNT
};

/* These values are stored in the change log. */
typedef enum : uint8_t {
    CHANGE_REBUILD = 0,
    CHANGE_CLAIMED = 1,
    CHANGE_UNCLAIMED = 2,
    CHANGE_RESERVED = 3,
} change_kind;

/* Creates the tables, with only the first column of `names`. */
void schema_create(sqlite_connection *connection, const store_header *header);

/* Does nothing if the table exists. A store from 0.1.0 gets it when it is first needed. */
void schema_create_purge_clock(sqlite_connection *connection);

/* Appends `column` to `names`, without rewriting its rows. */
void schema_add_column(sqlite_connection *connection, int column);

/* Fails the connection unless the database is a store in a format version that this release reads.
 */
void schema_check_format(sqlite_connection *connection);

store_header schema_read_header(sqlite_connection *connection);

/* Returns the number of leading columns that `record` needs, ignoring its version. */
int row_get_column_count(const store_record *record);

/* Binds the first `column_count` columns, except the version, to the parameters from `first_index`
 * on. */
void row_bind(sqlite3_stmt *statement, int first_index, int column_count,
              const store_record *record);

/* The results borrow from the statement's current row. */
string_view row_get_text(sqlite_connection *connection, sqlite3_stmt *statement, int column);
store_record row_get_record(sqlite_connection *connection, sqlite3_stmt *statement);

/* Returns false if `key` has no record. `record` is valid until the next call. */
bool row_find(sqlite_connection *connection, string_view key, store_record *record);

void row_delete(sqlite_connection *connection, string_view key);

void reserved_insert_patterns(sqlite_connection *connection, const string_view *patterns,
                              size_t count);

/* Appends a row with the token and totals of `head`, and advances its cursor. */
void change_log_append(sqlite_connection *connection, store_snapshot *head, change_kind kind,
                       string_view key);

/* Returns the state as of the last change, and sets `identity` to the store's. */
store_snapshot change_log_read_head(sqlite_connection *connection, uint64_t *identity);

/* Adds the expiry time of `record` to `expiries`, unless it is claimed. */
void expiry_schedule(sqlite_connection *connection, const store_record *record);

/* Removes the entry of the stored record of `key`. Call it before replacing or deleting that. */
void expiry_cancel(sqlite_connection *connection, string_view key);

#endif
