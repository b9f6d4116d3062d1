#include "cli/values.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* A suffix, and what it multiplies by. A table of them ends at a nullptr suffix. */
typedef struct {
    const char *suffix;
    int64_t factor;
} unit;

static constexpr int64_t SECOND_MS = 1000;
static constexpr int64_t MINUTE_MS = 60 * SECOND_MS;
static constexpr int64_t HOUR_MS = 60 * MINUTE_MS;
static constexpr int64_t DAY_MS = 24 * HOUR_MS;
static constexpr int64_t WEEK_MS = 7 * DAY_MS;
static constexpr size_t MAX_DURATION_DAYS = 36525;

static const unit COUNT_UNITS[] = {
    {"", 1},           {"k", 1000},       {"K", 1000},       {"m", 1000000},    {"M", 1000000},
    {"g", 1000000000}, {"G", 1000000000}, {"b", 1000000000}, {"B", 1000000000}, {},
};
static const unit BYTE_UNITS[] = {
    {"", 1},
    {"B", 1},
    {"k", 1L << 10},
    {"K", 1L << 10},
    {"KiB", 1L << 10},
    {"kB", 1000},
    {"KB", 1000},
    {"m", 1L << 20},
    {"M", 1L << 20},
    {"MiB", 1L << 20},
    {"MB", 1000000},
    {"g", 1L << 30},
    {"G", 1L << 30},
    {"GiB", 1L << 30},
    {"GB", 1000000000},
    {"T", 1L << 40},
    {"TiB", 1L << 40},
    {"TB", 1000000000000},
    {},
};
static const unit PERCENT_UNITS[] = {{"", 100}, {"%", 1}, {}};
static const unit TIME_UNITS[] = {
    {"d", DAY_MS},
    {"h", HOUR_MS},
    {"m", MINUTE_MS},
    {"s", SECOND_MS},
    {"ms", 1},
    {"w", WEEK_MS},
    {},
};

/* Reads a decimal number and its unit. A long double holds every 64-bit integer exactly. */
static bool parse_quantity(const char *text, const unit *units, long double *quantity) {
    const size_t decimal_size = strspn(text, "0123456789.eE+-"); /* not "nan", "inf" or hex */
    char *end = nullptr;
    const long double number = strtold(text, &end);
    if (decimal_size == 0 || end != text + decimal_size) {
        return false;
    }
    for (; units->suffix != nullptr; units++) {
        if (strcmp(end, units->suffix) == 0) {
            *quantity = number * (long double)units->factor;
            return true;
        }
    }
    return false;
}

/* Drops the separators between thousands. Any other stays, so that 1,5M is not taken for 15M. */
static value_text remove_digit_separators(const char *text) {
    value_text plain = {};
    size_t size = 0;
    for (const char *cursor = text; *cursor != '\0'; cursor++) {
        const bool is_separator = (*cursor == ',' || *cursor == '_') && cursor > text &&
                                  isdigit((unsigned char)cursor[-1]) &&
                                  strspn(cursor + 1, "0123456789") == 3;
        if (!is_separator) {
            plain.text[size++] = *cursor;
        }
    }
    return plain;
}

/* 1.1 has no exact binary form, so 1.1k is an integer only to within rounding. */
static bool is_integer(long double quantity) {
    return fabsl(quantity - roundl(quantity)) <= quantity * 1e-17L;
}

dibs_status parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count,
                        dibs_error *error) {
    long double quantity = 0;
    if (strlen(text) >= sizeof(value_text) ||
        !parse_quantity(remove_digit_separators(text).text, COUNT_UNITS, &quantity)) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "'%s' is not a number, such as 25, 1,000,000, 10M or 1e9", text);
    }
    if (quantity < (long double)min || quantity > (long double)max) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%s is not between %" PRIu64 " and %s", text, min,
                    format_count(max).text);
    }
    if (!is_integer(quantity)) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%s is not a whole number", text);
    }
    *count = (uint64_t)roundl(quantity);
    return DIBS_OK;
}

dibs_status parse_bytes(const char *text, uint64_t *bytes, dibs_error *error) {
    long double quantity = 0;
    if (!parse_quantity(text, BYTE_UNITS, &quantity)) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "'%s' is not a size, such as 512M, 4GiB or 2GB",
                    text);
    }
    if (quantity < 1 || quantity > 0x1p50L) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%s is not between 1 byte and 1024 TiB", text);
    }
    *bytes = (uint64_t)roundl(quantity);
    return DIBS_OK;
}

dibs_status parse_rate(const char *text, double *rate, dibs_error *error) {
    long double percent = 0;
    if (!parse_quantity(text, PERCENT_UNITS, &percent)) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "'%s' is not a rate, such as 0.01 or 1%%", text);
    }
    const double share = (double)(percent / 100);
    if (share <= 0 || share >= 1) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%s is not above 0 and below 1, as 0.01 and 1%% are",
                    text);
    }
    *rate = share;
    return DIBS_OK;
}

dibs_status parse_duration(const char *text, int64_t *ms, dibs_error *error) {
    long double quantity = 0;
    if (strcmp(text, "0") != 0 && !parse_quantity(text, TIME_UNITS, &quantity)) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "'%s' is not a duration, such as 100ms, 30s, 10m, 12h, 30d or 0", text);
    }
    if (quantity < 0 || quantity > (long double)MAX_DURATION_DAYS * DAY_MS) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%s is not between 0 and a hundred years", text);
    }
    if (!is_integer(quantity)) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "%s is not a whole number of milliseconds", text);
    }
    *ms = llroundl(quantity);
    return DIBS_OK;
}

dibs_status parse_choice(const char *text, choice_name_function get_choice_name, unsigned *choice,
                         dibs_error *error) {
    for (unsigned value = 0; get_choice_name(value) != nullptr; value++) {
        if (strcmp(text, get_choice_name(value)) == 0) {
            *choice = value;
            return DIBS_OK;
        }
    }
    return FAIL(error, DIBS_BAD_ARGUMENT, "'%s' is not %s", text,
                format_choices(get_choice_name).text);
}

value_text format_count(uint64_t count) {
    char digits[24];
    const int digit_count = snprintf(digits, sizeof digits, "%" PRIu64, count);
    value_text grouped = {};
    for (int i = 0, size = 0; i < digit_count; i++) {
        if (i > 0 && (digit_count - i) % 3 == 0) {
            grouped.text[size++] = ',';
        }
        grouped.text[size++] = digits[i];
    }
    return grouped;
}

value_text format_bytes(uint64_t bytes) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)bytes;
    size_t power = 0;
    for (; size >= 1024 && power + 1 < COUNT_OF(names); power++) {
        size /= 1024;
    }
    value_text formatted;
    snprintf(formatted.text, sizeof formatted.text, "%.*f %s", power > 0, size, names[power]);
    return formatted;
}

value_text format_duration(int64_t ms) {
    const unit *largest = TIME_UNITS;
    while (ms % largest->factor != 0) {
        largest++;
    }
    value_text formatted;
    snprintf(formatted.text, sizeof formatted.text, "%" PRId64 "%s", ms / largest->factor,
             ms == 0 ? "" : largest->suffix);
    return formatted;
}

value_text format_choices(choice_name_function get_choice_name) {
    value_text list = {};
    for (unsigned value = 0; get_choice_name(value) != nullptr; value++) {
        const char *const separator = get_choice_name(value + 1) == nullptr ? " or " : ", ";
        const size_t size = strlen(list.text);
        snprintf(list.text + size, sizeof list.text - size, "%s%s", value == 0 ? "" : separator,
                 get_choice_name(value));
    }
    return list;
}
