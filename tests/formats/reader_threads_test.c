#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/helpers.h"

static constexpr size_t THREAD_COUNT = 4;
static constexpr size_t ROW_COUNT = 200000;

typedef struct {
    list_reader *reader;
    atomic_size_t correct_count; /* entries whose name is the number of their line */
    atomic_size_t failure_count;
} reader_counters;

static void *count_entries(void *context) {
    reader_counters *const counters = context;
    list_block block = {};
    for (bool has_block = true; has_block;) {
        counters->failure_count +=
            list_read_block(counters->reader, &block, &has_block, nullptr) != DIBS_OK;
        for (size_t i = 0; i < block.count; i++) {
            counters->correct_count +=
                strtoull(block.names[i].data, nullptr, 10) == block_get_line(&block, i);
        }
    }
    block_free(&block);
    return nullptr;
}

static void concurrent_readers_get_each_record_once(void **) {
    buffer text = {};
    append_text(&text, "username,city\n");
    for (size_t line = 2; line < 2 + ROW_COUNT; line++) {
        append_text(&text, "%zu,Rome\r\n", line);
    }
    write_whole_file(scratch("table").text, text.data, text.size);
    reader_counters counters = {};
    assert_ok(list_open(&counters.reader, scratch("table").text, nullptr, nullptr));
    pthread_t threads[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        assert_int_equal(pthread_create(&threads[i], nullptr, count_entries, &counters), 0);
    }
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        pthread_join(threads[i], nullptr);
    }
    assert_int_equal(counters.correct_count, ROW_COUNT);
    assert_int_equal(counters.failure_count, 0);
    list_close(counters.reader);
    buffer_free(&text);
}

/* Opens a reader on a pipe that contains `initial_text`, and returns the write descriptor. */
static int open_pipe(list_reader **reader, const char *initial_text) {
    int descriptors[2];
    assert_int_equal(pipe(descriptors), 0);
    assert_true(file_write(descriptors[1], initial_text, strlen(initial_text)));
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", descriptors[0]);
    assert_ok(list_open_live(reader, path, nullptr, nullptr));
    close(descriptors[0]);
    return descriptors[1];
}

static void assert_next_block(list_reader *reader, const char *expected) {
    list_block block = {};
    buffer entries = {};
    bool has_block = false;
    assert_ok(list_read_block(reader, &block, &has_block, nullptr));
    describe_block(&entries, &block);
    assert_string_equal(entries.data, expected);
    buffer_free(&entries);
    block_free(&block);
}

static void lines_are_returned_as_they_arrive(void **) {
    list_reader *reader = nullptr;
    const int input = open_pipe(&reader, "login\r");
    assert_next_block(reader, "1:login ");
    assert_true(file_write(input, "\nbob\ncy", 7));
    assert_next_block(reader, "2:bob ");
    close(input);
    assert_next_block(reader, "3:cy ");
    list_close(reader);
}

static void list_stop_wakes_a_thread_that_is_blocked_on_a_pipe(void **) {
    reader_counters counters = {};
    const int input = open_pipe(&counters.reader, "1\n");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, nullptr, count_entries, &counters), 0);
    while (counters.correct_count == 0) {
        sched_yield();
    }
    list_stop(counters.reader);
    pthread_join(thread, nullptr);
    assert_int_equal(counters.failure_count, 0);
    list_close(counters.reader);
    close(input);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_readers_get_each_record_once),
        cmocka_unit_test(lines_are_returned_as_they_arrive),
        cmocka_unit_test(list_stop_wakes_a_thread_that_is_blocked_on_a_pipe),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
