/* What a request does to a name: the table of states in docs/sign-up.md, as pure functions. */
#ifndef CHECKER_TRANSITIONS_H
#define CHECKER_TRANSITIONS_H

#include <stdckdint.h>

#include "stores/store.h"

/* A key and its record, if it has one. The record's strings are borrowed. */
typedef struct {
    store_record record;
    bool exists;
    /* A success depends on the record, so it is written back even if unchanged: it may come from a
     * commit that was never acknowledged and is not durable yet. */
    bool is_dirty;
    int64_t hold_ms, cooldown_ms; /* the durations that these requests started, or 0 */
} name_entry;

/* A request, with the rule's results for the name that it would acquire. */
typedef struct {
    const dibs_request *request;
    string_view spelling;
    dibs_reason reason;
    bool is_reserved;
} write_request;

typedef struct {
    int64_t now_ms;
    int64_t cooldown_ms; /* or DIBS_NO_COOLDOWN */
} transition_times;

/* Returns `now_ms` + `duration_ms`, or INT64_MAX if that overflows. */
static inline int64_t compute_end_time(int64_t now_ms, int64_t duration_ms) {
    int64_t end_ms = 0;
    return ckd_add(&end_ms, now_ms, duration_ms) ? INT64_MAX : end_ms;
}

/* `source` is the entry of the request's name. `target` is that of a rename's new name, and
 * otherwise the same entry. A rejected request changes neither. */
dibs_answer apply_transition(const write_request *write, name_entry *source, name_entry *target,
                             transition_times times);

#endif
