#include "benchmark/plot.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"

static const char SCRIPT_NAME[] = "figures.gp";

/* Half a decade on each side, so that even a single size has a labelled power of ten in view. */
constexpr double X_MARGIN_FACTOR = 3.2;

typedef enum : uint8_t {
    FIGURE_PLAIN,
    FIGURE_WITH_PERCENTILES, /* the next two metrics are drawn as error bars */
    FIGURE_WITH_FORMULA,     /* the next metric is drawn as a dotted line */
} figure_type;

typedef struct {
    const char *name, *title, *unit;
    bench_metric y_metric;
    figure_type type;
} figure_spec;

typedef struct {
    const bench_result *rows;
    size_t count;
} result_list;

static const figure_spec FIGURES[] = {
    {"lookup-present", "One lookup of a present name", "nanoseconds", PRESENT_NS,
     FIGURE_WITH_PERCENTILES},
    {"lookup-absent", "One lookup of an absent name", "nanoseconds", ABSENT_NS,
     FIGURE_WITH_PERCENTILES},
    {"batch-present", "Batch lookups of present names", "nanoseconds a name", BATCH_PRESENT_NS,
     FIGURE_WITH_PERCENTILES},
    {"batch-absent", "Batch lookups of absent names", "nanoseconds a name", BATCH_ABSENT_NS,
     FIGURE_WITH_PERCENTILES},
    {"build", "Time to build", "seconds", BUILD_SECONDS, FIGURE_PLAIN},
    {"insert", "One insertion (in a store, a durable claim)", "nanoseconds", INSERT_NS,
     FIGURE_PLAIN},
    {"remove", "One removal (in a store, a durable release)", "nanoseconds", REMOVE_NS,
     FIGURE_PLAIN},
    {"memory", "Memory", "bytes", MEMORY_BYTES, FIGURE_PLAIN},
    {"error-rate", "False positives (dotted: by formula)", "share of absent names", ERROR_RATE,
     FIGURE_WITH_FORMULA},
};

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *get_line_style(bench_target target) {
    static const char *const LINE_STYLES[] = {
        "lc '#D55E00' pt 5",  "lc '#E69F00' pt 13", "lc '#009E73' pt 7", "lc '#0072B2' pt 9",
        "lc '#CC79A7' pt 11", "lc '#000000' pt 4",  "lc '#56B4E9' pt 8", "lc '#882255' pt 10",
    };
    return LINE_STYLES[target % COUNT_OF(LINE_STYLES)];
}

/* Runs in `directory`, so that no user-supplied path is part of a script. */
static dibs_status run_gnuplot(const char *directory, const char *argument, dibs_error *error) {
    char *const arguments[] = {(char *)"gnuplot", (char *)argument, nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t child = 0;
    const bool has_actions =
        posix_spawn_file_actions_addchdir_np(&actions, directory) == 0 &&
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) == 0;
    const int spawn_error =
        has_actions ? posix_spawnp(&child, arguments[0], &actions, nullptr, arguments, environ)
                    : ENOMEM;
    posix_spawn_file_actions_destroy(&actions);
    if (spawn_error != 0) {
        errno = spawn_error;
        return FAIL_ERRNO(error, DIBS_NOT_FOUND,
                          "plots need gnuplot (Debian's gnuplot-nox), which cannot be run");
    }
    int wait_status = 0;
    return waitpid(child, &wait_status, 0) == child && wait_status == 0
               ? DIBS_OK
               : FAIL(error, DIBS_IO_ERROR, "gnuplot could not draw the figures");
}

dibs_status plot_prepare(const char *directory, dibs_error *error) {
    RETURN_IF_ERROR(run_gnuplot("/", "--version", error));
    char dot_path[PATH_MAX];
    snprintf(dot_path, sizeof dot_path, "%s/.", directory);
    return (mkdir(directory, 0777) == 0 || errno == EEXIST) && access(dot_path, W_OK) == 0
               ? DIBS_OK
               : FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot put plots in %s", directory);
}

/* A logarithmic axis cannot show 0. */
static bool has_point(const bench_result *row, const figure_spec *figure) {
    return row->metrics[figure->y_metric] > 0;
}

/* Returns a bit for each target that has a point in `figure`. */
static unsigned get_target_mask(result_list results, const figure_spec *figure) {
    unsigned target_mask = 0;
    for (size_t i = 0; i < results.count; i++) {
        target_mask |= (unsigned)has_point(&results.rows[i], figure) << results.rows[i].target;
    }
    return target_mask;
}

static void write_points(FILE *out, result_list results, const figure_spec *figure,
                         bench_target target) {
    fprintf(out, "$points%u << END\n", target);
    for (const bench_result *row = results.rows; row < results.rows + results.count; row++) {
        if (row->target == target && has_point(row, figure)) {
            const double *values = &row->metrics[figure->y_metric];
            fprintf(out, "%" PRIu64 " %g %g %g\n", row->count, values[0],
                    values[figure->type == FIGURE_PLAIN ? 0 : 1],
                    values[figure->type == FIGURE_WITH_PERCENTILES ? 2 : 0]);
        }
    }
    fputs("END\n", out);
}

static void write_figure(FILE *out, result_list results, const figure_spec *figure) {
    const unsigned target_mask = get_target_mask(results, figure);
    if (target_mask == 0) {
        return;
    }
    fprintf(out, "\nset output '%s.png'\nset title '%s'\nset ylabel '%s'\n", figure->name,
            figure->title, figure->unit);
    for (bench_target target = 0; target < TARGET_COUNT; target++) {
        write_points(out, results, figure, target);
    }
    fputs("plot", out);
    for (bench_target target = 0; target < TARGET_COUNT; target++) {
        if ((target_mask >> target & 1) == 0) {
            continue;
        }
        fprintf(out, " $points%u with %s lw 2 ps 1.4 %s title '%s',", target,
                figure->type == FIGURE_WITH_PERCENTILES ? "yerrorlines" : "linespoints",
                get_line_style(target), target_get_name(target));
        if (figure->type == FIGURE_WITH_FORMULA) {
            fprintf(out, " '' using 1:3 with linespoints dt 3 lw 2 ps 0.5 %s notitle,",
                    get_line_style(target));
        }
    }
    fputs("\n", out);
}

static void write_script(FILE *out, result_list results) {
    fprintf(out,
            "set terminal pngcairo size 900,560 font 'sans,12'\n"
            "set logscale xy\nset format xy '10^{%%T}'\nset grid lt 1 lc '#dddddd'\n"
            "set key outside right top Left reverse spacing 1.3\n"
            "set xlabel 'names held'\nset xrange [%g:%g]\n",
            (double)results.rows[0].count / X_MARGIN_FACTOR,
            (double)results.rows[results.count - 1].count * X_MARGIN_FACTOR);
    for (size_t i = 0; i < COUNT_OF(FIGURES); i++) {
        write_figure(out, results, &FIGURES[i]);
    }
}

static void write_page(FILE *out, result_list results) {
    fputs("<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
          "<meta name=viewport content='width=device-width'>\n<title>dibs bench</title>\n"
          "<style>body { font-family: sans-serif } img { width: 44em; max-width: 100% }</style>\n"
          "<h1>dibs bench</h1>\n<p>Lower is better. Both axes are logarithmic. A point is a median,"
          " and its bar runs from the 10th to the 90th percentile of the rounds.</p>\n",
          out);
    for (size_t i = 0; i < COUNT_OF(FIGURES); i++) {
        if (get_target_mask(results, &FIGURES[i]) != 0) {
            fprintf(out, "<img src='%s.png' alt='%s'>\n", FIGURES[i].name, FIGURES[i].title);
        }
    }
}

static dibs_status write_file(const char *directory, const char *name,
                              void (*write_contents)(FILE *, result_list), result_list results,
                              dibs_error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *const out = fopen(path, "we");
    if (out != nullptr) {
        write_contents(out, results);
        const bool failed = ferror(out);
        if (fclose(out) == 0 && !failed) {
            return DIBS_OK;
        }
    }
    return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot write %s", path);
}

dibs_status plot_draw(const char *directory, const bench_result *rows, size_t count,
                      dibs_error *error) {
    const result_list results = {rows, count};
    dibs_status status = write_file(directory, SCRIPT_NAME, write_script, results, error);
    status = status == DIBS_OK ? run_gnuplot(directory, SCRIPT_NAME, error) : status;
    return status == DIBS_OK ? write_file(directory, "index.html", write_page, results, error)
                             : status;
}
