#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 3, 0))) static void
format_message(dibs_error *error, const char *cause, const char *format, va_list arguments) {
    if (error == nullptr) {
        return;
    }
    dibs_error result; /* the cause, or an argument, can be the old message */
    const int size = vsnprintf(result.message, sizeof result.message, format, arguments);
    if (cause != nullptr && size >= 0 && (size_t)size < sizeof result.message) {
        const size_t capacity = sizeof result.message - (size_t)size;
        snprintf(result.message + size, capacity, ": %.*s", (int)capacity, cause);
    }
    *error = result;
}

void error_format(dibs_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_message(error, nullptr, format, arguments);
    va_end(arguments);
}

void error_format_errno(dibs_error *error, const char *format, ...) {
    const int cause = errno;
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    format_message(error, strerror_r(cause, text, sizeof text), format, arguments);
    va_end(arguments);
    errno = cause;
}

void error_add_prefix(dibs_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_message(error, error == nullptr ? nullptr : error->message, format, arguments);
    va_end(arguments);
}

dibs_status error_if_spare_is_set(const uint64_t *spare, size_t count, dibs_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (spare[i] != 0) {
            return FAIL(error, DIBS_UNSUPPORTED,
                        "spare[%zu] of a struct is not 0: the struct was not zero-initialized, or "
                        "it sets a field of a later release of dibs",
                        i);
        }
    }
    return DIBS_OK;
}
