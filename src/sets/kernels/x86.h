/* The primitives of loops.h that AVX2 and AVX-512 share. */
#ifndef SETS_KERNELS_X86_H
#define SETS_KERNELS_X86_H

#include <immintrin.h>

#include "sets/bloom.h"
#include "sets/hash.h"
#include "sets/linear.h"
#include "sets/sorted.h"

typedef __m256i name_chunk;

static ALWAYS_INLINE __m256i load256(const void *data) {
    return _mm256_loadu_si256(data);
}

/* This masked load reads complete 32-bit words, and the remainder comes from the name's last 4
 * bytes. It has more instructions than AVX-512's masked byte load, but a lower latency. */
static ALWAYS_INLINE name_chunk chunk_load_low_latency(string_view name) {
    if (UNLIKELY(name.size < sizeof(uint32_t))) {
        return _mm256_setr_epi32((int)load_tiny_name(name), 0, 0, 0, 0, 0, 0, 0);
    }
    const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    const __m256i word_count = _mm256_set1_epi32((int)(name.size / 4));
    const __m256i words =
        _mm256_maskload_epi32((const void *)name.data, _mm256_cmpgt_epi32(word_count, lanes));
    const uint64_t remainder =
        (uint64_t)load32(name.data + name.size - 4) << (8 * (name.size % 4)) >> 32;
    const __m256i last =
        _mm256_and_si256(_mm256_set1_epi32((int)remainder), _mm256_cmpeq_epi32(word_count, lanes));
    return _mm256_or_si256(words, last);
}

static ALWAYS_INLINE void chunk_store(name_chunk bytes, void *to) {
    _mm256_storeu_si256(to, bytes);
}

static ALWAYS_INLINE uint64_t chunk_get_first_word(name_chunk bytes) {
    return (uint64_t)_mm_cvtsi128_si64(_mm256_castsi256_si128(bytes));
}

static ALWAYS_INLINE __m256i chunk_multiply_pairs(name_chunk bytes, const hash_key *key) {
    const __m256i words = _mm256_add_epi32(bytes, load256(key));
    return _mm256_mul_epu32(words, _mm256_srli_epi64(words, 32));
}

static ALWAYS_INLINE uint64_t chunk_compute_nh(name_chunk bytes, const hash_key *key) {
    const __m256i four = chunk_multiply_pairs(bytes, key);
    const __m128i two =
        _mm_add_epi64(_mm256_castsi256_si128(four), _mm256_extracti128_si256(four, 1));
    return (uint64_t)_mm_cvtsi128_si64(_mm_add_epi64(two, _mm_unpackhi_epi64(two, two)));
}

static ALWAYS_INLINE unsigned get_mismatch_mask(name_chunk bytes, const char *data) {
    return ~(unsigned)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, load256(data)));
}

static ALWAYS_INLINE size_t chunk_count_common(name_chunk bytes, const char *data) {
    return _tzcnt_u32(get_mismatch_mask(bytes, data));
}

static ALWAYS_INLINE hash_slot *find_first_slot(hash_bucket *bucket, uint8_t tag) {
    const __m256i equal =
        _mm256_cmpeq_epi8(load256(bucket_get_slot_bytes(bucket)), _mm256_set1_epi16(tag));
    return bucket_get_slot_from_end(bucket, _lzcnt_u32((unsigned)_mm256_movemask_epi8(equal)));
}

static ALWAYS_INLINE bool words_contain_lane(uint64_t one, uint64_t other, uint16_t lane) {
    const __m128i equal =
        _mm_cmpeq_epi16(_mm_set_epi64x((int64_t)one, (int64_t)other), _mm_set1_epi16((short)lane));
    return _mm_testz_si128(equal, equal) == 0;
}

static ALWAYS_INLINE __m256i make_block_mask(uint32_t bits) {
    const __m256i salted = _mm256_mullo_epi32(_mm256_set1_epi32((int)bits), load256(BLOOM_SALTS));
    return _mm256_sllv_epi32(_mm256_set1_epi32(1), _mm256_srli_epi32(salted, BLOOM_SALT_SHIFT));
}

static ALWAYS_INLINE bool block_test_bits(const bloom_block *block, uint32_t bits) {
    return _mm256_testc_si256(load256(block), make_block_mask(bits)) != 0;
}

static ALWAYS_INLINE void block_set_bits(bloom_block *block, uint32_t bits) {
    chunk_store(_mm256_or_si256(load256(block), make_block_mask(bits)), block);
}

/* Returns the index of the lowest set bit at or after `from`, or 64. */
static ALWAYS_INLINE size_t find_set_bit(uint64_t bits, size_t from) {
    return _tzcnt_u64(bits & ~_bzhi_u64(UINT64_MAX, (unsigned)from));
}

#endif
