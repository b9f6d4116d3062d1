/* Importing and exporting names in bulk. Both functions are thread-safe.
 *
 * Besides the failures that their comments list, they can fail as described in checker.h. */
#ifndef DIBS_TRANSFER_H
#define DIBS_TRANSFER_H

#include <dibs/lifecycle.h>
#include <dibs/list.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One of the two sides of a conflict. */
typedef struct {
    dibs_name spelling;
    dibs_name owner; /* empty for nobody */
    dibs_state state;
    const char *file; /* NULL for a record of the store */
    uint64_t line;
} dibs_claimant;

/* Two records with one key that cannot be merged: the second has an owner that the first has not,
 * or the first is a hold or a cool-down that would end sooner. */
typedef struct {
    dibs_claimant kept; /* the store's record, or else the first in the input */
    dibs_claimant dropped;
    bool late; /* the name was claimed in the store while the import ran */
} dibs_conflict;

typedef enum {
    DIBS_IMPORT_READING,   /* counts the bytes of each file; of a pipe, names, with a total of 0 */
    DIBS_IMPORT_COMPARING, /* counts names; a new store is compared as it is written */
    DIBS_IMPORT_WRITING,   /* counts names */
} dibs_import_phase;

typedef struct {
    dibs_import_phase phase;
    uint64_t done, total;
} dibs_import_progress;

/* Zero means the default, in every field. */
typedef struct {
    dibs_list_options list;

    /* For a new store. A field that is given overrides the settings that an export carries. Either
     * must agree with a store that exists. */
    dibs_settings settings;
    bool rule_given; /* settings.rule is meant, even if it is DIBS_RULE_UNICODE */

    bool skip_bad;   /* count a line that cannot be a name, and go on */
    bool keep_first; /* report a conflict, and go on */
    bool dry_run;    /* read, compare and report, but write nothing */

    /* For sorting; a quarter of the memory allowed, up to 1 GiB. The rest goes to unnamed files
     * beside the store, or for a store on a server in $TMPDIR, else /var/tmp. */
    size_t memory_bytes;
    uint32_t timeout_ms; /* as in dibs_options */

    /* These are called from any thread, but one at a time. Their arguments are valid until they
     * return. */
    void (*on_progress)(const dibs_import_progress *progress, void *context);
    void (*on_conflict)(const dibs_conflict *conflict, void *context);
    void *context;
    uint64_t spare[8];
} dibs_import_options;

/* After a complete run, names = imported + merged + present + expired + conflicts + late. */
typedef struct {
    uint64_t names;           /* read, leaving out the skipped lines */
    uint64_t imported;        /* new to the store; in a dry run, those that would be */
    uint64_t merged;          /* repeats and other spellings of an earlier name */
    uint64_t present;         /* in the store already */
    uint64_t expired;         /* holds and cool-downs of an export that have ended since */
    uint64_t conflicts;       /* left out for a conflict */
    uint64_t late;            /* left out because they were claimed while the import ran */
    uint64_t skipped;         /* bad lines */
    uint64_t patterns;        /* an export's changes to the reserved list */
    bool created;             /* the store is new; in a dry run, would be */
    dibs_error first_skipped; /* the location and the cause, if any line was skipped */
    uint64_t spare[8];
} dibs_import_report;

/* Adds the names in some files to a store, which it creates if there is none. The path "-" is
 * standard input. Names that the rule would deny to a new claimant are imported too. `options` and
 * `report` may be NULL. The report is also filled in on failure, as far as the import got.
 *
 * All input is read and validated before the store changes. A new store appears only when it is
 * complete. An existing store stays open to claims, and none of its records is overwritten; if an
 * import into it is interrupted, run it again.
 *
 * These failures leave the store as it was. Returns DIBS_NOT_FOUND if a file does not exist.
 * Returns DIBS_BAD_INPUT for a bad line or a truncated export and, for a new store, if the input
 * has no names, or has email addresses and no rule was given. Returns DIBS_CONFLICT, after
 * reporting every conflict, if two owners share a name. Returns DIBS_BAD_ARGUMENT if the settings
 * are invalid or differ from the store's. Returns DIBS_FOREIGN if `location` holds something other
 * than a store, DIBS_NEWER_FORMAT if a later release wrote the store or an export, and DIBS_EXISTS
 * if another process created the store meanwhile. */
DIBS_API dibs_status dibs_import(const char *location, const char *const *paths, size_t path_count,
                                 const dibs_import_options *options, dibs_import_report *report,
                                 dibs_error *error);

/* Writes the store, as of one moment, as JSON Lines from which dibs_import() restores it: settings,
 * reserved patterns, spellings, owners, holds and cool-downs. The last line counts the records, so
 * that a truncated export is detected. On MongoDB, an export that outlasts the server's snapshot
 * continues from a later moment. A checker that only exports should have DIBS_INDEX_NONE. Returns
 * DIBS_IO_ERROR if `descriptor` cannot be written. */
DIBS_API dibs_status dibs_export(dibs_checker *checker, int descriptor, dibs_error *error);

#ifdef __cplusplus
}
#endif

#endif
