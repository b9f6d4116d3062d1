/* Prints the results for one set type on one workload. */
#ifndef BENCH_SETS_TABLE_H
#define BENCH_SETS_TABLE_H

#include "measure.h"

/* targets[0] must be a dibs set. */
void print_table(const benchmark_target *targets, size_t count, const workload *work);

#endif
