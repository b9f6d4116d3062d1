/* Under every rule: the fast paths agree with ICU, a valid name has a key, its spelling has the
 * same key, and it matches a reservation of itself. */
#include "base/utf8.h"
#include "fuzz/fuzzing.h"
#include "names/candidates.h"
#include "names/helpers.h"
#include "names/reserved.h"

static void assert_spelling_keeps_key(const name_rule *rule, dibs_name name) {
    const test_string key = make_key(rule, name);
    assert_true(key.size <= DIBS_NAME_MAX);
    if (key.size == 0) {
        assert_int_not_equal(get_reason(rule, name), DIBS_NO_REASON);
        return;
    }
    test_string spelling;
    assert_ok(rule_make_spelling(rule, name, spelling.data, &spelling.size));
    const test_string spelling_key = make_key(rule, get_view(&spelling));
    assert_true(string_equals(get_view(&spelling_key), get_view(&key)));
}

static void assert_reserves_itself(const name_rule *rule, dibs_name name) {
    reserved_matcher *matcher = nullptr;
    const dibs_status status = reserved_create(&matcher, rule, &name, 1, nullptr);
    assert_true(status == DIBS_OK || status == DIBS_BAD_ARGUMENT);
    if (status == DIBS_OK) {
        char key_buffer[NAME_BUFFER_SIZE];
        string_view key;
        name_analysis analysis;
        assert_ok(rule_analyze_names(rule, matcher, &name, 1, key_buffer, &key, &analysis));
        assert_true(analysis.reserved || analysis.reason != DIBS_NO_REASON);
    }
    reserved_free(matcher);
}

static void generate_candidates(const name_rule *rule, dibs_name requested_name) {
    candidate_stream stream;
    assert_ok(candidates_start(&stream, rule, requested_name, 1));
    for (size_t i = 0; i < 8 && stream.stem.size > 0; i++) {
        char candidate[DIBS_NAME_MAX];
        assert_in_range(candidates_write_next(&stream, candidate), 1, DIBS_NAME_MAX);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static name_rule *rules[DIBS_RULE_EXACT + 1];
    const dibs_name name = {(const char *)data, size};
    for (dibs_rule rule = 0; rule < COUNT_OF(rules); rule++) {
        if (rules[rule] == nullptr) {
            rules[rule] = make_rule((dibs_settings){.rule = rule});
        }
        assert_spelling_keeps_key(rules[rule], name);
        assert_reserves_itself(rules[rule], name);
        generate_candidates(rules[rule], name);
    }
    if (size > 0 && size <= DIBS_NAME_MAX && utf8_is_valid(name)) {
        assert_paths_agree(rules[DIBS_RULE_UNICODE], name);
        assert_paths_agree(rules[DIBS_RULE_ASCII], name);
    }
    return 0;
}
