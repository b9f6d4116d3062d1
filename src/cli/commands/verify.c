#include "base/error.h"
#include "base/string_view.h"
#include "cli/common.h"
#include "cli/output.h"

static dibs_options options;

static dibs_status run_verify(invocation *call) {
    RETURN_IF_ERROR(open_with_index(call, &options));
    RETURN_IF_ERROR(dibs_verify(call->checker, &call->error));
    return output_item(call, "status", string_wrap("ok"));
}

const cli_command VERIFY_COMMAND = {
    .name = "verify",
    .summary = "Check the store, and the index against it",
    .description = "Reads the whole store, then checks the index against it. Prints ok, or else "
                   "names the damage, with exit status 2.",
    .store = STORE_LOCATION_ONLY,
    .options = {INDEX_OPTIONS(options)},
    .examples =
        {
            {"dibs verify --store backup.db --index none", "Check a backup"},
        },
    .run = run_verify,
};
