/* An endless stream of variants of a requested name. Most are valid, and some repeat. No I/O. */
#ifndef NAMES_CANDIDATES_H
#define NAMES_CANDIDATES_H

#include "names/rule.h"

/* It contains pointers into itself, so it must not be copied. */
typedef struct {
    string_view stem;   /* the sanitized name; empty if nothing valid remains of it */
    string_view domain; /* of an email address, with its `@`; appended to every candidate */
    size_t min_length, max_length, max_size; /* of the part before the domain */
    bool is_stem_pending; /* the name was invalid, so the stem is the first candidate */
    bool is_latin;
    size_t strategy_index;
    size_t digit_count;
    uint64_t random_state;
    char origin[NAME_BUFFER_SIZE];
} candidate_stream;

/* Fails only if ICU does. */
[[nodiscard]] dibs_status candidates_start(candidate_stream *stream, const name_rule *rule,
                                           dibs_name requested_name, uint64_t seed);

/* Returns the sanitized name, of which the candidates are variants. */
static inline dibs_name candidates_get_origin(const candidate_stream *stream) {
    return (dibs_name){stream->origin, stream->stem.size + stream->domain.size};
}

/* Writes a candidate and returns its size. `stream->stem` must not be empty. */
size_t candidates_write_next(candidate_stream *stream, char name[static DIBS_NAME_MAX]);

/* Makes numeric suffixes one digit longer, for when the short ones are taken. */
void candidates_add_digit(candidate_stream *stream);

#endif
