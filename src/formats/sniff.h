/* Inferring from the first lines of a list whether it is a table, and its dialect, header and
 * columns.
 *
 * Treating a name as a header loses a user, and the reverse invents one. So an ambiguous list is
 * rejected, with a message that names the options that resolve it. */
#ifndef FORMATS_SNIFF_H
#define FORMATS_SNIFF_H

#include <dibs/list.h>

#include "formats/table.h"

typedef struct {
    const line_table *lines; /* at least one is not blank */
    const dibs_list_options *options;
    const char *path;
    bool is_live; /* see list_open_live() */
} list_sample;

/* Returns DIBS_BAD_INPUT, with advice, for a format that would be misread as lines of names. */
[[nodiscard]] dibs_status sniff_unsupported_format(const line_table *lines, dibs_error *error);

/* Fills in a zeroed layout and sets `is_table`. For a plain list it sets at most the layout's
 * `skipped_line_count`. */
[[nodiscard]] dibs_status sniff_table(const list_sample *sample, table_layout *layout,
                                      bool *is_table, dibs_error *error);

#endif
