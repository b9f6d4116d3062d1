#include "support/faults.h"

#include "base/random.h"
#include "formats/helpers.h"

static const char EXPORT_SAMPLE[] =
    "{\"dibs_export\":1,\"rule\":\"exact\",\"min_length\":1,\"max_length\":9,\"cooldown_ms\":1}\n"
    "{\"reserved\":\"a*\"}\n{\"name\":\"a\\\\\",\"owner\":\"1\",\"since_ms\":5}\n{\"end\":true,"
    "\"records\":1}\n";

static const char *const SAMPLES[] = {
    "ann\r\n bob\n\ncy",
    "Users\n\nid,username\n1,\"a\"\"\nn\"\n2,bob\n",
    "sep=;\nid;login\n1;ann\n",
    " id | username \n----+----------\n  1 | ann\n(1 row)\n",
    "+-----+\n| user |\n+-----+\n| ann |\n+-----+\n",
    "\xFE\xFF\x65\xE5\x67\x2C",
    "{\"id\":1,\"name\":\"ann\"}\n{\"id\":{\"$oid\":\"a\"},\"name\":\"b\\u00e9\"}\n",
    EXPORT_SAMPLE,
};

static void each_allocation_can_fail(void **) {
    const scratch_path path = scratch("sample");
    for (size_t i = 0; i < COUNT_OF(SAMPLES); i++) {
        write_whole_file(path.text, SAMPLES[i], strlen(SAMPLES[i]));
        bool failed = true;
        for (size_t success_count = 0; failed; success_count++) {
            fail_allocation_after(success_count);
            const dibs_status status = read_list(path.text, nullptr, nullptr, nullptr);
            failed = allocation_failed();
            assert_int_equal(status, failed ? DIBS_NO_MEMORY : DIBS_OK);
        }
    }
}

static size_t mutate_text(char *text, size_t size, uint64_t *seed) {
    static const char SYNTAX_BYTES[] = "\n\r\t \",;|+-(){}\\:1\xFF";
    for (size_t mutations = 1 + random_next_below(seed, 6); mutations > 0; mutations--) {
        text[random_next_below(seed, size)] =
            SYNTAX_BYTES[random_next_below(seed, sizeof SYNTAX_BYTES)];
    }
    return random_next_below(seed, 4) == 0 ? random_next_below(seed, size) : size;
}

static void mutated_lists_are_read_or_rejected(void **) {
    static const dibs_list_options OPTIONS[] = {
        {},
        {.column = "1"},
        {.column = "2", .owner_column = "2", .no_header = true},
        {.owner_column = "id"},
    };
    uint64_t seed = 1;
    for (size_t iteration = 0; iteration < 4000; iteration++) {
        const scratch_path path = scratch(iteration % 3 == 0 ? "mutated.csv" : "mutated");
        char text[256];
        const char *const end = stpcpy(text, SAMPLES[iteration % COUNT_OF(SAMPLES)]);
        write_whole_file(path.text, text, mutate_text(text, (size_t)(end - text), &seed));
        buffer entries = {};
        const dibs_status status = read_list(
            path.text, &OPTIONS[random_next_below(&seed, COUNT_OF(OPTIONS))], &entries, nullptr);
        assert_true(status == DIBS_OK || status == DIBS_BAD_INPUT || status == DIBS_NEWER_FORMAT);
        buffer_free(&entries);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_can_fail),
        cmocka_unit_test(mutated_lists_are_read_or_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
