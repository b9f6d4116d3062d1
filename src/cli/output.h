/* What commands print. A user's text is always escaped, for a terminal or for JSON. The
 * functions return DIBS_IO_ERROR if the output cannot be written, or DIBS_NO_MEMORY. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "base/compiler.h"
#include "base/string_view.h"
#include "cli/command.h"

typedef enum {
    FIELD_OMITTED = 0,
    FIELD_TEXT,
    FIELD_FLAG,
    FIELD_COUNT,
    FIELD_NONZERO_COUNT, /* omitted from text output when it is 0 */
    FIELD_BYTES,         /* in JSON, its key ends in _bytes */
    FIELD_DURATION,      /* in JSON, its key ends in _ms */
    FIELD_TIME,          /* in JSON, Unix time, and its key ends in _ms */
    FIELD_SHARE,
} field_type;

typedef struct {
    const char *key;
    field_type type;
    string_view text;
    uint64_t number;
    double share;
} output_field;

/* Prints a result line. A denied request, or a name that is not free, also sets `is_denied`. */
[[nodiscard]] dibs_status output_result(invocation *call, dibs_name name, dibs_answer answer);

/* A bare line, or a JSON object with the one key. */
[[nodiscard]] dibs_status output_item(invocation *call, const char *key, string_view text);

/* A line for each field, or one JSON object. */
[[nodiscard]] dibs_status output_fields(invocation *call, const output_field *fields, size_t count);

/* Fails if anything printed to standard output so far could not be written. */
[[nodiscard]] dibs_status output_flush(dibs_error *error);

/* A line on standard error, after "dibs: ". */
void output_diagnostic(const char *format, ...) PRINTF_LIKE(1);

/* A bar on standard error, drawn only on a terminal. Zeroed, it is ready. One thread at a time may
 * use it. */
typedef struct {
    int64_t next_draw_ns;
    bool is_visible;
} progress_bar;

/* Cheap enough to call often. With a `total` of 0, for unknown, it shows the count alone. */
void progress_show(progress_bar *bar, const char *label, uint64_t done, uint64_t total);

/* Erases the bar. Call it before printing anything, and at the end. */
void progress_clear(progress_bar *bar);

#endif
