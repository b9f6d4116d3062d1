/* The ASCII path: key, validity and signature, 16 bytes at a time, with the vector instructions
 * that every 64-bit processor has. From 4 to 16 bytes, no branch depends on a valid name's length
 * or contents, because a misprediction would discard the cache misses in flight. */
#ifndef NAMES_ASCII_H
#define NAMES_ASCII_H

#include "base/compiler.h"
#include "names/internal.h"

typedef uint8_t ascii_bytes __attribute__((vector_size(16)));
typedef int8_t ascii_mask __attribute__((vector_size(16)));
typedef uint64_t ascii_words __attribute__((vector_size(16)));

constexpr size_t ASCII_BLOCK_SIZE = sizeof(ascii_bytes);

/* Loads 1 to 16 bytes, zero-padded, without reading past them. A load that would overrun is moved
 * back to overlap the previous one, and its result is shifted. */
static ALWAYS_INLINE ascii_bytes ascii_load(const char *data, size_t size) {
    if (UNLIKELY(size < 4)) {
        const uint8_t *bytes = (const uint8_t *)data;
        const uint64_t word = bytes[0] | (uint64_t)bytes[size / 2] << 8 * (size / 2) |
                              (uint64_t)bytes[size - 1] << 8 * (size - 1);
        return (ascii_bytes)(ascii_words){word, 0};
    }
    const size_t last = size - 4;
    const size_t second = size_min(last, 4);
    const size_t third = size_min(last, 8);
    const uint64_t low = load32(data) | (uint64_t)load32(data + second) << 8 * second;
    const uint64_t high = load32(data + third) | (uint64_t)load32(data + last)
                                                     << 8 * (last - third);
    const size_t half_shift = 4 * (8 - third); /* a single shift by 64 would be undefined */
    return (ascii_bytes)(ascii_words){low, high >> half_shift >> half_shift};
}

static ALWAYS_INLINE bool ascii_is_any_set(ascii_mask mask) {
    const ascii_words words = (ascii_words)mask;
    return (words[0] | words[1]) != 0;
}

static ALWAYS_INLINE ascii_mask ascii_match_range(ascii_bytes bytes, int8_t first, int8_t last) {
    return ((ascii_mask)bytes >= first) & ((ascii_mask)bytes <= last);
}

/* Shifts `mask` up by one lane, and fills the first with the last lane of `previous`. */
static ALWAYS_INLINE ascii_mask ascii_shift_lanes(ascii_mask previous, ascii_mask mask) {
    const ascii_words lower = {((ascii_words)previous)[1], ((ascii_words)mask)[0]};
    return (ascii_mask)((ascii_words)mask << 8 | lower >> 56);
}

static ALWAYS_INLINE uint32_t ascii_compute_signature(const name_rule *rule, ascii_bytes bytes) {
    const ascii_words words = (ascii_words)bytes;
    uint32_t sum = 0;
#pragma GCC unroll 8
    for (unsigned shift = 0; shift < 64; shift += 8) {
        sum += rule->signatures[(uint8_t)(words[0] >> shift)] +
               rule->signatures[(uint8_t)(words[1] >> shift)];
    }
    return sum;
}

/* Returns false if `name` is empty, exceeds DIBS_NAME_MAX or is not ASCII. It is inlined, so a
 * caller pays only for the fields of `parsed` that it uses. */
static ALWAYS_INLINE bool ascii_parse_name(const name_rule *rule, dibs_name name, parse_level level,
                                           char *key_buffer, parsed_name *parsed) {
    if (UNLIKELY(name.size == 0 || name.size > DIBS_NAME_MAX)) {
        return false;
    }
    const ascii_mask lane_indexes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ascii_mask upper_case_lanes = {};
    ascii_mask disallowed = {};
    ascii_mask misplaced_separators = {};
    ascii_mask previous = ~misplaced_separators; /* the start counts as a separator */
    uint32_t signature = 0;
    for (size_t offset = 0; offset < name.size; offset += ASCII_BLOCK_SIZE) {
        const size_t size = size_min(name.size - offset, ASCII_BLOCK_SIZE);
        const ascii_bytes bytes = ascii_load(name.data + offset, size);
        if (UNLIKELY(ascii_is_any_set((ascii_mask)(bytes & 0x80)))) {
            return false;
        }
        const ascii_mask upper_case = ascii_match_range(bytes, 'A', 'Z');
        const ascii_bytes folded = bytes | ((ascii_bytes)upper_case & ('a' - 'A'));
        const ascii_mask separator = ascii_match_range(bytes, '-', '.') | (bytes == '_');
        const ascii_mask allowed =
            ascii_match_range(folded, 'a', 'z') | ascii_match_range(bytes, '0', '9') | separator;
        memcpy(key_buffer + offset, &folded, sizeof folded);
        upper_case_lanes |= upper_case;
        disallowed |= ~allowed & (lane_indexes < (int8_t)size);
        misplaced_separators |= separator & ascii_shift_lanes(previous, separator);
        previous = separator;
        signature += ascii_compute_signature(rule, bytes);
    }
    const char *const key_sources[] = {name.data, key_buffer}; /* indexed, to avoid a branch */
    parsed->key = (string_view){key_sources[ascii_is_any_set(upper_case_lanes)], name.size};
    parsed->signature = signature;
    parsed->reason = validate_length(rule, name.size);
    if (level == NEED_KEY_AND_REASON &&
        UNLIKELY(ascii_is_any_set(disallowed | misplaced_separators) ||
                 is_separator(name.data[name.size - 1]))) {
        parsed->reason = get_first_reason(
            parsed->reason, ascii_is_any_set(disallowed) ? DIBS_BAD_CHARACTER : DIBS_BAD_SEPARATOR);
    }
    return true;
}

#endif
