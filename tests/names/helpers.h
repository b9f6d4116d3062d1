/* Helpers for the tests of src/names. */
#ifndef NAMES_HELPERS_H
#define NAMES_HELPERS_H

#include "names/rule.h"
#include "support/testing.h"

/* `data` is NUL-terminated. */
typedef struct {
    size_t size;
    char data[2 * NAME_BUFFER_SIZE];
} test_string;

static inline string_view get_view(const test_string *text) {
    return (string_view){text->data, text->size};
}

name_rule *make_rule(dibs_settings settings);

test_string make_key(const name_rule *rule, dibs_name name);
dibs_reason get_reason(const name_rule *rule, dibs_name name);

void append_text(test_string *text, const char *part);
void append_code_point(test_string *text, uint32_t c);
test_string repeat_text(const char *part, size_t count);

/* Returns a name that is mostly in one script, with edge-case characters of others. */
test_string make_random_name(uint64_t *random_state);

/* Fails unless every function of names/rule.h gives the same result for `name` as the ICU path. */
void assert_paths_agree(const name_rule *rule, dibs_name name);

#endif
