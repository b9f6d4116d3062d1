/* The hash table: an array of buckets, and an arena. A bucket is two cache lines and stores most of
 * its names inline, so a lookup has one memory stall. The other names are in the arena.
 *
 *     | 0 | record | reference | record | free | 0 | tag, offset | tag, offset | tag, offset |
 *     0                       free_offset   terminator   slot 2       slot 1        slot 0   128
 *
 * 1. The high bits of a hash select the home bucket, and the low 8 bits are the tag.
 * 2. A name is in the first bucket, from its home bucket on, that had a free slot.
 * 3. A slot has the offset of an entry: a record as in arena.h, or a reference to one in the arena.
 *    An offset of 0 terminates the slots, and no name matches the byte at offset 0.
 * 4. A bucket with a free slot has space for an entry, since references can replace records.
 * 5. An offset has SLOT_NEEDS_SEARCH set if a later slot has the same tag. In a full bucket all
 *    have it, including the terminator. Without the flag, one comparison resolves a lookup.
 * 6. Removal sets RECORD_REMOVED, and adding the name again clears it. A rebuild drops these
 *    tombstones.
 *
 * No contents can cause an access beyond the tables' padding, so loading does not scan them. */
#ifndef SETS_HASH_H
#define SETS_HASH_H

#include "sets/arena.h"

constexpr unsigned BUCKET_SIZE = 2 * CACHE_LINE;
constexpr unsigned BUCKET_SLOTS = 16;
constexpr unsigned REFERENCE_SIZE = 5;
constexpr uint8_t SLOT_NEEDS_SEARCH = 0x80;

typedef struct {
    uint8_t tag;
    uint8_t offset;
} hash_slot;

typedef struct {
    char bytes[BUCKET_SIZE];
} hash_bucket;

static_assert(BUCKET_SLOTS * (sizeof(hash_slot) + REFERENCE_SIZE) + 2 <= BUCKET_SIZE,
              "every slot can have a reference");

static inline void bucket_prefetch(const hash_bucket *bucket) {
    prefetch(bucket->bytes + CACHE_LINE);
    prefetch(bucket->bytes);
}

/* Returns the slot that contains the byte `distance` bytes before the bucket's last. */
static inline hash_slot *bucket_get_slot_from_end(hash_bucket *bucket, size_t distance) {
    return (hash_slot *)&bucket->bytes[~distance & (BUCKET_SIZE - sizeof(hash_slot))];
}

static inline hash_slot *bucket_get_slot(hash_bucket *bucket, size_t slot) {
    return (hash_slot *)(bucket + 1) - 1 - slot;
}

/* Returns the bytes of all slots, from the last slot to the first. */
static inline const char *bucket_get_slot_bytes(hash_bucket *bucket) {
    return (const char *)bucket_get_slot(bucket, BUCKET_SLOTS - 1);
}

static inline size_t bucket_get_entry_offset(hash_bucket *bucket, size_t slot) {
    return bucket_get_slot(bucket, slot)->offset % SLOT_NEEDS_SEARCH;
}

/* A reference is the complement of an arena offset, big-endian. A record decodes to at least this
 * value, so one comparison both distinguishes the two and checks the offset's bounds. */
constexpr size_t HASH_MAX_ARENA_SIZE = (size_t)1 << (8 * REFERENCE_SIZE - 2);

static inline size_t decode_reference(const char *entry) {
    return ~__builtin_bswap64(load64(entry)) >> 8 * (sizeof(uint64_t) - REFERENCE_SIZE);
}

/* Returns the size of the record or reference at `offset`. */
static inline size_t bucket_get_entry_size(const hash_bucket *bucket, size_t offset) {
    const char *const entry = bucket->bytes + offset;
    return decode_reference(entry) < HASH_MAX_ARENA_SIZE ? REFERENCE_SIZE
                                                         : (size_t)(*entry & RECORD_LONG);
}

/* Returns the offset of the first free byte. */
static inline size_t bucket_get_free_offset(hash_bucket *bucket, size_t slot_count) {
    const size_t last = bucket_get_entry_offset(bucket, size_max(slot_count, 1) - 1);
    return last + bucket_get_entry_size(bucket, last) + (slot_count == 0);
}

/* Returns whether one more slot and an entry of `size` bytes fit, along with the terminator. */
static inline bool bucket_has_space(size_t slot_count, size_t free_offset, size_t size) {
    return free_offset + size + 1 + (slot_count + 1) * sizeof(hash_slot) <= BUCKET_SIZE;
}

static inline void bucket_add_slot(hash_bucket *bucket, size_t slot_count, uint8_t tag,
                                   size_t offset) {
    *bucket_get_slot(bucket, slot_count) = (hash_slot){tag, (uint8_t)offset};
    bucket_get_slot(bucket, slot_count + 1)->offset = 0;
}

/* Returns a view of the bucket for the functions of arena.h. */
static inline buffer bucket_as_arena(hash_bucket *bucket, size_t size) {
    return (buffer){.data = bucket->bytes, .size = size};
}

enum : uint8_t {
    HASH_BUCKETS,
    HASH_ARENA
};

typedef struct {
    dibs_set set;
    size_t bucket_count;
    size_t additions_until_rebuild;
} hash_set;

static inline hash_bucket *hash_get_buckets(const dibs_set *set) {
    return (hash_bucket *)set->tables[HASH_BUCKETS].data;
}

static inline hash_bucket *hash_get_home_bucket(const dibs_set *set, uint64_t hash) {
    return &hash_get_buckets(set)[random_scale(hash, ((const hash_set *)set)->bucket_count)];
}

static inline void hash_prefetch(const dibs_set *set, uint64_t hash) {
    bucket_prefetch(hash_get_home_bucket(set, hash));
}

static inline void hash_count_addition(dibs_set *set) {
    ((hash_set *)set)->additions_until_rebuild--;
    set->count++;
}

/* The general lookup and addition. The kernels have fast paths for the common cases. */
bool hash_search(const dibs_set *set, string_view name, uint64_t hash);
[[nodiscard]] dibs_status hash_insert(dibs_set *set, string_view name, uint64_t hash);

#endif
