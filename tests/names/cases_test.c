#include <locale.h>
#include <stdlib.h>
#include <unicode/uloc.h>

#include "helpers.h"

typedef void (*row_check)(const name_rule *rule, char *const *fields);

static test_string unescape_field(const char *field) {
    test_string text = {};
    while (*field != '\0') {
        if (*field != '\\') {
            text.data[text.size++] = *field++;
            continue;
        }
        char *end = nullptr;
        const uint32_t number = (uint32_t)strtoul(field + strlen("\\u{"), &end, 16);
        if (field[1] == 'u') {
            append_code_point(&text, number);
        } else {
            text.data[text.size++] = (char)number;
        }
        field = end + 1;
    }
    return text;
}

static size_t check_rows(const char *path, row_check check) {
    name_rule *rule = make_rule((dibs_settings){});
    buffer file = read_whole_file(path);
    char *remaining = file.data;
    strsep(&remaining, "\n");
    size_t row_count = 0;
    for (; *remaining != '\0'; row_count++) {
        char *line = strsep(&remaining, "\n");
        char *fields[4];
        for (size_t i = 0; i < COUNT_OF(fields); i++) {
            fields[i] = strsep(&line, "\t");
        }
        check(rule, fields);
    }
    buffer_free(&file);
    rule_free(rule);
    return row_count;
}

static void check_pair(const name_rule *rule, char *const *fields) {
    const test_string a = unescape_field(fields[0]);
    const test_string b = unescape_field(fields[1]);
    const test_string key_a = make_key(rule, get_view(&a));
    const test_string key_b = make_key(rule, get_view(&b));
    assert_true(key_a.size != 0 && key_b.size != 0);
    if (string_equals(get_view(&key_a), get_view(&key_b)) != (strcmp(fields[2], "same") == 0)) {
        fail_msg("%s and %s should be %s: %s", fields[0], fields[1], fields[2], fields[3]);
    }
    assert_int_equal(get_reason(rule, get_view(&a)), DIBS_NO_REASON);
    const dibs_reason reason = get_reason(rule, get_view(&b));
    const bool is_invalid = strstr(fields[3], "[b invalid]") != nullptr;
    /* Whether UTS #39 recommends kra depends on its version. */
    if ((reason != DIBS_NO_REASON) != is_invalid && strstr(fields[1], "ĸ") == nullptr) {
        fail_msg("%s has reason %d", fields[1], (int)reason);
    }
}

static void check_validity(const name_rule *rule, char *const *fields) {
    const test_string name = unescape_field(fields[0]);
    const char *reason = dibs_reason_text(get_reason(rule, get_view(&name)));
    const char *actual = reason != nullptr ? reason : "valid";
    const char *expected = strcmp(fields[1], "valid") == 0 ? fields[1] : fields[2];
    if (strncmp(expected, actual, strlen(actual)) != 0) {
        fail_msg("%s is %s, but should be %s", fields[0], actual, expected);
    }
}

static void pairs_share_a_key_as_labelled(void **) {
    assert_true(check_rows(TESTS_DIRECTORY "/names/cases/pairs.tsv", check_pair) > 50);
}

static void names_are_validated_as_labelled(void **) {
    assert_true(check_rows(TESTS_DIRECTORY "/names/cases/validity.tsv", check_validity) > 40);
}

/* In Turkish, the lower case of I is a dotless i. */
static void a_turkish_locale_changes_nothing(void **state) {
    UErrorCode code = U_ZERO_ERROR;
    uloc_setDefault("tr_TR", &code);
    assert_string_equal(uloc_getDefault(), "tr_TR");
    assert_non_null(setlocale(LC_ALL, "C.UTF-8"));
    pairs_share_a_key_as_labelled(state);
    names_are_validated_as_labelled(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        /* First, so that the table of characters is filled under that locale. */
        cmocka_unit_test(a_turkish_locale_changes_nothing),
        cmocka_unit_test(pairs_share_a_key_as_labelled),
        cmocka_unit_test(names_are_validated_as_labelled),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
