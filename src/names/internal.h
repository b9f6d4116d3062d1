/* The types and character classes that the parsing paths share, and the table and email paths. */
#ifndef NAMES_INTERNAL_H
#define NAMES_INTERNAL_H

#include <dibs/rule.h>

#include <unicode/uidna.h>

#include "base/random.h"
#include "base/string_view.h"

constexpr int ASCII_END = 0x80;
constexpr size_t EMAIL_MAX_SIZE = 254;
constexpr size_t EMAIL_MAX_LOCAL_SIZE = 64;

typedef struct name_rule {
    dibs_settings settings;
    UIDNA *idna;                        /* only under the email rule */
    uint32_t signatures[UINT8_MAX + 1]; /* of each ASCII character's skeleton */
} name_rule;

/* The results that a caller needs. A path may skip the others. */
typedef enum : uint8_t {
    NEED_PATH,
    NEED_KEY,
    NEED_KEY_AND_REASON,
} parse_level;

typedef struct {
    string_view key; /* in the key buffer, or the name itself; of size 0 if there is none */
    dibs_reason reason;
    uint32_t signature; /* of the skeleton; only the ASCII and table paths set it */
} parsed_name;

/* Characters and text */

static inline bool is_separator(UChar32 c) {
    return c == '.' || c == '_' || c == '-';
}

static inline bool is_digit(UChar32 c) {
    return c >= '0' && c <= '9';
}

static inline UChar32 to_ascii_lower(UChar32 c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static inline bool is_ascii_letter(UChar32 c) {
    return to_ascii_lower(c) >= 'a' && to_ascii_lower(c) <= 'z';
}

static inline bool is_alphanumeric(UChar32 c) {
    return is_ascii_letter(c) || is_digit(c);
}

static inline bool is_accent(UChar32 c) {
    return c >= 0x0300 && c <= 0x036F;
}

static inline bool is_continuation_byte(char byte) {
    return ((uint8_t)byte & 0xC0) == 0x80;
}

static inline bool is_ascii_text(string_view text) {
    uint8_t bits = 0;
    for (size_t i = 0; i < text.size; i++) {
        bits |= (uint8_t)text.data[i];
    }
    return bits < ASCII_END;
}

/* `text` is valid UTF-8. */
static inline size_t count_code_points(string_view text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) {
        count += !is_continuation_byte(text.data[i]);
    }
    return count;
}

/* An additive hash: the signature of a name's skeleton is the sum of those of its characters, so
 * the fast paths compute it without writing the skeleton. NUL hashes to 0, so padding may be
 * included. */
static inline uint32_t compute_signature(string_view skeleton) {
    uint32_t sum = 0;
    for (size_t i = 0; i < skeleton.size; i++) {
        sum += (uint32_t)random_mix((uint8_t)skeleton.data[i]);
    }
    return sum;
}

/* Rules and results */

/* True for the unicode and ascii rules, which have the same keys. */
static inline bool has_unicode_keys(const name_rule *rule) {
    return rule->settings.rule == DIBS_RULE_UNICODE || rule->settings.rule == DIBS_RULE_ASCII;
}

static inline dibs_reason validate_length(const name_rule *rule, size_t code_point_count) {
    if (code_point_count < rule->settings.min_length) {
        return DIBS_TOO_SHORT;
    }
    return code_point_count > rule->settings.max_length ? DIBS_TOO_LONG : DIBS_NO_REASON;
}

static inline dibs_reason get_first_reason(dibs_reason first, dibs_reason second) {
    return first != DIBS_NO_REASON ? first : second;
}

/* ICU's data is linked in and the buffers fit any name, so only an allocation can fail. */
static inline dibs_status convert_icu_status(UErrorCode code) {
    return U_FAILURE(code) ? DIBS_NO_MEMORY : DIBS_OK;
}

/* The paths. `key_buffer` has NAME_BUFFER_SIZE bytes, and `skeleton` has FORM_BUFFER_SIZE. */

/* These return false if `name` is empty, exceeds DIBS_NAME_MAX, or needs the ICU path. */
[[nodiscard]] bool table_parse_name(const name_rule *rule, dibs_name name, char *key_buffer,
                                    parsed_name *parsed);
[[nodiscard]] bool table_make_skeleton(dibs_name name, char *skeleton, size_t *size);

UIDNA *email_open_idna(UErrorCode *code);

/* Takes 1 to DIBS_NAME_MAX bytes of valid UTF-8. An invalid address still has a key, its text with
 * ASCII in lower case, so that an import loses no user. */
void email_parse_name(const name_rule *rule, dibs_name name, char *key_buffer, parsed_name *parsed,
                      UErrorCode *code);

#endif
