/* Each allocation fails in turn. */
#include "sets/fixture.h"
#include "support/faults.h"

static void a_failed_creation_or_load_returns_no_set(void **) {
    const scratch_path path = scratch("set");
    for (size_t layout = 0; layout < LAYOUT_COUNT; layout++) {
        const dibs_set_options options = get_layout_options(layout);
        dibs_set *set = make_set(options);
        assert_ok(dibs_set_save(set, path.text, nullptr));
        dibs_set_free(set);
        for (size_t i = 0; i < 20; i++) {
            fail_allocation_after(i / 2);
            const dibs_status status = i % 2 == 0 ? dibs_set_create(&set, &options)
                                                  : dibs_set_load(&set, path.text, nullptr);
            assert_int_equal(status, allocation_failed() ? DIBS_NO_MEMORY : DIBS_OK);
            assert_int_equal(set == nullptr, status != DIBS_OK);
            dibs_set_free(set);
        }
    }
}

static void a_failed_addition_leaves_the_set_unchanged(void **) {
    name_list names = make_edge_case_names(1, 5000);
    shuffle_names(&names, 1);
    for (size_t i = 0; i < 2 * count_kinds(EXACT); i++) {
        const dibs_set_options options = {.kind = get_kind(EXACT, i / 2), .seed = 1};
        dibs_set *const set = make_set(options);
        size_t failure_count = 0;
        for (size_t added_count = 0; added_count < names.count;) {
            size_t accepted = 0;
            fail_allocation_after(i % 2);
            const dibs_status status = dibs_set_add_many(set, names.names + added_count,
                                                         names.count - added_count, &accepted);
            assert_int_equal(status, allocation_failed() ? DIBS_NO_MEMORY : DIBS_OK);
            added_count += accepted;
            if (status != DIBS_OK) {
                failure_count++;
                assert_int_equal(get_info(set).count, added_count);
                assert_false(dibs_set_contains(set, names.names[added_count]));
                assert_ok(dibs_set_add(set, names.names[added_count++]));
            }
        }
        assert_true(failure_count > 10);
        dibs_set *const reference = make_filled_set(options, &names);
        assert_same_file(set, reference);
        dibs_set_free(set);
        dibs_set_free(reference);
    }
    free_names(&names);
}

static void removal_and_lookup_need_no_memory(void **) {
    name_list names = make_numbered_names(0, 6000);
    for (size_t kind = 0; kind < count_kinds(EXACT); kind++) {
        dibs_set *const set =
            make_filled_set((dibs_set_options){.kind = get_kind(EXACT, kind)}, &names);
        for (size_t i = 100; i < names.count; i++) {
            fail_allocation_after(i % 8);
            assert_ok(dibs_set_remove(set, names.names[i]));
        }
        fail_allocation_after(0);
        assert_int_equal(count_found(set, names.names, names.count), 100);
        assert_false(allocation_failed());
        dibs_set_free(set);
    }
    free_names(&names);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_creation_or_load_returns_no_set),
        cmocka_unit_test(a_failed_addition_leaves_the_set_unchanged),
        cmocka_unit_test(removal_and_lookup_need_no_memory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
