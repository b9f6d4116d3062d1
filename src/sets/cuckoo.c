#include "sets/cuckoo.h"

#include <math.h>

#include "base/error.h"
#include "sets/kernels/kernel.h"

static const unsigned FINGERPRINT_SIZES[] = {8, 12, 16, 32};

typedef struct {
    unsigned slots;
    double load;     /* of a large table at capacity; low enough for fast insertion */
    double max_load; /* just below where insertion starts to fail */
    double slack;    /* times sqrt(capacity) extra slots: small tables fail at lower loads */
} bucket_sizing;

/* In order of preference. */
static const bucket_sizing BUCKET_SIZINGS[] = {
    {CUCKOO_DEFAULT_SLOTS, 0.936, 0.976, 1.8},
    {2, 0.84, 0.88, 10},
    {8, 0.96, 0.99, 1},
};

constexpr int SPARE_SLOTS = 24;

/* A later candidate for f and b is preferred only if it is smaller by this factor. */
constexpr double MIN_SAVING_FACTOR = 1.05;

/* The accepted probability that an addition fails below the capacity. */
constexpr double MAX_FAILURE_PROBABILITY = 1e-5;

static void cuckoo_prefetch(const dibs_set *set, uint64_t hash) {
    cuckoo_prefetch_buckets(cuckoo_get_table(set),
                            cuckoo_get_position(cuckoo_get_table(set), hash));
}

static bool remove_fingerprint(cuckoo_table table, size_t bucket, uint64_t fingerprint) {
    const size_t occupied_count = cuckoo_count_occupied(table, bucket);
    for (size_t slot = 0; slot < occupied_count; slot++) {
        if (cuckoo_read_slot(table, bucket, slot) == fingerprint) {
            cuckoo_write_slot(table, bucket, slot,
                              cuckoo_read_slot(table, bucket, occupied_count - 1));
            cuckoo_write_slot(table, bucket, occupied_count - 1, 0);
            return true;
        }
    }
    return false;
}

static dibs_status cuckoo_remove(dibs_set *set, string_view name) {
    const cuckoo_table table = cuckoo_get_table(set);
    const cuckoo_position position = cuckoo_get_position(table, set_hash_name(set, name));
    if (!remove_fingerprint(table, position.primary, position.fingerprint) &&
        !remove_fingerprint(table, position.alternate, position.fingerprint)) {
        return DIBS_NOT_FOUND;
    }
    set->count--;
    return DIBS_OK;
}

static double count_fingerprints(const dibs_set_options *options) {
    return exp2(options->cuckoo_fingerprint_bits) - 1;
}

/* Returns the mean number of names with an absent name's buckets and fingerprint: 2bα / (2^f -
 * 1). */
static double estimate_collisions(const dibs_set_options *options, double load) {
    return 2 * options->cuckoo_bucket_size * load / count_fingerprints(options);
}

static double compute_error_rate(const dibs_set_options *options, double load) {
    return -expm1(-estimate_collisions(options, load));
}

static double compute_max_load(const dibs_set_options *options) {
    return options->error_rate == 0
               ? 1
               : -log1p(-options->error_rate) / estimate_collisions(options, 1);
}

static const bucket_sizing *find_bucket_sizing(const dibs_set_options *options) {
    for (size_t i = 0; i < COUNT_OF(BUCKET_SIZINGS); i++) {
        if (BUCKET_SIZINGS[i].slots == options->cuckoo_bucket_size) {
            return &BUCKET_SIZINGS[i];
        }
    }
    return nullptr;
}

static bool is_supported_geometry(const dibs_set_options *options) {
    bool is_supported = false;
    for (size_t i = 0; i < COUNT_OF(FINGERPRINT_SIZES); i++) {
        is_supported |= FINGERPRINT_SIZES[i] == options->cuckoo_fingerprint_bits;
    }
    return is_supported && find_bucket_sizing(options) != nullptr;
}

static size_t get_bytes_per_bucket(const dibs_set_options *options) {
    return (size_t)options->cuckoo_bucket_size * options->cuckoo_fingerprint_bits / 8;
}

static size_t compute_bucket_count(const dibs_set_options *options) {
    const bucket_sizing *const bucket = find_bucket_sizing(options);
    const double name_count = (double)options->capacity;
    /* The struct and the rounding of the table count toward the budget of bits per name. */
    const double slot_size = options->cuckoo_fingerprint_bits / 8.0;
    const size_t overhead = sizeof(cuckoo_set) + CACHE_LINE +
                            buffer_get_granularity((size_t)(name_count / bucket->load * slot_size));
    const double large_table_slots = name_count / bucket->load - (double)overhead / slot_size;
    const double small_table_slots =
        name_count / bucket->max_load + bucket->slack * sqrt(name_count) + SPARE_SLOTS;
    const double slots =
        fmax(fmax(large_table_slots, small_table_slots), name_count / compute_max_load(options));
    return 2 * (size_t)ceil(slots / (2 * bucket->slots));
}

static double compute_load(const dibs_set_options *options, uint64_t count, size_t bucket_count) {
    return (double)count / (double)(bucket_count * options->cuckoo_bucket_size);
}

static dibs_status validate_parameters(const dibs_set_options *options, dibs_error *error) {
    const unsigned bits = options->cuckoo_fingerprint_bits;
    const unsigned slots = options->cuckoo_bucket_size;
    if (!is_supported_geometry(options)) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "a cuckoo filter takes f = 8, 12, 16 or 32, and b = 2, 4 or 8");
    }
    if (compute_max_load(options) < find_bucket_sizing(options)->load / 2) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "f = %u and b = %u cannot give an error rate of %g",
                    bits, slots, options->error_rate);
    }
    /* Two buckets cannot hold more than 2b names that share both them and a fingerprint. */
    const double collisions = estimate_collisions(
        options, compute_load(options, options->capacity, compute_bucket_count(options)));
    const double overflows =
        (double)options->capacity * pow(collisions, 2 * slots) / tgamma(2 * slots + 2);
    if (overflows > MAX_FAILURE_PROBABILITY) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "f = %u and b = %u are too weak for %zu names: raise either", bits, slots,
                    options->capacity);
    }
    return DIBS_OK;
}

/* Fills in f and b where they are 0, for the smallest table that meets the error rate. If none
 * does, returns the first candidate, which validate_parameters() then rejects. */
static dibs_set_options select_parameters(const dibs_set_options *options) {
    const bool has_error_rate = options->error_rate != 0;
    dibs_set_options best = *options;
    double best_size = INFINITY;
    for (size_t i = 0; i < COUNT_OF(BUCKET_SIZINGS) * COUNT_OF(FINGERPRINT_SIZES); i++) {
        dibs_set_options candidate = *options;
        if (candidate.cuckoo_bucket_size == 0) {
            candidate.cuckoo_bucket_size =
                has_error_rate ? BUCKET_SIZINGS[i / COUNT_OF(FINGERPRINT_SIZES)].slots
                               : CUCKOO_DEFAULT_SLOTS;
        }
        if (candidate.cuckoo_fingerprint_bits == 0) {
            candidate.cuckoo_fingerprint_bits =
                has_error_rate ? FINGERPRINT_SIZES[i % COUNT_OF(FINGERPRINT_SIZES)]
                               : CUCKOO_DEFAULT_BITS;
        }
        const double size =
            validate_parameters(&candidate, nullptr) == DIBS_OK
                ? (double)(compute_bucket_count(&candidate) * get_bytes_per_bucket(&candidate))
                : INFINITY;
        if (i == 0 || size * MIN_SAVING_FACTOR < best_size) {
            best = candidate;
            best_size = size;
        }
    }
    return best;
}

static dibs_status cuckoo_plan(dibs_set_info *info, double, dibs_error *error) {
    dibs_set_options *const options = &info->options;
    RETURN_IF_ERROR(filter_validate_options(options, error));
    *options = select_parameters(options);
    RETURN_IF_ERROR(validate_parameters(options, error));
    if (options->error_rate == 0) {
        options->error_rate = fmax(compute_error_rate(options, 1), MIN_ERROR_RATE);
    }
    const size_t bucket_count = compute_bucket_count(options);
    info->memory = table_estimate_memory(bucket_count * get_bytes_per_bucket(options));
    info->load = compute_load(options, info->count, bucket_count);
    info->error_rate = compute_error_rate(options, info->load);
    return DIBS_OK;
}

static bool cuckoo_create(dibs_set *set) {
    return table_create(&set->tables[FILTER_TABLE],
                        compute_bucket_count(&set->options) * get_bytes_per_bucket(&set->options));
}

static dibs_status cuckoo_attach(dibs_set *set) {
    const dibs_set_options *const options = &set->options;
    const size_t size = set->tables[FILTER_TABLE].size;
    if (filter_validate_options(options, nullptr) != DIBS_OK || !is_supported_geometry(options) ||
        size == 0 || size % (2 * get_bytes_per_bucket(options)) != 0) {
        return DIBS_CORRUPT;
    }
    cuckoo_set *const filter = (cuckoo_set *)set;
    filter->geometry =
        cuckoo_make_geometry(options->cuckoo_fingerprint_bits, options->cuckoo_bucket_size);
    filter->bucket_count = size / get_bytes_per_bucket(options);
    const double slots = (double)(filter->bucket_count * options->cuckoo_bucket_size);
    filter->max_count =
        size_max(options->capacity, (size_t)(slots * fmin(compute_max_load(options), 1)));
    filter->has_default_geometry = filter->geometry.bits == CUCKOO_DEFAULT_BITS &&
                                   filter->geometry.slots == CUCKOO_DEFAULT_SLOTS;
    set->operations = set->kernel->cuckoo;
    return DIBS_OK;
}

static void cuckoo_measure(const dibs_set *set, dibs_set_info *info) {
    info->load = compute_load(&set->options, set->count, ((const cuckoo_set *)set)->bucket_count);
    info->error_rate = compute_error_rate(&set->options, info->load);
}

const set_type cuckoo_set_type = {
    .name = "cuckoo",
    .size = sizeof(cuckoo_set),
    .plan = cuckoo_plan,
    .create = cuckoo_create,
    .attach = cuckoo_attach,
    .measure = cuckoo_measure,
    .prefetch = cuckoo_prefetch,
    .remove = cuckoo_remove,
};
