#include "cli/common.h"

static const char *owner;
static dibs_request request = {.action = DIBS_HOLD};

static dibs_status run_hold(invocation *call) {
    return run_write_request(call, request, owner);
}

const cli_command HOLD_COMMAND = {
    .name = "hold",
    .synopsis = "NAME --owner ID",
    .summary = "Keep a name while someone signs up",
    .description = "Keeps a name for an owner, whose claim confirms it and whose next hold extends "
                   "it. Others find it taken until it expires. Prints held, or what claim would.",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .store = STORE_OPENED,
    .options =
        {
            {"owner", "ID", "For whom it is kept", .required = true, .text = &owner},
            {"for", "TIME", "How long (default: 10m)", .duration_ms = &request.hold_ms,
             .must_be_positive = true},
        },
    .examples =
        {
            {"dibs hold marta --owner 42 --for 1h", "Until the confirmation mail is answered"},
        },
    .run = run_hold,
};
