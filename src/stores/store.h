/* The store is the source of truth about who owns which name. This interface has the few primitives
 * that every database can offer; dispatch.c forwards them to a back end.
 *
 * A store has no business rules, and compares keys as bytes. Every function that takes a store,
 * except store_close(), is thread-safe. Each waits for a busy database until the timeout, and names
 * the store in its errors. A read sees every write that was acknowledged before it began, and never
 * waits for a writer.
 *
 * A visitor's arguments are valid until it returns, and it may call the store. Any status other
 * than DIBS_OK stops the visit and is returned to the caller; the visitor fills in the error. */
#ifndef STORES_STORE_H
#define STORES_STORE_H

#include <dibs/lifecycle.h>

#include <limits.h>
#include <stdatomic.h>

#include "base/string_view.h"

typedef struct {
    dibs_settings settings; /* with defaults filled in */
    unsigned rule_version;
    uint64_t identity; /* random, generated at creation */
} store_header;

static constexpr int CURSOR_MAX_PENDING = 60;

/* A position in the commit history of one store. The token is that of the commit, which
 * distinguishes a store that was restored and then written past the same sequence number. A zeroed
 * cursor matches no history. */
typedef struct {
    uint64_t sequence;
    uint64_t token;
    /* If commits can become visible out of order: the distance before `sequence` of each one that
     * was still in progress, largest first, followed by zeros. All zeros in SQLite. */
    uint32_t pending[CURSOR_MAX_PENDING];
} store_cursor;

/* Times are milliseconds since 1970 by the store's clock. An expired record remains readable until
 * a later write purges it. */
typedef struct {
    string_view key;
    string_view spelling;     /* in a write, empty stands for the key */
    string_view owner;        /* empty if there is no owner */
    int64_t since_ms;         /* 0 if not known */
    int64_t held_until_ms;    /* 0 unless held */
    int64_t cooling_until_ms; /* 0 unless cooling down, possibly under a hold */
    uint64_t renamed_from;    /* a hash of the owner's previous key after a rename, or 0 */
    uint64_t version;         /* set by the store, new with every write, never VERSION_ABSENT */
} store_record;

static constexpr uint64_t VERSION_ABSENT = 0;

static inline bool record_is_claimed(const store_record *record) {
    return record->held_until_ms == 0 && record->cooling_until_ms == 0;
}

static inline bool record_is_live(const store_record *record, int64_t now_ms) {
    return record_is_claimed(record) || record->held_until_ms > now_ms ||
           record->cooling_until_ms > now_ms;
}

static inline dibs_state record_get_state(const store_record *record, int64_t now_ms) {
    if (record_is_claimed(record)) {
        return DIBS_STATE_CLAIMED;
    }
    if (record->held_until_ms > now_ms) {
        return DIBS_STATE_HELD;
    }
    return record->cooling_until_ms > now_ms ? DIBS_STATE_COOLING : DIBS_STATE_ABSENT;
}

/* Locations. A location is a path or a URL, and a URL can contain a password. */

/* Returns the size of what precedes "://" in a URL, or 0 for a path. */
size_t location_get_scheme_size(const char *location);

/* Returns DIBS_BAD_ARGUMENT for a location whose password could be parsed as part of a path, a host
 * or a database name, and then be quoted in a message. */
[[nodiscard]] dibs_status location_validate(const char *location, dibs_error *error);

typedef struct {
    char text[256];
} location_label;

/* Returns a validated URL without its user, password and options, for use in messages. */
location_label location_format_label(const char *url);

/* Opening */

/* What differs between databases, as far as the layers above need to know. */
typedef enum : unsigned {
    /* store_read_changes() visits keys. Without that, no index can be kept current. */
    STORE_CHANGE_LOG = 1U << 0,
    /* A read costs no network round trip, so there is nothing to gain by sharing or skipping it. */
    STORE_LOCAL_READS = 1U << 1,
    /* The database can process one commit while the next is being sent. */
    STORE_CONCURRENT_WRITES = 1U << 2,
    /* Index, token and temporary files can be kept beside store_get_sidecar_path(). */
    STORE_SIDECAR_FILES = 1U << 3,
    /* While a scan is open, every commit makes the store's files grow. */
    STORE_SCANS_PIN_LOG = 1U << 4,
} store_capability;

/* The first member of a back end's own struct. Only `commit_version` changes while the store is
 * open. */
typedef struct {
    const struct store_backend *backend;
    const char *kind; /* static, such as "sqlite" */
    const char *path; /* read it through store_get_sidecar_path() */
    store_header header;
    uint32_t timeout_ms;
    unsigned fork_depth;                            /* of the process that opened it */
    unsigned capabilities;                          /* of store_capability */
    const _Atomic uint64_t *_Atomic commit_version; /* changes with every commit; or nullptr */
} store;

static inline bool store_has_capability(const store *self, store_capability capability) {
    return (self->capabilities & capability) != 0;
}

/* Returns an absolute path, or nullptr without STORE_SIDECAR_FILES. */
static inline const char *store_get_sidecar_path(const store *self) {
    return self->path;
}

/* Never creates a store. A `timeout_ms` of 0 means 30 seconds. Returns DIBS_NOT_FOUND if there is
 * no store, DIBS_FOREIGN if `location` holds something else, DIBS_NEWER_FORMAT if a later release
 * wrote it, and DIBS_UNSUPPORTED if this build has no back end for its scheme. */
[[nodiscard]] dibs_status store_open(store **out, const char *location, uint32_t timeout_ms,
                                     dibs_error *error);

/* Accepts nullptr. */
void store_close(store *self);

/* Creating */

typedef struct {
    dibs_settings settings; /* with defaults filled in */
    unsigned rule_version;
    const string_view *reserved;
    size_t reserved_count;
} store_definition;

/* A new store that is being filled, by one thread at a time. It cannot be opened until it is
 * committed. */
typedef struct {
    const struct store_backend *backend;
    const char *path; /* these three fields describe the store as it will be committed */
    store_header header;
    store_cursor cursor;
} store_builder;

/* Returns what store_get_sidecar_path() will return for the committed store. */
static inline const char *store_builder_get_sidecar_path(const store_builder *builder) {
    return builder->path;
}

/* Follow a success with store_builder_commit() or store_builder_abort(). Returns DIBS_EXISTS if
 * `location` already holds a store. */
[[nodiscard]] dibs_status store_builder_begin(store_builder **out, const char *location,
                                              const store_definition *definition,
                                              dibs_error *error);

/* Keys must ascend strictly, within a call and across calls. Pass thousands of records at a time.
 * After a failure the builder can only be aborted. */
[[nodiscard]] dibs_status store_builder_add(store_builder *builder, const store_record *records,
                                            size_t count, dibs_error *error);

/* Creates the store atomically and durably, and frees the builder. Returns DIBS_EXISTS if another
 * store was created at the location meanwhile. */
[[nodiscard]] dibs_status store_builder_commit(store_builder *builder, dibs_error *error);

/* Accepts nullptr. */
void store_builder_abort(store_builder *builder);

/* Creates a store with no records. */
[[nodiscard]] dibs_status store_create(const char *location, const store_definition *definition,
                                       dibs_error *error);

/* Reading */

typedef dibs_status (*store_record_visitor)(size_t index, const store_record *record,
                                            void *context);

/* Sets `now_ms` to the store's clock, then visits the record of each keys[index] that has one. An
 * empty key has none. */
[[nodiscard]] dibs_status store_get(store *self, const string_view *keys, size_t count,
                                    int64_t *now_ms, store_record_visitor visit, void *context,
                                    dibs_error *error);

/* Sets live[i] if keys[i] has a record that has not expired. */
[[nodiscard]] dibs_status store_check_live(store *self, const string_view *keys, size_t count,
                                           bool *live, dibs_error *error);

/* The state of the store at one moment. The totals include expired records, and may be estimates.
 */
typedef struct {
    store_cursor cursor;
    int64_t now_ms;
    uint64_t records;
    uint64_t key_bytes;
} store_snapshot;

/* A key that is not `claimed` is held, cooling down, expired or deleted. */
typedef dibs_status (*store_key_visitor)(string_view key, bool claimed, void *context);

/* Each visitor may be nullptr. */
typedef struct {
    dibs_status (*reserved)(string_view pattern, void *context);
    store_key_visitor key; /* faster than `record` */
    dibs_status (*record)(const store_record *record, void *context);
    void *context;
} store_visitors;

/* Fills in `snapshot`, then visits the contents as of that snapshot: the reserved patterns, the
 * keys and the records, each in byte order. If `visitors` is nullptr it costs as little as a
 * lookup. A store without STORE_CHANGE_LOG may continue from a later snapshot if the first one
 * expires. */
[[nodiscard]] dibs_status store_scan(store *self, store_snapshot *snapshot,
                                     const store_visitors *visitors, dibs_error *error);

/* Following changes */

typedef struct {
    /* The visited keys are incomplete: there was a bulk load, or the cursor was pruned from the
     * change log or belongs to another history. */
    bool needs_rebuild;
    bool reserved_changed; /* also true if the cursor is unknown */
} change_summary;

/* Visits the keys written since `cursor`, oldest first, and advances it to the latest commit, also
 * if `needs_rebuild` is set. A key whose last visit has `claimed` is now claimed. `visit` may be
 * nullptr. A failure leaves `cursor` unchanged. Returns DIBS_FOREIGN if another store has replaced
 * this one. */
[[nodiscard]] dibs_status store_read_changes(store *self, store_cursor *cursor,
                                             change_summary *summary, store_key_visitor visit,
                                             void *context, dibs_error *error);

static constexpr uint64_t COMMIT_VERSION_NONE = 0;

/* Arranges for the commit version to become COMMIT_VERSION_NONE if the store is removed or
 * replaced, which no commit would show. If commit versions are used to skip lookups, call it once,
 * before sharing the store between threads. It may start a thread. */
void store_start_watcher(store *self);

/* Read the commit version BEFORE store_read_changes() or store_scan(). Their results are then
 * current for as long as store_is_unchanged() is true. Each of the two costs one load from memory.
 */
static inline uint64_t store_get_commit_version(const store *self) {
    const _Atomic uint64_t *const version =
        atomic_load_explicit(&self->commit_version, memory_order_relaxed);
    return version == nullptr ? COMMIT_VERSION_NONE
                              : atomic_load_explicit(version, memory_order_acquire);
}

/* The number of forks between the program's start and this process. Cheaper than getpid(). */
extern unsigned process_fork_depth;

static inline bool store_is_inherited(const store *self) {
    return self->fork_depth != process_fork_depth;
}

/* True only if no process has committed since `version` was read. Always false for
 * COMMIT_VERSION_NONE, and in the child of a fork, where nothing keeps the version up to date. */
static inline bool store_is_unchanged(const store *self, uint64_t version) {
    return version != COMMIT_VERSION_NONE && !store_is_inherited(self) &&
           store_get_commit_version(self) == version;
}

/* Writing. Each of these is durable when it succeeds, and can return DIBS_OUTCOME_UNKNOWN. */

typedef struct {
    store_record record; /* with the version that the key must still have, or VERSION_ABSENT */
    bool remove;
} store_mutation;

/* Mutations that commit together or not at all. */
typedef struct {
    const store_mutation *mutations;
    size_t count;
    bool applied; /* output: false if a record's version had changed */
} atomic_write;

/* Attempts each write, all in one commit if the database allows. No key may appear twice. A write
 * that changes nothing is committed like any other, which makes the state that it read durable. */
[[nodiscard]] dibs_status store_write(store *self, atomic_write *writes, size_t count,
                                      dibs_error *error);

/* Adds records in bulk, fastest in key order, in short commits that let other writers in. If the
 * key of records[i] has a live record, keeps that record and sets conflicted[i]. After a failure,
 * some of the records may have been committed. */
[[nodiscard]] dibs_status store_load(store *self, const store_record *records, size_t count,
                                     bool *conflicted, dibs_error *error);

typedef struct {
    const string_view *removed;
    size_t removed_count;
    const string_view *added;
    size_t added_count;
} reserved_list_change;

/* Atomically removes reserved patterns, then adds others. They are compared as bytes. Removing an
 * absent pattern or adding a present one is not an error. */
[[nodiscard]] dibs_status store_reserve(store *self, const reserved_list_change *change,
                                        dibs_error *error);

/* Maintenance */

typedef struct {
    uint64_t claimed, held, cooling; /* live records only */
    uint64_t bytes;
} store_counts;

/* May read every record. */
[[nodiscard]] dibs_status store_count_records(store *self, store_counts *counts, dibs_error *error);

/* Checks the database's own structure. Returns DIBS_CORRUPT, and describes the damage, if it is
 * invalid. */
[[nodiscard]] dibs_status store_verify(store *self, dibs_error *error);

/* Copies one snapshot of the store to a new file. Returns DIBS_EXISTS if `path` exists, and
 * DIBS_UNSUPPORTED for a store on a database server. */
[[nodiscard]] dibs_status store_backup(store *self, const char *path, dibs_error *error);

typedef struct {
    const char *backup_path;
    bool force;
    uint32_t timeout_ms;
    /* Fails for a backup that the caller could not open once it is restored. */
    dibs_status (*validate_header)(const store_header *header, dibs_error *error);
} store_restore_request;

/* Implements dibs_restore(). `replaced_path` is left as it is if there was no store. */
[[nodiscard]] dibs_status store_restore(const char *location, store_restore_request request,
                                        char replaced_path[static PATH_MAX], dibs_error *error);

#endif
