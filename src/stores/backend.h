/* The interface that a database implements to be a store. Each back end is a directory that defines
 * a store_backend, and a row in the table of dispatch.c.
 *
 * Each slot has the contract of the matching function in store.h; only additions are noted here. A
 * back end calls its own functions directly, and never those of dispatch.c. */
#ifndef STORES_BACKEND_H
#define STORES_BACKEND_H

#include "base/string_view.h"
#include "stores/store.h"

static constexpr uint32_t DEFAULT_TIMEOUT_MS = 30000;
/* The version of a builder's records, which need not store one. Every write must set a different
 * version. */
static constexpr uint64_t VERSION_IMPORTED = 1;

/* NOLINTBEGIN(readability-redundant-parentheses): typeof needs them */
typedef typeof(store_write) *backend_writer;

typedef struct store_backend {
    /* Fills in every field of the store except `fork_depth`. `timeout_ms` is not 0. */
    typeof(store_open) *open;
    typeof(store_close) *close;

    /* Fills in every field of the builder except `backend`. Of two builders for one location, at
     * most one commits. */
    typeof(store_builder_begin) *builder_begin;
    typeof(store_builder_add) *builder_add;
    typeof(store_builder_commit) *builder_commit;
    typeof(store_builder_abort) *builder_abort;

    /* Reads the clock before the records, so that none counts as expired too early. Returns
     * DIBS_CORRUPT, as `scan` does, for a record that exceeds the limits of dibs/rule.h. */
    typeof(store_get) *get;
    /* `visitors` is not nullptr. */
    typeof(store_scan) *scan;
    /* Need not report the purge of an expired record, whose last change was never `claimed`. */
    typeof(store_read_changes) *read_changes;
    /* nullptr if the store has no commit version. */
    typeof(store_start_watcher) *start_watcher;

    /* Also purges records that expired long ago, faster than writes can create them. */
    backend_writer write;
    /* Sets new versions, like any write, because a writer may have read an earlier record of the
     * key. */
    typeof(store_load) *load;
    typeof(store_reserve) *reserve;

    typeof(store_count_records) *count_records;
    typeof(store_verify) *verify;
    /* Both are nullptr unless the store is a file. The request's `timeout_ms` is not 0. */
    typeof(store_backup) *backup;
    dibs_status (*restore)(const struct store_backend *backend, const char *location,
                           const store_restore_request *request,
                           char replaced_path[static PATH_MAX], dibs_error *error);
} store_backend;

/* Declares the functions PREFIX_get, PREFIX_write and so on, which every back end defines outside
 * its backend.c. */
#define DECLARE_BACKEND_SLOTS(prefix)                                                              \
    typeof(store_builder_begin) prefix##_builder_begin;                                            \
    typeof(store_builder_add) prefix##_builder_add;                                                \
    typeof(store_builder_commit) prefix##_builder_commit;                                          \
    typeof(store_builder_abort) prefix##_builder_abort;                                            \
    typeof(store_get) prefix##_get;                                                                \
    typeof(store_scan) prefix##_scan;                                                              \
    typeof(store_read_changes) prefix##_read_changes;                                              \
    typeof(store_write) prefix##_write;                                                            \
    typeof(store_load) prefix##_load;                                                              \
    typeof(store_reserve) prefix##_reserve;                                                        \
    typeof(store_count_records) prefix##_count_records;                                            \
    typeof(store_verify) prefix##_verify

/* Their initializers for a store_backend, with those of PREFIX_open and PREFIX_close. */
#define BACKEND_SLOTS(prefix)                                                                      \
    .open = prefix##_open, .close = prefix##_close, .builder_begin = prefix##_builder_begin,       \
    .builder_add = prefix##_builder_add, .builder_commit = prefix##_builder_commit,                \
    .builder_abort = prefix##_builder_abort, .get = prefix##_get, .scan = prefix##_scan,           \
    .read_changes = prefix##_read_changes, .write = prefix##_write, .load = prefix##_load,         \
    .reserve = prefix##_reserve, .count_records = prefix##_count_records,                          \
    .verify = prefix##_verify
/* NOLINTEND(readability-redundant-parentheses) */

extern const store_backend SQLITE_BACKEND;
extern const store_backend POSTGRES_BACKEND;
extern const store_backend MONGODB_BACKEND;

/* Helpers for back ends */

/* Returns the spelling as it is stored: empty if it equals the key. */
static inline string_view record_get_stored_spelling(const store_record *record) {
    return string_equals(record->spelling, record->key) ? (string_view){} : record->spelling;
}

/* Fills in the fields that a stored record omits. Returns false if a field exceeds its maximum
 * size. */
static inline bool record_fill_defaults(store_record *record) {
    if (record->spelling.size == 0) {
        record->spelling = record->key;
    }
    if (record->version == VERSION_ABSENT) {
        record->version = VERSION_IMPORTED;
    }
    return size_max(record->key.size, record->spelling.size) <= DIBS_NAME_MAX &&
           record->owner.size <= DIBS_OWNER_MAX;
}

/* Adds to `error` that the write may have committed, and returns DIBS_OUTCOME_UNKNOWN. */
[[nodiscard]] dibs_status backend_report_unknown_outcome(dibs_error *error);

/* Returns DIBS_BAD_ARGUMENT unless the keys ascend strictly from `last_key`, which it then sets to
 * the last of them. */
[[nodiscard]] dibs_status backend_validate_key_order(dibs_text *last_key,
                                                     const store_record *records, size_t count,
                                                     dibs_error *error);

/* Implements `load` with conditional writes. It reads only the keys whose write conflicted. */
[[nodiscard]] dibs_status backend_load_by_writes(store *self, backend_writer write,
                                                 const store_record *records, size_t count,
                                                 bool *conflicted, dibs_error *error);

#endif
