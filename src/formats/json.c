#include "formats/json.h"

#include <errno.h>
#include <stdio.h>

#include "base/error.h"
#include "formats/columns.h"

/* When an allocation fails, jansson reports a syntax error, or omits a byte of a string and
 * continues. Only errno shows the failure, and jansson clears errno to convert a number. So the
 * text is supplied in chunks that end where a number can, and errno is checked between chunks. */
typedef struct {
    string_view rest;
    bool is_out_of_memory;
} json_input;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static size_t read_chunk(void *out, size_t capacity, void *context) {
    json_input *const input = context;
    input->is_out_of_memory |= errno == ENOMEM;
    char *const chunk = out;
    const size_t limit = size_min(capacity, input->rest.size);
    size_t size = 0;
    for (bool is_in_number = false; size < limit; size++) {
        const char c = input->rest.data[size];
        if (is_in_number && !is_digit(c)) {
            break;
        }
        is_in_number = is_digit(c);
        chunk[size] = c;
    }
    if (size > 0) {
        input->rest = (string_view){input->rest.data + size, input->rest.size - size};
    }
    return size;
}

bool json_parse(string_view text, size_t flags, json_t **value, json_error_t *syntax_error) {
    json_input input = {.rest = text};
    errno = 0;
    *value = json_load_callback(read_chunk, &input, flags, syntax_error);
    if (input.is_out_of_memory || errno == ENOMEM) {
        json_decref(*value);
        *value = nullptr;
        return false;
    }
    return true;
}

bool json_parse_line(string_view line, json_t **object, parse_error *cause) {
    json_error_t syntax_error;
    if (!json_parse(line, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, object, &syntax_error)) {
        return false;
    }
    if (json_is_object(*object)) {
        *cause = PARSE_OK;
        return true;
    }
    const enum json_error_code code =
        *object == nullptr ? json_error_code(&syntax_error) : json_error_wrong_type;
    json_decref(*object);
    *object = nullptr;
    *cause = code == json_error_invalid_utf8 ? PARSE_BAD_UTF8 : PARSE_BAD_JSON;
    return true;
}

/* JSON Lines */

static constexpr size_t SAMPLE_LINES = 64;
static constexpr size_t MAX_KEYS = 256;
static constexpr size_t MAX_NUMBER_SIZE = 24;

bool json_lines_match_sample(const line_table *lines) {
    size_t object_count = 0;
    size_t nonblank_count = 0;
    for (size_t line = 0; line < lines->count && nonblank_count < SAMPLE_LINES; line++) {
        string_view text = string_trim(lines_get(lines, line));
        nonblank_count += text.size > 0;
        object_count +=
            string_consume_prefix(&text, "{") && string_starts_with(string_trim(text), "\"");
        if (object_count == 1 && nonblank_count == 1) {
            return true;
        }
    }
    return object_count * 2 > nonblank_count;
}

/* json_object_update_missing() ignores allocation failures. `object` may be nullptr. */
static bool add_new_keys(json_t *keys, json_t *object) {
    const char *key = nullptr;
    json_t *value = nullptr;
    json_object_foreach(object, key, value) {
        if (json_object_get(keys, key) == nullptr && json_object_set(keys, key, value) != 0) {
            return false;
        }
    }
    return true;
}

/* Collects the keys of several objects, in order, since an object can omit a null value. */
static bool collect_keys(const line_table *lines, json_t *keys) {
    bool succeeded = true;
    size_t line = lines_skip_blank(lines, 0);
    for (size_t i = 0; succeeded && i < SAMPLE_LINES && line < lines->count; i++) {
        json_t *object = nullptr;
        parse_error cause = PARSE_OK;
        succeeded = json_parse_line(string_trim(lines_get(lines, line)), &object, &cause) &&
                    add_new_keys(keys, object);
        json_decref(object);
        line = lines_skip_blank(lines, line + 1);
    }
    return succeeded;
}

static dibs_status select_keys(json_layout *layout, const dibs_list_options *options, json_t *keys,
                               dibs_error *error) {
    string_view cells[MAX_KEYS];
    size_t count = 0;
    column_set multiword_columns = 0;
    for (void *iterator = json_object_iter(keys); iterator != nullptr && count < MAX_KEYS;
         iterator = json_object_iter_next(keys, iterator)) {
        cells[count] = string_wrap(json_object_iter_key(iterator));
        if (cells[count].size <= JSON_MAX_KEY_SIZE) {
            const string_view first_value =
                string_trim(json_get_text(json_object_iter_value(iterator)));
            multiword_columns |= string_contains_byte(first_value, ' ') ? column_get_bit(count) : 0;
            count++;
        }
    }
    if (count == 0) {
        return FAIL(error, DIBS_BAD_INPUT,
                    "it begins like JSON Lines, but its first lines are not JSON objects in UTF-8");
    }
    size_t name_index = 0;
    size_t owner_index = 0;
    const dibs_status status = columns_select((column_list){cells, count, true, multiword_columns},
                                              options, &name_index, &owner_index, error);
    if (status == DIBS_OK) {
        memcpy(layout->name_key, cells[name_index].data, cells[name_index].size);
        memcpy(layout->owner_key, cells[owner_index].data, cells[owner_index].size);
    }
    return status;
}

dibs_status json_lines_detect_layout(json_layout *layout, const line_table *lines,
                                     const dibs_list_options *options, dibs_error *error) {
    json_t *const keys = json_object();
    if (keys == nullptr || !collect_keys(lines, keys)) {
        json_decref(keys);
        return FAIL_NO_MEMORY(error);
    }
    const dibs_status status = select_keys(layout, options, keys, error);
    json_decref(keys);
    return status;
}

/* Accepts a string, an integer, or either in MongoDB's form {"$oid":"…"}. Null is empty. */
static bool read_value(json_t *value, char digits[static MAX_NUMBER_SIZE], string_view *text) {
    void *const member = json_object_size(value) == 1 ? json_object_iter(value) : nullptr;
    if (member != nullptr && json_object_iter_key(member)[0] == '$') {
        value = json_object_iter_value(member);
    }
    if (json_is_integer(value)) {
        snprintf(digits, MAX_NUMBER_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        *text = string_wrap(digits);
        return true;
    }
    *text = string_trim(json_get_text(value));
    return value == nullptr || json_is_null(value) || json_is_string(value);
}

static bool add_object(const json_layout *layout, list_block *block, size_t line,
                       const json_t *object) {
    char digits[2][MAX_NUMBER_SIZE];
    string_view name = {};
    string_view owner = {};
    if (!read_value(json_object_get(object, layout->name_key), digits[0], &name)) {
        block_add_error(block, line, PARSE_BAD_JSON);
    } else if (block->owners != nullptr &&
               !read_value(json_object_get(object, layout->owner_key), digits[1], &owner)) {
        block_add_error(block, line, PARSE_BAD_OWNER);
    } else if (block_copy_value(block, &name) && block_copy_value(block, &owner)) {
        block_add_entry(block, line, name, owner);
    } else {
        return false;
    }
    return true;
}

dibs_status json_lines_parse_block(const json_layout *layout, list_block *block,
                                   dibs_error *error) {
    const line_table *const lines = &block->source;
    bool succeeded = true;
    for (size_t line = lines_skip_blank(lines, 0); succeeded && line < lines->count;
         line = lines_skip_blank(lines, line + 1)) {
        const string_view text = string_trim(lines_get(lines, line));
        json_t *object = nullptr;
        parse_error cause = PARSE_OK;
        succeeded = json_parse_line(text, &object, &cause);
        if (object != nullptr) {
            succeeded = add_object(layout, block, line, object);
        } else {
            block_add_error(block, line, cause);
        }
        json_decref(object);
    }
    return succeeded ? DIBS_OK : FAIL_NO_MEMORY(error);
}
