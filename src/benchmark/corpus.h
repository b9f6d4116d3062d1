/* The names of a benchmark, and other names that are known to be absent. They are generated on
 * demand, or read from a file. */
#ifndef BENCHMARK_CORPUS_H
#define BENCHMARK_CORPUS_H

#include <dibs/list.h>
#include <dibs/rule.h>

#include "base/buffer.h"
#include "benchmark/generator.h"

typedef struct {
    uint64_t count;
    uint64_t absent_count;
    uint64_t duplicate_count; /* the number of input lines skipped for a duplicate key */

    generator source;
    buffer text;  /* a file's names, then the absent ones */
    buffer spans; /* offset and size in `text`; empty for generated names */
} corpus;

corpus corpus_make_generated(generator_style style, uint64_t seed);

/* Keeps one spelling of each key, shuffled by `seed`. An absent name is a present one with a random
 * suffix. Fails as list_open() does, or with DIBS_BAD_INPUT for an invalid line or an empty list.
 */
[[nodiscard]] dibs_status corpus_read(corpus *out, const char *path,
                                      const dibs_list_options *options, uint64_t seed,
                                      dibs_error *error);

void corpus_free(corpus *names);

/* Writes a name to `text`, which has DIBS_NAME_MAX bytes. Absent names start at GENERATOR_ABSENT.
 */
dibs_name corpus_get_name(const corpus *names, uint64_t index, char *text);

/* Estimates the mean size in bytes of the first `count` names. */
double corpus_get_mean_size(const corpus *names, uint64_t count);

#endif
