#include "benchmark/plan.h"

#include <math.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/machine.h"
#include "benchmark/corpus.h"

static plan_row make_row(bench_target target, const plan_request *request) {
    const dibs_set_options options = {.kind = target_get_set_kind(target),
                                      .capacity = request->count,
                                      .error_rate = request->error_rate};
    plan_row row = {.target = target};
    if (dibs_set_plan(&options, request->mean_name_size, &row.info, &row.error) == DIBS_OK) {
        row.bits_per_name = 8 * (double)row.info.memory / (double)request->count;
        row.min_bits_per_name = row.info.error_rate > 0 ? -log2(row.info.error_rate) : 0;
        row.saved_fraction = 1 - row.info.error_rate;
        row.fits = row.info.memory <= request->budget;
    }
    return row;
}

static const plan_row *find_smallest_fitting_filter(const sizing_plan *sizing) {
    const plan_row *smallest = nullptr;
    for (const plan_row *row = sizing->rows; row < sizing->rows + PLAN_ROW_COUNT; row++) {
        if (target_is_approximate(row->target) && row->fits &&
            (smallest == nullptr || row->info.memory < smallest->info.memory)) {
            smallest = row;
        }
    }
    return smallest;
}

/* If every filter was rejected, fails with the message of the first. */
static dibs_status require_valid_filter(const sizing_plan *sizing, dibs_error *error) {
    const char *message = nullptr;
    for (const plan_row *row = sizing->rows; row < sizing->rows + PLAN_ROW_COUNT; row++) {
        if (!target_is_approximate(row->target)) {
            continue;
        }
        if (row->error.message[0] == '\0') {
            return DIBS_OK;
        }
        message = message != nullptr ? message : row->error.message;
    }
    return FAIL(error, DIBS_BAD_ARGUMENT, "%s", message);
}

static void select_target(sizing_plan *out) {
    const plan_row *filter = find_smallest_fitting_filter(out);
    if (out->rows[TARGET_HASH].fits) {
        out->choice = TARGET_HASH;
        out->reason = "it fits, and it answers every check by itself in constant time";
    } else if (filter != nullptr) {
        out->choice = filter->target;
        out->reason = "hash does not fit, and this is the smaller filter to put before the store";
    } else {
        out->choice = TARGET_STORE;
        out->reason = "no filter fits; use --index none, a higher error rate or more memory";
    }
}

dibs_status plan_make(sizing_plan *out, const plan_request *request, dibs_error *error) {
    out->request = *request;
    if (request->mean_name_size == 0) {
        const corpus typical = corpus_make_generated(STYLE_TYPICAL, 1);
        out->request.mean_name_size =
            corpus_get_mean_size(&typical, size_min(request->count, typical.count));
    }
    if (request->budget == 0) {
        out->request.budget = machine_get_memory_limit() / 4;
    }
    for (size_t i = 0; i < PLAN_ROW_COUNT; i++) {
        out->rows[i] = make_row((bench_target)i, &out->request);
    }
    select_target(out);
    return require_valid_filter(out, error);
}
