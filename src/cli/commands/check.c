#include <unistd.h>

#include "base/error.h"
#include "base/string_view.h"
#include "checker/check_file.h"
#include "cli/common.h"
#include "cli/output.h"

static const char *path;
static dibs_list_options list_options;
static dibs_options options;

static dibs_status check_operands(invocation *call) {
    if (!options_is_given(&call->options, "index")) {
        options.index = DIBS_INDEX_NONE;
    }
    dibs_status status = open_with_index(call, &options);
    for (size_t i = 0; status == DIBS_OK && i < call->operand_count; i++) {
        const dibs_name name = string_wrap(call->operands[i]);
        dibs_answer answer;
        status = dibs_check(call->checker, name, &answer, &call->error);
        if (status == DIBS_OK) {
            status = output_result(call, name, answer);
        }
    }
    return status;
}

/* The list is opened first, so that a mistyped path does not wait for an index to be built. */
static dibs_status check_list(invocation *call) {
    list_reader *list = nullptr;
    dibs_status status = list_open_live(&list, path, &list_options, &call->error);
    if (status == DIBS_OK) {
        status = open_with_index(call, &options);
    }
    if (status == DIBS_OK) {
        bool all_free = false;
        status = check_file(call->checker, list, call->json ? RESULTS_JSON : RESULTS_TEXT,
                            STDOUT_FILENO, &all_free, &call->error);
        call->is_denied = !all_free;
    }
    list_close(list);
    return status;
}

static dibs_status run_check(invocation *call) {
    if ((path != nullptr) == (call->operand_count > 0)) {
        return FAIL(&call->error, DIBS_BAD_ARGUMENT, "check needs either NAME... or --file FILE");
    }
    return path != nullptr ? check_list(call) : check_operands(call);
}

const cli_command CHECK_COMMAND = {
    .name = "check",
    .synopsis = "NAME... | --file FILE",
    .summary = "Say whether names are free",
    .description =
        "Prints taken, invalid, reserved or free for each name, in order. The exit status is 0 "
        "only if all are free. Unless --index is given, names on the command line go straight to "
        "the store, and a file goes through the auto index.",
    .max_operand_count = ANY_NUMBER,
    .store = STORE_LOCATION_ONLY,
    .options =
        {
            {"file", "FILE", "Check the names in a file, or - for standard input", .text = &path},
            LIST_OPTIONS(list_options, "file"),
            INDEX_OPTIONS(options),
        },
    .examples =
        {
            {"dibs check marta Bob", "Two names"},
            {"dibs check -- \"$name\"",
             "A name that someone else typed, which may begin with a hyphen"},
            {"dibs check --file names.txt --index bloom --error-rate 0.1%",
             "A list, through a filter"},
        },
    .run = run_check,
};
