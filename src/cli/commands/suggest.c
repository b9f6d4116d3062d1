#include "base/string_view.h"
#include "cli/output.h"

static constexpr size_t MAX_SUGGESTION_COUNT = 100;

static uint64_t count = 5;

static dibs_status run_suggest(invocation *call) {
    dibs_text suggestions[MAX_SUGGESTION_COUNT];
    size_t found = 0;
    dibs_status status = dibs_suggest(call->checker, string_wrap(call->operands[0]), suggestions,
                                      count, &found, &call->error);
    for (size_t i = 0; status == DIBS_OK && i < found; i++) {
        status = output_item(call, "name", (dibs_name){suggestions[i].data, suggestions[i].size});
    }
    if (status == DIBS_OK && found == 0) {
        output_diagnostic("found no free name close to '%s'", call->operands[0]);
        call->is_denied = true;
    }
    return status;
}

const cli_command SUGGEST_COMMAND = {
    .name = "suggest",
    .synopsis = "NAME",
    .summary = "Offer free names close to a name",
    .description = "Prints names close to NAME that are valid, unreserved and free. It holds none "
                   "of them. The exit status is 1 if there are none.",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .store = STORE_OPENED,
    .options =
        {
            {"count", "N", "How many (default: 5)", .count = &count, .max = MAX_SUGGESTION_COUNT},
        },
    .examples =
        {
            {"dibs suggest marta --count 3", "Three to choose from"},
        },
    .run = run_suggest,
};
