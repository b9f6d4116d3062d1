/* The email rule: RFC 5322 dot-atoms before the `@`, and a UTS #46 domain after it. */
#include "base/compiler.h"
#include "names/unicode.h"

constexpr size_t LABEL_MAX_SIZE = 63;
constexpr UChar CAPITAL_SHARP_S = 0x1E9E;

UIDNA *email_open_idna(UErrorCode *code) {
    /* Without the STD3 rules, so that a pattern's `*` passes; is_label() applies them. */
    return uidna_openUTS46(UIDNA_NONTRANSITIONAL_TO_ASCII | UIDNA_CHECK_BIDI | UIDNA_CHECK_CONTEXTJ,
                           code);
}

static bool is_atom(string_view atom) {
    static const char SYMBOLS[] = "!#$%&'*+-/=?^_`{|}~"; /* RFC 5322 */
    for (size_t i = 0; i < atom.size; i++) {
        if (!is_alphanumeric(atom.data[i]) && !memchr(SYMBOLS, atom.data[i], sizeof SYMBOLS - 1)) {
            return false;
        }
    }
    return true;
}

static bool is_label(string_view label) {
    for (size_t i = 0; i < label.size; i++) {
        const bool is_interior = i != 0 && i != label.size - 1;
        if (!is_alphanumeric(label.data[i]) && !(is_interior && label.data[i] == '-')) {
            return false;
        }
    }
    return label.size <= LABEL_MAX_SIZE;
}

/* Whether `text` consists of valid, non-empty parts separated by dots. */
static bool is_dot_separated(string_view text, bool (*is_valid_part)(string_view)) {
    size_t start = 0;
    for (size_t end = 0; end <= text.size; end++) {
        if (end == text.size || text.data[end] == '.') {
            if (end == start || !is_valid_part((string_view){text.data + start, end - start})) {
                return false;
            }
            start = end + 1;
        }
    }
    return true;
}

/* Whether UTS #46 for Unicode 15.0 rejects `c`, although later versions may accept it. */
static bool is_disallowed_in_unicode_15(UChar32 c) {
    static const UChar32 RANGES[][2] = {
        {0x04C0, 0x04C0},   {0x10A0, 0x10C5},   {0x115F, 0x1160},   {0x17B4, 0x17B5},
        {0x1806, 0x1806},   {0x180E, 0x180E},   {0x2061, 0x2063},   {0x206A, 0x206F},
        {0x2132, 0x2132},   {0x2183, 0x2183},   {0x3164, 0x3164},   {0xFFA0, 0xFFA0},
        {0x1D173, 0x1D17A}, {0x2F868, 0x2F868}, {0x2F874, 0x2F874}, {0x2F91F, 0x2F91F},
        {0x2F95F, 0x2F95F}, {0x2F9BF, 0x2F9BF},
    };
    for (size_t i = 0; i < COUNT_OF(RANGES); i++) {
        if (c >= RANGES[i][0] && c <= RANGES[i][1]) {
            return true;
        }
    }
    return !unicode_is_assigned(c);
}

/* Applies UTS #46 as of Unicode 15.0, which maps U+1E9E to "ss"; later versions map it to U+00DF.
 */
static bool pin_unicode_version(const utf16_text *domain, utf16_text *pinned) {
    for (int32_t offset = 0; offset < domain->size;) {
        if (is_disallowed_in_unicode_15(utf16_decode_next(domain, &offset))) {
            return false;
        }
    }
    pinned->size = 0;
    for (int32_t i = 0; i < domain->size; i++) {
        const bool is_sharp_s = domain->units[i] == CAPITAL_SHARP_S;
        pinned->units[pinned->size++] = is_sharp_s ? 's' : domain->units[i];
        if (is_sharp_s) {
            pinned->units[pinned->size++] = 's';
        }
    }
    return true;
}

/* Returns false if UTS #46 rejects `domain`. */
static bool convert_domain_to_ascii(const name_rule *rule, string_view domain, utf16_text *ascii,
                                    UErrorCode *code) {
    utf16_text pinned;
    utf16_convert_from_utf8(ascii, domain, code);
    if (!pin_unicode_version(ascii, &pinned)) {
        return false;
    }
    UIDNAInfo info = UIDNA_INFO_INITIALIZER;
    ascii->size = uidna_nameToASCII(rule->idna, pinned.units, pinned.size, ascii->units,
                                    COUNT_OF(ascii->units), &info, code);
    if (*code == U_BUFFER_OVERFLOW_ERROR || *code == U_INPUT_TOO_LONG_ERROR) {
        *code = U_ZERO_ERROR;
        return false;
    }
    /* Hosts such as r3--a.example exist. */
    return U_SUCCESS(*code) && (info.errors & ~(uint32_t)UIDNA_ERROR_HYPHEN_3_4) == 0;
}

static dibs_reason validate_address(string_view local_part, string_view domain) {
    if (local_part.size > EMAIL_MAX_LOCAL_SIZE ||
        local_part.size + 1 + domain.size > EMAIL_MAX_SIZE) {
        return DIBS_TOO_LONG;
    }
    return is_dot_separated(local_part, is_atom) && is_dot_separated(domain, is_label)
               ? DIBS_NO_REASON
               : DIBS_BAD_ADDRESS;
}

void email_parse_name(const name_rule *rule, dibs_name name, char *key_buffer, parsed_name *parsed,
                      UErrorCode *code) {
    for (size_t i = 0; i < name.size; i++) {
        key_buffer[i] = (char)to_ascii_lower(name.data[i]);
    }
    const dibs_reason length_reason =
        name.size > EMAIL_MAX_SIZE ? DIBS_TOO_LONG : validate_length(rule, count_code_points(name));
    parsed->key = (string_view){key_buffer, name.size};
    parsed->reason = get_first_reason(length_reason, DIBS_BAD_ADDRESS);
    char *at_sign = memrchr(key_buffer, '@', name.size);
    if (at_sign == nullptr) {
        return;
    }
    const string_view local_part = {key_buffer, (size_t)(at_sign - key_buffer)};
    string_view domain = {at_sign + 1, name.size - local_part.size - 1};
    if (!is_ascii_text(domain) || memmem(domain.data, domain.size, "xn--", 4) != nullptr) {
        utf16_text ascii;
        if (!convert_domain_to_ascii(rule, domain, &ascii, code)) {
            return;
        }
        domain.size =
            utf16_convert_to_utf8(&ascii, at_sign + 1, DIBS_NAME_MAX - local_part.size - 1);
        parsed->key.size = domain.size == 0 ? 0 : local_part.size + 1 + domain.size;
    }
    parsed->reason = get_first_reason(length_reason, parsed->key.size == 0
                                                         ? DIBS_TOO_LONG
                                                         : validate_address(local_part, domain));
}
