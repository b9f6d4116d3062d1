#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/checker_fixture.h"
#include "support/faults.h"

static constexpr size_t NAME_COUNT = 80000;
static constexpr size_t SPILLING_MEMORY_BYTES = 1 << 20;

static bool store_exists(void) {
    return access(scratch("store").text, F_OK) == 0;
}

static void raise_sigkill_near_the_end(const dibs_import_progress *progress, void *) {
    if (progress->phase == DIBS_IMPORT_WRITING && progress->done > progress->total / 4 * 3) {
        raise(SIGKILL);
    }
}

static void run_killed_import(void) {
    write_numbered_list("list", NAME_COUNT);
    const pid_t child = fork();
    if (child == 0) {
        import_file("list", (dibs_import_options){.memory_bytes = SPILLING_MEMORY_BYTES,
                                                  .on_progress = raise_sigkill_near_the_end});
        _exit(EXIT_FAILURE);
    }
    int wait_status = 0;
    assert_int_equal(waitpid(child, &wait_status, 0), child);
    assert_true(WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL);
}

static void a_killed_import_leaves_no_store_and_a_rerun_leaves_no_temporary_files(void **) {
    assert_ok(import_text("ann\n", (dibs_import_options){}).status);
    const size_t expected_file_count = count_scratch_files();
    scratch_clear();

    run_killed_import();
    assert_false(store_exists());
    assert_int_equal(import_file("list", (dibs_import_options){}).report.imported, NAME_COUNT);
    assert_int_equal(count_scratch_files(), expected_file_count);
    assert_int_equal(count_claimed("store"), NAME_COUNT);
}

static void a_rerun_completes_a_killed_import_into_an_existing_store(void **) {
    assert_ok(dibs_init(scratch("store").text, nullptr, nullptr));
    run_killed_import();
    const uint64_t loaded_count = count_claimed("store");
    assert_in_range(loaded_count, 1, NAME_COUNT - 1);
    const import_outcome outcome = import_file("list", (dibs_import_options){});
    assert_ok(outcome.status);
    assert_int_equal(outcome.report.present, loaded_count);
    assert_int_equal(count_claimed("store"), NAME_COUNT);
}

static void a_failed_write_leaves_no_files(void **) {
    write_numbered_list("list", NAME_COUNT);
    struct rlimit original_limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &original_limit), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){256 << 10, original_limit.rlim_max}),
                     0);
    const import_outcome sorting =
        import_file("list", (dibs_import_options){.memory_bytes = SPILLING_MEMORY_BYTES});
    const import_outcome loading = import_file("list", (dibs_import_options){});
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &original_limit), 0);
    assert_int_equal(sorting.status, DIBS_IO_ERROR);
    assert_contains(sorting.error.message, "temporary file");
    assert_int_equal(loading.status, DIBS_IO_ERROR);
    assert_int_equal(count_scratch_files(), 1);
}

static void create_store_during_import(const dibs_import_progress *progress, void *) {
    if (progress->phase == DIBS_IMPORT_WRITING && !store_exists()) {
        assert_ok(dibs_init(scratch("store").text, nullptr, nullptr));
    }
}

static void a_concurrently_created_store_is_not_replaced(void **) {
    const import_outcome outcome =
        import_text("ann\n", (dibs_import_options){.on_progress = create_store_during_import});
    assert_int_equal(outcome.status, DIBS_EXISTS);
    assert_int_equal(outcome.report.imported, 0);
    assert_int_equal(count_claimed("store"), 0);
}

/* The index is only a cache, so an import can succeed although an allocation for it fails. */
static void fail_each_allocation(bool is_existing_store) {
    static const char export[] =
        "{\"dibs_export\":1,\"rule\":\"unicode\",\"min_length\":2,\"max_length\":32,"
        "\"cooldown_ms\":2592000000}\n{\"reserved\":\"staff*\"}\n"
        "{\"name\":\"Zoë\",\"owner\":\"1\"}\n{\"end\":true,\"records\":1}\n";
    bool failed = true;
    for (size_t success_count = 0; failed; success_count++) {
        scratch_clear();
        write_list("export", export);
        write_numbered_list("list", 600);
        if (is_existing_store) {
            assert_ok(dibs_init(scratch("store").text, nullptr, nullptr));
        }
        fail_allocation_after(success_count);
        const import_outcome outcome =
            import_files("store", (const char *[]){"export", "list", nullptr},
                         (dibs_import_options){.memory_bytes = 16 << 10});
        failed = allocation_failed();
        if (outcome.status == DIBS_OK) {
            assert_int_equal(count_claimed("store"), 601);
        } else {
            assert_true(failed);
            assert_int_equal(outcome.status, DIBS_NO_MEMORY);
            assert_contains(outcome.error.message, "memory");
            assert_true(is_existing_store || count_scratch_files() == 2);
        }
    }
}

static void each_allocation_can_fail_for_a_new_store(void **) {
    fail_each_allocation(false);
}

static void each_allocation_can_fail_for_an_existing_store(void **) {
    fail_each_allocation(true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_killed_import_leaves_no_store_and_a_rerun_leaves_no_temporary_files),
        SCRATCH_TEST(a_rerun_completes_a_killed_import_into_an_existing_store),
        SCRATCH_TEST(a_failed_write_leaves_no_files),
        SCRATCH_TEST(a_concurrently_created_store_is_not_replaced),
        SCRATCH_TEST(each_allocation_can_fail_for_a_new_store),
        SCRATCH_TEST(each_allocation_can_fail_for_an_existing_store),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
