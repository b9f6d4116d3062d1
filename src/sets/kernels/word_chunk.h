/* The chunk primitives of loops.h on four 64-bit words, for instruction sets without a masked
 * load. */
#ifndef SETS_KERNELS_WORD_CHUNK_H
#define SETS_KERNELS_WORD_CHUNK_H

#include "sets/set_type.h"

constexpr size_t CHUNK_WORDS = CHUNK_SIZE / sizeof(uint64_t);

typedef struct {
    uint64_t words[CHUNK_WORDS];
} name_chunk;

/* A load that would pass the end of the name is moved back to end there, and then shifted. */
static ALWAYS_INLINE name_chunk chunk_load(string_view name) {
    name_chunk bytes = {};
    if (name.size >= sizeof(uint64_t)) {
#pragma GCC unroll 4
        for (size_t i = 0; i < CHUNK_WORDS; i++) {
            const size_t start = size_min(8 * i, name.size - 8);
            const uint64_t word = load64(name.data + start) >> (8 * (8 * i - start) % 64);
            bytes.words[i] = word & -(uint64_t)(8 * i < name.size);
        }
    } else if (LIKELY(name.size >= sizeof(uint32_t))) {
        const size_t start = name.size - sizeof(uint32_t);
        bytes.words[0] = load32(name.data) | (uint64_t)load32(name.data + start) << (8 * start);
    } else {
        bytes.words[0] = load_tiny_name(name);
    }
    return bytes;
}

static ALWAYS_INLINE name_chunk chunk_load_low_latency(string_view name) {
    return chunk_load(name);
}

static ALWAYS_INLINE void chunk_store(name_chunk bytes, char *to) {
    memcpy(to, &bytes, sizeof bytes);
}

static ALWAYS_INLINE void chunk_store_prefix(name_chunk bytes, size_t size, char *to) {
    memcpy(to, &bytes, size);
}

static ALWAYS_INLINE uint64_t chunk_get_first_word(name_chunk bytes) {
    return bytes.words[0];
}

static ALWAYS_INLINE uint64_t chunk_compute_nh(name_chunk bytes, const hash_key *key) {
    uint64_t sum = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < CHUNK_WORDS; i++) {
        const uint32_t low = (uint32_t)bytes.words[i] + key->words[2 * i];
        const uint32_t high = (uint32_t)(bytes.words[i] >> 32) + key->words[2 * i + 1];
        sum += (uint64_t)low * high;
    }
    return sum;
}

static ALWAYS_INLINE size_t chunk_count_common(name_chunk bytes, const char *data) {
    size_t common = CHUNK_SIZE;
#pragma GCC unroll 4
    for (size_t i = CHUNK_WORDS; i-- > 0;) {
        const uint64_t difference = bytes.words[i] ^ load64(data + 8 * i);
        const size_t mismatch_offset =
            8 * i + (size_t)__builtin_ctzll(difference | (uint64_t)1 << 63) / 8;
        common ^= (common ^ mismatch_offset) & -(size_t)(difference != 0);
    }
    return common;
}

static ALWAYS_INLINE bool chunk_matches_record(uint8_t header, name_chunk bytes, size_t size,
                                               const char *data) {
    return ((uint8_t)*data == header) & (chunk_count_common(bytes, data + 1) >= size);
}

static ALWAYS_INLINE bool words_contain_lane(uint64_t one, uint64_t other, uint16_t lane) {
    const uint64_t ones = 0x0001000100010001;
    return (find_zero_lanes(one ^ (lane * ones), ones, 16) |
            find_zero_lanes(other ^ (lane * ones), ones, 16)) != 0;
}

#endif
