#include <dibs/lifecycle.h>

#include "base/error.h"
#include "base/string_view.h"
#include "cli/output.h"

static output_field make_optional_text(const char *key, const dibs_text *text) {
    return (output_field){key, text->size > 0 ? FIELD_TEXT : FIELD_OMITTED,
                          .text = {text->data, text->size}};
}

static output_field make_optional_time(const char *key, int64_t ms) {
    return (output_field){key, ms > 0 ? FIELD_TIME : FIELD_OMITTED, .number = (uint64_t)ms};
}

static dibs_status run_show(invocation *call) {
    static const char *const states[] = {
        [DIBS_STATE_ABSENT] = "absent",
        [DIBS_STATE_CLAIMED] = "claimed",
        [DIBS_STATE_HELD] = "held",
        [DIBS_STATE_COOLING] = "cooling",
    };
    const dibs_name name = string_wrap(call->operands[0]);
    dibs_record record;
    RETURN_IF_ERROR(dibs_show(call->checker, name, &record, &call->error));
    const output_field fields[] = {
        {"name", FIELD_TEXT, .text = name},
        {"state", FIELD_TEXT, .text = string_wrap(states[record.state])},
        make_optional_text("spelling", &record.spelling),
        make_optional_text("owner", &record.owner),
        make_optional_time("since", record.since_ms),
        make_optional_time("held_until", record.held_until_ms),
        make_optional_time("cooling_until", record.cooling_until_ms),
    };
    call->is_denied = record.state == DIBS_STATE_ABSENT;
    return output_fields(call, fields, COUNT_OF(fields));
}

const cli_command SHOW_COMMAND = {
    .name = "show",
    .synopsis = "NAME",
    .summary = "Print a name's record",
    .description = "Prints a name's state (claimed, held, cooling or absent), its stored spelling, "
                   "its owner and its times. The exit status is 1 if it is absent.",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .store = STORE_OPENED,
    .examples =
        {
            {"dibs show MARTA", "Find who has it, under any spelling"},
        },
    .run = run_show,
};
