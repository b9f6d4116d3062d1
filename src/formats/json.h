/* Parsing JSON text, and JSON Lines: one object on each line, whose keys are the columns. */
#ifndef FORMATS_JSON_H
#define FORMATS_JSON_H

#include <dibs/list.h>

#include <jansson.h>

#include "formats/block.h"

/* As json_loadb(), but returns false if memory runs out, which that does not report. */
[[nodiscard]] bool json_parse(string_view text, size_t flags, json_t **value,
                              json_error_t *syntax_error);

/* Sets `object`, which the caller releases, or else sets it to nullptr and `cause` to the error.
 * Returns false if memory runs out. */
[[nodiscard]] bool json_parse_line(string_view line, json_t **object, parse_error *cause);

/* `quoted_key` has the form "key": and so cannot match within a string. `line` can be malformed. */
static inline bool json_line_has_key(string_view line, const char *quoted_key) {
    return string_contains(line, quoted_key);
}

/* Returns the bytes of a string. Any other value, or nullptr, is empty. */
static inline string_view json_get_text(const json_t *value) {
    return (string_view){json_is_string(value) ? json_string_value(value) : "",
                         json_string_length(value)};
}

static constexpr size_t JSON_MAX_KEY_SIZE = 255;

typedef struct {
    char name_key[JSON_MAX_KEY_SIZE + 1], owner_key[JSON_MAX_KEY_SIZE + 1];
} json_layout;

/* Returns whether the first non-blank line starts an object, or most lines do. */
bool json_lines_match_sample(const line_table *lines);

/* Fills in a zeroed layout from the first lines of a list. */
[[nodiscard]] dibs_status json_lines_detect_layout(json_layout *layout, const line_table *lines,
                                                   const dibs_list_options *options,
                                                   dibs_error *error);

[[nodiscard]] dibs_status json_lines_parse_block(const json_layout *layout, list_block *block,
                                                 dibs_error *error);

#endif
