/* Answers as lines of text. Each function appends, and returns false only if memory runs out. */
#ifndef FORMATS_RESULTS_H
#define FORMATS_RESULTS_H

#include <dibs/checker.h>

#include "formats/block.h"

typedef enum : uint8_t {
    RESULTS_TEXT, /* STATUS<TAB>NAME[<TAB>REASON] */
    RESULTS_JSON, /* {"status":…,"name":…[,"reason":…]} */
} results_format;

[[nodiscard]] bool results_write(buffer *out, results_format format, dibs_name name,
                                 dibs_answer answer);

/* Writes the same lines much faster. LIST_PADDING bytes after each name must be readable. */
[[nodiscard]] bool results_write_many(buffer *out, results_format format, const dibs_name *names,
                                      const dibs_answer *answers, size_t count);

#endif
