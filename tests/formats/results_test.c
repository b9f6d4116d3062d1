#include "formats/results.h"

#include <jansson.h>

#include "base/random.h"
#include "base/utf8.h"
#include "formats/escape.h"
#include "formats/helpers.h"
#include "support/faults.h"

static void assert_escapes(bool (*escape)(buffer *, string_view), string_view text,
                           const char *expected) {
    buffer out = {};
    assert_true(escape(&out, text));
    assert_string_equal(out.data, expected);
    buffer_free(&out);
}

static void controls_and_malformed_bytes_are_escaped(void **) {
    const string_view text = BYTES("\x1B[2J\t\0\x7F\xC2\x9B\xE2\x80\xA8\xD8\x9C\xE2\x82\\\"\u00E9");
    assert_escapes(escape_text, text,
                   "\\x1b[2J\\x09\\x00\\x7f\\u009b\\u2028\\u061c\\xe2\\x82\\\\\"\u00E9");
    assert_escapes(
        escape_json, text,
        "\"\\u001b[2J\\u0009\\u0000\\u007f\\u009b\\u2028\\u061c\\ufffd\\ufffd\\\\\\\"\u00E9\"");
    assert_escapes(escape_message, BYTES("C:\\a\n"), "C:\\a\\x0a");
}

static void a_result_has_its_status_name_and_any_reason(void **) {
    const dibs_answer invalid = {.verdict = DIBS_INVALID, .reason = DIBS_BAD_CHARACTER};
    const dibs_answer not_owner = {.verdict = DIBS_NOT_OWNER};
    buffer out = {};
    for (results_format format = RESULTS_TEXT; format <= RESULTS_JSON; format++) {
        assert_true(results_write(&out, format, string_wrap("a\tb"), invalid));
        assert_true(results_write(&out, format, string_wrap("Ann"), not_owner));
    }
    assert_string_equal(
        out.data, "invalid\ta\\x09b\tbad_character\nnot_owner\tAnn\n"
                  "{\"status\":\"invalid\",\"name\":\"a\\u0009b\",\"reason\":\"bad_character\"}\n"
                  "{\"status\":\"not_owner\",\"name\":\"Ann\"}\n");
    buffer_free(&out);
}

static constexpr size_t NAME_COUNT = 5000;
static constexpr size_t NAME_BUFFER_SIZE = 400;

static dibs_name make_random_name(char *storage, uint64_t *seed) {
    static const char *const PARTS[] = {
        "a",  "\u00E9",   "\u0627",   "\u65E5",       "\x1B",         "\x7F", "\\",
        "\"", "\xC2\x85", "\xD8\x9C", "\xE2\x80\x8F", "\xE2\x81\xA9", "\xFF",
    };
    const size_t min_size = random_next_below(seed, random_next_below(seed, 10) == 0 ? 300 : 40);
    const size_t rare_index = random_next_below(seed, COUNT_OF(PARTS));
    char *end = storage;
    while (end < storage + min_size) {
        end = stpcpy(
            end,
            PARTS[random_next_below(seed, 20) == 0 ? rare_index
                                                   : random_next_below(seed, 2 + rare_index % 3)]);
    }
    return (dibs_name){storage, (size_t)(end - storage)};
}

static dibs_answer make_random_answer(dibs_name name, uint64_t *seed) {
    const dibs_verdict verdict = (dibs_verdict)random_next_below(seed, DIBS_NOT_OWNER + 1);
    if (verdict != DIBS_INVALID && utf8_is_valid(name)) {
        return (dibs_answer){.verdict = verdict};
    }
    return (dibs_answer){.verdict = DIBS_INVALID,
                         .reason = (dibs_reason)(1 + random_next_below(seed, DIBS_BAD_ADDRESS))};
}

static void bulk_output_equals_individual_output(void **) {
    static char storage[NAME_COUNT][NAME_BUFFER_SIZE];
    static dibs_name names[NAME_COUNT];
    static dibs_answer answers[NAME_COUNT];
    uint64_t seed = 1;
    for (size_t i = 0; i < NAME_COUNT; i++) {
        names[i] = make_random_name(storage[i], &seed);
        answers[i] = make_random_answer(names[i], &seed);
    }
    for (results_format format = RESULTS_TEXT; format <= RESULTS_JSON; format++) {
        buffer individual = {};
        buffer bulk = {};
        for (size_t i = 0; i < NAME_COUNT; i++) {
            assert_true(results_write(&individual, format, names[i], answers[i]));
        }
        assert_true(results_write_many(&bulk, format, names, answers, NAME_COUNT));
        assert_int_equal(bulk.size, individual.size);
        assert_memory_equal(bulk.data, individual.data, individual.size);
        buffer_free(&individual);
        buffer_free(&bulk);
    }
}

static void every_well_formed_name_round_trips_through_json(void **) {
    uint64_t seed = 2;
    for (size_t i = 0; i < NAME_COUNT; i++) {
        char storage[NAME_BUFFER_SIZE];
        const dibs_name name = make_random_name(storage, &seed);
        buffer out = {};
        assert_true(escape_json(&out, name));
        json_t *const parsed = json_loadb(out.data, out.size, JSON_DECODE_ANY, nullptr);
        assert_non_null(parsed);
        assert_int_equal(string_equals(string_wrap(json_string_value(parsed)), name),
                         utf8_is_valid(name));
        json_decref(parsed);
        buffer_free(&out);
    }
}

static void an_allocation_failure_is_reported(void **) {
    static const char padded[LIST_PADDING] = "ann";
    const dibs_name name = string_wrap(padded);
    const dibs_answer answer = {.verdict = DIBS_FREE};
    buffer out = {};
    fail_allocation_after(0);
    assert_false(results_write(&out, RESULTS_TEXT, name, answer));
    fail_allocation_after(0);
    assert_false(results_write_many(&out, RESULTS_TEXT, &name, &answer, 1));
    assert_true(allocation_failed());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(controls_and_malformed_bytes_are_escaped),
        cmocka_unit_test(a_result_has_its_status_name_and_any_reason),
        cmocka_unit_test(bulk_output_equals_individual_output),
        cmocka_unit_test(every_well_formed_name_round_trips_through_json),
        cmocka_unit_test(an_allocation_failure_is_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
