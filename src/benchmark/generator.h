/* Generates usernames for tests and benchmarks. A name is a pure function of its style, seed and
 * index on every machine, so any thread can generate any range.
 *
 * For one style and seed, all names are valid under the unicode rule, have distinct keys, and are
 * not reserved. The data set of n names has the indexes below n. Index GENERATOR_ABSENT + i yields
 * a name with the same template as name i that is in no data set of that seed. */
#ifndef BENCHMARK_GENERATOR_H
#define BENCHMARK_GENERATOR_H

#include <dibs/common.h>

constexpr uint64_t GENERATOR_MAX_COUNT = 10'000'000'000;
constexpr uint64_t GENERATOR_ABSENT = UINT64_C(1) << 40;

/* The buffer size for one name. The generator writes past the end of the name. */
constexpr size_t GENERATOR_BUFFER_SIZE = 64;

typedef enum {
    STYLE_TYPICAL = 0, /* words, personal names, digits and separators; 11 to 12 bytes on average */
    STYLE_LONG,        /* about 30 bytes */
    STYLE_SEQUENTIAL,  /* user1, user2, ... whatever the seed; the absent ones are peer1, ... */
    STYLE_UNICODE,     /* Cyrillic, Greek, accented Latin and Chinese */
} generator_style;

/* A value type: it may be copied and shared between threads, and owns nothing. */
typedef struct {
    const struct name_grammar *grammar; /* static; nullptr for STYLE_SEQUENTIAL */
    uint64_t round_keys[3];
} generator;

generator generator_make(generator_style style, uint64_t seed);

/* Writes an unterminated name to `text`, which has GENERATOR_BUFFER_SIZE bytes. */
dibs_name generator_make_name(const generator *source, uint64_t index, char *text);

/* Writes `count` names from index `first`, one per line, using all cores and constant memory.
 * Returns DIBS_IO_ERROR or DIBS_NO_MEMORY on failure. */
[[nodiscard]] dibs_status generator_write(const generator *source, uint64_t first, uint64_t count,
                                          int descriptor, dibs_error *error);

/* Returns "typical", "long", "sequential" or "unicode", or nullptr past the last style. */
const char *generator_get_style_name(generator_style style);

#endif
