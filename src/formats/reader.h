/* Reading a list of names in any format of docs/files.md, on as many threads as call
 * list_read_block().
 *
 * Messages name the file, and the line where there is one. */
#ifndef FORMATS_READER_H
#define FORMATS_READER_H

#include <dibs/list.h>

#include "formats/export_format.h"

typedef struct list_reader list_reader;

/* Opens `path`, or standard input for "-", and reads enough to detect its format. `options` may be
 * nullptr. Returns DIBS_NOT_FOUND or DIBS_IO_ERROR if the file cannot be read, DIBS_BAD_INPUT if
 * its format is unsupported or ambiguous, DIBS_BAD_ARGUMENT for invalid options, and
 * DIBS_NEWER_FORMAT for an export of a later version. */
[[nodiscard]] dibs_status list_open(list_reader **out, const char *path,
                                    const dibs_list_options *options, dibs_error *error);

/* As list_open(), for a caller that answers names as they arrive and stores none: if the input
 * pauses, the format is detected from the lines read so far. */
[[nodiscard]] dibs_status list_open_live(list_reader **out, const char *path,
                                         const dibs_list_options *options, dibs_error *error);

/* Accepts nullptr. */
void list_close(list_reader *reader);

/* Fills `block` with the next records, or sets `has_block` to false. Thread-safe: records are read
 * under a lock and parsed outside it. It blocks only until one record is complete. A truncated
 * archive or export is detected at its end, as DIBS_BAD_INPUT. A failed call still sets
 * `block->number`. After a failure or list_stop(), there are no more blocks. */
[[nodiscard]] dibs_status list_read_block(list_reader *reader, list_block *block, bool *has_block,
                                          dibs_error *error);

/* Ends the list early, and wakes a thread that is blocked on a pipe. Thread-safe. */
void list_stop(list_reader *reader);

/* Returns the name of a list in messages: `path`, or "standard input". */
const char *list_format_label(const char *path);

/* The same for an open list. It is valid until list_close(). */
const char *list_get_label(const list_reader *reader);

/* Returns the settings and reserved patterns of an export, or nullptr for any other list. */
const export_header *list_get_export_header(const list_reader *reader);

typedef struct {
    uint64_t done;  /* bytes of the file, before decompression */
    uint64_t total; /* 0 if unknown */
} list_progress;

/* Thread-safe, and never blocks. */
list_progress list_get_progress(const list_reader *reader);

/* Fills `block` from a copy of `text`, which is under 4 GiB, with one name per non-blank line,
 * trimmed. Returns false if memory runs out. */
[[nodiscard]] bool list_parse_plain_text(list_block *block, string_view text);

#endif
