#include "base/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "support/testing.h"

static dibs_status publish(const char *path, const char *text, atomic_file_mode mode) {
    atomic_file draft;
    assert_ok(atomic_file_begin(&draft, path, NULL));
    assert_true(file_write(draft.descriptor, text, strlen(text)));
    return atomic_file_commit(&draft, mode, NULL);
}

static void assert_holds(const char *path, const char *text) {
    buffer bytes = read_whole_file(path);
    assert_string_equal(bytes.data, text);
    buffer_free(&bytes);
}

static void a_draft_replaces_only_when_asked_and_is_private(void **state) {
    (void)state;
    const scratch_path path = scratch("published");
    assert_ok(publish(path.text, "first", ATOMIC_FILE_CREATE));
    assert_int_equal(publish(path.text, "second", ATOMIC_FILE_CREATE), DIBS_EXISTS);
    assert_holds(path.text, "first");
    assert_ok(publish(path.text, "third", ATOMIC_FILE_REPLACE));
    assert_holds(path.text, "third");
    assert_ok(publish(path.text, "fourth", ATOMIC_FILE_CACHE));
    assert_holds(path.text, "fourth");
    struct stat status;
    assert_int_equal(stat(path.text, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void abandoned_drafts_are_cleared_and_live_ones_kept(void **state) {
    (void)state;
    const scratch_path path = scratch("cleared");
    atomic_file live;
    atomic_file abandoned;
    assert_ok(atomic_file_begin(&live, path.text, NULL));
    assert_ok(atomic_file_begin(&abandoned, path.text, NULL));
    close(abandoned.descriptor);
    assert_ok(publish(path.text, "text", ATOMIC_FILE_REPLACE));
    assert_int_equal(access(abandoned.path, F_OK), -1);
    assert_int_equal(access(live.path, F_OK), 0);
    atomic_file_abort(&live);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_draft_replaces_only_when_asked_and_is_private),
        cmocka_unit_test(abandoned_drafts_are_cleared_and_live_ones_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
