#include "names/candidates.h"

#include "base/compiler.h"
#include "names/unicode.h"

/* Sanitizing an invalid name */

constexpr UChar REPLACEMENT_CHARACTER = 0xFFFD;

/* Builds a valid name one character at a time. The rule validates each step, so none of its logic
 * is duplicated here. */
typedef struct {
    name_rule lenient_rule; /* with no minimum length */
    char *text;
    size_t size;
    char pending_separator; /* inserted before the next character, or NUL */
    bool is_full;
    dibs_status status;
} name_sanitizer;

static bool try_append(name_sanitizer *sanitizer, const utf16_text *suffix) {
    size_t size = sanitizer->size;
    if (size != 0 && sanitizer->pending_separator != '\0') {
        sanitizer->text[size++] = sanitizer->pending_separator;
    }
    const size_t suffix_size =
        utf16_convert_to_utf8(suffix, sanitizer->text + size, NAME_BUFFER_SIZE - size);
    dibs_reason reason = DIBS_NO_REASON;
    sanitizer->status = rule_validate_name(
        &sanitizer->lenient_rule, (string_view){sanitizer->text, size + suffix_size}, &reason);
    sanitizer->is_full |= reason == DIBS_TOO_LONG;
    if (sanitizer->status != DIBS_OK || suffix_size == 0 || reason != DIBS_NO_REASON) {
        return false;
    }
    sanitizer->size = size + suffix_size;
    sanitizer->pending_separator = '\0';
    return true;
}

/* Reduces a character to its ASCII base letters: U+00E9 to `e`, U+00DF to `ss`. */
static void strip_to_ascii(utf16_text *text, UErrorCode *code) {
    static const UChar STROKED_LETTERS[][2] = {
        {0x00F0, 'd'}, {0x00F8, 'o'}, {0x0111, 'd'}, {0x0142, 'l'}};
    unicode_fold_case(text, code);
    int32_t output_size = 0;
    for (int32_t i = 0; i < text->size; i++) {
        UChar unit = text->units[i];
        for (size_t j = 0; j < COUNT_OF(STROKED_LETTERS); j++) {
            unit = unit == STROKED_LETTERS[j][0] ? STROKED_LETTERS[j][1] : unit;
        }
        if (is_alphanumeric(unit)) {
            text->units[output_size++] = unit;
        }
    }
    text->size = output_size;
}

static void append_character(name_sanitizer *sanitizer, const UChar *units, int32_t size,
                             UErrorCode *code) {
    utf16_text character;
    character.size = size;
    memcpy(character.units, units, (size_t)size * sizeof *units);
    if (units[0] == REPLACEMENT_CHARACTER || try_append(sanitizer, &character)) {
        return;
    }
    if (is_separator(units[0]) || units[0] == ' ') {
        sanitizer->pending_separator = (char)(units[0] == ' ' ? '_' : units[0]);
    } else if (units[0] >= ASCII_END && sanitizer->status == DIBS_OK) {
        strip_to_ascii(&character, code);
        try_append(sanitizer, &character);
    }
}

/* Writes the characters of `name` that `rule` allows, in order. The result is empty, or valid
 * except for its minimum length. Not for the email rule. */
static dibs_status sanitize_name(const name_rule *rule, dibs_name name,
                                 char output[static NAME_BUFFER_SIZE], size_t *size) {
    name_sanitizer sanitizer = {.lenient_rule = *rule, .text = output};
    sanitizer.lenient_rule.settings.min_length = 1;

    /* Try the key first, which has no confusable or invisible characters. */
    dibs_reason reason = DIBS_NO_REASON;
    sanitizer.status = rule_make_key(rule, name, output, size);
    if (sanitizer.status == DIBS_OK) {
        sanitizer.status =
            rule_validate_name(&sanitizer.lenient_rule, (string_view){output, *size}, &reason);
    }
    if (sanitizer.status != DIBS_OK || reason == DIBS_NO_REASON) {
        return sanitizer.status;
    }

    UErrorCode code = U_ZERO_ERROR;
    utf16_text text;
    utf16_convert_from_utf8(&text, (string_view){name.data, size_min(name.size, DIBS_NAME_MAX)},
                            &code);
    if (has_unicode_keys(rule)) {
        utf16_normalize(&text, unorm2_getNFKCInstance(&code), &code);
    }
    for (int32_t offset = 0;
         offset < text.size && !sanitizer.is_full && sanitizer.status == DIBS_OK;) {
        const int32_t start = offset;
        /* If the input is an email address, use only its local part. */
        if (utf16_decode_next(&text, &offset) == '@' && sanitizer.size != 0 &&
            has_unicode_keys(rule)) {
            break;
        }
        append_character(&sanitizer, text.units + start, offset - start, &code);
    }
    *size = sanitizer.size;
    return sanitizer.status != DIBS_OK ? sanitizer.status : convert_icu_status(code);
}

/* Generating variants */

constexpr size_t INITIAL_DIGIT_COUNT = 2;
constexpr size_t MAX_DIGIT_COUNT = 9;

/* Excludes words such as "real" and "official", which would impersonate the owner of the name. */
static const char *const PREFIXES[] = {"the", "its", "hey", "iam", "just", "hello", "meet"};
static const char *const SUFFIXES[] = {"here", "online", "now", "too", "writes", "makes", "world"};
static const char *const SEPARATORS[] = {"_", ".", "-"};

/* Which part is truncated if a candidate is too long. */
typedef enum : uint8_t {
    TRUNCATE_FIRST,
    TRUNCATE_LAST
} truncation_side;

typedef struct {
    string_view parts[3];
    truncation_side truncation;
    char number[DIBS_NAME_MAX];
} candidate_parts;

/* Returns false if the strategy does not apply to the stem. */
typedef bool (*variant_strategy)(candidate_stream *stream, candidate_parts *out);

static string_view pick_word(candidate_stream *stream, const char *const *words, size_t count) {
    return string_wrap(words[random_next_below(&stream->random_state, count)]);
}

static string_view pick_separator(candidate_stream *stream) {
    return pick_word(stream, SEPARATORS, COUNT_OF(SEPARATORS));
}

static bool set_parts(candidate_parts *out, string_view left, string_view separator,
                      string_view right, truncation_side truncation) {
    out->parts[0] = left;
    out->parts[1] = separator;
    out->parts[2] = right;
    out->truncation = truncation;
    return true;
}

/* Returns the longest prefix within both limits that does not end in a separator. */
static string_view truncate_text(string_view text, size_t max_length, size_t max_size) {
    size_t end = 0;
    for (size_t offset = 1; offset <= size_min(text.size, max_size) && max_length > 0; offset++) {
        if (offset == text.size || !is_continuation_byte(text.data[offset])) {
            max_length--;
            end = is_separator(text.data[offset - 1]) ? end : offset;
        }
    }
    return (string_view){text.data, end};
}

/* The number is long enough to reach the minimum length, and leaves space for part of the stem. */
static bool add_number(candidate_stream *stream, string_view separator, candidate_parts *out) {
    const size_t length = count_code_points(stream->stem) + separator.size;
    const size_t min_digits = stream->min_length - size_min(stream->min_length, length);
    const size_t preferred_digits =
        stream->digit_count - (random_next_below(&stream->random_state, 4) == 0);
    const size_t max_digits = stream->max_length - size_min(stream->max_length, 1 + separator.size);
    const size_t digit_count = size_min(size_max(preferred_digits, min_digits), max_digits);
    for (size_t i = 0; i < digit_count; i++) {
        const uint64_t min_digit = i == 0;
        out->number[i] =
            (char)('0' + min_digit + random_next_below(&stream->random_state, 10 - min_digit));
    }
    return digit_count != 0 && set_parts(out, stream->stem, separator,
                                         (string_view){out->number, digit_count}, TRUNCATE_FIRST);
}

/* marta_42 */
static bool add_separated_number(candidate_stream *stream, candidate_parts *out) {
    return add_number(stream, pick_separator(stream), out);
}

/* marta42, but not marta199042 */
static bool add_adjacent_number(candidate_stream *stream, candidate_parts *out) {
    return (is_digit(stream->stem.data[stream->stem.size - 1]) &&
            add_separated_number(stream, out)) ||
           add_number(stream, string_wrap(""), out);
}

/* hey.marta */
static bool add_prefix(candidate_stream *stream, candidate_parts *out) {
    const string_view word = pick_word(stream, PREFIXES, COUNT_OF(PREFIXES));
    return stream->is_latin &&
           set_parts(out, word, pick_separator(stream), stream->stem, TRUNCATE_LAST);
}

/* marta_writes */
static bool add_suffix(candidate_stream *stream, candidate_parts *out) {
    const string_view word = pick_word(stream, SUFFIXES, COUNT_OF(SUFFIXES));
    return stream->is_latin &&
           set_parts(out, stream->stem, pick_separator(stream), word, TRUNCATE_FIRST);
}

/* From ana.ruiz: ana_ruiz, anaruiz, ruiz.ana, a.ruiz or ana.r */
static bool rearrange_words(candidate_stream *stream, candidate_parts *out) {
    const string_view stem = stream->stem;
    size_t offset = 1;
    while (offset + 1 < stem.size && !is_separator(stem.data[offset])) {
        offset++;
    }
    if (offset + 1 >= stem.size) {
        return false;
    }
    const string_view first = {stem.data, offset};
    const string_view separator = {stem.data + offset, 1};
    const string_view last = {stem.data + offset + 1, stem.size - offset - 1};
    switch (random_next_below(&stream->random_state, 5)) {
    case 0:
        return set_parts(out, first, string_wrap(stem.data[offset] == '_' ? "." : "_"), last,
                         TRUNCATE_LAST);
    case 1:
        return set_parts(out, first, string_wrap(""), last, TRUNCATE_LAST);
    case 2:
        return set_parts(out, last, separator, first, TRUNCATE_LAST);
    case 3:
        return set_parts(out, truncate_text(first, 1, first.size), separator, last, TRUNCATE_LAST);
    default:
        return set_parts(out, first, separator, truncate_text(last, 1, last.size), TRUNCATE_LAST);
    }
}

/* Returns the size written, or 0 if less than half of the truncatable part would remain. */
static size_t join_parts(const candidate_stream *stream, candidate_parts *candidate, char *name) {
    const size_t truncatable_index = candidate->truncation == TRUNCATE_LAST ? 2 : 0;
    size_t length = stream->max_length;
    size_t size = stream->max_size;
    for (size_t i = 0; i < COUNT_OF(candidate->parts); i++) {
        if (i != truncatable_index) {
            length -= size_min(length, count_code_points(candidate->parts[i]));
            size -= size_min(size, candidate->parts[i].size);
        }
    }
    string_view *part = &candidate->parts[truncatable_index];
    const size_t original_size = part->size;
    if (original_size > size_min(length, size)) {
        *part = truncate_text(*part, length, size);
    }
    if (2 * part->size < original_size) {
        return 0;
    }
    char *end = name;
    for (size_t i = 0; i < COUNT_OF(candidate->parts); i++) {
        end = mempcpy(end, candidate->parts[i].data, candidate->parts[i].size);
    }
    return (size_t)(end - name);
}

static size_t write_variant(candidate_stream *stream, char *name) {
    static const variant_strategy STRATEGIES[] = {rearrange_words,      add_adjacent_number,
                                                  add_prefix,           rearrange_words,
                                                  add_separated_number, add_suffix};
    for (size_t attempt = 0; attempt < COUNT_OF(STRATEGIES); attempt++) {
        candidate_parts candidate;
        const bool is_applicable =
            STRATEGIES[stream->strategy_index++ % COUNT_OF(STRATEGIES)](stream, &candidate);
        const size_t size = is_applicable ? join_parts(stream, &candidate, name) : 0;
        if (size != 0) {
            return size;
        }
    }
    stream->digit_count = INITIAL_DIGIT_COUNT; /* longer numbers do not fit */
    return 0;
}

size_t candidates_write_next(candidate_stream *stream, char name[static DIBS_NAME_MAX]) {
    size_t size = stream->is_stem_pending ? 0 : write_variant(stream, name);
    stream->is_stem_pending = false;
    if (size == 0) {
        size = stream->stem.size;
        memcpy(name, stream->stem.data, size);
    }
    memcpy(name + size, stream->domain.data, stream->domain.size);
    return size + stream->domain.size;
}

void candidates_add_digit(candidate_stream *stream) {
    stream->digit_count = size_min(stream->digit_count + 1, MAX_DIGIT_COUNT);
}

/* Whether English words may be added: all of `text` is below U+0300 or in Latin Extended
 * Additional. */
static bool is_latin_text(string_view text) {
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t lead_byte = (uint8_t)text.data[i];
        if (lead_byte >= 0xCC &&
            !(lead_byte == 0xE1 && ((uint8_t)text.data[i + 1] & 0xFC) == 0xB8)) {
            return false;
        }
    }
    return true;
}

/* Only the local part of an address varies. */
static void split_address(candidate_stream *stream) {
    const char *at_sign = memrchr(stream->stem.data, '@', stream->stem.size);
    const size_t local_size = (size_t)(at_sign - stream->stem.data);
    stream->domain = (string_view){at_sign, stream->stem.size - local_size};
    stream->stem.size = local_size;
    const size_t length = count_code_points(stream->domain);
    stream->min_length -= size_min(stream->min_length, length);
    stream->max_length -= length;
    stream->max_size = size_min(EMAIL_MAX_LOCAL_SIZE, EMAIL_MAX_SIZE - stream->domain.size);
}

dibs_status candidates_start(candidate_stream *stream, const name_rule *rule,
                             dibs_name requested_name, uint64_t seed) {
    *stream = (candidate_stream){
        .stem = {stream->origin, 0},
        .domain = string_wrap(""),
        .min_length = rule->settings.min_length,
        .max_length = rule->settings.max_length,
        .max_size = DIBS_NAME_MAX,
        .digit_count = INITIAL_DIGIT_COUNT,
        .random_state = seed,
    };
    const bool is_address = rule->settings.rule == DIBS_RULE_EMAIL;
    dibs_reason reason = DIBS_NO_REASON;
    dibs_status status = rule_validate_name(rule, requested_name, &reason);
    if (status == DIBS_OK && reason == DIBS_NO_REASON) {
        status = rule_make_spelling(rule, requested_name, stream->origin, &stream->stem.size);
        if (is_address) {
            split_address(stream);
        }
    } else if (status == DIBS_OK && !is_address) {
        stream->is_stem_pending = true;
        status = sanitize_name(rule, requested_name, stream->origin, &stream->stem.size);
    }
    stream->is_latin = is_latin_text(stream->stem);
    return status;
}
