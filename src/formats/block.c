#include "formats/block.h"

#include "base/utf8.h"

static const struct {
    dibs_reason reason;
    const char *text;
} PARSE_ERRORS[] = {
    [PARSE_OK] = {DIBS_NO_REASON, "the record is valid"},
    [PARSE_TOO_LONG] = {DIBS_TOO_LONG, "the name is longer than 256 bytes"},
    [PARSE_BAD_UTF8] = {DIBS_BAD_UTF8, "the line is not UTF-8; name its encoding with --encoding"},
    [PARSE_NO_NAME] = {DIBS_TOO_SHORT, "the record has no name"},
    [PARSE_WRONG_WIDTH] = {DIBS_BAD_CHARACTER,
                           "the row has too many or too few fields for its table"},
    [PARSE_BAD_QUOTES] = {DIBS_BAD_CHARACTER, "the row has a misplaced quote"},
    [PARSE_ROW_COUNT] = {DIBS_BAD_CHARACTER,
                         "this row count ends a table; pass its column name to --column"},
    [PARSE_TOTALS] =
        {DIBS_BAD_CHARACTER,
         "the last row looks like a spreadsheet's totals; if it is a user's, move it up"},
    [PARSE_BAD_JSON] = {DIBS_BAD_CHARACTER, "the line is not a JSON object with a name as text"},
    [PARSE_BAD_OWNER] = {DIBS_BAD_CHARACTER,
                         "the owner is neither an integer nor UTF-8 text of at most 256 bytes"},
};

const char *parse_error_get_text(parse_error cause) {
    return PARSE_ERRORS[cause].text;
}

dibs_reason parse_error_get_reason(parse_error cause) {
    return PARSE_ERRORS[cause].reason;
}

void block_free(list_block *block) {
    lines_free(&block->source);
    buffer_free(&block->arrays);
    buffer_free(&block->values);
    *block = (list_block){};
}

static void *allocate_array(char **cursor, size_t size) {
    char *const start = *cursor;
    *cursor += size;
    return size > 0 ? start : nullptr;
}

bool block_begin_entries(list_block *block, entry_fields fields) {
    const size_t capacity = block->source.count + 1;
    const size_t names_size = capacity * sizeof *block->names;
    const size_t owners_size = fields >= FIELDS_NAME_OWNER ? capacity * sizeof *block->owners : 0;
    const size_t histories_size =
        fields >= FIELDS_NAME_OWNER_HISTORY ? capacity * sizeof *block->histories : 0;
    const size_t lines_size = capacity * sizeof *block->lines;
    const size_t size =
        names_size + owners_size + histories_size + lines_size + capacity * sizeof *block->errors;
    block->count = block->error_count = block->values.size = 0;
    /* Over-allocates, since the next block can have more lines. */
    if (size > block->arrays.capacity && !buffer_grow(&block->arrays, size + size / 4)) {
        return false;
    }
    char *cursor = block->arrays.data;
    block->names = allocate_array(&cursor, names_size);
    block->owners = allocate_array(&cursor, owners_size);
    block->histories = allocate_array(&cursor, histories_size);
    block->lines = allocate_array(&cursor, lines_size);
    block->errors = memset(cursor, PARSE_OK, capacity);
    return true;
}

static void append_entry(list_block *block, size_t line, dibs_name name, string_view owner,
                         parse_error cause) {
    const size_t index = block->count++;
    block->names[index] = name;
    block->lines[index] = (uint32_t)line;
    block->errors[index] = cause;
    block->error_count += cause != PARSE_OK;
    if (block->owners != nullptr) {
        block->owners[index] = owner.size > 0 ? owner : (string_view){name.data, 0};
    }
    if (block->histories != nullptr) {
        block->histories[index] = (list_history){};
    }
}

void block_add_error(list_block *block, size_t line, parse_error cause) {
    append_entry(block, line, (string_view){block->source.text.data, 0}, (string_view){}, cause);
}

void block_add_entry(list_block *block, size_t line, dibs_name name, string_view owner) {
    if (name.size == 0) {
        block_add_error(block, line, PARSE_NO_NAME);
    } else if (name.size > DIBS_NAME_MAX) {
        append_entry(block, line, name, (string_view){}, PARSE_TOO_LONG);
    } else if (owner.size > DIBS_OWNER_MAX || !utf8_is_text(owner)) {
        append_entry(block, line, name, (string_view){}, PARSE_BAD_OWNER);
    } else {
        append_entry(block, line, name, owner, PARSE_OK);
    }
}

bool block_copy_value(list_block *block, string_view *value) {
    buffer *const values = &block->values;
    /* The first call reserves the maximum, since earlier values must not move. */
    if (values->size == 0 && !buffer_reserve(values, 2 * block->source.text.size + LIST_PADDING)) {
        return false;
    }
    char *const copy = values->data + values->size;
    if (value->size > 0) {
        memcpy(copy, value->data, value->size);
    }
    values->size += value->size;
    value->data = copy;
    return true;
}
