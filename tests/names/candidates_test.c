#include "names/candidates.h"

#include "helpers.h"

static test_string get_next_candidate(candidate_stream *stream) {
    test_string name = {};
    name.size = candidates_write_next(stream, name.data);
    return name;
}

static void the_first_candidate_is_the_sanitized_name(void **) {
    const test_string too_long = repeat_text("ab", 200);
    const test_string truncated = repeat_text("ab", 16);
    const struct {
        dibs_rule rule;
        const char *requested_name, *sanitized;
    } examples[] = {
        {DIBS_RULE_UNICODE, " Ana  Ruiz! ", "Ana_Ruiz"},
        {DIBS_RULE_UNICODE, "_o'neil..jr.", "oneil.jr"},
        {DIBS_RULE_UNICODE, "ana@example.com", "ana"},
        {DIBS_RULE_UNICODE, "@ana", "ana"},
        {DIBS_RULE_UNICODE, "раypal", "paypal"},
        {DIBS_RULE_UNICODE, "олена_dev", "олена"},
        {DIBS_RULE_UNICODE,
         "mar\xFF"
         "ta🙂",
         "marta"},
        {DIBS_RULE_UNICODE, too_long.data, truncated.data},
        {DIBS_RULE_ASCII, "łukasz.strauß.josé", "lukasz.strauss.jose"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        name_rule *rule = make_rule((dibs_settings){.rule = examples[i].rule});
        candidate_stream stream;
        assert_ok(candidates_start(&stream, rule, string_wrap(examples[i].requested_name), 1));
        const test_string first = get_next_candidate(&stream);
        assert_string_equal(first.data, examples[i].sanitized);
        rule_free(rule);
    }
}

static void candidates_are_valid_and_contain_the_requested_name(void **) {
    const test_string at_limit = repeat_text("ж", 32);
    const test_string at_byte_limit = repeat_text("李", 85);
    const struct {
        dibs_settings settings;
        const char *requested_name, *expected_substring;
    } examples[] = {
        {{}, "Marta", "Marta"},
        {{}, "nguyễn", "nguyễn"},
        {{}, "Олена", "Олена"},
        {{}, "سارة", "سارة"},
        {{}, "प्रिया", "प्रिया"},
        {{}, at_limit.data, "жжжжжжжжжжжжжжжжжжжж"},
        {{.max_length = 256}, at_byte_limit.data, "李李李李"},
        {{.max_length = 4}, "anna", "an"},
        {{.rule = DIBS_RULE_EMAIL}, "ana.ruiz@example.com", "@example.com"},
        {{.rule = DIBS_RULE_EXACT}, "Ana Ruiz!", "Ana Ruiz!"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        name_rule *rule = make_rule(examples[i].settings);
        candidate_stream stream;
        assert_ok(candidates_start(&stream, rule, string_wrap(examples[i].requested_name), i));
        for (size_t candidate_count = 1; candidate_count <= 200; candidate_count++) {
            const test_string name = get_next_candidate(&stream);
            assert_int_equal(get_reason(rule, get_view(&name)), DIBS_NO_REASON);
            assert_contains(name.data, examples[i].expected_substring);
            if (candidate_count % 20 == 0) {
                candidates_add_digit(&stream);
            }
        }
        rule_free(rule);
    }
}

static void no_candidate_overflows_its_buffer(void **) {
    uint64_t random_state = 1;
    for (unsigned length = 1; length <= 254; length++) {
        name_rule *rule = make_rule((dibs_settings){
            .rule = (dibs_rule)(length % 4), .min_length = length / 2, .max_length = length});
        for (size_t i = 0; i < 20; i++) {
            test_string requested_name =
                i % 2 == 0 ? make_random_name(&random_state) : repeat_text("a.b", length / 3);
            append_text(&requested_name, i % 4 == 1 ? "@b.c" : "");
            candidate_stream stream;
            assert_ok(candidates_start(&stream, rule, get_view(&requested_name), i));
            for (size_t candidate_count = 0; candidate_count < 12 && stream.stem.size != 0;
                 candidate_count++) {
                assert_in_range(get_next_candidate(&stream).size, 1, DIBS_NAME_MAX);
                candidates_add_digit(&stream);
            }
        }
        rule_free(rule);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_candidate_is_the_sanitized_name),
        cmocka_unit_test(candidates_are_valid_and_contain_the_requested_name),
        cmocka_unit_test(no_candidate_overflows_its_buffer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
