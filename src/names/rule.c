/* Every name enters through parse_name(), which selects one path:
 *
 *   unicode and ascii rules   ascii.h, else table.c, else unicode.c; with identical results
 *   email rule                email.c
 *   exact rule                the name is its own key */
#include "names/rule.h"

#include "base/error.h"
#include "base/utf8.h"
#include "names/ascii.h"
#include "names/matcher.h"
#include "names/unicode.h"

static_assert(NAME_BUFFER_SIZE >= DIBS_NAME_MAX + ASCII_BLOCK_SIZE);
static_assert(FORM_BUFFER_SIZE >= SKELETON_MAX_SIZE + MATCHER_PADDING);

/* Settings */

constexpr int64_t DEFAULT_COOLDOWN_MS = INT64_C(30) * 24 * 60 * 60 * 1000;

static const struct {
    unsigned default_min, default_max, limit;
} RULE_LENGTHS[] = {
    [DIBS_RULE_UNICODE] = {2, 32, DIBS_NAME_MAX},
    [DIBS_RULE_ASCII] = {2, 32, DIBS_NAME_MAX},
    [DIBS_RULE_EMAIL] = {1, EMAIL_MAX_SIZE, EMAIL_MAX_SIZE},
    [DIBS_RULE_EXACT] = {1, DIBS_NAME_MAX, DIBS_NAME_MAX},
};

static dibs_status validate_settings(const dibs_settings *settings, dibs_error *error) {
    const unsigned limit = RULE_LENGTHS[settings->rule].limit;
    if (settings->max_length > limit) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "the maximum length is %u, but the %s rule allows %u at most",
                    settings->max_length, dibs_rule_text(settings->rule), limit);
    }
    if (settings->min_length > settings->max_length) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the minimum length, %u, is above the maximum, %u",
                    settings->min_length, settings->max_length);
    }
    if (settings->cooldown_ms < DIBS_NO_COOLDOWN) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the cool-down is negative");
    }
    return DIBS_OK;
}

dibs_status rule_complete_settings(dibs_settings *settings, dibs_error *error) {
    RETURN_IF_ERROR(REQUIRE_KNOWN_FIELDS(settings, error));
    if (dibs_rule_text(settings->rule) == nullptr) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "there is no rule number %d", (int)settings->rule);
    }
    if (settings->max_length == 0) {
        settings->max_length = RULE_LENGTHS[settings->rule].default_max;
    }
    if (settings->min_length == 0) {
        settings->min_length =
            (unsigned)size_min(RULE_LENGTHS[settings->rule].default_min, settings->max_length);
    }
    if (settings->cooldown_ms == 0) {
        settings->cooldown_ms = DEFAULT_COOLDOWN_MS;
    }
    return validate_settings(settings, error);
}

dibs_status rule_create(name_rule **out, const dibs_settings *settings, dibs_error *error) {
    name_rule *rule = calloc(1, sizeof *rule);
    if (rule == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    rule->settings = *settings;
    for (int c = 0; c < ASCII_END; c++) {
        char skeleton[2];
        const size_t size = skeleton_map_ascii((char)c, skeleton);
        rule->signatures[c] = compute_signature((string_view){skeleton, size});
    }
    UErrorCode code = U_ZERO_ERROR;
    if (settings->rule == DIBS_RULE_EMAIL) {
        rule->idna = email_open_idna(&code);
    }
    if (U_FAILURE(code)) {
        free(rule);
        return FAIL_NO_MEMORY(error);
    }
    *out = rule;
    return DIBS_OK;
}

void rule_free(name_rule *rule) {
    if (rule != nullptr && rule->idna != nullptr) {
        uidna_close(rule->idna);
    }
    free(rule);
}

/* Path selection */

typedef struct {
    parsed_name parsed;
    dibs_status status;
    bool is_fast_path; /* so the name is in NFKC, and has a signature */
} parse_result;

/* Returns the reason why `name` has no key under any rule, or DIBS_NO_REASON. */
static dibs_reason validate_encoding(dibs_name name) {
    if (name.size > DIBS_NAME_MAX) {
        return DIBS_TOO_LONG;
    }
    if (name.size == 0) {
        return DIBS_TOO_SHORT;
    }
    return utf8_is_valid(name) ? DIBS_NO_REASON : DIBS_BAD_UTF8;
}

static NEVER_INLINE dibs_status parse_name_slow(const name_rule *rule, dibs_name name,
                                                parse_level level, char *key_buffer,
                                                parsed_name *parsed) {
    *parsed = (parsed_name){.key = {key_buffer, 0}, .reason = validate_encoding(name)};
    if (level == NEED_PATH || parsed->reason != DIBS_NO_REASON) {
        return DIBS_OK;
    }
    UErrorCode code = U_ZERO_ERROR;
    if (rule->settings.rule == DIBS_RULE_EXACT) {
        const bool has_nul = string_contains_byte(name, '\0');
        parsed->key = name;
        parsed->reason = get_first_reason(validate_length(rule, count_code_points(name)),
                                          has_nul ? DIBS_BAD_CHARACTER : DIBS_NO_REASON);
    } else if (rule->settings.rule == DIBS_RULE_EMAIL) {
        email_parse_name(rule, name, key_buffer, parsed, &code);
    } else if (level == NEED_KEY) {
        parsed->key.size = unicode_make_key(name, key_buffer, &code);
    } else {
        unicode_parse_name(rule, name, key_buffer, parsed, &code);
    }
    return convert_icu_status(code);
}

static ALWAYS_INLINE parse_result parse_name(const name_rule *rule, dibs_name name,
                                             parse_level level, char *key_buffer) {
    parsed_name other;
    if (LIKELY(has_unicode_keys(rule))) {
        parsed_name ascii; /* separate from `other`, whose address escapes, to stay in registers */
        if (LIKELY(ascii_parse_name(rule, name, level, key_buffer, &ascii))) {
            return (parse_result){ascii, DIBS_OK, .is_fast_path = true};
        }
        if (table_parse_name(rule, name, key_buffer, &other)) {
            return (parse_result){other, DIBS_OK, .is_fast_path = true};
        }
    }
    const dibs_status status = parse_name_slow(rule, name, level, key_buffer, &other);
    return (parse_result){other, status, .is_fast_path = false};
}

dibs_status rule_make_key(const name_rule *rule, dibs_name name, char key[static NAME_BUFFER_SIZE],
                          size_t *size) {
    const parse_result result = parse_name(rule, name, NEED_KEY, key);
    *size = result.parsed.key.size;
    if (!result.is_fast_path) { /* the fast paths fill the buffer even if the key is the name */
        memmove(key, result.parsed.key.data, *size);
    }
    return result.status;
}

dibs_status rule_validate_name(const name_rule *rule, dibs_name name, dibs_reason *reason) {
    char key_buffer[NAME_BUFFER_SIZE];
    const parse_result result = parse_name(rule, name, NEED_KEY_AND_REASON, key_buffer);
    *reason = result.parsed.reason;
    return result.status;
}

dibs_status rule_make_spelling(const name_rule *rule, dibs_name name,
                               char spelling[static NAME_BUFFER_SIZE], size_t *size) {
    UErrorCode code = U_ZERO_ERROR;
    const bool needs_nfkc =
        has_unicode_keys(rule) && !parse_name(rule, name, NEED_PATH, spelling).is_fast_path;
    *size = needs_nfkc ? unicode_make_spelling(name, spelling, &code) : 0;
    if (*size == 0) { /* also if NFKC would grow an imported name past DIBS_NAME_MAX */
        memcpy(spelling, name.data, name.size);
        *size = name.size;
    }
    return convert_icu_status(code);
}

/* Reserved lookup */

dibs_status rule_make_form(const name_rule *rule, dibs_name name,
                           char form[static FORM_BUFFER_SIZE], size_t *size) {
    if (rule->settings.rule == DIBS_RULE_EMAIL) {
        return rule_make_key(rule, name, form, size);
    }
    UErrorCode code = U_ZERO_ERROR;
    if (!table_make_skeleton(name, form, size)) {
        const bool is_malformed = validate_encoding(name) != DIBS_NO_REASON;
        *size = is_malformed ? 0 : unicode_make_skeleton(name, form, &code);
    }
    return convert_icu_status(code);
}

NEVER_INLINE dibs_status rule_match_reserved(const reserved_matcher *matcher, dibs_name name,
                                             bool *is_reserved) {
    if (matcher->entry_count == 0) {
        *is_reserved = false;
        return DIBS_OK;
    }
    char form[FORM_BUFFER_SIZE];
    size_t size = 0;
    const dibs_status status = rule_make_form(matcher->rule, name, form, &size);
    memset(form + size, 0, MATCHER_PADDING);
    *is_reserved = matcher_contains(matcher, (string_view){form, size});
    return status;
}

static ALWAYS_INLINE dibs_status analyze_name(const name_rule *rule,
                                              const reserved_matcher *matcher, dibs_name name,
                                              char *key_buffer, string_view *key,
                                              name_analysis *analysis) {
    const parse_result result = parse_name(rule, name, NEED_KEY_AND_REASON, key_buffer);
    *key = result.parsed.key;
    analysis->reason = result.parsed.reason;
    analysis->reserved = false;
    if (matcher != nullptr &&
        UNLIKELY(!result.is_fast_path || matcher_may_contain(matcher, result.parsed.signature)) &&
        result.parsed.reason == DIBS_NO_REASON && result.status == DIBS_OK) {
        return rule_match_reserved(matcher, result.is_fast_path ? name : result.parsed.key,
                                   &analysis->reserved);
    }
    return result.status;
}

static NEVER_INLINE dibs_status analyze_long_name(const name_rule *rule,
                                                  const reserved_matcher *matcher, dibs_name name,
                                                  char *key_buffer, string_view *key,
                                                  name_analysis *analysis) {
    if (name.size <= ASCII_BLOCK_SIZE) {
        unreachable(); /* lets the compiler assume that the first block is full */
    }
    return analyze_name(rule, matcher, name, key_buffer, key, analysis);
}

/* For a name of one block, the compiler removes the ASCII loop and keeps its state in registers. */
static ALWAYS_INLINE dibs_status dispatch_by_size(const name_rule *rule,
                                                  const reserved_matcher *matcher, dibs_name name,
                                                  char *key_buffer, string_view *key,
                                                  name_analysis *analysis) {
    return LIKELY(name.size <= ASCII_BLOCK_SIZE)
               ? analyze_name(rule, matcher, name, key_buffer, key, analysis)
               : analyze_long_name(rule, matcher, name, key_buffer, key, analysis);
}

dibs_status rule_analyze_name(const name_rule *rule, const reserved_matcher *matcher,
                              dibs_name name, char key_buffer[static NAME_BUFFER_SIZE],
                              string_view *key, name_analysis *analysis) {
    return dispatch_by_size(rule, matcher, name, key_buffer, key, analysis);
}

dibs_status rule_analyze_names(const name_rule *rule, const reserved_matcher *matcher,
                               const dibs_name *names, size_t count, char *key_buffer,
                               string_view *keys, name_analysis *analyses) {
    for (size_t i = 0; i < count; i++) {
        const dibs_status status =
            dispatch_by_size(rule, matcher, names[i], key_buffer, &keys[i], &analyses[i]);
        if (UNLIKELY(status != DIBS_OK)) {
            return status;
        }
        key_buffer += round_up(keys[i].size, ASCII_BLOCK_SIZE);
    }
    return DIBS_OK;
}
