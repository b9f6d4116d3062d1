#include "cli/common.h"

static const char *owner;

static dibs_status run_rename(invocation *call) {
    return run_write_request(call, (dibs_request){.action = DIBS_RENAME}, owner);
}

const cli_command RENAME_COMMAND = {
    .name = "rename",
    .synopsis = "OLD NEW --owner ID",
    .summary = "Change an owner's name",
    .description =
        "Releases OLD and claims NEW as one step; if that is denied, the owner still has "
        "OLD. Prints renamed, or the denial with the name that caused it.",
    .min_operand_count = 2,
    .max_operand_count = 2,
    .store = STORE_OPENED,
    .options =
        {
            {"owner", "ID", "Whose the name is", .required = true, .text = &owner},
        },
    .examples =
        {
            {"dibs rename marta marta.k --owner 42", "To another name"},
            {"dibs rename marta Marta --owner 42", "To another spelling of the same one"},
        },
    .run = run_rename,
};
