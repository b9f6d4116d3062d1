/* A watcher locks one byte of the directory, at the offset
 *
 *     | hash of the store's name: 30 bits | hash of its inodes: 32 bits |
 *
 * so that the other watchers of a name lie in the two ranges beside it. */
#include "stores/sqlite/watcher.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/random.h"
#include "base/threads.h"

static constexpr int64_t WATCH_INTERVAL_NS = 50 * NS_PER_MS;

static constexpr off_t BYTES_PER_NAME = (off_t)1 << 32;

static ino_t read_inode(const char *path, const char *suffix) {
    struct stat file;
    return stat(sqlite_format_journal_path(path, suffix).text, &file) == 0 ? file.st_ino : 0;
}

store_inodes watcher_read_inodes(const char *path) {
    return (store_inodes){read_inode(path, ""), read_inode(path, "-wal"), read_inode(path, "-shm")};
}

bool watcher_files_are_unmoved(const store_watcher *watcher) {
    const store_inodes current = watcher_read_inodes(watcher->store->path);
    return memcmp(&current, &watcher->inodes, sizeof current) == 0;
}

static off_t get_lock_offset(const char *path, store_inodes inodes) {
    uint64_t name_hash = 0;
    for (const char *character = basename(path); *character != '\0'; character++) {
        name_hash = random_mix(name_hash + (unsigned char)*character);
    }
    const uint32_t inode_hash = (uint32_t)random_mix(
        random_mix(random_mix(inodes.database) + inodes.wal) + inodes.wal_index);
    return (off_t)(name_hash >> 34) * BYTES_PER_NAME + inode_hash;
}

static int open_parent_directory(const char *path) {
    char directory[PATH_MAX];
    file_get_directory(path, directory);
    return open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool set_lock(const store_watcher *watcher, short type) {
    const struct flock lock = {.l_type = type,
                               .l_start = get_lock_offset(watcher->store->path, watcher->inodes),
                               .l_len = 1};
    return fcntl(watcher->directory, F_OFD_SETLK, &lock) == 0;
}

static bool sleep_unless_stopped(store_watcher *watcher) {
    const struct timespec deadline = clock_make_timespec(clock_get_ns() + WATCH_INTERVAL_NS);
    return sem_clockwait(&watcher->stop_request, CLOCK_MONOTONIC, &deadline) != 0;
}

static void *run_watcher(void *argument) {
    store_watcher *const watcher = argument;
    while (sleep_unless_stopped(watcher) && watcher_files_are_unmoved(watcher) &&
           wal_pairing_verify(watcher->pairing, nullptr) != DIBS_FOREIGN) {
    }
    watcher->store->commit_version = nullptr;
    set_lock(watcher, F_UNLCK);
    return nullptr;
}

/* The files are checked after locking, because an earlier writer has not seen the lock. */
void watcher_start(store_watcher *watcher) {
    sem_init(&watcher->stop_request, 0, 0);
    watcher->directory = open_parent_directory(watcher->store->path);
    watcher->is_started = set_lock(watcher, F_RDLCK) && watcher_files_are_unmoved(watcher) &&
                          start_background_thread(&watcher->thread, run_watcher, watcher);
    if (!watcher->is_started) {
        watcher->store->commit_version = nullptr;
        close(watcher->directory);
    }
}

void watcher_stop(store_watcher *watcher) {
    if (watcher->is_started) {
        sem_post(&watcher->stop_request);
        pthread_join(watcher->thread, nullptr);
        sem_destroy(&watcher->stop_request);
        close(watcher->directory);
    }
}

static bool is_range_locked(int directory, off_t start, off_t end) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};
    return start < end && fcntl(directory, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

dibs_status watcher_wait_for_stale_watchers(const char *path, store_inodes inodes,
                                            int64_t deadline_ns, dibs_error *error) {
    const int directory = open_parent_directory(path);
    if (directory < 0) {
        return DIBS_OK; /* no watcher could have opened it either */
    }
    const off_t own_offset = get_lock_offset(path, inodes);
    const off_t range_start = own_offset - own_offset % BYTES_PER_NAME;
    dibs_status status = DIBS_OK;
    while (is_range_locked(directory, range_start, own_offset) ||
           is_range_locked(directory, own_offset + 1, range_start + BYTES_PER_NAME)) {
        if (clock_get_ns() >= deadline_ns) {
            status =
                FAIL(error, DIBS_UNAVAILABLE,
                     "%s: a stalled process still has an earlier store of this name open", path);
            break;
        }
        clock_sleep(NS_PER_MS);
    }
    close(directory);
    return status;
}
