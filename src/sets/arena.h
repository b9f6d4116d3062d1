/* An arena: a table of consecutive records, each addressed by its offset.
 *
 *     | header | name |                   header = size + 1, up to 126
 *     | 127 | size: 8 bytes | name |      any longer name
 *
 * 1. The top bit of the header byte is set if the name is removed.
 * 2. No header is 0, so the padding of an empty arena matches no name. */
#ifndef SETS_ARENA_H
#define SETS_ARENA_H

#include "sets/set_type.h"

constexpr uint8_t RECORD_LONG = 0x7F;
constexpr uint8_t RECORD_REMOVED = 0x80;

typedef struct {
    string_view name;
    size_t next_offset; /* the offset of the next record */
    bool is_removed;
} arena_record;

/* Accepts any `offset` below arena->size, and stays in bounds for any contents, so loading a set
 * need not validate every record. */
static inline arena_record arena_get_record(const buffer *arena, size_t offset) {
    const uint8_t header = (uint8_t)arena->data[offset];
    size_t start = offset + 1;
    size_t size = (size_t)(header & RECORD_LONG) - 1;
    if (UNLIKELY((header & RECORD_LONG) == RECORD_LONG)) {
        size = load64(arena->data + start);
        start = size_min(start + sizeof(uint64_t), arena->size);
    }
    size = size_min(size, arena->size - start);
    return (arena_record){
        {arena->data + start, size}, start + size, (header & RECORD_REMOVED) != 0};
}

/* Reserves capacity for the record of a name of `size` bytes. */
[[nodiscard]] static inline bool arena_reserve(buffer *arena, size_t size) {
    return table_reserve(arena, 1 + sizeof(uint64_t) + size);
}

/* Appends a header in reserved capacity, and returns the address for the name's `size` bytes. */
static inline char *arena_begin_record(buffer *arena, size_t size) {
    char *destination = arena->data + arena->size;
    if (LIKELY(size + 1 < RECORD_LONG)) {
        *destination++ = (char)(size + 1);
    } else {
        *destination++ = RECORD_LONG;
        store64(destination, size);
        destination += sizeof(uint64_t);
    }
    arena->size = (size_t)(destination - arena->data) + size;
    return destination;
}

/* Appends a record in reserved capacity. */
void arena_append(buffer *arena, string_view name);

void arena_set_removed(buffer *arena, size_t offset, bool is_removed);

/* Deletes the records of removed names, which invalidates all offsets. */
void arena_compact(buffer *arena);

/* Visits the names that are not removed. */
void arena_for_each(const buffer *arena, dibs_set_visitor visit, void *context);

/* Reserves capacity for `count` short names, which avoids most reallocations of a small arena. */
[[nodiscard]] bool arena_preallocate(buffer *arena, uint64_t count);

size_t arena_estimate_memory(uint64_t count, double mean_name_size);

#endif
