#include <dibs/transfer.h>

#include <unistd.h>

#include "cli/command.h"

static dibs_status run_export(invocation *call) {
    return dibs_export(call->checker, STDOUT_FILENO, &call->error);
}

const cli_command EXPORT_COMMAND = {
    .name = "export",
    .summary = "Print the whole store as JSON Lines",
    .description =
        "Prints the store as of one moment, as JSON Lines from which import restores "
        "it: settings, reserved patterns, spellings, owners, holds and cool-downs. "
        "On MongoDB, an export that outlasts the server's snapshot goes on from a later moment.",
    .store = STORE_OPENED,
    .examples =
        {
            {"dibs export | gzip > names.jsonl.gz", "Save it"},
            {"dibs export | dibs import - --store new.db", "Move it to another store"},
        },
    .run = run_export,
};
