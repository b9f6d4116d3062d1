/* Secrets from the system, and repeatable numbers from a seed. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <stdint.h>
#include <stdlib.h>

/* Unpredictable, and never 0, which callers use for "none". */
static inline uint64_t random_generate_secret(void) {
    uint64_t secret = 0;
    while (secret == 0) {
        arc4random_buf(&secret, sizeof secret);
    }
    return secret;
}

/* A bijection in which every bit of the input reaches every bit of the output. */
static inline uint64_t random_mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
}

/* SplitMix64, by Steele, Lea and Flood. Any state is a valid seed. */
static inline uint64_t random_next(uint64_t *state) {
    *state += 0x9E3779B97F4A7C15;
    return random_mix(*state);
}

/* Maps uniform bits to [0, range) without dividing. The high bits decide. */
static inline uint64_t random_scale(uint64_t bits, uint64_t range) {
    return (uint64_t)(((__uint128_t)bits * range) >> 64);
}

static inline uint64_t random_next_below(uint64_t *state, uint64_t range) {
    return random_scale(random_next(state), range);
}

#endif
