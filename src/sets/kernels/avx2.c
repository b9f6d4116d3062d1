/* The primitives of loops.h in AVX2. */
#include "sets/kernels/kernel.h"

#ifdef __x86_64__

#include "sets/kernels/x86.h"

static ALWAYS_INLINE name_chunk chunk_load(string_view name) {
    return chunk_load_low_latency(name);
}

static ALWAYS_INLINE void chunk_store_prefix(name_chunk bytes, size_t size, char *to) {
    const __m256i lanes = _mm256_setr_epi64x(0x0706050403020100, 0x0F0E0D0C0B0A0908,
                                             0x1716151413121110, 0x1F1E1D1C1B1A1918);
    const __m256i mask = _mm256_cmpgt_epi8(_mm256_set1_epi8((char)size), lanes);
    chunk_store(_mm256_blendv_epi8(load256(to), bytes, mask), to);
}

static ALWAYS_INLINE bool chunk_matches_record(uint8_t header, name_chunk bytes, size_t size,
                                               const char *data) {
    return (((uint8_t)*data ^ header) |
            _bzhi_u32(get_mismatch_mask(bytes, data + 1), (unsigned)size)) == 0;
}

static ALWAYS_INLINE bool block_contains_tag(const uint16_t *tags, uint16_t tag) {
    const __m256i target = _mm256_set1_epi16((short)tag);
    __m256i matches = _mm256_setzero_si256();
    for (size_t i = 0; i < TAGS_PER_BLOCK; i += 16) {
        matches = _mm256_or_si256(matches, _mm256_cmpeq_epi16(load256(tags + i), target));
    }
    return _mm256_movemask_epi8(matches) != 0;
}

/* AVX2 has only signed comparisons. Flipping the top bits gives the unsigned order. */
static ALWAYS_INLINE size_t count_heads_below(const uint64_t *heads, uint64_t head) {
    const __m256i top = _mm256_set1_epi64x(INT64_MIN);
    const __m256i target = _mm256_xor_si256(_mm256_set1_epi64x((int64_t)head), top);
    __m256i below[BRANCH_HEADS / 4];
    for (size_t i = 0; i < COUNT_OF(below); i++) {
        below[i] = _mm256_cmpgt_epi64(target, _mm256_xor_si256(load256(heads + 4 * i), top));
    }
    for (size_t count = COUNT_OF(below) / 2; count > 0; count /= 2) {
        for (size_t i = 0; i < count; i++) {
            below[i] = _mm256_packs_epi16(below[2 * i], below[2 * i + 1]);
        }
    }
    return (size_t)__builtin_popcount((unsigned)_mm256_movemask_epi8(below[0]));
}

static ALWAYS_INLINE uint64_t get_smaller_key_mask(const uint16_t *keys, __m256i target) {
    const __m256i packed = _mm256_packs_epi16(_mm256_cmpgt_epi16(target, load256(keys)),
                                              _mm256_cmpgt_epi16(target, load256(keys + 16)));
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0)));
}

static ALWAYS_INLINE size_t find_key_at_least(const sorted_leaf *leaf, size_t from, uint16_t key) {
    const __m256i target = _mm256_set1_epi16((short)key);
    return find_set_bit(~(get_smaller_key_mask(leaf->keys, target) |
                          get_smaller_key_mask(leaf->keys + 32, target) << 32),
                        from);
}

#define KERNEL avx2_kernel
#define KERNEL_NAME "avx2"
#include "sets/kernels/loops.h"

#endif
