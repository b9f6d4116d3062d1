/* Holding, claiming, releasing, renaming and reserving names, and backups. Every function is
 * thread-safe.
 *
 * A request that is denied, such as a claim of a taken name, returns DIBS_OK, and its answer says
 * why. Besides the failures in checker.h, a write returns DIBS_OUTCOME_UNKNOWN if it may or may not
 * have committed. If the request has an owner, repeating it is safe and resolves the outcome.
 *
 * An owner is 1 to DIBS_OWNER_MAX bytes of UTF-8, or DIBS_NOBODY where that is allowed. A write
 * returns DIBS_BAD_ARGUMENT for any other owner, including the empty one. */
#ifndef DIBS_LIFECYCLE_H
#define DIBS_LIFECYCLE_H

#include <dibs/checker.h>

#ifdef __cplusplus
extern "C" {
#endif

static const dibs_name DIBS_NOBODY = {NULL, 0};

typedef enum {
    DIBS_CLAIM = 0,
    DIBS_HOLD,
    DIBS_RELEASE,
    DIBS_RENAME,
} dibs_action;

typedef struct {
    dibs_action action;
    bool force;   /* take a reserved name; of a release, act for whoever has the name */
    bool at_once; /* of a release: start no cool-down, and end one that is running */
    dibs_name name;
    dibs_name new_name; /* of a rename */
    dibs_name owner;
    int64_t hold_ms; /* of a hold; 0 is ten minutes */
    uint64_t spare[4];
} dibs_request;

typedef enum {
    DIBS_STATE_ABSENT = 0,
    DIBS_STATE_CLAIMED = 1,
    DIBS_STATE_HELD = 2,
    DIBS_STATE_COOLING = 3,
} dibs_state;

/* Times are milliseconds since 1970 by the store's clock, or 0 where there is none. */
typedef struct {
    dibs_state state;
    dibs_text spelling;
    dibs_text owner; /* empty for nobody */
    int64_t since_ms;
    int64_t held_until_ms;
    int64_t cooling_until_ms;
    uint64_t spare[4];
} dibs_record;

/* Takes a name. Answers DIBS_CLAIMED if the owner now has it, DIBS_TAKEN if another has it,
 * DIBS_INVALID if the rule rejects it, and DIBS_RESERVED if it is reserved. The owner may be
 * DIBS_NOBODY, whose second claim answers DIBS_TAKEN. */
DIBS_API dibs_status dibs_claim(dibs_checker *checker, dibs_name name, dibs_name owner,
                                dibs_answer *answer, dibs_error *error);

/* Keeps a name for `hold_ms` while its owner signs up; 0 means ten minutes. Answers DIBS_HELD, or
 * DIBS_CLAIMED if the owner has already claimed it, and is otherwise denied as dibs_claim() is.
 * Returns DIBS_BAD_ARGUMENT if `hold_ms` is negative. */
DIBS_API dibs_status dibs_hold(dibs_checker *checker, dibs_name name, dibs_name owner,
                               int64_t hold_ms, dibs_answer *answer, dibs_error *error);

/* Gives a name up. Answers DIBS_RELEASED if the owner had it or it was free, DIBS_NOT_OWNER if
 * another has it, and DIBS_INVALID for bytes that cannot be a name at all. */
DIBS_API dibs_status dibs_release(dibs_checker *checker, dibs_name name, dibs_name owner,
                                  dibs_answer *answer, dibs_error *error);

/* Releases `name` and claims `new_name` atomically. Answers DIBS_RENAMED, or else why one of the
 * two was denied. */
DIBS_API dibs_status dibs_rename(dibs_checker *checker, dibs_name name, dibs_name new_name,
                                 dibs_name owner, dibs_answer *answer, dibs_error *error);

/* Runs the requests as if in order, sharing commits. After a failure, the answer of each request
 * that was not resolved is DIBS_NO_ANSWER. Returns DIBS_BAD_ARGUMENT, and runs none, if any request
 * has an invalid action, owner or `hold_ms`. */
DIBS_API dibs_status dibs_write_many(dibs_checker *checker, const dibs_request *requests,
                                     size_t count, dibs_answer *answers, dibs_error *error);

/* Reads the current record of a name. If there is none, or it has expired, its state is
 * DIBS_STATE_ABSENT. */
DIBS_API dibs_status dibs_show(dibs_checker *checker, dibs_name name, dibs_record *record,
                               dibs_error *error);

/* Reserves names, and patterns in which `*` matches any text, all or none. Returns
 * DIBS_BAD_ARGUMENT if one is empty, too long or not UTF-8. Returns DIBS_FULL if the list would
 * exceed the 16 MiB that MongoDB allows. */
DIBS_API dibs_status dibs_reserve(dibs_checker *checker, const dibs_name *patterns, size_t count,
                                  dibs_error *error);

/* Ends a reservation, built in or not. Returns DIBS_NOT_FOUND if `pattern` is not on the list, and
 * DIBS_BAD_ARGUMENT if it could not be. */
DIBS_API dibs_status dibs_unreserve(dibs_checker *checker, dibs_name pattern, dibs_error *error);

/* Visits the reserved names and patterns as they were spelled, in byte order. */
DIBS_API dibs_status dibs_each_reserved(dibs_checker *checker, dibs_set_visitor visit,
                                        void *context, dibs_error *error);

/* Copies a live SQLite store, as of one moment, to a new file. Returns DIBS_EXISTS if `path`
 * exists, and DIBS_UNSUPPORTED for a store on a database server. */
DIBS_API dibs_status dibs_backup(dibs_checker *checker, const char *path, dibs_error *error);

/* Zero means the default, in every field. */
typedef struct {
    bool force;          /* also replace a different store, or a file that is not a store */
    uint32_t timeout_ms; /* as in dibs_options */
    uint64_t spare[4];
} dibs_restore_options;

typedef struct {
    char replaced_path[4096]; /* the file that keeps what was replaced; empty if nothing was */
} dibs_restore_report;

/* Validates the backup at `backup_path`, then replaces the embedded store at `location` with it.
 * Checkers that have the store open follow the change, unless it was too damaged to open, or was a
 * different store. `options` and `report` may be NULL.
 *
 * These leave the store as it was. Returns DIBS_NOT_FOUND if the backup does not exist,
 * DIBS_CORRUPT if it is damaged, and DIBS_NEWER_FORMAT if a later release wrote either file.
 * Returns DIBS_FOREIGN if the backup is not a store or, without `force`, if `location` is not a
 * store or is a different one that has names. Returns DIBS_UNSUPPORTED for a database server.
 * After DIBS_OUTCOME_UNKNOWN the store is either the old one or the backup: restore again. */
DIBS_API dibs_status dibs_restore(const char *location, const char *backup_path,
                                  const dibs_restore_options *options, dibs_restore_report *report,
                                  dibs_error *error);

#ifdef __cplusplus
}
#endif

#endif
