/* The primitives of loops.h in AVX-512 (F, BW, DQ and VL). */
#include "sets/kernels/kernel.h"

#ifdef __x86_64__

#include "sets/kernels/x86.h"

static ALWAYS_INLINE __mmask32 make_prefix_mask(size_t size) {
    return _bzhi_u32(UINT32_MAX, (unsigned)size);
}

static ALWAYS_INLINE name_chunk chunk_load(string_view name) {
    return _mm256_maskz_loadu_epi8(make_prefix_mask(name.size), name.data);
}

static ALWAYS_INLINE void chunk_store_prefix(name_chunk bytes, size_t size, char *to) {
    _mm256_mask_storeu_epi8(to, make_prefix_mask(size), bytes);
}

static ALWAYS_INLINE bool chunk_matches_record(uint8_t header, name_chunk bytes, size_t size,
                                               const char *data) {
    return _kortestz_mask32_u8(
        _mm256_mask_cmpneq_epi8_mask(1, _mm256_set1_epi8((char)header), load256(data)),
        _mm256_mask_cmpneq_epi8_mask(make_prefix_mask(size), bytes, load256(data + 1)));
}

/* Returns the four NH products of `low` in the low half, and those of `high` in the high half. */
static ALWAYS_INLINE __m512i multiply_two_names(__m512i key, string_view low, string_view high) {
    const __m512i both =
        _mm512_inserti64x4(_mm512_castsi256_si512(chunk_load(low)), chunk_load(high), 1);
    const __m512i words = _mm512_add_epi32(both, key);
    return _mm512_mul_epu32(words, _mm512_srli_epi64(words, 32));
}

static ALWAYS_INLINE __m512i add_adjacent_lanes(__m512i a, __m512i b) {
    return _mm512_add_epi64(_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b));
}

static ALWAYS_INLINE __m512i mix_one_round(__m512i bits) {
    return _mm512_mullo_epi64(_mm512_xor_si512(bits, _mm512_srli_epi64(bits, 32)),
                              _mm512_set1_epi64((int64_t)HASH_MULTIPLIER));
}

#define HAS_HASH_EIGHT_NAMES
static ALWAYS_INLINE bool hash_eight_names(const hash_key *key, const string_view *names,
                                           uint64_t *hashes) {
    const __m512i sizes = _mm512_permutex2var_epi64(_mm512_loadu_si512(names),
                                                    _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15),
                                                    _mm512_loadu_si512(names + 4));
    if (UNLIKELY(_mm512_cmpgt_epu64_mask(sizes, _mm512_set1_epi64(CHUNK_SIZE)) != 0)) {
        return false;
    }
    /* The names are paired so that their sums come out in order. */
    const __m512i keys = _mm512_broadcast_i64x4(load256(key));
    const __m512i first = add_adjacent_lanes(multiply_two_names(keys, names[0], names[2]),
                                             multiply_two_names(keys, names[1], names[3]));
    const __m512i last = add_adjacent_lanes(multiply_two_names(keys, names[4], names[6]),
                                            multiply_two_names(keys, names[5], names[7]));
    const __m512i sums =
        _mm512_add_epi64(_mm512_shuffle_i64x2(first, last, _MM_SHUFFLE(2, 0, 2, 0)),
                         _mm512_shuffle_i64x2(first, last, _MM_SHUFFLE(3, 1, 3, 1)));
    _mm512_storeu_si512(hashes, mix_one_round(mix_one_round(_mm512_add_epi64(sums, sizes))));
    return true;
}

static ALWAYS_INLINE bool block_contains_tag(const uint16_t *tags, uint16_t tag) {
    const __m512i target = _mm512_set1_epi16((short)tag);
    __m512i min_difference = _mm512_set1_epi16(-1); /* min has a higher throughput than compare */
    for (size_t i = 0; i < TAGS_PER_BLOCK; i += 32) {
        min_difference = _mm512_min_epu16(min_difference,
                                          _mm512_xor_si512(target, _mm512_loadu_si512(tags + i)));
    }
    return _mm512_testn_epi16_mask(min_difference, min_difference) != 0;
}

static ALWAYS_INLINE __mmask16 get_smaller_head_mask(const uint64_t *heads, __m512i target) {
    return _mm512_kunpackb(_mm512_cmpgt_epu64_mask(target, _mm512_loadu_si512(heads + 8)),
                           _mm512_cmpgt_epu64_mask(target, _mm512_loadu_si512(heads)));
}

static ALWAYS_INLINE size_t count_heads_below(const uint64_t *heads, uint64_t head) {
    const __m512i target = _mm512_set1_epi64((int64_t)head);
    return (size_t)__builtin_popcount(_mm512_kunpackw(get_smaller_head_mask(heads + 16, target),
                                                      get_smaller_head_mask(heads, target)));
}

static ALWAYS_INLINE size_t find_key_at_least(const sorted_leaf *leaf, size_t from, uint16_t key) {
    const __m512i target = _mm512_set1_epi16((short)key);
    return find_set_bit(
        _mm512_kunpackd(_mm512_cmple_epu16_mask(target, _mm512_loadu_si512(leaf->keys + 32)),
                        _mm512_cmple_epu16_mask(target, _mm512_loadu_si512(leaf->keys))),
        from);
}

#define KERNEL avx512_kernel
#define KERNEL_NAME "avx512"
#include "sets/kernels/loops.h"

#endif
