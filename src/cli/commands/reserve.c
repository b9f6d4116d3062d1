#include <dibs/lifecycle.h>

#include <stdlib.h>

#include "base/error.h"
#include "base/string_view.h"
#include "cli/output.h"

static bool list;
static const char *removed_pattern;

typedef struct {
    invocation *call;
    dibs_status status;
} pattern_printer;

static bool print_pattern(dibs_name pattern, void *context) {
    pattern_printer *const state = context;
    state->status = output_item(state->call, "pattern", pattern);
    return state->status == DIBS_OK;
}

static dibs_status list_patterns(invocation *call) {
    pattern_printer state = {call, DIBS_OK};
    const dibs_status status =
        dibs_each_reserved(call->checker, print_pattern, &state, &call->error);
    return status == DIBS_OK ? state.status : status;
}

static dibs_status add_patterns(invocation *call) {
    dibs_name *const patterns = calloc(call->operand_count, sizeof *patterns);
    if (patterns == nullptr) {
        return FAIL_NO_MEMORY(&call->error);
    }
    for (size_t i = 0; i < call->operand_count; i++) {
        patterns[i] = string_wrap(call->operands[i]);
    }
    const dibs_status status =
        dibs_reserve(call->checker, patterns, call->operand_count, &call->error);
    free(patterns);
    return status;
}

static dibs_status run_reserve(invocation *call) {
    if ((call->operand_count > 0) + list + (removed_pattern != nullptr) != 1) {
        return FAIL(&call->error, DIBS_BAD_ARGUMENT,
                    "reserve needs one of PATTERN..., --list and --remove PATTERN");
    }
    if (removed_pattern != nullptr) {
        return dibs_unreserve(call->checker, string_wrap(removed_pattern), &call->error);
    }
    return list ? list_patterns(call) : add_patterns(call);
}

const cli_command RESERVE_COMMAND = {
    .name = "reserve",
    .synopsis = "PATTERN... | --list | --remove PATTERN",
    .summary = "Keep names from being claimed",
    .description = "Reserves names, and patterns in which * stands for any text. Near spellings "
                   "match too, as Adm1n does admin. Names that are taken already stay with their "
                   "owners.",
    .max_operand_count = ANY_NUMBER,
    .store = STORE_OPENED,
    .options =
        {
            {"list", .help = "Print what is reserved, the built-in names included", .flag = &list},
            {"remove", "PATTERN", "End a reservation, built in or not", .text = &removed_pattern},
        },
    .examples =
        {
            {"dibs reserve ceo 'acme*'", "A name, and all that begin with acme"},
            {"xargs -d '\\n' dibs reserve -- < brands.txt", "Those of a file, one a line"},
            {"dibs reserve --remove blog", "Open a built-in one to claims"},
        },
    .run = run_reserve,
};
