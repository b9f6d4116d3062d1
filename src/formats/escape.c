#include "formats/escape.h"

#include <stdio.h>

#include "base/utf8.h"

static constexpr size_t MAX_ESCAPE_SIZE = sizeof "\\xff\\xff\\xff";

typedef enum : uint8_t {
    ESCAPE_TEXT,
    ESCAPE_MESSAGE,
    ESCAPE_JSON,
} escape_mode;

static bool is_control(int32_t code_point) {
    return code_point < 0x20 || (code_point >= 0x7F && code_point <= 0x9F) ||
           code_point == 0x061C || code_point == 0x200E || code_point == 0x200F ||
           (code_point >= 0x2028 && code_point <= 0x202E) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

static bool needs_escape(int32_t code_point, escape_mode mode) {
    return is_control(code_point) || (code_point == '\\' && mode != ESCAPE_MESSAGE) ||
           (code_point == '"' && mode == ESCAPE_JSON);
}

/* A negative code point stands for the malformed `byte`. */
static bool append_escape_sequence(buffer *out, int32_t code_point, char byte, escape_mode mode) {
    char escape[MAX_ESCAPE_SIZE];
    if (code_point == '\\' || code_point == '"') {
        snprintf(escape, sizeof escape, "\\%c", byte);
    } else if (mode == ESCAPE_JSON || code_point >= 0x80) {
        snprintf(escape, sizeof escape, "\\u%04x", code_point < 0 ? 0xFFFDU : (unsigned)code_point);
    } else {
        snprintf(escape, sizeof escape, "\\x%02x", (unsigned)(uint8_t)byte);
    }
    return buffer_append_string(out, escape);
}

static bool append_escaped(buffer *out, string_view text, escape_mode mode) {
    size_t verbatim_size = 0;
    while (verbatim_size < text.size) {
        int32_t code_point = (uint8_t)text.data[verbatim_size];
        const size_t size = code_point < 0x80
                                ? 1
                                : utf8_decode_first(string_skip(text, verbatim_size), &code_point);
        if (LIKELY(!needs_escape(code_point, mode))) {
            verbatim_size += size;
            continue;
        }
        if (!buffer_append(out, text.data, verbatim_size) ||
            !append_escape_sequence(out, code_point, text.data[verbatim_size], mode)) {
            return false;
        }
        text = string_skip(text, verbatim_size + (code_point < 0 ? 1 : size));
        verbatim_size = 0;
    }
    return buffer_append(out, text.data, verbatim_size);
}

bool escape_text(buffer *out, string_view text) {
    return append_escaped(out, text, ESCAPE_TEXT);
}

bool escape_message(buffer *out, string_view text) {
    return append_escaped(out, text, ESCAPE_MESSAGE);
}

bool escape_json(buffer *out, string_view text) {
    return buffer_append(out, "\"", 1) && append_escaped(out, text, ESCAPE_JSON) &&
           buffer_append(out, "\"", 1);
}
