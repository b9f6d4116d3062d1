/* The ICU path: the reference implementation of the unicode and ascii rules, which the fast paths
 * must agree with. Names are valid UTF-8 of at most DIBS_NAME_MAX bytes. As in ICU, a function that
 * takes `code` does nothing once `code` holds a failure. */
#ifndef NAMES_UNICODE_H
#define NAMES_UNICODE_H

#include <unicode/unorm2.h>

#include "names/internal.h"

/* UTF-16 text */

/* Holds any normal form of a name: in the worst case, the 3 bytes of U+FDFA become 18 units. */
typedef struct {
    int32_t size;
    UChar units[DIBS_NAME_MAX * 8];
} utf16_text;

/* Whether Unicode 15.0 assigns `c`. Keys leave other code points unchanged, so that they do not
 * depend on the version of ICU. */
bool unicode_is_assigned(UChar32 c);

/* Takes at most DIBS_NAME_MAX bytes. Malformed sequences become U+FFFD. */
void utf16_convert_from_utf8(utf16_text *text, string_view utf8, UErrorCode *code);

/* Returns the number of bytes written, or 0 if they exceed `capacity`. */
size_t utf16_convert_to_utf8(const utf16_text *text, char *utf8, size_t capacity);

UChar32 utf16_decode_next(const utf16_text *text, int32_t *offset);
void utf16_copy(utf16_text *destination, const utf16_text *source);

/* Normalizes only the code points for which unicode_is_assigned(). */
void utf16_normalize(utf16_text *text, const UNormalizer2 *normalizer, UErrorCode *code);

/* Keys. docs/names.md numbers the steps. */

/* Steps 1 and 2: removes case and compatibility forms, and decomposes. */
void unicode_fold_case(utf16_text *text, UErrorCode *code);

/* Step 3: replaces confusables if that leaves only ASCII and accents. Returns whether it does. */
bool unicode_map_confusables(utf16_text *text);

/* Steps 4 and 5: drops the dot above `i` and `j`, and composes. */
void unicode_compose(utf16_text *text, UErrorCode *code);

/* These return the size written, or 0 if the result is empty or exceeds DIBS_NAME_MAX. */
size_t unicode_make_key(dibs_name name, char key[static DIBS_NAME_MAX], UErrorCode *code);
size_t unicode_make_spelling(dibs_name name, char spelling[static DIBS_NAME_MAX], UErrorCode *code);

/* Skeletons, which the manual calls loose keys. A skeleton is the key with every confusable
 * replaced, without accents or separators, and with `i` and `1` as `l`, `0` as `o`, `m` as `rn`.
 *
 * Confusables are replaced even if the key keeps its script. So the skeleton of a name contains
 * that of each substring, and adding a letter that is not confusable does not evade a pattern. */

constexpr size_t SKELETON_MAX_SIZE = 2 * DIBS_NAME_MAX;

/* Writes the 0 to 2 bytes of an ASCII character's skeleton, and returns their count. */
size_t skeleton_map_ascii(char c, char bytes[static 2]);

/* Converts the result of unicode_fold_case() to a skeleton. */
void skeleton_map_folded(utf16_text *text, UErrorCode *code);

size_t unicode_make_skeleton(dibs_name name, char skeleton[static SKELETON_MAX_SIZE],
                             UErrorCode *code);

/* Validation */

/* The properties of a character. Those of a name are the union of its characters'. */
enum : unsigned {
    TRAIT_DISALLOWED = 1 << 0,
    TRAIT_SEPARATOR = 1 << 1,
    TRAIT_MARK = 1 << 2,
    TRAIT_LETTER = 1 << 3,
    TRAIT_LEFT_TO_RIGHT = 1 << 4, /* only letters have a direction */
    TRAIT_RIGHT_TO_LEFT = 1 << 5,
    TRAIT_END = 1 << 6
};

/* Does not call ICU for an ASCII character. */
unsigned unicode_get_traits(UChar32 c, UErrorCode *code);

static inline dibs_reason validate_direction(unsigned first_traits, unsigned all_traits) {
    const bool is_invalid =
        (all_traits & TRAIT_RIGHT_TO_LEFT) &&
        (!(first_traits & TRAIT_RIGHT_TO_LEFT) || (all_traits & TRAIT_LEFT_TO_RIGHT));
    return is_invalid ? DIBS_BAD_DIRECTION : DIBS_NO_REASON;
}

void unicode_parse_name(const name_rule *rule, dibs_name name, char *key_buffer,
                        parsed_name *parsed, UErrorCode *code);

#endif
