#include "sets/hash.h"

#include <math.h>

#include "sets/kernels/kernel.h"

/* Names per bucket. At the planned number, 90% of 12-byte names are stored inline. */
constexpr double PLANNED_NAMES_PER_BUCKET = 6.7;
constexpr double MAX_NAMES_PER_BUCKET = 8;
constexpr size_t REBUILD_BATCH_SIZE = 1024;
constexpr size_t ITERATION_PREFETCH_DISTANCE = 16;

/* Buckets */

constexpr size_t MAX_MOVED_BYTES = 2 * BUCKET_SIZE; /* moved to the arena for one addition */

static void encode_reference(char *entry, size_t offset) {
    const uint64_t reference =
        __builtin_bswap64(~offset << 8 * (sizeof(uint64_t) - REFERENCE_SIZE));
    memcpy(entry, &reference, REFERENCE_SIZE);
}

static size_t find_longest_entry(hash_bucket *bucket, size_t slot_count) {
    size_t best = 0; /* size * BUCKET_SIZE + offset, so that the loop has no branch */
    for (size_t slot = 0; slot < slot_count; slot++) {
        const size_t offset = bucket_get_entry_offset(bucket, slot);
        best = size_max(best, bucket_get_entry_size(bucket, offset) * BUCKET_SIZE + offset);
    }
    return best % BUCKET_SIZE;
}

/* Moves the record at `offset` to reserved capacity in `arena`, and leaves a reference. */
static void move_to_arena(hash_bucket *bucket, size_t slot_count, size_t offset, buffer *arena) {
    const size_t size = bucket_get_entry_size(bucket, offset);
    const size_t free_offset = bucket_get_free_offset(bucket, slot_count);
    char *const record = bucket->bytes + offset;
    memcpy(arena->data + arena->size, record, size);
    encode_reference(record, arena->size);
    arena->size += size;
    memmove(record + REFERENCE_SIZE, record + size, free_offset - offset - size);
    for (size_t slot = 0; slot < slot_count; slot++) {
        bucket_get_slot(bucket, slot)->offset -=
            (uint8_t)((size - REFERENCE_SIZE) * (bucket_get_entry_offset(bucket, slot) > offset));
    }
}

/* Frees space for a record of `size` bytes, or else for a reference. The longest records move to
 * the arena, which minimizes their number. Returns false if the bucket is corrupt. */
static bool make_space(hash_bucket *bucket, size_t slot_count, size_t size, buffer *arena) {
    for (size_t moved_size = 0; moved_size <= MAX_MOVED_BYTES - BUCKET_SIZE;) {
        const size_t free_offset = bucket_get_free_offset(bucket, slot_count);
        if (bucket_has_space(slot_count, free_offset, size)) {
            return true;
        }
        const size_t longest = find_longest_entry(bucket, slot_count);
        const size_t longest_size = bucket_get_entry_size(bucket, longest);
        if (size >= longest_size && bucket_has_space(slot_count, free_offset, REFERENCE_SIZE)) {
            return true;
        }
        if (longest_size <= REFERENCE_SIZE || longest + longest_size > free_offset ||
            free_offset > BUCKET_SIZE) {
            break;
        }
        move_to_arena(bucket, slot_count, longest, arena);
        moved_size += longest_size;
    }
    return false;
}

static void add_slot_and_flags(hash_bucket *bucket, size_t slot_count, uint8_t tag, size_t offset) {
    for (size_t slot = 0; slot < slot_count; slot++) {
        bucket_get_slot(bucket, slot)->offset |=
            bucket_get_slot(bucket, slot)->tag == tag ? SLOT_NEEDS_SEARCH : 0;
    }
    bucket_add_slot(bucket, slot_count, tag, offset);
    for (size_t slot = 0; slot_count + 1 == BUCKET_SLOTS && slot <= BUCKET_SLOTS; slot++) {
        bucket_get_slot(bucket, slot)->offset |= SLOT_NEEDS_SEARCH;
    }
}

/* Adds `name` to a bucket with a free slot. Returns DIBS_FULL if the arena is at its maximum size,
 * DIBS_CORRUPT if the bucket is corrupt, or DIBS_NO_MEMORY. */
static dibs_status bucket_add(hash_bucket *bucket, size_t slot_count, uint8_t tag, string_view name,
                              buffer *arena) {
    if (arena->size + MAX_MOVED_BYTES >= HASH_MAX_ARENA_SIZE) {
        return DIBS_FULL;
    }
    if (!arena_reserve(arena, MAX_MOVED_BYTES + name.size)) {
        return DIBS_NO_MEMORY;
    }
    const size_t size = name.size <= CHUNK_SIZE ? 1 + name.size : BUCKET_SIZE;
    if (!make_space(bucket, slot_count, size, arena)) {
        return DIBS_CORRUPT;
    }
    const size_t free_offset = bucket_get_free_offset(bucket, slot_count);
    if (bucket_has_space(slot_count, free_offset, size)) {
        buffer records = bucket_as_arena(bucket, free_offset);
        arena_append(&records, name);
    } else {
        encode_reference(bucket->bytes + free_offset, arena->size);
        arena_append(arena, name);
    }
    add_slot_and_flags(bucket, slot_count, tag, free_offset);
    return DIBS_OK;
}

/* Visits the inline names that are not removed. Returns false if `visit` stopped the iteration. */
static bool bucket_for_each(hash_bucket *bucket, dibs_set_visitor visit, void *context) {
    const buffer records = bucket_as_arena(bucket, BUCKET_SIZE);
    for (size_t slot = 0; slot < BUCKET_SLOTS && bucket_get_entry_offset(bucket, slot) != 0;
         slot++) {
        const arena_record record =
            arena_get_record(&records, bucket_get_entry_offset(bucket, slot));
        /* A reference has the RECORD_REMOVED bit set. */
        if (!record.is_removed && !visit(record.name, context)) {
            return false;
        }
    }
    return true;
}

/* Lookup and iteration */

/* The location of a record: the arena or bucket that contains it, and its offset there. */
typedef struct {
    buffer container; /* empty if there is no record */
    size_t offset;
} record_location;

static record_location locate_record(const dibs_set *set, hash_bucket *bucket, size_t offset) {
    const size_t arena_offset = decode_reference(bucket->bytes + offset);
    return arena_offset < set->tables[HASH_ARENA].size
               ? (record_location){set->tables[HASH_ARENA], arena_offset}
               : (record_location){bucket_as_arena(bucket, BUCKET_SIZE), offset};
}

typedef struct {
    record_location location;
    bool is_present;
    /* Without a record: where to insert the name. `bucket` is nullptr if all are full. */
    hash_bucket *bucket;
    size_t slot_count;
} hash_position;

static ALWAYS_INLINE hash_position find_name(const dibs_set *set, string_view name, uint64_t hash) {
    const size_t bucket_count = ((const hash_set *)set)->bucket_count;
    hash_bucket *bucket = hash_get_home_bucket(set, hash);
    for (size_t probe_count = 0; probe_count < bucket_count; probe_count++) {
        for (size_t slot = 0; slot < BUCKET_SLOTS; slot++) {
            const size_t offset = bucket_get_entry_offset(bucket, slot);
            if (offset == 0) {
                return (hash_position){.bucket = bucket, .slot_count = slot};
            }
            if (bucket_get_slot(bucket, slot)->tag == (uint8_t)hash) {
                const record_location location = locate_record(set, bucket, offset);
                const arena_record record = arena_get_record(&location.container, location.offset);
                if (string_equals(record.name, name)) {
                    return (hash_position){.location = location, .is_present = !record.is_removed};
                }
            }
        }
        bucket =
            bucket + 1 == hash_get_buckets(set) + bucket_count ? hash_get_buckets(set) : bucket + 1;
    }
    return (hash_position){};
}

bool hash_search(const dibs_set *set, string_view name, uint64_t hash) {
    return find_name(set, name, hash).is_present;
}

/* Visits the buckets with a golden-ratio stride. In index order, the names would cluster at one end
 * of a smaller set with the same seed, and copying them there would take quadratic time. */
static void hash_for_each(const dibs_set *set, dibs_set_visitor visit, void *context) {
    const size_t bucket_count = ((const hash_set *)set)->bucket_count;
    const size_t mask = SIZE_MAX >> __builtin_clzll(bucket_count);
    const size_t stride = (size_t)((double)mask * (sqrt(5) - 1) / 2) | 1;
    for (size_t i = 0; i <= mask; i++) {
        const size_t prefetch_index = (i + ITERATION_PREFETCH_DISTANCE) * stride & mask;
        bucket_prefetch(&hash_get_buckets(set)[size_min(prefetch_index, bucket_count - 1)]);
        const size_t index = i * stride & mask;
        if (index < bucket_count &&
            !bucket_for_each(&hash_get_buckets(set)[index], visit, context)) {
            return;
        }
    }
    arena_for_each(&set->tables[HASH_ARENA], visit, context);
}

/* Sizing and rebuilding */

static size_t compute_bucket_count(uint64_t count) {
    return (size_t)((double)count / PLANNED_NAMES_PER_BUCKET) + 1;
}

static double compute_load(uint64_t count, size_t bucket_count) {
    return (double)count / (double)(bucket_count * BUCKET_SLOTS);
}

/* Returns the fraction of names in the arena, for a Poisson number of names per bucket. */
static double estimate_arena_fraction(double mean_name_size) {
    const double bytes_saved = 1 + mean_name_size - REFERENCE_SIZE;
    if (bytes_saved <= 0 || mean_name_size > CHUNK_SIZE) {
        return mean_name_size > CHUNK_SIZE;
    }
    double arena_count = 0;
    double probability = exp(-PLANNED_NAMES_PER_BUCKET);
    for (unsigned slot_count = 1; slot_count <= BUCKET_SLOTS; slot_count++) {
        probability *= PLANNED_NAMES_PER_BUCKET / slot_count;
        const double excess =
            2 + slot_count * (1 + mean_name_size + sizeof(hash_slot)) - BUCKET_SIZE;
        arena_count += probability * fmax(0, excess / bytes_saved + 0.5);
    }
    return arena_count / PLANNED_NAMES_PER_BUCKET;
}

static dibs_status hash_plan(dibs_set_info *info, double mean_name_size, dibs_error *error) {
    const double arena_count = (double)info->count * estimate_arena_fraction(mean_name_size);
    if (arena_count * (1 + mean_name_size) > (double)HASH_MAX_ARENA_SIZE) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "a hash set holds at most 256 GiB of long names");
    }
    const size_t bucket_count = compute_bucket_count(info->count);
    info->memory = table_estimate_memory(bucket_count * sizeof(hash_bucket)) +
                   arena_estimate_memory((uint64_t)arena_count, mean_name_size);
    info->load = compute_load(info->count, bucket_count);
    return DIBS_OK;
}

static bool create_tables(dibs_set *set, uint64_t capacity) {
    return table_create(&set->tables[HASH_BUCKETS],
                        compute_bucket_count(capacity) * sizeof(hash_bucket)) &&
           arena_preallocate(&set->tables[HASH_ARENA], capacity / 8);
}

static bool hash_create(dibs_set *set) {
    return create_tables(set, set->options.capacity);
}

/* Tombstones count toward the load, since they keep their slots. */
static void update_derived_fields(hash_set *table) {
    table->bucket_count = table->set.tables[HASH_BUCKETS].size / sizeof(hash_bucket);
    const size_t max_count = (size_t)((double)table->bucket_count * MAX_NAMES_PER_BUCKET);
    table->additions_until_rebuild =
        max_count -
        size_min(max_count, table->set.count + size_min(max_count, table->set.removal_count));
}

static dibs_status hash_attach(dibs_set *set) {
    /* An empty table is loaded as nullptr, and lookups add offsets to the arena's address. */
    if (!table_reserve(&set->tables[HASH_ARENA], 0)) {
        return DIBS_NO_MEMORY;
    }
    set->operations = set->kernel->hash;
    update_derived_fields((hash_set *)set);
    const size_t bucket_count = ((const hash_set *)set)->bucket_count;
    const bool is_valid =
        bucket_count > 0 && set->tables[HASH_BUCKETS].size % sizeof(hash_bucket) == 0 &&
        size_max(set->options.capacity, set->count) <= bucket_count * BUCKET_SLOTS;
    return is_valid ? DIBS_OK : DIBS_CORRUPT;
}

static void hash_measure(const dibs_set *set, dibs_set_info *info) {
    info->load = compute_load(set->count, ((const hash_set *)set)->bucket_count);
}

typedef struct {
    hash_set copy;
    dibs_status status;
    size_t count;
    string_view names[REBUILD_BATCH_SIZE]; /* these point into the old tables */
} rebuild_state;

static void flush_names(rebuild_state *state) {
    if (state->status == DIBS_OK) {
        dibs_set *const copy = &state->copy.set;
        size_t accepted = 0;
        state->status = copy->operations.add_many(copy, state->names, state->count, &accepted);
    }
    state->count = 0;
}

static bool copy_name(string_view name, void *context) {
    rebuild_state *const state = context;
    state->names[state->count++] = name;
    if (state->count == REBUILD_BATCH_SIZE) {
        flush_names(state);
    }
    return state->status == DIBS_OK;
}

/* Replaces the tables with ones sized for the current count, without tombstones. */
static dibs_status rebuild_tables(hash_set *table) {
    const dibs_set *const old = &table->set;
    rebuild_state state = {.copy.set = set_copy_without_tables(old)};
    dibs_set *const copy = &state.copy.set;
    if (!create_tables(copy, size_max(old->options.capacity, old->count + old->count / 2))) {
        set_free_tables(copy);
        return DIBS_NO_MEMORY;
    }
    update_derived_fields(&state.copy);
    hash_for_each(old, copy_name, &state);
    flush_names(&state);
    set_free_tables(state.status == DIBS_OK ? &table->set : copy);
    if (state.status == DIBS_OK) {
        *table = state.copy;
    }
    return state.status;
}

/* Addition and removal */

dibs_status hash_insert(dibs_set *set, string_view name, uint64_t hash) {
    hash_position position = find_name(set, name, hash);
    if (position.location.container.size > 0) {
        arena_set_removed(&position.location.container, position.location.offset, false);
        set->count += !position.is_present;
        set->removal_count -= !position.is_present;
        return DIBS_OK;
    }
    if (((hash_set *)set)->additions_until_rebuild == 0) {
        const dibs_status status = rebuild_tables((hash_set *)set);
        if (status != DIBS_OK) {
            return status;
        }
        position = find_name(set, name, hash);
    }
    const dibs_status status = position.bucket == nullptr
                                   ? DIBS_CORRUPT
                                   : bucket_add(position.bucket, position.slot_count, (uint8_t)hash,
                                                name, &set->tables[HASH_ARENA]);
    if (status == DIBS_OK) {
        hash_count_addition(set);
    }
    return status;
}

static dibs_status hash_remove(dibs_set *set, string_view name) {
    hash_position position = find_name(set, name, set_hash_name(set, name));
    if (!position.is_present) {
        return DIBS_NOT_FOUND;
    }
    arena_set_removed(&position.location.container, position.location.offset, true);
    set->count--;
    set->removal_count++;
    return DIBS_OK;
}

const set_type hash_set_type = {
    .name = "hash",
    .size = sizeof(hash_set),
    .is_exact = true,
    .plan = hash_plan,
    .create = hash_create,
    .attach = hash_attach,
    .measure = hash_measure,
    .prefetch = hash_prefetch,
    .remove = hash_remove,
    .for_each = hash_for_each,
};
