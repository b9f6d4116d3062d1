#include "sets/bloom.h"

#include <math.h>

#include "base/error.h"
#include "sets/kernels/kernel.h"

constexpr double DEFAULT_ERROR_RATE = 0.01;

/* The classic layout is selected if the blocked one needs over this many times its bits. */
constexpr double MAX_BLOCKED_OVERHEAD = 1.25;

/* The count of a merged filter is an estimate, so it may exceed max_count by this factor. */
constexpr double MERGE_TOLERANCE = 1.01;
constexpr uint64_t MAX_BITS = (uint64_t)1 << 50;

constexpr unsigned MAX_HASHES = 64;
constexpr int WORD_BITS = 32;
constexpr int INTEGRAL_STEPS = 8;

/* Returns the probability that all 8 bits are set, averaged over a Poisson number of names in the
 * block. By inclusion-exclusion, it is a sum over the number of bits that stay clear. */
static double compute_blocked_error_rate(double names_per_block) {
    double rate = 0;
    double coefficient = 1;
    double miss_probability = 1; /* that one name sets none of the clear bits */
    for (unsigned clear_count = 0; clear_count <= BLOOM_BLOCK_WORDS; clear_count++) {
        rate += coefficient * exp(-names_per_block * (1 - miss_probability));
        coefficient *= -(double)(BLOOM_BLOCK_WORDS - clear_count) / (clear_count + 1);
        miss_probability *= 1 - 1.0 / WORD_BITS;
    }
    return fmax(rate, 0);
}

static double compute_load(const dibs_set_options *options, double count) {
    return -expm1(-count * options->bloom_hashes / (double)options->bloom_bits);
}

static double estimate_count(const dibs_set_options *options, double load) {
    return -log1p(-load) * (double)options->bloom_bits / options->bloom_hashes;
}

static double compute_error_rate(const dibs_set_options *options, double count) {
    if (options->bloom_layout == DIBS_BLOOM_BLOCKED) {
        return compute_blocked_error_rate(count * BLOOM_BLOCK_BITS / (double)options->bloom_bits);
    }
    return pow(compute_load(options, count), options->bloom_hashes);
}

/* Returns the maximum names per bit at which the layout meets options->error_rate. */
static double find_max_density(const dibs_set_options *options) {
    if (options->bloom_layout == DIBS_BLOOM_CLASSIC) {
        return -log1p(-pow(options->error_rate, 1.0 / options->bloom_hashes)) /
               options->bloom_hashes;
    }
    double low = 1e-4;
    double high = 8;
    while (high > low * (1 + 1e-5)) {
        const double middle = sqrt(low * high);
        if (compute_blocked_error_rate(middle * BLOOM_BLOCK_BITS) <= options->error_rate) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

/* As find_max_density(), but only for names that increment the count: a new name that is a false
 * positive sets no bit. Integrates 1 - error rate by the midpoint rule. */
static double find_max_counted_density(const dibs_set_options *options) {
    dibs_set_options one_bit = *options;
    one_bit.bloom_bits = 1;
    const double step = find_max_density(options) / INTEGRAL_STEPS;
    double counted = 0;
    for (int i = 0; i < INTEGRAL_STEPS; i++) {
        counted += step * (1 - compute_error_rate(&one_bit, (i + 0.5) * step));
    }
    return counted;
}

static uint64_t compute_bit_count(const dibs_set_options *options) {
    const double bits = (double)options->capacity / find_max_counted_density(options);
    /* The formula is asymptotic. k extra bits cover the variance of a tiny filter's load. */
    return round_up((size_t)fmin(bits, (double)MAX_BITS) + options->bloom_hashes, BLOOM_BLOCK_BITS);
}

static unsigned compute_hash_count(const dibs_set_options *options) {
    const double optimum = options->bloom_bits == 0
                               ? -log2(options->error_rate)
                               : M_LN2 * (double)options->bloom_bits / (double)options->capacity;
    return (unsigned)fmin(fmax(round(optimum), 1), MAX_HASHES);
}

static dibs_set_options fill_defaults(dibs_set_options options, dibs_bloom_layout layout) {
    options.bloom_layout = layout;
    if (options.bloom_hashes == 0) {
        options.bloom_hashes =
            layout == DIBS_BLOOM_BLOCKED ? BLOOM_BLOCK_WORDS : compute_hash_count(&options);
    }
    if (options.bloom_bits == 0) {
        options.bloom_bits = compute_bit_count(&options);
    }
    return options;
}

static dibs_bloom_layout select_layout(const dibs_set_options *options) {
    if (options->bloom_layout != DIBS_BLOOM_AUTO) {
        return options->bloom_layout;
    }
    if (options->bloom_bits != 0 || options->bloom_hashes != 0) {
        return DIBS_BLOOM_CLASSIC;
    }
    if (options->error_rate >= DEFAULT_ERROR_RATE) {
        return DIBS_BLOOM_BLOCKED;
    }
    const dibs_set_options blocked = fill_defaults(*options, DIBS_BLOOM_BLOCKED);
    const dibs_set_options classic = fill_defaults(*options, DIBS_BLOOM_CLASSIC);
    const bool is_over_budget =
        find_max_density(&classic) > MAX_BLOCKED_OVERHEAD * find_max_density(&blocked);
    return is_over_budget ? DIBS_BLOOM_CLASSIC : DIBS_BLOOM_BLOCKED;
}

static dibs_status validate_parameters(const dibs_set_options *options, dibs_error *error) {
    if (options->bloom_layout != DIBS_BLOOM_BLOCKED &&
        options->bloom_layout != DIBS_BLOOM_CLASSIC) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "there is no Bloom layout %u", options->bloom_layout);
    }
    if (options->bloom_hashes == 0 || options->bloom_hashes > MAX_HASHES ||
        options->bloom_bits == 0 || options->bloom_bits > MAX_BITS) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "a Bloom filter takes k up to 64 and m up to 2^50");
    }
    if (options->bloom_layout == DIBS_BLOOM_BLOCKED &&
        (options->bloom_hashes != BLOOM_BLOCK_WORDS ||
         options->bloom_bits % BLOOM_BLOCK_BITS != 0)) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "a blocked Bloom filter has k = 8, and m a multiple of 256");
    }
    return DIBS_OK;
}

static size_t get_table_size(const dibs_set_options *options) {
    return divide_up(options->bloom_bits, 64) * sizeof(uint64_t);
}

static dibs_status bloom_plan(dibs_set_info *info, double, dibs_error *error) {
    dibs_set_options *const options = &info->options;
    RETURN_IF_ERROR(filter_validate_options(options, error));
    if (options->error_rate == 0 && options->bloom_bits == 0) {
        options->error_rate = DEFAULT_ERROR_RATE;
    }
    *options = fill_defaults(*options, select_layout(options));
    RETURN_IF_ERROR(validate_parameters(options, error));
    info->memory = table_estimate_memory(get_table_size(options));
    info->load = compute_load(options, (double)info->count);
    info->error_rate = compute_error_rate(options, (double)info->count);
    if (options->error_rate == 0) {
        options->error_rate = fmax(info->error_rate, MIN_ERROR_RATE);
    }
    if (info->error_rate > options->error_rate || info->error_rate >= 1) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "m = %zu and k = %u are too few: they give an error rate of %.3g at capacity",
                    options->bloom_bits, options->bloom_hashes, info->error_rate);
    }
    return DIBS_OK;
}

static bool bloom_create(dibs_set *set) {
    return table_create(&set->tables[FILTER_TABLE], get_table_size(&set->options));
}

static dibs_status bloom_attach(dibs_set *set) {
    const dibs_set_options *const options = &set->options;
    if (filter_validate_options(options, nullptr) != DIBS_OK ||
        validate_parameters(options, nullptr) != DIBS_OK ||
        set->tables[FILTER_TABLE].size != get_table_size(options)) {
        return DIBS_CORRUPT;
    }
    const bool is_blocked = options->bloom_layout == DIBS_BLOOM_BLOCKED;
    const double spare_bits = fmax((double)options->bloom_bits - options->bloom_hashes, 0);
    bloom_set *const filter = (bloom_set *)set;
    filter->block_count = options->bloom_bits / BLOOM_BLOCK_BITS;
    filter->max_count =
        size_max(options->capacity, (size_t)(spare_bits * find_max_counted_density(options)));
    set->operations = is_blocked ? set->kernel->blocked_bloom : set->kernel->classic_bloom;
    return DIBS_OK;
}

/* Returns the fraction of bits that are set in either of two filters with equal parameters. */
static double measure_union_load(const dibs_set *a, const dibs_set *b) {
    uint64_t set_bit_count = 0;
    for (size_t offset = 0; offset < a->tables[FILTER_TABLE].size; offset += sizeof(uint64_t)) {
        set_bit_count +=
            (uint64_t)__builtin_popcountll(load64(a->tables[FILTER_TABLE].data + offset) |
                                           load64(b->tables[FILTER_TABLE].data + offset));
    }
    return (double)set_bit_count / (double)a->options.bloom_bits;
}

static void bloom_measure(const dibs_set *set, dibs_set_info *info) {
    info->load = measure_union_load(set, set);
    info->error_rate =
        info->load == 1
            ? 1
            : compute_error_rate(&set->options, estimate_count(&set->options, info->load));
}

static void bloom_prefetch(const dibs_set *set, uint64_t hash) {
    if (set->options.bloom_layout == DIBS_BLOOM_BLOCKED) {
        prefetch(bloom_get_block(set, hash));
    } else {
        bloom_prefetch_bits(set, hash);
    }
}

static dibs_status bloom_merge(dibs_set *into, const dibs_set *from) {
    const dibs_set_options *const options = &into->options;
    if (options->bloom_layout != from->options.bloom_layout ||
        options->seed != from->options.seed || options->bloom_bits != from->options.bloom_bits ||
        options->bloom_hashes != from->options.bloom_hashes) {
        return DIBS_BAD_ARGUMENT;
    }
    /* The filters can have names in common, so the count is estimated from the load. */
    const double estimated_count = estimate_count(options, measure_union_load(into, from));
    const double count = fmin(round(estimated_count), (double)into->count + (double)from->count);
    if (count > MERGE_TOLERANCE * (double)((bloom_set *)into)->max_count + sqrt(count)) {
        return DIBS_FULL;
    }
    uint64_t *const words = (uint64_t *)into->tables[FILTER_TABLE].data;
    const uint64_t *const source_words = (const uint64_t *)from->tables[FILTER_TABLE].data;
    for (size_t i = 0; i < get_table_size(options) / sizeof(uint64_t); i++) {
        words[i] |= source_words[i];
    }
    into->count = size_max((size_t)count, size_max(into->count, from->count));
    return DIBS_OK;
}

const set_type bloom_set_type = {
    .name = "bloom",
    .size = sizeof(bloom_set),
    .plan = bloom_plan,
    .create = bloom_create,
    .attach = bloom_attach,
    .measure = bloom_measure,
    .prefetch = bloom_prefetch,
    .merge = bloom_merge,
};
