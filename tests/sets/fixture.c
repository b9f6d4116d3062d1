#include "sets/fixture.h"

#include <stdio.h>

dibs_set_kind get_kind(set_accuracy accuracy, size_t index) {
    dibs_set_kind kind = DIBS_LINEAR;
    for (; kind < DIBS_KIND_END; kind++) {
        if (dibs_set_kind_is_exact(kind) == (accuracy == EXACT) && index-- == 0) {
            break;
        }
    }
    return kind;
}

size_t count_kinds(set_accuracy accuracy) {
    size_t count = 0;
    while (get_kind(accuracy, count) != DIBS_KIND_END) {
        count++;
    }
    assert_true(count > 0);
    return count;
}

dibs_set *make_set(dibs_set_options options) {
    dibs_set *set = nullptr;
    assert_ok(dibs_set_create(&set, &options));
    return set;
}

dibs_set *make_filled_set(dibs_set_options options, const name_list *list) {
    dibs_set *const set = make_set(options);
    size_t accepted = 0;
    assert_ok(dibs_set_add_many(set, list->names, list->count, &accepted));
    assert_int_equal(accepted, list->count);
    return set;
}

dibs_set_info get_info(const dibs_set *set) {
    dibs_set_info info;
    dibs_set_describe(set, &info);
    return info;
}

size_t count_found(const dibs_set *set, const dibs_name *names, size_t count) {
    size_t total = 0;
    bool found[1500];
    for (size_t start = 0; start < count; start += COUNT_OF(found)) {
        const size_t size = size_min(COUNT_OF(found), count - start);
        dibs_set_contains_many(set, names + start, size, found);
        for (size_t i = 0; i < size; i++) {
            total += found[i];
        }
        assert_int_equal(found[size / 2], dibs_set_contains(set, names[start + size / 2]));
    }
    return total;
}

buffer serialize_set(const dibs_set *set) {
    const scratch_path path = scratch("saved");
    FILE *const file = fopen(path.text, "we");
    assert_non_null(file);
    assert_ok(dibs_set_write(set, fileno(file), nullptr));
    fclose(file);
    return read_whole_file(path.text);
}

void assert_same_file(const dibs_set *actual, const dibs_set *expected) {
    buffer actual_bytes = serialize_set(actual);
    buffer expected_bytes = serialize_set(expected);
    assert_int_equal(actual_bytes.size, expected_bytes.size);
    assert_memory_equal(actual_bytes.data, expected_bytes.data, actual_bytes.size);
    buffer_free(&actual_bytes);
    buffer_free(&expected_bytes);
}
