/* The checker's private state, and the functions that its files share. A file calls only files to
 * its right:
 *
 *     open.c, suggest.c --> check.c, write.c --> reserved.c, batch.c --> transitions.c
 *
 * Everything here is thread-safe. */
#ifndef CHECKER_INTERNAL_H
#define CHECKER_INTERNAL_H

#include "checker/checker.h"
#include "checker/transitions.h"
#include "index/index.h"
#include "names/reserved.h"

/* The compiled reserved list. reserved.c has its invariants. */
typedef struct {
    _Atomic uint64_t version; /* a view's `reserved_version`, or 0 before the first load */
    reserved_matcher *_Atomic matcher;
    batcher loads;
} reserved_cache;

/* What a batch's read of a server suggests for later batches. Zeroed, it suggests nothing. */
typedef struct {
    _Atomic int64_t skip_reads_until_ns; /* until then, keys are expected to have no record */
    _Atomic int64_t clock_offset_ns; /* a lower bound of the store's clock minus clock_get_ns() */
    _Atomic int64_t clock_error_ns;  /* how much larger the true offset can be */
} optimistic_hint;

/* A write does not update the index, which follows the store's change log. */
struct dibs_checker {
    store *store;
    name_rule *rule;
    key_index *index;
    reserved_cache reserved;
    dibs_settings settings; /* with the defaults filled in */
    batcher lookups, writes;
    optimistic_hint hint;
};

/* check.c and write.c: the handlers of `lookups` and `writes`. `context` is the checker. */

dibs_status checker_handle_lookups(const batch_request *requests, void *context, dibs_error *error);
dibs_status checker_handle_writes(const batch_request *requests, void *context, dibs_error *error);

/* reserved.c */

/* The handler of `reserved.loads`, and the index's poll callback. `context` is the checker. */
dibs_status checker_handle_reserved_loads(const batch_request *requests, void *context,
                                          dibs_error *error);
void checker_preload_reserved(const index_view *view, void *context);

/* If this is true, `checker->reserved.matcher` may be loaded and used until `view` is released. */
static ALWAYS_INLINE bool checker_has_matcher_for(const dibs_checker *checker,
                                                  const index_view *view) {
    return atomic_load_explicit(&checker->reserved.version, memory_order_acquire) >=
           view->reserved_version;
}

/* As index_acquire_view(), and on success checker_has_matcher_for() the view. */
[[nodiscard]] dibs_status checker_acquire_view(dibs_checker *checker, int64_t cutoff_ns,
                                               const index_view **view, dibs_error *error);

/* Matches `key` against a reserved list with every change acknowledged by `cutoff_ns`. Calls with
 * the same `cutoff_ns` share a poll. It never waits for the index to be rebuilt. */
[[nodiscard]] dibs_status checker_match_reserved(dibs_checker *checker, int64_t cutoff_ns,
                                                 string_view key, bool *is_reserved,
                                                 dibs_error *error);

/* batch.c */

/* One request of a batch. Its keys are not empty, and are equal unless it is a rename. */
typedef struct batch_operation {
    write_request write;
    string_view source_key, target_key;
    dibs_answer *answer;
    struct batch_operation *next;

    struct key_slot *source, *target; /* these three are batch_execute()'s own */
    dibs_answer tentative_answer;
} batch_operation;

/* Executes a list of at least one operation, as if sequentially. An answer is written when its
 * operation is resolved, so after a failure some answers are unchanged. */
[[nodiscard]] dibs_status batch_execute(store *destination, optimistic_hint *hint,
                                        batch_operation *operations, dibs_error *error);

#endif
