/* Random batches of writes, checks and clock steps, against a reference model of docs/sign-up.md.
 */
#include <dibs/dibs.h>

#include "base/random.h"
#include "checker/checker.h"
#include "support/store_clock.h"
#include "support/testing.h"

static constexpr size_t NAME_COUNT = 6;
static constexpr size_t IMPORTED_NAME = 4; /* the rule would reject it */
static constexpr size_t RESERVED_NAME = 5;
static constexpr size_t NO_OWNER = 0;
static constexpr size_t ROUND_COUNT = 150;
static constexpr size_t MAX_BATCH_SIZE = 8;
static constexpr int64_t COOLDOWN_MS = 40;

static const char *const SPELLINGS[NAME_COUNT][2] = {
    {"ada", "Ada"}, {"bob", "BOB"}, {"zoë", "Zoë"},
    {"tom", "том"}, {"a b", "A B"}, {"admin", "Admin"},
};
static const char *const OWNERS[] = {nullptr, "one", "two"};

typedef struct {
    bool is_claimed;
    int64_t held_until_ms, cooling_until_ms;
    size_t owner, spelling;
    const void *renamed_from;
} model_name;

typedef struct {
    dibs_action action;
    size_t name, new_name, spelling, owner;
    int64_t hold_ms;
    bool force, at_once;
} operation;

static model_name model[NAME_COUNT];
static int64_t cooldown_ms;

static dibs_state model_get_state(const model_name *name) {
    if (name->is_claimed) {
        return DIBS_STATE_CLAIMED;
    }
    if (name->held_until_ms > store_clock_now()) {
        return DIBS_STATE_HELD;
    }
    return name->cooling_until_ms > store_clock_now() ? DIBS_STATE_COOLING : DIBS_STATE_ABSENT;
}

static dibs_verdict model_check(size_t name, size_t owner, bool force) {
    if (model_get_state(&model[name]) != DIBS_STATE_ABSENT) {
        return owner != NO_OWNER && model[name].owner == owner ? DIBS_FREE : DIBS_TAKEN;
    }
    if (name == IMPORTED_NAME) {
        return DIBS_INVALID;
    }
    return name == RESERVED_NAME && !force ? DIBS_RESERVED : DIBS_FREE;
}

static dibs_verdict model_acquire(size_t index, const operation *step) {
    model_name *const name = &model[index];
    const dibs_verdict rejection = model_check(index, step->owner, step->force);
    if (rejection != DIBS_FREE) {
        return rejection;
    }
    if (name->is_claimed) {
        return DIBS_CLAIMED;
    }
    if (step->action != DIBS_HOLD || model_get_state(name) == DIBS_STATE_ABSENT) {
        *name = (model_name){.is_claimed = step->action != DIBS_HOLD,
                             .owner = step->owner,
                             .spelling = index == IMPORTED_NAME ? 0 : step->spelling};
    }
    if (!name->is_claimed && name->held_until_ms < store_clock_now() + step->hold_ms) {
        name->held_until_ms = store_clock_now() + step->hold_ms;
    }
    return name->is_claimed ? DIBS_CLAIMED : DIBS_HELD;
}

static dibs_verdict model_release(const operation *step, bool force) {
    model_name *const name = &model[step->name];
    if (!force && model_check(step->name, step->owner, false) == DIBS_TAKEN) {
        return DIBS_NOT_OWNER;
    }
    if (name->is_claimed) {
        name->cooling_until_ms = store_clock_now() + cooldown_ms;
    }
    if (step->action == DIBS_RELEASE && step->at_once) {
        name->cooling_until_ms = 0;
    }
    name->is_claimed = false;
    name->held_until_ms = 0;
    name->renamed_from = nullptr;
    return DIBS_RELEASED;
}

static dibs_verdict model_rename(const operation *step) {
    model_name *const source = &model[step->name];
    model_name *const target = &model[step->new_name];
    if (model_check(step->name, step->owner, false) == DIBS_TAKEN) {
        return target->renamed_from == source && target->owner == step->owner ? DIBS_RENAMED
                                                                              : DIBS_NOT_OWNER;
    }
    const bool is_repeat =
        target->is_claimed && !source->is_claimed && model_get_state(source) != DIBS_STATE_HELD;
    if (source == target && step->name == IMPORTED_NAME && step->spelling != 0) {
        return DIBS_INVALID;
    }
    const dibs_verdict verdict = model_acquire(step->new_name, step);
    if (verdict != DIBS_CLAIMED) {
        return verdict;
    }
    if (source == target) {
        target->spelling = step->spelling;
    } else {
        model_release(step, false);
        target->renamed_from = is_repeat ? target->renamed_from : source;
    }
    return DIBS_RENAMED;
}

static dibs_verdict model_apply(const operation *step) {
    if (step->action == DIBS_RENAME) {
        return model_rename(step);
    }
    return step->action == DIBS_RELEASE ? model_release(step, step->force)
                                        : model_acquire(step->name, step);
}

static operation generate_operation(uint64_t *seed) {
    operation step;
    step.action = (dibs_action)random_next_below(seed, DIBS_RENAME + 1);
    step.name = random_next_below(seed, NAME_COUNT);
    step.new_name = random_next_below(seed, NAME_COUNT);
    step.spelling = random_next_below(seed, 2);
    step.hold_ms = 1 + (int64_t)random_next_below(seed, 2 * COOLDOWN_MS);
    step.force = random_next_below(seed, 4) == 0;
    step.at_once = random_next_below(seed, 4) == 0;
    const bool is_anonymous = step.action == DIBS_CLAIM && random_next_below(seed, 8) == 0;
    step.owner = is_anonymous ? NO_OWNER : 1 + random_next_below(seed, 2);
    return step;
}

static void write_batch(dibs_checker *checker, uint64_t *seed) {
    const size_t count = 1 + random_next_below(seed, MAX_BATCH_SIZE);
    dibs_request requests[MAX_BATCH_SIZE];
    dibs_verdict expected[MAX_BATCH_SIZE];
    for (size_t i = 0; i < count; i++) {
        const operation step = generate_operation(seed);
        requests[i] = (dibs_request){
            .action = step.action,
            .name = string_wrap(SPELLINGS[step.name][step.spelling]),
            .new_name = string_wrap(SPELLINGS[step.new_name][step.spelling]),
            .owner = step.owner == NO_OWNER ? DIBS_NOBODY : string_wrap(OWNERS[step.owner]),
            .hold_ms = step.hold_ms,
            .force = step.force,
            .at_once = step.at_once,
        };
        expected[i] = model_apply(&step);
    }
    dibs_answer answers[MAX_BATCH_SIZE];
    assert_ok(dibs_write_many(checker, requests, count, answers, nullptr));
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(answers[i].verdict, expected[i]);
    }
}

static void compare_name(dibs_checker *checker, size_t index, size_t spelling) {
    const dibs_name name = string_wrap(SPELLINGS[index][spelling]);
    dibs_answer answer;
    assert_ok(dibs_check(checker, name, &answer, nullptr));
    assert_int_equal(answer.verdict, model_check(index, NO_OWNER, false));

    const model_name *const expected = &model[index];
    dibs_record record;
    assert_ok(dibs_show(checker, name, &record, nullptr));
    assert_int_equal(record.state, model_get_state(expected));
    if (record.state != DIBS_STATE_ABSENT) {
        assert_string_equal(record.spelling.data, SPELLINGS[index][expected->spelling]);
        assert_string_equal(record.owner.data,
                            expected->owner == NO_OWNER ? "" : OWNERS[expected->owner]);
    }
}

static void run_model(dibs_index index, int64_t store_cooldown_ms, uint64_t seed) {
    scratch_clear();
    const scratch_path path = scratch("dibs.db");
    assert_ok(dibs_init(path.text, &(dibs_settings){.cooldown_ms = store_cooldown_ms}, nullptr));
    const dibs_options options = {.index = index};
    dibs_checker *checkers[2];
    assert_ok(dibs_open(&checkers[0], path.text, &options, nullptr));
    assert_ok(dibs_open(&checkers[1], path.text, &options, nullptr));

    const store_record imported = {string_wrap(SPELLINGS[IMPORTED_NAME][0]),
                                   .owner = string_wrap(OWNERS[1])};
    bool conflicted = false;
    assert_ok(store_load(checker_get_store(checkers[0]), &imported, 1, &conflicted, nullptr));
    memset(model, 0, sizeof model);
    model[IMPORTED_NAME] = (model_name){.is_claimed = true, .owner = 1};
    cooldown_ms = store_cooldown_ms;

    for (size_t round = 0; round < ROUND_COUNT; round++) {
        write_batch(checkers[random_next_below(&seed, 2)], &seed);
        store_clock_step((int64_t)random_next_below(&seed, COOLDOWN_MS / 2));
        dibs_checker **const reader = &checkers[random_next_below(&seed, 2)];
        if (random_next_below(&seed, 30) == 0) {
            dibs_close(*reader);
            assert_ok(dibs_open(reader, path.text, &options, nullptr));
        }
        for (size_t name = 0; name < NAME_COUNT; name++) {
            compare_name(*reader, name, random_next_below(&seed, 2));
        }
    }
    assert_ok(dibs_verify(checkers[0], nullptr));
    dibs_close(checkers[0]);
    dibs_close(checkers[1]);
}

static void every_index_follows_the_table_of_states(void **) {
    for (dibs_index index = DIBS_INDEX_AUTO; dibs_index_text(index) != nullptr; index++) {
        run_model(index, COOLDOWN_MS, index);
    }
}

static void every_index_follows_the_table_of_states_without_a_cooldown(void **) {
    for (dibs_index index = DIBS_INDEX_AUTO; dibs_index_text(index) != nullptr; index++) {
        run_model(index, DIBS_NO_COOLDOWN, 100 + index);
    }
}

int main() {
    store_clock_stop();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_index_follows_the_table_of_states),
        cmocka_unit_test(every_index_follows_the_table_of_states_without_a_cooldown),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
