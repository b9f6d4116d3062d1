#include "stores/fixture.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

static const string_view RESERVED[] = {{"root", 4}, {"admin*", 6}};

const store_definition TEST_DEFINITION = {
    .settings = {DIBS_RULE_ASCII, .min_length = 3, .max_length = 20, .cooldown_ms = 5000},
    .rule_version = 7,
    .reserved = RESERVED,
    .reserved_count = COUNT_OF(RESERVED),
};

void sleep_ms(int64_t duration_ms) {
    clock_sleep(duration_ms * NS_PER_MS);
}

store *open_store(const char *location) {
    store *handle = nullptr;
    assert_ok(store_open(&handle, location, 0, nullptr));
    return handle;
}

store *create_and_open_store(const char *location) {
    assert_ok(store_create(location, &TEST_DEFINITION, nullptr));
    return open_store(location);
}

store_record make_claimed_record(const char *key, const char *owner) {
    return (store_record){.key = string_wrap(key), .owner = string_wrap(owner)};
}

bool try_mutation(store *handle, store_mutation mutation) {
    atomic_write write = {.mutations = &mutation, .count = 1};
    assert_ok(store_write(handle, &write, 1, nullptr));
    return write.applied;
}

void put_record(store *handle, store_record record) {
    assert_true(try_mutation(handle, (store_mutation){.record = record}));
}

static dibs_status copy_version(size_t index, const store_record *record, void *context) {
    ((uint64_t *)context)[index] = record->version;
    return DIBS_OK;
}

uint64_t get_record_version(store *handle, const char *key) {
    const string_view name = string_wrap(key);
    uint64_t version = VERSION_ABSENT;
    int64_t now_ms = 0;
    assert_ok(store_get(handle, &name, 1, &now_ms, copy_version, &version, nullptr));
    return version;
}

static dibs_status compare_record(size_t index, const store_record *record, void *context) {
    store_record *const expected = (store_record *)context + index;
    assert_true(string_equals(record->key, expected->key));
    assert_true(string_equals(record->spelling,
                              expected->spelling.size > 0 ? expected->spelling : expected->key));
    assert_true(string_equals(record->owner, expected->owner));
    assert_int_equal(record->since_ms, expected->since_ms);
    assert_int_equal(record->held_until_ms, expected->held_until_ms);
    assert_int_equal(record->cooling_until_ms, expected->cooling_until_ms);
    assert_int_equal(record->renamed_from, expected->renamed_from);
    expected->version = record->version;
    return DIBS_OK;
}

void assert_all_stored(store *handle, store_record *expected, size_t count) {
    string_view *const keys = calloc(count, sizeof *keys);
    assert_non_null(keys);
    for (size_t i = 0; i < count; i++) {
        keys[i] = expected[i].key;
        expected[i].version = VERSION_ABSENT;
    }
    int64_t now_ms = 0;
    assert_ok(store_get(handle, keys, count, &now_ms, compare_record, expected, nullptr));
    for (size_t i = 0; i < count; i++) {
        assert_int_not_equal(expected[i].version, VERSION_ABSENT);
    }
    free(keys);
}

void assert_stored(store *handle, store_record expected) {
    assert_all_stored(handle, &expected, 1);
}

store_snapshot get_snapshot(store *handle) {
    store_snapshot snapshot;
    assert_ok(store_scan(handle, &snapshot, nullptr, nullptr));
    return snapshot;
}

static dibs_status print_change(string_view key, bool claimed, void *context) {
    fprintf(context, "%c%.*s ", claimed ? '+' : '-', (int)key.size, key.data);
    return DIBS_OK;
}

const char *format_changes_since(store *handle, store_cursor *cursor) {
    static char text[256];
    text[0] = '\0';
    FILE *const stream = fmemopen(text, sizeof text, "w");
    change_summary summary;
    assert_ok(store_read_changes(handle, cursor, &summary, print_change, stream, nullptr));
    fprintf(stream, "%s%s", summary.reserved_changed ? "reserved " : "",
            summary.needs_rebuild ? "rebuild " : "");
    fclose(stream);
    return text;
}

store_record *make_numbered_records(size_t count) {
    static constexpr size_t KEY_CAPACITY = 24;
    store_record *const records = calloc(count, sizeof *records + KEY_CAPACITY);
    assert_non_null(records);
    for (size_t i = 0; i < count; i++) {
        char *const key = (char *)(records + count) + i * KEY_CAPACITY;
        snprintf(key, KEY_CAPACITY, "n%07zu", i);
        records[i].key = string_wrap(key);
    }
    return records;
}

void create_store_with_records(const char *location, const store_record *records, size_t count) {
    store_builder *builder = nullptr;
    assert_ok(store_builder_begin(&builder, location, &TEST_DEFINITION, nullptr));
    assert_ok(store_builder_add(builder, records, count, nullptr));
    assert_ok(store_builder_commit(builder, nullptr));
}
