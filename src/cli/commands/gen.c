#include <unistd.h>

#include "benchmark/generator.h"
#include "cli/output.h"

static uint64_t count;
static uint64_t seed = 1;
static generator_style style;
static bool absent;

static dibs_status print_as_json(invocation *call, const generator *source, uint64_t first) {
    dibs_status status = DIBS_OK;
    for (uint64_t i = 0; status == DIBS_OK && i < count; i++) {
        char text[GENERATOR_BUFFER_SIZE];
        status = output_item(call, "name", generator_make_name(source, first + i, text));
    }
    return status;
}

static dibs_status run_gen(invocation *call) {
    const generator source = generator_make(style, seed);
    const uint64_t first = absent ? GENERATOR_ABSENT : 0;
    return call->json ? print_as_json(call, &source, first)
                      : generator_write(&source, first, count, STDOUT_FILENO, &call->error);
}

const cli_command GEN_COMMAND = {
    .name = "gen",
    .synopsis = "--count N",
    .summary = "Print realistic usernames for tests",
    .description = "Prints usernames that are valid, unreserved and distinct. A seed gives the "
                   "same names on every machine, and a smaller count gives the first of them.",
    .options =
        {
            {"count", "N", "How many, up to 1e10", .required = true, .count = &count,
             .max = GENERATOR_MAX_COUNT},
            {"seed", "N", "Which set of names (default: 1)", .number = &seed},
            {"style", "STYLE", "What they look like (default: typical)", .choice = &style,
             .get_choice_name = generator_get_style_name},
            {"absent", .help = "Print names that are never in that seed's set", .flag = &absent},
        },
    .examples =
        {
            {"dibs gen --count 10M > users.txt", "Ten million names"},
            {"dibs gen --count 1000 --absent", "A thousand that are not among them"},
        },
    .run = run_gen,
};
