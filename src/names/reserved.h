/* Reserved names, and patterns in which `*` matches any text. rule_match_reserved() looks names up.
 */
#ifndef NAMES_RESERVED_H
#define NAMES_RESERVED_H

#include "names/rule.h"

/* Returns the static list that a new store starts with. Its names have distinct canonical forms.
 * It is empty under the email rule. */
const dibs_name *reserved_get_builtin(dibs_rule rule, size_t *count);

/* Validates `pattern` and writes its canonical form: 1 to DIBS_NAME_MAX bytes of UTF-8, equal for
 * all spellings of a reservation. Returns DIBS_BAD_ARGUMENT for an invalid pattern. */
[[nodiscard]] dibs_status reserved_make_form(const name_rule *rule, string_view pattern,
                                             char form[static NAME_BUFFER_SIZE], size_t *size,
                                             dibs_error *error);

/* Copies `patterns`, which may be spellings or canonical forms, with duplicates. `rule` must
 * outlive the matcher. Fails as reserved_make_form() does. */
[[nodiscard]] dibs_status reserved_create(reserved_matcher **out, const name_rule *rule,
                                          const string_view *patterns, size_t count,
                                          dibs_error *error);

/* Accepts nullptr. */
void reserved_free(reserved_matcher *matcher);

#endif
