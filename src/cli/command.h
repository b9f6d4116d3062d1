/* What a command declares, and what it is given. Parsing and --help both follow from the
 * declaration, so a new command is one file in commands/ and one row in main.c. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <dibs/checker.h>

#include "cli/options.h"

static constexpr size_t ANY_NUMBER = SIZE_MAX;

static constexpr size_t COMMAND_OPTIONS_MAX = 18;
static constexpr size_t COMMAND_EXAMPLES_MAX = 6;

/* One run of a command. */
typedef struct {
    char *const *operands;
    size_t operand_count;
    option_table options;
    bool json;
    const char *store;     /* its location */
    dibs_checker *checker; /* once it is open; closed when the command returns */
    bool is_denied;        /* set by the command, for exit status 1 */
    dibs_error error;      /* printed when the command fails, with exit status 2 */
} invocation;

typedef enum {
    STORE_UNUSED = 0,
    STORE_LOCATION_ONLY, /* the command creates or opens it */
    STORE_OPENED,        /* it is opened for the command, with no index */
} store_use;

typedef struct {
    const char *line; /* as typed in a shell */
    const char *purpose;
} command_example;

/* The options and the examples end at the first empty entry. */
typedef struct {
    const char *name;
    const char *synopsis; /* the operands, and the options that must be given */
    const char *summary;  /* a short phrase, for the list of commands */
    const char *description;
    size_t min_operand_count, max_operand_count;
    store_use store;
    cli_option options[COMMAND_OPTIONS_MAX];
    command_example examples[COMMAND_EXAMPLES_MAX];
    dibs_status (*run)(invocation *call);
} cli_command;

#endif
