#include "base/string_view.h"

#include "base/compiler.h"

/* Concatenated files have byte order marks in the middle. */
static const char *const BLANKS[] = {" ", "\t", "\r", "\n", "\xC2\xA0", "\xEF\xBB\xBF"};

const bool STRING_BLANK_BOUNDARY[256] = {
    [' '] = true,  ['\t'] = true, ['\r'] = true, ['\n'] = true,
    [0xC2] = true, [0xA0] = true, [0xEF] = true, [0xBF] = true,
};

static size_t measure_span(string_view text, const char *bytes, bool is_accepted) {
    size_t size = 0;
    while (size < text.size &&
           string_contains_byte(string_wrap(bytes), text.data[size]) == is_accepted) {
        size++;
    }
    return size;
}

size_t string_span(string_view text, const char *accepted_bytes) {
    return measure_span(text, accepted_bytes, true);
}

size_t string_span_until(string_view text, const char *rejected_bytes) {
    return measure_span(text, rejected_bytes, false);
}

static size_t measure_blank(string_view text, bool (*is_at_boundary)(string_view, const char *)) {
    for (size_t i = 0; i < COUNT_OF(BLANKS); i++) {
        if (is_at_boundary(text, BLANKS[i])) {
            return strlen(BLANKS[i]);
        }
    }
    return 0;
}

string_view string_trim_slow(string_view text) {
    for (size_t size = 0; (size = measure_blank(text, string_starts_with)) > 0;) {
        text = string_skip(text, size);
    }
    for (size_t size = 0; (size = measure_blank(text, string_ends_with)) > 0;) {
        text.size -= size;
    }
    return text;
}

string_view string_split_next(string_view *list, char separator) {
    const char *const end = memchr(list->data, separator, list->size);
    const string_view item = {list->data, end == nullptr ? list->size : (size_t)(end - list->data)};
    *list = end == nullptr ? (string_view){} : string_skip(*list, item.size + 1);
    return string_trim(item);
}

bool string_parse_number(string_view text, size_t max, size_t *number) {
    size_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        const unsigned digit = (unsigned)(text.data[i] - '0');
        value = value * 10 + digit;
        if (digit > 9 || value > max) {
            return false;
        }
    }
    *number = value;
    return text.size > 0;
}
