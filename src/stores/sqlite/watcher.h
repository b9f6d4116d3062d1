/* Detects that a store's files were removed, replaced or overwritten while it is open.
 *
 * The commit version of such a store never changes again, whatever is written at its path. A
 * process that relies on the commit version therefore runs a thread that polls the files, and
 * clears the version once they differ. Until then the thread holds a lock on the directory, which
 * writers to other files at that path wait for. So no check misses a write that they acknowledge.
 */
#ifndef STORES_SQLITE_WATCHER_H
#define STORES_SQLITE_WATCHER_H

#include <pthread.h>
#include <semaphore.h>
#include <sys/types.h>

#include "stores/sqlite/wal_pairing.h"
#include "stores/store.h"

/* The inode numbers of the database, its -wal and its -shm, or 0 for a missing file. The number of
 * an open file is never reused. */
typedef struct {
    ino_t database, wal, wal_index;
} store_inodes;

typedef struct {
    store *store;
    wal_pairing *pairing;
    store_inodes inodes; /* at the time of opening */
    bool is_started;
    int directory;
    sem_t stop_request;
    pthread_t thread;
} store_watcher;

store_inodes watcher_read_inodes(const char *path);

bool watcher_files_are_unmoved(const store_watcher *watcher);

/* On failure, clears the commit version immediately. */
void watcher_start(store_watcher *watcher);

/* Accepts a watcher that was not started. */
void watcher_stop(store_watcher *watcher);

/* Waits until no process watches files at `path` other than `inodes`. Returns DIBS_UNAVAILABLE if
 * clock_get_ns() reaches `deadline_ns` first. */
[[nodiscard]] dibs_status watcher_wait_for_stale_watchers(const char *path, store_inodes inodes,
                                                          int64_t deadline_ns, dibs_error *error);

#endif
