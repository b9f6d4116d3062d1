/* The primitives of loops.h in plain C: the reference for the other kernels. */
#include "sets/bloom.h"
#include "sets/hash.h"
#include "sets/kernels/word_chunk.h"
#include "sets/linear.h"
#include "sets/sorted.h"

static ALWAYS_INLINE bool block_contains_tag(const uint16_t *tags, uint16_t tag) {
    uint16_t matches = 0;
    for (size_t i = 0; i < TAGS_PER_BLOCK; i++) {
        matches = (uint16_t)(matches + (tags[i] == tag));
    }
    return matches != 0;
}

static ALWAYS_INLINE uint64_t match_slot_bytes(const char *slots, uint8_t tag) {
    const uint64_t low_sevens = 0x7F7F7F7F7F7F7F7F;
    const uint64_t differences = load64(slots) ^ (tag * (uint64_t)0x0001000100010001);
    const uint64_t zeros = ~(((differences & low_sevens) + low_sevens) | differences | low_sevens);
    /* The product gathers the top bit of each byte in the top byte. */
    return (zeros * 0x0002040810204081) >> 56;
}

static ALWAYS_INLINE hash_slot *find_first_slot(hash_bucket *bucket, uint8_t tag) {
    uint64_t matches = (uint64_t)1 << 31;
#pragma GCC unroll 4
    for (size_t offset = 0; offset < BUCKET_SLOTS * sizeof(hash_slot); offset += sizeof(uint64_t)) {
        matches |= match_slot_bytes(bucket_get_slot_bytes(bucket) + offset, tag) << (32 + offset);
    }
    return bucket_get_slot_from_end(bucket, (size_t)__builtin_clzll(matches));
}

static ALWAYS_INLINE uint32_t make_word_mask(uint32_t bits, size_t word) {
    return (uint32_t)1 << ((bits * BLOOM_SALTS[word]) >> BLOOM_SALT_SHIFT);
}

static ALWAYS_INLINE bool block_test_bits(const bloom_block *block, uint32_t bits) {
    uint32_t missing = 0;
    for (size_t i = 0; i < BLOOM_BLOCK_WORDS; i++) {
        missing |= make_word_mask(bits, i) & ~block->words[i];
    }
    return missing == 0;
}

static ALWAYS_INLINE void block_set_bits(bloom_block *block, uint32_t bits) {
    for (size_t i = 0; i < BLOOM_BLOCK_WORDS; i++) {
        block->words[i] |= make_word_mask(bits, i);
    }
}

static ALWAYS_INLINE size_t count_heads_below(const uint64_t *heads, uint64_t head) {
    size_t below = 0;
    for (size_t half = BRANCH_HEADS / 2; half > 0; half /= 2) {
        below += half & -(size_t)(heads[below + half - 1] < head);
    }
    return below;
}

static ALWAYS_INLINE size_t find_key_at_least(const sorted_leaf *leaf, size_t from, uint16_t key) {
    while (from < leaf->count && leaf->keys[from] < key) {
        from++;
    }
    return from;
}

#define KERNEL scalar_kernel
#define KERNEL_NAME "scalar"
#include "sets/kernels/loops.h"
