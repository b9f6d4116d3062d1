/* Converts a name to its key, validates it, and looks it up in a reserved list. Thread-safe, with
 * no I/O. A function that takes a name fails only if ICU does, with DIBS_NO_MEMORY. */
#ifndef NAMES_RULE_H
#define NAMES_RULE_H

#include <dibs/rule.h>

#include "base/string_view.h"

/* Incremented whenever a key would change. A store records it. */
constexpr int RULE_VERSION = 1;

/* The size of a buffer for a key or a spelling. Vector stores write into the padding. */
constexpr size_t NAME_BUFFER_SIZE = DIBS_NAME_MAX + 64;

/* The size of a buffer for rule_make_form(). */
constexpr size_t FORM_BUFFER_SIZE = 2 * DIBS_NAME_MAX + 8;

typedef struct name_rule name_rule;

/* Created by reserved_create(). Immutable, so threads may share one. */
typedef struct reserved_matcher reserved_matcher;

typedef struct {
    dibs_reason reason; /* why a new claimant may not have the name, or DIBS_NO_REASON */
    bool reserved;      /* false for an invalid name */
} name_analysis;

/* Fills in the default lengths and cool-down. Returns DIBS_BAD_ARGUMENT for invalid settings. */
[[nodiscard]] dibs_status rule_complete_settings(dibs_settings *settings, dibs_error *error);

/* Takes completed settings. It costs microseconds: ICU is initialized when a name needs it. */
[[nodiscard]] dibs_status rule_create(name_rule **out, const dibs_settings *settings,
                                      dibs_error *error);
void rule_free(name_rule *rule);

/* Computes the key, the validity and the reserved status in one pass. `matcher` may be nullptr.
 *
 * `key` points into `key_buffer`, or at `name` if the two are equal, so that reading it does not
 * wait for a store to memory. A name without a key is invalid, and gets a key of size 0. */
[[nodiscard]] dibs_status rule_analyze_name(const name_rule *rule, const reserved_matcher *matcher,
                                            dibs_name name,
                                            char key_buffer[static NAME_BUFFER_SIZE],
                                            string_view *key, name_analysis *analysis);

/* The same for `count` names. `key_buffer` has count * NAME_BUFFER_SIZE bytes, and the keys are
 * packed at its start. */
[[nodiscard]] dibs_status rule_analyze_names(const name_rule *rule, const reserved_matcher *matcher,
                                             const dibs_name *names, size_t count, char *key_buffer,
                                             string_view *keys, name_analysis *analyses);

/* These two compute one result of rule_analyze_name() each. The key is always written to `key`. */
[[nodiscard]] dibs_status rule_make_key(const name_rule *rule, dibs_name name,
                                        char key[static NAME_BUFFER_SIZE], size_t *size);
[[nodiscard]] dibs_status rule_validate_name(const name_rule *rule, dibs_name name,
                                             dibs_reason *reason);

/* Writes the spelling to store and display. `name` must have a key. */
[[nodiscard]] dibs_status rule_make_spelling(const name_rule *rule, dibs_name name,
                                             char spelling[static NAME_BUFFER_SIZE], size_t *size);

/* Writes the canonical form, in which names and reserved patterns are compared. Its size is 0 if
 * `name` is malformed.
 *
 * It is the skeleton, so that `admin` also matches `Adm1n` and `ad.min`. Under the email rule it is
 * the key, because an address that only looks alike belongs to someone else. */
[[nodiscard]] dibs_status rule_make_form(const name_rule *rule, dibs_name name,
                                         char form[static FORM_BUFFER_SIZE], size_t *size);

/* Takes a name or its key. A malformed name is not reserved. */
[[nodiscard]] dibs_status rule_match_reserved(const reserved_matcher *matcher, dibs_name name,
                                              bool *is_reserved);

#endif
