#include "formats/export_format.h"
#include "formats/helpers.h"

static void the_keys_of_json_lines_are_columns(void **) {
    assert_reads("{\"login\":\"\\u00e9ve\"}\n\n{\"id\":7,\"login\":\"007\"}\n{\"login\":12,\"id\":{"
                 "\"$oid\":\"ab\"}}\n{\"login\":\"cy\",\"id\":null}",
                 (dibs_list_options){.owner_column = "ID"}, "1:\u00E9ve 3:007=7 4:12=ab 5:cy ");
    assert_rejected("{\"a\":\"ann\",\"b\":\"bob\"}\n", DEFAULTS, "1 \"a\", 2 \"b\"");
    assert_reads("{\"a\":\"ann\",\"b\":\"bob\"}\n", (dibs_list_options){.column = "2"}, "1:bob ");
}

static void a_line_without_a_valid_name_is_a_parse_error(void **) {
    assert_reads("{\"name\":\"ann\"}\n{\"name\":\n[1]\n{\"name\":1.5}\n{}\n{\"name\":\"a\","
                 "\"name\":\"b\"}\n{\"name\":\"\xFF\"}\n",
                 DEFAULTS,
                 "1:ann 2:!bad_character 3:!bad_character 4:!bad_character 5:!too_short "
                 "6:!bad_character 7:!bad_utf8 ");
}

static const dibs_settings SETTINGS = {
    .rule = DIBS_RULE_EXACT, .min_length = 1, .max_length = 256, .cooldown_ms = DIBS_NO_COOLDOWN};

static const struct {
    string_view name, owner;
    list_history history;
} RECORDS[] = {
    {{"Marta", 5}, {"42", 2}, {1700000000000, 0, 0, 0xA}},
    {{" spaced ", 8}, {"", 0}, {}},
    {{"a\"\\\n\0\xC2\x9B", 7}, {"NULL", 4}, {1, 2, 3, UINT64_MAX}},
    {{"\u00E9ve", 4}, {"x", 1}, {0, 0, INT64_MAX, 0}},
};

static buffer make_export(size_t pattern_count) {
    buffer text = {};
    assert_true(export_write_settings(&text, &SETTINGS));
    for (size_t i = 0; i < pattern_count; i++) {
        assert_true(export_write_reserved(&text, string_wrap(i % 2 == 0 ? "admin*" : "a\"b")));
    }
    for (size_t i = 0; i < COUNT_OF(RECORDS); i++) {
        assert_true(
            export_write_record(&text, RECORDS[i].name, RECORDS[i].owner, &RECORDS[i].history));
    }
    assert_true(export_write_end(&text, COUNT_OF(RECORDS)));
    return text;
}

static void an_export_round_trips(void **) {
    const size_t pattern_count = 20000;
    buffer text = make_export(pattern_count);
    write_whole_file(scratch("export").text, text.data, text.size);
    list_reader *reader = nullptr;
    assert_ok(list_open(&reader, scratch("export").text, nullptr, nullptr));
    const export_header *const header = list_get_export_header(reader);
    assert_int_equal(header->settings.rule, SETTINGS.rule);
    assert_int_equal(header->settings.min_length, SETTINGS.min_length);
    assert_int_equal(header->settings.max_length, SETTINGS.max_length);
    assert_int_equal(header->settings.cooldown_ms, SETTINGS.cooldown_ms);
    assert_int_equal(header->reserved_count, pattern_count);
    assert_true(string_equals(header->reserved[0], string_wrap("admin*")));
    assert_true(string_equals(header->reserved[pattern_count - 1], string_wrap("a\"b")));

    list_block block = {};
    bool has_block = false;
    assert_ok(list_read_block(reader, &block, &has_block, nullptr));
    assert_int_equal(block.count, COUNT_OF(RECORDS));
    for (size_t i = 0; i < COUNT_OF(RECORDS); i++) {
        assert_true(string_equals(block.names[i], RECORDS[i].name));
        assert_true(string_equals(block.owners[i], RECORDS[i].owner));
        assert_memory_equal(&block.histories[i], &RECORDS[i].history, sizeof(list_history));
        assert_int_equal(block_get_line(&block, i), pattern_count + 2 + i);
    }
    assert_ok(list_read_block(reader, &block, &has_block, nullptr));
    assert_false(has_block);
    assert_int_equal(list_get_progress(reader).done, text.size);
    assert_int_equal(list_get_progress(reader).total, text.size);
    block_free(&block);
    list_close(reader);
    buffer_free(&text);
}

static void a_truncated_export_is_rejected(void **) {
    buffer text = make_export(2);
    for (size_t size = 2; size + 1 < text.size; size++) {
        assert_file_rejected("truncated", (string_view){text.data, size}, DEFAULTS, "");
    }
    buffer_free(&text);
}

static void a_modified_or_newer_export_is_rejected(void **) {
    buffer text = {};
    assert_true(export_write_settings(&text, &SETTINGS) && export_write_end(&text, 1));
    assert_reads("{\"name\":\"dibs_export\"}", DEFAULTS, "1:dibs_export ");
    assert_rejected(text.data, DEFAULTS, ":2: the export was written with 1 records, but has 0");
    buffer_free(&text);
    text = make_export(0);
    append_text(&text, "{\"name\":\"late\"}\n");
    assert_rejected(text.data, DEFAULTS, ":7: text follows the end");
    assert_rejected("{\"dibs_export\":1,\n{\"name\":\"ann\"}\n", DEFAULTS, ":1: this line");
    assert_rejected("{\"dibs_export\":999}\n", DEFAULTS, "format 999");
    assert_rejected("{\"dibs_export\":1,\"rule\":\"other\"}\n", DEFAULTS,
                    ":1: this line of the export is damaged");
    buffer_free(&text);
}

static void every_export_version_up_to_the_current_one_is_read(void **) {
    for (int version = 0; version <= EXPORT_VERSION + 1; version++) {
        buffer text = {};
        append_text(&text,
                    "{\"dibs_export\":%d,\"rule\":\"exact\",\"min_length\":1,\"max_length\":9,"
                    "\"cooldown_ms\":1}\n{\"name\":\"ann\"}\n{\"end\":true,\"records\":1}\n",
                    version);
        write_whole_file(scratch("export").text, text.data, text.size);
        const dibs_status status = read_list(scratch("export").text, nullptr, nullptr, nullptr);
        if (version == 0) {
            assert_int_equal(status, DIBS_BAD_INPUT);
        } else if (version > EXPORT_VERSION) {
            assert_int_equal(status, DIBS_NEWER_FORMAT);
        } else {
            assert_reads(text.data, DEFAULTS, "2:ann ");
        }
        buffer_free(&text);
    }
}

static void a_record_with_an_invalid_hash_is_a_parse_error(void **) {
    buffer text = {};
    assert_true(export_write_settings(&text, &SETTINGS));
    append_text(&text, "{\"name\":\"ann\",\"renamed_from\":\"12\"}\n");
    append_text(&text, "{\"name\":\"bob\",\"renamed_from\":12}\n");
    assert_true(export_write_end(&text, 2));
    assert_reads(text.data, DEFAULTS, "2:!bad_character 3:!bad_character ");
    buffer_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_keys_of_json_lines_are_columns),
        cmocka_unit_test(a_line_without_a_valid_name_is_a_parse_error),
        cmocka_unit_test(an_export_round_trips),
        cmocka_unit_test(a_truncated_export_is_rejected),
        cmocka_unit_test(a_modified_or_newer_export_is_rejected),
        cmocka_unit_test(every_export_version_up_to_the_current_one_is_read),
        cmocka_unit_test(a_record_with_an_invalid_hash_is_a_parse_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
