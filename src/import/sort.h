/* An external merge sort of entries.
 *
 *   sorter (one per thread) ──┐     run_set: sorted runs, in memory
 *   sorter ───────────────────┴──►  up to a limit, and then in one   ──► merger ──► one sequence
 *                                   unnamed temporary file
 *
 * Functions that use the temporary file return DIBS_IO_ERROR if that fails. */
#ifndef IMPORT_SORT_H
#define IMPORT_SORT_H

#include <pthread.h>

#include "import/entry.h"

/* The bytes of a spilled run that are read or written at a time. */
static constexpr size_t RUN_IO_SIZE = 64 << 10;

typedef struct {
    pthread_mutex_t lock;
    buffer runs; /* of sorted_run */
    size_t available_memory;
    int descriptor; /* -1 until a run is spilled */
    uint64_t file_size;
    char directory[PATH_MAX];
} run_set;

void run_set_init(run_set *set, const char *directory, size_t memory_limit);
void run_set_free(run_set *set);
size_t run_set_count(const run_set *set);

/* Writes one run to the file, an entry at a time. No other run may be added meanwhile. */
typedef struct {
    run_set *set;
    uint64_t start_offset;
    size_t buffered_size;
    char buffered[RUN_IO_SIZE + ENTRY_BUFFER_SIZE];
} run_writer;

void run_writer_begin(run_writer *writer, run_set *set);
[[nodiscard]] dibs_status run_writer_add(run_writer *writer, const import_entry *entry,
                                         dibs_error *error);

/* Removes the first `run_count` runs of the set, and appends the written run. */
[[nodiscard]] dibs_status run_writer_replace_runs(run_writer *writer, size_t run_count,
                                                  dibs_error *error);

/* A sorter uses up to this many bytes of memory for each byte of its entries. */
static constexpr size_t SORTER_MEMORY_FACTOR = 6;

/* Zero it, and then grow `entries` to the size of a run, which is under 4 GiB. */
typedef struct {
    buffer entries; /* in ascending order of source location */
    size_t entry_count;
    buffer workspace, output;
} entry_sorter;

static inline bool sorter_is_full(const entry_sorter *sorter) {
    return sorter->entries.capacity - sorter->entries.size < ENTRY_BUFFER_SIZE;
}

/* Returns the address at which to write the next entry. The sorter must not be full. */
static inline import_entry *sorter_get_next_slot(const entry_sorter *sorter) {
    return (import_entry *)(sorter->entries.data + sorter->entries.size);
}

static inline void sorter_commit_entry(entry_sorter *sorter, const import_entry *entry) {
    sorter->entries.size += entry->size;
    sorter->entry_count++;
}

/* Moves the entries, if there are any, to a new run. Sorters on several threads can share `set`. */
[[nodiscard]] dibs_status sorter_flush(entry_sorter *sorter, run_set *set, dibs_error *error);

void sorter_free(entry_sorter *sorter);

typedef struct run_merger run_merger;

/* First combines runs until RUN_IO_SIZE bytes for each of them fit in `memory_limit`. */
[[nodiscard]] dibs_status merger_create(run_merger **out, run_set *set, size_t memory_limit,
                                        dibs_error *error);

/* Accepts nullptr. */
void merger_free(run_merger *merger);

/* Returns the smallest remaining entry, or nullptr. It is valid until merger_advance(). */
const import_entry *merger_peek(const run_merger *merger);

[[nodiscard]] dibs_status merger_advance(run_merger *merger, dibs_error *error);

#endif
