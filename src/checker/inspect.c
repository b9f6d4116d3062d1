/* Inspects a store and its index: one record, the statistics, and verification. */
#include "base/error.h"
#include "checker/internal.h"

static constexpr size_t KEYS_PER_BATCH = 256;

/* One record */

typedef struct {
    dibs_record *result;
    int64_t now_ms;
} record_query;

/* `destination` is zeroed. */
static void copy_text(dibs_text *destination, string_view text) {
    destination->size = text.size;
    if (text.size > 0) {
        memcpy(destination->data, text.data, text.size);
    }
}

static dibs_status convert_record(size_t, const store_record *record, void *context) {
    const record_query *const query = context;
    dibs_record *const result = query->result;
    result->state = record_get_state(record, query->now_ms);
    if (result->state != DIBS_STATE_ABSENT) {
        copy_text(&result->spelling, record->spelling);
        copy_text(&result->owner, record->owner);
        result->since_ms = record->since_ms;
        result->held_until_ms = record->held_until_ms > query->now_ms ? record->held_until_ms : 0;
        result->cooling_until_ms =
            record->cooling_until_ms > query->now_ms ? record->cooling_until_ms : 0;
    }
    return DIBS_OK;
}

dibs_status dibs_show(dibs_checker *checker, dibs_name name, dibs_record *record,
                      dibs_error *error) {
    *record = (dibs_record){.state = DIBS_STATE_ABSENT};
    char key_buffer[NAME_BUFFER_SIZE];
    string_view key = {.data = key_buffer};
    if (rule_make_key(checker->rule, name, key_buffer, &key.size) != DIBS_OK) {
        return FAIL_NO_MEMORY(error);
    }
    record_query query = {.result = record};
    return store_get(checker->store, &key, 1, &query.now_ms, convert_record, &query, error);
}

/* Statistics */

void checker_describe_index(dibs_checker *checker, dibs_stats *stats) {
    *stats = (dibs_stats){.settings = checker->settings, .store_kind = checker->store->kind};
    index_describe(checker->index, stats);
}

dibs_status dibs_get_stats(dibs_checker *checker, dibs_stats *stats, dibs_error *error) {
    store_counts counts;
    const index_view *view = nullptr;
    dibs_status status = store_count_records(checker->store, &counts, error);
    if (status == DIBS_OK) {
        /* The poll applies the latest changes to the overlay, whose count is reported. */
        status = index_acquire_view(checker->index, clock_get_ns(), &view, error);
    }
    if (status != DIBS_OK) {
        return status;
    }
    index_release_view();
    checker_describe_index(checker, stats);
    stats->claimed = counts.claimed;
    stats->held = counts.held;
    stats->cooling = counts.cooling;
    stats->store_bytes = counts.bytes;
    return DIBS_OK;
}

/* Verification compares the index with the store in both directions, while writes continue. A
 * mismatch is an error only if the change log then shows no concurrent write of its key. */

typedef struct verifier {
    store *source;
    const generation *generation;
    dibs_status status;
    dibs_error *error;
    key_list batch;
    void (*compare)(struct verifier *self, const string_view *keys, const bool *is_claimed,
                    size_t count);
    uint64_t base_hit_count; /* how many of the store's keys the base has */
    key_list mismatches;
} verifier;

static void add_mismatch(verifier *self, string_view key) {
    if (!key_list_add(&self->mismatches, key, false)) {
        self->status = FAIL_NO_MEMORY(self->error);
    }
}

static void compare_with_index(verifier *self, const string_view *keys, const bool *is_claimed,
                               size_t count) {
    bool is_in_base[KEYS_PER_BATCH];
    dibs_set_contains_many(self->generation->base, keys, count, is_in_base);
    for (size_t i = 0; i < count; i++) {
        const key_presence presence =
            generation_get_presence(self->generation, keys[i], is_in_base[i]);
        self->base_hit_count += is_in_base[i];
        if (presence == KEY_ABSENT || (presence == KEY_TAKEN && !is_claimed[i])) {
            add_mismatch(self, keys[i]);
        }
    }
}

static void compare_with_store(verifier *self, const string_view *keys, const bool *is_claimed,
                               size_t count) {
    bool is_live[KEYS_PER_BATCH];
    self->status = store_check_live(self->source, keys, count, is_live, self->error);
    for (size_t i = 0; i < count && self->status == DIBS_OK; i++) {
        if (is_claimed[i] && !is_live[i]) {
            add_mismatch(self, keys[i]);
        }
    }
}

static void flush_batch(verifier *self) {
    string_view keys[KEYS_PER_BATCH];
    bool is_claimed[KEYS_PER_BATCH];
    for (size_t i = 0, offset = 0; i < self->batch.count; i++) {
        key_list_read_next(&self->batch, &offset, &keys[i], &is_claimed[i]);
    }
    if (self->status == DIBS_OK && self->batch.count > 0) {
        self->compare(self, keys, is_claimed, self->batch.count);
    }
    key_list_free(&self->batch);
}

static dibs_status verify_key(string_view key, bool is_claimed, void *context) {
    verifier *const self = context;
    if (!key_list_add(&self->batch, key, is_claimed)) {
        self->status = FAIL_NO_MEMORY(self->error);
    } else if (self->batch.count == KEYS_PER_BATCH) {
        flush_batch(self);
    }
    return self->status;
}

static bool verify_base_key(string_view key, void *context) {
    const verifier *const self = context;
    const bool is_claimed = generation_get_presence(self->generation, key, true) == KEY_TAKEN;
    return verify_key(key, is_claimed, context) == DIBS_OK;
}

static void verify_store_keys(verifier *self) {
    const store_visitors visitors = {.key = verify_key, .context = self};
    self->compare = compare_with_index;
    self->status = store_scan(self->source, &(store_snapshot){}, &visitors, self->error);
    flush_batch(self);
}

static void verify_index_keys(verifier *self) {
    self->compare = compare_with_store;
    key_list entries = {};
    if (!overlay_list_entries(&self->generation->overlay, &entries)) {
        self->status = FAIL_NO_MEMORY(self->error);
    }
    string_view key;
    bool is_claimed = false;
    for (size_t offset = 0;
         self->status == DIBS_OK && key_list_read_next(&entries, &offset, &key, &is_claimed);) {
        verify_key(key, is_claimed, self);
    }
    key_list_free(&entries);
    /* A filter reports no key as taken, and the scan may already have matched the entire base. */
    if (self->status == DIBS_OK && self->generation->presence_if_found == KEY_TAKEN &&
        self->base_hit_count != self->generation->base_info.count &&
        dibs_set_each(self->generation->base, verify_base_key, self) != DIBS_OK) {
        self->status = FAIL_NO_MEMORY(self->error);
    }
    flush_batch(self);
}

/* Returns DIBS_CORRUPT if a mismatched key has not been written since `cursor`. */
static dibs_status confirm_mismatches(const verifier *self, store_cursor cursor) {
    generation *const recent =
        generation_create(&(key_list){}, self->generation->overlay_limit, cursor);
    if (recent == nullptr) {
        return FAIL_NO_MEMORY(self->error);
    }
    dibs_status status = DIBS_OK;
    if (!generation_catch_up(recent, self->source)) {
        status = FAIL(self->error, DIBS_UNAVAILABLE,
                      "the store changed too much for its index to be verified: try again");
    }
    string_view key;
    for (size_t offset = 0;
         status == DIBS_OK && key_list_read_next(&self->mismatches, &offset, &key, &(bool){});) {
        if (overlay_find(&recent->overlay, key) == KEY_ABSENT) {
            status = FAIL(self->error, DIBS_CORRUPT,
                          "the index disagreed with the store about \"%.*s\", and has been "
                          "discarded; was the store edited by another program?",
                          (int)key.size, key.data);
        }
    }
    generation_free(recent);
    return status;
}

/* `current` has every change up to `cursor`. */
static dibs_status verify_generation(const generation *current, store *source, store_cursor cursor,
                                     dibs_error *error) {
    verifier self = {.source = source, .generation = current, .error = error};
    verify_store_keys(&self);
    if (self.status == DIBS_OK) {
        verify_index_keys(&self);
    }
    if (self.status == DIBS_OK && self.mismatches.count > 0) {
        self.status = confirm_mismatches(&self, cursor);
    }
    key_list_free(&self.mismatches);
    return self.status;
}

dibs_status dibs_verify(dibs_checker *checker, dibs_error *error) {
    store_snapshot snapshot;
    const index_view *view = nullptr;
    dibs_status status = store_verify(checker->store, error);
    if (status == DIBS_OK) {
        status = store_scan(checker->store, &snapshot, nullptr, error);
    }
    if (status == DIBS_OK) {
        status = checker_acquire_view(checker, clock_get_ns(), &view, error);
    }
    if (status != DIBS_OK) {
        return status;
    }
    if (view->generation != nullptr) {
        status = verify_generation(view->generation, checker->store, snapshot.cursor, error);
    }
    index_release_view();
    if (status == DIBS_CORRUPT) {
        index_discard(checker->index);
    }
    return status;
}
