/* Checkpoints of an SQLite store, while another handle of it commits. */
#include "stores/fixture.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static constexpr int CHECKPOINT_LOCK_OFFSET = 1;
static constexpr uint32_t OTHER_WRITER_TIMEOUT_MS = 5;

static store *other_writer;
static size_t acknowledged_count;
static int interruption_count;
static const sqlite3_io_methods *real_methods;
static sqlite3_io_methods interrupting_methods;
static int (*interrupt_write)(sqlite3_file *, const void *, int, sqlite3_int64);

typedef struct {
    char text[32];
} numbered_key;

/* The keys are spread over the pages of the store. */
static numbered_key format_key(size_t number) {
    numbered_key key;
    snprintf(key.text, sizeof key.text, "n%07zux", number * 37 % 50000);
    return key;
}

/* A write may find the store locked, and then is not acknowledged. */
static void try_next_claim(store *writer) {
    const numbered_key key = format_key(acknowledged_count);
    const store_mutation mutation = {.record = make_claimed_record(key.text, "first")};
    atomic_write write = {.mutations = &mutation, .count = 1};
    const size_t count_before = acknowledged_count++;
    const dibs_status status = store_write(writer, &write, 1, nullptr);
    if (status != DIBS_OK) {
        assert_int_equal(status, DIBS_UNAVAILABLE);
        acknowledged_count = count_before;
    }
}

/* The other writer's first commit checkpoints the whole WAL, just before the interrupted
 * checkpoint. */
static int interrupt_before_lock(sqlite3_file *file, int offset, int count, int flags) {
    if (interruption_count == 0 && offset == CHECKPOINT_LOCK_OFFSET && count == 1 &&
        flags == (SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE) && other_writer != nullptr) {
        interruption_count++;
        try_next_claim(other_writer);
    }
    return real_methods->xShmLock(file, offset, count, flags);
}

/* Its second commit restarts the WAL, whose length the interrupted checkpoint has just read. */
static int interrupt_after_header(sqlite3_file *file, sqlite3_int64 offset, void *page) {
    if (interruption_count == 1) {
        interruption_count++;
        try_next_claim(other_writer);
    }
    return real_methods->xUnfetch(file, offset, page);
}

static int install_interruptions(sqlite3 *database) {
    sqlite3_file *file = nullptr;
    sqlite3_file_control(database, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    real_methods = file->pMethods;
    interrupting_methods = *real_methods;
    interrupting_methods.xShmLock = interrupt_before_lock;
    interrupting_methods.xUnfetch = interrupt_after_header;
    if (interrupt_write != nullptr) {
        interrupting_methods.xWrite = interrupt_write;
    }
    file->pMethods = &interrupting_methods;
    return SQLITE_OK;
}

static scratch_path create_store(void) {
    static constexpr size_t RECORD_COUNT = 50000;
    scratch_clear();
    const scratch_path path = scratch("dibs.db");
    store_record *const records = make_numbered_records(RECORD_COUNT);
    create_store_with_records(path.text, records, RECORD_COUNT);
    free(records);
    acknowledged_count = 0;
    return path;
}

static void assert_claims_are_stored(const char *path) {
    store *const reopened = open_store(path);
    for (size_t i = 0; i < acknowledged_count; i++) {
        assert_stored(reopened, make_claimed_record(format_key(i).text, "first"));
    }
    assert_ok(store_verify(reopened, nullptr));
    store_close(reopened);
}

static void a_commit_that_races_a_checkpoint_is_not_lost(void **) {
    const scratch_path path = create_store();
    store *opened_writer = nullptr;
    assert_ok(store_open(&opened_writer, path.text, OTHER_WRITER_TIMEOUT_MS, nullptr));
    try_next_claim(opened_writer);

    sqlite3_auto_extension((void (*)(void))install_interruptions);
    store *const interrupted = open_store(path.text);
    try_next_claim(interrupted);
    sqlite3_reset_auto_extension();

    other_writer = opened_writer;
    while (interruption_count == 0 && acknowledged_count < 2000) {
        try_next_claim(interrupted);
    }
    assert_int_equal(interruption_count, 2);
    for (int i = 0; i < 600; i++) {
        try_next_claim(other_writer);
    }
    store_close(interrupted);
    store_close(other_writer);
    assert_claims_are_stored(path.text);
}

static void the_wal_stays_short_while_handles_take_turns(void **) {
    const scratch_path path = create_store();
    store *const writers[] = {open_store(path.text), open_store(path.text)};
    for (size_t i = 0; i < 1000; i++) {
        try_next_claim(writers[i % 2]);
    }
    struct stat wal;
    assert_int_equal(stat(scratch("dibs.db-wal").text, &wal), 0);
    assert_in_range(wal.st_size, 1, 1100 * 4096);
    store_close(writers[0]);
    store_close(writers[1]);
    assert_claims_are_stored(path.text);
}

/* The reader's snapshot has page 1, so the checkpoint clears the marker but cannot finish. */
static void a_partial_checkpoint_leaves_the_file_bound_to_its_wal(void **) {
    const scratch_path path = create_store();
    store *const writer = open_store(path.text);
    store_record record = make_claimed_record("ada", "1");
    put_record(writer, record);
    sqlite3 *reader = nullptr;
    assert_int_equal(sqlite3_open(path.text, &reader), SQLITE_OK);
    assert_int_equal(
        sqlite3_exec(reader, "BEGIN; SELECT * FROM settings", nullptr, nullptr, nullptr),
        SQLITE_OK);
    const scratch_path copy = scratch("copy.db");
    for (int i = 0; i < 600; i++) {
        record.version = get_record_version(writer, "ada");
        put_record(writer, record);
    }
    buffer bytes = read_whole_file(path.text);
    write_whole_file(copy.text, bytes.data, bytes.size);
    buffer_free(&bytes);
    store *opened = nullptr;
    assert_int_equal(store_open(&opened, copy.text, 0, nullptr), DIBS_CORRUPT);
    sqlite3_close(reader);
    store_close(writer);
    store_close(open_store(path.text));
}

static int outside_checkpoint_count;

/* Another program checkpoints between the two writes that bind the marker. */
static int checkpoint_before_write(sqlite3_file *file, const void *data, int size,
                                   sqlite3_int64 offset) {
    static constexpr sqlite3_int64 SCHEMA_COOKIE_OFFSET = 40;
    if (offset == SCHEMA_COOKIE_OFFSET) {
        sqlite3 *database = nullptr;
        assert_int_equal(sqlite3_open(scratch("dibs.db").text, &database), SQLITE_OK);
        sqlite3_exec(database, "PRAGMA wal_checkpoint", nullptr, nullptr, nullptr);
        sqlite3_close(database);
        outside_checkpoint_count++;
    }
    return real_methods->xWrite(file, data, size, offset);
}

static void a_checkpoint_by_another_program_does_not_break_binding(void **) {
    const scratch_path path = create_store();
    other_writer = nullptr;
    sqlite3_auto_extension((void (*)(void))install_interruptions);
    interrupt_write = checkpoint_before_write;
    store *const writer = open_store(path.text);
    try_next_claim(writer);
    sqlite3_reset_auto_extension();
    assert_int_equal(outside_checkpoint_count, 1);
    store_close(writer);
    assert_claims_are_stored(path.text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_commit_that_races_a_checkpoint_is_not_lost),
        cmocka_unit_test(the_wal_stays_short_while_handles_take_turns),
        cmocka_unit_test(a_partial_checkpoint_leaves_the_file_bound_to_its_wal),
        cmocka_unit_test(a_checkpoint_by_another_program_does_not_break_binding),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
