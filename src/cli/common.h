/* What several commands share: rows of option tables, opening the store, and running a write. */
#ifndef CLI_COMMON_H
#define CLI_COMMON_H

#include <dibs/lifecycle.h>
#include <dibs/list.h>

#include "cli/command.h"

/* A new store's settings, in the types that options have. */
typedef struct {
    dibs_rule rule;
    uint64_t min_length, max_length;
    int64_t cooldown_ms;
} settings_options;

dibs_settings make_settings(const invocation *call, const settings_options *settings_values);

/* Opens the store with the values of INDEX_OPTIONS. Rejects an error rate without a filter. */
[[nodiscard]] dibs_status open_with_index(invocation *call, const dibs_options *options);

/* Completes `request` from the operands and `owner`, which is nullptr for no owner, runs it, and
 * prints the answer. */
[[nodiscard]] dibs_status run_write_request(invocation *call, dibs_request request,
                                            const char *owner);

/* clang-format off */
#define SETTINGS_OPTIONS(settings_values)                                                                    \
    {"rule", "RULE", "When two names are the same (default: unicode)",                             \
     .choice = &(settings_values).rule, .get_choice_name = dibs_rule_text},                                            \
    {"min-length", "N", "The minimum length of a new name (default: 2)",                        \
     .count = &(settings_values).min_length, .max = DIBS_NAME_MAX},                                         \
    {"max-length", "N", "The maximum length of a new name (default: 32)",                         \
     .count = &(settings_values).max_length, .max = DIBS_NAME_MAX},                                         \
    {"cooldown", "TIME", "How long a released name stays taken, or 0 (default: 30d)",              \
     .duration_ms = &(settings_values).cooldown_ms}

/* Of a dibs_list_options. `source` is the option that names the file, or nullptr. */
#define LIST_OPTIONS(list, source)                                                                 \
    {"column", "COLUMN", "The column of names: its name, or a number from 1",                     \
     .needs = (source), .text = &(list).column},                                                   \
    {"encoding", "NAME", "The encoding, such as windows-1252 (default: UTF-8, or what a byte "     \
     "order mark says)", .needs = (source), .text = &(list).encoding},                             \
    {"no-header", .help = "Take the first row as data",                                            \
     .needs = (source), .flag = &(list).no_header},                                                \
    {"plain", .help = "Take each line as one name, whatever it looks like",                        \
     .needs = (source), .flag = &(list).plain}

/* Of a dibs_options. */
#define INDEX_OPTIONS(options)                                                                     \
    {"index", "KIND", "The in-memory index; it changes the speed, never an answer",  \
     .choice = &(options).index, .get_choice_name = dibs_index_text},                                        \
    {"error-rate", "RATE", "The share of free names that a filter passes on to the store",         \
     .rate = &(options).error_rate}
/* clang-format on */

#endif
