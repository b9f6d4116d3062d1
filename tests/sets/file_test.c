#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sets/fixture.h"
#include "sets/linear.h"
#include "sets/set_file.h"

static dibs_status load_bytes(dibs_set **out, const char *data, size_t size, dibs_error *error) {
    const scratch_path path = scratch("loaded");
    write_whole_file(path.text, data, size);
    return dibs_set_load(out, path.text, error);
}

static dibs_set *make_small_set(dibs_set_options options, const name_list *names) {
    options.capacity = names->count;
    options.seed = 7;
    return make_filled_set(options, names);
}

static void a_loaded_set_equals_the_saved_one_and_accepts_additions(void **) {
    const scratch_path path = scratch("set");
    name_list names = make_edge_case_names(1, 12000);
    shuffle_names(&names, 1);
    for (size_t i = 0; i < 2 * LAYOUT_COUNT; i++) {
        const size_t saved_count = i % 2 == 0 ? 0 : names.count / 2;
        dibs_set *const set = make_set(get_layout_options(i / 2));
        assert_ok(dibs_set_add_many(set, names.names, saved_count, nullptr));
        assert_ok(dibs_set_save(set, path.text, nullptr));
        dibs_set *loaded = nullptr;
        assert_ok(dibs_set_load(&loaded, path.text, nullptr));
        assert_int_equal(count_found(loaded, names.names, names.count),
                         count_found(set, names.names, names.count));
        assert_ok(dibs_set_add_many(set, names.names + saved_count, names.count / 2, nullptr));
        assert_ok(dibs_set_add_many(loaded, names.names + saved_count, names.count / 2, nullptr));
        assert_same_file(set, loaded);
        dibs_set_free(set);
        dibs_set_free(loaded);
    }
    free_names(&names);
}

static void tombstones_are_reclaimed_across_saves_and_loads(void **) {
    constexpr size_t WINDOW_SIZE = 300;
    constexpr size_t SAVE_INTERVAL = 10;
    name_list names = make_numbered_names(0, 12000);
    for (size_t kind = 0; kind < count_kinds(EXACT); kind++) {
        dibs_set *set = make_set((dibs_set_options){.kind = get_kind(EXACT, kind)});
        for (size_t i = 0; i < names.count; i++) {
            assert_ok(dibs_set_add(set, names.names[i]));
            assert_true(i < WINDOW_SIZE ||
                        dibs_set_remove(set, names.names[i - WINDOW_SIZE]) == DIBS_OK);
            if (i % SAVE_INTERVAL == 0) {
                buffer bytes = serialize_set(set);
                assert_in_range(bytes.size, 1, 100 * WINDOW_SIZE);
                dibs_set_free(set);
                assert_ok(load_bytes(&set, bytes.data, bytes.size, nullptr));
                buffer_free(&bytes);
            }
        }
        dibs_set_free(set);
    }
    free_names(&names);
}

static void a_truncated_extended_or_altered_file_is_rejected(void **) {
    name_list names = make_numbered_names(0, 20);
    for (size_t layout = 0; layout < LAYOUT_COUNT; layout++) {
        dibs_set *set = make_small_set(get_layout_options(layout), &names);
        buffer bytes = serialize_set(set);
        dibs_set_free(set);
        assert_int_equal(load_bytes(&set, bytes.data, bytes.size + 1, nullptr), DIBS_CORRUPT);
        for (size_t offset = 0; offset < bytes.size; offset++) {
            assert_int_equal(load_bytes(&set, bytes.data, offset, nullptr),
                             offset < 8 ? DIBS_FOREIGN : DIBS_CORRUPT);
            ((uint8_t *)bytes.data)[offset] ^= (uint8_t)(1U << (offset % 8));
            assert_int_not_equal(load_bytes(&set, bytes.data, bytes.size, nullptr), DIBS_OK);
            assert_null(set);
            ((uint8_t *)bytes.data)[offset] ^= (uint8_t)(1U << (offset % 8));
        }
        buffer_free(&bytes);
    }
    free_names(&names);
}

static void a_missing_foreign_or_newer_file_has_its_own_status(void **) {
    dibs_set *set = make_set((dibs_set_options){});
    buffer bytes = serialize_set(set);
    dibs_set_free(set);
    dibs_error error;
    assert_int_equal(dibs_set_load(&set, scratch("missing").text, &error), DIBS_NOT_FOUND);
    assert_contains(error.message, "missing: No such file");
    assert_int_equal(load_bytes(&set, "marta\nolena\n", 12, &error), DIBS_FOREIGN);
    assert_contains(error.message, "loaded: not a dibs set");
    bytes.data[8] = 2;
    assert_int_equal(load_bytes(&set, bytes.data, bytes.size, &error), DIBS_NEWER_FORMAT);
    assert_contains(error.message, "set format 2 is newer");
    buffer_free(&bytes);
}

static dibs_status read_mock_version_2(dibs_set **out, set_source, dibs_error *) {
    return dibs_set_create(out, &(dibs_set_options){.kind = DIBS_LINEAR});
}

/* Reads `set` with its version field overwritten, as would a release that also has version 2. */
static dibs_status read_as_version(dibs_set **out, const dibs_set *set, uint32_t version,
                                   dibs_error *error) {
    const set_format_reader readers[] = {SET_FORMAT_READERS[0], read_mock_version_2};
    const int descriptor = memfd_create("set", MFD_CLOEXEC);
    assert_true(descriptor >= 0);
    assert_ok(dibs_set_write(set, descriptor, nullptr));
    assert_int_equal(pwrite(descriptor, &version, sizeof version, 8), sizeof version);
    assert_int_equal(lseek(descriptor, 0, SEEK_SET), 0);
    const dibs_status status = set_file_read(out, descriptor, readers, COUNT_OF(readers), error);
    close(descriptor);
    return status;
}

static void each_format_version_is_dispatched_to_its_reader(void **) {
    dibs_set *const set = make_set((dibs_set_options){.kind = DIBS_HASH});
    assert_ok(dibs_set_add(set, string_wrap("marta")));
    dibs_set *loaded = nullptr;
    dibs_error error;

    assert_ok(read_as_version(&loaded, set, 1, &error));
    assert_same_file(loaded, set);
    dibs_set_free(loaded);

    assert_ok(read_as_version(&loaded, set, 2, &error));
    assert_int_equal(get_info(loaded).options.kind, DIBS_LINEAR);
    dibs_set_free(loaded);

    assert_int_equal(read_as_version(&loaded, set, 3, &error), DIBS_NEWER_FORMAT);
    assert_contains(error.message, "set format 3 is newer than this dibs reads (2)");
    assert_int_equal(read_as_version(&loaded, set, UINT32_MAX, &error), DIBS_NEWER_FORMAT);
    assert_int_equal(read_as_version(&loaded, set, 0, &error), DIBS_CORRUPT);
    assert_null(loaded);
    dibs_set_free(set);
}

static void a_save_that_fails_leaves_the_old_file(void **) {
    const scratch_path path = scratch("kept");
    dibs_set *const small = make_set((dibs_set_options){});
    dibs_set *const large = make_set((dibs_set_options){.capacity = 100000});
    assert_ok(dibs_set_save(small, path.text, nullptr));
    struct rlimit original_limit;
    getrlimit(RLIMIT_FSIZE, &original_limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, original_limit.rlim_max});
    dibs_error error;
    const dibs_status status = dibs_set_save(large, path.text, &error);
    setrlimit(RLIMIT_FSIZE, &original_limit);
    assert_int_equal(status, DIBS_IO_ERROR);
    assert_contains(error.message, "kept: cannot write the set: File too large");
    dibs_set *loaded = nullptr;
    assert_ok(dibs_set_load(&loaded, path.text, nullptr));
    assert_same_file(loaded, small);
    dibs_set_free(small);
    dibs_set_free(large);
    dibs_set_free(loaded);
}

static bool look_up_name(dibs_name name, void *set) {
    dibs_set_contains(set, name);
    return true;
}

static void exercise_operations(dibs_set *set, const name_list *names) {
    static bool found[1000];
    dibs_set_contains_many(set, names->names, names->count, found);
    dibs_set_each(set, look_up_name, set);
    for (size_t i = 0; i < names->count; i += 2) {
        dibs_set_remove(set, names->names[i]);
    }
    dibs_set_add_many(set, names->names, names->count, nullptr);
    get_info(set);
}

/* Corrupts the tables before saving, so that the file has valid checksums. */
static void corrupt_tables_are_rejected_or_memory_safe(void **) {
    name_list names = make_edge_case_names(2, 300);
    uint64_t random = 1;
    size_t rejected_count = 0;
    for (size_t round = 0; round < 1500; round++) {
        const dibs_set_kind kind = get_kind(EXACT, round % count_kinds(EXACT));
        dibs_set *set = make_small_set((dibs_set_options){.kind = kind}, &names);
        for (size_t changes = 1 + random_next_below(&random, 6); changes > 0; changes--) {
            const buffer *const table = &set->tables[random_next_below(&random, TABLE_COUNT)];
            if (table->size > 0) {
                table->data[random_next_below(&random, table->size)] = (char)random_next(&random);
            }
        }
        buffer bytes = serialize_set(set);
        dibs_set_free(set);
        const dibs_status status = load_bytes(&set, bytes.data, bytes.size, nullptr);
        if (status == DIBS_OK) {
            exercise_operations(set, &names);
        } else {
            assert_int_equal(status, DIBS_CORRUPT);
            rejected_count++;
        }
        dibs_set_free(set);
        buffer_free(&bytes);
    }
    assert_in_range(rejected_count, 100, 1400);
    free_names(&names);
}

static void a_record_that_overruns_the_arena_is_rejected(void **) {
    dibs_set *set = make_set((dibs_set_options){.kind = DIBS_LINEAR});
    assert_ok(dibs_set_add(set, string_wrap("marta")));
    set->tables[LINEAR_NAMES].data[0]++;
    buffer bytes = serialize_set(set);
    dibs_set_free(set);
    assert_int_equal(load_bytes(&set, bytes.data, bytes.size, nullptr), DIBS_CORRUPT);
    buffer_free(&bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loaded_set_equals_the_saved_one_and_accepts_additions),
        cmocka_unit_test(tombstones_are_reclaimed_across_saves_and_loads),
        cmocka_unit_test(a_truncated_extended_or_altered_file_is_rejected),
        cmocka_unit_test(a_missing_foreign_or_newer_file_has_its_own_status),
        cmocka_unit_test(each_format_version_is_dispatched_to_its_reader),
        cmocka_unit_test(a_save_that_fails_leaves_the_old_file),
        cmocka_unit_test(corrupt_tables_are_rejected_or_memory_safe),
        cmocka_unit_test(a_record_that_overruns_the_arena_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
