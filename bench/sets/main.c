/* Benchmarks each set type against its peers. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "table.h"

constexpr size_t MAX_TARGETS = 8;

static const char USAGE[] =
    "usage: bench_sets [--counts 1e3,1e5,1e7,1e8] [--styles typical,long,sequential,unicode]\n"
    "                  [--structures linear,sorted,hash,bloom,cuckoo] [--rounds 5]\n"
    "                  [--kernels avx512,avx2,neon] [--peers NAME,...] [--file NAMES]\n"
    "Above 1e8 names only the filters have peers; select one kernel for an exact set.\n"
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1 gives the peers huge pages too.\n";

typedef enum : uint8_t {
    COUNTS,
    STYLES,
    SET_TYPES,
    ROUNDS,
    KERNELS,
    PEER_NAMES,
    NAME_FILE,
    OPTION_COUNT
} option_index;

static const char *option_values[OPTION_COUNT] = {
    [COUNTS] = "1e3,1e5,1e7,1e8", [ROUNDS] = "5", [KERNELS] = "avx512,avx2,neon"};

static bool is_selected(option_index option, const char *word) {
    return option_values[option] == nullptr || strstr(option_values[option], word) != nullptr;
}

static void compare_implementations(dibs_set_kind kind, const workload *work, size_t round_count) {
    static const char *const kernels[] = {"avx512", "avx2", "neon", "scalar"};
    benchmark_target targets[MAX_TARGETS];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        dibs_set_info info;
        const bool is_supported =
            dibs_set_plan(&(dibs_set_options){.kernel = kernels[i]}, 0, &info, nullptr) == DIBS_OK;
        const bool is_fallback = count == 0 && i + 1 == COUNT_OF(kernels);
        if (is_supported && (is_fallback || is_selected(KERNELS, kernels[i]))) {
            targets[count++] =
                (benchmark_target){.implementation = make_dibs_implementation(kind, kernels[i])};
        }
    }
    for (const implementation *peer = PEERS; peer < PEERS + PEER_COUNT; peer++) {
        if (peer->kind == kind && work->count <= peer->max_names &&
            is_selected(PEER_NAMES, peer->name)) {
            targets[count++] = (benchmark_target){.implementation = *peer};
        }
    }
    measure_targets(targets, count, work, round_count);
    print_table(targets, count, work);
}

/* Frees the workload. This function and the next return false if the options select nothing. */
static bool compare_set_types(workload work, size_t round_count) {
    bool has_compared = false;
    for (dibs_set_kind kind = DIBS_LINEAR; kind < DIBS_KIND_END; kind++) {
        if (is_selected(SET_TYPES, dibs_set_kind_text(kind))) {
            compare_implementations(kind, &work, round_count);
            has_compared = true;
        }
    }
    workload_free(&work);
    return has_compared;
}

static bool compare_styles(uint64_t count, size_t round_count) {
    bool has_compared = false;
    for (generator_style style = 0; generator_get_style_name(style) != nullptr; style++) {
        if (is_selected(STYLES, generator_get_style_name(style))) {
            has_compared = compare_set_types(workload_generate(style, count), round_count);
        }
    }
    return has_compared;
}

static int print_usage(void) {
    fputs(USAGE, stderr);
    return 2;
}

int main(int argc, char **argv) {
    static const struct option options[OPTION_COUNT + 1] = {
        {"counts", required_argument, nullptr, COUNTS},
        {"styles", required_argument, nullptr, STYLES},
        {"structures", required_argument, nullptr, SET_TYPES},
        {"rounds", required_argument, nullptr, ROUNDS},
        {"kernels", required_argument, nullptr, KERNELS},
        {"file", required_argument, nullptr, NAME_FILE},
        {"peers", required_argument, nullptr, PEER_NAMES},
    };
    for (int option = 0; (option = getopt_long(argc, argv, "", options, nullptr)) != -1;) {
        if (option >= OPTION_COUNT) {
            return print_usage();
        }
        option_values[option] = optarg;
    }
    const size_t round_count = strtoul(option_values[ROUNDS], nullptr, 10);
    if (optind < argc || round_count < 1 || round_count > MAX_ROUNDS) {
        return print_usage();
    }
    if (option_values[NAME_FILE] != nullptr) {
        return compare_set_types(workload_read(option_values[NAME_FILE]), round_count)
                   ? 0
                   : print_usage();
    }
    for (const char *rest = option_values[COUNTS]; *rest != '\0';) {
        char *end = nullptr;
        const double count = strtod(rest, &end);
        if (!(count >= 1 && count <= (double)GENERATOR_MAX_COUNT) ||
            !compare_styles((uint64_t)count, round_count)) {
            return print_usage();
        }
        rest = end + (*end == ',');
    }
    return 0;
}
