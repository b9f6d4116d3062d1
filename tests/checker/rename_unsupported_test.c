/* New files on a file system that rejects RENAME_NOREPLACE, which a seccomp filter imitates. */
#include "support/checker_fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"

static int reject_rename_flags(void **) {
    struct sock_filter instructions[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_renameat2, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[4])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {COUNT_OF(instructions), instructions};
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
    assert_int_equal(renameat2(AT_FDCWD, "absent", AT_FDCWD, "absent", RENAME_NOREPLACE), -1);
    assert_int_equal(errno, EINVAL);
    return 0;
}

static void init_import_backup_and_restore_succeed(void **) {
    assert_ok(dibs_init(scratch("empty").text, nullptr, nullptr));
    assert_ok(import_text("marta\n", (dibs_import_options){}).status);
    dibs_checker *const checker = open_checker_with_index(DIBS_INDEX_NONE);
    assert_ok(dibs_backup(checker, scratch("backup").text, nullptr));
    dibs_close(checker);
    assert_ok(
        dibs_restore(scratch("restored").text, scratch("backup").text, nullptr, nullptr, nullptr));
    assert_int_equal(count_claimed("restored"), 1);
}

static void a_concurrently_created_file_is_not_replaced(void **) {
    const scratch_path path = scratch("file");
    atomic_file file;
    assert_ok(atomic_file_begin(&file, path.text, nullptr));
    write_whole_file(path.text, "first", 5);
    assert_int_equal(atomic_file_commit(&file, ATOMIC_FILE_CREATE, nullptr), DIBS_EXISTS);
    buffer content = read_whole_file(path.text);
    assert_string_equal(content.data, "first");
    buffer_free(&content);
    assert_int_equal(count_scratch_files(), 1);
}

int main() {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(init_import_backup_and_restore_succeed),
        SCRATCH_TEST(a_concurrently_created_file_is_not_replaced),
    };
    return cmocka_run_group_tests(tests, reject_rename_flags, nullptr);
}
