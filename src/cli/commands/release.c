#include "base/error.h"
#include "cli/common.h"

static const char *owner;
static dibs_request request = {.action = DIBS_RELEASE};

static dibs_status run_release(invocation *call) {
    if ((owner != nullptr) == request.force) {
        return FAIL(&call->error, DIBS_BAD_ARGUMENT, "release needs either --owner ID or --force");
    }
    return run_write_request(call, request, owner);
}

const cli_command RELEASE_COMMAND = {
    .name = "release",
    .synopsis = "NAME --owner ID | --force",
    .summary = "Give a name up",
    .description = "Ends a claim or a hold. A claimed name then cools down: for that time it is "
                   "taken to all but its last owner. Prints released or not_owner.",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .store = STORE_OPENED,
    .options =
        {
            {"owner", "ID", "Whose the name is", .text = &owner},
            {"force", .help = "Release it whoever owns it", .flag = &request.force},
            {"now", .help = "Free it at once, ending any cool-down", .flag = &request.at_once},
        },
    .examples =
        {
            {"dibs release marta --owner 42", "As its owner"},
            {"dibs release spammer --force", "As the operator"},
            {"dibs release marta --force --now", "So that another can claim it"},
        },
    .run = run_release,
};
