/* The entries parsed from consecutive records of a list. */
#ifndef FORMATS_BLOCK_H
#define FORMATS_BLOCK_H

#include <dibs/rule.h>

#include "formats/lines.h"

/* The fields of an exported record besides its name and owner, as in store_record. 0 is unset. */
typedef struct {
    int64_t since_ms;
    int64_t held_until_ms;
    int64_t cooling_until_ms;
    uint64_t renamed_from;
} list_history;

/* Why a record yielded no name. Its entry has the invalid name or an empty one, never the rest of
 * the record, which can contain secrets. */
typedef enum : uint8_t {
    PARSE_OK = 0,
    PARSE_TOO_LONG,
    PARSE_BAD_UTF8,
    PARSE_NO_NAME,
    PARSE_WRONG_WIDTH,
    PARSE_BAD_QUOTES,
    PARSE_ROW_COUNT,
    PARSE_TOTALS,
    PARSE_BAD_JSON,
    PARSE_BAD_OWNER,
} parse_error;

/* Zeroed, it is ready for use. Its arrays, and the bytes that they point to, are valid until it is
 * filled again. In a PARSE_OK entry, the name has 1 to DIBS_NAME_MAX bytes, which may be malformed
 * until the name rule validates them, and the owner is UTF-8 of at most DIBS_OWNER_MAX bytes. */
typedef struct {
    uint64_t number;    /* its index among the blocks of its list, without gaps */
    size_t count;       /* can be 0 */
    size_t error_count; /* how many entries are not PARSE_OK */
    dibs_name *names;
    string_view *owners;     /* nullptr in a list without owners; an empty one means unowned */
    list_history *histories; /* nullptr unless the list is an export */

    /* The rest is private to this directory. */
    parse_error *errors;
    uint32_t *lines; /* relative to first_line */
    uint64_t first_line;
    buffer arrays;
    line_table source;
    buffer values; /* names and owners that are not substrings of the source */
} list_block;

static inline parse_error block_get_error(const list_block *block, size_t index) {
    return block->errors[index];
}

/* Returns the number, from 1, of the line on which the entry's record begins. */
static inline uint64_t block_get_line(const list_block *block, size_t index) {
    return block->first_line + block->lines[index];
}

void block_free(list_block *block);

/* Returns a static message, to follow "FILE:LINE: ". */
const char *parse_error_get_text(parse_error cause);

/* Returns the reason with which a check reports such an entry as invalid. */
dibs_reason parse_error_get_reason(parse_error cause);

/* For the parser of each format */

typedef enum : uint8_t {
    FIELDS_NAME,
    FIELDS_NAME_OWNER,
    FIELDS_NAME_OWNER_HISTORY,
} entry_fields;

/* Removes all entries, and reserves one for each source line. Returns false if memory runs out. */
[[nodiscard]] bool block_begin_entries(list_block *block, entry_fields fields);

/* Adds an entry, with a parse error if the name or the owner is invalid. */
void block_add_entry(list_block *block, size_t line, dibs_name name, string_view owner);

void block_add_error(list_block *block, size_t line, parse_error cause);

/* Copies a name or an owner into the block, and points `value` at the copy. It must not be longer
 * than its record. Returns false if memory runs out. */
[[nodiscard]] bool block_copy_value(list_block *block, string_view *value);

#endif
