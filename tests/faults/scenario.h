/* A sequence of steps that together call every libdibs function on a store. Tests inject faults
 * into it, and compare the resulting state with that of a run without faults. */
#ifndef TESTS_FAULTS_SCENARIO_H
#define TESTS_FAULTS_SCENARIO_H

#include <dibs/dibs.h>

#include "support/testing.h"

typedef struct {
    scratch_path directory;
    dibs_checker *checker;
} scenario;

typedef struct scenario_step {
    const char *title;
    /* Asserts that the answers it gets are correct. It can be repeated after a failure. */
    dibs_status (*run)(scenario *self, const struct scenario_step *step, dibs_error *error);
    const char *name, *new_name, *owner;
    dibs_action action;
    dibs_index index;
} scenario_step;

extern const scenario_step STEPS[];
extern const size_t STEP_COUNT;

/* What the stores in a directory report about the scenario's names, or their errors. */
typedef struct {
    char text[2048];
} state_summary;

/* Starts with an empty directory. */
scenario scenario_begin(void);

/* Runs a step that must succeed. */
void scenario_run_step(scenario *self, size_t step);

state_summary summarize_state(const char *directory);

/* Returns whether `actual` is the expected state after the first `step_count` steps. */
bool is_state_after(size_t step_count, const state_summary *actual);

/* A group setup: runs the scenario without faults, and records the states for is_state_after(). */
int scenario_record_expected_states(void **state);

/* Returns whether $DIBS_FAULTS_LONG requests the long run. */
bool is_long_run(void);

/* Returns $DIBS_FAULTS_SEED, or 1. */
uint64_t get_random_seed(void);

#endif
