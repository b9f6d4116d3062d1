#include "helpers.h"

#include "base/random.h"
#include "names/ascii.h"

#include "names/unicode.h"

name_rule *make_rule(dibs_settings settings) {
    name_rule *rule = nullptr;
    assert_ok(rule_complete_settings(&settings, nullptr));
    assert_ok(rule_create(&rule, &settings, nullptr));
    return rule;
}

test_string make_key(const name_rule *rule, dibs_name name) {
    test_string key;
    assert_ok(rule_make_key(rule, name, key.data, &key.size));
    key.data[key.size] = '\0';
    return key;
}

dibs_reason get_reason(const name_rule *rule, dibs_name name) {
    dibs_reason reason = DIBS_NO_REASON;
    assert_ok(rule_validate_name(rule, name, &reason));
    return reason;
}

void append_text(test_string *text, const char *part) {
    text->size = (size_t)(stpcpy(text->data + text->size, part) - text->data);
}

void append_code_point(test_string *text, uint32_t c) {
    static const uint8_t LEAD_BYTES[] = {0x00, 0xC0, 0xE0, 0xF0};
    unsigned continuation_count = (unsigned)((c >= 0x80) + (c >= 0x800) + (c >= 0x10000));
    text->data[text->size++] = (char)(LEAD_BYTES[continuation_count] | c >> 6 * continuation_count);
    while (continuation_count-- > 0) {
        text->data[text->size++] = (char)(0x80 | (c >> 6 * continuation_count & 0x3F));
    }
    text->data[text->size] = '\0';
}

test_string repeat_text(const char *part, size_t count) {
    test_string text = {};
    for (size_t i = 0; i < count; i++) {
        append_text(&text, part);
    }
    return text;
}

static const uint32_t RANGES[][2] = {
    {'a', 'z'},       {'A', 'Z'},       {'0', '9'},         {'-', '.'},         {'_', '_'},
    {'i', 'j'},       {0x0000, 0x007F}, {0x00A0, 0x024F},   {0x0130, 0x0131},   {0x02B0, 0x02FF},
    {0x0300, 0x036F}, {0x0307, 0x0307}, {0x0386, 0x03CE},   {0x0400, 0x045F},   {0x0430, 0x0435},
    {0x0531, 0x0587}, {0x05B0, 0x05EA}, {0x0620, 0x0655},   {0x0900, 0x094D},   {0x0E01, 0x0E4E},
    {0x10A0, 0x10FF}, {0x1100, 0x11FF}, {0x1200, 0x1247},   {0x1E00, 0x1FFF},   {0x2000, 0x218F},
    {0x3005, 0x3007}, {0x3041, 0x30FF}, {0x30FC, 0x30FC},   {0x3105, 0x312F},   {0x4E00, 0x4EFF},
    {0xAC00, 0xAC40}, {0xFB00, 0xFFFF}, {0x1D400, 0x1D7FF}, {0x20000, 0x200FF},
};

test_string make_random_name(uint64_t *random_state) {
    const uint32_t *primary_range = RANGES[random_next_below(random_state, COUNT_OF(RANGES))];
    const uint32_t *secondary_range = RANGES[random_next_below(random_state, COUNT_OF(RANGES))];
    test_string name = {};
    for (size_t remaining =
             1 + random_next_below(random_state, random_next_below(random_state, 8) ? 8 : 60);
         remaining; remaining--) {
        const uint64_t choice = random_next_below(random_state, 16);
        const uint32_t *minority_range =
            choice == 0 ? RANGES[random_next_below(random_state, COUNT_OF(RANGES))]
                        : secondary_range;
        const uint32_t *range = choice < 4 ? minority_range : primary_range;
        append_code_point(
            &name, range[0] + (uint32_t)random_next_below(random_state, range[1] - range[0] + 1));
    }
    return name;
}

static void assert_agreement(bool agrees, const char *property, dibs_name name) {
    if (!agrees) {
        fail_msg("the paths differ on the %s of \"%.*s\"", property, (int)name.size, name.data);
    }
}

static void assert_skeletons_agree(const name_rule *rule, dibs_name name) {
    UErrorCode code = U_ZERO_ERROR;
    test_string expected;
    test_string skeleton;
    expected.size = unicode_make_skeleton(name, expected.data, &code);
    assert_ok(rule_make_form(rule, name, skeleton.data, &skeleton.size));
    assert_agreement(string_equals(get_view(&skeleton), get_view(&expected)), "skeleton", name);

    parsed_name parsed;
    if (ascii_parse_name(rule, name, NEED_KEY_AND_REASON, skeleton.data, &parsed) ||
        table_parse_name(rule, name, skeleton.data, &parsed)) {
        assert_agreement(parsed.signature == compute_signature(get_view(&expected)), "signature",
                         name);
    }
}

void assert_paths_agree(const name_rule *rule, dibs_name name) {
    char expected_buffer[NAME_BUFFER_SIZE];
    parsed_name expected;
    UErrorCode code = U_ZERO_ERROR;
    unicode_parse_name(rule, name, expected_buffer, &expected, &code);
    assert_ok(convert_icu_status(code));

    char key_buffer[NAME_BUFFER_SIZE];
    string_view key;
    name_analysis analysis;
    assert_ok(rule_analyze_names(rule, nullptr, &name, 1, key_buffer, &key, &analysis));
    const test_string single_key = make_key(rule, name);
    assert_agreement(string_equals(key, expected.key) && string_equals(get_view(&single_key), key),
                     "key", name);
    assert_agreement(analysis.reason == expected.reason &&
                         get_reason(rule, name) == expected.reason,
                     "validity", name);

    const string_view normalized = {expected_buffer,
                                    unicode_make_spelling(name, expected_buffer, &code)};
    test_string spelling;
    assert_ok(rule_make_spelling(rule, name, spelling.data, &spelling.size));
    assert_agreement(string_equals(get_view(&spelling), normalized.size != 0 ? normalized : name),
                     "spelling", name);
    assert_skeletons_agree(rule, name);
}
