/* In each step of the scenario, each allocation and each file operation fails in turn. The step
 * must succeed or return a clear error, it must be repeatable, the scenario must reach its usual
 * final state, and nothing may leak. */
#include <errno.h>
#include <glob.h>
#include <malloc.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "faults/disk.h"
#include "faults/scenario.h"
#include "support/faults.h"

typedef struct {
    void (*schedule)(size_t success_count);
    bool (*has_occurred)(void);
    dibs_status status;
    size_t quick_stride; /* the quick run advances by up to this many operations */
} fault_kind;

static size_t count_matches(const char *pattern) {
    glob_t actual = {};
    glob(pattern, 0, nullptr, &actual);
    const size_t count = actual.gl_pathc;
    globfree(&actual);
    return count;
}

static size_t count_descriptors(void) {
    return count_matches("/proc/self/fd/*");
}

/* A new file can already have been renamed when syncing its directory fails. */
static bool may_have_committed(dibs_status status, const dibs_error *error) {
    return status == DIBS_OUTCOME_UNKNOWN ||
           strstr(error->message, "sync the directory") != nullptr;
}

/* SQLite's integrity check reports an unreadable page as corruption. */
static bool error_describes_fault(const fault_kind *kind, dibs_status status,
                                  const dibs_error *error) {
    if (status == DIBS_CORRUPT) {
        return strstr(error->message, "unable to get the page") != nullptr;
    }
    return (status == kind->status || status == DIBS_OUTCOME_UNKNOWN) &&
           strstr(error->message, kind->status == DIBS_NO_MEMORY ? "memory" : "/disk") != nullptr;
}

/* Returns true if the step need not be repeated. */
static bool check_step_result(const scenario *self, size_t step, dibs_status status,
                              const dibs_error *error, const fault_kind *kind) {
    const state_summary actual = summarize_state(self->directory.text);
    const bool is_committed = is_state_after(step + 1, &actual);
    const bool is_unchanged = is_state_after(step, &actual);
    const bool is_described = error_describes_fault(kind, status, error);
    const bool is_correct =
        status == DIBS_OK
            ? is_committed
            : is_described && (is_unchanged || (is_committed && may_have_committed(status, error)));
    if (!is_correct) {
        fail_msg("%s: %s (%s), leaving:\n%s", STEPS[step].title, dibs_status_text(status),
                 error->message, actual.text);
    }
    return status == DIBS_OK || (!is_unchanged && status != DIBS_OUTCOME_UNKNOWN);
}

/* Returns whether the step reached the fault. */
static bool run_with_fault(const fault_kind *kind, size_t faulty_step, size_t success_count) {
    const size_t descriptor_count = count_descriptors();
    const sqlite3_int64 memory_usage = sqlite3_memory_used();
    scenario self = scenario_begin();
    disk_mount(self.directory.text);
    size_t step = 0;
    while (step < faulty_step) {
        scenario_run_step(&self, step++);
    }
    dibs_error error = {};
    kind->schedule(success_count);
    const dibs_status status = STEPS[step].run(&self, &STEPS[step], &error);
    const bool has_occurred = kind->has_occurred();
    assert_true(has_occurred || status == DIBS_OK);
    step += check_step_result(&self, step, status, &error, kind);
    while (step < STEP_COUNT) {
        scenario_run_step(&self, step++);
    }
    const state_summary final_state = summarize_state(self.directory.text);
    disk_unmount();
    assert_true(is_state_after(STEP_COUNT, &final_state));
    assert_int_equal(count_matches(scratch("disk/*draft*").text), 0);
    assert_int_equal(sqlite3_memory_used(), memory_usage);
    assert_int_equal(count_descriptors(), descriptor_count);
    return has_occurred;
}

static void inject_each_fault(const fault_kind *kind) {
    uint64_t random_state = get_random_seed();
    const size_t stride = is_long_run() ? 1 : kind->quick_stride;
    size_t fault_count = 0;
    for (size_t step = 0; step < STEP_COUNT; step++) {
        for (size_t success_count = random_next_below(&random_state, stride);
             run_with_fault(kind, step, success_count);
             success_count += 1 + random_next_below(&random_state, stride)) {
            fault_count++;
        }
    }
    assert_true(fault_count > 0);
    print_message("%zu faults\n", fault_count);
}

static void each_allocation_can_fail_in_dibs_and_in_sqlite(void **) {
    inject_each_fault(&(fault_kind){fail_allocation_after, allocation_failed, DIBS_NO_MEMORY, 200});
}

static void schedule_transient_error(size_t success_count) {
    disk_fail_after(success_count, EIO, false);
}

static void each_file_operation_can_fail_once(void **) {
    inject_each_fault(
        &(fault_kind){schedule_transient_error, disk_clear_failure, DIBS_IO_ERROR, 20});
}

static void schedule_permanent_error(size_t success_count) {
    disk_fail_after(success_count, EIO, true);
}

static void the_disk_can_fail_permanently_at_each_file_operation(void **) {
    inject_each_fault(
        &(fault_kind){schedule_permanent_error, disk_clear_failure, DIBS_IO_ERROR, 20});
}

static void schedule_full_disk(size_t success_count) {
    disk_fail_after(success_count, ENOSPC, true);
}

static void the_disk_can_fill_up_at_each_write(void **) {
    inject_each_fault(&(fault_kind){schedule_full_disk, disk_clear_failure, DIBS_IO_ERROR, 20});
}

static void *allocate(int size) {
    return malloc((size_t)size);
}

static void *reallocate(void *old, int size) {
    return realloc(old, (size_t)size);
}

static int get_allocation_size(void *allocated) {
    return (int)malloc_usable_size(allocated);
}

/* Makes SQLite use the malloc() that support/faults.h can fail, without a lookaside pool. */
static void share_allocator(void) {
    sqlite3_mem_methods methods;
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &methods);
    methods.xMalloc = allocate;
    methods.xRealloc = reallocate;
    methods.xFree = free;
    methods.xSize = get_allocation_size;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &methods);
    sqlite3_config(SQLITE_CONFIG_LOOKASIDE, 0, 0);
}

int main(void) {
    share_allocator();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_can_fail_in_dibs_and_in_sqlite),
        cmocka_unit_test(each_file_operation_can_fail_once),
        cmocka_unit_test(the_disk_can_fail_permanently_at_each_file_operation),
        cmocka_unit_test(the_disk_can_fill_up_at_each_write),
    };
    return cmocka_run_group_tests(tests, scenario_record_expected_states, nullptr);
}
