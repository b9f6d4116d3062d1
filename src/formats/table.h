/* Delimited and aligned tables: finding rows, splitting them into cells, and parsing entries. */
#ifndef FORMATS_TABLE_H
#define FORMATS_TABLE_H

#include <csv.h>

#include "formats/block.h"

typedef struct {
    char delimiter;   /* '\n', which no line contains, for a table of one column */
    bool has_quotes;  /* as in RFC 4180, so a row can span lines */
    bool has_rules;   /* an aligned table, with rules such as ----+---- */
    bool has_borders; /* an aligned table with a bar before and after each row */
} table_dialect;

/* Returns whether `line` ends inside a quoted cell, given whether it starts inside one. */
bool row_ends_in_quotes(table_dialect dialect, string_view line, bool is_in_quotes);

/* Returns the last line of the row that starts on `line`, or `lines->count` if it is incomplete. */
size_t row_find_last_line(table_dialect dialect, const line_table *lines, size_t line);

/* Matches a horizontal rule, such as ----+----. */
bool row_is_rule(string_view line);

/* Matches a footer such as "(3 rows)", in any language. */
bool row_is_count_footer(string_view line);

/* Matches a rule of this dialect, a row count footer, or a Markdown code fence. */
bool row_is_decoration(table_dialect dialect, string_view line);

/* Zeroed, it is ready for use. The cells are valid until the next split, and are not trimmed. */
typedef struct {
    const string_view *cells;
    size_t count;
    bool is_unquoted;    /* the cells are copies, not part of the text */
    bool has_bad_quotes; /* the text was split at every delimiter instead */

    buffer cell_array, copies;
    struct csv_parser parser;
    bool has_parser;
} table_row;

/* LIST_PADDING bytes after `text` must be readable. Returns false if memory runs out. */
[[nodiscard]] bool row_split(table_row *row, table_dialect dialect, string_view text);

void row_free(table_row *row);

typedef struct {
    table_dialect dialect;
    size_t skipped_line_count; /* titles and the header */
    size_t name_column, owner_column;
    size_t min_width, max_width; /* in cells */
    bool may_have_totals;
    buffer header; /* verbatim, since it recurs in concatenated files */
} table_layout;

/* Returns the last non-blank one of the first `count` lines if it starts with a totals label, and
 * otherwise `count`. */
size_t table_find_totals(const table_layout *layout, const line_table *lines, size_t count);

/* The block's source has complete rows. Error messages start with `label`. */
[[nodiscard]] dibs_status table_parse_block(const table_layout *layout, const char *label,
                                            list_block *block, dibs_error *error);

#endif
