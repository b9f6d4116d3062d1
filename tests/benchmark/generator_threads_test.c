#include "benchmark/generator.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/random.h"
#include "benchmark/grammar.h"
#include "names/reserved.h"
#include "support/faults.h"
#include "support/testing.h"

constexpr unsigned STYLE_COUNT = STYLE_UNICODE + 1;
constexpr size_t RANGE_SIZE = 3000;

typedef struct {
    name_rule *rule;
    reserved_matcher *reserved;
} test_fixture;

static int create_fixture(void **state) {
    static test_fixture fixture;
    dibs_settings settings = {};
    size_t count = 0;
    const dibs_name *builtin = reserved_get_builtin(DIBS_RULE_UNICODE, &count);
    *state = &fixture;
    return rule_complete_settings(&settings, nullptr) ||
           rule_create(&fixture.rule, &settings, nullptr) ||
           reserved_create(&fixture.reserved, fixture.rule, builtin, count, nullptr);
}

static int free_fixture(void **state) {
    test_fixture *fixture = *state;
    reserved_free(fixture->reserved);
    rule_free(fixture->rule);
    return 0;
}

static uint64_t update_digest(uint64_t sum, dibs_name name) {
    for (size_t i = 0; i < name.size; i++) {
        sum = random_mix(sum + (uint8_t)name.data[i]);
    }
    return random_mix(sum + name.size);
}

static void assert_unreserved(const test_fixture *fixture, dibs_name name) {
    bool reserved = true;
    assert_ok(rule_match_reserved(fixture->reserved, name, &reserved));
    if (reserved) {
        fail_msg("%.*s is reserved", (int)name.size, name.data);
    }
}

static uint64_t compute_valid_key_digest(const test_fixture *fixture, const generator *source,
                                         uint64_t index) {
    char text[GENERATOR_BUFFER_SIZE];
    const dibs_name name = generator_make_name(source, index, text);
    dibs_reason reason = DIBS_TOO_LONG;
    assert_ok(rule_validate_name(fixture->rule, name, &reason));
    if (reason != DIBS_NO_REASON) {
        fail_msg("%.*s is invalid", (int)name.size, name.data);
    }
    assert_unreserved(fixture, name);
    char key[NAME_BUFFER_SIZE];
    size_t size = 0;
    assert_ok(rule_make_key(fixture->rule, name, key, &size));
    return update_digest(0, (dibs_name){key, size});
}

static int compare_digests(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

/* Tests present and absent names around each power of two, where streams change template. */
static void names_are_valid_unreserved_and_distinct_by_key(void **state) {
    static uint64_t digests[2 * RANGE_SIZE * 32];
    for (unsigned style = 0; style < STYLE_COUNT; style++) {
        const generator source = generator_make(style, 7);
        size_t count = 0;
        for (uint64_t middle = 2048; middle < 2 * GENERATOR_MAX_COUNT; middle *= 2) {
            const uint64_t first =
                size_min(middle - RANGE_SIZE / 2, GENERATOR_MAX_COUNT - RANGE_SIZE);
            for (uint64_t i = middle == 4096 ? RANGE_SIZE / 2 : 0; i < RANGE_SIZE; i++) {
                digests[count++] = compute_valid_key_digest(*state, &source, first + i);
                digests[count++] =
                    compute_valid_key_digest(*state, &source, GENERATOR_ABSENT + first + i);
            }
        }
        qsort(digests, count, sizeof digests[0], compare_digests);
        for (size_t i = 1; i < count; i++) {
            assert_int_not_equal(digests[i - 1], digests[i]);
        }
    }
}

static grammar_field get_field(char letter) {
    return generator_make(STYLE_TYPICAL, 0).grammar->fields_by_letter[(size_t)letter];
}

static dibs_name get_token_text(const grammar_token *token) {
    return (dibs_name){token->text, token->size};
}

/* Under any seed, only these names are short enough to match a built-in reserved name. */
static void no_two_words_or_word_and_number_are_reserved(void **state) {
    static const char *const PAIRS[] = {"WW", "W2"};
    for (size_t pair = 0; pair < COUNT_OF(PAIRS); pair++) {
        const grammar_field heads = get_field(PAIRS[pair][0]);
        const grammar_field tails = get_field(PAIRS[pair][1]);
        for (size_t i = 0; i < heads.count * tails.count; i++) {
            const grammar_token *head = &heads.tokens[i / tails.count];
            const grammar_token *tail = &tails.tokens[i % tails.count];
            char text[2 * sizeof(grammar_token)];
            memcpy(text, head->text, head->size);
            memcpy(text + head->size, tail->text, tail->size);
            assert_unreserved(*state, (dibs_name){text, (size_t)head->size + tail->size});
        }
    }
}

static void no_word_is_a_prefix_of_another(void **) {
    const grammar_field words = get_field('W');
    for (size_t i = 0; i < words.count; i++) {
        const dibs_name word = get_token_text(&words.tokens[i]);
        assert_true(word.size >= 3);
        for (size_t other = 0; other < words.count; other++) {
            assert_true(other == i || memcmp(word.data, words.tokens[other].text, word.size) != 0);
        }
    }
}

static void non_ascii_words_have_distinct_keys(void **state) {
    const test_fixture *fixture = *state;
    for (const char *letter = "CGLHh"; *letter != '\0'; letter++) {
        const grammar_field words = get_field(*letter);
        static char keys[128][NAME_BUFFER_SIZE];
        for (size_t i = 0; i < words.count; i++) {
            size_t size = 0;
            assert_ok(
                rule_make_key(fixture->rule, get_token_text(&words.tokens[i]), keys[i], &size));
            keys[i][size] = '\0';
            assert_true(*letter == 'L' || (uint8_t)keys[i][0] >= 0xCE);
            for (size_t other = 0; other < i; other++) {
                assert_string_not_equal(keys[i], keys[other]);
            }
        }
    }
}

/* Copies `pattern`, replacing each numeric field with one 9 per digit. */
static void expand_numbers(const char *pattern, char *out) {
    for (; *pattern != '\0'; pattern++) {
        const bool is_number = strchr("23Y", *pattern) != nullptr;
        const size_t size = is_number ? get_field(*pattern).tokens[0].size : 1;
        memset(out, is_number ? '9' : *pattern, size);
        out += size;
    }
    *out = '\0';
}

static bool have_common_token(char first, char second) {
    const grammar_field a = get_field(first);
    const grammar_field b = get_field(second);
    return first == second || (a.count > 0 && b.count > 0 && a.tokens < b.tokens + b.count &&
                               b.tokens < a.tokens + a.count);
}

static bool can_produce_same_name(const name_template *a, const name_template *b) {
    char first[64] = "";
    char second[64] = "";
    expand_numbers(a->pattern, first);
    expand_numbers(b->pattern, second);
    size_t i = 0;
    while (first[i] != '\0' && have_common_token(first[i], second[i])) {
        i++;
    }
    return first[i] == '\0' && second[i] == '\0';
}

/* With no_word_is_a_prefix_of_another, this proves that all 10^10 names are distinct. */
static void templates_are_disjoint_and_cover_every_rank(void **) {
    static const generator_style WORD_STYLES[] = {STYLE_TYPICAL, STYLE_LONG, STYLE_UNICODE};
    for (size_t style = 0; style < COUNT_OF(WORD_STYLES); style++) {
        const name_grammar *grammar = generator_make(WORD_STYLES[style], 0).grammar;
        const size_t streams = (size_t)1 << grammar->stream_bits;
        for (size_t i = 0; i < streams * MAX_TEMPLATES; i++) {
            const name_template *current =
                &grammar->templates[i / MAX_TEMPLATES][i % MAX_TEMPLATES];
            for (size_t j = 0; j < i && current->pattern != nullptr; j++) {
                const name_template *other =
                    &grammar->templates[j / MAX_TEMPLATES][j % MAX_TEMPLATES];
                assert_false(other->pattern != nullptr && can_produce_same_name(current, other));
            }
        }
        const uint64_t last_rank = 2 * GENERATOR_MAX_COUNT / streams - 1;
        for (size_t stream = 0; stream < streams; stream++) {
            const size_t last = grammar->template_indexes[stream][63 - __builtin_clzll(last_rank)];
            assert_int_equal(last_rank >> grammar->templates[stream][last].bits, 0);
        }
    }
}

static size_t get_mean_size_times_100(generator_style style, uint64_t first, uint64_t count) {
    const generator source = generator_make(style, 1);
    uint64_t random_state = 0;
    size_t total_size = 0;
    for (size_t i = 0; i < 10000; i++) {
        char text[GENERATOR_BUFFER_SIZE];
        total_size +=
            generator_make_name(&source, first + random_next_below(&random_state, count), text)
                .size;
    }
    return total_size / 100;
}

static void the_mean_size_holds_at_every_count(void **) {
    for (uint64_t count = GENERATOR_MAX_COUNT; count >= 1000; count /= 2) {
        assert_in_range(get_mean_size_times_100(STYLE_TYPICAL, 0, count), 1100, 1200);
        assert_in_range(get_mean_size_times_100(STYLE_TYPICAL, GENERATOR_ABSENT, count), 1100,
                        1200);
        assert_in_range(get_mean_size_times_100(STYLE_LONG, 0, count), 2950, 3050);
    }
}

static void names_are_unordered_and_differ_by_seed(void **) {
    const generator source = generator_make(STYLE_TYPICAL, 1);
    const generator other = generator_make(STYLE_TYPICAL, 2);
    size_t ascending_count = 0;
    for (uint64_t i = 0; i < 10000; i++) {
        char texts[3][GENERATOR_BUFFER_SIZE];
        const dibs_name name = generator_make_name(&source, i, texts[0]);
        ascending_count += string_compare(name, generator_make_name(&source, i + 1, texts[1])) < 0;
        assert_false(string_equals(name, generator_make_name(&other, i, texts[2])));
    }
    assert_in_range(ascending_count, 4800, 5200);
}

/* Published data sets depend on these. */
static void a_seed_gives_the_same_names_everywhere(void **) {
    static const uint64_t EXPECTED_DIGESTS[STYLE_COUNT] = {0xFE82C50030F9A319, 0xC20B2A496C053B75,
                                                           0x3A8651522B9AA20E, 0x364489FA09508F46};
    for (unsigned style = 0; style < STYLE_COUNT; style++) {
        const generator source = generator_make(style, 1);
        uint64_t sum = 0;
        for (uint64_t index = 0; index < GENERATOR_MAX_COUNT; index += 1 + index / 1000) {
            char text[GENERATOR_BUFFER_SIZE];
            sum = update_digest(sum, generator_make_name(&source, index, text));
            sum = update_digest(sum, generator_make_name(&source, GENERATOR_ABSENT + index, text));
        }
        assert_int_equal(sum, EXPECTED_DIGESTS[style]);
    }
}

static void sequential_names_count_from_one(void **) {
    const generator source = generator_make(STYLE_SEQUENTIAL, 1);
    char text[GENERATOR_BUFFER_SIZE];
    assert_true(string_equals(generator_make_name(&source, 0, text), string_wrap("user1")));
    assert_true(string_equals(generator_make_name(&source, 8, text), string_wrap("user9")));
    assert_true(string_equals(generator_make_name(&source, 9, text), string_wrap("user10")));
}

static void the_writer_outputs_the_names_in_order(void **) {
    const generator source = generator_make(STYLE_LONG, 3);
    const scratch_path path = scratch("names.txt");
    const uint64_t count = 600001;
    const int descriptor = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_ok(generator_write(&source, 5, count, descriptor, nullptr));
    close(descriptor);

    buffer written = read_whole_file(path.text);
    const char *line = written.data;
    for (uint64_t i = 0; i < count; i++) {
        char text[GENERATOR_BUFFER_SIZE];
        const dibs_name name = generator_make_name(&source, 5 + i, text);
        assert_true(memcmp(line, text, name.size) == 0 && line[name.size] == '\n');
        line += name.size + 1;
    }
    assert_ptr_equal(line, written.data + written.size);
    buffer_free(&written);
}

static void the_writer_stops_at_a_failure(void **) {
    const generator source = generator_make(STYLE_TYPICAL, 1);
    const int full_device = open("/dev/full", O_WRONLY | O_CLOEXEC);
    dibs_error error;
    assert_int_equal(generator_write(&source, 0, GENERATOR_MAX_COUNT, full_device, &error),
                     DIBS_IO_ERROR);
    assert_contains(error.message, "No space");
    fail_allocation_after(0);
    assert_int_equal(generator_write(&source, 0, 1, full_device, &error), DIBS_NO_MEMORY);
    assert_true(allocation_failed());
    close(full_device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_valid_unreserved_and_distinct_by_key),
        cmocka_unit_test(no_two_words_or_word_and_number_are_reserved),
        cmocka_unit_test(no_word_is_a_prefix_of_another),
        cmocka_unit_test(non_ascii_words_have_distinct_keys),
        cmocka_unit_test(templates_are_disjoint_and_cover_every_rank),
        cmocka_unit_test(the_mean_size_holds_at_every_count),
        cmocka_unit_test(names_are_unordered_and_differ_by_seed),
        cmocka_unit_test(a_seed_gives_the_same_names_everywhere),
        cmocka_unit_test(sequential_names_count_from_one),
        cmocka_unit_test(the_writer_outputs_the_names_in_order),
        cmocka_unit_test(the_writer_stops_at_a_failure),
    };
    return cmocka_run_group_tests(tests, create_fixture, free_fixture);
}
