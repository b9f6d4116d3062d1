/* Executes one batch of writes, with optimistic concurrency control.
 *
 *     operations --> slots, one per distinct key --> groups, of the slots that renames connect
 *
 * A round reads the keys, applies the transitions in memory, and writes the dirty records on the
 * condition that their versions are unchanged. Each group is one atomic write. A group that
 * conflicts is retried in the next round, and the others are resolved. Without conflicts a batch
 * costs two round trips, however often it names a key.
 *
 * While reads of a server find no records, as when names are new, a first round of claims and holds
 * skips the read and assumes that every key is absent. An applied write proves the assumption. Such
 * a round resolves nothing else, not even a rejection.
 *
 * Holds and cool-downs last their duration from the commit. Their end times are computed before it,
 * and it can wait for a lock, a disk or a standby. If that delay exceeds the tolerance, 50 ms or a
 * thousandth of the duration, a further commit extends them before the batch returns. */
#include <stdlib.h>

#include "base/error.h"
#include "checker/internal.h"

/* Also bounds how far the time of a round without a read can lag behind the store's clock. */
static constexpr int64_t HINT_LIFETIME_NS = NS_PER_SECOND;
static constexpr int64_t MIN_TOLERANCE_MS = 50;
static constexpr int64_t DURATION_PER_TOLERANCE = 1000;

typedef enum : uint8_t {
    END_TIME_VALID,
    END_TIME_LATE, /* the commit was late, and the end time has yet to be extended */
    END_TIME_LOST, /* the hold expired, and another owner took the name */
} end_time_state;

typedef struct key_slot {
    name_entry entry;
    struct key_slot *parent;   /* union-find: the root of a group is its own parent */
    struct key_slot *next;     /* a circular list of the group's slots */
    const atomic_write *write; /* in a root: this round's, or nullptr if nothing is dirty */
    bool is_resolved;          /* in a root */
    end_time_state end_time;
    int64_t start_ns; /* by clock_get_ns(), no later than the time that its durations count from */
    char spelling[DIBS_NAME_MAX]; /* these two back the record that was read */
    char owner[DIBS_OWNER_MAX];
} key_slot;

typedef struct {
    string_view key;
    key_slot **slot;
} key_reference;

typedef struct {
    store *store;
    optimistic_hint *hint;
    batch_operation *operations;
    key_slot *slots;
    size_t slot_count;

    /* The current round */
    key_slot **pending_slots;
    string_view *pending_keys;
    size_t pending_count;
    store_mutation *mutations;
    atomic_write *writes;
    int64_t now_ms; /* by the store's clock */
    bool skips_read;
    bool has_found_record;
} write_batch;

/* Grouping keys */

static key_slot *find_root(key_slot *slot) {
    while (slot->parent != slot) {
        slot->parent = slot->parent->parent;
        slot = slot->parent;
    }
    return slot;
}

static void merge_groups(key_slot *a, key_slot *b) {
    a = find_root(a);
    b = find_root(b);
    if (a != b) {
        key_slot *const next = a->next;
        a->next = b->next;
        b->next = next;
        b->parent = a;
    }
}

static void add_pending_slot(write_batch *batch, key_slot *slot) {
    batch->pending_slots[batch->pending_count] = slot;
    batch->pending_keys[batch->pending_count++] = slot->entry.record.key;
}

static int compare_references(const void *a, const void *b) {
    return string_compare(((const key_reference *)a)->key, ((const key_reference *)b)->key);
}

/* Slots are created in key order, in which a database finds them fastest. */
static void create_slots(write_batch *batch, key_reference *references) {
    size_t count = 0;
    for (batch_operation *operation = batch->operations; operation; operation = operation->next) {
        references[count++] = (key_reference){operation->source_key, &operation->source};
        references[count++] = (key_reference){operation->target_key, &operation->target};
    }
    qsort(references, count, sizeof *references, compare_references);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || !string_equals(references[i].key, references[i - 1].key)) {
            key_slot *const slot = &batch->slots[batch->slot_count++];
            slot->entry.record.key = references[i].key;
            slot->parent = slot->next = slot;
            slot->is_resolved = false;
            slot->end_time = END_TIME_VALID;
            add_pending_slot(batch, slot);
        }
        *references[i].slot = &batch->slots[batch->slot_count - 1];
    }
    for (batch_operation *operation = batch->operations; operation; operation = operation->next) {
        merge_groups(operation->source, operation->target);
    }
}

/* Rounds of read, transition and conditional write */

static string_view copy_string(char *destination, string_view text) {
    return (string_view){text.size == 0 ? destination : memcpy(destination, text.data, text.size),
                         text.size};
}

static dibs_status copy_record(size_t index, const store_record *record, void *context) {
    write_batch *const batch = context;
    key_slot *const slot = batch->pending_slots[index];
    batch->has_found_record = true;
    slot->entry.exists = true;
    slot->entry.record = *record;
    slot->entry.record.key = batch->pending_keys[index];
    slot->entry.record.spelling = copy_string(slot->spelling, record->spelling);
    slot->entry.record.owner = copy_string(slot->owner, record->owner);
    return DIBS_OK;
}

/* A local read is never skipped: it is cheaper than the write lock, which a taken name avoids. */
static dibs_status read_records(write_batch *batch, dibs_error *error) {
    const int64_t start_ns = clock_get_ns();
    const int64_t expiry_ns = start_ns + HINT_LIFETIME_NS;
    batch->has_found_record = false;
    const dibs_status status = store_get(batch->store, batch->pending_keys, batch->pending_count,
                                         &batch->now_ms, copy_record, batch, error);
    const int64_t end_ns = clock_get_ns();
    const bool is_optimistic = status == DIBS_OK && !batch->has_found_record &&
                               end_ns < expiry_ns &&
                               !store_has_capability(batch->store, STORE_LOCAL_READS);
    if (is_optimistic) {
        batch->hint->clock_offset_ns = batch->now_ms * NS_PER_MS - end_ns;
        batch->hint->clock_error_ns = end_ns - start_ns;
    }
    batch->hint->skip_reads_until_ns = is_optimistic ? expiry_ns : 0;
    return status;
}

static bool can_skip_read(const write_batch *batch) {
    for (batch_operation *operation = batch->operations; operation; operation = operation->next) {
        const dibs_action action = operation->write.request->action;
        if (action != DIBS_CLAIM && action != DIBS_HOLD) {
            return false;
        }
    }
    return clock_get_ns() < batch->hint->skip_reads_until_ns;
}

static dibs_status load_entries(write_batch *batch, dibs_error *error) {
    const int64_t start_ns = clock_get_ns() - (batch->skips_read ? batch->hint->clock_error_ns : 0);
    for (size_t i = 0; i < batch->pending_count; i++) {
        batch->pending_slots[i]->entry = (name_entry){.record.key = batch->pending_keys[i]};
        batch->pending_slots[i]->start_ns = start_ns;
    }
    batch->now_ms = (clock_get_ns() + batch->hint->clock_offset_ns) / NS_PER_MS;
    return batch->skips_read ? DIBS_OK : read_records(batch, error);
}

static void apply_transitions(const write_batch *batch) {
    const transition_times times = {batch->now_ms, batch->store->header.settings.cooldown_ms};
    for (batch_operation *operation = batch->operations; operation; operation = operation->next) {
        if (!find_root(operation->source)->is_resolved) {
            operation->tentative_answer = apply_transition(
                &operation->write, &operation->source->entry, &operation->target->entry, times);
        }
    }
}

/* A group whose requests were all rejected needs no write. */
static dibs_status write_dirty_records(const write_batch *batch, dibs_error *error) {
    store_mutation *mutation = batch->mutations;
    size_t write_count = 0;
    for (size_t i = 0; i < batch->pending_count; i++) {
        key_slot *const root = batch->pending_slots[i];
        if (root->parent != root) {
            continue;
        }
        const store_mutation *const first = mutation;
        const key_slot *slot = root;
        do {
            if (slot->entry.is_dirty) {
                *mutation++ = (store_mutation){slot->entry.record, .remove = !slot->entry.exists};
            }
            slot = slot->next;
        } while (slot != root);
        root->write = nullptr;
        if (mutation > first) {
            root->write = &batch->writes[write_count];
            batch->writes[write_count++] =
                (atomic_write){.mutations = first, .count = (size_t)(mutation - first)};
        }
    }
    return write_count == 0 ? DIBS_OK
                            : store_write(batch->store, batch->writes, write_count, error);
}

static void resolve_groups(write_batch *batch, bool is_committed) {
    const size_t slot_count = batch->pending_count;
    batch->pending_count = 0;
    for (size_t i = 0; i < slot_count; i++) {
        key_slot *const root = find_root(batch->pending_slots[i]);
        root->is_resolved =
            root->write == nullptr ? !batch->skips_read : is_committed && root->write->applied;
        if (!root->is_resolved) {
            add_pending_slot(batch, batch->pending_slots[i]);
        }
    }
    for (batch_operation *operation = batch->operations; operation; operation = operation->next) {
        if (find_root(operation->source)->is_resolved) {
            *operation->answer = operation->tentative_answer;
        }
    }
}

static int64_t compute_deadline(const write_batch *batch) {
    return clock_get_ns() + (int64_t)batch->store->timeout_ms * NS_PER_MS;
}

static dibs_status run_rounds(write_batch *batch, dibs_error *error) {
    const int64_t deadline_ns = compute_deadline(batch);
    for (batch->skips_read = can_skip_read(batch);; batch->skips_read = false) {
        RETURN_IF_ERROR(load_entries(batch, error));
        apply_transitions(batch);
        const dibs_status status = write_dirty_records(batch, error);
        resolve_groups(batch, status == DIBS_OK);
        if (status != DIBS_OK || batch->pending_count == 0) {
            return status;
        }
        if (clock_get_ns() > deadline_ns) {
            return FAIL(error, DIBS_UNAVAILABLE,
                        "write conflict: %zu keys unresolved after timeout_ms=%u",
                        batch->pending_count, batch->store->timeout_ms);
        }
    }
}

/* Extending end times after a late commit */

static bool exceeds_tolerance(int64_t duration_ms, int64_t delay_ms) {
    return duration_ms > 0 && delay_ms > MIN_TOLERANCE_MS &&
           delay_ms > duration_ms / DURATION_PER_TOLERANCE;
}

static bool is_late(const name_entry *entry, int64_t delay_ns) {
    return exceeds_tolerance(entry->hold_ms, delay_ns / NS_PER_MS) ||
           exceeds_tolerance(entry->cooldown_ms, delay_ns / NS_PER_MS);
}

static void select_late_slots(write_batch *batch) {
    batch->pending_count = 0;
    for (size_t i = 0; i < batch->slot_count; i++) {
        if (batch->slots[i].end_time == END_TIME_LATE) {
            add_pending_slot(batch, &batch->slots[i]);
        }
    }
}

/* Other requests may have changed the record since its commit, and their changes are kept. */
static dibs_status merge_stored_record(size_t index, const store_record *stored, void *context) {
    const write_batch *const batch = context;
    key_slot *const slot = batch->pending_slots[index];
    store_record *const record = &slot->entry.record;
    const bool is_same_owner = string_equals(stored->owner, record->owner);
    if (!is_same_owner && record_is_live(stored, batch->now_ms)) {
        slot->end_time = slot->entry.hold_ms > 0 ? END_TIME_LOST : END_TIME_VALID;
    } else if (record_is_claimed(stored)) {
        slot->end_time = END_TIME_VALID;
    }
    if (!is_same_owner || stored->since_ms != record->since_ms) {
        slot->entry.cooldown_ms = 0;
    }
    record->version = stored->version;
    record->held_until_ms = stored->held_until_ms;
    record->cooling_until_ms = stored->cooling_until_ms;
    return DIBS_OK;
}

/* Returns whether it changed `end_ms`. */
static bool extend_end_time(int64_t *end_ms, int64_t duration_ms, int64_t now_ms,
                            int64_t margin_ms) {
    if (!exceeds_tolerance(duration_ms, compute_end_time(now_ms, duration_ms) - *end_ms)) {
        return false;
    }
    *end_ms = compute_end_time(now_ms + margin_ms, duration_ms);
    return true;
}

static bool extend_entry(name_entry *entry, int64_t now_ms, int64_t margin_ms) {
    store_record *const record = &entry->record;
    const bool extends_cooldown =
        record->cooling_until_ms != 0 &&
        extend_end_time(&record->cooling_until_ms, entry->cooldown_ms, now_ms, margin_ms);
    return extend_end_time(&record->held_until_ms, entry->hold_ms, now_ms, margin_ms) ||
           extends_cooldown;
}

/* One read and one commit, which are expected to take `margin_ms`. */
static dibs_status run_extension_round(write_batch *batch, int64_t margin_ms, dibs_error *error) {
    const int64_t expected_end_ns = clock_get_ns() + margin_ms * NS_PER_MS;
    for (size_t i = 0; i < batch->pending_count; i++) {
        store_record *const record = &batch->pending_slots[i]->entry.record;
        record->version = VERSION_ABSENT;
        record->held_until_ms = record->cooling_until_ms = 0;
    }
    dibs_status status = store_get(batch->store, batch->pending_keys, batch->pending_count,
                                   &batch->now_ms, merge_stored_record, batch, error);
    for (size_t i = 0; i < batch->pending_count && status == DIBS_OK; i++) {
        key_slot *const slot = batch->pending_slots[i];
        if (slot->end_time == END_TIME_LATE &&
            !extend_entry(&slot->entry, batch->now_ms, margin_ms)) {
            slot->end_time = END_TIME_VALID;
        }
    }
    select_late_slots(batch);
    for (size_t i = 0; i < batch->pending_count; i++) {
        batch->mutations[i] = (store_mutation){.record = batch->pending_slots[i]->entry.record};
        batch->writes[i] = (atomic_write){.mutations = &batch->mutations[i], .count = 1};
    }
    if (status == DIBS_OK && batch->pending_count > 0) {
        status = store_write(batch->store, batch->writes, batch->pending_count, error);
    }
    for (size_t i = 0; i < batch->pending_count && status == DIBS_OK; i++) {
        key_slot *const slot = batch->pending_slots[i];
        if (batch->writes[i].applied && !is_late(&slot->entry, clock_get_ns() - expected_end_ns)) {
            slot->end_time = END_TIME_VALID;
        }
    }
    select_late_slots(batch);
    return status;
}

/* The first round assumes that the delay is over. If it is not, each further round allows for
 * twice the time that the previous one took. */
static dibs_status run_extension_rounds(write_batch *batch, dibs_error *error) {
    const int64_t deadline_ns = compute_deadline(batch);
    dibs_status status = DIBS_OK;
    for (int64_t margin_ms = 0; status == DIBS_OK && batch->pending_count > 0;) {
        const int64_t start_ns = clock_get_ns();
        status = start_ns < deadline_ns
                     ? run_extension_round(batch, margin_ms, error)
                     : FAIL(error, DIBS_UNAVAILABLE,
                            "%zu end times still need extending after timeout_ms=%u",
                            batch->pending_count, batch->store->timeout_ms);
        margin_ms = 2 * (clock_get_ns() - start_ns) / NS_PER_MS;
    }
    return status;
}

/* Withdraws each answer whose end time could not be extended. */
static dibs_status extend_late_end_times(write_batch *batch, dibs_error *error) {
    const int64_t now_ns = clock_get_ns();
    for (key_slot *slot = batch->slots; slot < batch->slots + batch->slot_count; slot++) {
        if (find_root(slot)->is_resolved && slot->entry.exists &&
            is_late(&slot->entry, now_ns - slot->start_ns)) {
            slot->end_time = END_TIME_LATE;
        }
    }
    select_late_slots(batch);
    if (batch->pending_count == 0) {
        return DIBS_OK;
    }
    const dibs_status status = run_extension_rounds(batch, error);
    for (batch_operation *operation = batch->operations; operation; operation = operation->next) {
        const end_time_state state = operation->source->end_time;
        if (state == END_TIME_LATE) {
            *operation->answer = (dibs_answer){.verdict = DIBS_NO_ANSWER};
        } else if (state == END_TIME_LOST && operation->answer->verdict == DIBS_HELD) {
            *operation->answer = (dibs_answer){.verdict = DIBS_TAKEN};
        }
    }
    if (status == DIBS_OK) {
        return DIBS_OK;
    }
    error_add_prefix(error, "the write committed late, and its duration could not be extended");
    return DIBS_OUTCOME_UNKNOWN;
}

dibs_status batch_execute(store *destination, optimistic_hint *hint, batch_operation *operations,
                          dibs_error *error) {
    size_t max_key_count = 2;
    for (batch_operation *operation = operations->next; operation; operation = operation->next) {
        max_key_count += 2;
    }
    key_reference *const references = malloc(max_key_count * sizeof(key_reference));
    write_batch batch = {
        .store = destination,
        .hint = hint,
        .operations = operations,
        .slots = malloc(max_key_count * sizeof(key_slot)),
        .pending_slots = malloc(max_key_count * sizeof(key_slot *)),
        .pending_keys = malloc(max_key_count * sizeof(string_view)),
        .mutations = malloc(max_key_count * sizeof(store_mutation)),
        .writes = malloc(max_key_count * sizeof(atomic_write)),
    };
    dibs_status status = DIBS_OK;
    if (references == nullptr || batch.slots == nullptr || batch.pending_slots == nullptr ||
        batch.pending_keys == nullptr || batch.mutations == nullptr || batch.writes == nullptr) {
        status = FAIL_NO_MEMORY(error);
    } else {
        create_slots(&batch, references);
        status = run_rounds(&batch, error);
        const dibs_status extension_status = extend_late_end_times(&batch, error);
        status = extension_status == DIBS_OK ? status : extension_status;
    }
    free(references);
    free(batch.slots);
    free(batch.pending_slots);
    free(batch.pending_keys);
    free(batch.mutations);
    free(batch.writes);
    return status;
}
