/* Sizes each set kind for a number of names with dibs_set_plan(), and selects one. */
#ifndef BENCHMARK_PLAN_H
#define BENCHMARK_PLAN_H

#include "benchmark/result.h"

constexpr size_t PLAN_ROW_COUNT = TARGET_STORE; /* one for each set kind */

typedef struct {
    uint64_t count;
    double error_rate;     /* 0 for each filter's default */
    double mean_name_size; /* 0 for that of generated names */
    size_t budget;         /* bytes; 0 for a quarter of the memory limit, as in a checker */
} plan_request;

typedef struct {
    bench_target target;
    dibs_set_info info;
    dibs_error error; /* why the set cannot be created, or empty */
    double bits_per_name;
    double min_bits_per_name; /* the lower bound on bits per name at this rate; 0 if exact */
    double saved_fraction;    /* the fraction of checks of free names that skip the store */
    bool fits;
} plan_row;

typedef struct {
    plan_request request; /* with the name size and the budget filled in */
    plan_row rows[PLAN_ROW_COUNT];
    bench_target choice; /* TARGET_STORE if nothing fits */
    const char *reason;  /* static */
} sizing_plan;

/* Returns DIBS_BAD_ARGUMENT if no filter supports the error rate. */
[[nodiscard]] dibs_status plan_make(sizing_plan *out, const plan_request *request,
                                    dibs_error *error);

#endif
