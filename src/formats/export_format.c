#include "formats/export_format.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "formats/escape.h"
#include "formats/json.h"

/* Writing */

static constexpr size_t MAX_LINE_SIZE = 192;
static constexpr size_t MAX_DIGITS = 20;

/* Omits a time of 0. It avoids snprintf(), which would take most of the time of an export. */
static bool write_time(buffer *out, const char *prefix, int64_t time_ms) {
    char digits[MAX_DIGITS];
    size_t start = sizeof digits;
    for (; time_ms > 0; time_ms /= 10) {
        digits[--start] = (char)('0' + time_ms % 10);
    }
    return start == sizeof digits || (buffer_append_string(out, prefix) &&
                                      buffer_append(out, digits + start, sizeof digits - start));
}

static bool write_renamed_from(buffer *out, uint64_t hash) {
    char member[MAX_LINE_SIZE];
    snprintf(member, sizeof member, ",\"renamed_from\":\"%016" PRIx64 "\"", hash);
    return buffer_append_string(out, member);
}

bool export_write_settings(buffer *out, const dibs_settings *settings) {
    char line[MAX_LINE_SIZE];
    snprintf(line, sizeof line,
             "{\"dibs_export\":%d,\"rule\":\"%s\",\"min_length\":%u,\"max_length\":%u,"
             "\"cooldown_ms\":%" PRId64 "}\n",
             EXPORT_VERSION, dibs_rule_text(settings->rule), settings->min_length,
             settings->max_length, settings->cooldown_ms);
    return buffer_append_string(out, line);
}

bool export_write_reserved(buffer *out, string_view pattern) {
    return buffer_append_string(out, "{\"reserved\":") && escape_json(out, pattern) &&
           buffer_append_string(out, "}\n");
}

bool export_write_record(buffer *out, dibs_name name, string_view owner,
                         const list_history *history) {
    return buffer_append_string(out, "{\"name\":") && escape_json(out, name) &&
           (owner.size == 0 ||
            (buffer_append_string(out, ",\"owner\":") && escape_json(out, owner))) &&
           write_time(out, ",\"since_ms\":", history->since_ms) &&
           write_time(out, ",\"held_until_ms\":", history->held_until_ms) &&
           write_time(out, ",\"cooling_until_ms\":", history->cooling_until_ms) &&
           (history->renamed_from == 0 || write_renamed_from(out, history->renamed_from)) &&
           buffer_append_string(out, "}\n");
}

bool export_write_end(buffer *out, uint64_t record_count) {
    char line[MAX_LINE_SIZE];
    snprintf(line, sizeof line, "{\"end\":true,\"records\":%" PRIu64 "}\n", record_count);
    return buffer_append_string(out, line);
}

/* Reading the header and the end mark */

static dibs_status reject_damaged_line(dibs_error *error) {
    return FAIL(error, DIBS_BAD_INPUT, "this line of the export is damaged");
}

static dibs_status parse_object(string_view line, json_t **object, dibs_error *error) {
    parse_error cause = PARSE_OK;
    if (!json_parse_line(line, object, &cause)) {
        return FAIL_NO_MEMORY(error);
    }
    return *object != nullptr ? DIBS_OK : reject_damaged_line(error);
}

static bool is_end_mark(string_view line) {
    return !string_starts_with(line, "{\"name\"") && json_line_has_key(line, "\"end\":");
}

static bool find_rule(const char *rule_name, dibs_rule *rule) {
    for (*rule = 0; dibs_rule_text(*rule) != nullptr; ++*rule) {
        if (strcmp(rule_name, dibs_rule_text(*rule)) == 0) {
            return true;
        }
    }
    return false;
}

static dibs_status read_settings(export_parser *parser, json_t *object, dibs_error *error) {
    const json_int_t version = json_integer_value(json_object_get(object, "dibs_export"));
    if (version > EXPORT_VERSION) {
        return FAIL(error, DIBS_NEWER_FORMAT,
                    "it is an export of format %" JSON_INTEGER_FORMAT
                    ", and this dibs reads up to %d",
                    version, EXPORT_VERSION);
    }
    dibs_settings *const settings = &parser->header.settings;
    const char *rule = nullptr;
    json_int_t min_length = 0;
    json_int_t max_length = 0;
    json_int_t cooldown_ms = 0;
    if (version < EXPORT_MIN_VERSION ||
        json_unpack(object, "{s:s, s:I, s:I, s:I}", "rule", &rule, "min_length", &min_length,
                    "max_length", &max_length, "cooldown_ms", &cooldown_ms) != 0 ||
        !find_rule(rule, &settings->rule) || (uint64_t)(min_length | max_length) > UINT_MAX) {
        return reject_damaged_line(error);
    }
    settings->min_length = (unsigned)min_length;
    settings->max_length = (unsigned)max_length;
    settings->cooldown_ms = cooldown_ms;
    parser->has_settings = true;
    return DIBS_OK;
}

static dibs_status read_reserved(export_parser *parser, const json_t *object, dibs_error *error) {
    const string_view pattern = json_get_text(json_object_get(object, "reserved"));
    if (pattern.size == 0 || pattern.size > DIBS_NAME_MAX) {
        return reject_damaged_line(error);
    }
    return string_list_add(&parser->reserved, pattern, error);
}

dibs_status export_read_header(export_parser *parser, const line_table *lines, size_t *line,
                               dibs_error *error) {
    for (*line = lines_skip_blank(lines, 0); *line < lines->count;
         *line = lines_skip_blank(lines, *line + 1)) {
        const string_view text = string_trim(lines_get(lines, *line));
        if (parser->has_settings && !json_line_has_key(text, "\"reserved\":")) {
            parser->header.reserved = string_list_get_items(&parser->reserved);
            parser->header.reserved_count = string_list_count(&parser->reserved);
            parser->has_header = true;
            break;
        }
        json_t *object = nullptr;
        dibs_status status = parse_object(text, &object, error);
        if (status == DIBS_OK) {
            status = parser->has_settings ? read_reserved(parser, object, error)
                                          : read_settings(parser, object, error);
        }
        json_decref(object);
        if (status != DIBS_OK) {
            return status;
        }
    }
    return DIBS_OK;
}

static dibs_status read_end_mark(export_parser *parser, string_view line, dibs_error *error) {
    json_t *object = nullptr;
    const dibs_status status = parse_object(line, &object, error);
    const uint64_t expected_count =
        (uint64_t)json_integer_value(json_object_get(object, "records"));
    json_decref(object);
    if (status == DIBS_OK && expected_count != parser->record_count) {
        return FAIL(error, DIBS_BAD_INPUT,
                    "the export was written with %" PRIu64 " records, but has %" PRIu64,
                    expected_count, parser->record_count);
    }
    parser->has_end_mark = true;
    return status;
}

dibs_status export_count_records(export_parser *parser, const line_table *lines, size_t *line,
                                 dibs_error *error) {
    for (*line = lines_skip_blank(lines, 0); *line < lines->count;
         *line = lines_skip_blank(lines, *line + 1)) {
        const string_view text = string_trim(lines_get(lines, *line));
        if (parser->has_end_mark) {
            return FAIL(error, DIBS_BAD_INPUT, "text follows the end of the export");
        }
        if (!is_end_mark(text)) {
            parser->record_count++;
            continue;
        }
        RETURN_IF_ERROR(read_end_mark(parser, text, error));
    }
    return DIBS_OK;
}

dibs_status export_require_end_mark(const export_parser *parser, dibs_error *error) {
    return parser->has_end_mark
               ? DIBS_OK
               : FAIL(error, DIBS_BAD_INPUT, "the export is truncated: it has no end mark");
}

void export_free_parser(export_parser *parser) {
    string_list_free(&parser->reserved);
}

/* Reading records */

static constexpr size_t HASH_DIGITS = 16;
static constexpr size_t MAX_TIME_DIGITS = 18; /* cannot overflow an int64_t */

typedef struct {
    dibs_name name, owner;
    list_history history;
} export_record;

/* These consume a member if it is next in `rest`, formatted as export_write_record() does. */
static void consume_text_member(string_view *rest, const char *prefix, string_view *text) {
    string_view value = *rest;
    const char *const end =
        string_consume_prefix(&value, prefix) ? memchr(value.data, '"', value.size) : nullptr;
    if (end != nullptr) {
        *text = (string_view){value.data, (size_t)(end - value.data)};
        *rest = string_skip(value, text->size + 1);
    }
}

static void consume_time_member(string_view *rest, const char *prefix, int64_t *time_ms) {
    string_view value = *rest;
    const size_t max_digits =
        string_consume_prefix(&value, prefix) ? size_min(value.size, MAX_TIME_DIGITS) : 0;
    for (size_t i = 0; i < max_digits && value.data[i] >= '0' && value.data[i] <= '9'; i++) {
        *time_ms = *time_ms * 10 + (value.data[i] - '0');
        *rest = string_skip(value, i + 1);
    }
}

static bool read_hash(string_view digits, uint64_t *hash) {
    const bool is_valid =
        digits.size == HASH_DIGITS && string_span(digits, "0123456789abcdef") == HASH_DIGITS;
    *hash = is_valid ? strtoull(digits.data, nullptr, 16) : 0; /* a quote or a NUL follows them */
    return is_valid || digits.size == 0;
}

/* The fast path, without a JSON parser, for an unmodified record that has no escapes. */
static bool read_canonical_record(string_view line, export_record *record) {
    string_view rest = line;
    string_view hash = {};
    consume_text_member(&rest, "{\"name\":\"", &record->name);
    consume_text_member(&rest, ",\"owner\":\"", &record->owner);
    consume_time_member(&rest, ",\"since_ms\":", &record->history.since_ms);
    consume_time_member(&rest, ",\"held_until_ms\":", &record->history.held_until_ms);
    consume_time_member(&rest, ",\"cooling_until_ms\":", &record->history.cooling_until_ms);
    consume_text_member(&rest, ",\"renamed_from\":\"", &hash);
    return record->name.size > 0 && string_equals(rest, string_wrap("}")) &&
           !string_contains_byte(line, '\\') && read_hash(hash, &record->history.renamed_from);
}

static bool read_object(json_t *object, export_record *record) {
    json_int_t since_ms = 0;
    json_int_t held_until_ms = 0;
    json_int_t cooling_until_ms = 0;
    string_view hash = {};
    *record = (export_record){};
    const int result =
        json_unpack(object, "{s:s%, s?s%, s?I, s?I, s?I, s?s%}", "name", &record->name.data,
                    &record->name.size, "owner", &record->owner.data, &record->owner.size,
                    "since_ms", &since_ms, "held_until_ms", &held_until_ms, "cooling_until_ms",
                    &cooling_until_ms, "renamed_from", &hash.data, &hash.size);
    record->history = (list_history){since_ms, held_until_ms, cooling_until_ms, 0};
    return result == 0 && since_ms >= 0 && held_until_ms >= 0 && cooling_until_ms >= 0 &&
           read_hash(hash, &record->history.renamed_from);
}

static void add_record(list_block *block, size_t line, const export_record *record) {
    block_add_entry(block, line, record->name, record->owner);
    block->histories[block->count - 1] = record->history;
}

static bool add_line(list_block *block, size_t line, string_view text) {
    export_record record = {};
    if (read_canonical_record(text, &record)) {
        add_record(block, line, &record);
        return true;
    }
    json_t *object = nullptr;
    parse_error cause = PARSE_OK;
    bool succeeded = json_parse_line(text, &object, &cause);
    if (object == nullptr || !read_object(object, &record)) {
        block_add_error(block, line, object == nullptr ? cause : PARSE_BAD_JSON);
    } else {
        succeeded = block_copy_value(block, &record.name) && block_copy_value(block, &record.owner);
        if (succeeded) {
            add_record(block, line, &record);
        }
    }
    json_decref(object);
    return succeeded;
}

dibs_status export_parse_block(list_block *block, dibs_error *error) {
    for (size_t line = 0; line < block->source.count; line++) {
        const string_view text = string_trim(lines_get(&block->source, line));
        if (text.size > 0 && !is_end_mark(text) && !add_line(block, line, text)) {
            return FAIL_NO_MEMORY(error);
        }
    }
    return DIBS_OK;
}
