/* The index is only a cache: whatever happens to its file, no answer changes. */
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/machine.h"
#include "checker/checker.h"
#include "index/builder.h"
#include "support/checker_fixture.h"

static constexpr size_t NAME_COUNT = 300;

/* Saving replaces the file, so a new inode means that the index was saved again. */
static ino_t get_index_inode(dibs_index index) {
    struct stat status;
    assert_int_equal(stat(get_index_path(index).text, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    return status.st_ino;
}

static void copy_file(const char *source_path, const char *destination_path) {
    buffer bytes = read_whole_file(source_path);
    write_whole_file(destination_path, bytes.data, bytes.size);
    buffer_free(&bytes);
}

/* Opens a checker, asserts that only the first `taken_count` names are taken, and returns stats. */
static dibs_stats open_and_assert_taken(dibs_index index, size_t taken_count) {
    dibs_checker *const checker = open_checker_with_index(index);
    assert_verdicts(checker, 0, taken_count, DIBS_TAKEN);
    assert_verdicts(checker, taken_count, NAME_COUNT, DIBS_FREE);
    const dibs_stats stats = get_index_stats(checker);
    assert_int_not_equal(stats.index, DIBS_INDEX_NONE);
    dibs_close(checker);
    return stats;
}

static void each_kind_keeps_a_file_that_is_loaded_and_caught_up(void **) {
    reset_store(NAME_COUNT);
    FOR_EACH_SET_INDEX(index) {
        open_and_assert_taken(index, NAME_COUNT);
    }
    write_numbered_names(DIBS_CLAIM, NAME_COUNT, 10);
    write_numbered_names(DIBS_RELEASE, NAME_COUNT + 5, 5);
    FOR_EACH_SET_INDEX(index) {
        const ino_t before = get_index_inode(index);
        assert_int_equal(open_and_assert_taken(index, NAME_COUNT + 5).overlay_count, 10);
        assert_int_equal(get_index_inode(index), before);
    }
}

static void many_changes_are_saved_on_close_and_more_cause_a_rebuild(void **) {
    reset_store(NAME_COUNT);
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_HASH);
    const ino_t first = get_index_inode(DIBS_INDEX_HASH);
    write_numbered_names(DIBS_CLAIM, NAME_COUNT, 2000);
    write_numbered_names(DIBS_RELEASE, NAME_COUNT + 1900, 100);
    dibs_close(checker);
    const ino_t second = get_index_inode(DIBS_INDEX_HASH);
    assert_int_not_equal(second, first);
    assert_int_equal(open_and_assert_taken(DIBS_INDEX_HASH, NAME_COUNT + 1900).overlay_count, 2000);
    assert_int_equal(get_index_inode(DIBS_INDEX_HASH), second);
    write_numbered_names(DIBS_CLAIM, NAME_COUNT + 1900, 5000);
    assert_int_equal(open_and_assert_taken(DIBS_INDEX_HASH, NAME_COUNT + 6900).overlay_count, 0);
}

static void a_deleted_truncated_or_altered_file_changes_no_answer(void **) {
    reset_store(NAME_COUNT - 20);
    write_numbered_names(DIBS_HOLD, NAME_COUNT - 20, 20);
    FOR_EACH_SET_INDEX(index) {
        const scratch_path path = get_index_path(index);
        open_and_assert_taken(index, NAME_COUNT);
        buffer content = read_whole_file(path.text);
        assert_int_equal(unlink(path.text), 0);
        open_and_assert_taken(index, NAME_COUNT);
        for (size_t offset = 0; offset < content.size; offset += 8 + offset / 2) {
            content.data[offset] ^= 1;
            write_whole_file(path.text, content.data, content.size);
            content.data[offset] ^= 1;
            const ino_t altered = get_index_inode(index);
            open_and_assert_taken(index, NAME_COUNT);
            assert_int_not_equal(get_index_inode(index), altered);
            write_whole_file(path.text, content.data, offset);
            open_and_assert_taken(index, NAME_COUNT);
        }
        buffer_free(&content);
    }
}

static void the_file_of_another_store_or_kind_changes_no_answer(void **) {
    FOR_EACH_SET_INDEX(index) {
        reset_store(0);
        write_numbered_names(DIBS_CLAIM, NAME_COUNT, NAME_COUNT);
        dibs_close(open_checker_with_index(index));
        buffer foreign = read_whole_file(get_index_path(index).text);
        reset_store(NAME_COUNT);
        write_whole_file(get_index_path(index).text, foreign.data, foreign.size);
        buffer_free(&foreign);
        open_and_assert_taken(index, NAME_COUNT);
    }
    copy_file(get_index_path(DIBS_INDEX_CUCKOO).text, get_index_path(DIBS_INDEX_HASH).text);
    assert_int_equal(open_and_assert_taken(DIBS_INDEX_HASH, NAME_COUNT).index, DIBS_INDEX_HASH);
}

static void a_restored_store_changes_no_answer_after_any_number_of_writes(void **) {
    constexpr size_t ROLLED_BACK_COUNT = 20;
    const scratch_path copy = scratch("copy.db");
    FOR_EACH_SET_INDEX(index) {
        for (size_t written_count = 0; written_count <= ROLLED_BACK_COUNT + ROLLED_BACK_COUNT;
             written_count += ROLLED_BACK_COUNT) {
            reset_store(10);
            copy_file(get_store_path().text, copy.text);
            write_numbered_names(DIBS_CLAIM, 100, ROLLED_BACK_COUNT);
            dibs_close(open_checker_with_index(index));
            copy_file(copy.text, get_store_path().text);
            write_numbered_names(DIBS_CLAIM, 10, written_count);
            open_and_assert_taken(index, 10 + written_count);
        }
    }
}

static void run_sql(const char *sql) {
    sqlite3 *database = nullptr;
    assert_int_equal(sqlite3_open(get_store_path().text, &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
}

static void a_pruned_log_changes_no_answer(void **) {
    FOR_EACH_SET_INDEX(index) {
        reset_store(NAME_COUNT);
        dibs_checker *const running = open_checker_with_index(index);
        copy_file(get_index_path(index).text, scratch("old").text);
        write_numbered_names(DIBS_CLAIM, NAME_COUNT, 10);
        run_sql("DELETE FROM changes WHERE sequence < (SELECT max(sequence) FROM changes)");
        assert_verdicts(running, 0, NAME_COUNT + 10, DIBS_TAKEN);
        dibs_close(running);
        copy_file(scratch("old").text, get_index_path(index).text);
        assert_int_equal(open_and_assert_taken(index, NAME_COUNT + 10).overlay_count, 0);
    }
}

static void an_index_that_cannot_be_saved_still_answers(void **) {
    reset_store(NAME_COUNT);
    assert_int_equal(mkdir(get_index_path(DIBS_INDEX_HASH).text, 0700), 0);
    open_and_assert_taken(DIBS_INDEX_HASH, NAME_COUNT);
}

static void a_filter_is_rebuilt_for_another_error_rate(void **) {
    reset_store(NAME_COUNT);
    open_and_assert_taken(DIBS_INDEX_BLOOM, NAME_COUNT);
    dibs_checker *checker = nullptr;
    const dibs_options options = {.index = DIBS_INDEX_BLOOM, .error_rate = 1e-5};
    assert_ok(dibs_open(&checker, get_store_path().text, &options, nullptr));
    /* The rate is computed from the bits that are set, so it varies with the secret seed. */
    assert_true(get_index_stats(checker).base.error_rate < 2 * options.error_rate);
    dibs_close(checker);
}

static void a_filter_is_built_though_the_store_underestimates_its_size(void **) {
    reset_store(3000);
    run_sql("UPDATE changes SET records = 10");
    open_and_assert_taken(DIBS_INDEX_BLOOM, 3000);
    open_and_assert_taken(DIBS_INDEX_CUCKOO, 3000);
}

static void auto_is_a_filter_where_a_hash_set_would_not_fit(void **) {
    const dibs_options options = {.index = DIBS_INDEX_AUTO};
    const size_t quarter = machine_get_memory_limit() / 4;
    assert_int_equal(
        generation_select_base(&options, (index_size){quarter / 1000, quarter / 100}).kind,
        DIBS_HASH);
    assert_int_equal(generation_select_base(&options, (index_size){quarter / 10, quarter}).kind,
                     DIBS_BLOOM);
}

/* Saves an index file with the first `count` names and the current cursor of the store. */
static void save_index_file(size_t count) {
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_NONE);
    store *const source = checker_get_store(checker);
    store_snapshot snapshot;
    assert_ok(store_scan(source, &snapshot, &(store_visitors){}, nullptr));
    index_builder builder;
    index_builder_init(&builder, (index_size){snapshot.records, snapshot.key_bytes});
    for (size_t number = 0; number < count; number++) {
        const numbered_name name = make_numbered_name(number);
        index_builder_add(&builder, (dibs_name[]){string_wrap(name.text)}, 1, true);
    }
    index_builder_save(&builder, get_store_path().text, source->header.identity, snapshot.cursor);
    index_builder_free(&builder);
    dibs_close(checker);
}

static void an_index_from_the_builder_is_loaded_without_a_scan(void **) {
    reset_store(NAME_COUNT);
    save_index_file(NAME_COUNT);
    const ino_t saved = get_index_inode(DIBS_INDEX_HASH);
    open_and_assert_taken(DIBS_INDEX_AUTO, NAME_COUNT);
    assert_int_equal(get_index_inode(DIBS_INDEX_HASH), saved);
}

static void verify_discards_an_index_with_a_missing_or_extra_key(void **) {
    for (size_t saved = NAME_COUNT - 1; saved <= NAME_COUNT + 1; saved += 2) {
        reset_store(NAME_COUNT);
        save_index_file(saved);
        dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_AUTO);
        dibs_error error;
        assert_int_equal(dibs_verify(checker, &error), DIBS_CORRUPT);
        assert_contains(error.message, make_numbered_name(size_min(saved, NAME_COUNT)).text);
        assert_verdicts(checker, NAME_COUNT - 1, 1, DIBS_TAKEN);
        assert_verdicts(checker, NAME_COUNT, 1, DIBS_FREE);
        wait_for_base(checker, NAME_COUNT);
        assert_ok(dibs_verify(checker, nullptr));
        dibs_close(checker);
        open_and_assert_taken(DIBS_INDEX_AUTO, NAME_COUNT);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_keeps_a_file_that_is_loaded_and_caught_up),
        cmocka_unit_test(many_changes_are_saved_on_close_and_more_cause_a_rebuild),
        cmocka_unit_test(a_deleted_truncated_or_altered_file_changes_no_answer),
        cmocka_unit_test(the_file_of_another_store_or_kind_changes_no_answer),
        cmocka_unit_test(a_restored_store_changes_no_answer_after_any_number_of_writes),
        cmocka_unit_test(a_pruned_log_changes_no_answer),
        cmocka_unit_test(an_index_that_cannot_be_saved_still_answers),
        cmocka_unit_test(a_filter_is_rebuilt_for_another_error_rate),
        cmocka_unit_test(a_filter_is_built_though_the_store_underestimates_its_size),
        cmocka_unit_test(auto_is_a_filter_where_a_hash_set_would_not_fit),
        cmocka_unit_test(an_index_from_the_builder_is_loaded_without_a_scan),
        cmocka_unit_test(verify_discards_an_index_with_a_missing_or_extra_key),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
