/* Borrowed bytes with a size and no terminator. */
#ifndef BASE_STRING_VIEW_H
#define BASE_STRING_VIEW_H

#include <dibs/common.h>

#include <string.h>
#include <strings.h>

#include "base/bytes.h"

/* The public type of a name has the same form, so either converts to the other. */
typedef dibs_name string_view;

/* The arguments for "%.*s" that print the start of a user's text. */
#define STRING_EXCERPT(text) (int)size_min((text).size, 40), (text).data

static inline string_view string_wrap(const char *terminated) {
    return (string_view){terminated, strlen(terminated)};
}

static inline string_view string_skip(string_view text, size_t byte_count) {
    return (string_view){text.data + byte_count, text.size - byte_count};
}

/* Comparing */

static inline bool string_equals(string_view a, string_view b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool string_equals_ignoring_case(string_view a, string_view b) {
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

/* Ignores ASCII case. */
static inline bool string_is_keyword(string_view text, const char *keyword) {
    return string_equals_ignoring_case(text, string_wrap(keyword));
}

/* Byte order, in which a prefix sorts first. */
static inline int string_compare(string_view a, string_view b) {
    const size_t common_size = size_min(a.size, b.size);
    const int order = common_size == 0 ? 0 : memcmp(a.data, b.data, common_size);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

/* Searching */

static inline bool string_starts_with(string_view text, const char *prefix) {
    const size_t size = strlen(prefix);
    return text.size >= size && memcmp(text.data, prefix, size) == 0;
}

static inline bool string_ends_with(string_view text, const char *suffix) {
    const size_t size = strlen(suffix);
    return text.size >= size && memcmp(text.data + text.size - size, suffix, size) == 0;
}

static inline bool string_contains_byte(string_view text, char byte) {
    return text.size > 0 && memchr(text.data, byte, text.size) != nullptr;
}

static inline bool string_contains(string_view text, const char *part) {
    return memmem(text.data, text.size, part, strlen(part)) != nullptr;
}

/* As strspn() and strcspn(). */
size_t string_span(string_view text, const char *accepted_bytes);
size_t string_span_until(string_view text, const char *rejected_bytes);

/* Trimming. Blanks are ASCII white space, no-break spaces and byte order marks. */

/* True for the first and the last byte of each blank. */
extern const bool STRING_BLANK_BOUNDARY[256];

/* `text` is not empty. False for most text, which then needs no further look. */
static inline bool string_may_need_trim(string_view text) {
    return STRING_BLANK_BOUNDARY[(uint8_t)text.data[0]] |
           STRING_BLANK_BOUNDARY[(uint8_t)text.data[text.size - 1]];
}

string_view string_trim_slow(string_view text);

static inline string_view string_trim(string_view text) {
    return text.size > 0 && string_may_need_trim(text) ? string_trim_slow(text) : text;
}

/* Parsing */

/* Removes `prefix` if `text` starts with it, and returns whether it did. */
static inline bool string_consume_prefix(string_view *text, const char *prefix) {
    const bool has_prefix = string_starts_with(*text, prefix);
    *text = string_skip(*text, has_prefix ? strlen(prefix) : 0);
    return has_prefix;
}

/* Returns the size of the UTF-8 byte order mark that starts `text`, or 0. */
static inline size_t string_get_bom_size(string_view text) {
    static const char BOM[] = "\xEF\xBB\xBF";
    return string_starts_with(text, BOM) ? strlen(BOM) : 0;
}

/* Removes the first item from `list`, and returns it trimmed. After the last item, `list->data` is
 * nullptr. */
string_view string_split_next(string_view *list, char separator);

/* Returns false unless `text` is decimal digits with a value up to `max`, which is below 2^60. */
bool string_parse_number(string_view text, size_t max, size_t *number);

#endif
