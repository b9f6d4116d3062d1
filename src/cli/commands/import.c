#include <dibs/transfer.h>

#include <inttypes.h>

#include "base/error.h"
#include "cli/common.h"
#include "cli/output.h"

static settings_options settings_values;
static dibs_import_options options;

static void show_progress(const dibs_import_progress *progress, void *bar) {
    static const char *const labels[] = {
        [DIBS_IMPORT_READING] = "Reading",
        [DIBS_IMPORT_COMPARING] = "Comparing",
        [DIBS_IMPORT_WRITING] = "Writing",
    };
    progress_show(bar, labels[progress->phase], progress->done, progress->total);
}

static dibs_error describe_claimant(const dibs_claimant *claimant) {
    static const char *const relations[] = {
        [DIBS_STATE_ABSENT] = "of",
        [DIBS_STATE_CLAIMED] = "of",
        [DIBS_STATE_HELD] = "held for",
        [DIBS_STATE_COOLING] = "cooling down for",
    };
    const bool has_owner = claimant->owner.size > 0;
    dibs_error text;
    error_format(&text, "'%.*s' %s %s%.*s", (int)claimant->spelling.size, claimant->spelling.data,
                 relations[claimant->state], has_owner ? "owner " : "nobody",
                 (int)claimant->owner.size, has_owner ? claimant->owner.data : "");
    if (claimant->file != nullptr) {
        error_add_prefix(&text, "%s:%" PRIu64, claimant->file, claimant->line);
    } else {
        error_add_prefix(&text, "the store");
    }
    return text;
}

static void show_conflict(const dibs_conflict *conflict, void *bar) {
    progress_clear(bar);
    output_diagnostic("%s conflicts with %s%s", describe_claimant(&conflict->dropped).message,
                      describe_claimant(&conflict->kept).message,
                      conflict->late ? ", claimed during the import" : "");
}

static dibs_status show_report(invocation *call, const dibs_import_report *report) {
    const output_field fields[] = {
        {"dry_run", options.dry_run || call->json ? FIELD_FLAG : FIELD_OMITTED,
         .number = options.dry_run},
        {"new_store", FIELD_FLAG, .number = report->created},
        {"read", FIELD_COUNT, .number = report->names},
        {"imported", FIELD_COUNT, .number = report->imported},
        {"merged", FIELD_COUNT, .number = report->merged},
        {"present", FIELD_NONZERO_COUNT, .number = report->present},
        {"expired", FIELD_NONZERO_COUNT, .number = report->expired},
        {"conflicts", FIELD_NONZERO_COUNT, .number = report->conflicts},
        {"late", FIELD_NONZERO_COUNT, .number = report->late},
        {"skipped", FIELD_NONZERO_COUNT, .number = report->skipped},
        {"patterns", FIELD_NONZERO_COUNT, .number = report->patterns},
    };
    if (report->skipped > 0) {
        output_diagnostic("first skipped: %s", report->first_skipped.message);
    }
    return output_fields(call, fields, COUNT_OF(fields));
}

static dibs_status run_import(invocation *call) {
    progress_bar bar = {};
    dibs_import_options request = options;
    request.settings = make_settings(call, &settings_values);
    request.rule_given = options_is_given(&call->options, "rule");
    request.on_progress = show_progress;
    request.on_conflict = show_conflict;
    request.context = &bar;

    dibs_import_report report;
    const dibs_status status = dibs_import(call->store, (const char *const *)call->operands,
                                           call->operand_count, &request, &report, &call->error);
    progress_clear(&bar);
    if (status != DIBS_OK) {
        return status;
    }
    call->is_denied = report.late > 0;
    return show_report(call, &report);
}

const cli_command IMPORT_COMMAND = {
    .name = "import",
    .synopsis = "FILE...",
    .summary = "Add the names in files, creating the store if there is none",
    .description =
        "Adds existing users' names, even those that a new claimant would be denied. A file holds "
        "a name a line, CSV, TSV, JSON Lines or an export, and may be compressed by gzip or zstd; "
        "- is standard input. Nothing is written until all input has been validated, no record is "
        "overwritten, and an interrupted import can be run again.",
    .min_operand_count = 1,
    .max_operand_count = ANY_NUMBER,
    .store = STORE_LOCATION_ONLY,
    .options =
        {
            LIST_OPTIONS(options.list, nullptr),
            {"owner-column", "COLUMN", "The column of owners", .text = &options.list.owner_column},
            {"skip-bad", .help = "Count the lines that cannot be names, and go on",
             .flag = &options.skip_bad},
            {"keep-first", .help = "Where two owners share a name, keep the first",
             .flag = &options.keep_first},
            {"dry-run", .help = "Report what would happen, and write nothing",
             .flag = &options.dry_run},
            SETTINGS_OPTIONS(settings_values),
        },
    .examples =
        {
            {"dibs import users.txt", "A name a line"},
            {"dibs import users.csv.gz --column login --owner-column id", "A table, with owners"},
            {"dibs gen --count 1M | dibs import -", "From a pipe"},
        },
    .run = run_import,
};
