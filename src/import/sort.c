#include "import/sort.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

/* Runs */

typedef struct {
    buffer memory; /* empty if the run is in the file */
    uint64_t offset, size;
} sorted_run;

static sorted_run *get_run(const run_set *set, size_t index) {
    return (sorted_run *)set->runs.data + index;
}

size_t run_set_count(const run_set *set) {
    return set->runs.size / sizeof(sorted_run);
}

void run_set_init(run_set *set, const char *directory, size_t memory_limit) {
    *set = (run_set){
        .lock = PTHREAD_MUTEX_INITIALIZER, .available_memory = memory_limit, .descriptor = -1};
    snprintf(set->directory, sizeof set->directory, "%s", directory);
}

void run_set_free(run_set *set) {
    for (size_t i = 0; i < run_set_count(set); i++) {
        buffer_free(&get_run(set, i)->memory);
    }
    buffer_free(&set->runs);
    if (set->descriptor >= 0) {
        close(set->descriptor);
    }
    pthread_mutex_destroy(&set->lock);
}

static dibs_status spill_bytes(run_set *set, const void *data, size_t size, dibs_error *error) {
    if (size > 0 && set->descriptor < 0) {
        set->descriptor = file_create_temporary(set->directory);
    }
    if (size > 0 && (set->descriptor < 0 || !file_write(set->descriptor, data, size))) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot write a temporary file in %s",
                          set->directory);
    }
    set->file_size += size;
    return DIBS_OK;
}

/* Leaves `entries` empty. It keeps its capacity if the run is spilled. */
static dibs_status add_run_locked(run_set *set, buffer *entries, dibs_error *error) {
    sorted_run run = {.offset = set->file_size, .size = entries->size};
    if (!buffer_append(&set->runs, &run, sizeof run)) {
        return FAIL_NO_MEMORY(error);
    }
    if (entries->capacity > set->available_memory) {
        entries->size = 0;
        return spill_bytes(set, entries->data, run.size, error);
    }
    set->available_memory -= entries->capacity;
    get_run(set, run_set_count(set) - 1)->memory = *entries;
    *entries = (buffer){};
    return DIBS_OK;
}

/* A file system that cannot punch holes reclaims the space when the import ends. */
static void release_run(const run_set *set, sorted_run *run) {
    if (run->memory.data == nullptr) {
        fallocate(set->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)run->offset,
                  (off_t)run->size);
    }
    buffer_free(&run->memory);
}

void run_writer_begin(run_writer *writer, run_set *set) {
    writer->set = set;
    writer->start_offset = set->file_size;
    writer->buffered_size = 0;
}

static dibs_status flush_writer(run_writer *writer, dibs_error *error) {
    const size_t size = writer->buffered_size;
    writer->buffered_size = 0;
    return spill_bytes(writer->set, writer->buffered, size, error);
}

dibs_status run_writer_add(run_writer *writer, const import_entry *entry, dibs_error *error) {
    entry_copy(writer->buffered + writer->buffered_size, entry);
    writer->buffered_size += entry->size;
    return writer->buffered_size < RUN_IO_SIZE ? DIBS_OK : flush_writer(writer, error);
}

dibs_status run_writer_replace_runs(run_writer *writer, size_t run_count, dibs_error *error) {
    run_set *const set = writer->set;
    const dibs_status status = flush_writer(writer, error);
    if (status != DIBS_OK || run_count == 0) {
        return status;
    }
    for (size_t i = 0; i < run_count; i++) {
        release_run(set, get_run(set, i));
    }
    const size_t kept_count = run_set_count(set) - run_count;
    memmove(get_run(set, 0), get_run(set, run_count), kept_count * sizeof(sorted_run));
    *get_run(set, kept_count) =
        (sorted_run){.offset = writer->start_offset, .size = set->file_size - writer->start_offset};
    set->runs.size = (kept_count + 1) * sizeof(sorted_run);
    return DIBS_OK;
}

/* Sorting one run: a stable most-significant-digit radix sort of items that point to the entries.
 *
 * An item caches one digit of its key, so entries are read only when all digits of a range are
 * equal. Each pass starts at the highest bit that differs within its range, so a common prefix or
 * many duplicates cost one read for every seven bytes, and no moves. */

static constexpr size_t DIGIT_BYTES = 7;
static constexpr int RADIX_BITS = 8;
static constexpr size_t BUCKET_COUNT = 1 << RADIX_BITS;
static constexpr size_t INSERTION_SORT_MAX = 24;
static constexpr size_t PREFETCH_DISTANCE = 16;

typedef struct {
    uint64_t digit;
    const import_entry *entry;
} sort_item;

/* Items whose keys are equal in their first `depth` bytes. */
typedef struct {
    sort_item *items;
    uint32_t count, depth;
} sort_range;

typedef struct {
    sort_item *scratch;
    sort_range *pending; /* disjoint and longer than INSERTION_SORT_MAX, which bounds their count */
    size_t pending_count;
} sort_state;

/* A digit is seven key bytes from offset `depth`, followed by the count of remaining bytes, capped
 * at 8. Digits order as keys do, and the count distinguishes the end of a key from NUL bytes. */
static inline uint64_t get_digit(const import_entry *entry, size_t depth) {
    const size_t size = entry_get_key(entry).size;
    const size_t remaining = size_min(size - size_min(depth, size), DIGIT_BYTES + 1);
    const uint64_t mask = ~(UINT64_MAX >> (8 * size_min(remaining, DIGIT_BYTES)));
    return (__builtin_bswap64(load64(entry->key + depth)) & mask) | remaining;
}

static bool is_last_digit(uint64_t digit) {
    return (uint8_t)digit <= DIGIT_BYTES;
}

static bool item_precedes(sort_item a, sort_item b) {
    if (LIKELY(a.digit != b.digit)) {
        return a.digit < b.digit;
    }
    return !is_last_digit(a.digit) && entry_precedes(a.entry, b.entry);
}

static void sort_by_insertion(sort_item *output, const sort_item *input, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const sort_item item = input[i];
        size_t index = i;
        for (; index > 0 && item_precedes(item, output[index - 1]); index--) {
            output[index] = output[index - 1];
        }
        output[index] = item;
    }
}

static uint64_t find_differing_bits(sort_range range) {
    uint64_t bits = 0;
    for (size_t i = 1; i < range.count; i++) {
        bits |= range.items[i].digit ^ range.items[0].digit;
    }
    return bits;
}

static uint8_t get_bucket(sort_item item, int shift) {
    return (uint8_t)(item.digit >> shift);
}

/* Copies the items to `output` by bucket, and sets the end index of each bucket. */
static void distribute_items(sort_range range, int shift, sort_item *output,
                             uint32_t ends[static BUCKET_COUNT]) {
    memset(ends, 0, BUCKET_COUNT * sizeof *ends);
    for (size_t i = 0; i < range.count; i++) {
        ends[get_bucket(range.items[i], shift)]++;
    }
    uint32_t start = 0;
    for (size_t bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        const uint32_t count = ends[bucket];
        ends[bucket] = start;
        start += count;
    }
    for (size_t i = 0; i < range.count; i++) {
        output[ends[get_bucket(range.items[i], shift)]++] = range.items[i];
    }
}

static void partition_range(sort_state *state, sort_range range) {
    uint64_t bits = find_differing_bits(range);
    for (; bits == 0; bits = find_differing_bits(range)) {
        if (is_last_digit(range.items[0].digit)) {
            return;
        }
        range.depth += DIGIT_BYTES;
        for (size_t i = 0; i < range.count; i++) {
            range.items[i].digit = get_digit(range.items[i].entry, range.depth);
        }
    }
    const int shift = 64 - RADIX_BITS - __builtin_clzll(bits | (BUCKET_COUNT - 1));
    uint32_t ends[BUCKET_COUNT];
    distribute_items(range, shift, state->scratch, ends);
    for (uint32_t start = 0; start < range.count;) {
        const sort_item *const bucket = state->scratch + start;
        const uint32_t count = ends[get_bucket(*bucket, shift)] - start;
        if (count <= INSERTION_SORT_MAX) {
            sort_by_insertion(range.items + start, bucket, count);
        } else {
            memcpy(range.items + start, bucket, count * sizeof *bucket);
            state->pending[state->pending_count++] =
                (sort_range){range.items + start, count, range.depth};
        }
        start += count;
    }
}

/* `items` has capacity for 2 * `count` items, followed by the pending ranges. */
static void sort_entries(const char *input, size_t count, sort_item *items, char *output) {
    for (size_t i = 0; i < count; i++) {
        const import_entry *const entry = (const import_entry *)input;
        items[i] = (sort_item){get_digit(entry, 0), entry};
        input += entry->size;
    }
    sort_state state = {.scratch = items + count, .pending = (sort_range *)(items + 2 * count)};
    partition_range(&state, (sort_range){items, (uint32_t)count, 0});
    while (state.pending_count > 0) {
        partition_range(&state, state.pending[--state.pending_count]);
    }
    for (size_t i = 0; i < count; i++) {
        prefetch(items[size_min(i + PREFETCH_DISTANCE, count - 1)].entry);
        entry_copy(output, items[i].entry);
        output += items[i].entry->size;
    }
}

dibs_status sorter_flush(entry_sorter *sorter, run_set *set, dibs_error *error) {
    const size_t count = sorter->entry_count;
    if (count == 0) {
        return DIBS_OK;
    }
    const size_t workspace_size =
        2 * count * sizeof(sort_item) + count / INSERTION_SORT_MAX * sizeof(sort_range);
    if (!buffer_grow(&sorter->workspace, workspace_size) ||
        !buffer_grow(&sorter->output, sorter->entries.size + ENTRY_PADDING)) {
        return FAIL_NO_MEMORY(error);
    }
    sort_entries(sorter->entries.data, count, (sort_item *)sorter->workspace.data,
                 sorter->output.data);
    sorter->output.size = sorter->entries.size;
    sorter->entries.size = sorter->entry_count = 0;
    pthread_mutex_lock(&set->lock);
    const dibs_status status = add_run_locked(set, &sorter->output, error);
    pthread_mutex_unlock(&set->lock);
    return status;
}

void sorter_free(entry_sorter *sorter) {
    buffer_free(&sorter->entries);
    buffer_free(&sorter->workspace);
    buffer_free(&sorter->output);
}

/* Merging: a loser tree (Knuth, The Art of Computer Programming, 5.4.1). Node n has the children 2n
 * and 2n + 1, reader r is leaf reader_count + r, and node 0 holds the winner. Replacing the winner
 * takes one comparison for each level. */

/* Two digits, since adjacent keys of a long list mostly share the first. */
typedef __uint128_t key_prefix;

static constexpr key_prefix END_OF_RUN = ~(key_prefix)0;

typedef struct {
    key_prefix prefix; /* of the current entry */
    const char *cursor, *end;
    char *read_buffer;                 /* only for a spilled run */
    uint64_t file_offset, unread_size; /* the part of the run that is not buffered yet */
} run_reader;

struct run_merger {
    const run_set *set;
    size_t reader_count;
    size_t *losers;
    run_reader readers[];
};

static const import_entry *get_current_entry(const run_reader *reader) {
    return (const import_entry *)reader->cursor;
}

static dibs_status refill_reader(const run_set *set, run_reader *reader, dibs_error *error) {
    const size_t kept_size = (size_t)(reader->end - reader->cursor);
    const size_t size = size_min(RUN_IO_SIZE - kept_size, reader->unread_size);
    memmove(reader->read_buffer, reader->cursor, kept_size);
    if (!file_read_at(set->descriptor, reader->read_buffer + kept_size, size,
                      reader->file_offset)) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot read a temporary file in %s",
                          set->directory);
    }
    reader->cursor = reader->read_buffer;
    reader->end = reader->read_buffer + kept_size + size;
    reader->file_offset += size;
    reader->unread_size -= size;
    return DIBS_OK;
}

/* Ensures that the current entry is completely buffered, and caches its prefix. */
static inline dibs_status load_entry(const run_set *set, run_reader *reader, dibs_error *error) {
    if (UNLIKELY(reader->unread_size > 0 &&
                 (size_t)(reader->end - reader->cursor) < ENTRY_MAX_SIZE)) {
        RETURN_IF_ERROR(refill_reader(set, reader, error));
    }
    if (UNLIKELY(reader->cursor == reader->end)) {
        reader->prefix = END_OF_RUN;
        return DIBS_OK;
    }
    prefetch(reader->cursor + 2 * CACHE_LINE);
    const import_entry *const entry = get_current_entry(reader);
    reader->prefix = (key_prefix)get_digit(entry, 0) << 64 | get_digit(entry, DIGIT_BYTES);
    return DIBS_OK;
}

static inline bool reader_precedes(const run_reader *a, const run_reader *b) {
    if (UNLIKELY(a->prefix == b->prefix)) {
        return a->prefix != END_OF_RUN &&
               entry_precedes(get_current_entry(a), get_current_entry(b));
    }
    return a->prefix < b->prefix;
}

/* Stores the loser in `node` and returns the winner, without an unpredictable branch. */
static inline size_t update_node(run_merger *merger, size_t node, size_t winner) {
    const size_t stored = merger->losers[node];
    const bool stored_wins = reader_precedes(&merger->readers[stored], &merger->readers[winner]);
    const size_t swap = (stored ^ winner) & -(size_t)stored_wins;
    merger->losers[node] = stored ^ swap;
    return winner ^ swap;
}

/* The first reader to reach a node is stored there until the other subtree has a winner. */
static void build_tree(run_merger *merger) {
    const size_t count = merger->reader_count;
    const size_t no_reader = count;
    for (size_t node = 1; node < count; node++) {
        merger->losers[node] = no_reader;
    }
    for (size_t reader = 0; reader < count; reader++) {
        size_t winner = reader;
        size_t node = (count + reader) / 2;
        for (; node > 0 && merger->losers[node] != no_reader; node /= 2) {
            winner = update_node(merger, node, winner);
        }
        merger->losers[node] = winner;
    }
}

static dibs_status open_reader(const run_set *set, const sorted_run *run, run_reader *reader,
                               dibs_error *error) {
    if (run->memory.data != nullptr) {
        reader->cursor = run->memory.data;
        reader->end = reader->cursor + run->size;
    } else {
        reader->read_buffer = calloc(1, RUN_IO_SIZE + ENTRY_PADDING);
        if (reader->read_buffer == nullptr) {
            return FAIL_NO_MEMORY(error);
        }
        reader->cursor = reader->end = reader->read_buffer;
        reader->file_offset = run->offset;
        reader->unread_size = run->size;
    }
    return load_entry(set, reader, error);
}

/* Merges the first `run_count` runs. */
static dibs_status open_merger(run_merger **out, const run_set *set, size_t run_count,
                               dibs_error *error) {
    run_merger *const merger =
        calloc(1, sizeof *merger + run_count * (sizeof *merger->readers + sizeof *merger->losers));
    if (merger == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    merger->set = set;
    merger->reader_count = run_count;
    merger->losers = (size_t *)(merger->readers + run_count);
    for (size_t i = 0; i < run_count; i++) {
        const dibs_status status = open_reader(set, get_run(set, i), &merger->readers[i], error);
        if (status != DIBS_OK) {
            merger_free(merger);
            return status;
        }
    }
    build_tree(merger);
    *out = merger;
    return DIBS_OK;
}

static dibs_status combine_first_runs(run_set *set, size_t run_count, dibs_error *error) {
    run_writer writer;
    run_writer_begin(&writer, set);
    run_merger *merger = nullptr;
    dibs_status status = open_merger(&merger, set, run_count, error);
    while (status == DIBS_OK && merger_peek(merger) != nullptr) {
        status = run_writer_add(&writer, merger_peek(merger), error);
        if (status == DIBS_OK) {
            status = merger_advance(merger, error);
        }
    }
    merger_free(merger);
    return status == DIBS_OK ? run_writer_replace_runs(&writer, run_count, error) : status;
}

dibs_status merger_create(run_merger **out, run_set *set, size_t memory_limit, dibs_error *error) {
    const size_t max_runs = size_max(2, memory_limit / RUN_IO_SIZE);
    dibs_status status = DIBS_OK;
    while (status == DIBS_OK && run_set_count(set) > max_runs) {
        status =
            combine_first_runs(set, size_min(max_runs, run_set_count(set) - max_runs + 1), error);
    }
    return status == DIBS_OK ? open_merger(out, set, run_set_count(set), error) : status;
}

void merger_free(run_merger *merger) {
    for (size_t i = 0; merger != nullptr && i < merger->reader_count; i++) {
        free(merger->readers[i].read_buffer);
    }
    free(merger);
}

const import_entry *merger_peek(const run_merger *merger) {
    if (merger->reader_count == 0) {
        return nullptr;
    }
    const run_reader *const winner = &merger->readers[merger->losers[0]];
    return winner->prefix == END_OF_RUN ? nullptr : get_current_entry(winner);
}

dibs_status merger_advance(run_merger *merger, dibs_error *error) {
    size_t winner = merger->losers[0];
    run_reader *const reader = &merger->readers[winner];
    reader->cursor += get_current_entry(reader)->size;
    RETURN_IF_ERROR(load_entry(merger->set, reader, error));
    for (size_t node = (merger->reader_count + winner) / 2; node > 0; node /= 2) {
        winner = update_node(merger, node, winner);
    }
    merger->losers[0] = winner;
    return DIBS_OK;
}
