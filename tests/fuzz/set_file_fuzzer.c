/* An arbitrary set file with valid checksums is either rejected, or safe for every operation. */
#include "fixtures/content.h"
#include "fuzz/fuzzing.h"

constexpr size_t NAME_COUNT = 64;

static bool look_up_name(dibs_name name, void *set) {
    dibs_set_contains(set, name);
    return true;
}

/* The seeds are the fixtures, so some of these names are in the set. */
static void exercise_operations(dibs_set *set) {
    static dibs_text name_buffers[NAME_COUNT];
    dibs_name names[NAME_COUNT];
    bool found[NAME_COUNT];
    for (size_t i = 0; i < NAME_COUNT; i++) {
        names[i] = format_fixture_name(i * 7, &name_buffers[i]);
    }
    dibs_set_contains_many(set, names, NAME_COUNT, found);
    dibs_set_each(set, look_up_name, set);
    dibs_set_each_from(set, names[1], look_up_name, set);
    for (size_t i = 0; i < NAME_COUNT; i++) {
        dibs_set_remove(set, names[i]);
    }
    dibs_set_add_many(set, names, NAME_COUNT, nullptr);
    dibs_set_info info;
    dibs_set_describe(set, &info);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    buffer file = {};
    assert_true(size == 0 || buffer_append(&file, data, size));
    repair_set_file(file.data, file.size);
    dibs_set *set = nullptr;
    const dibs_status status = dibs_set_load(&set, as_file(file.data, file.size), nullptr);
    if (status == DIBS_OK) {
        exercise_operations(set);
    } else {
        assert_in_range(status, DIBS_CORRUPT, DIBS_NEWER_FORMAT);
    }
    dibs_set_free(set);
    buffer_free(&file);
    return 0;
}
