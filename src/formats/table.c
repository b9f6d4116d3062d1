#include "formats/table.h"

#include <inttypes.h>

#include "base/error.h"
#include "formats/columns.h"
#include "formats/scan.h"

/* Rows and cells */

/* Further cells stay part of the last one, which bounds the memory for a line of commas. */
static constexpr size_t MAX_CELLS = 1 << 14;

static bool is_at_cell_start(table_dialect dialect, const char *line, const char *quote) {
    while (quote > line && quote[-1] != dialect.delimiter &&
           (quote[-1] == ' ' || quote[-1] == '\t')) {
        quote--;
    }
    return quote == line || quote[-1] == dialect.delimiter;
}

bool row_ends_in_quotes(table_dialect dialect, string_view line, bool is_in_quotes) {
    const char *closing_quote = nullptr; /* a quote directly after it forms an escaped quote */
    for (size_t offset = 0; offset < line.size; offset += SCAN_WIDTH) {
        uint64_t mask = scan_get_mask(scan_load(line.data + offset) == '"') &
                        scan_mask_first(line.size - offset);
        for (; mask != 0; mask &= mask - 1) {
            const char *const quote = line.data + offset + __builtin_ctzll(mask);
            if (is_in_quotes) {
                closing_quote = quote;
                is_in_quotes = false;
            } else {
                is_in_quotes = (closing_quote != nullptr && closing_quote + 1 == quote) ||
                               is_at_cell_start(dialect, line.data, quote);
            }
        }
    }
    return is_in_quotes;
}

size_t row_find_last_line(table_dialect dialect, const line_table *lines, size_t line) {
    bool is_in_quotes = false;
    while (dialect.has_quotes && line < lines->count &&
           (is_in_quotes = row_ends_in_quotes(dialect, lines_get(lines, line), is_in_quotes))) {
        line++;
    }
    return line;
}

bool row_is_rule(string_view line) {
    return string_span(line, "-+|: \t") == line.size && string_contains(line, "---");
}

bool row_is_count_footer(string_view line) {
    if (!string_consume_prefix(&line, "(")) {
        return false;
    }
    const size_t digit_count = string_span(line, "0123456789");
    line = string_skip(line, digit_count);
    return digit_count > 0 && string_consume_prefix(&line, " ") && string_ends_with(line, ")") &&
           !string_contains_byte(line, ' ');
}

static bool is_code_fence(string_view line) {
    return string_consume_prefix(&line, "```") &&
           string_span(line, "abcdefghijklmnopqrstuvwxyz ") == line.size;
}

bool row_is_decoration(table_dialect dialect, string_view line) {
    /* An aligned row starts with a space or a bar, even if its cells contain only dashes. */
    if (dialect.has_rules && !string_starts_with(line, " ") && !string_starts_with(line, "| ") &&
        row_is_rule(line)) {
        return true;
    }
    return is_code_fence(line) || row_is_count_footer(string_trim(line));
}

static bool reserve_cells(table_row *row, string_view text) {
    row->count = 0;
    const bool is_reserved = buffer_reserve(
        &row->cell_array, (size_min(text.size, MAX_CELLS) + SCAN_WIDTH + 1) * sizeof(string_view));
    row->cells = (const string_view *)row->cell_array.data;
    return is_reserved;
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): reserve_cells() never reserves 0 bytes. */
static void split_at_delimiters(table_row *row, char delimiter, string_view text) {
    string_view *const cells = (string_view *)row->cell_array.data;
    size_t count = 0;
    size_t start = 0;
    for (size_t offset = 0; offset < text.size && count < MAX_CELLS; offset += SCAN_WIDTH) {
        uint64_t mask = scan_get_mask(scan_load(text.data + offset) == (signed char)delimiter) &
                        scan_mask_first(text.size - offset);
        for (; mask != 0; mask &= mask - 1) {
            const size_t end = offset + (size_t)__builtin_ctzll(mask);
            cells[count++] = (string_view){text.data + start, end - start};
            start = end + 1;
        }
    }
    cells[count++] = string_skip(text, start);
    row->count = count;
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

static void add_unquoted_cell(void *bytes, size_t size, void *context) {
    table_row *const row = context;
    if (row->count <= MAX_CELLS) {
        char *const copy = row->copies.data + row->copies.size;
        memcpy(copy, bytes, size);
        row->copies.size += size;
        ((string_view *)row->cell_array.data)[row->count++] = (string_view){copy, size};
    }
}

static void free_parser(table_row *row) {
    if (row->has_parser) {
        csv_free(&row->parser);
    }
    row->has_parser = false;
}

static bool split_quoted(table_row *row, char delimiter, string_view text) {
    struct csv_parser *const parser = &row->parser;
    if (!row->has_parser) {
        csv_init(parser, CSV_STRICT | CSV_STRICT_FINI);
        row->has_parser = true;
    }
    row->copies.size = 0;
    if (!buffer_reserve(&row->copies, text.size)) {
        return false;
    }
    csv_set_delim(parser, (unsigned char)delimiter);
    csv_set_blk_size(parser, text.size); /* the growth increment of the parser's buffer */
    row->is_unquoted =
        csv_parse(parser, text.data, text.size, add_unquoted_cell, nullptr, row) == text.size &&
        csv_error(parser) == CSV_SUCCESS && csv_fini(parser, add_unquoted_cell, nullptr, row) == 0;
    if (row->is_unquoted) {
        return true;
    }
    row->has_bad_quotes = csv_error(parser) == CSV_EPARSE;
    free_parser(row); /* its state is in the middle of a row */
    return row->has_bad_quotes;
}

bool row_split(table_row *row, table_dialect dialect, string_view text) {
    row->is_unquoted = row->has_bad_quotes = false;
    if (dialect.has_borders) {
        text = string_trim(text);
        string_consume_prefix(&text, "|");
        text.size -= string_ends_with(text, "|");
    }
    if (!reserve_cells(row, text) || (dialect.has_quotes && string_contains_byte(text, '"') &&
                                      !split_quoted(row, dialect.delimiter, text))) {
        return false;
    }
    if (!row->is_unquoted) {
        split_at_delimiters(row, dialect.delimiter, text);
    }
    return true;
}

static size_t row_count_nonblank_cells(const table_row *row, size_t first) {
    size_t nonblank_count = 0;
    for (size_t i = first; i < row->count; i++) {
        nonblank_count += string_trim(row->cells[i]).size > 0;
    }
    return nonblank_count;
}

void row_free(table_row *row) {
    free_parser(row);
    buffer_free(&row->cell_array);
    buffer_free(&row->copies);
}

/* Entries */

static const string_view EMPTY = {"", 0};

static bool is_blank_or_header(const table_layout *layout, string_view text) {
    text = string_trim(text);
    return text.size == 0 ||
           string_equals(text, (string_view){layout->header.data, layout->header.size});
}

/* \N is the null of COPY and of INTO OUTFILE. ="007" stops a spreadsheet from parsing a number. */
static string_view get_cell_value(const table_row *row, size_t column) {
    const string_view value = string_trim(row->cells[column]);
    if (value.size > 2 && string_starts_with(value, "=\"") && string_ends_with(value, "\"")) {
        return (string_view){value.data + 2, value.size - 3};
    }
    return string_equals(value, string_wrap("\\N")) ? EMPTY : value;
}

/* mysql prints a null as NULL. That can be a username, so it is a null only as an owner. */
static string_view get_owner(const table_layout *layout, const list_block *block,
                             const table_row *row) {
    const string_view owner =
        block->owners != nullptr ? get_cell_value(row, layout->owner_column) : EMPTY;
    return string_equals(owner, string_wrap("NULL")) ? EMPTY : owner;
}

static bool has_no_quoted_cell(const table_row *row) {
    for (size_t i = 0; i < row->count; i++) {
        if (string_starts_with(string_trim(row->cells[i]), "\"")) {
            return false;
        }
    }
    return true;
}

static parse_error validate_row(const table_layout *layout, const table_row *row) {
    /* Databases delimit values with tabs or bars, and do not quote them. */
    const bool may_be_literal =
        layout->dialect.delimiter == '\t' || layout->dialect.delimiter == '|';
    if (row->has_bad_quotes && !may_be_literal && !has_no_quoted_cell(row)) {
        return PARSE_BAD_QUOTES;
    }
    const bool has_valid_width =
        row->count >= layout->min_width && row_count_nonblank_cells(row, layout->max_width) == 0;
    return has_valid_width ? PARSE_OK : PARSE_WRONG_WIDTH;
}

/* In tab-separated output, mysql and COPY double each backslash. */
static bool unescape_backslashes(list_block *block, string_view *value) {
    char unescaped[DIBS_NAME_MAX + 1]; /* one extra byte detects a value that is too long */
    size_t size = 0;
    for (string_view rest = *value; rest.size > 0 && size < sizeof unescaped;) {
        unescaped[size++] = rest.data[0];
        rest = string_skip(rest, string_starts_with(rest, "\\\\") ? 2 : 1);
    }
    *value = (string_view){unescaped, size};
    return block_copy_value(block, value);
}

/* Ensures that `value` stays valid after the next row is split. */
static bool retain_value(const table_layout *layout, list_block *block, const table_row *row,
                         string_view *value) {
    if (layout->dialect.delimiter == '\t' && string_contains_byte(*value, '\\')) {
        return unescape_backslashes(block, value);
    }
    return !row->is_unquoted || block_copy_value(block, value);
}

static bool add_row(const table_layout *layout, list_block *block, size_t line,
                    const table_row *row) {
    const parse_error cause = validate_row(layout, row);
    string_view name = cause == PARSE_OK ? get_cell_value(row, layout->name_column) : EMPTY;
    if (name.size == 0) {
        if (row_count_nonblank_cells(row, 0) > 0) {
            block_add_error(block, line, cause == PARSE_OK ? PARSE_NO_NAME : cause);
        }
        return true;
    }
    string_view owner = get_owner(layout, block, row);
    if (!retain_value(layout, block, row, &name) || !retain_value(layout, block, row, &owner)) {
        return false;
    }
    block_add_entry(block, line, name, owner);
    return true;
}

/* Detects concatenated files whose columns are in different orders. */
static bool is_reordered_header(const table_layout *layout, const table_row *row,
                                string_view text) {
    bool is_reordered = text.size == layout->header.size && row->count == layout->max_width;
    for (size_t i = 0; is_reordered && i < row->count; i++) {
        const string_view cell = row->cells[i];
        is_reordered =
            memmem(layout->header.data, layout->header.size, cell.data, cell.size) != nullptr;
    }
    return is_reordered && row_count_nonblank_cells(row, 0) > 1;
}

/* Returns the message for an error that makes the later rows unreliable, so that the row cannot be
 * skipped, or nullptr. */
static const char *find_fatal_error(const table_layout *layout, const table_row *row,
                                    string_view text, bool spans_lines) {
    if (is_reordered_header(layout, row, string_trim(text))) {
        return "the header is repeated with its columns in another order; give each part as a file "
               "of its own";
    }
    if (row->has_bad_quotes && spans_lines) {
        return "a quote is not closed where its field ends";
    }
    if (layout->dialect.has_rules &&
        (string_contains(text, "+|") || string_ends_with(text, " +"))) {
        return "a value continues on the next line; use psql --csv";
    }
    return nullptr;
}

size_t table_find_totals(const table_layout *layout, const line_table *lines, size_t count) {
    const char skipped_bytes[] = {layout->dialect.delimiter, '"', ' ', '\t', '\0'};
    for (size_t line = count; layout->may_have_totals && line-- > 0;) {
        string_view text = lines_get(lines, line);
        text = string_skip(text, string_span(text, skipped_bytes));
        if (text.size > 0) {
            const char terminators[] = {layout->dialect.delimiter, '"', ':', '\0'};
            text.size = string_span_until(text, terminators);
            return cell_is_totals_label(text) ? line : count;
        }
    }
    return count;
}

static dibs_status parse_rows(const table_layout *layout, const char *label, list_block *block,
                              table_row *row, dibs_error *error) {
    const line_table *const lines = &block->source;
    table_dialect dialect = layout->dialect;
    dialect.has_quotes =
        dialect.has_quotes &&
        string_contains_byte((string_view){lines->text.data, lines->text.size}, '"');
    const size_t totals_line = table_find_totals(layout, lines, lines->count);
    for (size_t line = 0, last_line = 0; line < lines->count; line = last_line + 1) {
        last_line = row_find_last_line(dialect, lines, line);
        const string_view text = lines_get_span(lines, line, last_line);
        if (is_blank_or_header(layout, text) || row_is_decoration(dialect, text)) {
            continue;
        }
        if (line == totals_line && block->first_line + line > layout->skipped_line_count + 1) {
            block_add_error(block, line, PARSE_TOTALS); /* the first row cannot be a total */
            continue;
        }
        if (!row_split(row, dialect, text) || !add_row(layout, block, line, row)) {
            return FAIL_NO_MEMORY(error);
        }
        const char *const message = find_fatal_error(layout, row, text, last_line > line);
        if (message != nullptr) {
            return FAIL(error, DIBS_BAD_INPUT, "%s:%" PRIu64 ": %s", label,
                        block->first_line + line, message);
        }
    }
    return DIBS_OK;
}

dibs_status table_parse_block(const table_layout *layout, const char *label, list_block *block,
                              dibs_error *error) {
    table_row row = {};
    const dibs_status status = parse_rows(layout, label, block, &row, error);
    row_free(&row);
    return status;
}
