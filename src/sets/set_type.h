/* The interface between dibs_set and a set type.
 *
 * A set keeps all its data in its tables, so set.c and set_file.c can free, measure, save and load
 * a set of any type. A type's own struct begins with a dibs_set, and adds only fields that it can
 * derive from the tables and the options. */
#ifndef SETS_SET_TYPE_H
#define SETS_SET_TYPE_H

#include <dibs/sets.h>

#include "base/buffer.h"
#include "base/error.h"
#include "sets/hashing.h"

constexpr size_t TABLE_COUNT = 3;
constexpr size_t TABLE_PADDING = CHUNK_SIZE; /* readable bytes after a table, for vector loads */

typedef struct set_kernel set_kernel;
typedef struct set_type set_type;

/* The hot operations. Each has the contract of the dibs_set_*() function of the same name, except
 * that `accepted` is never nullptr. */
typedef struct {
    bool (*contains)(const dibs_set *set, string_view name);
    void (*contains_many)(const dibs_set *set, const string_view *names, size_t count, bool *found);
    dibs_status (*add)(dibs_set *set, string_view name);
    dibs_status (*add_many)(dibs_set *set, const string_view *names, size_t count,
                            size_t *accepted);
} set_operations;

struct dibs_set {
    set_operations operations;
    hash_key key;
    buffer tables[TABLE_COUNT];
    uint64_t count;
    uint64_t removal_count; /* since the last rebuild, in the types that rebuild */
    const set_kernel *kernel;
    const set_type *type;
    dibs_set_options options;
};

struct set_type {
    const char *name;
    size_t size; /* of the struct that begins with the dibs_set */
    bool is_exact;

    /* Validates info->options and fills in its defaults. Predicts the memory of the tables, the
     * load and the error rate at capacity. */
    dibs_status (*plan)(dibs_set_info *info, double mean_name_size, dibs_error *error);

    /* Allocates the tables of an empty set from planned options. Returns false if out of memory. */
    bool (*create)(dibs_set *set);

    /* Sets `operations` and the derived fields. The tables and options can come from an untrusted
     * file: returns DIBS_CORRUPT unless every operation will stay in bounds and terminate. */
    dibs_status (*attach)(dibs_set *set);

    /* Sets the current load and error rate. If it is nullptr, they are 1 and 0. */
    void (*measure)(const dibs_set *set, dibs_set_info *info);

    /* Each is nullptr if the type does not support it. An exact type must have for_each(). */
    void (*prefetch)(const dibs_set *set, uint64_t hash);
    dibs_status (*remove)(dibs_set *set, string_view name);
    void (*for_each)(const dibs_set *set, dibs_set_visitor visit, void *context);
    void (*for_each_from)(const dibs_set *set, string_view first, dibs_set_visitor visit,
                          void *context);
    dibs_status (*merge)(dibs_set *into, const dibs_set *from);
};

/* For set_file.c: allocates a set without tables. options->kind must be valid. Returns
 * DIBS_UNSUPPORTED if the CPU cannot run options->kernel, or DIBS_NO_MEMORY. */
[[nodiscard]] dibs_status set_allocate(dibs_set **out, const dibs_set_options *options,
                                       dibs_error *error);

static inline void set_free_tables(dibs_set *set) {
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        buffer_free(&set->tables[i]);
    }
}

/* Returns an empty copy of `set` for a rebuild, which must then create its tables. */
static inline dibs_set set_copy_without_tables(const dibs_set *set) {
    dibs_set copy = *set;
    memset(copy.tables, 0, sizeof copy.tables);
    copy.count = copy.removal_count = 0;
    return copy;
}

/* Returns nonzero if and only if a lane of `word` is zero: only such a lane borrows from its top
 * bit when 1 is subtracted from each. `ones` has the lowest bit of each lane set. */
static inline uint64_t find_zero_lanes(uint64_t word, uint64_t ones, unsigned lane_bits) {
    return (word - ones) & ~word & ones << (lane_bits - 1);
}

/* Grows an empty table to `size` zero bytes, with no spare capacity. */
[[nodiscard]] static inline bool table_create(buffer *table, size_t size) {
    if (!buffer_grow(table, size + TABLE_PADDING)) {
        return false;
    }
    buffer_populate(table);
    table->size = size;
    return true;
}

/* Predicts buffer_get_memory_usage() of a table from table_create(), to within a page. */
static inline size_t table_estimate_memory(size_t size) {
    return round_up(size + TABLE_PADDING, buffer_get_granularity(size + TABLE_PADDING));
}

[[nodiscard]] static inline bool table_reserve(buffer *table, size_t extra) {
    return buffer_reserve(table, extra + TABLE_PADDING);
}

/* Shared by the filters */

enum : uint8_t {
    FILTER_TABLE
};

/* Below this rate, collisions of the hash function itself would be significant. */
constexpr double MIN_ERROR_RATE = 1e-8;

[[nodiscard]] static inline dibs_status filter_validate_options(const dibs_set_options *options,
                                                                dibs_error *error) {
    if (options->capacity == 0) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "a filter needs a capacity");
    }
    const double rate = options->error_rate;
    if (rate != 0 && !(rate >= MIN_ERROR_RATE && rate < 1)) {
        return FAIL(error, DIBS_BAD_ARGUMENT,
                    "an error rate must be at least %g and below 1, not %g", MIN_ERROR_RATE, rate);
    }
    return DIBS_OK;
}

#endif
