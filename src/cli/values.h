/* Counts, rates, durations and choices, in human-readable form. Each parser returns
 * DIBS_BAD_ARGUMENT for invalid text, and then leaves its result unchanged. */
#ifndef CLI_VALUES_H
#define CLI_VALUES_H

#include <dibs/common.h>

/* Returns the name of each value of an enum, from 0 on; nullptr past the last. */
typedef const char *(*choice_name_function)(unsigned value);

typedef struct {
    char text[256];
} value_text;

/* 1000000, 1,000,000, 1_000_000, 1e6, 2.5M; the suffixes are k, M, and G or B. */
[[nodiscard]] dibs_status parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count,
                                      dibs_error *error);

/* 4096, 512M or 1.5GiB, in powers of 1024; 2GB, in powers of 1000. From 1 byte to 1024 TiB. */
[[nodiscard]] dibs_status parse_bytes(const char *text, uint64_t *bytes, dibs_error *error);

/* 0.01, 1e-2 or 1%: above 0 and below 1. */
[[nodiscard]] dibs_status parse_rate(const char *text, double *rate, dibs_error *error);

/* 100ms, 1.5s, 10m, 12h, 30d, 2w or 0: at most a hundred years. */
[[nodiscard]] dibs_status parse_duration(const char *text, int64_t *ms, dibs_error *error);

[[nodiscard]] dibs_status parse_choice(const char *text, choice_name_function get_choice_name,
                                       unsigned *choice, dibs_error *error);

/* 1,234,567 */
value_text format_count(uint64_t count);

/* 1.2 MiB */
value_text format_bytes(uint64_t bytes);

/* 30d: in the largest unit that divides it, up to days. */
value_text format_duration(int64_t ms);

/* first, second or third */
value_text format_choices(choice_name_function get_choice_name);

#endif
