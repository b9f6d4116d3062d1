/* The compiled form of a generator style.
 *
 * Indexes are distributed over a style's streams. A stream exhausts its templates in order, short
 * ones first, as the users of a real site do. A template is a sequence of fields, and a field is a
 * list of tokens:
 *
 *     "F_S2"   first name   separator   surname   two digits      maria.lopez42
 *
 * No two templates of a style can produce the same name. */
#ifndef BENCHMARK_GRAMMAR_H
#define BENCHMARK_GRAMMAR_H

#include <stddef.h>
#include <stdint.h>

constexpr size_t MAX_STREAMS = 16;
constexpr size_t MAX_TEMPLATES = 3;
constexpr size_t MAX_FIELDS = 11;
constexpr size_t MAX_RANK_BITS = 35; /* for 2 * GENERATOR_MAX_COUNT names in one stream */

/* Of fixed size, so that it is copied without a branch. */
typedef struct {
    char text[15];
    uint8_t size;
} grammar_token;

typedef struct {
    const grammar_token *tokens;
    size_t count;
} grammar_field;

typedef struct {
    const char *pattern;
    unsigned bits; /* it produces at least 2^bits names */
    grammar_field fields[MAX_FIELDS];
} name_template;

typedef struct name_grammar {
    const grammar_field *fields_by_letter; /* indexed by a character of a pattern */
    unsigned stream_bits;
    unsigned field_count; /* of every template: the shorter ones end in empty fields */
    bool is_truncated;    /* to between 28 and 32 bytes, which drops only digits */
    name_template templates[MAX_STREAMS][MAX_TEMPLATES];
    uint8_t template_indexes[MAX_STREAMS][MAX_RANK_BITS]; /* by the highest set bit of the rank */
} name_grammar;

#endif
