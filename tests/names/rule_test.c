#include "helpers.h"

typedef struct {
    const char *name;
    const char *key;
    dibs_reason reason;
} test_case;

static void assert_cases(dibs_settings settings, const test_case *cases, size_t count) {
    name_rule *rule = make_rule(settings);
    for (const test_case *current = cases; current < cases + count; current++) {
        const test_string key = make_key(rule, string_wrap(current->name));
        const dibs_reason reason = get_reason(rule, string_wrap(current->name));
        if (strcmp(key.data, current->key) != 0 || reason != current->reason) {
            fail_msg("\"%s\" has key \"%s\" and reason %d", current->name, key.data, (int)reason);
        }
    }
    rule_free(rule);
}

static void the_first_failure_is_the_reason(void **) {
    const test_case cases[] = {
        {"", "", DIBS_TOO_SHORT},
        {"!", "!", DIBS_TOO_SHORT},
        {"_!", "_!", DIBS_BAD_CHARACTER},
        {"\u200B\u200B", "", DIBS_BAD_CHARACTER},
        {"_жa", "_жa", DIBS_BAD_SEPARATOR},
        {"7\u0301жa", "7\u0301жa", DIBS_BAD_MARK},
        {"سارةa", "سارةa", DIBS_MIXED_SCRIPT},
        {"7سارة", "7سارة", DIBS_BAD_DIRECTION},
        {"민たろ", "민たろ", DIBS_MIXED_SCRIPT},
    };
    assert_cases((dibs_settings){}, cases, COUNT_OF(cases));
}

static void malformed_bytes_have_no_key_under_any_rule(void **) {
    const test_string overlong = repeat_text("\xFF", DIBS_NAME_MAX + 1);
    const test_case cases[] = {
        {"ab\xC0\xAF", "", DIBS_BAD_UTF8},     {"ab\xE0\x81\x81", "", DIBS_BAD_UTF8},
        {"ab\xED\xA0\x80", "", DIBS_BAD_UTF8}, {"ab\xF4\x90\x80\x80", "", DIBS_BAD_UTF8},
        {"ab\xE4\xB8", "", DIBS_BAD_UTF8},     {"\x80", "", DIBS_BAD_UTF8},
        {overlong.data, "", DIBS_TOO_LONG},
    };
    for (dibs_rule rule = 0; dibs_rule_text(rule) != nullptr; rule++) {
        assert_cases((dibs_settings){.rule = rule}, cases, COUNT_OF(cases));
    }
}

static void a_key_over_the_size_limit_is_empty(void **) {
    const test_string ligatures = repeat_text("\uFDFA", 85);
    const test_string subscripts = repeat_text("λᾳ", 50);
    const test_string confusables = repeat_text("ў", 128);
    const test_case cases[] = {
        {ligatures.data, "", DIBS_TOO_LONG},
        {subscripts.data, "", DIBS_TOO_LONG},
        {confusables.data, "", DIBS_TOO_LONG},
    };
    assert_cases((dibs_settings){.max_length = 256}, cases, COUNT_OF(cases));
}

static void characters_after_unicode_15_are_unchanged(void **) {
    const test_case cases[] = {
        {"É\uA7CBÉ", "é\uA7CBé", DIBS_BAD_CHARACTER}, /* a capital since Unicode 16 */
        {"ab\u2065", "ab\u2065", DIBS_BAD_CHARACTER}, /* unassigned, yet ignorable */
    };
    assert_cases((dibs_settings){}, cases, COUNT_OF(cases));
}

static void lengths_count_code_points(void **) {
    const test_case cases[] = {
        {"жж", "жж", DIBS_TOO_SHORT},
        {"жжж", "жжж", DIBS_NO_REASON},
        {"abcd", "abcd", DIBS_NO_REASON},
        {"abcde", "abcde", DIBS_TOO_LONG},
    };
    const dibs_rule rules[] = {DIBS_RULE_UNICODE, DIBS_RULE_EXACT};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        const dibs_settings settings = {.rule = rules[i], .min_length = 3, .max_length = 4};
        assert_cases(settings, cases, COUNT_OF(cases));
    }
}

static void the_ascii_rule_has_unicode_keys_and_rejects_non_ascii(void **) {
    const test_case cases[] = {
        {"Marta", "marta", DIBS_NO_REASON},
        {"JOSÉ", "josé", DIBS_BAD_CHARACTER},
        {"ТОМ", "tom", DIBS_BAD_CHARACTER},
        {"ｍａｒｔａ", "marta", DIBS_BAD_CHARACTER},
    };
    assert_cases((dibs_settings){.rule = DIBS_RULE_ASCII}, cases, COUNT_OF(cases));
}

static void the_email_rule_folds_case_and_domains_only(void **) {
    const test_case cases[] = {
        {"Ana.Ruiz+Shop@Example.COM", "ana.ruiz+shop@example.com", DIBS_NO_REASON},
        {"o'neil@BÜCHER.example", "o'neil@xn--bcher-kva.example", DIBS_NO_REASON},
        {"a@XN--BCHER-KVA.example", "a@xn--bcher-kva.example", DIBS_NO_REASON},
        {"a@faß.example", "a@xn--fa-hia.example", DIBS_NO_REASON},
        {"a@FAẞ.example", "a@fass.example", DIBS_NO_REASON},
        {"a@ｅxample。com", "a@example.com", DIBS_NO_REASON},
        {"a@аре.example", "a@xn--80ak6a.example", DIBS_NO_REASON},
        {"JosÉ@example.com", "josÉ@example.com", DIBS_BAD_ADDRESS},
        {"Ana", "ana", DIBS_BAD_ADDRESS},
        {"@example.com", "@example.com", DIBS_BAD_ADDRESS},
        {"a@", "a@", DIBS_BAD_ADDRESS},
        {"a@b@example.com", "a@b@example.com", DIBS_BAD_ADDRESS},
        {"a..b@example.com", "a..b@example.com", DIBS_BAD_ADDRESS},
        {"\"a\"@example.com", "\"a\"@example.com", DIBS_BAD_ADDRESS},
        {"a@example.com.", "a@example.com.", DIBS_BAD_ADDRESS},
        {"a@-example.com", "a@-example.com", DIBS_BAD_ADDRESS},
        {"a@ex_ample.com", "a@ex_ample.com", DIBS_BAD_ADDRESS},
        {"a@xn--a.example", "a@xn--a.example", DIBS_BAD_ADDRESS},
    };
    assert_cases((dibs_settings){.rule = DIBS_RULE_EMAIL}, cases, COUNT_OF(cases));
}

static dibs_reason get_address_reason(const name_rule *rule, size_t local_size,
                                      size_t label_count) {
    test_string address = repeat_text("a", local_size);
    const test_string domain = repeat_text("b.", label_count);
    append_text(&address, "@");
    append_text(&address, domain.data);
    append_text(&address, "c");
    return get_reason(rule, get_view(&address));
}

static void an_address_has_64_bytes_before_the_sign_and_254_in_all(void **) {
    name_rule *rule = make_rule((dibs_settings){.rule = DIBS_RULE_EMAIL});
    assert_int_equal(get_address_reason(rule, 64, 94), DIBS_NO_REASON);
    assert_int_equal(get_address_reason(rule, 65, 1), DIBS_TOO_LONG);
    assert_int_equal(get_address_reason(rule, 63, 95), DIBS_TOO_LONG);
    rule_free(rule);
}

static void the_exact_rule_accepts_any_text_without_nul(void **) {
    const test_string longest = repeat_text("A", DIBS_NAME_MAX);
    const test_case cases[] = {
        {" ﬁ/É ", " ﬁ/É ", DIBS_NO_REASON},
        {"x", "x", DIBS_NO_REASON},
        {longest.data, longest.data, DIBS_NO_REASON},
    };
    const dibs_settings settings = {.rule = DIBS_RULE_EXACT};
    assert_cases(settings, cases, COUNT_OF(cases));
    name_rule *rule = make_rule(settings);
    assert_int_equal(get_reason(rule, (dibs_name){"a\0b", 3}), DIBS_BAD_CHARACTER);
    assert_int_equal(get_reason(rule, (dibs_name){nullptr, 0}), DIBS_TOO_SHORT);
    assert_int_equal(make_key(rule, (dibs_name){nullptr, 0}).size, 0);
    rule_free(rule);
}

static void settings_get_defaults_and_invalid_ones_are_rejected(void **) {
    dibs_settings settings = {};
    assert_ok(rule_complete_settings(&settings, nullptr));
    assert_int_equal(settings.min_length, 2);
    assert_int_equal(settings.max_length, 32);
    assert_int_equal(settings.cooldown_ms, INT64_C(30) * 86400000);

    struct {
        dibs_settings settings;
        const char *cause;
    } rejected[] = {
        {{.rule = (dibs_rule)4}, "no rule"},
        {{.min_length = 33}, "above the maximum"},
        {{.max_length = 257}, "256 at most"},
        {{.cooldown_ms = -2}, "negative"},
    };
    for (size_t i = 0; i < COUNT_OF(rejected); i++) {
        dibs_error error;
        assert_int_equal(rule_complete_settings(&rejected[i].settings, &error), DIBS_BAD_ARGUMENT);
        assert_contains(error.message, rejected[i].cause);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_failure_is_the_reason),
        cmocka_unit_test(malformed_bytes_have_no_key_under_any_rule),
        cmocka_unit_test(a_key_over_the_size_limit_is_empty),
        cmocka_unit_test(characters_after_unicode_15_are_unchanged),
        cmocka_unit_test(lengths_count_code_points),
        cmocka_unit_test(the_ascii_rule_has_unicode_keys_and_rejects_non_ascii),
        cmocka_unit_test(the_email_rule_folds_case_and_domains_only),
        cmocka_unit_test(an_address_has_64_bytes_before_the_sign_and_254_in_all),
        cmocka_unit_test(the_exact_rule_accepts_any_text_without_nul),
        cmocka_unit_test(settings_get_defaults_and_invalid_ones_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
