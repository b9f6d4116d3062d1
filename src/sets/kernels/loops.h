/* The hot loops of every set type. The file of an instruction set defines KERNEL, KERNEL_NAME and
 * the primitives below, and then includes this file, which defines the set_kernel.
 *
 *   name_chunk               CHUNK_SIZE bytes in registers
 *   chunk_load               loads a name of up to that size, zero-padded; never reads past it
 *   chunk_load_low_latency   the same, with a lower latency and possibly more instructions
 *   chunk_store              stores the complete chunk
 *   chunk_store_prefix       stores its first `size` bytes, and changes no others
 *   chunk_get_first_word     returns its first 8 bytes, little-endian
 *   chunk_compute_nh         returns its NH sum (hashing.h)
 *   chunk_count_common       returns the size of its common prefix with `data`
 *   chunk_matches_record     tests whether `data` has `header` and then its first `size` bytes
 *   hash_eight_names         optional, with HAS_HASH_EIGHT_NAMES; false if one exceeds a chunk
 *   block_contains_tag       tests whether one of TAGS_PER_BLOCK tags equals `tag`
 *   find_first_slot          returns a bucket's first slot with `tag`, or else the terminator
 *   words_contain_lane       tests whether a 16-bit lane of two words equals `lane`
 *   block_test_bits          tests the 8 bits of a Bloom block that `bits` selects
 *   block_set_bits           sets them
 *   count_heads_below        counts the BRANCH_HEADS numbers that are less than `head`
 *   find_key_at_least        returns the first index at or after `from` whose key is at least
 *                            `key`, or else any number that is at least leaf->count */
#ifndef SETS_KERNELS_LOOPS_H
#define SETS_KERNELS_LOOPS_H

#include "sets/bloom.h"
#include "sets/cuckoo.h"
#include "sets/hash.h"
#include "sets/kernels/kernel.h"
#include "sets/kernels/pipeline.h"
#include "sets/linear.h"
#include "sets/sorted.h"

/* Bloom filter, in both layouts */

static ALWAYS_INLINE void blocked_prefetch(void *job, size_t, uint64_t hash) {
    prefetch(bloom_get_block(get_job_set(job), hash));
}

static ALWAYS_INLINE bool blocked_contains_hash(const dibs_set *set, uint64_t hash) {
    return block_test_bits(bloom_get_block(set, hash), (uint32_t)hash);
}

static ALWAYS_INLINE dibs_status blocked_add_hashed(dibs_set *set, string_view, uint64_t hash) {
    bloom_block *const block = bloom_get_block(set, hash);
    const bool is_present = block_test_bits(block, (uint32_t)hash);
    if (UNLIKELY(bloom_is_full(set))) {
        return is_present ? DIBS_OK : DIBS_FULL;
    }
    set->count += !is_present;
    block_set_bits(block, (uint32_t)hash);
    return DIBS_OK;
}

DEFINE_CONTAINS(blocked)
DEFINE_CONTAINS_MANY(blocked)
DEFINE_ADDITIONS(blocked, blocked_prefetch)

static ALWAYS_INLINE void classic_prefetch(void *job, size_t, uint64_t hash) {
    bloom_prefetch_bits(get_job_set(job), hash);
}

/* Without an early exit, the k cache misses overlap, and no branch depends on them. */
static ALWAYS_INLINE bool classic_contains_hash(const dibs_set *set, uint64_t hash) {
    uint64_t missing = 0;
    for (unsigned i = 0; i < set->options.bloom_hashes; i++) {
        const bloom_bit bit = bloom_next_bit(set, &hash);
        missing |= bit.mask & ~*bit.word;
    }
    return missing == 0;
}

static ALWAYS_INLINE dibs_status classic_add_hashed(dibs_set *set, string_view, uint64_t hash) {
    if (UNLIKELY(bloom_is_full(set))) {
        return classic_contains_hash(set, hash) ? DIBS_OK : DIBS_FULL;
    }
    uint64_t missing = 0;
    for (unsigned i = 0; i < set->options.bloom_hashes; i++) {
        const bloom_bit bit = bloom_next_bit(set, &hash);
        missing |= bit.mask & ~*bit.word;
        *bit.word |= bit.mask;
    }
    set->count += missing != 0;
    return DIBS_OK;
}

DEFINE_CONTAINS(classic)
DEFINE_CONTAINS_MANY(classic)
DEFINE_ADDITIONS(classic, classic_prefetch)

/* Cuckoo filter, compiled once for the default geometry and once for any */

constexpr size_t MAX_SEARCH_BUCKETS = 4096;

static ALWAYS_INLINE bool buckets_contain_fingerprint(cuckoo_table table,
                                                      cuckoo_position position) {
    const cuckoo_geometry geometry = table.geometry;
    if (geometry.bits == CUCKOO_DEFAULT_BITS && geometry.slots == CUCKOO_DEFAULT_SLOTS) {
        return words_contain_lane(load64(cuckoo_get_bucket(table, position.primary)),
                                  load64(cuckoo_get_bucket(table, position.alternate)),
                                  (uint16_t)position.fingerprint);
    }
    const uint64_t pattern = position.fingerprint * geometry.low_bits;
    uint64_t matches = 0;
    size_t offset = 0;
    do {
        const uint64_t primary =
            load64(cuckoo_get_bucket(table, position.primary) + offset) ^ pattern;
        const uint64_t alternate =
            load64(cuckoo_get_bucket(table, position.alternate) + offset) ^ pattern;
        matches |= find_zero_lanes(primary, geometry.low_bits, geometry.bits) |
                   find_zero_lanes(alternate, geometry.low_bits, geometry.bits);
        offset += geometry.word_size;
    } while (offset < geometry.bucket_size);
    return matches != 0;
}

static ALWAYS_INLINE bool has_free_slot(cuckoo_table table, size_t bucket) {
    return cuckoo_read_slot(table, bucket, table.geometry.slots - 1) == 0;
}

/* The search tree is an array. Nodes 0 and 1 are the name's buckets, and node 2 + b * n + s is the
 * alternate bucket of slot s of node n. Shifts the fingerprints along the path to `node`. */
static ALWAYS_INLINE void shift_along_path(cuckoo_table table, const size_t *buckets, size_t node,
                                           uint64_t fingerprint) {
    size_t free_slot = cuckoo_count_occupied(table, buckets[node]);
    while (node >= 2) {
        const size_t parent = (node - 2) >> __builtin_ctz(table.geometry.slots);
        const size_t slot = (node - 2) & (table.geometry.slots - 1);
        cuckoo_write_slot(table, buckets[node], free_slot,
                          cuckoo_read_slot(table, buckets[parent], slot));
        node = parent;
        free_slot = slot;
    }
    cuckoo_write_slot(table, buckets[node], free_slot, fingerprint);
}

/* Lists the alternate bucket of each fingerprint in two buckets. */
static ALWAYS_INLINE void list_alternates(cuckoo_table table, const size_t from[static 2],
                                          size_t *to) {
    for (size_t side = 0; side < 2; side++) {
        for (size_t slot = 0; slot < table.geometry.slots; slot++) {
            *to++ =
                cuckoo_get_alternate(table, from[side], cuckoo_read_slot(table, from[side], slot));
        }
    }
}

/* Inserts when both buckets are full. The search is breadth first, so the path is a shortest one
 * and visits no bucket twice. */
static ALWAYS_INLINE bool insert_by_relocation(cuckoo_table table, cuckoo_position position) {
    const size_t moves = 2 * (size_t)table.geometry.slots;
    size_t buckets[MAX_SEARCH_BUCKETS];
    buckets[0] = position.primary;
    buckets[1] = position.alternate;
    for (size_t parent = 0, end = 2; end + moves <= MAX_SEARCH_BUCKETS; parent += 2, end += moves) {
        list_alternates(table, &buckets[parent], &buckets[end]);
        unsigned free_mask = 0; /* computed without branches, so that the cache misses overlap */
        for (size_t move = 0; move < moves; move++) {
            free_mask |= (unsigned)has_free_slot(table, buckets[end + move]) << move;
        }
        if (free_mask != 0) {
            shift_along_path(table, buckets, end + (size_t)__builtin_ctz(free_mask),
                             position.fingerprint);
            return true;
        }
    }
    return false;
}

/* Inserts into the emptier bucket. Returns false if both are full. */
static ALWAYS_INLINE bool insert_directly(cuckoo_table table, cuckoo_position position) {
    const cuckoo_geometry geometry = table.geometry;
    if (geometry.bucket_size > geometry.word_size) {
        const size_t bucket = cuckoo_count_occupied(table, position.alternate) <
                                      cuckoo_count_occupied(table, position.primary)
                                  ? position.alternate
                                  : position.primary;
        const bool has_space = has_free_slot(table, bucket);
        if (has_space) {
            cuckoo_write_slot(table, bucket, cuckoo_count_occupied(table, bucket),
                              position.fingerprint);
        }
        return has_space;
    }
    /* Occupied slots come first, so of two words the smaller number is the emptier. */
    const uint64_t primary =
        load64(cuckoo_get_bucket(table, position.primary)) & geometry.word_mask;
    const uint64_t alternate =
        load64(cuckoo_get_bucket(table, position.alternate)) & geometry.word_mask;
    const uint64_t emptier = size_min(primary, alternate);
    if (UNLIKELY(emptier > geometry.word_mask >> geometry.bits)) {
        return false;
    }
    const size_t bucket_toggle =
        (position.primary ^ position.alternate) & -(size_t)(alternate < primary);
    char *const word = cuckoo_get_bucket(table, position.primary ^ bucket_toggle);
    store64(word,
            (load64(word) & ~geometry.word_mask) | emptier << geometry.bits | position.fingerprint);
    return true;
}

static ALWAYS_INLINE bool has_default_geometry(const dibs_set *set) {
    return LIKELY(((const cuckoo_set *)set)->has_default_geometry);
}

static NEVER_INLINE bool cuckoo_relocate(const dibs_set *set, cuckoo_position position) {
    return has_default_geometry(set) ? insert_by_relocation(cuckoo_get_default_table(set), position)
                                     : insert_by_relocation(cuckoo_get_table(set), position);
}

static ALWAYS_INLINE dibs_status cuckoo_insert(dibs_set *set, cuckoo_table table,
                                               cuckoo_position position) {
    if (UNLIKELY(set->count >= ((cuckoo_set *)set)->max_count) ||
        !(insert_directly(table, position) || cuckoo_relocate(set, position))) {
        return DIBS_FULL;
    }
    set->count++;
    return DIBS_OK;
}

static dibs_status cuckoo_add(dibs_set *set, string_view name) {
    const cuckoo_table table = cuckoo_get_table(set);
    return cuckoo_insert(set, table, cuckoo_get_position(table, hash_name(&set->key, name)));
}

static ALWAYS_INLINE bool table_contains_hash(cuckoo_table table, uint64_t hash) {
    return buckets_contain_fingerprint(table, cuckoo_get_position(table, hash));
}

static NEVER_INLINE bool cuckoo_contains_any_geometry(const dibs_set *set, uint64_t hash) {
    return table_contains_hash(cuckoo_get_table(set), hash);
}

static ALWAYS_INLINE bool cuckoo_contains_hash(const dibs_set *set, uint64_t hash) {
    return has_default_geometry(set) ? table_contains_hash(cuckoo_get_default_table(set), hash)
                                     : cuckoo_contains_any_geometry(set, hash);
}

DEFINE_CONTAINS(cuckoo)

typedef struct {
    batch_job batch;
    cuckoo_table table;
    cuckoo_position *positions; /* a ring buffer */
} cuckoo_job;

static ALWAYS_INLINE void cuckoo_prefetch_position(void *context, size_t index, uint64_t hash) {
    const cuckoo_job *const job = context;
    job->positions[index % RING_SIZE] = cuckoo_get_position(job->table, hash);
    cuckoo_prefetch_buckets(job->table, job->positions[index % RING_SIZE]);
}

static ALWAYS_INLINE bool cuckoo_finish_lookup(void *context, size_t index, uint64_t) {
    const cuckoo_job *const job = context;
    job->batch.found[index] =
        buckets_contain_fingerprint(job->table, job->positions[index % RING_SIZE]);
    return true;
}

static ALWAYS_INLINE void prefetch_alternates(void *context, size_t index, uint64_t) {
    const cuckoo_job *const job = context;
    const cuckoo_position position = job->positions[index % RING_SIZE];
    const bool is_primary_free = has_free_slot(job->table, position.primary);
    const bool is_alternate_free = has_free_slot(job->table, position.alternate);
    if (UNLIKELY(is_primary_free + is_alternate_free == 0)) {
        size_t moves[2 * CUCKOO_MAX_SLOTS];
        list_alternates(job->table, (size_t[]){position.primary, position.alternate}, moves);
        for (size_t i = 0; i < 2 * (size_t)job->table.geometry.slots; i++) {
            prefetch(cuckoo_get_bucket(job->table, moves[i]));
        }
    }
}

static ALWAYS_INLINE bool cuckoo_finish_add(void *context, size_t index, uint64_t) {
    const cuckoo_job *const job = context;
    return cuckoo_insert(job->batch.target, job->table, job->positions[index % RING_SIZE]) ==
           DIBS_OK;
}

static ALWAYS_INLINE size_t cuckoo_run_batch(batch_job batch, size_t count,
                                             pipeline_stages stages) {
    cuckoo_position positions[RING_SIZE];
    if (has_default_geometry(batch.set)) {
        return run_pipeline(batch.set, batch.names, count, stages,
                            &(cuckoo_job){batch, cuckoo_get_default_table(batch.set), positions});
    }
    return run_pipeline(batch.set, batch.names, count, stages,
                        &(cuckoo_job){batch, cuckoo_get_table(batch.set), positions});
}

static void cuckoo_contains_many(const dibs_set *set, const string_view *names, size_t count,
                                 bool *found) {
    cuckoo_run_batch(make_lookup_job(set, names, found), count,
                     (pipeline_stages){cuckoo_prefetch_position, nullptr, cuckoo_finish_lookup});
}

static dibs_status cuckoo_add_many(dibs_set *set, const string_view *names, size_t count,
                                   size_t *accepted) {
    const batch_job batch = {.set = set, .names = names, .target = set};
    *accepted = cuckoo_run_batch(
        batch, count,
        (pipeline_stages){cuckoo_prefetch_position, prefetch_alternates, cuckoo_finish_add});
    return *accepted == count ? DIBS_OK : DIBS_FULL;
}

/* Hash table
 *
 * A name's presence is unpredictable, so a lookup does not branch on it. It always compares one
 * record: that of the first matching tag, or else byte 0 of the bucket. Each integer instruction
 * that waits for the bucket occupies a scheduler entry, so fewer of them let more lookups overlap.
 */

static ALWAYS_INLINE const char *resolve_record(const dibs_set *set, const hash_bucket *bucket,
                                                size_t offset) {
    const buffer *const arena = &set->tables[HASH_ARENA];
    const size_t arena_offset = decode_reference(bucket->bytes + offset);
    return select_unpredictable(arena_offset < arena->size, arena->data + arena_offset,
                                bucket->bytes + offset);
}

static ALWAYS_INLINE bool short_record_equals(const char *record, name_chunk bytes, size_t size) {
    return chunk_matches_record((uint8_t)(size + 1), bytes, size, record);
}

static NEVER_INLINE bool hash_contains_long(const dibs_set *set, string_view name) {
    return hash_search(set, name, hash_long_name(&set->key, name));
}

static bool hash_contains(const dibs_set *set, string_view name) {
    if (UNLIKELY(name.size > CHUNK_SIZE)) {
        return hash_contains_long(set, name);
    }
    const name_chunk bytes = chunk_load_for_lookup(set, name);
    const uint64_t hash = hash_short_name(&set->key, bytes, name.size);
    hash_bucket *const bucket = hash_get_home_bucket(set, hash);
    prefetch(bucket);
    const size_t offset = find_first_slot(bucket, (uint8_t)hash)->offset;
    if (UNLIKELY(offset >= SLOT_NEEDS_SEARCH)) {
        return hash_search(set, name, hash);
    }
    if (UNLIKELY((bucket->bytes[offset] & RECORD_REMOVED) != 0)) { /* a tombstone or a reference */
        return short_record_equals(resolve_record(set, bucket, offset), bytes, name.size);
    }
    return short_record_equals(bucket->bytes + offset, bytes, name.size);
}

typedef struct {
    batch_job lookup;
    const char *records[RING_SIZE]; /* nullptr where a full search is needed */
} hash_lookup_job;

static ALWAYS_INLINE void prefetch_home_bucket(void *job, size_t, uint64_t hash) {
    hash_prefetch(get_job_set(job), hash);
}

static ALWAYS_INLINE void hash_prefetch_record(void *context, size_t index, uint64_t hash) {
    hash_lookup_job *const job = context;
    hash_bucket *const bucket = hash_get_home_bucket(job->lookup.set, hash);
    const size_t offset = find_first_slot(bucket, (uint8_t)hash)->offset;
    const char *const record = resolve_record(job->lookup.set, bucket, offset % SLOT_NEEDS_SEARCH);
    prefetch(record);
    prefetch(record + CHUNK_SIZE);
    job->records[index % RING_SIZE] =
        select_unpredictable(offset < SLOT_NEEDS_SEARCH, record, nullptr);
}

static ALWAYS_INLINE bool hash_finish_lookup(void *context, size_t index, uint64_t hash) {
    const hash_lookup_job *const job = context;
    const string_view name = job->lookup.names[index];
    const char *const record = job->records[index % RING_SIZE];
    job->lookup.found[index] = LIKELY(record != nullptr && name.size <= CHUNK_SIZE)
                                   ? short_record_equals(record, chunk_load(name), name.size)
                                   : hash_search(job->lookup.set, name, hash);
    return true;
}

static void hash_contains_many(const dibs_set *set, const string_view *names, size_t count,
                               bool *found) {
    hash_lookup_job job;
    job.lookup = make_lookup_job(set, names, found);
    run_pipeline(set, names, count,
                 (pipeline_stages){prefetch_home_bucket, hash_prefetch_record, hash_finish_lookup},
                 &job);
}

/* The fast path handles a new tag whose record fits in the home bucket. */
static ALWAYS_INLINE dibs_status hash_add_hashed(dibs_set *set, string_view name, uint64_t hash) {
    hash_bucket *const bucket = hash_get_home_bucket(set, hash);
    const hash_slot *const slot = find_first_slot(bucket, (uint8_t)hash);
    const size_t slot_count = (size_t)(bucket_get_slot(bucket, 0) - slot);
    const size_t free_offset = bucket_get_free_offset(bucket, slot_count);
    if (UNLIKELY(slot->offset != 0 || slot_count + 1 >= BUCKET_SLOTS || name.size > CHUNK_SIZE ||
                 !bucket_has_space(slot_count, free_offset, 1 + name.size) ||
                 ((hash_set *)set)->additions_until_rebuild == 0)) {
        return hash_insert(set, name, hash);
    }
    buffer records = bucket_as_arena(bucket, free_offset);
    chunk_store_prefix(chunk_load(name), name.size, arena_begin_record(&records, name.size));
    bucket_add_slot(bucket, slot_count, (uint8_t)hash, free_offset);
    hash_count_addition(set);
    return DIBS_OK;
}

DEFINE_ADDITIONS(hash, prefetch_home_bucket)

/* Linear search */

constexpr size_t TAGS_PER_GROUP = 2 * sizeof(uint64_t) / sizeof(uint16_t);

static ALWAYS_INLINE bool group_contains_tag(const uint16_t *tags, uint16_t tag) {
    return words_contain_lane(load64(tags), load64(tags + TAGS_PER_GROUP / 2), tag);
}

static size_t find_tag(const uint16_t *tags, size_t from, size_t to, uint16_t tag) {
    /* The first block can be unaligned. Later ones are aligned, so the second may overlap it. */
    if (from + TAGS_PER_BLOCK <= to && !block_contains_tag(tags + from, tag)) {
        from = round_up(from + 1, TAGS_PER_BLOCK);
        while (from + TAGS_PER_BLOCK <= to && !block_contains_tag(tags + from, tag)) {
            from += TAGS_PER_BLOCK;
        }
    }
    while (from + TAGS_PER_GROUP <= to && !group_contains_tag(tags + from, tag)) {
        from += TAGS_PER_GROUP;
    }
    while (from < to && tags[from] != tag) {
        from++;
    }
    return from;
}

/* As arena_append(), but with no branch on a short name's size. */
static ALWAYS_INLINE void arena_append_inline(buffer *arena, string_view name) {
    if (LIKELY(name.size <= CHUNK_SIZE)) {
        chunk_store(chunk_load(name), arena_begin_record(arena, name.size));
    } else {
        arena_append(arena, name);
    }
}

static ALWAYS_INLINE dibs_status linear_add_hashed(dibs_set *set, string_view name, uint64_t hash) {
    if (UNLIKELY(!linear_reserve(set, name))) {
        return DIBS_NO_MEMORY;
    }
    linear_append_tag(set, hash, set->tables[LINEAR_NAMES].size);
    arena_append_inline(&set->tables[LINEAR_NAMES], name);
    set->count++;
    return DIBS_OK;
}

DEFINE_ADDITIONS(linear, nullptr)

/* Sorted set: the descent of the tree, and the search of a leaf */

static ALWAYS_INLINE size_t find_branch_slot(const dibs_set *set, const sorted_branch *branch,
                                             string_view name) {
    const size_t prefix_size = size_min(branch->prefix_size, name.size);
    const string_view rest = {name.data + prefix_size,
                              size_min(name.size - prefix_size, CHUNK_SIZE)};
    const uint64_t head = __builtin_bswap64(chunk_get_first_word(chunk_load(rest)));
    const size_t slot = count_heads_below(branch->heads, head);
    return LIKELY(branch->heads[slot] != head) ? slot : sorted_break_tie(set, branch, slot, name);
}

static ALWAYS_INLINE void prefetch_branch(const dibs_set *set, uint32_t index) {
    prefetch_lines(sorted_get_branch(set, index), offsetof(sorted_branch, fences));
}

static ALWAYS_INLINE void sorted_descend(const dibs_set *set, string_view name, sorted_path *path) {
    name.data = name.size == 0 ? "" : name.data;
    uint32_t index = 0;
    for (size_t level = sorted_get_branch(set, 0)->level + 1U; level-- > 0;) {
        const sorted_branch *const branch = sorted_get_branch(set, index);
        path->branches[level] = index;
        path->slots[level] = (uint8_t)find_branch_slot(set, branch, name);
        index = branch->children[path->slots[level]];
        if (level == 0) {
            prefetch_leaf(set, index);
        } else {
            prefetch_branch(set, index);
        }
    }
}

/* Returns the size of the common prefix of `rest` and a suffix in a leaf. */
static ALWAYS_INLINE size_t count_common_bytes(string_view rest, string_view suffix) {
    const size_t max_size = size_min(rest.size, suffix.size);
    size_t common = 0;
    size_t step = 0;
    do {
        const string_view part = {rest.data + common, size_min(max_size - common, CHUNK_SIZE)};
        step = chunk_count_common(chunk_load(part), suffix.data + common);
        common += step;
    } while (UNLIKELY(step == CHUNK_SIZE && common < max_size));
    return size_min(common, max_size);
}

/* Invariant: every entry before `index` is less than `name`, and the last of them shares `matched`
 * bytes with it. An entry that shares more with its predecessor, or as many and then has a smaller
 * byte, is also less than `name`. Those are exactly the entries with a smaller key. */
static ALWAYS_INLINE leaf_position search_entries(const sorted_leaf *leaf, string_view name) {
    size_t matched = 0;
    for (size_t index = 0;; index++) {
        const uint16_t key = leaf_make_key(matched, name.data[matched]);
        index = size_min(find_key_at_least(leaf, index, key), leaf->count);
        if ((index == leaf->count) | (leaf->keys[index] != key)) {
            return (leaf_position){(uint8_t)index, (uint8_t)matched,
                                   (uint8_t)leaf_get_shared_size(leaf->keys[index]), false};
        }
        const string_view suffix = leaf_get_suffix(leaf, index);
        const string_view rest = {name.data + matched + 1, name.size - matched - 1};
        const size_t common = count_common_bytes(rest, suffix);
        const size_t shared = matched + 1 + common;
        const uint8_t next = (uint8_t)name.data[size_min(shared, name.size - 1)];
        if ((common == rest.size) |
            ((common < suffix.size) & ((uint8_t)suffix.data[common] > next))) {
            const bool found = (common == rest.size) & (common == suffix.size);
            return (leaf_position){(uint8_t)index, (uint8_t)matched, (uint8_t)shared, found};
        }
        matched = shared;
    }
}

static leaf_position search_leaf(const sorted_leaf *leaf, string_view name) {
    return search_entries(leaf, name);
}

static ALWAYS_INLINE bool leaf_contains(const dibs_set *set, uint32_t leaf, string_view name) {
    return LIKELY(leaf_can_store(name)) ? search_entries(sorted_get_leaf(set, leaf), name).found
                                        : sorted_contains_fence(set, name);
}

static bool sorted_contains(const dibs_set *set, string_view name) {
    sorted_path path;
    path.branches[0] = path.slots[0] = 0;
    sorted_descend(set, name, &path);
    return leaf_contains(set, path_get_leaf(set, &path), name);
}

/* Descends level by level, so that one name's cache misses overlap with the others' comparisons. */
static void sorted_find_leaves(const dibs_set *set, const string_view *names, size_t count,
                               uint32_t *nodes) {
    memset(nodes, 0, count * sizeof *nodes);
    for (size_t level = sorted_get_branch(set, 0)->level + 1U; level-- > 0;) {
        for (size_t i = 0; i < count; i++) {
            if (level <= 1 && i + NODE_PREFETCH_DISTANCE < count) {
                prefetch_branch(set, nodes[i + NODE_PREFETCH_DISTANCE]);
            }
            const sorted_branch *const branch = sorted_get_branch(set, nodes[i]);
            nodes[i] =
                branch->children[names[i].size == 0 ? 0 : find_branch_slot(set, branch, names[i])];
        }
    }
}

static void sorted_contains_many(const dibs_set *set, const string_view *names, size_t count,
                                 bool *found) {
    for (size_t start = 0; start < count; start += SORTED_GROUP_SIZE) {
        const size_t size = size_min(SORTED_GROUP_SIZE, count - start);
        uint32_t leaves[SORTED_GROUP_SIZE];
        sorted_find_leaves(set, names + start, size, leaves);
        for (size_t i = 0; i < size; i++) {
            prefetch_leaves_ahead(set, leaves, i, size);
            found[start + i] = leaf_contains(set, leaves[i], names[start + i]);
        }
    }
}

#define OPERATIONS(prefix)                                                                         \
    {prefix##_contains, prefix##_contains_many, prefix##_add, prefix##_add_many}

const set_kernel KERNEL = {
    .name = KERNEL_NAME,
    .linear = {.add = linear_add, .add_many = linear_add_many},
    .sorted = {.contains = sorted_contains, .contains_many = sorted_contains_many},
    .hash = OPERATIONS(hash),
    .blocked_bloom = OPERATIONS(blocked),
    .classic_bloom = OPERATIONS(classic),
    .cuckoo = OPERATIONS(cuckoo),
    .hash_name = hash_name,
    .find_tag = find_tag,
    .sorted_descend = sorted_descend,
    .sorted_find_leaves = sorted_find_leaves,
    .search_leaf = search_leaf,
};

#endif
