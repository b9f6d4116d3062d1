/* One name of an import's input, packed for sorting and for temporary files:
 *
 *   | size | key size - 1 | flags | source location | key | spelling? | owner? | history? |
 *      2          1           1            8
 *
 * 1. A spelling or an owner is one byte with its size minus 1, followed by its bytes.
 * 2. Entries are contiguous and unaligned. ENTRY_PADDING bytes after the last one can be read and
 *    written.
 * 3. Entries are ordered by key, and then by source location. */
#ifndef IMPORT_ENTRY_H
#define IMPORT_ENTRY_H

#include "formats/block.h"
#include "stores/store.h"

typedef enum : uint8_t {
    ENTRY_HAS_SPELLING = 1, /* the spelling differs from the key */
    ENTRY_HAS_OWNER = 2,
    ENTRY_HAS_HISTORY = 4,
    ENTRY_OWNER_IS_KNOWN = 8, /* its list has owners, so no owner means unowned, not unknown */
} entry_flag;

typedef struct [[gnu::packed, gnu::may_alias]] {
    uint16_t size;
    uint8_t key_size_minus_1;
    uint8_t flags;
    uint64_t source_location;
    char key[];
} import_entry;

static constexpr size_t ENTRY_MAX_SIZE =
    sizeof(import_entry) + 3 * (1 + DIBS_NAME_MAX) + sizeof(list_history);
static constexpr size_t ENTRY_PADDING = 64;
static constexpr size_t ENTRY_BUFFER_SIZE = ENTRY_MAX_SIZE + ENTRY_PADDING;
static_assert(sizeof(import_entry) == 12 && alignof(import_entry) == 1);
static_assert(DIBS_NAME_MAX - 1 <= UINT8_MAX && DIBS_OWNER_MAX <= DIBS_NAME_MAX);

/* A source location has the index of an input file in its high bits, and a line number below. */
static constexpr int SOURCE_LINE_BITS = 40;
static constexpr size_t SOURCE_MAX_FILES = 1 << (64 - SOURCE_LINE_BITS);

static inline uint64_t source_make_location(size_t file_index, uint64_t line) {
    return file_index << SOURCE_LINE_BITS | line;
}

static inline size_t source_get_file_index(uint64_t source_location) {
    return source_location >> SOURCE_LINE_BITS;
}

static inline uint64_t source_get_line(uint64_t source_location) {
    return source_location & (((uint64_t)1 << SOURCE_LINE_BITS) - 1);
}

static inline string_view entry_get_key(const import_entry *entry) {
    return (string_view){entry->key, (size_t)entry->key_size_minus_1 + 1};
}

static inline bool entry_precedes(const import_entry *a, const import_entry *b) {
    const int order = string_compare(entry_get_key(a), entry_get_key(b));
    return order != 0 ? order < 0 : a->source_location < b->source_location;
}

/* Copies complete strides, so that a typical entry takes one and no branch depends on its size. */
static inline void entry_copy(char *destination, const import_entry *entry) {
    constexpr size_t STRIDE = 32;
    const size_t size = entry->size;
    for (size_t offset = 0; offset < size; offset += STRIDE) {
        memcpy(destination + offset, (const char *)entry + offset, STRIDE);
    }
}

/* The caller has already written the key. Append the optional fields in the order of the layout. */
static inline void entry_init(import_entry *entry, size_t key_size, uint64_t source_location) {
    entry->size = (uint16_t)(sizeof *entry + key_size);
    entry->key_size_minus_1 = (uint8_t)(key_size - 1);
    entry->flags = 0;
    entry->source_location = source_location;
}

static inline void entry_append_text(import_entry *entry, entry_flag flag, string_view text) {
    uint8_t *const end = (uint8_t *)entry + entry->size;
    end[0] = (uint8_t)(text.size - 1);
    memcpy(end + 1, text.data, text.size);
    entry->size = (uint16_t)(entry->size + 1 + text.size);
    entry->flags |= flag;
}

static inline void entry_append_history(import_entry *entry, const list_history *history) {
    memcpy((char *)entry + entry->size, history, sizeof *history);
    entry->size += sizeof *history;
    entry->flags |= ENTRY_HAS_HISTORY;
}

static inline string_view entry_read_text(const char **cursor) {
    const string_view text = {*cursor + 1, (size_t)(uint8_t)(*cursor)[0] + 1};
    *cursor = text.data + text.size;
    return text;
}

/* The record points into the entry. */
static inline store_record entry_get_record(const import_entry *entry) {
    const string_view key = entry_get_key(entry);
    store_record record = {.key = key, .spelling = key};
    const char *cursor = key.data + key.size;
    if (entry->flags & ENTRY_HAS_SPELLING) {
        record.spelling = entry_read_text(&cursor);
    }
    if (entry->flags & ENTRY_HAS_OWNER) {
        record.owner = entry_read_text(&cursor);
    }
    if (entry->flags & ENTRY_HAS_HISTORY) {
        list_history history;
        memcpy(&history, cursor, sizeof history);
        record.since_ms = history.since_ms;
        record.held_until_ms = history.held_until_ms;
        record.cooling_until_ms = history.cooling_until_ms;
        record.renamed_from = history.renamed_from;
    }
    return record;
}

#endif
