/* Programs that were compiled against earlier headers of the same SONAME keep working. */
#include "support/checker_fixture.h"

typedef struct {
    size_t actual, expected;
} layout_value;

/* A new field takes its bytes from `spare`. If any number below must change, raise
 * DIBS_ABI_VERSION in CMakeLists.txt, and here. */
static void the_struct_layouts_are_those_of_the_soname([[maybe_unused]] void **state) {
    assert_int_equal(ABI_VERSION, 1);
    static const layout_value VALUES[] = {
        {sizeof(dibs_name), 16},
        {sizeof(dibs_error), 1024},
        {sizeof(dibs_answer), 12},
        {sizeof(dibs_text), 272},
        {sizeof(dibs_settings), 72},
        {offsetof(dibs_settings, cooldown_ms), 16},
        {sizeof(dibs_options), 88},
        {offsetof(dibs_options, max_stale_ms), 20},
        {sizeof(dibs_set_options), 96},
        {offsetof(dibs_set_options, kernel), 56},
        {sizeof(dibs_set_info), 160},
        {offsetof(dibs_set_info, error_rate), 120},
        {sizeof(dibs_stats), 352},
        {offsetof(dibs_stats, overlay_count), 280},
        {sizeof(dibs_request), 96},
        {offsetof(dibs_request, hold_ms), 56},
        {sizeof(dibs_record), 608},
        {offsetof(dibs_record, cooling_until_ms), 568},
        {sizeof(dibs_restore_options), 40},
        {sizeof(dibs_restore_report), 4096},
        {sizeof(dibs_list_options), 64},
        {offsetof(dibs_list_options, plain), 25},
        {sizeof(dibs_import_options), 248},
        {offsetof(dibs_import_options, context), 176},
        {sizeof(dibs_import_report), 1168},
        {offsetof(dibs_import_report, first_skipped), 73},
        {sizeof(dibs_import_progress), 24},
        {sizeof(dibs_conflict), 120},
    };
    for (size_t i = 0; i < COUNT_OF(VALUES); i++) {
        if (VALUES[i].actual != VALUES[i].expected) {
            fail_msg("VALUES[%zu] is %zu, not %zu", i, VALUES[i].actual, VALUES[i].expected);
        }
    }
}

static void a_field_of_a_later_release_is_rejected([[maybe_unused]] void **state) {
    const scratch_path path = get_store_path();
    dibs_error error;
    assert_int_equal(dibs_init(path.text, &(dibs_settings){.spare[5] = 1}, &error),
                     DIBS_UNSUPPORTED);
    assert_contains(error.message, "later release");
    dibs_set *set = nullptr;
    assert_int_equal(dibs_set_create(&set, &(dibs_set_options){.spare[0] = 1}), DIBS_UNSUPPORTED);
    assert_int_equal(import_text("ada\n", (dibs_import_options){.spare[7] = 1}).status,
                     DIBS_UNSUPPORTED);
    assert_int_equal(import_text("ada\n", (dibs_import_options){.list.spare[0] = 1}).status,
                     DIBS_UNSUPPORTED);
    assert_int_equal(import_text("ada\n", (dibs_import_options){.settings.spare[0] = 1}).status,
                     DIBS_UNSUPPORTED);

    assert_ok(dibs_init(path.text, nullptr, nullptr));
    dibs_checker *checker = nullptr;
    assert_int_equal(dibs_open(&checker, path.text, &(dibs_options){.spare[0] = 1}, nullptr),
                     DIBS_UNSUPPORTED);
    assert_int_equal(
        dibs_restore(path.text, "absent", &(dibs_restore_options){.spare[0] = 1}, nullptr, nullptr),
        DIBS_UNSUPPORTED);
    assert_ok(dibs_open(&checker, path.text, nullptr, nullptr));
    dibs_answer answer;
    const dibs_request request = {.name = string_wrap("ada"), .spare[0] = 1};
    assert_int_equal(dibs_write_many(checker, &request, 1, &answer, nullptr), DIBS_UNSUPPORTED);
    dibs_close(checker);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_struct_layouts_are_those_of_the_soname),
        cmocka_unit_test(a_field_of_a_later_release_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
