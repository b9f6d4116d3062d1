/* --help, the man page and the shell completions, all printed from the commands' declarations.
 * Each list of commands ends at nullptr. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "cli/command.h"

void help_print_overview(const cli_command *const *commands, const option_table *options);
void help_print_command(const cli_command *command, const option_table *options);

/* What `dibs --generate NAME` prints. */
typedef struct {
    const char *name;
    /* `options` are those that may come before a command. */
    void (*begin)(const cli_command *const *commands, const option_table *options);
    void (*add_command)(const cli_command *command, const option_table *options);
    void (*end)(void);
} document;

extern const document MAN_PAGE, BASH_COMPLETION, ZSH_COMPLETION;

#endif
