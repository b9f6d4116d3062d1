/* Tables of long options, read from the arguments by getopt_long(). */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "cli/values.h"

static constexpr size_t OPTIONS_MAX = 24;

/* Exactly one of the pointers from `flag` on is set: it says how the value is read, and receives
 * it. An option that is not given leaves its variable alone, so that holds the default. */
typedef struct {
    const char *name;
    const char *placeholder; /* of the value, in the help; nullptr for a flag */
    const char *help;
    bool required;
    const char *needs; /* another option, without which this one would have no effect */

    bool *flag;
    const char **text;
    uint64_t *count;  /* from 1 */
    uint64_t *number; /* from 0, as a seed is */
    uint64_t *bytes;
    double *rate;
    int64_t *duration_ms;
    unsigned *choice; /* a value of an enum whose names `get_choice_name` returns */

    uint64_t max;          /* of a count, a number or a duration; 0 for no limit */
    bool must_be_positive; /* a duration of 0 is rejected */
    /* Of a choice, or of a text that lists choices; for help and completion. */
    choice_name_function get_choice_name;
} cli_option;

/* The first option is --help, and -h stands for it. */
typedef struct {
    cli_option options[OPTIONS_MAX];
    bool given[OPTIONS_MAX];
    size_t count;
} option_table;

typedef enum {
    OPTIONS_BEFORE_OPERANDS,
    OPTIONS_ANYWHERE, /* the operands are moved behind them */
} option_placement;

void options_add(option_table *table, cli_option option);

/* Stores each option's value, and sets `first_operand` to the index of the first operand. */
[[nodiscard]] dibs_status options_parse(option_table *table, option_placement placement, int argc,
                                        char **argv, int *first_operand, dibs_error *error);

bool options_is_given(const option_table *table, const char *name);

/* Fails if an option is missing that is required, or that a given one needs. */
[[nodiscard]] dibs_status options_validate(const option_table *table, dibs_error *error);

#endif
