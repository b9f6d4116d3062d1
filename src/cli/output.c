#include "cli/output.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "formats/escape.h"
#include "formats/results.h"

static constexpr int VALUE_COLUMN = 16;

static dibs_status check_written(dibs_error *error) {
    return ferror(stdout) ? FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot write the output") : DIBS_OK;
}

/* Frees `text`. `is_formatted` is false if memory ran out. */
static dibs_status print_text(buffer *text, bool is_formatted, dibs_error *error) {
    if (!is_formatted) {
        buffer_free(text);
        return FAIL_NO_MEMORY(error);
    }
    fwrite(text->data, 1, text->size, stdout);
    buffer_free(text);
    return check_written(error);
}

static bool is_denial(dibs_verdict verdict) {
    return verdict == DIBS_TAKEN || verdict == DIBS_INVALID || verdict == DIBS_RESERVED ||
           verdict == DIBS_NOT_OWNER;
}

dibs_status output_result(invocation *call, dibs_name name, dibs_answer answer) {
    call->is_denied = call->is_denied || is_denial(answer.verdict);
    buffer line = {};
    const bool is_formatted =
        results_write(&line, call->json ? RESULTS_JSON : RESULTS_TEXT, name, answer);
    return print_text(&line, is_formatted, &call->error);
}

static value_text format_time(uint64_t ms) {
    const time_t seconds = (time_t)(ms / 1000);
    struct tm calendar;
    value_text formatted = {};
    if (gmtime_r(&seconds, &calendar) != nullptr) {
        strftime(formatted.text, sizeof formatted.text, "%Y-%m-%dT%H:%M:%SZ", &calendar);
    }
    return formatted;
}

static value_text format_for_json(const output_field *field) {
    value_text formatted;
    if (field->type == FIELD_FLAG) {
        snprintf(formatted.text, sizeof formatted.text, field->number != 0 ? "true" : "false");
    } else if (field->type == FIELD_SHARE) {
        snprintf(formatted.text, sizeof formatted.text, "%.6g", field->share);
    } else {
        snprintf(formatted.text, sizeof formatted.text, "%" PRIu64, field->number);
    }
    return formatted;
}

static value_text format_for_terminal(const output_field *field) {
    value_text formatted;
    switch (field->type) {
    case FIELD_FLAG:
        snprintf(formatted.text, sizeof formatted.text, field->number != 0 ? "yes" : "no");
        return formatted;
    case FIELD_SHARE:
        snprintf(formatted.text, sizeof formatted.text, "%.3g%%", 100 * field->share);
        return formatted;
    case FIELD_BYTES:
        return format_bytes(field->number);
    case FIELD_DURATION:
        return format_duration((int64_t)field->number);
    case FIELD_TIME:
        return format_time(field->number);
    default:
        return format_count(field->number);
    }
}

static const char *get_key_suffix(field_type type) {
    if (type == FIELD_DURATION || type == FIELD_TIME) {
        return "_ms";
    }
    return type == FIELD_BYTES ? "_bytes" : "";
}

static bool append_member(buffer *out, const output_field *field) {
    char key[64];
    snprintf(key, sizeof key, "%c\"%s%s\":", out->size == 0 ? '{' : ',', field->key,
             get_key_suffix(field->type));
    return buffer_append_string(out, key) &&
           (field->type == FIELD_TEXT ? escape_json(out, field->text)
                                      : buffer_append_string(out, format_for_json(field).text));
}

static bool append_line(buffer *out, const output_field *field) {
    if (field->type == FIELD_NONZERO_COUNT && field->number == 0) {
        return true;
    }
    char key[64];
    snprintf(key, sizeof key, "%-*s", VALUE_COLUMN, field->key);
    return buffer_append_string(out, key) &&
           (field->type == FIELD_TEXT
                ? escape_text(out, field->text)
                : buffer_append_string(out, format_for_terminal(field).text)) &&
           buffer_append_string(out, "\n");
}

dibs_status output_fields(invocation *call, const output_field *fields, size_t count) {
    buffer text = {};
    bool is_formatted = true;
    for (size_t i = 0; is_formatted && i < count; i++) {
        if (fields[i].type != FIELD_OMITTED) {
            is_formatted = (call->json ? append_member : append_line)(&text, &fields[i]);
        }
    }
    is_formatted = is_formatted && (!call->json || buffer_append_string(&text, "}\n"));
    return print_text(&text, is_formatted, &call->error);
}

dibs_status output_item(invocation *call, const char *key, string_view text) {
    if (call->json) {
        return output_fields(call, &(output_field){key, FIELD_TEXT, .text = text}, 1);
    }
    buffer line = {};
    const bool is_formatted = escape_text(&line, text) && buffer_append_string(&line, "\n");
    return print_text(&line, is_formatted, &call->error);
}

dibs_status output_flush(dibs_error *error) {
    fflush(stdout);
    return check_written(error);
}

void output_diagnostic(const char *format, ...) {
    char message[4 * sizeof(dibs_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    buffer escaped = {};
    const bool is_formatted =
        escape_message(&escaped, string_wrap(message)) && buffer_append(&escaped, "", 1);
    fflush(stdout); /* keeps the order where both streams go to one file */
    fprintf(stderr, "dibs: %s\n", is_formatted ? escaped.data : dibs_status_text(DIBS_NO_MEMORY));
    buffer_free(&escaped);
}

#define ERASE_LINE "\r\033[K"

static const char FILLED[] = "==============================";

static constexpr int BAR_WIDTH = sizeof FILLED - 1;
static constexpr int64_t REDRAW_NS = 100 * NS_PER_MS;

void progress_show(progress_bar *bar, const char *label, uint64_t done, uint64_t total) {
    const int64_t now_ns = clock_get_ns();
    if (now_ns < bar->next_draw_ns) {
        return;
    }
    bar->next_draw_ns = now_ns + REDRAW_NS;
    bar->is_visible = isatty(STDERR_FILENO) != 0;
    if (bar->is_visible && total == 0) {
        fprintf(stderr, ERASE_LINE "%s %s", label, format_count(done).text);
    } else if (bar->is_visible) {
        const double share = (double)size_min(done, total) / (double)total;
        fprintf(stderr, ERASE_LINE "%s [%-*.*s] %3d%%", label, BAR_WIDTH, (int)(share * BAR_WIDTH),
                FILLED, (int)(share * 100));
    }
}

void progress_clear(progress_bar *bar) {
    if (bar->is_visible) {
        fputs(ERASE_LINE, stderr);
    }
    *bar = (progress_bar){};
}
