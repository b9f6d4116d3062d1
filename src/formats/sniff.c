#include "formats/sniff.h"

#include <strings.h>

#include "base/error.h"
#include "formats/columns.h"

/* Unsupported formats */

static constexpr size_t ALIGNED_PROBE_LINES = 4;
static constexpr size_t BINARY_PROBE_SIZE = 512;
static constexpr size_t BINARY_MIN_NULS = 4;

/* Formats that users pass by mistake. */
static const struct {
    const char *prefix;
    const char *advice;
} UNSUPPORTED_FORMATS[] = {
    {"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV"},
    {"\xD0\xCF\x11\xE0", "a spreadsheet; save it as CSV"},
    {"BZh91AY&SY", "compressed with bzip2; pipe it through bzcat"},
    {"\xFD"
     "7zXZ",
     "compressed with xz; pipe it through xzcat"},
    {"SQLite format 3", "a database; pipe in the output of a query"},
    {"--\n-- PostgreSQL", "an SQL dump; pipe in the output of a query"},
    {"-- MySQL dump", "an SQL dump; pipe in the output of a query"},
    {"<?xml", "XML; save it as CSV"},
    {"<!DOCTYPE", "a web page; save its table as CSV"},
    {"<!doctype", "a web page; save its table as CSV"},
    {"<html", "a web page; save its table as CSV"},
    {"<table", "an HTML table; export it as CSV"},
    {"<TABLE", "an HTML table; export it as CSV"},
    {"[{", "a JSON array; pipe it through jq -c '.[]'"},
    {"[\"", "a JSON array; pipe it through jq -r '.[]'"},
    {"[\n ", "a JSON array; pipe it through jq -c '.[]'"},
    {"[\r\n ", "a JSON array; pipe it through jq -c '.[]'"},
    {"{\n ", "JSON over several lines; pipe it through jq -c ."},
    {"{\r\n ", "JSON over several lines; pipe it through jq -c ."},
    {"-[ RECORD ", "the expanded output of psql; leave out -x"},
    {"*************************** 1.", "the vertical output of mysql; leave out \\G"},
};

static bool is_binary(string_view text) {
    const size_t size = size_min(text.size, BINARY_PROBE_SIZE);
    size_t nul_count = 0;
    for (size_t i = 0; i < size; i++) {
        nul_count += text.data[i] == '\0';
    }
    return nul_count >= BINARY_MIN_NULS && nul_count > size / 4;
}

/* Detects a table without bars between its columns, or with box-drawing characters. */
static bool is_unsupported_aligned_table(const line_table *lines) {
    for (size_t line = 0; line < size_min(lines->count, ALIGNED_PROBE_LINES); line++) {
        const string_view text = string_trim(lines_get(lines, line));
        if (string_span(text, "─┌┬┐┼") == text.size && string_contains(text, "───")) {
            return true;
        }
        if (string_span(text, "- ") == text.size && string_contains(text, "-- ")) {
            return true;
        }
    }
    return false;
}

dibs_status sniff_unsupported_format(const line_table *lines, dibs_error *error) {
    const string_view text = string_trim(lines_get_span(lines, 0, lines->count - 1));
    for (size_t i = 0; i < COUNT_OF(UNSUPPORTED_FORMATS); i++) {
        if (string_starts_with(text, UNSUPPORTED_FORMATS[i].prefix)) {
            return FAIL(error, DIBS_BAD_INPUT, "it is %s", UNSUPPORTED_FORMATS[i].advice);
        }
    }
    if (is_unsupported_aligned_table(lines)) {
        return FAIL(error, DIBS_BAD_INPUT,
                    "unsupported input format: aligned text table; export it as CSV");
    }
    if (is_binary(text)) {
        return FAIL(error, DIBS_BAD_INPUT,
                    "it is binary, or UTF-16 without a byte order mark; for that, pass --encoding "
                    "utf-16le");
    }
    return DIBS_OK;
}

/* Profiling rows in one dialect */

static constexpr size_t MAX_SAMPLE_ROWS = 64;
static constexpr size_t NO_ROW = MAX_SAMPLE_ROWS;

typedef struct {
    size_t line, last_line;
    size_t cell_count, nonblank_count;
    column_set columns_with_space;
    size_t known_name_count; /* cells that are known column names */
    column_rank rank;        /* the highest of any cell */
    bool has_value;          /* a number, a date or an email address, unlike a column name */
    bool has_digit;
    bool follows_blank_row;
} row_summary;

/* The first rows as read in one dialect, without blank rows and decorations. */
typedef struct {
    table_dialect dialect;
    row_summary rows[MAX_SAMPLE_ROWS];
    size_t count;
    size_t width;          /* the most frequent cell count above 1, or else 1 */
    size_t full_row_count; /* rows of that width */
    bool has_count_footer; /* as in the output of psql */
} table_profile;

static bool has_digit(string_view text) {
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] >= '0' && text.data[i] <= '9') {
            return true;
        }
    }
    return false;
}

static void add_cell(row_summary *summary, string_view cell, const char *requested_name) {
    const column_rank rank = column_get_rank(cell, requested_name);
    const bool cell_has_digit = has_digit(cell);
    summary->nonblank_count += cell.size > 0;
    summary->known_name_count += rank != COLUMN_UNKNOWN;
    summary->rank = rank > summary->rank ? rank : summary->rank;
    summary->has_digit |= cell_has_digit;
    summary->has_value |= string_contains_byte(cell, '@') ||
                          (cell_has_digit && string_span(cell, "0123456789+-.,:/ ") == cell.size);
}

static row_summary summarize_row(const table_row *row, table_dialect dialect,
                                 const char *requested_name) {
    row_summary summary = {.cell_count = row->count};
    for (size_t i = 0; i < row->count; i++) {
        const string_view cell = string_trim(row->cells[i]);
        add_cell(&summary, cell, requested_name);
        summary.columns_with_space |= string_contains_byte(cell, ' ') ? column_get_bit(i) : 0;
    }
    if (dialect.delimiter == '\t' && summary.nonblank_count == 1) {
        summary.cell_count = 1; /* the tabs may be only padding around a name */
    }
    return summary;
}

static void compute_width(table_profile *profile) {
    profile->width = 1;
    for (size_t i = 0; i < profile->count; i++) {
        const size_t cell_count = profile->rows[i].cell_count;
        size_t match_count = 0;
        for (size_t k = 0; cell_count > 1 && k < profile->count; k++) {
            match_count += profile->rows[k].cell_count == cell_count;
        }
        if (match_count > profile->full_row_count) {
            profile->width = cell_count;
            profile->full_row_count = match_count;
        }
    }
}

static bool ends_with_count_footer(const line_table *lines) {
    string_view last = {};
    for (size_t line = lines->count; line > 0 && last.size == 0; line--) {
        last = string_trim(lines_get(lines, line - 1));
    }
    return last.size > 0 && row_is_count_footer(last);
}

/* `requested_name` is the --column option. Returns false if memory runs out. */
static bool profile_rows(table_profile *profile, table_dialect dialect, const line_table *lines,
                         size_t first_line, const char *requested_name) {
    *profile = (table_profile){.dialect = dialect};
    profile->has_count_footer = ends_with_count_footer(lines);
    table_row row = {};
    bool succeeded = true;
    bool follows_blank_row = false;
    size_t last = 0;
    for (size_t line = first_line;
         succeeded && profile->count < MAX_SAMPLE_ROWS && line < lines->count; line = last + 1) {
        last = size_min(row_find_last_line(dialect, lines, line), lines->count - 1);
        const string_view text = lines_get_span(lines, line, last);
        if (row_is_decoration(dialect, text)) {
            continue;
        }
        succeeded = row_split(&row, dialect, text);
        row_summary summary = summarize_row(&row, dialect, requested_name);
        summary.line = line;
        summary.last_line = last;
        summary.follows_blank_row = follows_blank_row;
        follows_blank_row = summary.nonblank_count == 0;
        if (!follows_blank_row) {
            profile->rows[profile->count++] = summary;
        }
    }
    row_free(&row);
    compute_width(profile);
    return succeeded;
}

/* In a single column, a header resembles any name, so the rows above must resemble titles. */
static bool is_single_column_header(const table_profile *profile, size_t row) {
    const row_summary *const summary = &profile->rows[row];
    bool is_below_titles = true;
    for (size_t i = 0; i < row; i++) {
        is_below_titles &= profile->rows[i].columns_with_space != 0;
    }
    const int evidence_count =
        (summary->rank == COLUMN_CERTAIN) + is_below_titles + summary->follows_blank_row;
    return summary->rank >= COLUMN_LIKELY && (row == 0 || evidence_count >= 2);
}

static bool is_multi_column_header(const table_profile *profile, size_t row) {
    const row_summary *const summary = &profile->rows[row];
    size_t max_width_above = 0;
    size_t known_count_below = 0;
    for (size_t i = 0; i < profile->count; i++) {
        max_width_above = size_max(max_width_above, i < row ? profile->rows[i].nonblank_count : 0);
        known_count_below += i > row ? profile->rows[i].known_name_count : 0;
    }
    if (summary->cell_count < 2 ||
        (summary->nonblank_count < 2 && summary->rank < COLUMN_CERTAIN)) {
        return false;
    }
    if (summary->rank == COLUMN_CERTAIN) {
        return summary->follows_blank_row || summary->nonblank_count > max_width_above ||
               max_width_above == 1;
    }
    /* A word such as "user" also occurs among the values, and "owner" may occur there only once. */
    return (summary->follows_blank_row || max_width_above <= 1) && !summary->has_value &&
           (summary->known_name_count >= 2 ||
            (summary->rank >= COLUMN_LIKELY && known_count_below == 0));
}

/* Returns the row that has known column names and only titles above it, or NO_ROW. */
static size_t find_header_row(const table_profile *profile) {
    const bool is_single_column = profile->width == 1;
    for (size_t row = 0; row < profile->count; row++) {
        if (profile->rows[row].rank == COLUMN_REQUESTED &&
            (is_single_column || profile->rows[row].cell_count > 1)) {
            return row;
        }
    }
    for (size_t row = 0; row < profile->count; row++) {
        if (is_single_column ? is_single_column_header(profile, row)
                             : is_multi_column_header(profile, row)) {
            return row;
        }
    }
    return NO_ROW;
}

/* Returns the first row that is not a title, judged by its width alone. */
static size_t find_first_full_row(const table_profile *profile) {
    for (size_t row = 0; row < profile->count; row++) {
        if (profile->rows[row].cell_count == profile->width &&
            profile->rows[row].nonblank_count > 1) {
            return row;
        }
    }
    return 0;
}

/* Returns the columns in which most rows from index `first` on have several words. */
static column_set find_multiword_columns(const table_profile *profile, size_t first) {
    column_set multiword_columns = 0;
    for (column_set column = 1; column != 0; column <<= 1) {
        size_t row_count = 0;
        for (size_t row = first; row < profile->count; row++) {
            row_count += (profile->rows[row].columns_with_space & column) != 0;
        }
        multiword_columns |= first + 2 * row_count > profile->count && row_count > 0 ? column : 0;
    }
    return multiword_columns;
}

/* Returns whether `row` has only words, and all rows below it have values. */
static bool looks_like_header(const table_profile *profile, size_t row) {
    const row_summary *const summary = &profile->rows[row];
    bool has_values_below = row + 1 < profile->count;
    for (size_t i = row + 1; i < profile->count; i++) {
        has_values_below &= profile->rows[i].has_value;
    }
    return has_values_below && summary->nonblank_count == summary->cell_count &&
           summary->cell_count > 1 && !summary->has_value;
}

/* Selecting the dialect, the header and the columns */

static const char DELIMITERS[] = "\t;,|";

typedef struct {
    table_profile profile;
    size_t first_line; /* of the table and its titles */
    size_t header;     /* an index into the profile, or NO_ROW */
    bool is_declared;  /* its file name, quotes or rules show that it is a table */
} table_hypothesis;

typedef struct {
    table_dialect dialect;
    size_t first_line;
    bool has_header;
} aligned_table;

static bool has_extension(const char *path, const char *extension) {
    const char *const last_slash = strrchr(path, '/');
    const char *const found = strcasestr(last_slash != nullptr ? last_slash : path, extension);
    return found != nullptr &&
           (found[strlen(extension)] == '\0' || found[strlen(extension)] == '.');
}

static bool is_mostly_quoted(const line_table *lines) {
    size_t quoted_count = 0;
    size_t nonblank_count = 0;
    for (size_t line = 0; line < size_min(lines->count, MAX_SAMPLE_ROWS); line++) {
        const string_view text = string_trim(lines_get(lines, line));
        nonblank_count += text.size > 0;
        quoted_count +=
            text.size > 1 && string_starts_with(text, "\"") && string_ends_with(text, "\"");
    }
    return quoted_count * 2 > nonblank_count;
}

static bool try_dialect(table_hypothesis *hypothesis, table_dialect dialect,
                        const list_sample *sample) {
    const bool succeeded = profile_rows(&hypothesis->profile, dialect, sample->lines,
                                        hypothesis->first_line, sample->options->column);
    hypothesis->header = find_header_row(&hypothesis->profile);
    return succeeded;
}

/* Returns 0 unless the rows form several columns. A plain list can have a few delimited lines. */
static size_t score_hypothesis(const table_hypothesis *hypothesis) {
    const table_profile *const profile = &hypothesis->profile;
    const bool has_header = hypothesis->header != NO_ROW;
    const size_t first = has_header ? hypothesis->header : 0;
    size_t wide_row_count = 0;
    for (size_t row = first; row < profile->count; row++) {
        wide_row_count += profile->rows[row].cell_count > 1;
    }
    const bool has_enough_rows =
        wide_row_count * (hypothesis->is_declared && wide_row_count > 1 ? 4 : 2) >
        profile->count - first;
    if (profile->width == 1 || (hypothesis->header != 0 && !has_enough_rows)) {
        return 0;
    }
    return profile->full_row_count + (has_header ? MAX_SAMPLE_ROWS : 0);
}

/* Excel declares the delimiter in a first line such as sep=; */
static bool find_declared_delimiter(const line_table *lines, char *delimiter, size_t *next_line) {
    const size_t line = lines_skip_blank(lines, 0);
    string_view text = lines_get(lines, line);
    string_consume_prefix(&text, "\"");
    const bool is_declared = text.size > 4 && strncasecmp(text.data, "sep=", 4) == 0 &&
                             string_span(string_skip(text, 5), "\";, \t") == text.size - 5;
    if (is_declared) {
        *delimiter = text.data[4];
        *next_line = line + 1;
    }
    return is_declared;
}

/* Names can contain colons, so every row must have the same number, as in /etc/passwd. */
static bool try_colon_delimiter(table_hypothesis *hypothesis, const list_sample *sample) {
    table_hypothesis candidate = *hypothesis;
    if (!try_dialect(&candidate, (table_dialect){.delimiter = ':'}, sample)) {
        return false;
    }
    if (candidate.profile.full_row_count == candidate.profile.count &&
        candidate.profile.count > 1) {
        *hypothesis = candidate;
    }
    return true;
}

static bool sniff_dialect(table_hypothesis *hypothesis, const list_sample *sample) {
    table_dialect dialect = {.has_quotes = true};
    if (find_declared_delimiter(sample->lines, &dialect.delimiter, &hypothesis->first_line)) {
        hypothesis->is_declared = true;
        return try_dialect(hypothesis, dialect, sample);
    }
    const bool is_csv = has_extension(sample->path, ".csv") || is_mostly_quoted(sample->lines);
    hypothesis->is_declared = is_csv || has_extension(sample->path, ".tsv");
    table_dialect best = {.delimiter = is_csv ? ',' : '\n', .has_quotes = is_csv};
    size_t best_score = 0;
    for (const char *delimiter = DELIMITERS; *delimiter != '\0'; delimiter++) {
        dialect.delimiter = *delimiter;
        if (!try_dialect(hypothesis, dialect, sample)) {
            return false;
        }
        if (score_hypothesis(hypothesis) > best_score) {
            best_score = score_hypothesis(hypothesis);
            best = dialect;
        }
    }
    return try_dialect(hypothesis, best, sample) &&
           (best_score > 0 || try_colon_delimiter(hypothesis, sample));
}

/* Names can contain spaces, so this needs a header, or a number or an address in every row. */
static dibs_status reject_space_delimited_table(const list_sample *sample, dibs_error *error) {
    table_profile profile;
    if (!profile_rows(&profile, (table_dialect){.delimiter = ' '}, sample->lines, 0, nullptr)) {
        return FAIL_NO_MEMORY(error);
    }
    const bool has_header = profile.rows[0].known_name_count > 1;
    bool is_table = profile.count > 1 && profile.rows[0].nonblank_count > 1;
    for (size_t row = 1; row < profile.count; row++) {
        is_table &=
            profile.rows[row].nonblank_count > 1 && (has_header || profile.rows[row].has_value);
    }
    return is_table ? FAIL(error, DIBS_BAD_INPUT,
                           "it is a table with spaces between its columns: export it as CSV, "
                           "or pass --plain if each line is one name")
                    : DIBS_OK;
}

/* Returns whether there is a rule with text below it, which a bordered table has only under a
 * header. */
static bool is_inner_rule(const line_table *lines, size_t line) {
    line = lines_skip_blank(lines, line);
    return line < lines->count && row_is_rule(lines_get(lines, line)) &&
           lines_skip_blank(lines, line + 1) < lines->count;
}

/* mysql prints borders, with any header below the first rule. psql prints its header above its
 * rule. */
static bool parse_aligned_table_at(const line_table *lines, size_t rule_line,
                                   aligned_table *found) {
    const string_view rule = lines_get(lines, rule_line);
    const size_t next_line = lines_skip_blank(lines, rule_line + 1);
    const bool is_top_border = string_starts_with(rule, "+") && next_line < lines->count &&
                               string_starts_with(lines_get(lines, next_line), "|");
    if (!row_is_rule(rule) || (!is_top_border && rule_line == 0)) {
        return false;
    }
    found->first_line = is_top_border ? next_line : rule_line - 1;
    found->has_header = !is_top_border || is_inner_rule(lines, next_line + 1);
    const string_view first = lines_get(lines, found->first_line);
    const string_view interior = {rule.data + 1, rule.size - 2};
    const bool has_columns =
        string_contains_byte(interior, '+') || string_contains_byte(interior, '|');
    found->dialect = (table_dialect){has_columns ? '|' : '\n', .has_rules = true,
                                     .has_borders = string_starts_with(first, "|")};
    return string_starts_with(first, " ") || string_contains_byte(first, '|') ||
           column_get_rank(first, nullptr) >= COLUMN_LIKELY;
}

static bool find_aligned_table(const line_table *lines, aligned_table *found) {
    for (size_t line = 0; line < size_min(lines->count, MAX_SAMPLE_ROWS); line++) {
        if (parse_aligned_table_at(lines, line, found)) {
            return true;
        }
    }
    return false;
}

static dibs_status reject_ambiguous_header(const list_sample *sample, size_t line,
                                           dibs_error *error) {
    const string_view text = string_trim(lines_get(sample->lines, line));
    return FAIL(error, DIBS_BAD_INPUT,
                "line %zu, \"%.*s\", could be a header or hold a name: "
                "if it is a name, pass --no-header; if not, pass its column name to --column",
                line + 1, STRING_EXCERPT(text));
}

/* Returns whether the first row has a header feature that most rows below it lack. */
static bool is_first_row_distinct(const table_profile *profile, const line_table *lines) {
    for (header_feature feature = 0; feature < FEATURE_COUNT; feature++) {
        if (!header_has_feature(lines_get(lines, profile->rows[0].line), feature)) {
            continue;
        }
        size_t match_count = 0;
        for (size_t row = 1; row < profile->count; row++) {
            match_count += header_has_feature(lines_get(lines, profile->rows[row].line), feature);
        }
        if (profile->count > 1 ? 2 * match_count < profile->count - 1
                               : feature == FEATURE_KEYWORD) {
            return true;
        }
    }
    return false;
}

/* For a first row that was not recognized as a header. Selecting a column by name removes the
 * ambiguity. Many plain lists are named .csv, so a single column is ambiguous only with evidence.
 */
static bool may_be_header(const table_profile *profile, const row_summary *row,
                          const list_sample *sample) {
    if (column_option_is_name(sample->options->column) || row->has_value) {
        return false;
    }
    if (row->known_name_count == row->nonblank_count) {
        return true;
    }
    if (profile->width > 1) {
        return !row->has_digit;
    }
    return (!row->has_digit || row->columns_with_space != 0) &&
           is_first_row_distinct(profile, sample->lines);
}

static dibs_status resolve_single_column_header(table_hypothesis *hypothesis,
                                                const list_sample *sample, dibs_error *error) {
    const table_profile *const profile = &hypothesis->profile;
    if (profile->has_count_footer && hypothesis->header == NO_ROW) {
        hypothesis->header = 0;
    }
    const bool is_table =
        hypothesis->is_declared || profile->has_count_footer || sample->options->column != nullptr;
    if (hypothesis->header == NO_ROW) {
        return is_table && !sample->is_live && may_be_header(profile, &profile->rows[0], sample)
                   ? reject_ambiguous_header(sample, profile->rows[0].line, error)
                   : DIBS_OK;
    }
    if (is_table) {
        return DIBS_OK;
    }
    /* A check prints each name that it read, so it can treat an ambiguous header as a name. */
    const row_summary *const header = &profile->rows[hypothesis->header];
    if (sample->is_live && (header->rank < COLUMN_CERTAIN || profile->count == 1)) {
        hypothesis->header = NO_ROW;
        return DIBS_OK;
    }
    return reject_ambiguous_header(sample, header->line, error);
}

static dibs_status resolve_multi_column_header(table_hypothesis *hypothesis,
                                               const list_sample *sample, dibs_error *error) {
    if (hypothesis->header != NO_ROW) {
        return DIBS_OK;
    }
    const table_profile *const profile = &hypothesis->profile;
    const size_t row = find_first_full_row(profile);
    const row_summary *const first = &profile->rows[row];
    if (profile->has_count_footer || looks_like_header(profile, row)) {
        hypothesis->header = row;
    } else if (sample->options->column != nullptr && may_be_header(profile, first, sample)) {
        return reject_ambiguous_header(sample, first->line, error);
    }
    return DIBS_OK;
}

/* Rows above the header are skipped as titles, but sorting or concatenating files puts users there.
 * A blank row confirms any number of titles above several columns, and one title above a single
 * column. */
static dibs_status reject_data_above_header(const table_hypothesis *hypothesis,
                                            const list_sample *sample, dibs_error *error) {
    const table_profile *const profile = &hypothesis->profile;
    const row_summary *const header = &profile->rows[hypothesis->header];
    const bool is_single_column = profile->width == 1;
    if (header->follows_blank_row && (!is_single_column || hypothesis->header == 1)) {
        return DIBS_OK;
    }
    for (const row_summary *row = profile->rows; row < header; row++) {
        if (is_single_column ? row->columns_with_space == 0
                             : 2 * row->nonblank_count > header->nonblank_count) {
            const string_view text = string_trim(lines_get(sample->lines, row->line));
            return FAIL(error, DIBS_BAD_INPUT,
                        "line %zu, \"%.*s\", looks like data, yet is above the header in line %zu: "
                        "make the header the first line, or pass --no-header if there is none",
                        row->line + 1, STRING_EXCERPT(text), header->line + 1);
        }
    }
    return DIBS_OK;
}

static bool use_aligned_table(table_hypothesis *hypothesis, aligned_table found,
                              const list_sample *sample) {
    hypothesis->first_line = found.first_line;
    hypothesis->is_declared = true;
    const bool succeeded = try_dialect(hypothesis, found.dialect, sample);
    hypothesis->header = found.has_header ? 0 : NO_ROW;
    return succeeded;
}

static dibs_status infer_table(table_hypothesis *hypothesis, const list_sample *sample,
                               dibs_error *error) {
    aligned_table found;
    const bool is_aligned = find_aligned_table(sample->lines, &found);
    if (!(is_aligned ? use_aligned_table(hypothesis, found, sample)
                     : sniff_dialect(hypothesis, sample))) {
        return FAIL_NO_MEMORY(error);
    }
    if (is_aligned || hypothesis->profile.count == 0) {
        return DIBS_OK;
    }
    if (sample->options->no_header) {
        hypothesis->header = NO_ROW;
        return DIBS_OK;
    }
    const dibs_status status = hypothesis->profile.width == 1
                                   ? resolve_single_column_header(hypothesis, sample, error)
                                   : resolve_multi_column_header(hypothesis, sample, error);
    return status == DIBS_OK && hypothesis->header != NO_ROW
               ? reject_data_above_header(hypothesis, sample, error)
               : status;
}

static dibs_status select_columns(table_layout *layout, const table_hypothesis *hypothesis,
                                  const list_sample *sample, table_row *row, dibs_error *error) {
    const table_profile *const profile = &hypothesis->profile;
    const bool has_header = hypothesis->header != NO_ROW;
    const row_summary *const first =
        &profile->rows[has_header ? hypothesis->header : find_first_full_row(profile)];
    const string_view text = lines_get_span(sample->lines, first->line, first->last_line);
    const string_view header =
        has_header && first->nonblank_count > 1 ? string_trim(text) : (string_view){};
    if (!row_split(row, profile->dialect, text) ||
        !buffer_append(&layout->header, header.data, header.size)) {
        return FAIL_NO_MEMORY(error);
    }
    const column_list columns = {row->cells, row->count, has_header,
                                 find_multiword_columns(profile, hypothesis->header + 1)};
    const dibs_status status = columns_select(columns, sample->options, &layout->name_column,
                                              &layout->owner_column, error);
    /* Some programs omit the trailing empty cells of a row, but a row of one cell is a comment. */
    layout->min_width = size_max(size_max(layout->name_column, layout->owner_column) + 1,
                                 size_min(first->nonblank_count, 2));
    layout->max_width = row->count;
    layout->skipped_line_count = has_header ? first->last_line + 1 : hypothesis->first_line;
    return status;
}

dibs_status sniff_table(const list_sample *sample, table_layout *layout, bool *is_table,
                        dibs_error *error) {
    const dibs_list_options *const options = sample->options;
    *is_table = false;
    table_hypothesis hypothesis = {};
    dibs_status status = infer_table(&hypothesis, sample, error);
    const bool has_table_evidence = hypothesis.is_declared || hypothesis.header != NO_ROW ||
                                    hypothesis.profile.width > 1 || options->column != nullptr ||
                                    options->owner_column != nullptr;
    if (status == DIBS_OK && hypothesis.profile.width == 1 && hypothesis.header == NO_ROW) {
        status = reject_space_delimited_table(sample, error);
    }
    if (status != DIBS_OK || !has_table_evidence) {
        return status;
    }
    if (hypothesis.profile.count == 0) {
        layout->skipped_line_count = sample->lines->count;
        return DIBS_OK;
    }
    *is_table = true;
    layout->dialect = hypothesis.profile.dialect;
    layout->may_have_totals = !sample->is_live && !layout->dialect.has_rules;
    table_row row = {};
    status = select_columns(layout, &hypothesis, sample, &row, error);
    row_free(&row);
    return status;
}
