/* A set of canonical forms with `*` wildcards, whose lookup cost is independent of its size.
 *
 *   anchor ──► anchors (filter) ──► heads[] ──► entries[] ──► entries[] ...
 *                                                  └──► forms (bytes)
 *
 * 1. Every form is in the chain of one anchor. That of a literal is its full text. That of a
 *    pattern is up to 8 bytes that every match has at its start, at its end, or anywhere.
 * 2. `widths` records the anchor widths in use. A lookup hashes the substrings of those widths, and
 *    compares only the forms in their chains.
 * 3. `signatures` contains the signature of every literal. Without patterns, it rules out most
 *    names before their form is computed. */
#ifndef NAMES_MATCHER_H
#define NAMES_MATCHER_H

#include "base/buffer.h"
#include "names/internal.h"

/* The number of readable bytes that must follow a form passed to the matcher. */
constexpr size_t MATCHER_PADDING = sizeof(uint64_t);

/* Blocked: the three bits of a hash are in one word. */
typedef struct {
    uint64_t *words;
    size_t word_count;
} bloom_filter;

typedef enum : unsigned {
    ANCHOR_START,
    ANCHOR_END,
    ANCHOR_ANYWHERE,
    ANCHOR_POSITION_COUNT
} anchor_position;

typedef struct {
    size_t offset; /* in `forms` */
    uint16_t size;
    uint16_t depth; /* the length of the chain from this entry, saturating */
    uint32_t next;  /* 0 ends a chain, so entry 0 is unused */
} matcher_entry;

typedef struct reserved_matcher {
    bloom_filter signatures;
    bool has_patterns;
    uint16_t widths[ANCHOR_POSITION_COUNT]; /* bit w is set if an anchor has width w */
    bloom_filter anchors;
    uint32_t *heads;
    size_t head_count;
    matcher_entry *entries;
    uint32_t entry_count;
    buffer forms;
    const name_rule *rule; /* that converts names to canonical forms */
} reserved_matcher;

/* Allocates the tables of a zeroed matcher, for `capacity` forms. Returns false if out of memory,
 * as does matcher_add(). In either case, call matcher_destroy(). */
[[nodiscard]] bool matcher_init(reserved_matcher *matcher, uint32_t capacity);
[[nodiscard]] bool matcher_add(reserved_matcher *matcher, string_view form);
void matcher_destroy(reserved_matcher *matcher);

bool matcher_contains(const reserved_matcher *matcher, string_view text);

/* Multiplication propagates bits upward, so use the high half of the result. */
static inline uint64_t matcher_mix_bits(uint64_t bits) {
    return bits * 0x9E3779B97F4A7C15;
}

static inline uint64_t *filter_get_word(const bloom_filter *filter, uint64_t hash) {
    return &filter->words[random_scale(hash, filter->word_count)];
}

static inline uint64_t filter_get_mask(uint64_t hash) {
    const uint64_t one = 1;
    return one << (hash >> 26 & 63) | one << (hash >> 32 & 63) | one << (hash >> 38 & 63);
}

static inline bool filter_contains(const bloom_filter *filter, uint64_t hash) {
    return (filter_get_mask(hash) & ~*filter_get_word(filter, hash)) == 0;
}

/* Returns false only if no form with this compute_signature() matches. */
static inline bool matcher_may_contain(const reserved_matcher *matcher, uint32_t signature) {
    return matcher->has_patterns ||
           filter_contains(&matcher->signatures, matcher_mix_bits(signature));
}

#endif
