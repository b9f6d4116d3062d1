#include "support/checker_fixture.h"
#include "support/store_clock.h"

static const dibs_import_options PLAIN = {};
static const dibs_import_options WITH_OWNERS = {.list.owner_column = "id"};
static const dibs_import_options KEEP_FIRST = {.list.owner_column = "id", .keep_first = true};

static const char CONFLICTING_TABLE[] = "id,username\n1,Bob\n2,ann\n3,bob\n1,BOB\n";

/* The claim that on_progress makes, once, when an import reaches `phase`. */
static struct {
    dibs_checker *checker;
    dibs_import_phase phase;
    const char *name, *owner;
} concurrent_claim;

static void write_name(dibs_action action, const char *name, const char *owner) {
    const dibs_request request = {
        .action = action, .name = string_wrap(name), .owner = string_wrap(owner)};
    dibs_answer answer;
    assert_ok(dibs_write_many(concurrent_claim.checker, &request, 1, &answer, nullptr));
    assert_true(answer.changed);
}

static void claim_during_import(const dibs_import_progress *progress, void *) {
    if (progress->phase == concurrent_claim.phase && concurrent_claim.name != nullptr) {
        store_clock_step(1);
        write_name(DIBS_CLAIM, concurrent_claim.name, concurrent_claim.owner);
        concurrent_claim.name = nullptr;
    }
}

static import_outcome import_during_claim(const char *text, dibs_import_options options,
                                          dibs_import_phase phase, const char *owner) {
    concurrent_claim.phase = phase;
    concurrent_claim.name = "Bob";
    concurrent_claim.owner = owner;
    options.on_progress = claim_during_import;
    return import_text(text, options);
}

static int open_existing_store(void **state) {
    clear_scratch_directory(state);
    store_clock_stop();
    assert_ok(dibs_init(scratch("store").text, nullptr, nullptr));
    concurrent_claim.checker = open_checker_with_index(DIBS_INDEX_AUTO);
    return 0;
}

static int close_existing_store(void **) {
    dibs_close(concurrent_claim.checker);
    return 0;
}

#define existing_store_test(name)                                                                  \
    cmocka_unit_test_setup_teardown(name, open_existing_store, close_existing_store)

static void two_owners_of_a_key_are_reported_and_no_store_is_created(void **) {
    for (int is_dry_run = 0; is_dry_run < 2; is_dry_run++) {
        const import_outcome outcome =
            import_text(CONFLICTING_TABLE,
                        (dibs_import_options){.list = WITH_OWNERS.list, .dry_run = is_dry_run});
        assert_int_equal(outcome.status, DIBS_CONFLICT);
        assert_string_equal(outcome.conflicts, "Bob/1@list:2 bob/3@list:4\n");
        assert_contains(outcome.error.message, "1 conflict, so nothing was imported");
        assert_int_equal(outcome.report.merged, 1);
        assert_int_equal(count_scratch_files(), 1);
    }
}

static void without_a_callback_the_error_locates_the_first_conflict(void **state) {
    const import_outcome outcome = import_text(
        CONFLICTING_TABLE, (dibs_import_options){.list = WITH_OWNERS.list, .context = state});
    assert_contains(outcome.error.message, "list:4: \"bob\" conflicts with \"Bob\" at ");
}

static void keep_first_keeps_the_first_owner(void **) {
    const import_outcome outcome = import_text(CONFLICTING_TABLE, KEEP_FIRST);
    assert_ok(outcome.status);
    assert_string_equal(outcome.conflicts, "Bob/1@list:2 bob/3@list:4\n");
    assert_stored_record("bob", "Bob/1");
    assert_stored_record("ann", "ann/2");
}

static void a_blank_owner_conflicts_with_an_owner_in_either_order(void **) {
    const import_outcome outcome =
        import_text("id,username\n,ann\n1,ann\n2,bob\n,bob\n,cy\n,Cy\n", WITH_OWNERS);
    assert_string_equal(outcome.conflicts, "ann/@list:2 ann/1@list:3\nbob/2@list:4 bob/@list:5\n");
}

static void a_conflict_with_the_store_stops_before_anything_is_written(void **) {
    write_name(DIBS_CLAIM, "Bob", "1");
    static const char table[] = "id,username\n2,ann\n3,bob\n";
    const import_outcome outcome = import_text(table, WITH_OWNERS);
    assert_int_equal(outcome.status, DIBS_CONFLICT);
    assert_string_equal(outcome.conflicts, "Bob/1@store bob/3@list:3\n");
    assert_stored_record("ann", "absent");

    assert_int_equal(import_text(table, KEEP_FIRST).report.conflicts, 1);
    assert_stored_record("ann", "ann/2");
    assert_stored_record("bob", "Bob/1");
}

static void the_same_or_an_unknown_owner_counts_as_present(void **) {
    write_name(DIBS_CLAIM, "Bob", "1");
    assert_int_equal(import_text("id,username\n1,bob\n", WITH_OWNERS).report.present, 1);
    assert_int_equal(import_text("BOB\n", PLAIN).report.present, 1);
    assert_stored_record("bob", "Bob/1");
}

static void an_owner_is_not_lost_to_a_record_without_one(void **) {
    assert_ok(import_text("bob\n", PLAIN).status);
    assert_string_equal(import_text("id,username\n1,bob\n", WITH_OWNERS).conflicts,
                        "bob/@store bob/1@list:2\n");
}

static void a_hold_or_a_cool_down_conflicts_until_it_expires(void **) {
    write_name(DIBS_HOLD, "ann", "1");
    write_name(DIBS_CLAIM, "bob", "2");
    write_name(DIBS_RELEASE, "bob", "2");
    assert_string_equal(import_text("Ann\nBob\n", PLAIN).conflicts,
                        "ann/1@store(held) Ann/@list:1\nbob/2@store(cooling) Bob/@list:2\n");
    store_clock_step(31LL * 24 * 60 * 60 * 1000);
    assert_int_equal(import_text("Ann\nBob\n", PLAIN).report.imported, 2);
    assert_stored_record("ann", "Ann/");
}

static void a_name_claimed_after_the_comparison_is_reported_and_kept(void **) {
    const import_outcome outcome =
        import_during_claim("id,username\n1,ann\n2,bob\n", WITH_OWNERS, DIBS_IMPORT_WRITING, "9");
    assert_ok(outcome.status);
    assert_string_equal(outcome.conflicts, "Bob/9@store bob/2@list:3 late\n");
    assert_stored_record("bob", "Bob/9");
    assert_stored_record("ann", "ann/1");
}

static void a_name_without_an_owner_claimed_during_the_comparison_is_reported(void **) {
    const import_outcome outcome =
        import_during_claim("ann\nbob\n", PLAIN, DIBS_IMPORT_COMPARING, "9");
    assert_ok(outcome.status);
    assert_string_equal(outcome.conflicts, "Bob/9@store bob/@list:2 late\n");
}

static void a_concurrent_claim_by_the_same_owner_is_no_conflict(void **) {
    const import_outcome outcome =
        import_during_claim("id,username\n2,bob\n", WITH_OWNERS, DIBS_IMPORT_WRITING, "2");
    assert_int_equal(outcome.report.present, 1);
    assert_int_equal(outcome.report.late, 0);
}

static void an_open_checker_sees_imported_names_immediately(void **) {
    assert_ok(import_text("ann\n", PLAIN).status);
    dibs_answer answer;
    assert_ok(dibs_check(concurrent_claim.checker, string_wrap("ann"), &answer, nullptr));
    assert_int_equal(answer.verdict, DIBS_TAKEN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(two_owners_of_a_key_are_reported_and_no_store_is_created),
        SCRATCH_TEST(without_a_callback_the_error_locates_the_first_conflict),
        SCRATCH_TEST(keep_first_keeps_the_first_owner),
        SCRATCH_TEST(a_blank_owner_conflicts_with_an_owner_in_either_order),
        existing_store_test(a_conflict_with_the_store_stops_before_anything_is_written),
        existing_store_test(the_same_or_an_unknown_owner_counts_as_present),
        existing_store_test(an_owner_is_not_lost_to_a_record_without_one),
        existing_store_test(a_hold_or_a_cool_down_conflicts_until_it_expires),
        existing_store_test(a_name_claimed_after_the_comparison_is_reported_and_kept),
        existing_store_test(a_name_without_an_owner_claimed_during_the_comparison_is_reported),
        existing_store_test(a_concurrent_claim_by_the_same_owner_is_no_conflict),
        existing_store_test(an_open_checker_sees_imported_names_immediately),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
