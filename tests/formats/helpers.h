/* Reading a list, and describing its entries as one string. */
#ifndef FORMATS_HELPERS_H
#define FORMATS_HELPERS_H

#include "formats/reader.h"
#include "support/testing.h"

#define BYTES(literal) ((string_view){(literal), sizeof(literal) - 1})

/* Appends "LINE:NAME" for each entry, with "=OWNER" and "!REASON" where there is one, and a space.
 */
void describe_block(buffer *out, const list_block *block);

/* Reads to the end. `out`, which may be nullptr, receives the description and then a NUL. */
dibs_status read_list(const char *path, const dibs_list_options *options, buffer *out,
                      dibs_error *error);

/* These write the content to a scratch file of that name first. */
void assert_file_reads(const char *name, string_view content, dibs_list_options options,
                       const char *expected);
void assert_file_rejected(const char *name, string_view content, dibs_list_options options,
                          const char *cause);

void assert_reads(const char *content, dibs_list_options options, const char *expected);
void assert_rejected(const char *content, dibs_list_options options, const char *cause);

static const dibs_list_options DEFAULTS = {};

void append_text(buffer *out, const char *format, ...) PRINTF_LIKE(2);

#endif
