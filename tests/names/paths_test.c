#include <stdlib.h>
#include <xxhash.h>

#include "base/random.h"
#include "helpers.h"
#include "names/unicode.h"

static bool is_surrogate(uint32_t c) {
    return c >= 0xD800 && c <= 0xDFFF;
}

static void every_table_character_matches_icu(void **) {
    name_rule *rule = make_rule((dibs_settings){.min_length = 1});
    for (uint32_t c = 0; c <= 0xFFFF; c++) {
        test_string name = {};
        append_code_point(&name, is_surrogate(c) ? 'a' : c);
        assert_paths_agree(rule, get_view(&name));
        append_text(&name, "a");
        append_code_point(&name, is_surrogate(c) ? 'a' : c);
        assert_paths_agree(rule, get_view(&name));
    }
    rule_free(rule);
}

static bool has_trait(uint32_t c, unsigned trait) {
    UErrorCode code = U_ZERO_ERROR;
    return (unicode_get_traits((UChar32)c, &code) & trait) != 0;
}

/* Tests `mark` on each letter of its block, and with each other mark on a sample of those letters.
 */
static void assert_mark_agrees(const name_rule *rule, uint32_t mark, uint64_t *random_state) {
    const uint32_t block = mark & ~0x7FU;
    for (uint32_t letter = block; letter < block + 0x80; letter++) {
        if (!has_trait(letter, TRAIT_LETTER)) {
            continue;
        }
        test_string name = {};
        append_code_point(&name, letter);
        append_code_point(&name, mark);
        assert_paths_agree(rule, get_view(&name));
        const bool has_more_marks = random_next_below(random_state, 8) == 0;
        for (uint32_t other = block; has_more_marks && other < block + 0x80; other++) {
            if (has_trait(other, TRAIT_MARK)) {
                test_string longer = name;
                append_code_point(&longer, other);
                assert_paths_agree(rule, get_view(&longer));
                append_code_point(&longer, mark);
                assert_paths_agree(rule, get_view(&longer));
            }
        }
    }
}

static void marks_on_letters_of_their_script_match_icu(void **) {
    name_rule *rule = make_rule((dibs_settings){});
    uint64_t random_state = 5;
    for (uint32_t c = 0; c <= 0xFFFF; c++) {
        if (has_trait(c, TRAIT_MARK)) {
            assert_mark_agrees(rule, c, &random_state);
        }
    }
    rule_free(rule);
}

static void random_names_match_icu(void **) {
    name_rule *rules[] = {make_rule((dibs_settings){}),
                          make_rule((dibs_settings){.rule = DIBS_RULE_ASCII, .max_length = 256})};
    uint64_t random_state = 1;
    for (size_t i = 0; i < 100000; i++) {
        const test_string name = make_random_name(&random_state);
        assert_paths_agree(rules[i % 8 == 0], get_view(&name));
    }
    rule_free(rules[0]);
    rule_free(rules[1]);
}

/* Each name fills an allocation, so that AddressSanitizer sees any read past it. */
static void ascii_of_every_length_matches_icu(void **) {
    static const char *const EDGE_CASES[] = {"Z", ".", "_-", "@", "[", "`", "{", "/", ":", "é"};
    name_rule *rule = make_rule((dibs_settings){.min_length = 1, .max_length = 255});
    uint64_t random_state = 2;
    for (size_t size = 1; size <= DIBS_NAME_MAX; size++) {
        char *name = malloc(size);
        for (size_t iteration = 0; iteration < (size <= 48 ? 40 * size : 10); iteration++) {
            for (size_t i = 0; i < size; i++) {
                name[i] = (char)('a' + random_next_below(&random_state, 26));
            }
            const string_view substring =
                string_wrap(EDGE_CASES[random_next_below(&random_state, COUNT_OF(EDGE_CASES))]);
            if (iteration % size + substring.size <= size) {
                memcpy(name + iteration % size, substring.data, substring.size);
            }
            assert_paths_agree(rule, (dibs_name){name, size});
        }
        free(name);
    }
    rule_free(rule);
}

static void common_scripts_take_the_table_path(void **) {
    static const char *const NAMES[] = {"José_7", "Nguyễn", "strauß", "İpek",   "Олена", "том",
                                        "Νίκος",  "李明",   "たろう", "ゲーム", "민수",  "سارة",
                                        "प्रिया",  "সোনা",   "ராஜா",   "น้อง"};
    name_rule *rule = make_rule((dibs_settings){});
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        char key_buffer[NAME_BUFFER_SIZE];
        parsed_name parsed;
        assert_true(table_parse_name(rule, string_wrap(NAMES[i]), key_buffer, &parsed));
        assert_int_equal(parsed.reason, DIBS_NO_REASON);
    }
    rule_free(rule);
}

static void a_key_and_a_spelling_have_the_key_of_their_name(void **) {
    uint64_t random_state = 3;
    for (dibs_rule rule_kind = 0; dibs_rule_text(rule_kind) != nullptr; rule_kind++) {
        name_rule *rule = make_rule((dibs_settings){.rule = rule_kind});
        for (size_t i = 0; i < 30000; i++) {
            test_string name = repeat_text("A@", rule_kind == DIBS_RULE_EMAIL);
            const test_string suffix = make_random_name(&random_state);
            append_text(&name, suffix.data);
            const test_string key = make_key(rule, get_view(&name));
            if (key.size == 0) {
                assert_int_not_equal(get_reason(rule, get_view(&name)), DIBS_NO_REASON);
                continue;
            }
            test_string spelling;
            assert_ok(rule_make_spelling(rule, get_view(&name), spelling.data, &spelling.size));
            const test_string recomputed_keys[] = {make_key(rule, get_view(&key)),
                                                   make_key(rule, get_view(&spelling))};
            assert_string_equal(recomputed_keys[0].data, key.data);
            assert_string_equal(recomputed_keys[1].data, key.data);
        }
        rule_free(rule);
    }
}

static uint64_t compute_key_digest(dibs_rule rule_kind, const char *prefix) {
    name_rule *rule = make_rule((dibs_settings){.rule = rule_kind});
    uint64_t digest = 0;
    for (uint32_t c = 0; c <= 0xE0FFF; c = c == 0x3FFFF ? 0xE0000 : c + 1) {
        test_string name = repeat_text(prefix, 1);
        append_code_point(&name, c);
        const test_string key = make_key(rule, get_view(&name));
        digest = XXH3_64bits_withSeed(key.data, key.size, digest);
    }
    rule_free(rule);
    return digest;
}

/* Keys are stored. If a code change or a new ICU alters one, RULE_VERSION must be incremented. */
static void the_keys_of_all_characters_never_change(void **) {
    assert_int_equal(RULE_VERSION, 1);
    assert_int_equal(compute_key_digest(DIBS_RULE_UNICODE, ""), 0x3F0F13F3D86C387D);
    assert_int_equal(compute_key_digest(DIBS_RULE_EMAIL, "a@b"), 0x3688193393C88B59);
}

static void keys_of_a_batch_do_not_overlap(void **) {
    constexpr size_t COUNT = 200;
    static test_string strings[COUNT];
    static char key_buffer[COUNT * NAME_BUFFER_SIZE];
    dibs_name names[COUNT];
    string_view keys[COUNT];
    name_analysis analyses[COUNT];
    name_rule *rule = make_rule((dibs_settings){});
    uint64_t random_state = 4;
    for (size_t i = 0; i < COUNT; i++) {
        strings[i] = i % 5 == 0 ? repeat_text("Ab", i) : make_random_name(&random_state);
        names[i] = get_view(&strings[i]);
    }
    assert_ok(rule_analyze_names(rule, nullptr, names, COUNT, key_buffer, keys, analyses));
    for (size_t i = 0; i < COUNT; i++) {
        const test_string key = make_key(rule, names[i]);
        assert_true(string_equals(keys[i], get_view(&key)));
        assert_int_equal(analyses[i].reason, get_reason(rule, names[i]));
    }
    rule_free(rule);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_table_character_matches_icu),
        cmocka_unit_test(marks_on_letters_of_their_script_match_icu),
        cmocka_unit_test(random_names_match_icu),
        cmocka_unit_test(ascii_of_every_length_matches_icu),
        cmocka_unit_test(common_scripts_take_the_table_path),
        cmocka_unit_test(a_key_and_a_spelling_have_the_key_of_their_name),
        cmocka_unit_test(the_keys_of_all_characters_never_change),
        cmocka_unit_test(keys_of_a_batch_do_not_overlap),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
