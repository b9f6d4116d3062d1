#include <fcntl.h>
#include <unistd.h>

#include "support/checker_fixture.h"
#include "support/faults.h"
#include "support/store_clock.h"

static const dibs_import_options DEFAULTS = {};
static const dibs_settings SETTINGS = {.min_length = 3, .max_length = 20, .cooldown_ms = 86400000};

static constexpr int HOUR_MS = 3600000;

static dibs_status export_to_file(const char *file, dibs_checker *checker) {
    const int descriptor = open(scratch(file).text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    const dibs_status status = dibs_export(checker, descriptor, nullptr);
    assert_int_equal(close(descriptor), 0);
    return status;
}

static buffer read_store_export(const char *store_name) {
    dibs_checker *const checker = open_named_checker(store_name, DIBS_INDEX_NONE);
    assert_ok(export_to_file("second_export", checker));
    dibs_close(checker);
    return read_whole_file(scratch("second_export").text);
}

static void assert_store_equals_original(void) {
    buffer original = read_store_export("original");
    buffer restored = read_store_export("store");
    assert_string_equal(restored.data, original.data);
    buffer_free(&original);
    buffer_free(&restored);
}

static void write_sample_records(dibs_checker *checker) {
    const string_view owner = string_wrap("owner \"7\"");
    const dibs_request requests[] = {
        {.action = DIBS_CLAIM, .name = string_wrap("Marta"), .owner = owner},
        {.action = DIBS_CLAIM, .name = string_wrap("Zoë")},
        {.action = DIBS_HOLD, .name = string_wrap("held"), .owner = owner, .hold_ms = HOUR_MS},
        {.action = DIBS_HOLD, .name = string_wrap("expired"), .owner = owner, .hold_ms = 1},
        {.action = DIBS_CLAIM, .name = string_wrap("cooling"), .owner = owner},
        {.action = DIBS_RELEASE, .name = string_wrap("cooling"), .owner = owner},
        {.action = DIBS_CLAIM, .name = string_wrap("both"), .owner = owner},
        {.action = DIBS_RELEASE, .name = string_wrap("both"), .owner = owner},
        {.action = DIBS_HOLD, .name = string_wrap("both"), .owner = owner, .hold_ms = HOUR_MS},
    };
    dibs_answer answers[COUNT_OF(requests)];
    assert_ok(dibs_write_many(checker, requests, COUNT_OF(requests), answers, nullptr));
    assert_ok(dibs_reserve(checker, (string_view[]){string_wrap("acme*")}, 1, nullptr));
    assert_ok(dibs_unreserve(checker, string_wrap("admin"), nullptr));
    store_clock_step(2);
}

/* Makes the store "original", with a record of every kind, and exports it to "export". */
static int set_up_exported_store(void **state) {
    clear_scratch_directory(state);
    store_clock_stop();
    write_list("list", "x\nback\\slash\x01\x7F\"quote\n\uFB01ne\u2028print\n");
    const dibs_import_options options = {.settings = SETTINGS, .list.plain = true};
    assert_ok(import_files("original", (const char *[]){"list", nullptr}, options).status);
    dibs_checker *const checker = open_named_checker("original", DIBS_INDEX_NONE);
    write_sample_records(checker);
    assert_ok(export_to_file("export", checker));
    dibs_close(checker);
    return 0;
}

#define export_test(name) cmocka_unit_test_setup(name, set_up_exported_store)

static void assert_verdict(const char *name, dibs_verdict expected) {
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_AUTO);
    dibs_answer answer;
    assert_ok(dibs_check(checker, string_wrap(name), &answer, nullptr));
    assert_int_equal(answer.verdict, expected);
    dibs_close(checker);
}

static void an_export_restores_everything(void **) {
    const import_outcome outcome = import_file("export", DEFAULTS);
    assert_ok(outcome.status);
    assert_int_equal(outcome.report.names, 8);
    assert_int_equal(outcome.report.patterns, 2);
    assert_store_equals_original();
    assert_stored_record("marta", "Marta/owner \"7\"");
    assert_stored_record("expired", "absent");
    assert_verdict("admin", DIBS_FREE);
    assert_verdict("root", DIBS_RESERVED);
    assert_verdict("acme-corp", DIBS_RESERVED);
    assert_verdict("ab", DIBS_INVALID);
}

static void assert_rename_verdict(dibs_checker *checker, const char *from, dibs_verdict expected) {
    const dibs_request request = {.action = DIBS_RENAME,
                                  .name = string_wrap(from),
                                  .new_name = string_wrap("after"),
                                  .owner = string_wrap("7")};
    dibs_answer answer;
    assert_ok(dibs_write_many(checker, &request, 1, &answer, nullptr));
    assert_int_equal(answer.verdict, expected);
}

static void a_rename_can_be_repeated_in_a_restored_store(void **) {
    const dibs_settings settings = {.cooldown_ms = DIBS_NO_COOLDOWN};
    assert_ok(dibs_init(scratch("original").text, &settings, nullptr));
    assert_ok(dibs_init(scratch("existing").text, &settings, nullptr));
    dibs_checker *checker = open_named_checker("original", DIBS_INDEX_NONE);
    dibs_answer answer;
    assert_ok(dibs_claim(checker, string_wrap("before"), string_wrap("7"), &answer, nullptr));
    assert_rename_verdict(checker, "before", DIBS_RENAMED);
    assert_ok(dibs_claim(checker, string_wrap("before"), string_wrap("8"), &answer, nullptr));
    assert_ok(dibs_claim(checker, string_wrap("other"), string_wrap("8"), &answer, nullptr));
    assert_ok(export_to_file("export", checker));
    dibs_close(checker);

    const char *const stores[] = {"new", "existing"};
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        assert_ok(import_files(stores[i], (const char *[]){"export", nullptr}, DEFAULTS).status);
        checker = open_named_checker(stores[i], DIBS_INDEX_NONE);
        assert_rename_verdict(checker, "before", DIBS_RENAMED);
        assert_rename_verdict(checker, "other", DIBS_NOT_OWNER);
        dibs_close(checker);
    }
}

static void restored_holds_and_cool_downs_expire_on_time(void **) {
    assert_ok(import_file("export", DEFAULTS).status);
    assert_verdict("held", DIBS_TAKEN);
    store_clock_step(HOUR_MS);
    assert_verdict("held", DIBS_FREE);
    assert_verdict("both", DIBS_TAKEN);
    store_clock_step(SETTINGS.cooldown_ms);
    assert_verdict("both", DIBS_FREE);
    assert_verdict("cooling", DIBS_FREE);
}

static void restoring_into_an_empty_store_is_idempotent(void **) {
    assert_ok(dibs_init(scratch("store").text, &SETTINGS, nullptr));
    assert_int_equal(import_file("export", DEFAULTS).report.patterns, 2);
    const import_outcome repeated = import_file("export", DEFAULTS);
    assert_int_equal(repeated.report.present, 8);
    assert_int_equal(repeated.report.patterns, 0);
    assert_store_equals_original();
}

static void an_existing_store_keeps_its_patterns_and_skips_expired_records(void **) {
    assert_ok(dibs_init(scratch("store").text, &SETTINGS, nullptr));
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_NONE);
    assert_ok(dibs_reserve(checker, (string_view[]){string_wrap("ours*")}, 1, nullptr));
    dibs_close(checker);
    store_clock_step(HOUR_MS);
    assert_int_equal(import_file("export", DEFAULTS).report.expired, 1);
    assert_verdict("ourselves", DIBS_RESERVED);
}

static void different_settings_are_rejected_unless_overridden(void **) {
    const dibs_settings shorter = {.min_length = 3, .max_length = 9, .cooldown_ms = 86400000};
    assert_ok(dibs_init(scratch("store").text, &shorter, nullptr));
    const import_outcome outcome = import_file("export", DEFAULTS);
    assert_int_equal(outcome.status, DIBS_BAD_ARGUMENT);
    assert_contains(outcome.error.message, "export: the store's maximum length is 9, not 20");
    assert_ok(import_file("export", (dibs_import_options){.settings.max_length = 9}).status);
}

static void an_export_moves_to_a_store_of_another_rule(void **) {
    assert_ok(
        import_file("export", (dibs_import_options){.settings.rule = DIBS_RULE_EXACT}).status);
    assert_verdict("Marta", DIBS_TAKEN);
    assert_verdict("marta", DIBS_FREE);
}

static void addresses_move_between_rules_without_the_other_rules_defaults(void **) {
    const dibs_import_options unicode_options = {.rule_given = true};
    write_list("list", "ann@example.com\n");
    assert_ok(import_files("names", (const char *[]){"list", nullptr}, unicode_options).status);
    buffer text = read_store_export("names");
    buffer_free(&text);
    assert_ok(import_file("second_export", (dibs_import_options){.settings.rule = DIBS_RULE_EMAIL})
                  .status);
    assert_verdict("Ann@example.com", DIBS_TAKEN);
    assert_verdict("longer.than.any.username.may.be@example.com", DIBS_FREE);

    text = read_store_export("store");
    buffer_free(&text);
    const import_outcome reverse_import =
        import_files("back", (const char *[]){"second_export", nullptr}, unicode_options);
    assert_ok(reverse_import.status);
    assert_int_equal(reverse_import.report.patterns, 0);
}

static void a_truncated_export_imports_nothing(void **) {
    buffer complete = read_whole_file(scratch("export").text);
    const size_t min_size = strlen("{\"dibs_export\"");
    for (size_t size = min_size; size < complete.size - 1; size++) {
        if (size > 100 && size + 600 < complete.size && size % 50 != 0) {
            continue; /* the many built-in patterns have the same form */
        }
        write_whole_file(scratch("truncated").text, complete.data, size);
        assert_int_equal(import_file("truncated", (dibs_import_options){.skip_bad = true}).status,
                         DIBS_BAD_INPUT);
    }
    assert_int_not_equal(access(scratch("store").text, F_OK), 0);
    buffer_free(&complete);
}

static void a_large_store_round_trips(void **) {
    write_numbered_list("list", 40000);
    assert_ok(import_files("original", (const char *[]){"list", nullptr}, DEFAULTS).status);
    buffer text = read_store_export("original");
    buffer_free(&text);
    assert_int_equal(import_file("second_export", DEFAULTS).report.imported, 40008);
    assert_store_equals_original();
}

static void a_failed_write_or_allocation_is_an_error(void **) {
    dibs_checker *const checker = open_named_checker("original", DIBS_INDEX_NONE);
    const int read_only = open(scratch("export").text, O_RDONLY | O_CLOEXEC);
    dibs_error error;
    assert_int_equal(dibs_export(checker, read_only, &error), DIBS_IO_ERROR);
    assert_contains(error.message, "cannot write the export");
    close(read_only);
    bool failed = true;
    for (size_t success_count = 0; failed; success_count++) {
        fail_allocation_after(success_count);
        const dibs_status status = export_to_file("second_export", checker);
        failed = allocation_failed();
        assert_int_equal(status, failed ? DIBS_NO_MEMORY : DIBS_OK);
    }
    dibs_close(checker);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        export_test(an_export_restores_everything),
        SCRATCH_TEST(a_rename_can_be_repeated_in_a_restored_store),
        export_test(restored_holds_and_cool_downs_expire_on_time),
        export_test(restoring_into_an_empty_store_is_idempotent),
        export_test(an_existing_store_keeps_its_patterns_and_skips_expired_records),
        export_test(different_settings_are_rejected_unless_overridden),
        export_test(an_export_moves_to_a_store_of_another_rule),
        SCRATCH_TEST(addresses_move_between_rules_without_the_other_rules_defaults),
        export_test(a_truncated_export_imports_nothing),
        export_test(a_large_store_round_trips),
        export_test(a_failed_write_or_allocation_is_an_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
