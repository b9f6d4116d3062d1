#include "formats/helpers.h"

static const dibs_list_options WITH_OWNERS = {.owner_column = "id"};
static const dibs_list_options NO_HEADER = {.no_header = true};

static void each_delimiter_is_recognised(void **) {
    assert_reads("id,username\n1,007\n2,bob\n", WITH_OWNERS, "2:007=1 3:bob=2 ");
    assert_reads("id;username;score\n1;ann;1,5\n2;bob;2,5\n", WITH_OWNERS, "2:ann=1 3:bob=2 ");
    assert_reads("id\tusername\tcity\n1\tann\tRome, Italy\n", WITH_OWNERS, "2:ann=1 ");
    assert_reads("sep=:\nid:username\n1:ann\n", WITH_OWNERS, "3:ann=1 ");
}

static void quoted_cells_can_hold_delimiters_quotes_and_lines(void **) {
    assert_reads("\"id\",\"bio\",\"username\"\r\n\"1\",\"a,\r\n\"\"b\"\"\n\",\"an\"\"n\"\r\n2,5\" "
                 "disk, \"bob\" \r\n3,5\" disk,cy\r\n",
                 WITH_OWNERS, "2:an\"n=1 5:!bad_character 6:cy=3 ");
    assert_reads("\"ann\"\n\"bob\"\n", NO_HEADER, "1:ann 2:bob ");
    assert_reads("id\tbio\tusername\n1\t\"Hi\" he said\tann\n", WITH_OWNERS, "2:ann=1 ");
}

static void an_unclosed_quote_is_an_error(void **) {
    assert_rejected("id,username\n1,ann\n2,\"bob\n3,cy\n", DEFAULTS, ":3: a quote is never closed");
    assert_rejected("id,username\n1,\"ann\n2,bob\n3,\"cy\"\n", DEFAULTS,
                    ":2: a quote is not closed");
}

static void titles_empty_rows_and_repeated_headers_are_skipped(void **) {
    assert_reads("Our users\n\nID,User Name\n1,ann\n,\n\nID,User Name\n2,bob\n", WITH_OWNERS,
                 "4:ann=1 8:bob=2 ");
    assert_reads("Exported,2024-01-01,\n,,\nid,user,city\n1,ann,Rome\n", WITH_OWNERS, "4:ann=1 ");
    assert_reads("Users, all of them\nid;username\n1;ann\n", WITH_OWNERS, "3:ann=1 ");
}

static void users_above_the_header_are_not_skipped_as_titles(void **) {
    const dibs_list_options login_column = {.column = "login"};
    assert_rejected("ann,1\nbob,2\nlogin,id\nzoe,3\n", login_column,
                    "line 1, \"ann,1\", looks like data, yet is above the header in line 3");
    assert_rejected("ann,1,\nlogin,id,notes\nzoe,3,\n", login_column, "above the header");
    assert_rejected("ann\nlogin\nzoe\n", login_column, "above the header");
    assert_file_rejected("a.csv", BYTES("ann\nbob\n\nlogin\nzoe\n"), DEFAULTS, "above the header");

    assert_file_reads("a.csv", BYTES("ann\nbob\n\nlogin\n"), NO_HEADER, "1:ann 2:bob 4:login ");
    assert_file_reads("a.csv", BYTES("Staff\n\nlogin\nzoe\n"), DEFAULTS, "4:zoe ");
    assert_reads("Site,Rome\nYear,2024\n\nlogin,id\nzoe,3\n", login_column, "5:zoe ");
    assert_reads("Staff,\nlogin,id\nzoe,3\n", login_column, "3:zoe ");
}

static void an_unambiguous_column_is_selected_and_otherwise_all_are_listed(void **) {
    assert_reads("name,email,login\nAnn A,a@b.c,ann\n", DEFAULTS, "2:ann ");
    assert_reads("id,name\n1,ann\n", DEFAULTS, "2:ann ");
    assert_rejected("name,email\nAnn,a@b.c\n", DEFAULTS, "The columns are 1 \"name\", 2 \"email\"");
    assert_file_rejected("a.csv", BYTES("Report\nMay\nred;green\nann;bob\n"), DEFAULTS,
                         "1 \"red\"");
    assert_rejected("red,green\nann,bob\n", DEFAULTS, "1 \"red\", 2 \"green\"");
    assert_rejected("1,ann\n2,user\n3,bob\n", DEFAULTS, "Its first row has 1 \"1\", 2 \"ann\"");
}

static void columns_are_selected_by_name_or_number(void **) {
    const char *const table = "Nr;Pr\u00E9nom\n1;ann\n2;bob\n";
    assert_reads(table, (dibs_list_options){.column = "PR\u00C9NOM", .owner_column = "1"},
                 "2:ann=1 3:bob=2 ");
    assert_reads(table, (dibs_list_options){.column = "2"}, "2:ann 3:bob ");
    assert_reads("1,ann\n2,bob\n", (dibs_list_options){.column = "2"}, "1:ann 2:bob ");
    assert_rejected(table, (dibs_list_options){.column = "nom"}, "no column \"nom\"");
    assert_rejected(table, (dibs_list_options){.column = "3"}, "no column \"3\"");
    assert_rejected(table, (dibs_list_options){.column = "0"}, "no column \"0\"");
    assert_rejected("a,A\nx,y\n", (dibs_list_options){.column = "a"}, "several columns");
    assert_rejected("ann\nbob\n", WITH_OWNERS, "no column \"id\"");
}

static void an_ambiguous_first_row_is_rejected(void **) {
    assert_rejected("red,green\nann,bob\n", (dibs_list_options){.column = "1"}, "--no-header");
    assert_reads("red,green\nann,bob\n", (dibs_list_options){.column = "1", .no_header = true},
                 "1:red 2:ann ");
    assert_rejected("ann,owner\nbob,member\n", (dibs_list_options){.column = "1"}, "--no-header");
    assert_reads("ann7,owner\nbob,member\n", (dibs_list_options){.column = "1"}, "1:ann7 2:bob ");
    assert_rejected("username\nann\n", DEFAULTS, "line 1, \"username\", could be a header");
    assert_rejected("user\nann\n", DEFAULTS, "--no-header");
    assert_reads("user\nann\n", (dibs_list_options){.no_header = true}, "1:user 2:ann ");
    assert_reads("user\nann\nuser\n", (dibs_list_options){.column = "user"}, "2:ann 3:user ");
}

static void a_csv_file_can_have_one_column_with_a_header(void **) {
    assert_file_reads("a.CSV", BYTES("Our users\n\nUsername\nann\n\"b,b\"\n"), DEFAULTS,
                      "4:ann 5:b,b ");
    assert_file_reads("a.csv", BYTES("```csv\nuser\nann\n```\n"), DEFAULTS, "3:ann ");
}

static void an_unknown_header_of_a_single_column_is_rejected(void **) {
    const string_view list = BYTES("Member\nann\nusername\n");
    assert_file_rejected("a.csv", list, DEFAULTS, "line 1, \"Member\", could be a header");
    assert_file_rejected("a.tsv", BYTES("Column1\nann\n"), DEFAULTS, "could be a header");
    assert_file_rejected("a.txt", list, (dibs_list_options){.column = "1"}, "could be a header");
    assert_file_reads("a.csv", list, (dibs_list_options){.column = "member"}, "2:ann 3:username ");
    assert_file_reads("a.csv", list, NO_HEADER, "1:Member 2:ann 3:username ");
    assert_file_reads("a.txt", list, DEFAULTS, "1:Member 2:ann 3:username ");
    assert_file_reads("a.csv", BYTES("ann@b.c\nbob@b.c\n"), DEFAULTS, "1:ann@b.c 2:bob@b.c ");
}

static void a_distinct_first_row_of_a_single_column_is_ambiguous(void **) {
    static const char *const LISTS[] = {
        "Mitglied\nann\nbob\n", "Members\nAnn\nBob\n", "users\nann\nbob\n",
        "class of 2024\nann\n", "ユーザー\nann\n",     "Логин\nОлена\n",
        "courriel\nann@b.c\n",  "\"Wer\"\n\"ann\"\n",  "Members\n",
        "Nick\nAnn\nBob\n",     "alias\nann\n",        "Gamertag\nAnn\n",
        "?column?\nann\n",
    };
    for (size_t i = 0; i < COUNT_OF(LISTS); i++) {
        assert_file_rejected("a.csv", string_wrap(LISTS[i]), DEFAULTS, "could be a header");
    }
}

static void a_plain_list_can_have_a_table_extension(void **) {
    assert_file_reads("a.csv", BYTES("ann\r\nBob\r\ncy7\r\n"), DEFAULTS, "1:ann 2:Bob 3:cy7 ");
    assert_file_reads("a.csv", BYTES("Ann\nBob\ncy\n"), DEFAULTS, "1:Ann 2:Bob 3:cy ");
    assert_file_reads("a.csv", BYTES("user1\nann\n"), DEFAULTS, "1:user1 2:ann ");
    assert_file_reads("a.csv", BYTES("ann\n"), DEFAULTS, "1:ann ");
    assert_reads("nick,u1\nann,u2\n", (dibs_list_options){.column = "1"}, "1:nick 2:ann ");
    assert_file_reads("a.tsv", BYTES("олена\nілля\n"), DEFAULTS, "1:олена 2:ілля ");
    assert_reads("\"ann\"\n\"bob\"\n", DEFAULTS, "1:ann 2:bob ");
}

static void a_last_row_of_totals_is_a_parse_error(void **) {
    assert_reads("username,id\nann,1\nTotal,1\n,\n\n", WITH_OWNERS, "2:ann=1 3:!bad_character ");
    assert_reads("id;username\n1;ann\n\"Grand total:\";1", WITH_OWNERS,
                 "2:ann=1 3:!bad_character ");
    assert_file_reads("a.csv", BYTES("login\nann\nTOTAL\n"), DEFAULTS, "2:ann 3:!bad_character ");

    assert_reads("username,id\nann,1\nTotal,2\ntotally,3\n", WITH_OWNERS,
                 "2:ann=1 3:Total=2 4:totally=3 ");
    assert_reads("username,id\nTotal,2\n", WITH_OWNERS, "2:Total=2 ");
    assert_reads("username,id\nann,1\n_sum_,2\n", WITH_OWNERS, "2:ann=1 3:_sum_=2 ");
    assert_reads("ann\nTotal\n", DEFAULTS, "1:ann 2:Total ");
}

static void the_name_total_is_read_at_a_block_boundary(void **) {
    buffer text = {};
    buffer expected = {};
    append_text(&text, "username,id\n");
    for (int row = 0; row <= 50000; row++) {
        const char *const name = row % 2 == 0 ? "ann" : "Total";
        append_text(&text, "%s,%d\n", name, row);
        append_text(&expected, "%d:%s=%d ", 2 + row, name, row);
    }
    assert_reads(text.data, WITH_OWNERS, expected.data);
    buffer_free(&text);
    buffer_free(&expected);
}

static void a_row_that_only_starts_like_a_code_fence_is_kept(void **) {
    assert_reads("```csv\nusername,id\n```ann,1\n```\n", WITH_OWNERS, "3:```ann=1 ");
}

static void a_row_of_the_wrong_width_is_a_parse_error(void **) {
    assert_reads("username,id,city\nann,1,Rome,Italy\nbob,2\ncy,3,Oslo,\n,4,Bern\nTotal\n",
                 WITH_OWNERS, "2:!bad_character 3:bob=2 4:cy=3 5:!too_short 6:!bad_character ");
    assert_reads("id,username\n\xFF,ann\n", WITH_OWNERS, "2:!bad_character ");
}

static void a_table_with_colons_or_spaces_is_not_read_as_a_plain_list(void **) {
    const char *const passwd =
        "root:x:0:0:root:/root:/bin/sh\nann:x:1:1:Ann Lee:/home/ann:/bin/sh\n";
    assert_rejected(passwd, DEFAULTS, "Its first row has 1 \"root\"");
    assert_reads(passwd, (dibs_list_options){.column = "1", .owner_column = "3"},
                 "1:root=0 2:ann=1 ");
    assert_rejected("     12 ann\n      3 bob\n", DEFAULTS, "spaces between its columns");
    assert_rejected("user  role\nann   admin\n", DEFAULTS, "spaces between its columns");
    assert_rejected("ann a@b.c\nbob b@b.c\n", (dibs_list_options){.column = "1"}, "spaces between");
    assert_rejected("<!DOCTYPE html>\n<title>404</title>\n", DEFAULTS, "a web page");
    assert_rejected("<table border=\"1\">\n  <tr>\n", DEFAULTS, "an HTML table");

    assert_reads("a:b\nann\n", DEFAULTS, "1:a:b 2:ann ");
    assert_reads("Ann Lee\nBob 2\nCy Ray\n", DEFAULTS, "1:Ann Lee 2:Bob 2 3:Cy Ray ");
    assert_reads("Bob 1\nBob 2\n", (dibs_list_options){.plain = true}, "1:Bob 1 2:Bob 2 ");
    assert_file_reads("a.csv", BYTES("login\na:b\nc:d\n"), DEFAULTS, "2:a:b 3:c:d ");
}

static void a_column_of_full_names_is_not_selected_by_default(void **) {
    const char *const table = "name,alias\nadmin,root\nAnn Lee,ann\nBob Ray,bob\n";
    assert_rejected(table, DEFAULTS, "The columns are 1 \"name\", 2 \"alias\"");
    assert_rejected("{\"name\":\"Ann Lee\",\"alias\":\"ann\"}\n", DEFAULTS, "2 \"alias\"");
    assert_reads(table, (dibs_list_options){.column = "name"}, "2:admin 3:Ann Lee 4:Bob Ray ");
    assert_reads("id,username\n1,Ann Lee\n", DEFAULTS, "2:Ann Lee ");
    assert_reads("name,city\nann,New York\nb b,Le Mans\ncy,Rome\n", DEFAULTS, "2:ann 3:b b 4:cy ");
}

static void a_header_repeated_in_another_order_is_an_error(void **) {
    assert_rejected("id,username\n1,ann\nusername,id\nbob,2\n", WITH_OWNERS,
                    ":3: the header is repeated");
}

static void a_spreadsheet_text_formula_is_unwrapped(void **) {
    assert_reads("id,username\n=\"01\",=\"007\"\n2,\"=\"\"008\"\"\"\n3,=\"\n", WITH_OWNERS,
                 "2:007=01 3:008=2 4:=\"=3 ");
}

static void an_owner_with_a_nul_byte_is_a_parse_error(void **) {
    assert_file_reads("a.csv", BYTES("id,username\n1\0x,ann\n"), WITH_OWNERS, "2:!bad_character ");
}

static void a_null_owner_means_unowned(void **) {
    assert_reads("id\tusername\nNULL\tann\n\\N\tbob\n\tNULL\n4\t\\N\n", WITH_OWNERS,
                 "2:ann 3:bob 4:NULL 5:!too_short ");
}

static void the_output_of_psql_is_read(void **) {
    assert_reads("SET\n id | username \n----+----------\n  1 | ann\n    | ---\n(2 rows)\n\n",
                 WITH_OWNERS, "4:ann=1 5:--- ");
    assert_reads(" alias \n-------\n a|n\n ---\n(2 Zeilen) \n\n", DEFAULTS, "3:a|n 4:--- ");
    assert_reads("id|username\n1|ann\n(1 row)\n", WITH_OWNERS, "2:ann=1 ");
    assert_reads("alias\nann\n(1 row)\n", DEFAULTS, "2:ann ");
    assert_reads(" username \n----------\n(0 rows)\n", DEFAULTS, "");
    assert_rejected(" user | id \n------+----\n a   +|  1\n b    |\n", DEFAULTS,
                    ":3: a value continues");
    assert_rejected(" user │ id \n──────┼────\n ann  │  1\n", DEFAULTS, "export it as CSV");
    assert_rejected("user id\n---- --\nann   1\n", DEFAULTS, "export it as CSV");
    assert_rejected("-[ RECORD 1 ]-\nusername | ann\n", DEFAULTS, "leave out -x");
}

static void the_output_of_mysql_is_read(void **) {
    assert_reads("id\tusername\n1\tCORP\\\\tom\n2\tCORP\\tim\n", WITH_OWNERS,
                 "2:CORP\\tom=1 3:CORP\\tim=2 ");
    assert_reads("+------+----------+\n| id   | username |\n+------+----------+\n|    1 | ann      "
                 "|\n| NULL | bob      |\n+------+----------+\n",
                 WITH_OWNERS, "4:ann=1 5:bob ");
    assert_reads("+-----+\n| ann |\n| bob |\n+-----+\n", DEFAULTS, "2:ann 3:bob ");
    assert_reads("+-----+\n| ann |\n+-----+\n", DEFAULTS, "2:ann ");
}

static void multiline_rows_are_read_across_block_boundaries(void **) {
    buffer text = {};
    buffer expected = {};
    append_text(&text, "id,bio,username\r\n");
    for (int row = 0; row < 50000; row++) {
        append_text(&text, "%d,\"%*s\"\"\r\n9,x,y\r\n\",u%d\r\n", row, row % 13, "", row);
        append_text(&expected, "%d:u%d=%d ", 2 + 3 * row, row, row);
    }
    assert_reads(text.data, WITH_OWNERS, expected.data);
    buffer_free(&text);
    buffer_free(&expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_delimiter_is_recognised),
        cmocka_unit_test(quoted_cells_can_hold_delimiters_quotes_and_lines),
        cmocka_unit_test(an_unclosed_quote_is_an_error),
        cmocka_unit_test(titles_empty_rows_and_repeated_headers_are_skipped),
        cmocka_unit_test(users_above_the_header_are_not_skipped_as_titles),
        cmocka_unit_test(an_unambiguous_column_is_selected_and_otherwise_all_are_listed),
        cmocka_unit_test(columns_are_selected_by_name_or_number),
        cmocka_unit_test(an_ambiguous_first_row_is_rejected),
        cmocka_unit_test(a_csv_file_can_have_one_column_with_a_header),
        cmocka_unit_test(an_unknown_header_of_a_single_column_is_rejected),
        cmocka_unit_test(a_distinct_first_row_of_a_single_column_is_ambiguous),
        cmocka_unit_test(a_plain_list_can_have_a_table_extension),
        cmocka_unit_test(a_last_row_of_totals_is_a_parse_error),
        cmocka_unit_test(the_name_total_is_read_at_a_block_boundary),
        cmocka_unit_test(a_row_that_only_starts_like_a_code_fence_is_kept),
        cmocka_unit_test(a_row_of_the_wrong_width_is_a_parse_error),
        cmocka_unit_test(a_table_with_colons_or_spaces_is_not_read_as_a_plain_list),
        cmocka_unit_test(a_column_of_full_names_is_not_selected_by_default),
        cmocka_unit_test(a_header_repeated_in_another_order_is_an_error),
        cmocka_unit_test(a_spreadsheet_text_formula_is_unwrapped),
        cmocka_unit_test(an_owner_with_a_nul_byte_is_a_parse_error),
        cmocka_unit_test(a_null_owner_means_unowned),
        cmocka_unit_test(the_output_of_psql_is_read),
        cmocka_unit_test(the_output_of_mysql_is_read),
        cmocka_unit_test(multiline_rows_are_read_across_block_boundaries),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
