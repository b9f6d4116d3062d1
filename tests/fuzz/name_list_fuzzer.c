/* Any input is either rejected, or yields entries that satisfy the invariants of formats/block.h.
 * The last byte selects the options. */
#include "base/utf8.h"
#include "formats/reader.h"
#include "formats/results.h"
#include "fuzz/fuzzing.h"

static dibs_list_options decode_options(uint8_t bits) {
    static const char *const COLUMNS[] = {nullptr, "1", "2", "username"};
    static const char *const ENCODINGS[] = {nullptr, "windows-1252", "UTF-16LE", "Shift_JIS"};
    return (dibs_list_options){.column = COLUMNS[bits & 3],
                               .encoding = ENCODINGS[bits >> 2 & 3],
                               .owner_column = bits & 16 ? "id" : nullptr,
                               .no_header = bits & 32,
                               .plain = bits & 64};
}

static size_t count_lines(const buffer *text) {
    size_t line_count = 0;
    for (size_t i = 0; i < text->size; i++) {
        line_count += text->data[i] == '\n';
    }
    return line_count;
}

static void assert_entry_is_valid(const list_block *block, size_t index) {
    assert_in_range(block->names[index].size, 1, DIBS_NAME_MAX);
    if (block->owners != nullptr && block->owners[index].size > 0) {
        assert_true(block->owners[index].size <= DIBS_OWNER_MAX);
        assert_true(utf8_is_valid(block->owners[index]));
    }
}

/* No name may inject an extra line into the results. */
static void assert_block_is_valid(const list_block *block, results_format format) {
    buffer results = {};
    size_t error_count = 0;
    for (size_t i = 0; i < block->count; i++) {
        if (block_get_error(block, i) == PARSE_OK) {
            assert_entry_is_valid(block, i);
        } else {
            error_count++;
        }
        const dibs_answer answer = {.verdict = DIBS_FREE};
        assert_true(results_write_many(&results, format, &block->names[i], &answer, 1));
    }
    assert_int_equal(error_count, block->error_count);
    assert_int_equal(count_lines(&results), block->count);
    buffer_free(&results);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) {
        return 0;
    }
    const uint8_t option_bits = data[size - 1];
    const dibs_list_options options = decode_options(option_bits);
    list_reader *reader = nullptr;
    list_block block = {};
    dibs_error error = {};
    dibs_status status = list_open(&reader, as_file(data, size - 1), &options, &error);
    for (bool has_block = true; status == DIBS_OK && has_block;) {
        status = list_read_block(reader, &block, &has_block, &error);
        if (status == DIBS_OK && has_block) {
            assert_block_is_valid(&block, option_bits & 128 ? RESULTS_JSON : RESULTS_TEXT);
        }
    }
    assert_true(status == DIBS_OK || error.message[0] != '\0');
    assert_true(status == DIBS_OK || status == DIBS_BAD_INPUT || status == DIBS_BAD_ARGUMENT ||
                status == DIBS_NEWER_FORMAT);
    block_free(&block);
    list_close(reader);
    return 0;
}
