/* Arithmetic on sizes, and unaligned loads and stores. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include <dibs/common.h>

#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(size_t) == 8,
              "dibs needs a 64-bit little-endian processor: files hold its tables as they are");

static inline size_t size_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t divide_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit;
}

static inline size_t round_up(size_t size, size_t unit) {
    return divide_up(size, unit) * unit;
}

static inline uint32_t load32(const void *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline uint64_t load64(const void *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline void store64(void *bytes, uint64_t word) {
    memcpy(bytes, &word, sizeof word);
}

#endif
