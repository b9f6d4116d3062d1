/* The table path: a process-wide cache of ICU's results for each code point below U+10000.
 *
 *   code point ──► slot_states[]   EMPTY ──► FILLING ──► SUPPORTED or UNSUPPORTED
 *              └─► entries[]       traits, scripts, signature, key and skeleton fragments
 *
 * 1. An entry is written once, by the thread that set its slot to FILLING, and is read only after
 *    its slot is SUPPORTED.
 * 2. A supported character is unchanged by NFKC and folds the same in any context, so a key is the
 *    concatenation of its characters' fragments. Nearly every letter is supported.
 * 3. Marks other than accents, such as Indic vowel signs, are supported only in a valid name that
 *    is its own key. */
#include <stdatomic.h>
#include <unicode/uchar.h>
#include <unicode/uscript.h>
#include <unicode/ustring.h>

#include "base/compiler.h"
#include "names/unicode.h"

constexpr size_t TABLE_SIZE = 0x10000;
constexpr size_t FRAGMENT_MAX_SIZE = 4;

constexpr unsigned TRAIT_BLOCKS_MAPPING = TRAIT_END;  /* step 3 skips a name that contains it */
constexpr unsigned TRAIT_CONFUSABLE = TRAIT_END << 1; /* step 3 would change it */

/* Script masks: a name is "highly restrictive" exactly if the masks of its characters intersect.
 * UTS #39 allows Latin and Han in each of three East Asian writing systems. */
enum : uint32_t {
    JAPANESE = 1 << 0,
    KOREAN = 1 << 1,
    CHINESE = 1 << 2,
    FIRST_SINGLE_SCRIPT = 1 << 3,
    ANY_SCRIPT = INT32_MAX
};

static const struct {
    UScriptCode script;
    uint32_t mask;
} MIXABLE_SCRIPTS[] = {
    {USCRIPT_COMMON, ANY_SCRIPT},
    {USCRIPT_LATIN, JAPANESE | KOREAN | CHINESE},
    {USCRIPT_HAN, JAPANESE | KOREAN | CHINESE},
    {USCRIPT_HIRAGANA, JAPANESE},
    {USCRIPT_KATAKANA, JAPANESE},
    {USCRIPT_HANGUL, KOREAN},
    {USCRIPT_BOPOMOFO, CHINESE},
};

/* The other scripts that UTS #39 recommends. */
static const UScriptCode SINGLE_SCRIPTS[] = {
    USCRIPT_ARABIC,   USCRIPT_ARMENIAN, USCRIPT_BENGALI, USCRIPT_CYRILLIC, USCRIPT_DEVANAGARI,
    USCRIPT_ETHIOPIC, USCRIPT_GEORGIAN, USCRIPT_GREEK,   USCRIPT_GUJARATI, USCRIPT_GURMUKHI,
    USCRIPT_HEBREW,   USCRIPT_KANNADA,  USCRIPT_KHMER,   USCRIPT_LAO,      USCRIPT_MALAYALAM,
    USCRIPT_MYANMAR,  USCRIPT_ORIYA,    USCRIPT_SINHALA, USCRIPT_TAMIL,    USCRIPT_TELUGU,
    USCRIPT_THAANA,   USCRIPT_THAI,     USCRIPT_TIBETAN,
};

/* The bytes that one character contributes to a key or a skeleton. */
typedef struct {
    char bytes[FRAGMENT_MAX_SIZE];
    uint8_t size;
} utf8_fragment;

typedef struct {
    uint32_t signature;
    uint32_t scripts;
    uint16_t mark_bits; /* bit (c % 16) for each nonspacing mark c of its NFD form */
    uint8_t traits;
    utf8_fragment key;
    utf8_fragment mapped_key; /* replaces `key` if step 3 applies */
    utf8_fragment skeleton;
} table_entry;

typedef enum : uint8_t {
    SLOT_EMPTY = 0,
    SLOT_FILLING, /* by one thread; the others use the ICU path meanwhile */
    SLOT_SUPPORTED,
    SLOT_UNSUPPORTED,
} slot_state;

/* Only the pages of scripts in use are ever touched. */
static _Atomic slot_state slot_states[TABLE_SIZE];
static table_entry entries[TABLE_SIZE];

static uint32_t get_script_mask(UChar c) {
    uint32_t mask = 0;
    for (size_t i = 0; i < COUNT_OF(MIXABLE_SCRIPTS); i++) {
        mask |= uscript_hasScript(c, MIXABLE_SCRIPTS[i].script) ? MIXABLE_SCRIPTS[i].mask : 0;
    }
    for (size_t i = 0; i < COUNT_OF(SINGLE_SCRIPTS); i++) {
        mask |= uscript_hasScript(c, SINGLE_SCRIPTS[i]) ? FIRST_SINGLE_SCRIPT << i : 0;
    }
    return mask;
}

static uint16_t get_mark_bits(const utf16_text *decomposed) {
    unsigned marks = 0;
    for (int32_t i = 0; i < decomposed->size; i++) {
        const UChar unit = decomposed->units[i];
        marks |= u_charType(unit) == U_NON_SPACING_MARK ? 1U << (unit % 16) : 0;
    }
    return (uint16_t)marks;
}

static void fill_ascii_entry(char c, table_entry *entry, UErrorCode *code) {
    entry->traits = (uint8_t)unicode_get_traits(c, code);
    entry->scripts = is_ascii_letter(c) ? JAPANESE | KOREAN | CHINESE : ANY_SCRIPT;
    entry->key = entry->mapped_key = (utf8_fragment){{(char)to_ascii_lower(c)}, 1};
    entry->skeleton.size = (uint8_t)skeleton_map_ascii(c, entry->skeleton.bytes);
}

static bool fill_fragment(utf8_fragment *fragment, const utf16_text *text) {
    fragment->size = (uint8_t)utf16_convert_to_utf8(text, fragment->bytes, FRAGMENT_MAX_SIZE);
    return fragment->size != 0;
}

/* Writes the case-folded `c` to `text`. For a mark, are_marks_valid() checks the context. */
static bool is_context_free(UChar c, bool is_mark, utf16_text *text, UErrorCode *code) {
    const UNormalizer2 *nfkc = unorm2_getNFKCInstance(code);
    text->size = 1;
    text->units[0] = c;
    const bool is_normalized = unorm2_isNormalized(nfkc, text->units, 1, code);
    unicode_fold_case(text, code);
    if (U_FAILURE(*code) || !is_normalized || text->size == 0) {
        return false;
    }
    return is_mark ? !is_accent(c)
                   : unorm2_hasBoundaryBefore(nfkc, c) &&
                         unorm2_hasBoundaryBefore(nfkc, text->units[0]);
}

static bool fill_mapped_key(const utf16_text *folded, table_entry *entry, UErrorCode *code) {
    utf16_text text;
    utf16_copy(&text, folded);
    if (!unicode_map_confusables(&text)) {
        entry->traits |= TRAIT_BLOCKS_MAPPING;
        return true;
    }
    entry->traits |= u_memcmp(text.units, folded->units, text.size) != 0 ? TRAIT_CONFUSABLE : 0;
    unicode_compose(&text, code);
    return fill_fragment(&entry->mapped_key, &text);
}

/* Returns whether the table supports `c`. */
static bool fill_entry(UChar c, table_entry *entry, UErrorCode *code) {
    utf16_text folded;
    entry->traits = (uint8_t)unicode_get_traits(c, code);
    entry->scripts = (entry->traits & TRAIT_DISALLOWED) ? ANY_SCRIPT : get_script_mask(c);
    if (entry->scripts == 0 || !is_context_free(c, entry->traits & TRAIT_MARK, &folded, code) ||
        !fill_mapped_key(&folded, entry, code)) {
        return false;
    }
    entry->mark_bits = get_mark_bits(&folded);
    utf16_text skeleton;
    utf16_copy(&skeleton, &folded);
    skeleton_map_folded(&skeleton, code);
    unicode_compose(&folded, code);
    /* A key that is no longer than its name cannot overflow the buffer. */
    return fill_fragment(&entry->skeleton, &skeleton) && fill_fragment(&entry->key, &folded) &&
           entry->key.size <= (c < 0x800 ? 2 : 3);
}

static NEVER_INLINE bool fill_slot(UChar c) {
    slot_state state = atomic_load(&slot_states[c]);
    if (state != SLOT_EMPTY ||
        !atomic_compare_exchange_strong(&slot_states[c], &state, SLOT_FILLING)) {
        return state == SLOT_SUPPORTED;
    }
    UErrorCode code = U_ZERO_ERROR;
    table_entry *entry = &entries[c];
    if (c < ASCII_END) {
        fill_ascii_entry((char)c, entry, &code);
    }
    const bool is_supported =
        (c < ASCII_END || (!U16_IS_SURROGATE(c) && fill_entry(c, entry, &code))) && U_SUCCESS(code);
    entry->signature =
        compute_signature((string_view){entry->skeleton.bytes, entry->skeleton.size});
    atomic_store(&slot_states[c], is_supported ? SLOT_SUPPORTED : SLOT_UNSUPPORTED);
    return is_supported;
}

static ALWAYS_INLINE unsigned get_payload_bits(char continuation) {
    return (uint8_t)continuation & 0x3FU;
}

/* Decodes the character at `*offset` and advances past it. Returns nullptr if it is malformed or
 * unsupported. */
static ALWAYS_INLINE const table_entry *read_next_entry(dibs_name name, size_t *offset) {
    const char *bytes = name.data + *offset;
    const size_t remaining_size = name.size - *offset;
    unsigned c = (uint8_t)bytes[0];
    if (c < ASCII_END) {
        *offset += 1;
    } else if (c >= 0xC2 && c < 0xE0 && remaining_size >= 2 && is_continuation_byte(bytes[1])) {
        c = (c & 0x1F) << 6 | get_payload_bits(bytes[1]);
        *offset += 2;
    } else if (c >= 0xE0 && c < 0xF0 && remaining_size >= 3 && is_continuation_byte(bytes[1]) &&
               is_continuation_byte(bytes[2])) {
        c = (c & 0x0F) << 12 | get_payload_bits(bytes[1]) << 6 | get_payload_bits(bytes[2]);
        *offset += 3;
        if (c < 0x800) {
            return nullptr;
        }
    } else {
        return nullptr;
    }
    const bool is_cached =
        atomic_load_explicit(&slot_states[c], memory_order_acquire) == SLOT_SUPPORTED;
    return LIKELY(is_cached) || fill_slot((UChar)c) ? &entries[c] : nullptr;
}

static ALWAYS_INLINE size_t append_fragment(char *text, size_t size,
                                            const utf8_fragment *fragment) {
    memcpy(text + size, fragment->bytes, FRAGMENT_MAX_SIZE);
    return size + fragment->size;
}

/* Rewrites the key with step 3 applied, which can double the size of a character. */
static bool write_mapped_key(dibs_name name, char *key_buffer, string_view *key) {
    if (name.size > DIBS_NAME_MAX / 2) {
        return false;
    }
    key->size = 0;
    for (size_t offset = 0; offset < name.size;) {
        const table_entry *entry = read_next_entry(name, &offset);
        if (entry == nullptr) {
            return false;
        }
        key->size = append_fragment(key_buffer, key->size, &entry->mapped_key);
    }
    return true;
}

/* Whether each mark has a base letter, occurs once on it, and is neither reordered nor composed by
 * normalization. */
static NEVER_INLINE bool are_marks_valid(dibs_name name) {
    UChar units[DIBS_NAME_MAX];
    int32_t size = 0;
    unsigned previous_traits = 0;
    unsigned seen_mark_bits = 0;
    for (size_t offset = 0; offset < name.size;) {
        const table_entry *entry = read_next_entry(name, &offset);
        if (entry == nullptr) {
            return false;
        }
        const unsigned mark_mask = -(unsigned)((entry->traits & TRAIT_MARK) != 0);
        const unsigned has_no_base = (previous_traits & (TRAIT_LETTER | TRAIT_MARK)) == 0;
        if (UNLIKELY((mark_mask & (has_no_base | (seen_mark_bits & entry->mark_bits))) != 0)) {
            return false;
        }
        seen_mark_bits = (seen_mark_bits & mark_mask) | entry->mark_bits;
        previous_traits = entry->traits;
        units[size++] = (UChar)(entry - entries);
    }
    UErrorCode code = U_ZERO_ERROR;
    return unorm2_isNormalized(unorm2_getNFCInstance(&code), units, size, &code);
}

/* The properties of the characters read so far. */
typedef struct {
    size_t length;
    unsigned first_traits, last_traits, all_traits;
    unsigned adjacent_traits; /* shared by two adjacent characters */
    unsigned scripts;
} name_summary;

static ALWAYS_INLINE dibs_reason validate_summary(const name_rule *rule, dibs_name name,
                                                  const name_summary *summary) {
    const bool is_ascii = summary->length == name.size;
    if ((summary->all_traits & TRAIT_DISALLOWED) ||
        (rule->settings.rule == DIBS_RULE_ASCII && !is_ascii)) {
        return DIBS_BAD_CHARACTER;
    }
    if ((summary->first_traits | summary->adjacent_traits | summary->last_traits) &
        TRAIT_SEPARATOR) {
        return DIBS_BAD_SEPARATOR;
    }
    if (summary->scripts == 0) {
        return DIBS_MIXED_SCRIPT;
    }
    return validate_direction(summary->first_traits, summary->all_traits);
}

bool table_parse_name(const name_rule *rule, dibs_name name, char *key_buffer,
                      parsed_name *parsed) {
    if (name.size == 0 || name.size > DIBS_NAME_MAX) {
        return false;
    }
    name_summary summary = {.scripts = ANY_SCRIPT};
    size_t size = 0;
    uint32_t signature = 0;
    for (size_t offset = 0; offset < name.size; summary.length++) {
        const table_entry *entry = read_next_entry(name, &offset);
        if (entry == nullptr) {
            return false;
        }
        summary.first_traits = summary.length == 0 ? entry->traits : summary.first_traits;
        summary.adjacent_traits |= summary.last_traits & entry->traits;
        summary.last_traits = entry->traits;
        summary.all_traits |= entry->traits;
        summary.scripts &= entry->scripts;
        signature += entry->signature;
        size = append_fragment(key_buffer, size, &entry->key);
    }
    parsed->key = (string_view){key_buffer, size};
    parsed->signature = signature;
    parsed->reason = get_first_reason(validate_length(rule, summary.length),
                                      validate_summary(rule, name, &summary));
    if (UNLIKELY(summary.all_traits & TRAIT_MARK)) {
        return parsed->reason == DIBS_NO_REASON && string_equals(parsed->key, name) &&
               are_marks_valid(name);
    }
    return (summary.all_traits & (TRAIT_CONFUSABLE | TRAIT_BLOCKS_MAPPING)) != TRAIT_CONFUSABLE ||
           write_mapped_key(name, key_buffer, &parsed->key);
}

bool table_make_skeleton(dibs_name name, char *skeleton, size_t *size) {
    if (name.size == 0 || name.size > DIBS_NAME_MAX) {
        return false;
    }
    size_t skeleton_size = 0;
    for (size_t offset = 0; offset < name.size;) {
        const table_entry *entry = read_next_entry(name, &offset);
        if (entry == nullptr || (entry->traits & TRAIT_MARK)) {
            return false;
        }
        skeleton_size = append_fragment(skeleton, skeleton_size, &entry->skeleton);
    }
    *size = skeleton_size;
    return true;
}
