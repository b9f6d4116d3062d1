/* The Bloom filter: one table of m bits, in which a name sets k.
 *
 * Blocked (Putze, Sanders and Singler, 2007): the hash's high bits select a block of eight 32-bit
 * words, and its low 32 bits, times a salt for each word, select one bit in each.
 *
 *     block  | ..x... | x..... | ....x. | ...x.. | .x.... | .....x | ....x. | ..x... |
 *
 * Classic (Bloom, 1970): k steps of a multiplicative generator, seeded by the hash, each select a
 * bit anywhere. It needs fewer bits, and up to k cache misses instead of one. */
#ifndef SETS_BLOOM_H
#define SETS_BLOOM_H

#include "sets/set_type.h"

constexpr unsigned BLOOM_BLOCK_WORDS = 8;
constexpr unsigned BLOOM_BLOCK_BITS = 256;

typedef struct {
    uint32_t words[BLOOM_BLOCK_WORDS];
} bloom_block;

/* Random odd numbers. The top 5 bits of the product select the bit in a word. */
constexpr uint32_t BLOOM_SALTS[BLOOM_BLOCK_WORDS] = {
    0x8F1BBCDD, 0x5A827999, 0xC3A5C85D, 0x6ED9EBA1, 0xB492B66F, 0x2F90404F, 0x9AE16A3B, 0x7FEB352D,
};

constexpr int BLOOM_SALT_SHIFT = 27;

typedef struct {
    dibs_set set;
    size_t block_count;
    uint64_t max_count; /* a higher count would exceed the error rate */
} bloom_set;

static inline bloom_block *bloom_get_block(const dibs_set *set, uint64_t hash) {
    bloom_block *const blocks = (bloom_block *)set->tables[FILTER_TABLE].data;
    return &blocks[random_scale(hash, ((const bloom_set *)set)->block_count)];
}

typedef struct {
    uint64_t *word;
    uint64_t mask;
} bloom_bit;

static inline bloom_bit bloom_next_bit(const dibs_set *set, uint64_t *state) {
    const uint64_t bit = random_scale(*state, set->options.bloom_bits);
    *state *= HASH_MULTIPLIER;
    return (bloom_bit){(uint64_t *)set->tables[FILTER_TABLE].data + bit / 64,
                       (uint64_t)1 << (bit % 64)};
}

static inline void bloom_prefetch_bits(const dibs_set *set, uint64_t hash) {
    for (unsigned i = 0; i < set->options.bloom_hashes; i++) {
        prefetch(bloom_next_bit(set, &hash).word);
    }
}

static inline bool bloom_is_full(const dibs_set *set) {
    return set->count >= ((const bloom_set *)set)->max_count;
}

#endif
