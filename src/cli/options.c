#include "cli/options.h"

#include <assert.h>
#include <getopt.h>
#include <string.h>

#include "base/error.h"

/* What getopt_long() returns for the first option of a table: above every short option. */
static constexpr int FIRST_CODE = 256;

void options_add(option_table *table, cli_option option) {
    assert(table->count < OPTIONS_MAX);
    table->options[table->count++] = option;
}

static dibs_status store_duration(const cli_option *option, const char *text, uint64_t max,
                                  dibs_error *error) {
    RETURN_IF_ERROR(parse_duration(text, option->duration_ms, error));
    if (option->must_be_positive && *option->duration_ms == 0) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "it must be longer than 0");
    }
    if ((uint64_t)*option->duration_ms > max) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%s is longer than %s", text,
                    format_duration((int64_t)max).text);
    }
    return DIBS_OK;
}

static dibs_status store_value(const cli_option *option, const char *text, dibs_error *error) {
    const uint64_t max = option->max == 0 ? UINT64_MAX : option->max;
    if (option->flag != nullptr) {
        *option->flag = true;
        return DIBS_OK;
    }
    if (text[0] == '\0') {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the value is empty");
    }
    if (option->count != nullptr) {
        return parse_count(text, 1, max, option->count, error);
    }
    if (option->bytes != nullptr) {
        return parse_bytes(text, option->bytes, error);
    }
    if (option->number != nullptr) {
        return parse_count(text, 0, max, option->number, error);
    }
    if (option->rate != nullptr) {
        return parse_rate(text, option->rate, error);
    }
    if (option->duration_ms != nullptr) {
        return store_duration(option, text, max, error);
    }
    if (option->choice != nullptr) {
        return parse_choice(text, option->get_choice_name, option->choice, error);
    }
    *option->text = text;
    return DIBS_OK;
}

static dibs_status apply_option(option_table *table, size_t index, dibs_error *error) {
    const cli_option *const option = &table->options[index];
    /* Letting the last one win would silently skip a --file, or write to another --store. */
    if (table->given[index] && option->flag == nullptr) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "--%s is given twice", option->name);
    }
    table->given[index] = true;
    const dibs_status status = store_value(option, optarg, error);
    if (status != DIBS_OK) {
        error_add_prefix(error, "--%s", option->name);
    }
    return status;
}

static dibs_status describe_bad_option(const option_table *table, const char *argument,
                                       dibs_error *error) {
    if (optopt >= FIRST_CODE) {
        const cli_option *const option = &table->options[optopt - FIRST_CODE];
        return FAIL(error, DIBS_BAD_ARGUMENT, "--%s %s value", option->name,
                    option->flag != nullptr ? "takes no" : "needs a");
    }
    if (optopt != 0) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "unknown option -%c; put -- before a name that begins with a hyphen", optopt);
    }
    return FAIL(error, DIBS_BAD_ARGUMENT, "unknown option %s", argument);
}

dibs_status options_parse(option_table *table, option_placement placement, int argc, char **argv,
                          int *first_operand, dibs_error *error) {
    struct option long_options[OPTIONS_MAX + 1] = {};
    for (size_t i = 0; i < table->count; i++) {
        long_options[i].name = table->options[i].name;
        long_options[i].has_arg =
            table->options[i].flag != nullptr ? no_argument : required_argument;
        long_options[i].val = FIRST_CODE + (int)i;
    }
    const char *const mode = placement == OPTIONS_BEFORE_OPERANDS ? "+h" : "h";
    opterr = 0;
    optind = 0; /* resets getopt_long() */
    dibs_status status = DIBS_OK;
    while (status == DIBS_OK) {
        const int code = getopt_long(argc, argv, mode, long_options, nullptr);
        if (code == -1) {
            break;
        }
        status = code == '?'
                     ? describe_bad_option(table, argv[optind - 1], error)
                     : apply_option(table, code == 'h' ? 0 : (size_t)code - FIRST_CODE, error);
    }
    *first_operand = optind;
    return status;
}

bool options_is_given(const option_table *table, const char *name) {
    for (size_t i = 0; i < table->count; i++) {
        if (strcmp(table->options[i].name, name) == 0) {
            return table->given[i];
        }
    }
    return false;
}

dibs_status options_validate(const option_table *table, dibs_error *error) {
    for (size_t i = 0; i < table->count; i++) {
        const cli_option *const option = &table->options[i];
        if (option->required && !table->given[i]) {
            return FAIL(error, DIBS_BAD_ARGUMENT, "--%s %s is needed", option->name,
                        option->placeholder);
        }
        if (table->given[i] && option->needs != nullptr &&
            !options_is_given(table, option->needs)) {
            return FAIL(error, DIBS_BAD_ARGUMENT, "--%s has no effect without --%s", option->name,
                        option->needs);
        }
    }
    return DIBS_OK;
}
