/* The dispatch of a set file to the reader of its format version. */
#ifndef SETS_SET_FILE_H
#define SETS_SET_FILE_H

#include <dibs/sets.h>

/* The range of a file that contains a set. */
typedef struct {
    int descriptor;
    uint64_t origin; /* the file offset of the magic */
    uint64_t size;   /* from `origin` to the end of the file */
} set_source;

/* Reads a set whose magic and version have been checked. On failure, the caller frees `*out`. */
typedef dibs_status (*set_format_reader)(dibs_set **out, set_source source, dibs_error *error);

/* Element i reads version i + 1. */
extern const set_format_reader SET_FORMAT_READERS[];

/* As dibs_set_read(), with the readers of versions 1 to `reader_count`. Returns DIBS_NEWER_FORMAT
 * for a higher version. */
[[nodiscard]] dibs_status set_file_read(dibs_set **out, int descriptor,
                                        const set_format_reader *readers, size_t reader_count,
                                        dibs_error *error);

#endif
