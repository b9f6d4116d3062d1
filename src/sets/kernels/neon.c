/* The primitives of loops.h in NEON. */
#include "sets/bloom.h"
#include "sets/hash.h"
#include "sets/linear.h"
#include "sets/sorted.h"

#ifdef __aarch64__

#include <arm_neon.h>

#include "sets/kernels/word_chunk.h"

static ALWAYS_INLINE bool block_contains_tag(const uint16_t *tags, uint16_t tag) {
    uint16x8_t matches = vdupq_n_u16(0);
    for (size_t i = 0; i < TAGS_PER_BLOCK; i += 8) {
        matches = vorrq_u16(matches, vceqq_u16(vld1q_u16(tags + i), vdupq_n_u16(tag)));
    }
    return vmaxvq_u16(matches) != 0;
}

/* Narrowing leaves four bits of each slot. */
static ALWAYS_INLINE hash_slot *find_first_slot(hash_bucket *bucket, uint8_t tag) {
    const uint8x16x2_t fields = vld2q_u8((const uint8_t *)bucket_get_slot_bytes(bucket));
    const uint8x16_t equal =
        vorrq_u8(vceqq_u8(fields.val[0], vdupq_n_u8(tag)), vceqzq_u8(fields.val[1]));
    const uint64_t nibbles =
        vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(equal), 4)), 0);
    return bucket_get_slot(bucket,
                           nibbles == 0 ? BUCKET_SLOTS : (size_t)__builtin_clzll(nibbles) / 4);
}

static ALWAYS_INLINE uint32x4_t make_half_mask(uint32_t bits, size_t first) {
    const uint32x4_t salted = vmulq_n_u32(vld1q_u32(BLOOM_SALTS + first), bits);
    return vshlq_u32(vdupq_n_u32(1), vreinterpretq_s32_u32(vshrq_n_u32(salted, BLOOM_SALT_SHIFT)));
}

static ALWAYS_INLINE bool block_test_bits(const bloom_block *block, uint32_t bits) {
    const uint32x4_t missing =
        vorrq_u32(vbicq_u32(make_half_mask(bits, 0), vld1q_u32(block->words)),
                  vbicq_u32(make_half_mask(bits, 4), vld1q_u32(block->words + 4)));
    return vmaxvq_u32(missing) == 0;
}

static ALWAYS_INLINE void block_set_bits(bloom_block *block, uint32_t bits) {
    for (size_t i = 0; i < BLOOM_BLOCK_WORDS; i += 4) {
        vst1q_u32(block->words + i,
                  vorrq_u32(vld1q_u32(block->words + i), make_half_mask(bits, i)));
    }
}

/* A true comparison is all ones, so subtracting it counts. */
static ALWAYS_INLINE size_t count_heads_below(const uint64_t *heads, uint64_t head) {
    uint64x2_t below = vdupq_n_u64(0);
    for (size_t i = 0; i < BRANCH_HEADS; i += 2) {
        below = vsubq_u64(below, vcltq_u64(vld1q_u64(heads + i), vdupq_n_u64(head)));
    }
    return vaddvq_u64(below);
}

static ALWAYS_INLINE size_t find_key_at_least(const sorted_leaf *leaf, size_t from, uint16_t key) {
    for (; from < leaf->count; from += 8) {
        const uint8x8_t reached =
            vmovn_u16(vcgeq_u16(vld1q_u16(leaf->keys + from), vdupq_n_u16(key)));
        const uint64_t bytes = vget_lane_u64(vreinterpret_u64_u8(reached), 0);
        if (bytes != 0) {
            return from + (size_t)__builtin_ctzll(bytes) / 8;
        }
    }
    return from;
}

#define KERNEL neon_kernel
#define KERNEL_NAME "neon"
#include "sets/kernels/loops.h"

#endif
