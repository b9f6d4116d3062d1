/* Simulates a power loss before each write and sync of the scenario, and after each of its steps.
 */
#include <sqlite3.h>
#include <stdio.h>

#include "faults/disk.h"
#include "faults/scenario.h"

static constexpr size_t LOSSES_AFTER_STEP = 4;
static constexpr size_t LONG_RUN_COUNT = 50;

typedef struct {
    size_t loss_count;
    size_t violation_count;
    const char *first_violation_step;
    state_summary first_violation;
} loss_results;

static uint64_t random_state;
static size_t copy_count;

static scratch_path get_copy_directory(size_t number) {
    char name[32];
    snprintf(name, sizeof name, "copy-%zu", number);
    return scratch(name);
}

/* This runs inside a call to SQLite, so the copy is opened later. */
static void lose_power(void) {
    disk_copy_after_power_loss(get_copy_directory(copy_count++).text, &random_state);
}

static void check_copy(loss_results *result, size_t copy_index, size_t step, bool acknowledged) {
    const state_summary actual = summarize_state(get_copy_directory(copy_index).text);
    const bool is_correct =
        is_state_after(step + 1, &actual) || (!acknowledged && is_state_after(step, &actual));
    result->loss_count++;
    if (!is_correct && result->violation_count++ == 0) {
        result->first_violation_step = STEPS[step].title;
        result->first_violation = actual;
    }
}

/* Stops after the first step with a violation. */
static void run_scenario(loss_results *result, scenario *self) {
    disk_set_observer(lose_power);
    copy_count = 0;
    for (size_t step = 0, copy_index = 0; step < STEP_COUNT && result->violation_count == 0;
         step++) {
        scenario_run_step(self, step);
        const size_t first_acknowledged_copy = copy_count;
        for (size_t i = 0; i < LOSSES_AFTER_STEP; i++) {
            lose_power();
        }
        for (; copy_index < copy_count; copy_index++) {
            check_copy(result, copy_index, step, copy_index >= first_acknowledged_copy);
        }
    }
    dibs_close(self->checker);
}

static loss_results run_with_power_losses(size_t run_count, bool ignore_file_syncs,
                                          bool ignore_directory_syncs) {
    loss_results result = {};
    random_state = get_random_seed();
    for (size_t i = 0; i < run_count && result.violation_count == 0; i++) {
        scenario self = scenario_begin();
        disk_mount(self.directory.text);
        disk_ignore_syncs(ignore_file_syncs, ignore_directory_syncs);
        run_scenario(&result, &self);
        disk_unmount();
    }
    return result;
}

static void a_step_is_atomic_and_durable_once_acknowledged(void **) {
    const loss_results result =
        run_with_power_losses(is_long_run() ? LONG_RUN_COUNT : 1, false, false);
    if (result.violation_count > 0) {
        fail_msg("%s left:\n%s", result.first_violation_step, result.first_violation.text);
    }
    assert_true(result.loss_count > 2 * LOSSES_AFTER_STEP * STEP_COUNT);
    print_message("%zu power losses\n", result.loss_count);
}

static int ignore_synchronous(void *, int action, const char *pragma, const char *value,
                              const char *, const char *) {
    const bool requests_full = action == SQLITE_PRAGMA && strcmp(pragma, "synchronous") == 0 &&
                               value != nullptr && strcmp(value, "FULL") == 0;
    return requests_full ? SQLITE_IGNORE : SQLITE_OK;
}

static int lower_synchronous(sqlite3 *database, char **, const sqlite3_api_routines *) {
    sqlite3_exec(database, "PRAGMA synchronous = NORMAL", nullptr, nullptr, nullptr);
    return sqlite3_set_authorizer(database, ignore_synchronous, nullptr);
}

static void the_test_detects_lowered_synchronous(void **) {
    sqlite3_auto_extension((void (*)(void))lower_synchronous);
    const loss_results result = run_with_power_losses(LONG_RUN_COUNT, false, false);
    sqlite3_reset_auto_extension();
    assert_true(result.violation_count > 0);
    assert_string_not_equal(result.first_violation_step, "first import");
}

static void the_test_detects_an_unsynced_file_or_directory(void **) {
    assert_true(run_with_power_losses(LONG_RUN_COUNT, true, false).violation_count > 0);
    assert_true(run_with_power_losses(LONG_RUN_COUNT, false, true).violation_count > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_is_atomic_and_durable_once_acknowledged),
        cmocka_unit_test(the_test_detects_lowered_synchronous),
        cmocka_unit_test(the_test_detects_an_unsynced_file_or_directory),
    };
    return cmocka_run_group_tests(tests, scenario_record_expected_states, nullptr);
}
