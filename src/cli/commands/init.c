#include "base/string_view.h"
#include "cli/common.h"
#include "cli/output.h"

static settings_options settings_values;

static dibs_status run_init(invocation *call) {
    const dibs_settings settings = make_settings(call, &settings_values);
    const dibs_status status = dibs_init(call->store, &settings, &call->error);
    return status == DIBS_OK ? output_item(call, "status", string_wrap("created")) : status;
}

const cli_command INIT_COMMAND = {
    .name = "init",
    .summary = "Create an empty store",
    .description = "Creates an empty store, which keeps its settings for life. It never replaces "
                   "a file.",
    .store = STORE_LOCATION_ONLY,
    .options = {SETTINGS_OPTIONS(settings_values)},
    .examples =
        {
            {"dibs init", "Create ./dibs.db"},
            {"dibs init --rule ascii --min-length 3 --cooldown 90d", "With stricter settings"},
        },
    .run = run_init,
};
