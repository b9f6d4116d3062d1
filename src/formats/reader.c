#include "formats/reader.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "formats/json.h"
#include "formats/sniff.h"
#include "formats/stream.h"

/* A block, with its entries and their answers, fits in a core's private cache. */
static constexpr size_t READ_SIZE = 128 << 10;
static constexpr size_t SAMPLE_SIZE = 64 << 10;
static constexpr size_t MAX_RECORD_MIB = 16;
static constexpr size_t TOTALS_LOOKAHEAD = 1 << 20;
static constexpr int IDLE_TIMEOUT_MS = 100;

typedef enum : uint8_t {
    FORMAT_PLAIN,
    FORMAT_TABLE,
    FORMAT_JSON_LINES,
    FORMAT_EXPORT,
} list_format;

struct list_reader {
    input_stream *stream;
    list_format format;
    entry_fields fields;
    bool is_literal; /* the --plain option */
    table_layout table;
    json_layout json;
    atomic_bool is_stopped;

    pthread_mutex_t lock; /* guards the rest */
    line_table pending;   /* read, but not yet returned in a block */
    uint64_t next_line;   /* the number of its first line */
    uint64_t next_block;
    bool is_after_cr; /* the last byte read was a CR, which an LF may follow */
    bool is_at_end;
    export_parser export;

    char label[];
};

/* Plain lists */

static NEVER_INLINE void add_plain_line_slow(list_block *block, size_t line, bool is_literal) {
    const dibs_name name = string_trim(lines_get(&block->source, line));
    if (!is_literal && row_is_count_footer(name)) {
        block_add_error(block, line, PARSE_ROW_COUNT);
    } else if (name.size > 0) {
        block_add_entry(block, line, name, (string_view){});
    }
}

/* With `is_literal`, a row count footer is a name like any other. */
static void parse_plain_block(list_block *block, bool is_literal) {
    const char *const text = block->source.text.data;
    const uint32_t *const ends = lines_get_ends(&block->source);
    const size_t line_count = block->source.count;
    dibs_name *const names = block->names;
    uint32_t *const lines = block->lines;
    size_t count = 0;
    size_t start = 0;
    for (size_t line = 0; line < line_count; line++) {
        const dibs_name name = lines_slice_text(text, start, ends[line]);
        start = ends[line] + (size_t)1;
        if (LIKELY(name.size - 1 < DIBS_NAME_MAX && !string_may_need_trim(name) &&
                   name.data[0] != '(')) {
            names[count] = name;
            lines[count++] = (uint32_t)line;
        } else {
            block->count = count;
            add_plain_line_slow(block, line, is_literal);
            count = block->count;
        }
    }
    block->count = count;
}

bool list_parse_plain_text(list_block *block, string_view text) {
    lines_clear(&block->source);
    block->first_line = 1;
    if (!lines_append(&block->source, text) || !lines_finish(&block->source) ||
        !block_begin_entries(block, FIELDS_NAME)) {
        return false;
    }
    parse_plain_block(block, true);
    return true;
}

/* Reading lines */

static dibs_status add_file_prefix(const list_reader *reader, dibs_status status,
                                   dibs_error *error) {
    if (status != DIBS_OK) {
        error_add_prefix(error, "%s", reader->label);
    }
    return status;
}

/* `line` is relative to the first pending line. */
static dibs_status add_line_prefix(const list_reader *reader, size_t line, dibs_status status,
                                   dibs_error *error) {
    if (status != DIBS_OK) {
        error_add_prefix(error, "%s:%" PRIu64, reader->label, reader->next_line + line);
    }
    return status;
}

static dibs_status reject_long_record(const list_reader *reader, const line_table *lines,
                                      dibs_error *error) {
    const bool is_in_quotes = reader->table.dialect.has_quotes && lines->count > 0;
    const bool is_one_line =
        lines->text.size - lines_get_start(lines, lines->count) > lines->text.size / 2;
    if (is_in_quotes) {
        error_format(error, "a quote is not closed within %zu MiB", MAX_RECORD_MIB);
    } else {
        error_format(
            error, is_one_line ? "the line is longer than %zu MiB" : "the first %zu MiB are blank",
            MAX_RECORD_MIB);
    }
    return add_line_prefix(reader, is_one_line && !is_in_quotes ? lines->count : 0, DIBS_BAD_INPUT,
                           error);
}

/* Appends more input to `lines`. At the end of the input, terminates the last line. */
static dibs_status read_more_lines(list_reader *reader, line_table *lines, dibs_error *error) {
    if (lines->text.size > MAX_RECORD_MIB << 20) {
        return reject_long_record(reader, lines, error);
    }
    char *const bytes = lines_reserve(lines, READ_SIZE);
    if (bytes == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    size_t size = 0;
    const dibs_status status = stream_read(reader->stream, bytes, READ_SIZE, &size, error);
    if (status != DIBS_OK) {
        return add_file_prefix(reader, status, error);
    }
    if (size == 0) {
        reader->is_at_end = true;
        return lines_finish(lines) ? DIBS_OK : FAIL_NO_MEMORY(error);
    }
    const bool completes_crlf = reader->is_after_cr && bytes[0] == '\n';
    reader->is_after_cr = bytes[size - 1] == '\r';
    if (completes_crlf) {
        memmove(bytes, bytes + 1, --size);
    }
    lines_commit(lines, size);
    return DIBS_OK;
}

static dibs_status drop_lines(list_reader *reader, size_t count, dibs_error *error) {
    line_table rest = {};
    const bool succeeded = lines_split(&reader->pending, count, &rest);
    lines_free(&reader->pending);
    reader->pending = rest;
    reader->next_line += count;
    return succeeded ? DIBS_OK : FAIL_NO_MEMORY(error);
}

/* Opening */

static dibs_status read_sample(list_reader *reader, bool is_live, dibs_error *error) {
    line_table *const lines = &reader->pending;
    size_t first_nonblank = 0;
    dibs_status status = DIBS_OK;
    while (status == DIBS_OK && !reader->is_at_end) {
        first_nonblank = lines_skip_blank(lines, first_nonblank);
        if (first_nonblank < lines->count &&
            (lines->text.size - lines_get_start(lines, first_nonblank) >= SAMPLE_SIZE ||
             (is_live && stream_is_idle(reader->stream, IDLE_TIMEOUT_MS)))) {
            break;
        }
        status = read_more_lines(reader, lines, error);
    }
    return status;
}

static dibs_status read_export_header(list_reader *reader, dibs_error *error) {
    export_parser *const export = &reader->export;
    for (;;) {
        size_t consumed_count = 0;
        dibs_status status = export_read_header(export, &reader->pending, &consumed_count, error);
        status = status != DIBS_OK ? add_line_prefix(reader, consumed_count, status, error)
                                   : drop_lines(reader, consumed_count, error);
        if (status != DIBS_OK || export->has_header) {
            return status;
        }
        status = reader->is_at_end
                     ? add_file_prefix(reader, export_require_end_mark(export, error), error)
                     : read_more_lines(reader, &reader->pending, error);
        if (status != DIBS_OK) {
            return status;
        }
    }
}

static dibs_status detect_format(list_reader *reader, const list_sample *sample,
                                 dibs_error *error) {
    const dibs_list_options *const options = sample->options;
    const line_table *const lines = sample->lines;
    if (options->plain && (options->column != nullptr || options->owner_column != nullptr)) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "a list that is read with --plain has no columns");
    }
    reader->is_literal = options->plain;
    if (options->plain || lines_skip_blank(lines, 0) == lines->count) {
        return DIBS_OK;
    }
    dibs_status status = sniff_unsupported_format(lines, error);
    if (status != DIBS_OK) {
        return status;
    }
    if (!json_lines_match_sample(lines)) {
        bool is_table = false;
        status = sniff_table(sample, &reader->table, &is_table, error);
        reader->format = is_table ? FORMAT_TABLE : FORMAT_PLAIN;
    } else if (json_line_has_key(lines_get_span(lines, 0, lines->count - 1), "\"dibs_export\":")) {
        reader->format = FORMAT_EXPORT;
    } else {
        reader->format = FORMAT_JSON_LINES;
        status = json_lines_detect_layout(&reader->json, lines, options, error);
    }
    if (reader->format == FORMAT_EXPORT) {
        reader->fields = FIELDS_NAME_OWNER_HISTORY;
    } else if (reader->format != FORMAT_PLAIN && options->owner_column != nullptr) {
        reader->fields = FIELDS_NAME_OWNER;
    }
    return status;
}

static dibs_status read_preamble(list_reader *reader, const list_sample *sample,
                                 dibs_error *error) {
    RETURN_IF_ERROR(add_file_prefix(
        reader, stream_open(&reader->stream, sample->path, sample->options->encoding, error),
        error));
    RETURN_IF_ERROR(read_sample(reader, sample->is_live, error));
    RETURN_IF_ERROR(add_file_prefix(reader, detect_format(reader, sample, error), error));
    return reader->format == FORMAT_EXPORT
               ? read_export_header(reader, error)
               : drop_lines(reader, reader->table.skipped_line_count, error);
}

static dibs_status open_list(list_reader **out, const char *path, const dibs_list_options *options,
                             bool is_live, dibs_error *error) {
    static const dibs_list_options DEFAULTS = {};
    const string_view label = string_wrap(list_format_label(path));
    list_reader *const reader = calloc(1, sizeof *reader + label.size + 1);
    if (reader == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    pthread_mutex_init(&reader->lock, nullptr);
    reader->next_line = 1;
    memcpy(reader->label, label.data, label.size);
    const list_sample sample = {&reader->pending, options != nullptr ? options : &DEFAULTS, path,
                                is_live};
    const dibs_status status = read_preamble(reader, &sample, error);
    if (status != DIBS_OK) {
        list_close(reader);
        return status;
    }
    *out = reader;
    return DIBS_OK;
}

dibs_status list_open(list_reader **out, const char *path, const dibs_list_options *options,
                      dibs_error *error) {
    return open_list(out, path, options, false, error);
}

dibs_status list_open_live(list_reader **out, const char *path, const dibs_list_options *options,
                           dibs_error *error) {
    return open_list(out, path, options, true, error);
}

void list_close(list_reader *reader) {
    if (reader == nullptr) {
        return;
    }
    stream_close(reader->stream);
    buffer_free(&reader->table.header);
    lines_free(&reader->pending);
    export_free_parser(&reader->export);
    pthread_mutex_destroy(&reader->lock);
    free(reader);
}

/* Reading blocks */

/* The state of the search for the end of the last complete record. Both fields count lines. */
typedef struct {
    size_t scanned_count, complete_count;
} record_search;

static void advance_search(record_search *search, table_dialect dialect, const line_table *lines) {
    const size_t start = lines_get_start(lines, search->scanned_count);
    if (search->scanned_count == lines->count) {
        return;
    }
    if (search->complete_count == search->scanned_count &&
        !(dialect.has_quotes &&
          string_contains_byte((string_view){lines->text.data + start, lines->text.size - start},
                               '"'))) {
        search->scanned_count = search->complete_count = lines->count;
    }
    for (; search->scanned_count < lines->count; search->scanned_count++) {
        if (!row_ends_in_quotes(dialect, lines_get(lines, search->scanned_count),
                                search->complete_count < search->scanned_count)) {
            search->complete_count = search->scanned_count + 1;
        }
    }
}

/* Only the last row of a table can be its totals, so no earlier block may end in such a row. */
static bool ends_in_totals(const list_reader *reader, const line_table *lines, size_t count) {
    return lines->text.size < TOTALS_LOOKAHEAD &&
           table_find_totals(&reader->table, lines, count) < count;
}

/* Fills `lines` with the next complete records. It is empty at the end of the list. */
static dibs_status read_records(list_reader *reader, line_table *lines, dibs_error *error) {
    if (!lines_split(&reader->pending, 0, lines)) {
        return FAIL_NO_MEMORY(error);
    }
    record_search search = {};
    advance_search(&search, reader->table.dialect, lines);
    while (!reader->is_at_end &&
           (search.complete_count == 0 || ends_in_totals(reader, lines, search.complete_count))) {
        RETURN_IF_ERROR(read_more_lines(reader, lines, error));
        advance_search(&search, reader->table.dialect, lines);
    }
    if (search.complete_count == 0 && lines->count > 0) {
        return add_line_prefix(reader, 0, FAIL(error, DIBS_BAD_INPUT, "a quote is never closed"),
                               error);
    }
    return lines_split(lines, search.complete_count, &reader->pending) ? DIBS_OK
                                                                       : FAIL_NO_MEMORY(error);
}

static dibs_status validate_export_lines(list_reader *reader, const line_table *lines,
                                         dibs_error *error) {
    if (lines->count == 0) {
        return add_file_prefix(reader, export_require_end_mark(&reader->export, error), error);
    }
    size_t line = 0;
    const dibs_status status = export_count_records(&reader->export, lines, &line, error);
    return add_line_prefix(reader, line, status, error);
}

static dibs_status read_block(list_reader *reader, list_block *block, bool *has_block,
                              dibs_error *error) {
    block->number = reader->next_block;
    block->first_line = reader->next_line;
    dibs_status status = read_records(reader, &block->source, error);
    if (status == DIBS_OK && reader->format == FORMAT_EXPORT) {
        status = validate_export_lines(reader, &block->source, error);
    }
    *has_block = status == DIBS_OK && block->source.count > 0;
    if (*has_block) {
        reader->next_block++;
        reader->next_line += block->source.count;
        return DIBS_OK;
    }
    /* A read that list_stop() interrupted is not an error. */
    return atomic_exchange(&reader->is_stopped, true) ? DIBS_OK : status;
}

static dibs_status parse_block(const list_reader *reader, list_block *block, dibs_error *error) {
    if (!block_begin_entries(block, reader->fields)) {
        return FAIL_NO_MEMORY(error);
    }
    switch (reader->format) {
    case FORMAT_TABLE:
        return table_parse_block(&reader->table, reader->label, block, error);
    case FORMAT_JSON_LINES:
        return json_lines_parse_block(&reader->json, block, error);
    case FORMAT_EXPORT:
        return export_parse_block(block, error);
    default:
        parse_plain_block(block, reader->is_literal);
        return DIBS_OK;
    }
}

dibs_status list_read_block(list_reader *reader, list_block *block, bool *has_block,
                            dibs_error *error) {
    *has_block = false;
    block->count = block->error_count = 0;
    pthread_mutex_lock(&reader->lock);
    dibs_status status = reader->is_stopped ? DIBS_OK : read_block(reader, block, has_block, error);
    pthread_mutex_unlock(&reader->lock);
    if (*has_block) {
        status = parse_block(reader, block, error);
    }
    if (status != DIBS_OK) {
        *has_block = false;
        list_stop(reader);
    }
    return status;
}

void list_stop(list_reader *reader) {
    reader->is_stopped = true;
    stream_interrupt(reader->stream);
}

const char *list_format_label(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

const char *list_get_label(const list_reader *reader) {
    return reader->label;
}

const export_header *list_get_export_header(const list_reader *reader) {
    return reader->format == FORMAT_EXPORT ? &reader->export.header : nullptr;
}

list_progress list_get_progress(const list_reader *reader) {
    return (list_progress){stream_get_bytes_read(reader->stream),
                           stream_get_file_size(reader->stream)};
}
