/* Filling in a caller's dibs_error, which may be nullptr. The macros evaluate to the status to
 * return. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <dibs/common.h>

#include "base/compiler.h"

void error_format(dibs_error *error, const char *format, ...) PRINTF_LIKE(2);
void error_format_errno(dibs_error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts "PREFIX: " before the message. */
void error_add_prefix(dibs_error *error, const char *format, ...) PRINTF_LIKE(2);

/* Macros, so that static analysis sees that the result is a failure. */
#define FAIL(error, status, ...) (error_format(error, __VA_ARGS__), (dibs_status)(status))
#define FAIL_NO_MEMORY(error) FAIL(error, DIBS_NO_MEMORY, "out of memory")

/* The message ends with what errno says. */
#define FAIL_ERRNO(error, status, ...)                                                             \
    (error_format_errno(error, __VA_ARGS__), (dibs_status)(status))

/* Returns a failure of `call` from the enclosing function, which must have nothing to clean up. */
#define RETURN_IF_ERROR(call)                                                                      \
    do {                                                                                           \
        const dibs_status call_status = (call);                                                    \
        if (call_status != DIBS_OK) {                                                              \
            return call_status;                                                                    \
        }                                                                                          \
    } while (false)

/* Returns DIBS_UNSUPPORTED unless the `spare` field of a public struct is all zeros. */
#define REQUIRE_KNOWN_FIELDS(object, error)                                                        \
    error_if_spare_is_set((object)->spare, COUNT_OF((object)->spare), error)

[[nodiscard]] dibs_status error_if_spare_is_set(const uint64_t *spare, size_t count,
                                                dibs_error *error);

#endif
