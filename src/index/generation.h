/* One generation of the index: an immutable base set, and an overlay that follows the change log.
 *
 *     lookup --> overlay --(key not there)--> base
 *
 * As of the generation's cursor:
 * 1. The base has every key that was claimed when it was built.
 * 2. The overlay has every key that was held or cooling then, and every key written since.
 *
 * Any number of threads may look up keys while one thread calls the other functions. */
#ifndef INDEX_GENERATION_H
#define INDEX_GENERATION_H

#include "base/buffer.h"
#include "stores/store.h"

/* Packed keys, each with an `is_claimed` flag. Zeroed, it is empty. Index files store these bytes.
 *
 *     | size * 2 + is_claimed: 16 bits | key | size * 2 + is_claimed: 16 bits | key | ... */
typedef struct {
    buffer bytes;
    size_t count;
} key_list;

/* Returns false if memory runs out. */
[[nodiscard]] bool key_list_add(key_list *list, string_view key, bool is_claimed);

/* Reads the entry at `offset`, which starts at 0, and advances it. Returns false at the end. */
bool key_list_read_next(const key_list *list, size_t *offset, string_view *key, bool *is_claimed);

void key_list_free(key_list *list);

/* Changes that were read from the log but are not yet applied. */
typedef struct {
    key_list keys;
    store_cursor cursor;
    change_summary summary;
} change_batch;

/* Appends the changes after the batch's cursor, and advances it. Returns DIBS_FULL if the batch
 * would exceed `max_count` keys or memory runs out; it can then only be freed. */
[[nodiscard]] dibs_status change_batch_read(change_batch *changes, store *source, size_t max_count,
                                            dibs_error *error);

typedef enum : unsigned {
    KEY_ABSENT = 0,
    KEY_TAKEN = 1,
    KEY_UNKNOWN = 2, /* only the store can tell */
} key_presence;

/* What a base was sized for. Index files store this struct. */
typedef struct {
    uint64_t key_count;
    uint64_t key_bytes;
} index_size;

typedef struct {
    struct overlay_bucket *buckets;
    size_t bucket_count;
    uint64_t seed;
    atomic_size_t count;
    struct overlay_page *newest_page;
} overlay;

/* Returns KEY_ABSENT if `key` has no entry. */
key_presence overlay_find(const overlay *self, string_view key);

/* Appends every entry to `entries`. Returns false if memory runs out. */
[[nodiscard]] bool overlay_list_entries(const overlay *self, key_list *entries);

static inline size_t overlay_get_count(const overlay *self) {
    return atomic_load_explicit(&self->count, memory_order_relaxed);
}

typedef struct {
    dibs_set *base;
    key_presence presence_if_found; /* KEY_UNKNOWN if the base is a filter */
    overlay overlay;
    uint64_t overlay_limit; /* with more overlay entries than this, it needs a rebuild */
    store_cursor cursor;
    uint64_t unsaved_change_count;
    index_size size;
    dibs_set_info base_info;
} generation;

/* Returns the options of the base for a store of `size`. `options->index` is not NONE. */
dibs_set_options generation_select_base(const dibs_options *options, index_size size);

static inline dibs_index index_from_set_kind(dibs_set_kind kind) {
    return (dibs_index)(DIBS_INDEX_NONE + kind);
}

/* Creates a generation with an overlay of `entries` and no base. nullptr if memory runs out. */
generation *generation_create(const key_list *entries, uint64_t overlay_limit, store_cursor cursor);

/* Takes ownership of `base`. */
void generation_set_base(generation *self, dibs_set *base, index_size size);

/* Accepts nullptr. */
void generation_free(generation *self);

/* Returns false if the generation cannot represent `changes`. It must then be discarded. */
[[nodiscard]] bool generation_apply(generation *self, const change_batch *changes);

/* Reads and applies all new changes. Returns false as above, or if the store fails. */
[[nodiscard]] bool generation_catch_up(generation *self, store *source);

static inline bool generation_needs_rebuild(const generation *self) {
    return overlay_get_count(&self->overlay) > self->overlay_limit;
}

/* `is_in_base` depends on a cache miss and is unpredictable, so it is used without a branch. */
static ALWAYS_INLINE key_presence generation_get_presence(const generation *self, string_view key,
                                                          bool is_in_base) {
    if (overlay_get_count(&self->overlay) > 0) {
        const key_presence presence = overlay_find(&self->overlay, key);
        if (UNLIKELY(presence != KEY_ABSENT)) {
            return presence;
        }
    }
    return (key_presence)(is_in_base * self->presence_if_found);
}

#endif
