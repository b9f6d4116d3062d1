/* Decoding UTF-8. It uses only ICU's macros, so it links nothing; libdibs-sets does not use it. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include <unicode/utf8.h>

#include "base/string_view.h"

/* Decodes the first code point of `text`, which is not empty, and returns its size in bytes. The
 * code point of a malformed sequence is negative. */
static inline size_t utf8_decode_first(string_view text, int32_t *code_point) {
    const uint8_t *const bytes = (const uint8_t *)text.data;
    size_t size = 0;
    /* NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): inside ICU's macro */
    U8_NEXT(bytes, size, text.size, *code_point);
    return size;
}

static inline bool utf8_is_valid(string_view text) {
    int32_t code_point = 0;
    while (text.size > 0 && code_point >= 0) {
        text = string_skip(text, utf8_decode_first(text, &code_point));
    }
    return code_point >= 0;
}

/* Valid and without NUL, so that every store and format can carry it. */
static inline bool utf8_is_text(string_view text) {
    return !string_contains_byte(text, '\0') && utf8_is_valid(text);
}

#endif
