/* Linear search: a lookup scans a 16-bit tag of every name, and compares the names whose tag
 * matches.
 *
 *     tags         | t0 | t1 | t2 | ...             the low bits of each name's hash
 *     checkpoints  | offset of name 0 | offset of name 16 | ...
 *     names        an arena, in the order of addition
 *
 * A removed name keeps its tag and its record until more than half of the names are removed. */
#ifndef SETS_LINEAR_H
#define SETS_LINEAR_H

#include "sets/arena.h"

enum : uint8_t {
    LINEAR_TAGS,
    LINEAR_CHECKPOINTS,
    LINEAR_NAMES
};

constexpr size_t NAMES_PER_CHECKPOINT = 16;
constexpr size_t TAGS_PER_BLOCK = 256; /* tags that a kernel tests at once */

static inline size_t linear_count_records(const dibs_set *set) {
    return set->tables[LINEAR_TAGS].size / sizeof(uint16_t);
}

[[nodiscard]] static inline bool linear_reserve(dibs_set *set, string_view name) {
    return table_reserve(&set->tables[LINEAR_TAGS], sizeof(uint16_t)) &&
           table_reserve(&set->tables[LINEAR_CHECKPOINTS], sizeof(uint64_t)) &&
           arena_reserve(&set->tables[LINEAR_NAMES], name.size);
}

/* Appends the tag of the record at `offset`, and a checkpoint if one is due. */
static inline void linear_append_tag(dibs_set *set, uint64_t hash, size_t offset) {
    buffer *const checkpoints = &set->tables[LINEAR_CHECKPOINTS];
    const size_t index = linear_count_records(set);
    if (index % NAMES_PER_CHECKPOINT == 0) {
        store64(checkpoints->data + checkpoints->size, offset);
        checkpoints->size += sizeof(uint64_t);
    }
    ((uint16_t *)set->tables[LINEAR_TAGS].data)[index] = (uint16_t)hash;
    set->tables[LINEAR_TAGS].size += sizeof(uint16_t);
}

#endif
