/* Escaping untrusted bytes, so that they print as one line of text, in a terminal or in JSON.
 *
 * It covers the C0 and C1 controls, DEL, the line and paragraph separators, the bidirectional
 * controls, and malformed bytes. Each function returns false only if memory runs out. */
#ifndef FORMATS_ESCAPE_H
#define FORMATS_ESCAPE_H

#include "base/buffer.h"

/* Appends a name, with \x1b for a byte, \u202e for a code point and \\ for a backslash. */
[[nodiscard]] bool escape_text(buffer *out, string_view text);

/* As escape_text(), for a message that no program parses: backslashes are not doubled. */
[[nodiscard]] bool escape_message(buffer *out, string_view text);

/* Appends a JSON string, quotes included. A malformed byte becomes U+FFFD. */
[[nodiscard]] bool escape_json(buffer *out, string_view text);

#endif
