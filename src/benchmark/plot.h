/* Draws log-log figures of a benchmark's results with gnuplot, and an HTML page that shows them. */
#ifndef BENCHMARK_PLOT_H
#define BENCHMARK_PLOT_H

#include "benchmark/result.h"

/* Creates `directory` if necessary. Call it before measuring: it returns DIBS_NOT_FOUND if gnuplot
 * cannot run, and DIBS_IO_ERROR if `directory` is not writable. */
[[nodiscard]] dibs_status plot_prepare(const char *directory, dibs_error *error);

/* Writes index.html, a PNG file for each figure, and the script figures.gp. `rows` is sorted by
 * size. Fails as plot_prepare() does. */
[[nodiscard]] dibs_status plot_draw(const char *directory, const bench_result *rows, size_t count,
                                    dibs_error *error);

#endif
