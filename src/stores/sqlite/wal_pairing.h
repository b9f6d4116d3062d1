/* Ties a database file to its write-ahead log (WAL).
 *
 * SQLite pairs the two by file name alone. It replays a WAL over whichever database has that name,
 * and reads a database whose WAL is missing as if those commits had never happened. So the first
 * commit of each WAL cycle puts a random token in both files:
 *
 *     WAL, a frame of page 1      | ... | 40: schema cookie = token | ... | 96: SQLite version |
 *     database file, page 1       | ... | 40: schema cookie         | ... | 96: token, state   |
 *
 * The word at offset 96, the marker, is written directly to the database file. SQLite never reads
 * it, and replaces it with its version number whenever it writes page 1, so a checkpoint by any
 * program clears the marker. Each step leaves one copy of the token alone, in case it is torn:
 *
 *     step                                  cookie in the file    marker
 *     before the cycle's first commit       previous token        token, pending
 *     after that commit                     token                 token, bound
 *     checkpoint                            token                 none
 *
 * 1. The database file has a token, as its marker or its cookie, before any WAL frame has it. A WAL
 *    with tokens, none of which is in the database file, belongs to another database file.
 * 2. The marker is bound before a commit is acknowledged, and only while its frame awaits a
 *    checkpoint. A bound marker without that frame means that the WAL is missing.
 *
 * Offsets are from https://sqlite.org/fileformat2.html and https://sqlite.org/walformat.html. */
#ifndef STORES_SQLITE_WAL_PAIRING_H
#define STORES_SQLITE_WAL_PAIRING_H

#include <pthread.h>
#include <stdatomic.h>

#include "stores/sqlite/connection.h"

/* The start of SQLite's WAL index, the -shm file that every connection maps. */
typedef struct {
    uint32_t fields_before_frame_count[4];
    _Atomic uint32_t frame_count; /* mxFrame */
    uint32_t fields_after_frame_count[5];
    /* A commit becomes visible when its writer stores this header twice: the second copy, then the
     * first, which readers require to match. The checksum covers a commit counter, the WAL's salts
     * and the checksum of its last frame. So it changes with every commit, also across checkpoints
     * and recovery, and a read that begins after it has changed cannot see the earlier state. */
    _Atomic uint64_t checksum;
    uint32_t second_copy[12];
    _Atomic uint32_t checkpointed_frame_count; /* nBackfill */
} wal_index;

static_assert(offsetof(wal_index, checksum) == 40 &&
              offsetof(wal_index, checkpointed_frame_count) == 96);

static inline bool wal_index_is_checkpointed(const wal_index *index) {
    return index->frame_count == index->checkpointed_frame_count;
}

/* The first 100 bytes of a database file. Numbers are big-endian. */
typedef struct {
    uint32_t fields_before_cookie[10];
    uint32_t schema_cookie;
    uint32_t fields_after_cookie[13];
    uint32_t marker;
} database_header;

typedef struct {
    const char *path; /* borrowed */
    /* Only lends its descriptor, because closing a separate one would drop the process's POSIX
     * locks. It runs no SQL, so it maps no pages and any thread may read through it. */
    sqlite_connection *file_owner;
    int wal_descriptor;
    const wal_index *index; /* nullptr if SQLite keeps it in private memory */

    pthread_mutex_t lock;
    bool is_broken;
    database_header verified_header;
    uint64_t verified_version;
    int64_t verified_modified_ns;
    uint64_t token_frame; /* the frame index at which a token was last found */
} wal_pairing;

/* Checks the files at `path` before SQLite can replay the WAL. Returns DIBS_CORRUPT if they do not
 * belong together. Call wal_pairing_close() afterwards, even on failure. */
[[nodiscard]] dibs_status wal_pairing_open(wal_pairing *pairing, const char *path,
                                           dibs_error *error);

/* Starts to follow the WAL that a connection has opened. `index` must outlive the pairing. */
[[nodiscard]] dibs_status wal_pairing_attach(wal_pairing *pairing, const wal_index *index,
                                             dibs_error *error);

/* Accepts a zeroed pairing. */
void wal_pairing_close(wal_pairing *pairing);

/* Returns DIBS_FOREIGN, from then on, once either open file has been overwritten. It costs one
 * pread(), and one more after each commit. Thread-safe. */
[[nodiscard]] dibs_status wal_pairing_verify(wal_pairing *pairing, dibs_error *error);

/* Whether, at the last successful verification, the database file needed its WAL. */
bool wal_pairing_is_bound(const wal_pairing *pairing);

/* Call it last in a write transaction. Returns true if the marker is bound. Otherwise it may have
 * added the token to the transaction: commit, and call it again in another write transaction. */
bool wal_pairing_bind(sqlite_connection *writer);

/* Sets a random schema cookie, which distinguishes a new database file from other files. */
void wal_pairing_initialize(sqlite_connection *new_database);

#endif
