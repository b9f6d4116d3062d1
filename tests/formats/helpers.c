#include "formats/helpers.h"

#include <inttypes.h>
#include <stdio.h>

void append_text(buffer *out, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    assert_in_range(size, 0, sizeof text - 1);
    assert_true(buffer_append(out, text, (size_t)size));
}

void describe_block(buffer *out, const list_block *block) {
    size_t error_count = 0;
    for (size_t i = 0; i < block->count; i++) {
        append_text(out, "%" PRIu64 ":", block_get_line(block, i));
        if (block_get_error(block, i) != PARSE_OK) {
            append_text(out, "!%s",
                        dibs_reason_text(parse_error_get_reason(block_get_error(block, i))));
            error_count++;
        } else {
            assert_true(buffer_append(out, block->names[i].data, block->names[i].size));
        }
        if (block->owners != nullptr && block->owners[i].size > 0) {
            append_text(out, "=%.*s", (int)block->owners[i].size, block->owners[i].data);
        }
        append_text(out, " ");
    }
    assert_int_equal(block->error_count, error_count);
}

dibs_status read_list(const char *path, const dibs_list_options *options, buffer *out,
                      dibs_error *error) {
    list_reader *reader = nullptr;
    list_block block = {};
    dibs_status status = list_open(&reader, path, options, error);
    for (bool has_block = true; status == DIBS_OK && has_block;) {
        status = list_read_block(reader, &block, &has_block, error);
        if (has_block && out != nullptr) {
            describe_block(out, &block);
        }
    }
    assert_true(out == nullptr || buffer_append(out, "", 1));
    block_free(&block);
    list_close(reader);
    return status;
}

void assert_file_reads(const char *name, string_view content, dibs_list_options options,
                       const char *expected) {
    const scratch_path path = scratch(name);
    write_whole_file(path.text, content.data, content.size);
    buffer entries = {};
    dibs_error error;
    if (read_list(path.text, &options, &entries, &error) != DIBS_OK) {
        fail_msg("expected \"%.200s\", but: %s", expected, error.message);
    }
    assert_string_equal(entries.data, expected);
    buffer_free(&entries);
}

void assert_file_rejected(const char *name, string_view content, dibs_list_options options,
                          const char *cause) {
    const scratch_path path = scratch(name);
    write_whole_file(path.text, content.data, content.size);
    dibs_error error = {"no failure"};
    const dibs_status status = read_list(path.text, &options, nullptr, &error);
    assert_contains(error.message, cause);
    assert_contains(error.message, path.text);
    assert_int_not_equal(status, DIBS_OK);
}

void assert_reads(const char *content, dibs_list_options options, const char *expected) {
    assert_file_reads("list", string_wrap(content), options, expected);
}

void assert_rejected(const char *content, dibs_list_options options, const char *cause) {
    assert_file_rejected("list", string_wrap(content), options, cause);
}
