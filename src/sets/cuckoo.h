/* The cuckoo filter (Fan, Andersen, Kaminsky and Mitzenmacher, 2014): buckets of b fingerprints of
 * f bits, packed without gaps.
 *
 *     bucket  | fingerprint | fingerprint | 0 | 0 |
 *
 * 1. No fingerprint is 0, and a bucket's occupied slots come first.
 * 2. A name's fingerprint is in its primary bucket or in the alternate one, (odd(fingerprint) -
 *    bucket) mod bucket_count. That mapping is its own inverse. bucket_count is even, so the two
 *    buckets differ, but it need not be a power of two.
 * 3. No fingerprint moves until a complete path to a free slot is known, so a failed addition loses
 *    nothing. */
#ifndef SETS_CUCKOO_H
#define SETS_CUCKOO_H

#include "sets/set_type.h"

constexpr unsigned CUCKOO_DEFAULT_BITS = 16;
constexpr unsigned CUCKOO_DEFAULT_SLOTS = 4;
constexpr size_t CUCKOO_MAX_SLOTS = 8;

/* A bucket is read as one or more words, each of up to 64 bits of complete slots. */
typedef struct {
    unsigned bits, slots;            /* f and b */
    unsigned word_size, bucket_size; /* in bytes */
    uint64_t word_mask;
    uint64_t slot_mask; /* also the number of fingerprints */
    uint64_t low_bits;  /* the lowest bit of each slot of a word */
} cuckoo_geometry;

static ALWAYS_INLINE cuckoo_geometry cuckoo_make_geometry(unsigned bits, unsigned slots) {
    const unsigned bucket_size = bits * slots / 8;
    const unsigned word_size = bucket_size / ((bucket_size + 7) / 8);
    const uint64_t word_mask = UINT64_MAX >> (64 - 8 * word_size);
    const uint64_t slot_mask = ((uint64_t)1 << bits) - 1;
    return (cuckoo_geometry){
        bits, slots, word_size, bucket_size, word_mask, slot_mask, word_mask / slot_mask};
}

typedef struct {
    dibs_set set;
    size_t bucket_count;
    uint64_t max_count; /* a higher count would exceed the error rate */
    cuckoo_geometry geometry;
    bool has_default_geometry;
} cuckoo_set;

/* A view of the buckets. With a constant geometry, the functions below are specialized for it. */
typedef struct {
    char *buckets;
    size_t bucket_count;
    cuckoo_geometry geometry;
} cuckoo_table;

static ALWAYS_INLINE cuckoo_table cuckoo_get_table(const dibs_set *set) {
    const cuckoo_set *const filter = (const cuckoo_set *)set;
    return (cuckoo_table){set->tables[FILTER_TABLE].data, filter->bucket_count, filter->geometry};
}

static ALWAYS_INLINE cuckoo_table cuckoo_get_default_table(const dibs_set *set) {
    cuckoo_table table = cuckoo_get_table(set);
    table.geometry = cuckoo_make_geometry(CUCKOO_DEFAULT_BITS, CUCKOO_DEFAULT_SLOTS);
    return table;
}

typedef struct {
    uint64_t fingerprint;
    size_t primary;
    size_t alternate;
} cuckoo_position;

static ALWAYS_INLINE size_t cuckoo_get_alternate(cuckoo_table table, size_t bucket,
                                                 uint64_t fingerprint) {
    /* Squared, since offsets in arithmetic progression would reach few distinct buckets. */
    const uint64_t scattered = fingerprint * fingerprint * HASH_MULTIPLIER;
    const size_t alternate = (random_scale(scattered, table.bucket_count) | 1) - bucket;
    return size_min(alternate, alternate + table.bucket_count); /* a negative value has wrapped */
}

static ALWAYS_INLINE uint64_t cuckoo_get_fingerprint(cuckoo_table table, uint64_t hash) {
    return (((uint32_t)hash * table.geometry.slot_mask) >> 32) + 1;
}

static ALWAYS_INLINE cuckoo_position cuckoo_get_position(cuckoo_table table, uint64_t hash) {
    const uint64_t fingerprint = cuckoo_get_fingerprint(table, hash);
    const size_t primary = random_scale(hash, table.bucket_count);
    return (cuckoo_position){fingerprint, primary,
                             cuckoo_get_alternate(table, primary, fingerprint)};
}

static ALWAYS_INLINE char *cuckoo_get_bucket(cuckoo_table table, size_t bucket) {
    return table.buckets + bucket * table.geometry.bucket_size;
}

static ALWAYS_INLINE void cuckoo_prefetch_buckets(cuckoo_table table, cuckoo_position position) {
    prefetch(cuckoo_get_bucket(table, position.primary));
    prefetch(cuckoo_get_bucket(table, position.alternate));
}

/* A bucket of up to 8 bytes is always accessed through the word at its start, so that a load
 * matches the last store, and reads the bucket's own cache line. */
static ALWAYS_INLINE size_t cuckoo_get_word_offset(cuckoo_table table, size_t slot) {
    return table.geometry.bucket_size <= sizeof(uint64_t) ? 0 : slot * table.geometry.bits / 8;
}

static ALWAYS_INLINE uint64_t cuckoo_read_slot(cuckoo_table table, size_t bucket, size_t slot) {
    const size_t shift = slot * table.geometry.bits - 8 * cuckoo_get_word_offset(table, slot);
    return (load64(cuckoo_get_bucket(table, bucket) + cuckoo_get_word_offset(table, slot)) >>
            shift) &
           table.geometry.slot_mask;
}

static ALWAYS_INLINE void cuckoo_write_slot(cuckoo_table table, size_t bucket, size_t slot,
                                            uint64_t fingerprint) {
    const size_t shift = slot * table.geometry.bits - 8 * cuckoo_get_word_offset(table, slot);
    char *const word = cuckoo_get_bucket(table, bucket) + cuckoo_get_word_offset(table, slot);
    store64(word, (load64(word) & ~(table.geometry.slot_mask << shift)) | fingerprint << shift);
}

static ALWAYS_INLINE size_t cuckoo_count_occupied(cuckoo_table table, size_t bucket) {
    size_t occupied_count = 0;
    for (size_t slot = 0; slot < table.geometry.slots; slot++) {
        occupied_count += cuckoo_read_slot(table, bucket, slot) != 0;
    }
    return occupied_count;
}

#endif
