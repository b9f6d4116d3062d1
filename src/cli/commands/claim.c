#include "cli/common.h"

static const char *owner;
static dibs_request request = {.action = DIBS_CLAIM};

static dibs_status run_claim(invocation *call) {
    return run_write_request(call, request, owner);
}

const cli_command CLAIM_COMMAND = {
    .name = "claim",
    .synopsis = "NAME",
    .summary = "Take a free name",
    .description = "Grants a name to exactly one claimant, durably. Prints claimed, or else taken, "
                   "invalid or reserved. A claim with an owner is safe to repeat, and confirms "
                   "that owner's hold.",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .store = STORE_OPENED,
    .options =
        {
            {"owner", "ID", "Whose the name will be", .text = &owner},
            {"force", .help = "Claim it even if it is reserved", .flag = &request.force},
        },
    .examples =
        {
            {"dibs claim marta --owner 42", "For user 42"},
            {"dibs claim support --owner 1 --force", "A reserved name, for the staff"},
        },
    .run = run_claim,
};
