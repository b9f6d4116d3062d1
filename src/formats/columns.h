/* Ranking column names, and selecting the columns of names and owners. */
#ifndef FORMATS_COLUMNS_H
#define FORMATS_COLUMNS_H

#include <dibs/list.h>

#include "base/string_view.h"

/* In ascending order of confidence that the column holds the names. */
typedef enum : uint8_t {
    COLUMN_UNKNOWN,
    COLUMN_UNRELATED, /* a common name for another column, such as "id" */
    COLUMN_LIKELY,    /* such as "user", which could also be a username */
    COLUMN_CERTAIN,   /* such as "username" */
    COLUMN_REQUESTED, /* the value of --column */
} column_rank;

/* Ignores case, spaces and the separators _ - and period. `requested_name` may be nullptr. */
column_rank column_get_rank(string_view column_name, const char *requested_name);

/* What can distinguish an unknown column name from the values below it. */
typedef enum : uint8_t {
    FEATURE_UPPERCASE_INITIAL,
    FEATURE_NON_ASCII_INITIAL,
    FEATURE_SPACE,
    FEATURE_NO_AT_SIGN,
    FEATURE_KEYWORD, /* contains a word such as "member" */
    FEATURE_COUNT
} header_feature;

/* `text` may be quoted. */
bool header_has_feature(string_view text, header_feature feature);

/* Returns whether `cell` is a word such as "Total", which labels a row. */
bool cell_is_totals_label(string_view cell);

/* Returns false if `option` is nullptr or a column number. */
bool column_option_is_name(const char *option);

/* A bit for each of the first 64 columns. */
typedef uint64_t column_set;

static inline column_set column_get_bit(size_t column) {
    return column < 64 ? (column_set)1 << column : 0;
}

typedef struct {
    const string_view *cells;
    size_t count;
    bool is_header; /* otherwise the cells are the first row, which errors list with numbers */
    column_set multiword_columns; /* those whose values mostly have several words */
} column_list;

/* Finds the columns that `options` requests, or returns DIBS_BAD_INPUT and lists all columns.
 * `owner_index` is unchanged if no owner column is requested. */
[[nodiscard]] dibs_status columns_select(column_list columns, const dibs_list_options *options,
                                         size_t *name_index, size_t *owner_index,
                                         dibs_error *error);

#endif
