#include <dibs/lifecycle.h>

#include "cli/command.h"

static dibs_status run_backup(invocation *call) {
    return dibs_backup(call->checker, call->operands[0], &call->error);
}

const cli_command BACKUP_COMMAND = {
    .name = "backup",
    .synopsis = "FILE",
    .summary = "Copy a live store to a new file",
    .description = "Copies an embedded store as of one moment, while claims go on. The copy is a "
                   "store itself. It appears only when complete, and never replaces a file.",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .store = STORE_OPENED,
    .examples =
        {
            {"dibs backup \"dibs-$(date +%F).db\"", "A copy for today"},
        },
    .run = run_backup,
};
