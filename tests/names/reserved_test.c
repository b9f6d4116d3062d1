#include <fnmatch.h>
#include <stdio.h>

#include "base/random.h"
#include "helpers.h"
#include "names/matcher.h"
#include "names/reserved.h"
#include "support/faults.h"

typedef struct {
    name_rule *rule;
    reserved_matcher *matcher;
} fixture;

static fixture create_fixture(dibs_rule rule_kind, const dibs_name *patterns, size_t count) {
    fixture list = {.rule = make_rule((dibs_settings){.rule = rule_kind, .min_length = 1})};
    assert_ok(reserved_create(&list.matcher, list.rule, patterns, count, nullptr));
    return list;
}

static void free_fixture(fixture list) {
    reserved_free(list.matcher);
    rule_free(list.rule);
}

/* Looks `text` up by analysis, by name and by key, and asserts that the results agree. */
static bool is_reserved(fixture list, const char *text) {
    const dibs_name name = string_wrap(text);
    char key_buffer[NAME_BUFFER_SIZE];
    string_view key;
    name_analysis analysis;
    bool by_name = false;
    bool by_key = false;
    assert_ok(rule_analyze_names(list.rule, list.matcher, &name, 1, key_buffer, &key, &analysis));
    assert_ok(rule_match_reserved(list.matcher, name, &by_name));
    assert_ok(rule_match_reserved(list.matcher, key, &by_key));
    assert_int_equal(by_key, by_name);
    assert_int_equal(analysis.reserved, by_name && analysis.reason == DIBS_NO_REASON);
    return by_name;
}

static test_string make_form(const name_rule *rule, string_view pattern) {
    test_string form = {};
    assert_ok(reserved_make_form(rule, pattern, form.data, &form.size, nullptr));
    return form;
}

static void patterns_match_only_confusable_names(void **) {
    static const struct {
        dibs_rule rule;
        bool reserved;
        const char *pattern, *name;
    } EXAMPLES[] = {
        {DIBS_RULE_UNICODE, true, "admin", "Adm1n"},
        {DIBS_RULE_UNICODE, true, "admin", "a.d-r_nin"},
        {DIBS_RULE_UNICODE, true, "admin", "ádmïn"},
        {DIBS_RULE_UNICODE, true, "admin", "ａｄｍｉｎ"},
        {DIBS_RULE_UNICODE, true, "paypal", "paypaI"},
        {DIBS_RULE_UNICODE, true, "paypal", "раураӏ"},
        {DIBS_RULE_UNICODE, true, "root", "r00t"},
        {DIBS_RULE_UNICODE, true, "Админ", "ад_мин"},
        {DIBS_RULE_UNICODE, true, "том*", "томди"},
        {DIBS_RULE_UNICODE, true, "*관리*", "총관리자"},
        {DIBS_RULE_UNICODE, true, "acme*help", "acme_self_help"},
        {DIBS_RULE_UNICODE, false, "admin", "admin1"},
        {DIBS_RULE_UNICODE, false, "admin", "nimda"},
        {DIBS_RULE_UNICODE, false, "ab*ba", "aba"},
        {DIBS_RULE_UNICODE, false, "admin*", "badminton"},
        {DIBS_RULE_EXACT, true, "admin", "ADM1N"},
        {DIBS_RULE_EXACT, true, "a b/*", "a b/c"},
        {DIBS_RULE_EXACT, false, "admin", "..."},
        {DIBS_RULE_EMAIL, true, "*@Mail.example", "Ana@mail.EXAMPLE"},
        {DIBS_RULE_EMAIL, true, "*@*.bücher.example", "a@shop.xn--bcher-kva.example"},
        {DIBS_RULE_EMAIL, true, "root@*", "root@example.com"},
        {DIBS_RULE_EMAIL, false, "*@mail.example", "ana@mall.example"},
        {DIBS_RULE_EMAIL, false, "a.b@example.com", "ab@example.com"},
    };
    for (size_t i = 0; i < COUNT_OF(EXAMPLES); i++) {
        const string_view pattern = string_wrap(EXAMPLES[i].pattern);
        const fixture list = create_fixture(EXAMPLES[i].rule, &pattern, 1);
        if (is_reserved(list, EXAMPLES[i].name) != EXAMPLES[i].reserved) {
            fail_msg("%s is wrong about %s", EXAMPLES[i].pattern, EXAMPLES[i].name);
        }
        free_fixture(list);
    }
}

static void canonical_forms_are_shared_and_idempotent(void **) {
    name_rule *rule = make_rule((dibs_settings){});
    const test_string canonical = make_form(rule, string_wrap("*_*Ád.m1n**"));
    assert_string_equal(canonical.data, "*adrnln*");
    uint64_t random_state = 1;
    for (size_t i = 0; i < 30000; i++) {
        const test_string pattern = make_random_name(&random_state);
        test_string form = {};
        if (reserved_make_form(rule, get_view(&pattern), form.data, &form.size, nullptr) ==
            DIBS_OK) {
            const test_string recomputed = make_form(rule, get_view(&form));
            assert_string_equal(recomputed.data, form.data);
        }
    }
    rule_free(rule);
}

static void a_pattern_that_matches_nothing_or_all_is_rejected(void **) {
    const test_string expanding_pattern = repeat_text("m", 129);
    const struct {
        dibs_rule rule;
        const char *pattern, *cause;
    } rejected[] = {
        {DIBS_RULE_UNICODE, "", "1 to 256 bytes"},
        {DIBS_RULE_UNICODE, "ad\xFF", "UTF-8"},
        {DIBS_RULE_UNICODE, "_*", "needs a letter"},
        {DIBS_RULE_UNICODE, "admin?", "only wildcard"},
        {DIBS_RULE_UNICODE, expanding_pattern.data, "too long"},
        {DIBS_RULE_EMAIL, "admin", "NAME@*"},
        {DIBS_RULE_EMAIL, "*@bü*.example", "international label"},
    };
    for (size_t i = 0; i < COUNT_OF(rejected); i++) {
        name_rule *rule = make_rule((dibs_settings){.rule = rejected[i].rule});
        const string_view pattern = string_wrap(rejected[i].pattern);
        reserved_matcher *matcher = nullptr;
        dibs_error error;
        assert_int_equal(reserved_create(&matcher, rule, &pattern, 1, &error), DIBS_BAD_ARGUMENT);
        assert_contains(error.message, rejected[i].cause);
        rule_free(rule);
    }
}

static void the_built_in_names_are_valid_and_distinct(void **) {
    size_t count = 0;
    reserved_get_builtin(DIBS_RULE_EMAIL, &count);
    assert_int_equal(count, 0);
    const dibs_name *names = reserved_get_builtin(DIBS_RULE_UNICODE, &count);
    for (size_t i = 0; i < count; i++) {
        const fixture earlier = create_fixture(DIBS_RULE_UNICODE, names, i);
        assert_false(is_reserved(earlier, names[i].data));
        assert_int_equal(get_reason(earlier.rule, names[i]), DIBS_NO_REASON);
        free_fixture(earlier);
    }
    const fixture all = create_fixture(DIBS_RULE_UNICODE, names, count);
    assert_true(is_reserved(all, "Adm1n") && is_reserved(all, "post.master"));
    assert_false(is_reserved(all, "marta"));
    free_fixture(all);
}

static test_string make_random_text(uint64_t *random_state, const char *alphabet, size_t max_size) {
    test_string text = repeat_text("a", random_next_below(random_state, 2));
    for (size_t remaining = random_next_below(random_state, max_size); remaining > 0; remaining--) {
        text.data[text.size++] = alphabet[random_next_below(random_state, strlen(alphabet))];
    }
    return text;
}

static void random_lists_match_as_fnmatch_does(void **) {
    uint64_t random_state = 2;
    size_t match_count = 0;
    for (size_t round = 0; round < 300; round++) {
        test_string patterns[12];
        string_view views[COUNT_OF(patterns)];
        for (size_t i = 0; i < COUNT_OF(patterns); i++) {
            do {
                patterns[i] =
                    make_random_text(&random_state, round % 4 != 0 ? "aaabbb*" : "ab", 16);
            } while (strspn(patterns[i].data, "*") == patterns[i].size);
            views[i] = get_view(&patterns[i]);
        }
        const fixture list = create_fixture(DIBS_RULE_UNICODE, views, COUNT_OF(views));
        for (size_t iteration = 0; iteration < 300; iteration++) {
            const test_string name = make_random_text(&random_state, "ab", 20);
            bool expected = false;
            for (size_t i = 0; i < COUNT_OF(patterns); i++) {
                expected |= fnmatch(patterns[i].data, name.data, 0) == 0;
            }
            assert_int_equal(is_reserved(list, name.data), expected);
            match_count += expected;
        }
        free_fixture(list);
    }
    assert_in_range(match_count, 9000, 81000);
}

static void a_long_list_of_similar_patterns_keeps_its_chains_short(void **) {
    constexpr size_t COUNT = 100000;
    static const char *const AFFIXES[][2] = {
        {"customer", ""}, {"customer", "*"}, {"*customer", "*"}, {"customer*", "x"}};
    static char text[COUNT][24];
    static string_view patterns[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        snprintf(text[i], sizeof text[i], "%s%zu%s", AFFIXES[i % 4][0], 100000 + i,
                 AFFIXES[i % 4][1]);
        patterns[i] = string_wrap(text[i]);
    }
    const fixture list = create_fixture(DIBS_RULE_UNICODE, patterns, COUNT);
    for (size_t i = 1; i <= COUNT; i++) {
        assert_in_range(list.matcher->entries[i].depth, 1, 24);
    }
    assert_true(is_reserved(list, "customer199996") && is_reserved(list, "a.customer100002.b"));
    assert_false(is_reserved(list, "customer200000") || is_reserved(list, "customer199996b"));
    free_fixture(list);
}

static void creation_handles_each_failed_allocation(void **) {
    const dibs_settings settings = {.min_length = 2, .max_length = 32};
    size_t count = 0;
    const dibs_name *names = reserved_get_builtin(settings.rule, &count);
    bool failed = true;
    for (size_t success_count = 0; failed; success_count++) {
        fixture list = {};
        fail_allocation_after(success_count);
        dibs_status status = rule_create(&list.rule, &settings, nullptr);
        if (status == DIBS_OK) {
            status = reserved_create(&list.matcher, list.rule, names, count, nullptr);
        }
        failed = allocation_failed();
        assert_int_equal(status, failed ? DIBS_NO_MEMORY : DIBS_OK);
        free_fixture(list);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_only_confusable_names),
        cmocka_unit_test(canonical_forms_are_shared_and_idempotent),
        cmocka_unit_test(a_pattern_that_matches_nothing_or_all_is_rejected),
        cmocka_unit_test(the_built_in_names_are_valid_and_distinct),
        cmocka_unit_test(random_lists_match_as_fnmatch_does),
        cmocka_unit_test(a_long_list_of_similar_patterns_keeps_its_chains_short),
        cmocka_unit_test(creation_handles_each_failed_allocation),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
