/* The conformance suite on SQLite, and what is particular to a store in a file. */
#include "stores/fixture.h"

#include <dirent.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/faults.h"
#include "support/store_clock.h"

static scratch_path path;
static dibs_error error;

static const char *get_unused_location(void) {
    scratch_clear();
    path = scratch("dibs.db");
    return path.text;
}

/* As an operator would with the sqlite3 shell. */
static sqlite3 *open_and_run_sql(const char *file, const char *sql) {
    sqlite3 *database = nullptr;
    assert_int_equal(sqlite3_open(file, &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    return database;
}

static void run_sql(const char *file, const char *sql) {
    sqlite3_close(open_and_run_sql(file, sql));
}

static void restore_in_place(const char *backup_path) {
    sqlite3 *const source = open_and_run_sql(backup_path, "");
    sqlite3 *const target = open_and_run_sql(path.text, "");
    sqlite3_backup *const copy = sqlite3_backup_init(target, "main", source, "main");
    assert_int_equal(sqlite3_backup_step(copy, -1), SQLITE_DONE);
    sqlite3_backup_finish(copy);
    sqlite3_close(source);
    sqlite3_close(target);
}

static void assert_open_fails(const char *location, dibs_status status, const char *cause) {
    store *handle = nullptr;
    assert_int_equal(store_open(&handle, location, 0, &error), status);
    assert_contains(error.message, cause);
}

static size_t count_files(void) {
    DIR *const directory = opendir(scratch(".").text);
    size_t count = 0;
    while (readdir(directory) != nullptr) {
        count++;
    }
    closedir(directory);
    return count - 2;
}

static void other_files_are_rejected_and_left_unchanged(void **) {
    write_whole_file(get_unused_location(), "", 0);
    assert_open_fails(path.text, DIBS_FOREIGN, "dibs.db: not a dibs store");
    write_whole_file(path.text, "alice\nbob\n", 10);
    assert_open_fails(path.text, DIBS_FOREIGN, "dibs.db: not a dibs store");
    assert_open_fails(scratch(".").text, DIBS_FOREIGN, "not a dibs store");

    run_sql(get_unused_location(), "CREATE TABLE names(key)");
    buffer before = read_whole_file(path.text);
    assert_open_fails(path.text, DIBS_FOREIGN, "dibs.db: not a dibs store");
    buffer after = read_whole_file(path.text);
    assert_memory_equal(before.data, after.data, before.size);
    assert_int_equal(count_files(), 1);
    buffer_free(&before);
    buffer_free(&after);
}

static void a_newer_format_is_rejected_with_its_version(void **) {
    store_close(create_and_open_store(get_unused_location()));
    run_sql(path.text, "PRAGMA user_version = 9; DROP TABLE settings");
    assert_open_fails(path.text, DIBS_NEWER_FORMAT, "format 9");
}

static void a_format_version_below_the_minimum_is_rejected(void **) {
    store_close(create_and_open_store(get_unused_location()));
    run_sql(path.text, "PRAGMA user_version = 0");
    assert_open_fails(path.text, DIBS_CORRUPT, "its format version is 0");
    run_sql(path.text, "PRAGMA user_version = -1");
    assert_open_fails(path.text, DIBS_CORRUPT, "its format version is -1");
}

static void a_url_is_not_parsed_as_a_path_and_its_password_is_hidden(void **) {
    assert_open_fails("nosuch://user:secret@/names", DIBS_UNSUPPORTED, "nosuch://");
    assert_null(strstr(error.message, "secret"));
    assert_int_equal(store_create("nosuch:///names", &TEST_DEFINITION, nullptr), DIBS_UNSUPPORTED);
    assert_open_fails("", DIBS_BAD_ARGUMENT, "empty");
}

static void names_that_are_special_to_sqlite_are_plain_files(void **) {
    get_unused_location();
    assert_int_equal(chdir(scratch(".").text), 0);
    static const char *const NAMES[] = {":memory:", "file:x?mode=memory"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        assert_open_fails(NAMES[i], DIBS_NOT_FOUND, NAMES[i]);
        store *handle = create_and_open_store(NAMES[i]);
        put_record(handle, make_claimed_record("ada", ""));
        store_close(handle);
        handle = open_store(scratch(NAMES[i]).text);
        assert_stored(handle, make_claimed_record("ada", ""));
        store_close(handle);
    }
    assert_int_equal(count_files(), COUNT_OF(NAMES));
}

static void every_file_is_private(void **) {
    const mode_t mask = umask(0);
    store *const handle = create_and_open_store(get_unused_location());
    assert_ok(store_backup(handle, scratch("copy").text, nullptr));
    static const char *const FILES[] = {"dibs.db", "dibs.db-wal", "dibs.db-shm", "copy"};
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        struct stat file;
        assert_int_equal(stat(scratch(FILES[i]).text, &file), 0);
        assert_int_equal(file.st_mode & 0777, 0600);
    }
    assert_int_equal(count_files(), COUNT_OF(FILES));
    store_close(handle);
    umask(mask);
}

static void claim_in_killed_process(const char *key) {
    const pid_t child = fork();
    if (child == 0) {
        put_record(open_store(path.text), make_claimed_record(key, ""));
        raise(SIGKILL);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void an_acknowledged_write_outlives_its_process(void **) {
    assert_ok(store_create(get_unused_location(), &TEST_DEFINITION, nullptr));
    claim_in_killed_process("ada");
    store *const handle = open_store(path.text);
    assert_stored(handle, make_claimed_record("ada", ""));
    store_close(handle);
}

static void the_wal_of_a_removed_store_is_not_replayed_into_a_new_one(void **) {
    assert_ok(store_create(get_unused_location(), &TEST_DEFINITION, nullptr));
    claim_in_killed_process("ghost");
    assert_int_equal(unlink(path.text), 0);
    assert_int_equal(access(scratch("dibs.db-wal").text, F_OK), 0);
    store *const handle = create_and_open_store(path.text);
    assert_int_equal(get_record_version(handle, "ghost"), VERSION_ABSENT);
    assert_ok(store_verify(handle, nullptr));
    store_close(handle);
}

static void a_late_builder_leaves_the_existing_store_intact(void **) {
    store_builder *late_builder = nullptr;
    assert_ok(store_builder_begin(&late_builder, get_unused_location(), &TEST_DEFINITION, nullptr));
    assert_ok(store_create(path.text, &TEST_DEFINITION, nullptr));
    claim_in_killed_process("ada");
    assert_int_equal(store_builder_commit(late_builder, nullptr), DIBS_EXISTS);
    store *const handle = open_store(path.text);
    assert_stored(handle, make_claimed_record("ada", ""));
    store_close(handle);
    assert_int_equal(count_files(), 1);
}

static void the_commit_version_survives_reads_and_changes_with_every_commit(void **) {
    store *const handle = create_and_open_store(get_unused_location());
    uint64_t versions[300];
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        versions[i] = store_get_commit_version(handle);
        store *const other = open_store(path.text);
        store_record record = make_claimed_record("ada", "1");
        record.version = get_record_version(other, "ada");
        assert_true(store_is_unchanged(handle, versions[i]));
        if (i % 3 == 0) {
            run_sql(path.text, "PRAGMA user_version; PRAGMA wal_checkpoint(TRUNCATE)");
        }
        put_record(other, record);
        store_close(other);
        for (size_t earlier = 0; earlier <= i; earlier++) {
            assert_false(store_is_unchanged(handle, versions[earlier]));
        }
    }
    store_close(handle);
}

static void a_locked_store_is_read_immediately_and_a_write_times_out(void **) {
    assert_ok(store_create(get_unused_location(), &TEST_DEFINITION, nullptr));
    sqlite3 *const other_writer = open_and_run_sql(path.text, "BEGIN IMMEDIATE");
    store *handle = nullptr;
    assert_ok(store_open(&handle, path.text, 20, nullptr));
    const store_mutation mutation = {.record = make_claimed_record("ada", "")};
    atomic_write write = {.mutations = &mutation, .count = 1};
    assert_int_equal(store_write(handle, &write, 1, &error), DIBS_UNAVAILABLE);
    assert_contains(error.message, "locked");
    assert_int_equal(get_record_version(handle, "ada"), VERSION_ABSENT);
    sqlite3_close(other_writer);
    assert_true(try_mutation(handle, mutation));
    store_close(handle);
}

static void the_log_is_pruned_and_a_pruned_cursor_requires_a_rebuild(void **) {
    static constexpr size_t COUNT = 70000;
    store *const handle = create_and_open_store(get_unused_location());
    store_cursor early_cursor = get_snapshot(handle).cursor;
    store_record *const records = make_numbered_records(COUNT);
    static store_mutation mutations[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        mutations[i].record = records[i];
    }
    assert_ok(
        store_write(handle, &(atomic_write){.mutations = mutations, .count = COUNT}, 1, nullptr));
    store_cursor recent_cursor = get_snapshot(handle).cursor;
    put_record(handle, make_claimed_record("ada", ""));
    assert_string_equal(format_changes_since(handle, &early_cursor), "reserved rebuild ");
    assert_string_equal(format_changes_since(handle, &recent_cursor), "+ada ");
    assert_ok(store_verify(handle, nullptr));
    store_close(handle);
    free(records);
}

static void a_load_neither_reports_nor_hides_a_reserved_list_change(void **) {
    store *const handle = create_and_open_store(get_unused_location());
    store_cursor early_cursor = get_snapshot(handle).cursor;
    store_cursor cursor = early_cursor;
    const store_record record = make_claimed_record("ada", "");
    bool conflicted = false;
    assert_ok(store_load(handle, &record, 1, &conflicted, nullptr));
    assert_string_equal(format_changes_since(handle, &cursor), "rebuild ");
    const string_view pattern = string_wrap("acme");
    assert_ok(store_reserve(handle, &(reserved_list_change){.added = &pattern, .added_count = 1},
                            nullptr));
    assert_string_equal(format_changes_since(handle, &early_cursor), "reserved rebuild ");
    store_close(handle);
}

static void a_backup_restored_and_written_past_a_cursor_is_detected(void **) {
    store *const handle = create_and_open_store(get_unused_location());
    const scratch_path copy = scratch("copy");
    put_record(handle, make_claimed_record("kept", "1"));
    assert_ok(store_backup(handle, copy.text, nullptr));
    assert_int_equal(store_backup(handle, copy.text, nullptr), DIBS_EXISTS);
    put_record(handle, make_claimed_record("lost", "2"));
    const uint64_t version = store_get_commit_version(handle);
    store_cursor cursor = get_snapshot(handle).cursor;

    restore_in_place(copy.text);
    assert_false(store_is_unchanged(handle, version));
    put_record(handle, make_claimed_record("a", ""));
    put_record(handle, make_claimed_record("b", ""));
    assert_string_equal(format_changes_since(handle, &cursor), "reserved rebuild ");
    assert_stored(handle, make_claimed_record("kept", "1"));
    assert_int_equal(get_record_version(handle, "lost"), VERSION_ABSENT);
    store_close(handle);
}

static void a_copy_that_left_wal_mode_returns_to_it(void **) {
    assert_ok(store_create(get_unused_location(), &TEST_DEFINITION, nullptr));
    run_sql(path.text, "PRAGMA journal_mode = DELETE");
    store *const handle = open_store(path.text);
    assert_int_not_equal(store_get_commit_version(handle), COMMIT_VERSION_NONE);
    store_close(handle);
}

static void a_store_that_was_replaced_or_removed_rejects_writes(void **) {
    store *const handle = create_and_open_store(get_unused_location());
    put_record(handle, make_claimed_record("ada", ""));
    const reserved_list_change empty_change = {};
    assert_ok(store_create(scratch("other").text, &TEST_DEFINITION, nullptr));
    restore_in_place(scratch("other").text);
    assert_int_equal(store_reserve(handle, &empty_change, &error), DIBS_FOREIGN);
    assert_contains(error.message, "another store");
    assert_int_equal(unlink(path.text), 0);
    assert_int_equal(store_reserve(handle, &empty_change, &error), DIBS_FOREIGN);
    assert_contains(error.message, "removed");
    store_close(handle);
}

static const char *file_to_remove;

static int remove_file_on_commit(void *) {
    return unlink(scratch(file_to_remove).text);
}

static int install_commit_hook(sqlite3 *database) {
    sqlite3_commit_hook(database, remove_file_on_commit, nullptr);
    return SQLITE_OK;
}

static void a_write_whose_file_is_removed_as_it_commits_is_not_acknowledged(void **) {
    static const char *const FILES[] = {"dibs.db", "dibs.db-wal", "dibs.db-shm"};
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        store *const handle = create_and_open_store(get_unused_location());
        const reserved_list_change empty_change = {};
        file_to_remove = FILES[i];
        sqlite3_auto_extension((void (*)(void))install_commit_hook);
        const dibs_status status = store_reserve(handle, &empty_change, &error);
        sqlite3_reset_auto_extension();
        assert_int_equal(status, DIBS_OUTCOME_UNKNOWN);
        assert_contains(error.message, "removed");
        assert_int_equal(store_reserve(handle, &empty_change, nullptr), DIBS_FOREIGN);
        store_close(handle);
    }
}

static void closing_recovers_the_commits_of_a_removed_wal(void **) {
    store *handle = create_and_open_store(get_unused_location());
    put_record(handle, make_claimed_record("ada", "1"));
    assert_int_equal(unlink(scratch("dibs.db-wal").text), 0);
    store_close(handle);
    handle = open_store(path.text);
    assert_stored(handle, make_claimed_record("ada", "1"));
    store_close(handle);
}

static void assert_verify_reports(const char *cause) {
    store *const handle = open_store(path.text);
    assert_int_equal(store_verify(handle, &error), DIBS_CORRUPT);
    assert_contains(error.message, cause);
    store_close(handle);
}

static void verify_describes_the_damage(void **) {
    static const char *const DAMAGE[][2] = {
        {"DELETE FROM names WHERE key = 'n0000001'", "behind the change log"},
        {"UPDATE names SET key = CAST(key AS BLOB) WHERE key = 'n0000001'", "not text"},
        {"UPDATE names SET held_until_ms = 5", "expiries"},
        {"INSERT INTO changes SELECT 9, token, 1, 'a', records, key_bytes FROM changes", "gap"},
        {"DELETE FROM changes", "change log is empty"},
    };
    store_record *const records = make_numbered_records(5000);
    for (size_t i = 0; i < COUNT_OF(DAMAGE); i++) {
        create_store_with_records(get_unused_location(), records, 10);
        run_sql(path.text, DAMAGE[i][0]);
        assert_verify_reports(DAMAGE[i][1]);
    }
    create_store_with_records(get_unused_location(), records, 5000);
    buffer file = read_whole_file(path.text);
    memset(file.data + file.size - 8192, 0xA5, 4096);
    write_whole_file(path.text, file.data, file.size);
    assert_verify_reports("damaged");
    buffer_free(&file);
    free(records);
}

static void a_file_size_limit_fails_the_write_and_loses_nothing(void **) {
    store *const handle = create_and_open_store(get_unused_location());
    put_record(handle, make_claimed_record("ada", ""));
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, limit.rlim_max});
    const store_mutation mutation = {.record = make_claimed_record("bob", "")};
    const dibs_status written =
        store_write(handle, &(atomic_write){.mutations = &mutation, .count = 1}, 1, nullptr);
    const dibs_status created = store_create(scratch("other").text, &TEST_DEFINITION, nullptr);
    const dibs_status copied = store_backup(handle, scratch("copy").text, nullptr);
    setrlimit(RLIMIT_FSIZE, &limit);

    assert_int_equal(written, DIBS_OUTCOME_UNKNOWN);
    assert_int_equal(created, DIBS_IO_ERROR);
    assert_int_equal(copied, DIBS_IO_ERROR);
    assert_stored(handle, make_claimed_record("ada", ""));
    assert_true(try_mutation(handle, mutation));
    store_close(handle);
    assert_int_equal(count_files(), 1);
}

static void each_allocation_can_fail(void **) {
    bool failed = true;
    for (size_t success_count = 0; failed; success_count++) {
        get_unused_location();
        store *handle = nullptr;
        fail_allocation_after(success_count);
        dibs_status status = store_create(path.text, &TEST_DEFINITION, nullptr);
        status = status != DIBS_OK ? status : store_open(&handle, path.text, 0, nullptr);
        status =
            status != DIBS_OK ? status : store_reserve(handle, &(reserved_list_change){}, nullptr);
        status = status != DIBS_OK ? status : store_backup(handle, scratch("copy").text, nullptr);
        failed = allocation_failed();
        assert_int_equal(status, failed ? DIBS_NO_MEMORY : DIBS_OK);
        store_close(handle);
    }
}

/* Lets the purge clock confirm a time. */
static void write_for_days(void) {
    store *const writer = open_store(path.text);
    for (int hour = 0; hour < 3 * 24; hour++) {
        store_clock_step(60 * 60 * 1000);
        store_record record = make_claimed_record("hourly", "");
        record.version = get_record_version(writer, "hourly");
        put_record(writer, record);
    }
    store_close(writer);
}

int main(void) {
    store_clock_stop();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_files_are_rejected_and_left_unchanged),
        cmocka_unit_test(a_newer_format_is_rejected_with_its_version),
        cmocka_unit_test(a_format_version_below_the_minimum_is_rejected),
        cmocka_unit_test(a_url_is_not_parsed_as_a_path_and_its_password_is_hidden),
        cmocka_unit_test(names_that_are_special_to_sqlite_are_plain_files),
        cmocka_unit_test(every_file_is_private),
        cmocka_unit_test(an_acknowledged_write_outlives_its_process),
        cmocka_unit_test(the_wal_of_a_removed_store_is_not_replayed_into_a_new_one),
        cmocka_unit_test(a_late_builder_leaves_the_existing_store_intact),
        cmocka_unit_test(the_commit_version_survives_reads_and_changes_with_every_commit),
        cmocka_unit_test(a_locked_store_is_read_immediately_and_a_write_times_out),
        cmocka_unit_test(the_log_is_pruned_and_a_pruned_cursor_requires_a_rebuild),
        cmocka_unit_test(a_load_neither_reports_nor_hides_a_reserved_list_change),
        cmocka_unit_test(a_backup_restored_and_written_past_a_cursor_is_detected),
        cmocka_unit_test(a_copy_that_left_wal_mode_returns_to_it),
        cmocka_unit_test(a_store_that_was_replaced_or_removed_rejects_writes),
        cmocka_unit_test(a_write_whose_file_is_removed_as_it_commits_is_not_acknowledged),
        cmocka_unit_test(closing_recovers_the_commits_of_a_removed_wal),
        cmocka_unit_test(verify_describes_the_damage),
        cmocka_unit_test(a_file_size_limit_fails_the_write_and_loses_nothing),
        cmocka_unit_test(each_allocation_can_fail),
    };
    const store_fixture fixture = {get_unused_location, store_clock_step,
                                   .purge_expired = write_for_days};
    return run_conformance_suite(&fixture) + cmocka_run_group_tests(tests, nullptr, nullptr);
}
