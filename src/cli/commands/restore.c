#include <dibs/lifecycle.h>

#include "base/error.h"
#include "base/string_view.h"
#include "cli/output.h"

static dibs_restore_options options;

static dibs_status run_restore(invocation *call) {
    dibs_restore_report report;
    RETURN_IF_ERROR(dibs_restore(call->store, call->operands[0], &options, &report, &call->error));
    const dibs_name replaced_path = string_wrap(report.replaced_path);
    const output_field fields[] = {
        {"status", FIELD_TEXT, .text = string_wrap("restored")},
        {"replaced", replaced_path.size > 0 ? FIELD_TEXT : FIELD_OMITTED, .text = replaced_path},
    };
    return output_fields(call, fields, COUNT_OF(fields));
}

const cli_command RESTORE_COMMAND = {
    .name = "restore",
    .synopsis = "FILE",
    .summary = "Replace the store with a backup",
    .description = "Validates a file that backup wrote, then replaces the embedded store with it. "
                   "Servers can keep running. What was replaced is kept beside the store, in the "
                   "file whose path is printed.",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .store = STORE_LOCATION_ONLY,
    .options =
        {
            {"force", .help = "Also replace a different store, or a file that is not a store",
             .flag = &options.force},
        },
    .examples =
        {
            {"dibs restore \"dibs-$(date +%F).db\"", "Go back to today's backup"},
        },
    .run = run_restore,
};
