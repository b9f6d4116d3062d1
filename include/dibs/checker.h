/* Opening a store, and checking names in it. Every function is thread-safe except dibs_close().
 *
 * A checker may start threads to maintain its index, and cannot be used across fork(). In the
 * child, checks and writes return DIBS_BAD_ARGUMENT, and dibs_close() does nothing. The child also
 * cannot open an SQLite store that the parent had open during the fork.
 *
 * Every function that reaches the store can fail in these ways, which its comment does not repeat.
 * It returns DIBS_UNAVAILABLE if the store did not answer within `timeout_ms` or is being restored,
 * DIBS_IO_ERROR if the disk or a permission failed, DIBS_CORRUPT if the store is damaged or
 * incomplete, and DIBS_NO_MEMORY if memory ran out. It returns DIBS_FOREIGN or DIBS_NOT_FOUND if
 * the store was removed or replaced while it was open. */
#ifndef DIBS_CHECKER_H
#define DIBS_CHECKER_H

#include <dibs/rule.h>
#include <dibs/sets.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dibs_checker dibs_checker;

/* The in-memory index in front of the store. It changes the cost of a check, never its answer. */
typedef enum {
    DIBS_INDEX_AUTO = 0, /* hash where it fits in a quarter of the memory allowed, else a filter */
    DIBS_INDEX_NONE,     /* opens at once, and asks the store every time */
    DIBS_INDEX_LINEAR = DIBS_INDEX_NONE + DIBS_LINEAR,
    DIBS_INDEX_SORTED = DIBS_INDEX_NONE + DIBS_SORTED,
    DIBS_INDEX_HASH = DIBS_INDEX_NONE + DIBS_HASH,
    DIBS_INDEX_BLOOM = DIBS_INDEX_NONE + DIBS_BLOOM,
    DIBS_INDEX_CUCKOO = DIBS_INDEX_NONE + DIBS_CUCKOO,
} dibs_index;

/* Zero means the default, in every field. */
typedef struct {
    dibs_index index;
    double error_rate;   /* of a filter: the share of free names that the store is asked about */
    uint32_t timeout_ms; /* how long to wait for a busy store; 30 seconds */
    /* Lets checks on a database server miss the changes of this last stretch of time, and so be
     * answered without asking it. By default a check sees every change. Writes always do. */
    uint32_t max_stale_ms;
    uint64_t spare[8];
} dibs_options;

typedef enum {
    DIBS_NO_ANSWER = 0, /* the call failed */
    DIBS_FREE,
    DIBS_TAKEN,
    DIBS_INVALID,
    DIBS_RESERVED,
    DIBS_CLAIMED,
    DIBS_HELD,
    DIBS_RELEASED,
    DIBS_RENAMED,
    DIBS_NOT_OWNER,
} dibs_verdict;

typedef struct {
    dibs_verdict verdict;
    dibs_reason reason; /* with DIBS_INVALID */
    bool asked_store;   /* a check that memory alone could not answer */
    bool changed;       /* a write that was not a repeat */
} dibs_answer;

/* A name or an owner that the caller owns. A NUL follows its `size` bytes. */
typedef struct {
    size_t size;
    char data[DIBS_NAME_MAX + 1];
} dibs_text;

typedef struct {
    dibs_settings settings; /* with the defaults filled in */
    const char *store_kind; /* static */
    uint64_t claimed, held, cooling;
    uint64_t store_bytes;
    dibs_index index;       /* never DIBS_INDEX_AUTO; DIBS_INDEX_NONE while a lost one is rebuilt */
    dibs_set_info base;     /* unless DIBS_INDEX_NONE; its seed is zeroed */
    uint64_t overlay_count; /* keys changed since the base was built */
    uint64_t spare[8];
} dibs_stats;

/* Creates an empty store. `settings` may be NULL. Returns DIBS_EXISTS if `location` already holds a
 * store or another file, and DIBS_BAD_ARGUMENT if `location` or `settings` is invalid. Returns
 * DIBS_UNSUPPORTED if this build has no store of that kind. */
DIBS_API dibs_status dibs_init(const char *location, const dibs_settings *settings,
                               dibs_error *error);

/* Opens a store, never creating one, and loads or builds its index. `options` may be NULL. The
 * caller closes the checker.
 *
 * Returns DIBS_NOT_FOUND if there is no store at `location`, DIBS_FOREIGN if something else is
 * there, and DIBS_NEWER_FORMAT if a later release wrote the store. Returns DIBS_BAD_ARGUMENT if
 * `location` or `options` is invalid, or if an SQLite file is hard-linked or bind-mounted. Returns
 * DIBS_UNSUPPORTED if this build has no store of that kind, or if the database server is configured
 * so that it cannot keep the guarantees. */
DIBS_API dibs_status dibs_open(dibs_checker **out, const char *location,
                               const dibs_options *options, dibs_error *error);

/* Accepts NULL. No other call on the checker may be running. It may save the index. */
DIBS_API void dibs_close(dibs_checker *checker);

/* Answers, in this order of precedence, DIBS_TAKEN, DIBS_INVALID, DIBS_RESERVED or DIBS_FREE.
 * Held and cooling names are taken. */
DIBS_API dibs_status dibs_check(dibs_checker *checker, dibs_name name, dibs_answer *answer,
                                dibs_error *error);

/* As dibs_check() on each name, but faster. On failure every answer is DIBS_NO_ANSWER. */
DIBS_API dibs_status dibs_check_many(dibs_checker *checker, const dibs_name *names, size_t count,
                                     dibs_answer *answers, dibs_error *error);

/* Finds up to `count` free names close to `name`, and sets `found` to their number. It finds none
 * for a reserved name. */
DIBS_API dibs_status dibs_suggest(dibs_checker *checker, dibs_name name, dibs_text *suggestions,
                                  size_t count, size_t *found, dibs_error *error);

/* Counts the store's records, which takes as long as reading them. */
DIBS_API dibs_status dibs_get_stats(dibs_checker *checker, dibs_stats *stats, dibs_error *error);

/* Checks the store, and then the checker's index, if it has one, against the store. Returns
 * DIBS_CORRUPT, with a message that names the damage, if either check fails; an index that is wrong
 * is discarded. Returns DIBS_UNAVAILABLE if an import ran during the comparison. */
DIBS_API dibs_status dibs_verify(dibs_checker *checker, dibs_error *error);

/* Return the words that the command line prints, such as "taken" and "bloom". The strings are
 * static. They return NULL for a value past the last. */
DIBS_API const char *dibs_verdict_text(dibs_verdict verdict);
DIBS_API const char *dibs_index_text(dibs_index index);

#ifdef __cplusplus
}
#endif

#endif
