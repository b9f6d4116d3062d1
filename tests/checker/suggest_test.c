#include <dibs/dibs.h>

#include <stdio.h>

#include "support/faults.h"
#include "support/testing.h"

static constexpr size_t MAX_SUGGESTIONS = 500;

static dibs_text suggestions[MAX_SUGGESTIONS];

static dibs_checker *open_empty_store(dibs_settings settings) {
    scratch_clear();
    const scratch_path path = scratch("suggest.db");
    dibs_checker *checker = nullptr;
    assert_ok(dibs_init(path.text, &settings, nullptr));
    assert_ok(dibs_open(&checker, path.text, nullptr, nullptr));
    return checker;
}

/* Claims every suggestion, which proves that each is valid, unreserved, free and distinct. */
static size_t suggest_and_claim(dibs_checker *checker, const char *requested_name, size_t count) {
    static dibs_request requests[MAX_SUGGESTIONS];
    static dibs_answer answers[MAX_SUGGESTIONS];
    size_t found_count = 0;
    assert_ok(dibs_suggest(checker, string_wrap(requested_name), suggestions, count, &found_count,
                           nullptr));
    for (size_t i = 0; i < found_count; i++) {
        assert_int_equal(strlen(suggestions[i].data), suggestions[i].size);
        requests[i] = (dibs_request){.name = string_wrap(suggestions[i].data)};
    }
    assert_ok(dibs_write_many(checker, requests, found_count, answers, nullptr));
    for (size_t i = 0; i < found_count; i++) {
        assert_int_equal(answers[i].verdict, DIBS_CLAIMED);
    }
    return found_count;
}

static void suggestions_contain_the_name_and_are_not_all_numbered(void **) {
    dibs_checker *checker = open_empty_store((dibs_settings){});
    assert_int_equal(suggest_and_claim(checker, "Marta", 5), 5);
    size_t numbered_count = 0;
    for (size_t i = 0; i < 5; i++) {
        assert_contains(suggestions[i].data, "Marta");
        numbered_count += strpbrk(suggestions[i].data, "0123456789") != nullptr;
    }
    assert_in_range(numbered_count, 1, 4);
    dibs_close(checker);
}

static void suggestions_exist_when_the_first_thousand_numbers_are_taken(void **) {
    constexpr size_t CLAIMED_COUNT = 4 * 1001;
    static const char *const SEPARATORS[] = {"", "_", ".", "-"};
    static char names[CLAIMED_COUNT][32];
    static dibs_request requests[CLAIMED_COUNT];
    static dibs_answer answers[CLAIMED_COUNT];
    dibs_checker *checker = open_empty_store((dibs_settings){});
    for (size_t i = 0; i < CLAIMED_COUNT; i++) {
        snprintf(names[i], sizeof names[i], "олена%s%zu", SEPARATORS[i % 4], i / 4);
        requests[i] = (dibs_request){.name = string_wrap(names[i])};
    }
    assert_ok(dibs_write_many(checker, requests, CLAIMED_COUNT, answers, nullptr));
    assert_int_equal(suggest_and_claim(checker, "олена", 5), 5);
    for (size_t i = 0; i < 5; i++) {
        assert_contains(suggestions[i].data, "олена");
        assert_null(strpbrk(suggestions[i].data, "abcdefghijklmnopqrstuvwxyz"));
    }
    dibs_close(checker);
}

static void edge_case_names_get_the_requested_count(void **) {
    static const char *const REQUESTED_NAMES[] = {
        "abcdefghijklmnopqrstuvwxyzabcdef", "j", " Ana Ruiz! ", "李明", "سارة", "2048"};
    dibs_checker *checker = open_empty_store((dibs_settings){});
    for (size_t i = 0; i < COUNT_OF(REQUESTED_NAMES); i++) {
        assert_int_equal(suggest_and_claim(checker, REQUESTED_NAMES[i], MAX_SUGGESTIONS),
                         MAX_SUGGESTIONS);
    }
    dibs_close(checker);
}

static void suggestions_follow_other_rules_and_length_limits(void **) {
    const struct {
        dibs_settings settings;
        const char *requested_name;
    } examples[] = {
        {{.min_length = 12}, "jo"},
        {{.max_length = 4}, "anna"},
        {{.rule = DIBS_RULE_ASCII}, "josé"},
        {{.rule = DIBS_RULE_EMAIL}, "ana@example.com"},
        {{.rule = DIBS_RULE_EXACT}, "Ana Ruiz"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        dibs_checker *checker = open_empty_store(examples[i].settings);
        assert_int_equal(suggest_and_claim(checker, examples[i].requested_name, 10), 10);
        dibs_close(checker);
    }
}

static void a_name_without_valid_variants_gets_no_suggestions(void **) {
    dibs_checker *checker = open_empty_store((dibs_settings){});
    const dibs_name pattern = string_wrap("*acme*");
    assert_ok(dibs_reserve(checker, &pattern, 1, nullptr));
    assert_int_equal(suggest_and_claim(checker, "acme", 5), 0);
    assert_int_equal(suggest_and_claim(checker, "?!", 5), 0);
    assert_int_equal(suggest_and_claim(checker, "", 5), 0);
    assert_int_equal(suggest_and_claim(checker, "marta", 0), 0);
    dibs_close(checker);
}

static void a_reserved_name_gets_no_suggestions(void **) {
    dibs_checker *checker = open_empty_store((dibs_settings){});
    assert_int_equal(suggest_and_claim(checker, "support", 5), 0);
    assert_int_equal(suggest_and_claim(checker, " Adm1n! ", 5), 0);
    assert_int_equal(suggest_and_claim(checker, "badminton", 5), 5);
    dibs_close(checker);

    checker = open_empty_store((dibs_settings){.rule = DIBS_RULE_EMAIL});
    assert_ok(dibs_reserve(checker, (dibs_name[]){string_wrap("ceo@acme.example")}, 1, nullptr));
    assert_int_equal(suggest_and_claim(checker, "CEO@acme.example", 5), 0);
    dibs_close(checker);
}

static void a_failure_returns_no_suggestions(void **) {
    dibs_checker *checker = open_empty_store((dibs_settings){});
    size_t found_count = 1;
    fail_allocation_after(0);
    const dibs_status status =
        dibs_suggest(checker, string_wrap("marta"), suggestions, 5, &found_count, nullptr);
    assert_true(allocation_failed());
    assert_int_equal(status, DIBS_NO_MEMORY);
    assert_int_equal(found_count, 0);
    dibs_close(checker);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(suggestions_contain_the_name_and_are_not_all_numbered),
        cmocka_unit_test(suggestions_exist_when_the_first_thousand_numbers_are_taken),
        cmocka_unit_test(edge_case_names_get_the_requested_count),
        cmocka_unit_test(suggestions_follow_other_rules_and_length_limits),
        cmocka_unit_test(a_name_without_valid_variants_gets_no_suggestions),
        cmocka_unit_test(a_reserved_name_gets_no_suggestions),
        cmocka_unit_test(a_failure_returns_no_suggestions),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
