#include <stdio.h>

#include "base/string_view.h"
#include "benchmark/plan.h"
#include "cli/output.h"

static constexpr uint64_t MAX_NAME_COUNT = 1'000'000'000'000;

static plan_request request;
static uint64_t name_size;

static dibs_status print_as_json(invocation *call, const sizing_plan *sizing, const plan_row *row) {
    const dibs_set_options *options = &row->info.options;
    const bool is_rejected = row->error.message[0] != '\0';
    const bool is_bloom = row->target == TARGET_BLOOM;
    const bool is_cuckoo = row->target == TARGET_CUCKOO;
    const output_field fields[] = {
        {"structure", FIELD_TEXT, .text = string_wrap(target_get_name(row->target))},
        {"count", FIELD_COUNT, .number = sizing->request.count},
        {"chosen", FIELD_FLAG, .number = sizing->choice == row->target},
        {"fits", FIELD_FLAG, .number = row->fits},
        {"refused", is_rejected ? FIELD_TEXT : FIELD_OMITTED,
         .text = string_wrap(row->error.message)},
        /* The rest describe a set that can be made. */
        {"layout", is_bloom ? FIELD_TEXT : FIELD_OMITTED,
         .text = string_wrap(bloom_layout_get_name(options->bloom_layout))},
        {"bloom_bits", is_bloom ? FIELD_COUNT : FIELD_OMITTED, .number = options->bloom_bits},
        {"bloom_hashes", is_bloom ? FIELD_COUNT : FIELD_OMITTED, .number = options->bloom_hashes},
        {"fingerprint_bits", is_cuckoo ? FIELD_COUNT : FIELD_OMITTED,
         .number = options->cuckoo_fingerprint_bits},
        {"bucket_size", is_cuckoo ? FIELD_COUNT : FIELD_OMITTED,
         .number = options->cuckoo_bucket_size},
        {"memory", FIELD_BYTES, .number = row->info.memory},
        {"bits_per_name", FIELD_SHARE, .share = row->bits_per_name},
        {"floor_bits", target_is_approximate(row->target) ? FIELD_SHARE : FIELD_OMITTED,
         .share = row->min_bits_per_name},
        {"error_rate", FIELD_SHARE, .share = row->info.error_rate},
        {"lookups_saved", FIELD_SHARE, .share = row->saved_fraction},
    };
    const size_t leading_field_count = 5;
    return output_fields(call, fields, is_rejected ? leading_field_count : COUNT_OF(fields));
}

static void print_row(const plan_row *row) {
    const dibs_set_options *options = &row->info.options;
    printf("%-9s ", target_get_name(row->target));
    if (row->error.message[0] != '\0') {
        printf("cannot be made: %s\n", row->error.message);
        return;
    }
    printf("%10s %4s %10.1f ", format_bytes(row->info.memory).text, row->fits ? "yes" : "no",
           row->bits_per_name);
    if (!target_is_approximate(row->target)) {
        printf("%6s %11s %14s\n", "-", "exact", "all");
        return;
    }
    printf("%6.1f %10.3g%% %13.6g%%  ", row->min_bits_per_name, 100 * row->info.error_rate,
           100 * row->saved_fraction);
    if (row->target == TARGET_BLOOM) {
        printf("m=%s k=%u, %s", format_count(options->bloom_bits).text, options->bloom_hashes,
               bloom_layout_get_name(options->bloom_layout));
    } else if (row->target == TARGET_CUCKOO) {
        printf("f=%u b=%u, %.0f%% full", options->cuckoo_fingerprint_bits,
               options->cuckoo_bucket_size, 100 * row->info.load);
    }
    putchar('\n');
}

static void print_table(const sizing_plan *sizing) {
    printf("%s names of %.1f bytes, with %s for the index\n\n"
           "structure     memory fits  bits/name  floor  error rate  lookups saved  parameters\n",
           format_count(sizing->request.count).text, sizing->request.mean_name_size,
           format_bytes(sizing->request.budget).text);
    for (size_t i = 0; i < PLAN_ROW_COUNT; i++) {
        print_row(&sizing->rows[i]);
    }
    printf(
        "\nfloor: log2(1/p), the fewest bits a name for any filter of error rate p.\n"
        "lookups saved: checks of free names that never reach the store. An exact set saves\n"
        "those of taken names too.\n"
        "sorted: for names like those of dibs gen. Others can take a third as much, or 40%% more."
        "\n\nChoose %s: %s.\n",
        target_get_name(sizing->choice), sizing->reason);
    if (sizing->choice != TARGET_HASH && sizing->rows[TARGET_SORTED].fits) {
        puts("If many checks are of taken names, choose sorted: it fits, and needs no store.");
    }
}

static dibs_status run_plan(invocation *call) {
    sizing_plan sizing;
    request.mean_name_size = (double)name_size;
    dibs_status status = plan_make(&sizing, &request, &call->error);
    if (status == DIBS_OK && !call->json) {
        print_table(&sizing);
    }
    for (size_t i = 0; call->json && i < PLAN_ROW_COUNT && status == DIBS_OK; i++) {
        status = print_as_json(call, &sizing, &sizing.rows[i]);
    }
    return status;
}

const cli_command PLAN_COMMAND = {
    .name = "plan",
    .synopsis = "--count N",
    .summary = "Size the five structures, and choose one",
    .description = "Prints each structure's parameters, memory and error rate for that many names, "
                   "and says which to choose. It builds nothing.",
    .options =
        {
            {"count", "N", "How many names, up to 1e12", .required = true, .count = &request.count,
             .max = MAX_NAME_COUNT},
            {"error-rate", "P", "Of the filters (default: 1% for Bloom, 0.012% for cuckoo)",
             .rate = &request.error_rate},
            {"name-size", "BYTES", "The mean size of a name (default: that of dibs gen)",
             .count = &name_size, .max = DIBS_NAME_MAX},
            {"memory", "SIZE", "For the index, such as 2G (default: a quarter of this machine's)",
             .bytes = &request.budget},
        },
    .examples =
        {
            {"dibs plan --count 1e9", "A billion names on this machine"},
            {"dibs plan --count 50M --error-rate 0.1% --memory 512M", "On a smaller one"},
        },
    .run = run_plan,
};
