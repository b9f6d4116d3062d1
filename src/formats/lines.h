/* Text with an index of its line terminators: LF, CRLF or a lone CR.
 *
 *   text  a l i c e \n b o b \r \n c a r     then LIST_PADDING readable bytes
 *   ends            5            10          "car" is not a line until it is terminated
 *
 * `ends` ascends, and has the offset of the last byte of each terminator. */
#ifndef FORMATS_LINES_H
#define FORMATS_LINES_H

#include "base/buffer.h"

/* This many bytes can be read after the end of a line, and of a block's name or owner. */
static constexpr size_t LIST_PADDING = 64;

/* Zeroed, it is empty. It holds less than 4 GiB. */
typedef struct {
    buffer text;
    buffer ends; /* a uint32_t for each line */
    size_t count;
} line_table;

/* Reserves `size` more bytes and returns their address, or nullptr if memory runs out. */
[[nodiscard]] char *lines_reserve(line_table *lines, size_t size);

/* Appends and indexes `size` bytes that were written there. A CRLF must not span two calls. */
void lines_commit(line_table *lines, size_t size);

/* Reserves, copies and commits. This and the next two return false if memory runs out. */
[[nodiscard]] bool lines_append(line_table *lines, string_view text);

/* Terminates the last line, if it is unterminated. */
[[nodiscard]] bool lines_finish(line_table *lines);

/* Keeps the first `count` lines, and replaces the content of `rest` with the text after them. */
[[nodiscard]] bool lines_split(line_table *lines, size_t count, line_table *rest);

void lines_clear(line_table *lines);
void lines_free(line_table *lines);

static inline const uint32_t *lines_get_ends(const line_table *lines) {
    return (const uint32_t *)lines->ends.data;
}

/* `line` can be `count`, for the offset after the last line. */
static inline size_t lines_get_start(const line_table *lines, size_t line) {
    return line == 0 ? 0 : lines_get_ends(lines)[line - 1] + (size_t)1;
}

/* Returns the text from `start` to the terminator at `end`, without the CR of a CRLF. */
static inline string_view lines_slice_text(const char *text, size_t start, size_t end) {
    const bool is_nonempty = end > start;
    return (string_view){text + start,
                         end - start - (is_nonempty & (text[end - is_nonempty] == '\r'))};
}

/* Returns the text from the start of line `first` to the end of line `last`. */
static inline string_view lines_get_span(const line_table *lines, size_t first, size_t last) {
    return lines_slice_text(lines->text.data, lines_get_start(lines, first),
                            lines_get_ends(lines)[last]);
}

static inline string_view lines_get(const line_table *lines, size_t line) {
    return lines_get_span(lines, line, line);
}

/* Returns the index of the first non-blank line from `line` on, or `count`. */
size_t lines_skip_blank(const line_table *lines, size_t line);

#endif
