#include "sets/linear.h"

#include "sets/kernels/kernel.h"

/* A batch shares one pass: each segment of tags is scanned for every name while it is in L1. */
constexpr size_t TAGS_PER_SEGMENT = 64 * TAGS_PER_BLOCK;
constexpr size_t NAMES_PER_PASS = 1024;
constexpr size_t NO_INDEX = SIZE_MAX;

static size_t get_checkpoint(const dibs_set *set, size_t index) {
    return ((const uint64_t *)set->tables[LINEAR_CHECKPOINTS].data)[index / NAMES_PER_CHECKPOINT];
}

static size_t find_record_offset(const dibs_set *set, size_t index) {
    size_t offset = get_checkpoint(set, index);
    for (size_t skipped = 0; skipped < index % NAMES_PER_CHECKPOINT; skipped++) {
        offset = arena_get_record(&set->tables[LINEAR_NAMES], offset).next_offset;
    }
    return offset;
}

/* Returns the index of the first copy of `name` in [from, to), or NO_INDEX. */
static size_t find_name(const dibs_set *set, string_view name, uint16_t tag, size_t from,
                        size_t to) {
    const uint16_t *const tags = (const uint16_t *)set->tables[LINEAR_TAGS].data;
    for (size_t index = set->kernel->find_tag(tags, from, to, tag); index < to;
         index = set->kernel->find_tag(tags, index + 1, to, tag)) {
        const arena_record record =
            arena_get_record(&set->tables[LINEAR_NAMES], find_record_offset(set, index));
        if (!record.is_removed && string_equals(record.name, name)) {
            return index;
        }
    }
    return NO_INDEX;
}

static bool linear_contains(const dibs_set *set, string_view name) {
    return find_name(set, name, (uint16_t)set_hash_name(set, name), 0, linear_count_records(set)) !=
           NO_INDEX;
}

typedef struct {
    size_t name_index;
    uint16_t tag;
    size_t candidate; /* the first index in the current segment that has the tag */
} pending_query;

/* Scans for every query before any name is compared, to give the prefetches time to complete. */
static void scan_segment(const dibs_set *set, pending_query *queries, size_t count, size_t from,
                         size_t to) {
    const uint16_t *const tags = (const uint16_t *)set->tables[LINEAR_TAGS].data;
    for (pending_query *query = queries; query < queries + count; query++) {
        query->candidate = set->kernel->find_tag(tags, from, to, query->tag);
        if (query->candidate < to) {
            prefetch_lines(set->tables[LINEAR_NAMES].data + get_checkpoint(set, query->candidate),
                           4 * CACHE_LINE);
        }
    }
}

static void look_up_in_one_pass(const dibs_set *set, const string_view *names, size_t count,
                                bool *found) {
    pending_query queries[NAMES_PER_PASS];
    for (size_t i = 0; i < count; i++) {
        queries[i] =
            (pending_query){.name_index = i, .tag = (uint16_t)set_hash_name(set, names[i])};
        found[i] = false;
    }
    for (size_t from = 0; from < linear_count_records(set) && count > 0; from += TAGS_PER_SEGMENT) {
        const size_t to = size_min(from + TAGS_PER_SEGMENT, linear_count_records(set));
        scan_segment(set, queries, count, from, to);
        for (size_t i = count; i-- > 0;) {
            const pending_query query = queries[i];
            if (query.candidate < to && find_name(set, names[query.name_index], query.tag,
                                                  query.candidate, to) != NO_INDEX) {
                found[query.name_index] = true;
                queries[i] = queries[--count];
            }
        }
    }
}

static void linear_contains_many(const dibs_set *set, const string_view *names, size_t count,
                                 bool *found) {
    for (size_t start = 0; start < count; start += NAMES_PER_PASS) {
        look_up_in_one_pass(set, names + start, size_min(NAMES_PER_PASS, count - start),
                            found + start);
    }
}

static void compact_tables(dibs_set *set) {
    buffer *const names = &set->tables[LINEAR_NAMES];
    arena_compact(names);
    set->tables[LINEAR_TAGS].size = 0;
    set->tables[LINEAR_CHECKPOINTS].size = 0;
    for (size_t offset = 0; offset < names->size;) {
        const arena_record record = arena_get_record(names, offset);
        linear_append_tag(set, set_hash_name(set, record.name), offset);
        offset = record.next_offset;
    }
}

static dibs_status linear_remove(dibs_set *set, string_view name) {
    const uint16_t tag = (uint16_t)set_hash_name(set, name);
    const size_t record_count = linear_count_records(set);
    size_t index = find_name(set, name, tag, 0, record_count);
    if (index == NO_INDEX) {
        return DIBS_NOT_FOUND;
    }
    for (; index != NO_INDEX; index = find_name(set, name, tag, index + 1, record_count)) {
        arena_set_removed(&set->tables[LINEAR_NAMES], find_record_offset(set, index), true);
        set->count--;
    }
    if (set->count < record_count / 2) {
        compact_tables(set);
    }
    return DIBS_OK;
}

static void linear_for_each(const dibs_set *set, dibs_set_visitor visit, void *context) {
    arena_for_each(&set->tables[LINEAR_NAMES], visit, context);
}

static size_t get_checkpoints_size(size_t record_count) {
    return divide_up(record_count, NAMES_PER_CHECKPOINT) * sizeof(uint64_t);
}

static dibs_status linear_plan(dibs_set_info *info, double mean_name_size, dibs_error *) {
    info->memory = buffer_estimate_memory_usage(info->count * sizeof(uint16_t) + TABLE_PADDING) +
                   buffer_estimate_memory_usage(get_checkpoints_size(info->count) + TABLE_PADDING) +
                   arena_estimate_memory(info->count, mean_name_size);
    info->load = 1;
    return DIBS_OK;
}

static bool linear_create(dibs_set *set) {
    const uint64_t count = set->options.capacity;
    return table_reserve(&set->tables[LINEAR_TAGS], count * sizeof(uint16_t)) &&
           table_reserve(&set->tables[LINEAR_CHECKPOINTS], get_checkpoints_size(count)) &&
           arena_preallocate(&set->tables[LINEAR_NAMES], count);
}

static bool are_tables_consistent(const dibs_set *set) {
    const buffer *const names = &set->tables[LINEAR_NAMES];
    const uint64_t *const checkpoints = (const uint64_t *)set->tables[LINEAR_CHECKPOINTS].data;
    const size_t record_count = linear_count_records(set);
    if (set->tables[LINEAR_TAGS].size % sizeof(uint16_t) != 0 ||
        set->tables[LINEAR_CHECKPOINTS].size != get_checkpoints_size(record_count)) {
        return false;
    }
    /* With one extra byte, a record that overruns the arena is detected instead of truncated. Such
     * a record would absorb the start of the next name added. */
    const buffer extended = {.data = names->data, .size = names->size + 1};
    size_t offset = 0;
    size_t live_count = 0;
    for (size_t index = 0; index < record_count; index++) {
        const bool has_checkpoint = index % NAMES_PER_CHECKPOINT == 0;
        if (offset >= names->size ||
            (has_checkpoint && checkpoints[index / NAMES_PER_CHECKPOINT] != offset)) {
            return false;
        }
        const arena_record record = arena_get_record(&extended, offset);
        live_count += !record.is_removed;
        offset = record.next_offset;
    }
    return offset == names->size && live_count == set->count;
}

static dibs_status linear_attach(dibs_set *set) {
    set->operations = set->kernel->linear;
    set->operations.contains = linear_contains;
    set->operations.contains_many = linear_contains_many;
    return are_tables_consistent(set) ? DIBS_OK : DIBS_CORRUPT;
}

const set_type linear_set_type = {
    .name = "linear",
    .size = sizeof(dibs_set),
    .is_exact = true,
    .plan = linear_plan,
    .create = linear_create,
    .attach = linear_attach,
    .remove = linear_remove,
    .for_each = linear_for_each,
};
