/* Hashes names, and runs a batch as a software pipeline so that its cache misses overlap. */
#ifndef SETS_KERNELS_PIPELINE_H
#define SETS_KERNELS_PIPELINE_H

#include "sets/set_type.h"

constexpr size_t STEP_SIZE = 8;       /* names hashed at once */
constexpr size_t STAGE_DISTANCE = 64; /* names between one stage and the next */
constexpr size_t INPUT_PREFETCH_DISTANCE = 256;
constexpr size_t RING_SIZE = 256; /* hashes in flight */
constexpr size_t MAX_CACHED_TABLE_SIZE = 4 << 20;

/* Loads a name for a single lookup. If the table is cached, latency matters. Otherwise the
 * instruction count does, since it limits how many lookups can wait for memory at once. */
static ALWAYS_INLINE name_chunk chunk_load_for_lookup(const dibs_set *set, string_view name) {
    return set->tables[0].size <= MAX_CACHED_TABLE_SIZE ? chunk_load_low_latency(name)
                                                        : chunk_load(name);
}

static ALWAYS_INLINE uint64_t hash_short_name(const hash_key *key, name_chunk bytes, size_t size) {
    return hash_mix(size + chunk_compute_nh(bytes, key));
}

static NEVER_INLINE uint64_t hash_long_name(const hash_key *key, string_view name) {
    uint64_t hash = name.size;
    for (size_t start = 0; start < name.size; start += CHUNK_SIZE) {
        const string_view part = {name.data + start, size_min(CHUNK_SIZE, name.size - start)};
        hash = hash_mix(hash + chunk_compute_nh(chunk_load(part), key));
    }
    return hash;
}

static inline uint64_t hash_name(const hash_key *key, string_view name) {
    return LIKELY(name.size <= CHUNK_SIZE) ? hash_short_name(key, chunk_load(name), name.size)
                                           : hash_long_name(key, name);
}

static ALWAYS_INLINE void hash_step(const hash_key *key, const string_view *names, size_t count,
                                    uint64_t *hashes) {
#ifdef HAS_HASH_EIGHT_NAMES
    if (LIKELY(count == STEP_SIZE && hash_eight_names(key, names, hashes))) {
        return;
    }
#endif
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_name(key, names[i]);
    }
}

/* Names and their bytes are usually sequential, but the hardware prefetcher loses the stream at
 * page boundaries and among the random accesses. */
static ALWAYS_INLINE void prefetch_input(const string_view *names, size_t start, size_t count) {
    if (LIKELY(start + INPUT_PREFETCH_DISTANCE + STEP_SIZE <= count)) {
        prefetch(&names[start + INPUT_PREFETCH_DISTANCE]);
        prefetch(&names[start + INPUT_PREFETCH_DISTANCE + STEP_SIZE / 2]);
        for (size_t i = 0; i < STEP_SIZE; i += CACHE_LINE / CHUNK_SIZE) {
            prefetch(names[start + INPUT_PREFETCH_DISTANCE / 2 + i].data);
        }
    }
}

/* The stages for the name at `index`. Each prefetches what the next will read. */
typedef struct {
    void (*begin)(void *job, size_t index, uint64_t hash);
    void (*middle)(void *job, size_t index, uint64_t hash); /* this and `begin` can be nullptr */
    bool (*finish)(void *job, size_t index, uint64_t hash); /* false stops the batch */
} pipeline_stages;

/* Advances each stage by one step; the first stage begins at `start`. Lowers `*count` if the batch
 * stops. `is_full_step` guarantees STEP_SIZE names for every stage, so that the loops unroll. */
static ALWAYS_INLINE void advance_pipeline(const dibs_set *set, const string_view *names,
                                           size_t *count, uint64_t *hashes, size_t start,
                                           bool is_full_step, pipeline_stages stages, void *job) {
    if (is_full_step || start < *count) {
        const size_t size = is_full_step ? STEP_SIZE : size_min(STEP_SIZE, *count - start);
        prefetch_input(names, start, *count);
        hash_step(&set->key, names + start, size, &hashes[start % RING_SIZE]);
        for (size_t i = 0; stages.begin != nullptr && i < size; i++) {
            stages.begin(job, start + i, hashes[start % RING_SIZE + i]);
        }
    }
    if (stages.middle != nullptr) {
        start -= STAGE_DISTANCE; /* a negative value wraps, and so exceeds *count */
        for (size_t i = 0; i < STEP_SIZE && (is_full_step || start + i < *count); i++) {
            stages.middle(job, start + i, hashes[start % RING_SIZE + i]);
        }
    }
    start -= STAGE_DISTANCE;
    for (size_t i = 0; i < STEP_SIZE && (is_full_step || start + i < *count); i++) {
        if (UNLIKELY(!stages.finish(job, start + i, hashes[start % RING_SIZE + i]))) {
            *count = start + i;
            return;
        }
    }
}

/* Returns the number of names that finished. Inlining turns the stages into direct code. */
static ALWAYS_INLINE size_t run_pipeline(const dibs_set *set, const string_view *names,
                                         size_t count, pipeline_stages stages, void *job) {
    uint64_t hashes[RING_SIZE];
    const size_t lag = stages.middle == nullptr ? STAGE_DISTANCE : 2 * STAGE_DISTANCE;
    for (size_t start = 0; start < count + lag; start += STEP_SIZE) {
        if (LIKELY(start >= lag && start + STEP_SIZE <= count)) {
            advance_pipeline(set, names, &count, hashes, start, true, stages, job);
        } else {
            advance_pipeline(set, names, &count, hashes, start, false, stages, job);
        }
    }
    return count;
}

/* The context of a batch, or the first member of a larger context. */
typedef struct {
    const dibs_set *set;
    const string_view *names;
    bool *found;      /* of lookups */
    dibs_set *target; /* of additions: the same set */
    dibs_status status;
} batch_job;

static ALWAYS_INLINE batch_job make_lookup_job(const dibs_set *set, const string_view *names,
                                               bool *found) {
    return (batch_job){.set = set, .names = names, .found = found};
}

static ALWAYS_INLINE const dibs_set *get_job_set(const void *job) {
    return ((const batch_job *)job)->set;
}

/* Defines PREFIX_contains from PREFIX_contains_hash(set, hash). A long name takes a tail call, so
 * that a short one needs no stack frame. */
#define DEFINE_CONTAINS(prefix)                                                                    \
    static NEVER_INLINE bool prefix##_contains_long(const dibs_set *set, string_view name) {       \
        return prefix##_contains_hash(set, hash_long_name(&set->key, name));                       \
    }                                                                                              \
    static bool prefix##_contains(const dibs_set *set, string_view name) {                         \
        return LIKELY(name.size <= CHUNK_SIZE)                                                     \
                   ? prefix##_contains_hash(                                                       \
                         set,                                                                      \
                         hash_short_name(&set->key, chunk_load_for_lookup(set, name), name.size))  \
                   : prefix##_contains_long(set, name);                                            \
    }

/* Defines PREFIX_contains_many from PREFIX_contains_hash and the stage PREFIX_prefetch. */
#define DEFINE_CONTAINS_MANY(prefix)                                                               \
    static ALWAYS_INLINE bool prefix##_finish_lookup(void *context, size_t index, uint64_t hash) { \
        const batch_job *const job = context;                                                      \
        job->found[index] = prefix##_contains_hash(job->set, hash);                                \
        return true;                                                                               \
    }                                                                                              \
    static void prefix##_contains_many(const dibs_set *set, const string_view *names,              \
                                       size_t count, bool *found) {                                \
        batch_job job = make_lookup_job(set, names, found);                                        \
        run_pipeline(set, names, count,                                                            \
                     (pipeline_stages){prefix##_prefetch, nullptr, prefix##_finish_lookup}, &job); \
    }

/* Defines PREFIX_add and PREFIX_add_many from PREFIX_add_hashed(set, name, hash) and a first
 * stage. */
#define DEFINE_ADDITIONS(prefix, begin)                                                            \
    static dibs_status prefix##_add(dibs_set *set, string_view name) {                             \
        return prefix##_add_hashed(set, name, hash_name(&set->key, name));                         \
    }                                                                                              \
    static ALWAYS_INLINE bool prefix##_finish_add(void *context, size_t index, uint64_t hash) {    \
        batch_job *const job = context;                                                            \
        job->status = prefix##_add_hashed(job->target, job->names[index], hash);                   \
        return job->status == DIBS_OK;                                                             \
    }                                                                                              \
    static dibs_status prefix##_add_many(dibs_set *set, const string_view *names, size_t count,    \
                                         size_t *accepted) {                                       \
        batch_job job = {.set = set, .names = names, .target = set};                               \
        *accepted = run_pipeline(set, names, count,                                                \
                                 (pipeline_stages){begin, nullptr, prefix##_finish_add}, &job);    \
        return job.status;                                                                         \
    }

#endif
