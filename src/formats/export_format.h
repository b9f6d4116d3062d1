/* Writing and reading the export format, which is JSON Lines:
 *
 *   {"dibs_export":1,"rule":"unicode","min_length":2,"max_length":32,"cooldown_ms":2592000000}
 *   {"reserved":"admin*"}                                            any number, then
 *   {"name":"Marta","owner":"42","since_ms":1700000000000}           any number, then
 *   {"end":true,"records":1}
 *
 * A record can also have held_until_ms, cooling_until_ms and renamed_from. The last is in hex,
 * since many JSON parsers round a 64-bit integer. Empty and zero fields are omitted. */
#ifndef FORMATS_EXPORT_FORMAT_H
#define FORMATS_EXPORT_FORMAT_H

#include "formats/block.h"

/* EXPORT_VERSION is written. Every version from EXPORT_MIN_VERSION up to it is read, so a new
 * version must keep the parser of the earlier ones. */
static constexpr int EXPORT_MIN_VERSION = 1;
static constexpr int EXPORT_VERSION = 1;

typedef struct {
    dibs_settings settings;
    const string_view *reserved; /* every pattern in force, the built-in ones included */
    size_t reserved_count;
} export_header;

/* Each appends one line, and returns false only if memory runs out. */
[[nodiscard]] bool export_write_settings(buffer *out, const dibs_settings *settings);
[[nodiscard]] bool export_write_reserved(buffer *out, string_view pattern);
[[nodiscard]] bool export_write_record(buffer *out, dibs_name name, string_view owner,
                                       const list_history *history);
[[nodiscard]] bool export_write_end(buffer *out, uint64_t record_count);

/* The state of the lines that must be read in order: the header and the end mark. Zeroed, it is at
 * the start of an export. */
typedef struct {
    export_header header; /* complete once `has_header` is set */
    string_list reserved;
    bool has_settings, has_header, has_end_mark;
    uint64_t record_count;
} export_parser;

/* These two set `line` to the number of lines consumed, which on failure is the index of the
 * invalid line. The first consumes all lines unless the header ends within them, and returns
 * DIBS_NEWER_FORMAT for a version above EXPORT_VERSION. The second compares the record count with
 * the end mark. */
[[nodiscard]] dibs_status export_read_header(export_parser *parser, const line_table *lines,
                                             size_t *line, dibs_error *error);
[[nodiscard]] dibs_status export_count_records(export_parser *parser, const line_table *lines,
                                               size_t *line, dibs_error *error);

/* Call it at the end of the file. Returns DIBS_BAD_INPUT if the export is truncated. */
[[nodiscard]] dibs_status export_require_end_mark(const export_parser *parser, dibs_error *error);

void export_free_parser(export_parser *parser);

[[nodiscard]] dibs_status export_parse_block(list_block *block, dibs_error *error);

#endif
