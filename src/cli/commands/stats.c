#include "base/error.h"
#include "base/string_view.h"
#include "cli/common.h"
#include "cli/output.h"

static dibs_options options;

static dibs_status show_stats(invocation *call, const dibs_stats *stats) {
    const dibs_settings *const settings = &stats->settings;
    const dibs_set_info *const base = &stats->base;
    const bool indexed = stats->index != DIBS_INDEX_NONE;
    const output_field fields[] = {
        {"store", FIELD_TEXT, .text = string_wrap(stats->store_kind)},
        {"store_size", FIELD_BYTES, .number = stats->store_bytes},
        {"claimed", FIELD_COUNT, .number = stats->claimed},
        {"held", FIELD_COUNT, .number = stats->held},
        {"cooling", FIELD_COUNT, .number = stats->cooling},
        {"rule", FIELD_TEXT, .text = string_wrap(dibs_rule_text(settings->rule))},
        {"min_length", FIELD_COUNT, .number = settings->min_length},
        {"max_length", FIELD_COUNT, .number = settings->max_length},
        {"cooldown", FIELD_DURATION,
         .number = settings->cooldown_ms > 0 ? (uint64_t)settings->cooldown_ms : 0},
        {"index", FIELD_TEXT, .text = string_wrap(dibs_index_text(stats->index))},
        /* The rest describe an index. */
        {"kernel", FIELD_TEXT, .text = string_wrap(indexed ? base->options.kernel : "")},
        {"index_size", FIELD_BYTES, .number = base->memory},
        {"index_names", FIELD_COUNT, .number = base->count},
        {"index_changes", FIELD_COUNT, .number = stats->overlay_count},
        {"index_load", FIELD_SHARE, .share = base->load},
        {"error_rate", FIELD_SHARE, .share = base->error_rate},
    };
    const size_t index_fields = 6;
    return output_fields(call, fields, COUNT_OF(fields) - (indexed ? 0 : index_fields));
}

static dibs_status run_stats(invocation *call) {
    dibs_stats stats;
    RETURN_IF_ERROR(open_with_index(call, &options));
    RETURN_IF_ERROR(dibs_get_stats(call->checker, &stats, &call->error));
    return show_stats(call, &stats);
}

const cli_command STATS_COMMAND = {
    .name = "stats",
    .summary = "Print counts, sizes, settings and the index in use",
    .description = "Prints the store's counts, size and settings, then the index's kind, kernel "
                   "and size. It builds the index if none is saved.",
    .store = STORE_LOCATION_ONLY,
    .options = {INDEX_OPTIONS(options)},
    .examples =
        {
            {"dibs stats", "With the index that auto picks"},
            {"dibs stats --index cuckoo --json", "With another, for a script"},
        },
    .run = run_stats,
};
