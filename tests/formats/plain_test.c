#include "base/random.h"
#include "formats/helpers.h"

static void any_line_ending_counts_as_one_line(void **) {
    assert_reads("ann\nbob\r\ncy\rdee", DEFAULTS, "1:ann 2:bob 3:cy 4:dee ");
    assert_reads("\n\r\n\rann\r\r\n", DEFAULTS, "4:ann ");
}

static void blanks_and_byte_order_marks_are_trimmed(void **) {
    assert_reads("\xEF\xBB\xBF"
                 "ann\n  bob \n \n\tcy\t\n\u00A0dee\u00A0\n\xEF\xBB\xBF"
                 "eve f\n",
                 DEFAULTS, "1:ann 2:bob 4:cy 5:dee 6:eve f ");
    assert_reads("voil\u00E0\n", DEFAULTS, "1:voil\u00E0 ");
    assert_reads("ann\t\nbob\t\n", DEFAULTS, "1:ann 2:bob ");
}

static void an_empty_list_has_no_entries(void **) {
    assert_reads("", DEFAULTS, "");
    assert_reads(" \n\n", DEFAULTS, "");
    assert_file_reads("empty.csv", BYTES(",,\n"), DEFAULTS, "");
}

static void a_few_names_with_delimiters_do_not_make_a_table(void **) {
    assert_reads("a,b\nann\n---\nc;d\n\"e\nbob\nuser\n007\n", DEFAULTS,
                 "1:a,b 2:ann 3:--- 4:c;d 5:\"e 6:bob 7:user 8:007 ");
}

static void the_plain_option_reads_every_line_literally(void **) {
    assert_reads("id,username\n1,ann\n(1 row)\n", (dibs_list_options){.plain = true},
                 "1:id,username 2:1,ann 3:(1 row) ");
    assert_rejected("ann\n", (dibs_list_options){.plain = true, .column = "1"}, "no columns");
}

static void a_long_line_is_a_parse_error_and_one_over_the_limit_is_rejected(void **) {
    buffer text = {};
    buffer expected = {};
    append_text(&text, "%0256d\n%0257d\nann\n", 1, 2);
    append_text(&expected, "1:%0256d 2:!too_long 3:ann ", 1);
    assert_reads(text.data, DEFAULTS, expected.data);
    while (text.size < 17 << 20) {
        append_text(&text, "%01000d", 0);
    }
    assert_file_rejected("long", (string_view){text.data, text.size}, DEFAULTS,
                         ":4: the line is longer than 16 MiB");
    buffer_free(&text);
    buffer_free(&expected);
}

static void unsupported_formats_are_rejected_with_advice(void **) {
    assert_rejected("PK\x03\x04 and so on\n", DEFAULTS, "save it as CSV");
    assert_rejected("[\n  \"ann\"\n]\n", DEFAULTS, "JSON array");
    assert_file_rejected("list", BYTES("a\0n\0n\0\n\0b\0o\0b\0\n\0"), DEFAULTS,
                         "--encoding utf-16le");
    assert_int_equal(read_list(scratch("missing").text, nullptr, nullptr, nullptr), DIBS_NOT_FOUND);
    assert_int_equal(read_list(scratch("").text, nullptr, nullptr, nullptr), DIBS_IO_ERROR);
}

static void random_lines_read_the_same_from_a_file_and_from_memory(void **) {
    static const char *const ENDINGS[] = {"\n", "\r\n", "\r", " \n"};
    uint64_t seed = 1;
    buffer text = {};
    buffer expected = {};
    for (int line = 1; line <= 200000; line++) {
        const int width = 1 + (int)random_next_below(&seed, line % 100 == 0 ? 200 : 6);
        append_text(&text, "%0*d%s", width, line % 10, ENDINGS[random_next_below(&seed, 4)]);
        append_text(&expected, "%d:%0*d ", line, width, line % 10);
    }
    assert_file_reads("random", (string_view){text.data, text.size}, DEFAULTS, expected.data);

    list_block block = {};
    buffer entries = {};
    assert_true(list_parse_plain_text(&block, (string_view){text.data, text.size}));
    describe_block(&entries, &block);
    assert_string_equal(entries.data, expected.data);
    assert_true(list_parse_plain_text(&block, (string_view){}));
    assert_int_equal(block.count, 0);
    block_free(&block);
    buffer_free(&entries);
    buffer_free(&text);
    buffer_free(&expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_line_ending_counts_as_one_line),
        cmocka_unit_test(blanks_and_byte_order_marks_are_trimmed),
        cmocka_unit_test(an_empty_list_has_no_entries),
        cmocka_unit_test(a_few_names_with_delimiters_do_not_make_a_table),
        cmocka_unit_test(the_plain_option_reads_every_line_literally),
        cmocka_unit_test(a_long_line_is_a_parse_error_and_one_over_the_limit_is_rejected),
        cmocka_unit_test(unsupported_formats_are_rejected_with_advice),
        cmocka_unit_test(random_lines_read_the_same_from_a_file_and_from_memory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
