/* The overlay is a chained hash table:
 *
 *     bucket: | summary | head |--> entry: | next | size | is_claimed | key | --> ...
 *
 * 1. It never rehashes or removes, so readers need no lock and no write costs more than another.
 *    Past its capacity it stays correct, and its chains grow.
 * 2. A summary is a one-word Bloom filter of its chain. Nearly every lookup is a miss, which costs
 *    one load and one predictable branch. */
#include "index/generation.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/machine.h"
#include "base/random.h"

static constexpr size_t KEYS_PER_BUCKET = 4;
static constexpr size_t PAGE_BYTES = 32 << 10;
/* An overlay may grow to this multiple of its limit while the next base is being built. */
static constexpr size_t MAX_OVERLAY_GROWTH = 8;
/* DIBS_INDEX_AUTO lets an exact set use the memory limit divided by this. */
static constexpr size_t AUTO_MEMORY_DIVISOR = 4;

/* Key lists and change batches */

bool key_list_add(key_list *list, string_view key, bool is_claimed) {
    const uint16_t header = (uint16_t)(key.size * 2 + is_claimed);
    const bool is_added = buffer_reserve(&list->bytes, sizeof header + key.size) &&
                          buffer_append(&list->bytes, &header, sizeof header) &&
                          buffer_append(&list->bytes, key.data, key.size);
    list->count += is_added;
    return is_added;
}

bool key_list_read_next(const key_list *list, size_t *offset, string_view *key, bool *is_claimed) {
    uint16_t header = 0;
    if (*offset + sizeof header > list->bytes.size) {
        return false;
    }
    memcpy(&header, list->bytes.data + *offset, sizeof header);
    *key = (string_view){list->bytes.data + *offset + sizeof header, header / 2};
    *is_claimed = header % 2 == 1;
    *offset += sizeof header + key->size;
    return *offset <= list->bytes.size;
}

void key_list_free(key_list *list) {
    buffer_free(&list->bytes);
    list->count = 0;
}

typedef struct {
    key_list *keys;
    size_t max_count;
} change_reader;

static dibs_status append_change(string_view key, bool is_claimed, void *context) {
    const change_reader *const reader = context;
    const bool is_added =
        reader->keys->count < reader->max_count && key_list_add(reader->keys, key, is_claimed);
    return is_added ? DIBS_OK : DIBS_FULL;
}

dibs_status change_batch_read(change_batch *changes, store *source, size_t max_count,
                              dibs_error *error) {
    change_reader reader = {&changes->keys, max_count};
    change_summary summary = {};
    const dibs_status status =
        store_read_changes(source, &changes->cursor, &summary, append_change, &reader, error);
    changes->summary.needs_rebuild |= summary.needs_rebuild;
    changes->summary.reserved_changed |= summary.reserved_changed;
    return status;
}

/* The overlay */

typedef struct overlay_entry {
    struct overlay_entry *next;
    uint16_t size;
    atomic_bool is_claimed;
    char key[];
} overlay_entry;

typedef struct overlay_bucket {
    _Atomic uint64_t summary;
    overlay_entry *_Atomic head;
} overlay_bucket;

typedef struct overlay_page {
    struct overlay_page *previous;
    size_t used_bytes;
    alignas(overlay_entry) char bytes[PAGE_BYTES];
} overlay_page;

typedef struct {
    overlay_bucket *bucket;
    uint64_t summary_bits;
} key_position;

static string_view get_entry_key(const overlay_entry *entry) {
    return (string_view){entry->key, entry->size};
}

static ALWAYS_INLINE key_position locate_key(const overlay *self, string_view key) {
    const uint64_t hash = XXH3_64bits_withSeed(key.data, key.size, self->seed);
    return (key_position){
        .bucket = &self->buckets[random_scale(hash, self->bucket_count)],
        .summary_bits = 1ULL << (hash & 63) | 1ULL << (hash >> 6 & 63) | 1ULL << (hash >> 12 & 63),
    };
}

static ALWAYS_INLINE overlay_entry *find_entry(key_position position, string_view key) {
    if (LIKELY((position.bucket->summary & position.summary_bits) != position.summary_bits)) {
        return nullptr;
    }
    overlay_entry *entry = position.bucket->head;
    while (entry != nullptr && !string_equals(get_entry_key(entry), key)) {
        entry = entry->next;
    }
    return entry;
}

key_presence overlay_find(const overlay *self, string_view key) {
    const overlay_entry *const entry = find_entry(locate_key(self, key), key);
    if (entry == nullptr) {
        return KEY_ABSENT;
    }
    return entry->is_claimed ? KEY_TAKEN : KEY_UNKNOWN;
}

static overlay_entry *allocate_entry(overlay *self, size_t key_size) {
    const size_t size = round_up(offsetof(overlay_entry, key) + key_size, alignof(overlay_entry));
    overlay_page *page = self->newest_page;
    if (page == nullptr || page->used_bytes + size > PAGE_BYTES) {
        page = malloc(sizeof *page);
        if (page == nullptr) {
            return nullptr;
        }
        page->previous = self->newest_page;
        page->used_bytes = 0;
        self->newest_page = page;
    }
    page->used_bytes += size;
    return (overlay_entry *)&page->bytes[page->used_bytes - size];
}

static bool put_entry(overlay *self, string_view key, bool is_claimed) {
    const key_position position = locate_key(self, key);
    overlay_entry *entry = find_entry(position, key);
    if (entry != nullptr) {
        entry->is_claimed = is_claimed;
        return true;
    }
    entry = allocate_entry(self, key.size);
    if (entry == nullptr) {
        return false;
    }
    entry->next = position.bucket->head;
    entry->size = (uint16_t)key.size;
    atomic_init(&entry->is_claimed, is_claimed);
    memcpy(entry->key, key.data, key.size);
    position.bucket->head = entry;
    position.bucket->summary |= position.summary_bits;
    self->count++;
    return true;
}

/* After a failure, only some of `entries` are in the overlay. */
static bool put_entries(overlay *self, const key_list *entries) {
    string_view key;
    bool is_claimed = false;
    for (size_t offset = 0; key_list_read_next(entries, &offset, &key, &is_claimed);) {
        if (key.size > DIBS_NAME_MAX || !put_entry(self, key, is_claimed)) {
            return false;
        }
    }
    return true;
}

bool overlay_list_entries(const overlay *self, key_list *entries) {
    for (size_t i = 0; i < self->bucket_count; i++) {
        for (const overlay_entry *entry = self->buckets[i].head; entry; entry = entry->next) {
            if (!key_list_add(entries, get_entry_key(entry), entry->is_claimed)) {
                return false;
            }
        }
    }
    return true;
}

/* The base */

/* The result is no valid kind for DIBS_INDEX_AUTO and DIBS_INDEX_NONE. */
static dibs_set_kind get_set_kind(dibs_index index) {
    return (dibs_set_kind)(index - DIBS_INDEX_NONE);
}

const char *dibs_index_text(dibs_index index) {
    if (index == DIBS_INDEX_AUTO || index == DIBS_INDEX_NONE) {
        return index == DIBS_INDEX_AUTO ? "auto" : "none";
    }
    return dibs_set_kind_text(get_set_kind(index));
}

/* The policy of DIBS_INDEX_AUTO. No other code of the index names a set type. */
static dibs_set_kind select_auto_kind(index_size size) {
    const dibs_set_options exact = {.kind = DIBS_HASH, .capacity = size.key_count};
    const double mean_key_size = (double)size.key_bytes / (double)size_max(size.key_count, 1);
    dibs_set_info plan;
    const bool fits = dibs_set_plan(&exact, mean_key_size, &plan, nullptr) == DIBS_OK &&
                      plan.memory <= machine_get_memory_limit() / AUTO_MEMORY_DIVISOR;
    return fits ? exact.kind : DIBS_BLOOM;
}

dibs_set_options generation_select_base(const dibs_options *options, index_size size) {
    const dibs_set_kind kind =
        options->index == DIBS_INDEX_AUTO ? select_auto_kind(size) : get_set_kind(options->index);
    return (dibs_set_options){
        .kind = kind,
        .capacity = size_max(size.key_count, 1),
        .error_rate = dibs_set_kind_is_exact(kind) ? 0 : options->error_rate,
    };
}

void generation_set_base(generation *self, dibs_set *base, index_size size) {
    self->base = base;
    self->size = size;
    dibs_set_describe(base, &self->base_info);
    self->presence_if_found =
        dibs_set_kind_is_exact(self->base_info.options.kind) ? KEY_TAKEN : KEY_UNKNOWN;
}

/* The generation */

generation *generation_create(const key_list *entries, uint64_t overlay_limit,
                              store_cursor cursor) {
    generation *const self = calloc(1, sizeof *self);
    if (self == nullptr) {
        return nullptr;
    }
    self->overlay_limit = overlay_limit;
    self->cursor = cursor;
    self->overlay.seed = random_generate_secret();
    self->overlay.bucket_count = overlay_limit / KEYS_PER_BUCKET + 1;
    self->overlay.buckets = calloc(self->overlay.bucket_count, sizeof(overlay_bucket));
    if (self->overlay.buckets == nullptr || !put_entries(&self->overlay, entries)) {
        generation_free(self);
        return nullptr;
    }
    return self;
}

void generation_free(generation *self) {
    if (self == nullptr) {
        return;
    }
    while (self->overlay.newest_page != nullptr) {
        overlay_page *const page = self->overlay.newest_page;
        self->overlay.newest_page = page->previous;
        free(page);
    }
    free(self->overlay.buckets);
    dibs_set_free(self->base);
    free(self);
}

bool generation_apply(generation *self, const change_batch *changes) {
    const size_t max_count = overlay_get_count(&self->overlay) + changes->keys.count;
    if (changes->summary.needs_rebuild || max_count / MAX_OVERLAY_GROWTH > self->overlay_limit ||
        !put_entries(&self->overlay, &changes->keys)) {
        return false;
    }
    self->cursor = changes->cursor;
    self->unsaved_change_count += changes->keys.count;
    return true;
}

bool generation_catch_up(generation *self, store *source) {
    change_batch changes = {.cursor = self->cursor};
    const bool is_current = change_batch_read(&changes, source, SIZE_MAX, nullptr) == DIBS_OK &&
                            generation_apply(self, &changes);
    key_list_free(&changes.keys);
    return is_current;
}
