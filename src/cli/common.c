#include "cli/common.h"

#include "base/error.h"
#include "cli/output.h"

dibs_settings make_settings(const invocation *call, const settings_options *settings_values) {
    const bool has_no_cooldown =
        settings_values->cooldown_ms == 0 && options_is_given(&call->options, "cooldown");
    return (dibs_settings){
        .rule = settings_values->rule,
        .min_length = (unsigned)settings_values->min_length,
        .max_length = (unsigned)settings_values->max_length,
        .cooldown_ms = has_no_cooldown ? DIBS_NO_COOLDOWN : settings_values->cooldown_ms,
    };
}

static bool may_be_filter(const dibs_options *options) {
    return options->index == DIBS_INDEX_AUTO ||
           (options->index != DIBS_INDEX_NONE &&
            !dibs_set_kind_is_exact((dibs_set_kind)(options->index - DIBS_INDEX_NONE)));
}

dibs_status open_with_index(invocation *call, const dibs_options *options) {
    if (options->error_rate > 0 && !may_be_filter(options)) {
        return FAIL(&call->error, DIBS_BAD_ARGUMENT,
                    "--error-rate has no effect, since the index is %s; give a filter with --index",
                    dibs_index_text(options->index));
    }
    return dibs_open(&call->checker, call->store, options, &call->error);
}

dibs_status run_write_request(invocation *call, dibs_request request, const char *owner) {
    const bool is_rename = request.action == DIBS_RENAME;
    request.name = string_wrap(call->operands[0]);
    request.new_name = is_rename ? string_wrap(call->operands[1]) : (dibs_name){};
    request.owner = owner != nullptr ? string_wrap(owner) : DIBS_NOBODY;

    dibs_answer answer;
    RETURN_IF_ERROR(dibs_write_many(call->checker, &request, 1, &answer, &call->error));
    const bool is_about_new_name = is_rename && answer.verdict != DIBS_NOT_OWNER;
    return output_result(call, is_about_new_name ? request.new_name : request.name, answer);
}
