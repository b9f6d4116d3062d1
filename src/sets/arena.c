#include "sets/arena.h"

constexpr size_t SHORT_RECORD_SIZE = 8;
constexpr size_t MAX_PREALLOCATED_SIZE = 1 << 20;

void arena_append(buffer *arena, string_view name) {
    char *const destination = arena_begin_record(arena, name.size);
    if (name.size > 0) {
        memcpy(destination, name.data, name.size);
    }
}

void arena_set_removed(buffer *arena, size_t offset, bool is_removed) {
    uint8_t *const header = (uint8_t *)arena->data + offset;
    *header = (uint8_t)((*header & RECORD_LONG) | (is_removed ? RECORD_REMOVED : 0));
}

void arena_compact(buffer *arena) {
    size_t kept_size = 0;
    for (size_t offset = 0; offset < arena->size;) {
        const arena_record record = arena_get_record(arena, offset);
        if (!record.is_removed) {
            memmove(arena->data + kept_size, arena->data + offset, record.next_offset - offset);
            kept_size += record.next_offset - offset;
        }
        offset = record.next_offset;
    }
    arena->size = kept_size;
}

void arena_for_each(const buffer *arena, dibs_set_visitor visit, void *context) {
    for (size_t offset = 0; offset < arena->size;) {
        const arena_record record = arena_get_record(arena, offset);
        if (!record.is_removed && !visit(record.name, context)) {
            return;
        }
        offset = record.next_offset;
    }
}

bool arena_preallocate(buffer *arena, uint64_t count) {
    if (!table_reserve(arena, size_min(count * SHORT_RECORD_SIZE, MAX_PREALLOCATED_SIZE))) {
        return false;
    }
    buffer_populate(arena);
    return true;
}

size_t arena_estimate_memory(uint64_t count, double mean_name_size) {
    const double header_size = mean_name_size + 1 < RECORD_LONG ? 1 : 1 + sizeof(uint64_t);
    const double size = (double)count * (header_size + mean_name_size);
    return buffer_estimate_memory_usage((size_t)size + TABLE_PADDING);
}
