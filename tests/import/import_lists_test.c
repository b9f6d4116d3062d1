#include <stdio.h>

#include "support/checker_fixture.h"

static const dibs_import_options DEFAULTS = {};

static void a_list_becomes_a_store_in_which_its_names_are_taken(void **) {
    const import_outcome outcome = import_text("marta\nZoë\nbob\n", DEFAULTS);
    assert_ok(outcome.status);
    assert_true(outcome.report.created);
    assert_int_equal(outcome.report.imported, 3);
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_AUTO);
    const dibs_name names[] = {string_wrap("MARTA"), string_wrap("zoë"), string_wrap("martha")};
    dibs_answer answers[COUNT_OF(names)];
    assert_ok(dibs_check_many(checker, names, COUNT_OF(names), answers, nullptr));
    assert_int_equal(answers[0].verdict, DIBS_TAKEN);
    assert_int_equal(answers[1].verdict, DIBS_TAKEN);
    assert_int_equal(answers[2].verdict, DIBS_FREE);
    assert_false(answers[0].asked_store);
    dibs_close(checker);
}

static void record_read_progress(const dibs_import_progress *progress, void *last) {
    if (progress->phase == DIBS_IMPORT_READING) {
        *(dibs_import_progress *)last = *progress;
    }
}

static void read_progress_is_measured_against_the_file_size(void **) {
    dibs_import_progress last = {};
    assert_ok(import_text("marta\nbob\n", (dibs_import_options){.on_progress = record_read_progress,
                                                                .context = &last})
                  .status);
    assert_int_equal(last.done, 10);
    assert_int_equal(last.total, 10);
}

static void a_new_store_reserves_the_built_in_names(void **) {
    assert_ok(import_text("marta\n", DEFAULTS).status);
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_NONE);
    dibs_answer answer;
    assert_ok(dibs_check(checker, string_wrap("Adm1n"), &answer, nullptr));
    assert_int_equal(answer.verdict, DIBS_RESERVED);
    dibs_close(checker);
}

static void invalid_and_reserved_names_are_imported(void **) {
    assert_ok(import_text("x\nadmin\n_odd one_\n", DEFAULTS).status);
    assert_stored_record("X", "x/");
    assert_stored_record("admin", "admin/");
    assert_stored_record("_odd one_", "_odd one_/");
}

static void spellings_merge_and_the_first_in_the_input_wins(void **) {
    write_list("first", "ann\nPayPal\npaypal\n");
    write_list("second", "раураӏ\nANN\nbob\n");
    const import_outcome outcome =
        import_files("store", (const char *[]){"first", "second", nullptr}, DEFAULTS);
    assert_ok(outcome.status);
    assert_int_equal(outcome.report.merged, 3);
    assert_stored_record("paypal", "PayPal/");
    assert_stored_record("ann", "ann/");
}

static void an_empty_list_neither_creates_nor_changes_a_store(void **) {
    assert_int_equal(import_text("", DEFAULTS).status, DIBS_BAD_INPUT);
    assert_ok(dibs_init(scratch("store").text, nullptr, nullptr));
    assert_ok(import_text("\n", DEFAULTS).status);
    assert_int_equal(count_claimed("store"), 0);
}

static void a_bad_line_is_reported_and_no_store_is_created(void **) {
    const import_outcome outcome = import_text("ann\n\nb\xFFz\ncy\n", DEFAULTS);
    assert_int_equal(outcome.status, DIBS_BAD_INPUT);
    assert_contains(outcome.error.message, "list:3: ");
    assert_contains(outcome.error.message, "UTF-8");
    assert_int_equal(count_scratch_files(), 1);
}

static void a_bad_or_missing_last_file_leaves_an_existing_store_unchanged(void **) {
    assert_ok(import_text("ann\n", DEFAULTS).status);
    write_list("good", "bob\n");
    write_list("bad", "cy\n\xC3(\n");
    assert_int_equal(
        import_files("store", (const char *[]){"good", "bad", nullptr}, DEFAULTS).status,
        DIBS_BAD_INPUT);
    assert_int_equal(
        import_files("store", (const char *[]){"good", "none", nullptr}, DEFAULTS).status,
        DIBS_NOT_FOUND);
    assert_int_equal(count_claimed("store"), 1);
}

static void bad_lines_can_be_counted_and_skipped(void **) {
    char text[1024];
    snprintf(text, sizeof text, "ann\n%0257d\n%0256d\nb\xFFz\n\u200B\n%s\n", 1, 2,
             "\uFDFA\uFDFA\uFDFA\uFDFA\uFDFA\uFDFA\uFDFA\uFDFA");
    const import_outcome outcome = import_text(text, (dibs_import_options){.skip_bad = true});
    assert_ok(outcome.status);
    assert_int_equal(outcome.report.skipped, 4);
    assert_int_equal(outcome.report.imported, 2);
    assert_contains(outcome.report.first_skipped.message, "list:2: ");
}

static void a_file_that_is_not_a_store_is_not_replaced(void **) {
    write_list("store", "a letter that somebody would like to keep\n");
    assert_int_equal(import_text("ann\n", DEFAULTS).status, DIBS_FOREIGN);
    buffer content = read_whole_file(scratch("store").text);
    assert_contains(content.data, "would like to keep");
    buffer_free(&content);
}

static void a_dry_run_reports_and_writes_nothing(void **) {
    const dibs_import_options dry_run_options = {.dry_run = true};
    import_outcome outcome = import_text("ann\nAnn\nbob\n", dry_run_options);
    assert_int_equal(outcome.report.imported, 2);
    assert_true(outcome.report.created);
    assert_int_equal(count_scratch_files(), 1);

    assert_ok(import_text("ann\n", DEFAULTS).status);
    outcome = import_text("Ann\nbob\n", dry_run_options);
    assert_int_equal(outcome.report.imported, 1);
    assert_int_equal(outcome.report.present, 1);
    assert_false(outcome.report.created);
    assert_stored_record("bob", "absent");
}

static void email_addresses_create_no_store_unless_a_rule_is_given(void **) {
    static const char addresses[] = "ann@example.com\nbob@example.org\ncy\n";
    const import_outcome outcome = import_text(addresses, DEFAULTS);
    assert_int_equal(outcome.status, DIBS_BAD_INPUT);
    assert_contains(outcome.error.message, "--rule email");
    assert_int_equal(count_scratch_files(), 1);
    assert_ok(import_text(addresses, (dibs_import_options){.rule_given = true}).status);
    assert_ok(import_text("dee@example.com\n", DEFAULTS).status);
}

static void handles_and_one_address_are_not_a_list_of_addresses(void **) {
    assert_ok(import_text("@ann.lee\n@bob.b\np@ul\ncy@example.com\n", DEFAULTS).status);
}

static void a_later_import_uses_the_settings_of_the_first(void **) {
    const dibs_settings exact = {.rule = DIBS_RULE_EXACT, .cooldown_ms = DIBS_NO_COOLDOWN};
    assert_ok(import_text("Bob\n", (dibs_import_options){.settings = exact}).status);
    assert_int_equal(import_text("bob\n", DEFAULTS).report.imported, 1);
    assert_ok(import_text("BOB\n", (dibs_import_options){.settings = exact}).status);
    assert_int_equal(count_claimed("store"), 3);
}

static void settings_that_differ_from_the_stores_are_rejected(void **) {
    assert_ok(import_text("ann\n", (dibs_import_options){.settings.rule = DIBS_RULE_ASCII}).status);
    const struct {
        dibs_import_options options;
        const char *message;
    } cases[] = {
        {{.rule_given = true}, "rule is ascii, not unicode"},
        {{.settings.min_length = 3}, "minimum length is 2, not 3"},
        {{.settings.max_length = 20}, "maximum length is 32, not 20"},
        {{.settings.cooldown_ms = DIBS_NO_COOLDOWN}, "is 2592000000, not 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const import_outcome outcome = import_text("bob\n", cases[i].options);
        assert_int_equal(outcome.status, DIBS_BAD_ARGUMENT);
        assert_contains(outcome.error.message, cases[i].message);
    }
    assert_stored_record("bob", "absent");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_list_becomes_a_store_in_which_its_names_are_taken),
        SCRATCH_TEST(read_progress_is_measured_against_the_file_size),
        SCRATCH_TEST(a_new_store_reserves_the_built_in_names),
        SCRATCH_TEST(invalid_and_reserved_names_are_imported),
        SCRATCH_TEST(spellings_merge_and_the_first_in_the_input_wins),
        SCRATCH_TEST(an_empty_list_neither_creates_nor_changes_a_store),
        SCRATCH_TEST(a_bad_line_is_reported_and_no_store_is_created),
        SCRATCH_TEST(a_bad_or_missing_last_file_leaves_an_existing_store_unchanged),
        SCRATCH_TEST(bad_lines_can_be_counted_and_skipped),
        SCRATCH_TEST(a_file_that_is_not_a_store_is_not_replaced),
        SCRATCH_TEST(a_dry_run_reports_and_writes_nothing),
        SCRATCH_TEST(email_addresses_create_no_store_unless_a_rule_is_given),
        SCRATCH_TEST(handles_and_one_address_are_not_a_list_of_addresses),
        SCRATCH_TEST(a_later_import_uses_the_settings_of_the_first),
        SCRATCH_TEST(settings_that_differ_from_the_stores_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
