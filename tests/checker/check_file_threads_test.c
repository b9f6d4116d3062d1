#include "checker/check_file.h"

#include <dibs/lifecycle.h>

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "support/testing.h"

static dibs_checker *open_with_claimed_name(const char *name) {
    scratch_clear();
    dibs_checker *checker = nullptr;
    dibs_answer answer;
    assert_ok(dibs_init(scratch("store").text, nullptr, nullptr));
    assert_ok(dibs_open(&checker, scratch("store").text, nullptr, nullptr));
    assert_ok(dibs_claim(checker, string_wrap(name), DIBS_NOBODY, &answer, nullptr));
    return checker;
}

static dibs_status check_list_to_file(const char *output_path, const char *list_text,
                                      bool *all_free, dibs_error *error) {
    dibs_checker *const checker = open_with_claimed_name("user77777");
    list_reader *list = nullptr;
    write_whole_file(scratch("list").text, list_text, strlen(list_text));
    assert_ok(list_open_live(&list, scratch("list").text, nullptr, nullptr));
    const int output = open(output_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    const dibs_status status = check_file(checker, list, RESULTS_TEXT, output, all_free, error);
    close(output);
    list_close(list);
    dibs_close(checker);
    return status;
}

static void assert_output(const char *expected) {
    buffer lines = read_whole_file(scratch("results").text);
    assert_string_equal(lines.data, expected);
    buffer_free(&lines);
}

static void assert_list_results(const char *list_text, const char *expected, bool expected_free) {
    bool all_free = !expected_free;
    assert_ok(check_list_to_file(scratch("results").text, list_text, &all_free, nullptr));
    assert_output(expected);
    assert_int_equal(all_free, expected_free);
}

/* Creates a CSV list of many blocks, and its expected output. */
static void make_long_list(buffer *list, buffer *expected) {
    assert_true(buffer_append_string(list, "id,username\n"));
    for (int row = 0; row < 100000; row++) {
        char line[32];
        snprintf(line, sizeof line, "%d,user%d\n", row, row);
        assert_true(buffer_append_string(list, line));
        snprintf(line, sizeof line, "%s\tuser%d\n", row == 77777 ? "taken" : "free", row);
        assert_true(buffer_append_string(expected, line));
    }
}

static void answers_come_in_input_order_up_to_any_failure(void **) {
    buffer list = {};
    buffer expected = {};
    make_long_list(&list, &expected);
    assert_list_results(list.data, expected.data, false);

    bool all_free = true;
    dibs_error error;
    assert_true(buffer_append_string(&list, "0,\"open\n1,ann\n"));
    assert_int_equal(check_list_to_file(scratch("results").text, list.data, &all_free, &error),
                     DIBS_BAD_INPUT);
    assert_contains(error.message, "list:100002: a quote is never closed");
    assert_output(expected.data);
    assert_false(all_free);
    buffer_free(&list);
    buffer_free(&expected);
}

static void a_list_is_all_free_only_if_each_name_is(void **) {
    assert_list_results("", "", true);
    assert_list_results("ann\nbob\n", "free\tann\nfree\tbob\n", true);
    assert_list_results("ann\nb\xFF\n", "free\tann\ninvalid\tb\\xff\tbad_utf8\n", false);
}

static void a_malformed_record_is_invalid_and_is_not_printed(void **) {
    assert_list_results("id,username\nann\n1,\n",
                        "invalid\t\tbad_character\ninvalid\t\ttoo_short\n", false);
}

static void a_failed_write_is_an_error(void **) {
    bool all_free = true;
    dibs_error error;
    assert_int_equal(check_list_to_file("/dev/full", "ann\n", &all_free, &error), DIBS_IO_ERROR);
    assert_contains(error.message, "cannot write the results");
    assert_false(all_free);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_come_in_input_order_up_to_any_failure),
        cmocka_unit_test(a_list_is_all_free_only_if_each_name_is),
        cmocka_unit_test(a_malformed_record_is_invalid_and_is_not_printed),
        cmocka_unit_test(a_failed_write_is_an_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
