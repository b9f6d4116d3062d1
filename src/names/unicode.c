#include "names/unicode.h"

#include <stdatomic.h>
#include <unicode/uchar.h>
#include <unicode/uspoof.h>
#include <unicode/ustring.h>
#include <unicode/utf16.h>

#include "base/compiler.h"

/* UTF-16 text */

bool unicode_is_assigned(UChar32 c) {
    UVersionInfo age;
    u_charAge(c, age);
    return age[0] != 0 && (age[0] < 15 || (age[0] == 15 && age[1] == 0));
}

void utf16_convert_from_utf8(utf16_text *text, string_view utf8, UErrorCode *code) {
    text->size = 0;
    u_strFromUTF8WithSub(text->units, COUNT_OF(text->units), &text->size, utf8.data,
                         (int32_t)utf8.size, 0xFFFD, nullptr, code);
}

size_t utf16_convert_to_utf8(const utf16_text *text, char *utf8, size_t capacity) {
    UErrorCode code = U_ZERO_ERROR;
    int32_t size = 0;
    u_strToUTF8(utf8, (int32_t)capacity, &size, text->units, text->size, &code);
    return U_SUCCESS(code) ? (size_t)size : 0;
}

UChar32 utf16_decode_next(const utf16_text *text, int32_t *offset) {
    const UChar unit = text->units[(*offset)++];
    return U16_IS_LEAD(unit) ? U16_GET_SUPPLEMENTARY(unit, text->units[(*offset)++]) : unit;
}

void utf16_copy(utf16_text *destination, const utf16_text *source) {
    destination->size = source->size;
    u_memcpy(destination->units, source->units, source->size);
}

/* Returns the end of the run from `start` in which unicode_is_assigned() equals `is_assigned`. */
static int32_t find_run_end(const utf16_text *text, int32_t start, bool is_assigned) {
    int32_t end = start;
    for (int32_t offset = start; offset < text->size && unicode_is_assigned(utf16_decode_next(
                                                            text, &offset)) == is_assigned;) {
        end = offset;
    }
    return end;
}

void utf16_normalize(utf16_text *text, const UNormalizer2 *normalizer, UErrorCode *code) {
    utf16_text source;
    utf16_copy(&source, text);
    text->size = 0;
    for (int32_t start = 0; start < source.size;) {
        const int32_t assigned_end = find_run_end(&source, start, true);
        const int32_t end = find_run_end(&source, assigned_end, false);
        const int32_t capacity =
            (int32_t)COUNT_OF(text->units) - text->size - (source.size - assigned_end);
        const int32_t normalized_size =
            unorm2_normalize(normalizer, source.units + start, assigned_end - start,
                             text->units + text->size, capacity, code);
        if (U_FAILURE(*code)) {
            return;
        }
        u_memcpy(text->units + text->size + normalized_size, source.units + assigned_end,
                 end - assigned_end);
        text->size += normalized_size + end - assigned_end;
        start = end;
    }
}

/* Keys */

constexpr UChar DOTLESS_I = 0x0131;
constexpr UChar DOT_ABOVE = 0x0307;

/* Derived from Unicode's confusables data (UTS #39). If the two cases of a letter resemble
 * different letters, the upper case decides. Keys depend on it: a change increments RULE_VERSION.
 */
/* clang-format off */
static const uint8_t CONFUSABLES[] = {
    [0x0138] = 'k',
    /* Greek */
    [0x03B1] = 'a', [0x03B2] = 'b', [0x03B3] = 'y', [0x03B5] = 'e', [0x03B6] = 'z', [0x03B7] = 'h',
    [0x03B9] = 'i', [0x03BA] = 'k', [0x03BC] = 'm', [0x03BD] = 'n', [0x03BF] = 'o', [0x03C1] = 'p',
    [0x03C4] = 't', [0x03C5] = 'y', [0x03C7] = 'x',
    /* Cyrillic */
    [0x0430] = 'a', [0x0431] = '6', [0x0432] = 'b', [0x0433] = 'r', [0x0435] = 'e', [0x0437] = '3',
    [0x043A] = 'k', [0x043C] = 'm', [0x043D] = 'h', [0x043E] = 'o', [0x0440] = 'p', [0x0441] = 'c',
    [0x0442] = 't', [0x0443] = 'y', [0x0445] = 'x', [0x044C] = 'b', [0x0455] = 's', [0x0456] = 'i',
    [0x0458] = 'j', [0x04AF] = 'y', [0x04BB] = 'h', [0x04BD] = 'e', [0x04CF] = 'l', [0x04E1] = '3',
    [0x051B] = 'q', [0x051D] = 'w',
    /* Armenian */
    [0x0561] = 'w', [0x0563] = 'q', [0x0566] = 'q', [0x0570] = 'h', [0x0578] = 'n', [0x057C] = 'n',
    [0x057D] = 'u', [0x057F] = 's', [0x0581] = 'g', [0x0584] = 'f', [0x0585] = 'o',
};
/* clang-format on */

void unicode_fold_case(utf16_text *text, UErrorCode *code) {
    utf16_normalize(text, unorm2_getNFKDInstance(code), code);
    utf16_normalize(text, unorm2_getNFKCCasefoldInstance(code), code);
    utf16_normalize(text, unorm2_getNFDInstance(code), code);
    for (int32_t i = 0; i < text->size; i++) {
        if (text->units[i] == DOTLESS_I) {
            text->units[i] = 'i';
        }
    }
}

/* Returns the ASCII character that the case-folded `unit` resembles, or else `unit`. */
static UChar get_confusable(UChar unit) {
    return unit < COUNT_OF(CONFUSABLES) && CONFUSABLES[unit] != 0 ? CONFUSABLES[unit] : unit;
}

bool unicode_map_confusables(utf16_text *text) {
    for (int32_t i = 0; i < text->size; i++) {
        if (get_confusable(text->units[i]) >= ASCII_END && !is_accent(text->units[i])) {
            return false;
        }
    }
    for (int32_t i = 0; i < text->size; i++) {
        text->units[i] = get_confusable(text->units[i]);
    }
    return true;
}

void unicode_compose(utf16_text *text, UErrorCode *code) {
    int32_t output_size = 0;
    bool is_base_dotted = false;
    for (int32_t i = 0; i < text->size; i++) {
        const UChar unit = text->units[i];
        if (!is_accent(unit)) {
            is_base_dotted = unit == 'i' || unit == 'j';
        }
        if (!is_base_dotted || unit != DOT_ABOVE) {
            text->units[output_size++] = unit;
        }
    }
    text->size = output_size;
    utf16_normalize(text, unorm2_getNFCInstance(code), code);
}

size_t unicode_make_key(dibs_name name, char key[static DIBS_NAME_MAX], UErrorCode *code) {
    utf16_text text;
    utf16_convert_from_utf8(&text, name, code);
    unicode_fold_case(&text, code);
    unicode_map_confusables(&text);
    unicode_compose(&text, code);
    return utf16_convert_to_utf8(&text, key, DIBS_NAME_MAX);
}

static size_t normalize_to_nfkc(dibs_name name, utf16_text *text,
                                char spelling[static DIBS_NAME_MAX], UErrorCode *code) {
    utf16_convert_from_utf8(text, name, code);
    utf16_normalize(text, unorm2_getNFKCInstance(code), code);
    return utf16_convert_to_utf8(text, spelling, DIBS_NAME_MAX);
}

size_t unicode_make_spelling(dibs_name name, char spelling[static DIBS_NAME_MAX],
                             UErrorCode *code) {
    utf16_text text;
    return normalize_to_nfkc(name, &text, spelling, code);
}

/* Skeletons */

size_t skeleton_map_ascii(char c, char bytes[static 2]) {
    const char lower_case = (char)to_ascii_lower(c);
    switch (lower_case) {
    case 'm':
        bytes[0] = 'r';
        bytes[1] = 'n';
        return 2;
    case 'i':
    case '1':
        bytes[0] = 'l';
        return 1;
    case '0':
        bytes[0] = 'o';
        return 1;
    default:
        bytes[0] = lower_case;
        return is_separator(c) ? 0 : 1;
    }
}

void skeleton_map_folded(utf16_text *text, UErrorCode *code) {
    utf16_text folded;
    utf16_copy(&folded, text);
    text->size = 0;
    for (int32_t i = 0; i < folded.size && text->size + 2 <= (int32_t)COUNT_OF(text->units); i++) {
        const UChar unit = get_confusable(folded.units[i]);
        if (unit < ASCII_END) {
            char bytes[2];
            const size_t size = skeleton_map_ascii((char)unit, bytes);
            for (size_t j = 0; j < size; j++) {
                text->units[text->size++] = (UChar)bytes[j];
            }
        } else if (!is_accent(unit)) {
            text->units[text->size++] = unit;
        }
    }
    utf16_normalize(text, unorm2_getNFCInstance(code), code);
}

size_t unicode_make_skeleton(dibs_name name, char skeleton[static SKELETON_MAX_SIZE],
                             UErrorCode *code) {
    utf16_text text;
    utf16_convert_from_utf8(&text, name, code);
    unicode_fold_case(&text, code);
    skeleton_map_folded(&text, code);
    return utf16_convert_to_utf8(&text, skeleton, SKELETON_MAX_SIZE);
}

/* Validation */

constexpr int MAX_CONSECUTIVE_ACCENTS = 3;

static unsigned get_ascii_traits(UChar32 c) {
    if (is_ascii_letter(c)) {
        return TRAIT_LETTER | TRAIT_LEFT_TO_RIGHT;
    }
    if (is_separator(c)) {
        return TRAIT_SEPARATOR;
    }
    return is_digit(c) ? 0 : TRAIT_DISALLOWED;
}

static unsigned get_direction_traits(UChar32 letter) {
    switch (u_charDirection(letter)) {
    case U_LEFT_TO_RIGHT:
        return TRAIT_LEFT_TO_RIGHT;
    case U_RIGHT_TO_LEFT:
    case U_RIGHT_TO_LEFT_ARABIC:
        return TRAIT_RIGHT_TO_LEFT;
    default:
        return 0;
    }
}

unsigned unicode_get_traits(UChar32 c, UErrorCode *code) {
    if (c < ASCII_END) {
        return get_ascii_traits(c);
    }
    const USet *recommended = uspoof_getRecommendedSet(code);
    if (U_SUCCESS(*code) && uset_isEmpty(recommended)) {
        *code = U_MEMORY_ALLOCATION_ERROR; /* ICU empties a set if freezing it fails */
    }
    if (U_FAILURE(*code) || !uset_contains(recommended, c) || !unicode_is_assigned(c)) {
        return TRAIT_DISALLOWED;
    }
    if (u_isalpha(c)) {
        return TRAIT_LETTER | get_direction_traits(c);
    }
    return (U_GET_GC_MASK(c) & U_GC_M_MASK) ? TRAIT_MARK : TRAIT_DISALLOWED;
}

/* Created on first use and never freed, like ICU's own data. */
static const USpoofChecker *get_spoof_checker(UErrorCode *code) {
    static _Atomic(USpoofChecker *) shared_checker;
    USpoofChecker *existing = atomic_load(&shared_checker);
    if (existing != nullptr) {
        return existing;
    }
    USpoofChecker *created = uspoof_open(code);
    if (U_FAILURE(*code)) {
        return nullptr;
    }
    uspoof_setRestrictionLevel(created, USPOOF_HIGHLY_RESTRICTIVE);
    uspoof_setChecks(created, USPOOF_RESTRICTION_LEVEL | USPOOF_INVISIBLE, code);
    if (atomic_compare_exchange_strong(&shared_checker, &existing, created)) {
        return created;
    }
    uspoof_close(created);
    return existing;
}

static dibs_reason run_spoof_checks(const utf16_text *text, UErrorCode *code) {
    const int32_t failed_checks =
        uspoof_check2(get_spoof_checker(code), text->units, text->size, nullptr, code);
    if (failed_checks & USPOOF_RESTRICTION_LEVEL) {
        return DIBS_MIXED_SCRIPT;
    }
    return (failed_checks & USPOOF_INVISIBLE) ? DIBS_BAD_MARK : DIBS_NO_REASON;
}

static bool has_too_many_accents(const utf16_text *text, UErrorCode *code) {
    utf16_text decomposed;
    utf16_copy(&decomposed, text);
    utf16_normalize(&decomposed, unorm2_getNFDInstance(code), code);
    int accent_count = 0;
    for (int32_t i = 0; i < decomposed.size && accent_count <= MAX_CONSECUTIVE_ACCENTS; i++) {
        accent_count = is_accent(decomposed.units[i]) ? accent_count + 1 : 0;
    }
    return accent_count > MAX_CONSECUTIVE_ACCENTS;
}

/* `text` is in NFKC and has a valid length. */
static dibs_reason validate_characters(const utf16_text *text, UErrorCode *code) {
    unsigned first_traits = 0;
    unsigned all_traits = 0;
    unsigned previous_traits = TRAIT_SEPARATOR;
    bool has_misplaced_separator = false;
    bool has_misplaced_mark = false;
    for (int32_t offset = 0; offset < text->size;) {
        const bool is_first = offset == 0;
        const unsigned traits = unicode_get_traits(utf16_decode_next(text, &offset), code);
        first_traits = is_first ? traits : first_traits;
        has_misplaced_separator |= (traits & previous_traits & TRAIT_SEPARATOR) != 0;
        has_misplaced_mark |=
            (traits & TRAIT_MARK) && !(previous_traits & (TRAIT_LETTER | TRAIT_MARK));
        all_traits |= traits;
        previous_traits = traits;
    }
    if (all_traits & TRAIT_DISALLOWED) {
        return DIBS_BAD_CHARACTER;
    }
    if (has_misplaced_separator || (previous_traits & TRAIT_SEPARATOR)) {
        return DIBS_BAD_SEPARATOR;
    }
    if (has_misplaced_mark || has_too_many_accents(text, code)) {
        return DIBS_BAD_MARK;
    }
    return get_first_reason(run_spoof_checks(text, code),
                            validate_direction(first_traits, all_traits));
}

static dibs_reason validate_name(const name_rule *rule, dibs_name name, UErrorCode *code) {
    utf16_text text;
    char spelling[DIBS_NAME_MAX];
    if (normalize_to_nfkc(name, &text, spelling, code) == 0 && name.size != 0) {
        return DIBS_TOO_LONG;
    }
    const dibs_reason length_reason =
        validate_length(rule, (size_t)u_countChar32(text.units, text.size));
    if (length_reason != DIBS_NO_REASON) {
        return length_reason;
    }
    if (rule->settings.rule == DIBS_RULE_ASCII && !is_ascii_text(name)) {
        return DIBS_BAD_CHARACTER;
    }
    return validate_characters(&text, code);
}

void unicode_parse_name(const name_rule *rule, dibs_name name, char *key_buffer,
                        parsed_name *parsed, UErrorCode *code) {
    parsed->key = (string_view){key_buffer, unicode_make_key(name, key_buffer, code)};
    /* Folding can grow the key of an otherwise valid name past DIBS_NAME_MAX. */
    parsed->reason = get_first_reason(validate_name(rule, name, code),
                                      parsed->key.size == 0 ? DIBS_TOO_LONG : DIBS_NO_REASON);
}
