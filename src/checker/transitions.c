#include "checker/transitions.h"

#include <xxhash.h>

static constexpr int64_t DEFAULT_HOLD_MS = 10 * 60 * 1000;

static dibs_state get_state(const name_entry *entry, transition_times times) {
    return entry->exists ? record_get_state(&entry->record, times.now_ms) : DIBS_STATE_ABSENT;
}

/* A record without an owner matches no caller. */
static bool is_owned_by_other(const name_entry *entry, string_view owner, transition_times times) {
    return get_state(entry, times) != DIBS_STATE_ABSENT &&
           (owner.size == 0 || !string_equals(entry->record.owner, owner));
}

static dibs_answer make_answer(dibs_verdict verdict, bool has_changed) {
    return (dibs_answer){.verdict = verdict, .changed = has_changed};
}

/* Returns the rejection, with the same precedence as a check, or DIBS_NO_ANSWER. The rule and the
 * reserved list do not apply to a name that the caller already owns. */
static dibs_answer check_preconditions(const write_request *write, const name_entry *entry,
                                       transition_times times) {
    if (is_owned_by_other(entry, write->request->owner, times)) {
        return make_answer(DIBS_TAKEN, false);
    }
    if (get_state(entry, times) != DIBS_STATE_ABSENT) {
        return make_answer(DIBS_NO_ANSWER, false);
    }
    if (write->reason != DIBS_NO_REASON) {
        return (dibs_answer){.verdict = DIBS_INVALID, .reason = write->reason};
    }
    return make_answer(write->is_reserved ? DIBS_RESERVED : DIBS_NO_ANSWER, false);
}

static void reset_entry(const write_request *write, name_entry *entry, transition_times times) {
    const store_record previous = entry->record;
    entry->exists = true;
    entry->hold_ms = entry->cooldown_ms = 0;
    entry->record = (store_record){
        .key = previous.key,
        .spelling = write->reason == DIBS_NO_REASON ? write->spelling : previous.spelling,
        .owner = write->request->owner,
        .since_ms = times.now_ms,
        .version = previous.version,
    };
}

/* State changes. Each returns false if the request was a repeat. */

static bool claim_entry(const write_request *write, name_entry *entry, transition_times times) {
    entry->is_dirty = true;
    if (get_state(entry, times) == DIBS_STATE_CLAIMED) {
        return false;
    }
    reset_entry(write, entry, times);
    return true;
}

static bool hold_entry(const write_request *write, name_entry *entry, transition_times times) {
    entry->is_dirty = true;
    const dibs_state state = get_state(entry, times);
    if (state == DIBS_STATE_ABSENT) {
        reset_entry(write, entry, times);
    }
    const int64_t hold_ms =
        write->request->hold_ms == 0 ? DEFAULT_HOLD_MS : write->request->hold_ms;
    if (hold_ms > entry->hold_ms) {
        entry->hold_ms = hold_ms;
    }
    const int64_t end_ms = compute_end_time(times.now_ms, hold_ms);
    if (end_ms > entry->record.held_until_ms) {
        entry->record.held_until_ms = end_ms;
    }
    return state != DIBS_STATE_HELD;
}

static bool release_entry(name_entry *entry, transition_times times) {
    entry->is_dirty = true;
    store_record *const record = &entry->record;
    const dibs_state state = get_state(entry, times);
    if (state == DIBS_STATE_CLAIMED && times.cooldown_ms != DIBS_NO_COOLDOWN) {
        record->since_ms = times.now_ms;
        record->cooling_until_ms = compute_end_time(times.now_ms, times.cooldown_ms);
        entry->cooldown_ms = times.cooldown_ms;
    }
    entry->hold_ms = 0;
    record->held_until_ms = 0;
    record->renamed_from = 0;
    entry->exists = entry->exists && record->cooling_until_ms > times.now_ms;
    return state == DIBS_STATE_CLAIMED || state == DIBS_STATE_HELD;
}

/* Actions */

static dibs_answer apply_claim_or_hold(const write_request *write, name_entry *entry,
                                       transition_times times) {
    const dibs_answer rejection = check_preconditions(write, entry, times);
    if (rejection.verdict != DIBS_NO_ANSWER) {
        return rejection;
    }
    if (write->request->action == DIBS_HOLD && get_state(entry, times) != DIBS_STATE_CLAIMED) {
        return make_answer(DIBS_HELD, hold_entry(write, entry, times));
    }
    return make_answer(DIBS_CLAIMED, claim_entry(write, entry, times));
}

static dibs_answer apply_release(const dibs_request *request, name_entry *entry,
                                 transition_times times) {
    if (!request->force && is_owned_by_other(entry, request->owner, times)) {
        return make_answer(DIBS_NOT_OWNER, false);
    }
    const bool skips_cooldown = request->at_once && get_state(entry, times) != DIBS_STATE_ABSENT;
    const bool is_released = release_entry(entry, times);
    entry->exists &= !skips_cooldown;
    return make_answer(DIBS_RELEASED, is_released || skips_cooldown);
}

static dibs_answer change_spelling(const write_request *write, name_entry *entry,
                                   transition_times times) {
    const bool is_different = !string_equals(entry->record.spelling, write->spelling);
    if (is_different && write->reason != DIBS_NO_REASON) {
        return (dibs_answer){.verdict = DIBS_INVALID, .reason = write->reason};
    }
    const bool is_claimed = claim_entry(write, entry, times);
    entry->record.spelling = write->spelling;
    return make_answer(DIBS_RENAMED, is_claimed || is_different);
}

static dibs_answer apply_rename(const write_request *write, name_entry *source, name_entry *target,
                                transition_times times) {
    const string_view owner = write->request->owner;
    const uint64_t source_hash = XXH3_64bits(source->record.key.data, source->record.key.size);
    if (is_owned_by_other(source, owner, times)) {
        /* A rename can be retried after another owner has claimed the old name. */
        const bool is_retry = get_state(target, times) == DIBS_STATE_CLAIMED &&
                              !is_owned_by_other(target, owner, times) &&
                              target->record.renamed_from == source_hash;
        return is_retry ? make_answer(DIBS_RENAMED, claim_entry(write, target, times))
                        : make_answer(DIBS_NOT_OWNER, false);
    }
    const dibs_answer rejection = check_preconditions(write, target, times);
    if (rejection.verdict != DIBS_NO_ANSWER) {
        return rejection;
    }
    if (source == target) {
        return change_spelling(write, target, times);
    }
    const bool is_released = release_entry(source, times);
    const bool is_claimed = claim_entry(write, target, times);
    if (is_released || is_claimed) {
        target->record.renamed_from = source_hash;
    }
    return make_answer(DIBS_RENAMED, is_released || is_claimed);
}

dibs_answer apply_transition(const write_request *write, name_entry *source, name_entry *target,
                             transition_times times) {
    switch (write->request->action) {
    case DIBS_RELEASE:
        return apply_release(write->request, source, times);
    case DIBS_RENAME:
        return apply_rename(write, source, target, times);
    default:
        return apply_claim_or_hold(write, target, times);
    }
}
