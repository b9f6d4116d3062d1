/* Comparing 16 bytes at a time, with SIMD instructions that every 64-bit processor has. */
#ifndef FORMATS_SCAN_H
#define FORMATS_SCAN_H

#include "base/bytes.h"

/* Signed, so non-ASCII bytes are negative. A comparison yields -1 in each matching lane. */
typedef signed char scan_lanes __attribute__((vector_size(16)));

static constexpr size_t SCAN_WIDTH = sizeof(scan_lanes);

static inline scan_lanes scan_load(const char *bytes) {
    scan_lanes lanes;
    memcpy(&lanes, bytes, sizeof lanes);
    return lanes;
}

/* Bit i of the result is the sign of lane i. */
static inline uint64_t scan_get_mask(scan_lanes lanes) {
#ifdef __SSE2__
    typedef char plain_lanes __attribute__((vector_size(sizeof lanes)));
    return (uint16_t)__builtin_ia32_pmovmskb128((plain_lanes)lanes);
#else
    const uint64_t signs = 0x8080808080808080;
    const uint64_t multiplier = 0x0002040810204081; /* moves each sign bit into the top byte */
    uint64_t halves[2];
    memcpy(halves, &lanes, sizeof halves);
    return (halves[0] & signs) * multiplier >> 56 | (halves[1] & signs) * multiplier >> 56 << 8;
#endif
}

/* Returns a mask of the lowest `count` bits, or of all 64. */
static inline uint64_t scan_mask_first(size_t count) {
    return (((uint64_t)1 << (count & 63)) - 1) | -(uint64_t)(count >= 64);
}

#endif
