/* Parses {"names":["…",…]} in place. A tree of JSON values would cost more than the checks. */
#include "base/error.h"
#include "formats/json.h"
#include "formats/scan.h"
#include "http/internal.h"

/* The zeros after the body stop every scan. */
typedef struct {
    char *cursor;
    bool is_out_of_memory;
} scanner;

static void skip_whitespace(scanner *scan) {
    while (*scan->cursor == ' ' || *scan->cursor == '\n' || *scan->cursor == '\r' ||
           *scan->cursor == '\t') {
        scan->cursor++;
    }
}

static bool consume_byte(scanner *scan, char expected) {
    skip_whitespace(scan);
    const bool found = *scan->cursor == expected;
    scan->cursor += found;
    return found;
}

/* Returns the next quote, backslash or control character. */
static char *find_special_byte(char *cursor) {
    for (;; cursor += SCAN_WIDTH) {
        const scan_lanes lanes = scan_load(cursor);
        const uint64_t special =
            scan_get_mask((lanes == '"') | (lanes == '\\') | ((lanes & (signed char)0xE0) == 0));
        if (special != 0) {
            return cursor + __builtin_ctzll(special);
        }
    }
}

/* jansson decodes the escapes. The decoded string is never longer than its source. */
static NEVER_INLINE bool parse_escaped_string(scanner *scan, char *end, string_view *text) {
    while (*end == '\\') {
        end = find_special_byte(end + 2);
    }
    const string_view quoted = {scan->cursor - 1, (size_t)(end - scan->cursor) + 2};
    json_t *string = nullptr;
    json_error_t json_error;
    scan->is_out_of_memory =
        *end == '"' && !json_parse(quoted, JSON_DECODE_ANY, &string, &json_error);
    if (string == nullptr) {
        return false;
    }
    *text = (string_view){scan->cursor, json_string_length(string)};
    memcpy(scan->cursor, json_string_value(string), text->size);
    json_decref(string);
    scan->cursor = end + 1;
    return true;
}

static bool parse_string(scanner *scan, string_view *text) {
    if (!consume_byte(scan, '"')) {
        return false;
    }
    char *const end = find_special_byte(scan->cursor);
    if (UNLIKELY(*end != '"')) {
        return parse_escaped_string(scan, end, text);
    }
    *text = (string_view){scan->cursor, (size_t)(end - scan->cursor)};
    scan->cursor = end + 1;
    return true;
}

dibs_status name_array_parse(buffer *body, dibs_name *names, size_t max_count, size_t *count,
                             dibs_error *error) {
    scanner scan = {.cursor =
                        body->data + string_get_bom_size((string_view){body->data, body->size})};
    string_view key;
    bool is_valid = consume_byte(&scan, '{') && parse_string(&scan, &key) &&
                    string_equals(key, string_wrap("names")) && consume_byte(&scan, ':') &&
                    consume_byte(&scan, '[');
    *count = 0;
    while (is_valid && !consume_byte(&scan, ']')) {
        dibs_name name = {};
        is_valid = (*count == 0 || consume_byte(&scan, ',')) && parse_string(&scan, &name);
        if (is_valid && *count == max_count) {
            return DIBS_FULL;
        }
        if (is_valid) {
            names[(*count)++] = name;
        }
    }
    is_valid = is_valid && consume_byte(&scan, '}');
    skip_whitespace(&scan);
    if (scan.is_out_of_memory) {
        return FAIL_NO_MEMORY(error);
    }
    if (!is_valid || scan.cursor != body->data + body->size) {
        return FAIL(error, DIBS_BAD_INPUT,
                    "byte %td: the body must be {\"names\":[...]}, with strings of text",
                    scan.cursor - body->data + 1);
    }
    return DIBS_OK;
}
