/* The keyed hash of a name, which is part of the file format (docs/set-format.md).
 *
 * A name is split into 32-byte chunks, the last padded with zeros. A chunk, as eight 32-bit words
 * w, is summed with NH (Black and others, "UMAC: Fast and Secure Message Authentication", 1999):
 *
 *     sum = (w0 + k0)(w1 + k1) + (w2 + k2)(w3 + k3) + (w4 + k4)(w5 + k5) + (w6 + k6)(w7 + k7)
 *
 * Two given chunks collide under at most one key in 2^32. The hash starts as the name's size and
 * becomes hash_mix(hash + sum) for each chunk. Nearly every name is one chunk, so its hash takes no
 * branch on its length, and fits vector lanes. */
#ifndef SETS_HASHING_H
#define SETS_HASHING_H

#include "base/compiler.h"
#include "base/random.h"
#include "base/string_view.h"

constexpr size_t CHUNK_SIZE = 32;

typedef struct {
    uint32_t words[CHUNK_SIZE / sizeof(uint32_t)];
} hash_key;

constexpr uint64_t HASH_MULTIPLIER = 0xD6E8FEB86659FD93;

static inline hash_key hash_derive_key(uint64_t seed) {
    hash_key key;
    for (size_t i = 0; i < COUNT_OF(key.words); i++) {
        key.words[i] = (uint32_t)random_next(&seed);
    }
    return key;
}

/* The NH sums of names such as user1, user2, ... lie on a lattice. With fewer rounds some of that
 * structure remains, and under some keys a filter exceeds its error rate. */
static inline uint64_t hash_mix(uint64_t bits) {
    bits = (bits ^ (bits >> 32)) * HASH_MULTIPLIER;
    return (bits ^ (bits >> 32)) * HASH_MULTIPLIER;
}

/* Loads a name of 0 to 3 bytes as a little-endian word, from its first, middle and last byte. */
static ALWAYS_INLINE uint32_t load_tiny_name(string_view name) {
    if (name.size == 0) {
        return 0;
    }
    const uint8_t *const bytes = (const uint8_t *)name.data;
    const size_t middle = name.size / 2;
    const size_t last = name.size - 1;
    return bytes[0] | (uint32_t)bytes[middle] << (8 * middle) | (uint32_t)bytes[last] << (8 * last);
}

#endif
