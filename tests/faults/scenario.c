#include "faults/scenario.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Enough names for several pages, so that a write can be torn between pages. */
static constexpr int FILLER_COUNT = 300;

static const char *const TRACKED_NAMES[] = {"ada", "Zoë", "bob",    "cy",
                                            "dee", "eve", "staff1", "filler7"};

static scratch_path join_path(const char *directory, const char *name) {
    scratch_path path;
    snprintf(path.text, sizeof path.text, "%.4000s/%s", directory, name);
    return path;
}

static scratch_path get_store_path(const scenario *self) {
    return join_path(self->directory.text, "store");
}

static dibs_status import_list(scenario *self, const scenario_step *step, dibs_error *error) {
    const scratch_path list = scratch(step->name);
    const dibs_import_options options = {.list.owner_column = "id"};
    return dibs_import(get_store_path(self).text, (const char *[]){list.text}, 1, &options, nullptr,
                       error);
}

static dibs_status open_checker(scenario *self, const scenario_step *step, dibs_error *error) {
    const dibs_options options = {.index = step->index};
    return dibs_open(&self->checker, get_store_path(self).text, &options, error);
}

static dibs_status close_checker(scenario *self, const scenario_step *, dibs_error *) {
    dibs_close(self->checker);
    self->checker = nullptr;
    return DIBS_OK;
}

static dibs_status write_name(scenario *self, const scenario_step *step, dibs_error *error) {
    static const dibs_verdict SUCCESS[] = {[DIBS_CLAIM] = DIBS_CLAIMED,
                                           [DIBS_HOLD] = DIBS_HELD,
                                           [DIBS_RELEASE] = DIBS_RELEASED,
                                           [DIBS_RENAME] = DIBS_RENAMED};
    const dibs_request request = {.action = step->action,
                                  .name = string_wrap(step->name),
                                  .new_name =
                                      string_wrap(step->new_name == nullptr ? "" : step->new_name),
                                  .owner = string_wrap(step->owner)};
    dibs_answer answer;
    const dibs_status status = dibs_write_many(self->checker, &request, 1, &answer, error);
    assert_int_equal(answer.verdict, status == DIBS_OK ? SUCCESS[step->action] : DIBS_NO_ANSWER);
    return status;
}

static dibs_status reserve_pattern(scenario *self, const scenario_step *step, dibs_error *error) {
    return dibs_reserve(self->checker, (dibs_name[]){string_wrap(step->name)}, 1, error);
}

static dibs_status check_names(scenario *self, const scenario_step *step, dibs_error *error) {
    const dibs_name names[] = {string_wrap(step->name), string_wrap("admin"),
                               string_wrap("nobody7")};
    static const dibs_verdict EXPECTED[] = {DIBS_TAKEN, DIBS_RESERVED, DIBS_FREE};
    dibs_answer answers[COUNT_OF(names)];
    const dibs_status status =
        dibs_check_many(self->checker, names, COUNT_OF(names), answers, error);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(answers[i].verdict, status == DIBS_OK ? EXPECTED[i] : DIBS_NO_ANSWER);
    }
    return status;
}

static dibs_status suggest_names(scenario *self, const scenario_step *step, dibs_error *error) {
    dibs_text suggestions[3];
    size_t suggestion_count = 0;
    const dibs_status status = dibs_suggest(self->checker, string_wrap(step->name), suggestions, 3,
                                            &suggestion_count, error);
    assert_int_equal(suggestion_count, status == DIBS_OK ? 3 : 0);
    return status;
}

static dibs_status count_and_verify(scenario *self, const scenario_step *, dibs_error *error) {
    dibs_stats stats;
    const dibs_status status = dibs_get_stats(self->checker, &stats, error);
    assert_true(status != DIBS_OK || stats.claimed > FILLER_COUNT);
    return status == DIBS_OK ? dibs_verify(self->checker, error) : status;
}

static dibs_status export_all(scenario *self, const scenario_step *, dibs_error *error) {
    const int null_descriptor = open("/dev/null", O_WRONLY | O_CLOEXEC);
    const dibs_status status = dibs_export(self->checker, null_descriptor, error);
    close(null_descriptor);
    return status;
}

static dibs_status create_backup(scenario *self, const scenario_step *, dibs_error *error) {
    return dibs_backup(self->checker, join_path(self->directory.text, "backup").text, error);
}

static dibs_status restore_backup(scenario *self, const scenario_step *, dibs_error *error) {
    return dibs_restore(get_store_path(self).text, join_path(self->directory.text, "backup").text,
                        nullptr, nullptr, error);
}

/* dibs does this itself every 1,000 pages. Later commits then overwrite the WAL. */
static dibs_status run_checkpoint(scenario *self, const scenario_step *, dibs_error *) {
    sqlite3 *database = nullptr;
    sqlite3_open(get_store_path(self).text, &database);
    sqlite3_exec(database, "PRAGMA synchronous = FULL; PRAGMA wal_checkpoint", nullptr, nullptr,
                 nullptr);
    sqlite3_close(database);
    return DIBS_OK;
}

const scenario_step STEPS[] = {
    {"first import", import_list, .name = "first.csv"},
    {"open", open_checker, .index = DIBS_INDEX_AUTO},
    {"claim", write_name, .action = DIBS_CLAIM, .name = "bob", .owner = "3"},
    {"check", check_names, .name = "BOB"},
    {"hold", write_name, .action = DIBS_HOLD, .name = "cy", .owner = "4"},
    {"checkpoint", .run = run_checkpoint},
    {"rename", write_name, .action = DIBS_RENAME, .name = "ada", .new_name = "dee", .owner = "1"},
    {"reserve", reserve_pattern, .name = "staff*"},
    {"suggest", suggest_names, .name = "filler"},
    {"backup", .run = create_backup},
    {"claim that is undone", write_name, .action = DIBS_CLAIM, .name = "eve", .owner = "9"},
    {"restore", .run = restore_backup},
    {"close", .run = close_checker},
    {"second import", import_list, .name = "second.csv"},
    {"open with a new index", open_checker, .index = DIBS_INDEX_BLOOM},
    {"check through the store", check_names, .name = "eve"},
    {"claim of a hold", write_name, .action = DIBS_CLAIM, .name = "cy", .owner = "4"},
    {"release", write_name, .action = DIBS_RELEASE, .name = "ZOË", .owner = "2"},
    {"verify", .run = count_and_verify},
    {"export", .run = export_all},
    {"last close", .run = close_checker},
};

const size_t STEP_COUNT = COUNT_OF(STEPS);

static state_summary expected_states[COUNT_OF(STEPS) + 1];

scenario scenario_begin(void) {
    scratch_clear();
    FILE *const list = fopen(scratch("first.csv").text, "we");
    fputs("username,id\nada,1\nZoë,2\n", list);
    for (int i = 0; i < FILLER_COUNT; i++) {
        fprintf(list, "filler%d,owner%d\n", i, i);
    }
    fclose(list);
    static const char SECOND[] = "username,id\neve,5\n";
    write_whole_file(scratch("second.csv").text, SECOND, strlen(SECOND));

    scenario self = {};
    assert_int_equal(mkdir(scratch("disk").text, 0700), 0);
    assert_non_null(realpath(scratch("disk").text, self.directory.text));
    return self;
}

void scenario_run_step(scenario *self, size_t step) {
    dibs_error error = {};
    if (STEPS[step].run(self, &STEPS[step], &error) != DIBS_OK) {
        fail_msg("%s: %s", STEPS[step].title, error.message);
    }
}

static dibs_status describe_name(FILE *out, dibs_checker *checker, const char *name,
                                 dibs_error *error) {
    dibs_answer answer;
    dibs_record record;
    dibs_status status = dibs_check(checker, string_wrap(name), &answer, error);
    if (status == DIBS_OK) {
        status = dibs_show(checker, string_wrap(name), &record, error);
    }
    if (status == DIBS_OK) {
        fprintf(out, "%s is %s (%d, '%s'); ", name, dibs_verdict_text(answer.verdict),
                (int)record.state, record.owner.data);
    }
    return status;
}

static void describe_store(FILE *out, const char *path, dibs_index index) {
    dibs_checker *checker = nullptr;
    dibs_error error;
    dibs_status status = dibs_open(&checker, path, &(dibs_options){.index = index}, &error);
    for (size_t i = 0; status == DIBS_OK && i < COUNT_OF(TRACKED_NAMES); i++) {
        status = describe_name(out, checker, TRACKED_NAMES[i], &error);
    }
    if (status == DIBS_OK) {
        status = dibs_verify(checker, &error);
    }
    const bool failed = status != DIBS_OK && status != DIBS_NOT_FOUND;
    fprintf(out, "%s\n", failed ? error.message : dibs_status_text(status));
    dibs_close(checker);
}

state_summary summarize_state(const char *directory) {
    state_summary summary = {};
    FILE *const out = fmemopen(summary.text, sizeof summary.text - 1, "w");
    describe_store(out, join_path(directory, "store").text, DIBS_INDEX_AUTO);
    describe_store(out, join_path(directory, "store").text, DIBS_INDEX_BLOOM);
    describe_store(out, join_path(directory, "backup").text, DIBS_INDEX_NONE);
    fclose(out);
    return summary;
}

bool is_state_after(size_t step_count, const state_summary *actual) {
    return strcmp(expected_states[step_count].text, actual->text) == 0;
}

int scenario_record_expected_states(void **) {
    scenario self = scenario_begin();
    expected_states[0] = summarize_state(self.directory.text);
    for (size_t step = 0; step < STEP_COUNT; step++) {
        scenario_run_step(&self, step);
        expected_states[step + 1] = summarize_state(self.directory.text);
    }
    assert_contains(expected_states[STEP_COUNT].text,
                    "dee is taken (1, '1'); eve is taken (1, '5'); staff1 is reserved");
    assert_null(strstr(expected_states[STEP_COUNT].text,
                       self.directory.text)); /* an error would contain it */
    return 0;
}

bool is_long_run(void) {
    return getenv("DIBS_FAULTS_LONG") != nullptr;
}

uint64_t get_random_seed(void) {
    const char *const seed = getenv("DIBS_FAULTS_SEED");
    return seed == nullptr ? 1 : strtoull(seed, nullptr, 10);
}
