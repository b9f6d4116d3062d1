/* A simulated disk under one directory, which can fail and lose power.
 *
 * SQLite reaches it through a VFS that becomes the default, and the rest of dibs through the
 * linker's --wrap. The directory's real files simulate the page cache. A sync only copies them to
 * memory, which simulates the disk. */
#ifndef TESTS_FAULTS_DISK_H
#define TESTS_FAULTS_DISK_H

#include <stddef.h>
#include <stdint.h>

/* `directory` is the real path of an empty directory. One thread at a time may use it. */
void disk_mount(const char *directory);
void disk_unmount(void);

/* Starts to record syncs, and calls `before_change` before each operation except reads. */
void disk_set_observer(void (*before_change)(void));

/* Fills a new directory with a state that a power loss could leave now. Each unsynced directory
 * entry and sector can have its old or its new value, and unsynced bytes can be random. */
void disk_copy_after_power_loss(const char *directory, uint64_t *random_state);

/* Turns the syncs that dibs itself requests, of files or of directories, into no-ops. */
void disk_ignore_syncs(bool ignore_file_syncs, bool ignore_directory_syncs);

/* Lets `success_count` operations succeed. The next fails with `error_number`, ENOSPC or EIO, and
 * so do all later ones if `is_permanent`. */
void disk_fail_after(size_t success_count, int error_number, bool is_permanent);

/* Cancels the scheduled failure, and returns whether it had occurred. */
bool disk_clear_failure(void);

/* The rest is for disk_calls.c. */

bool disk_contains_path(const char *path);

/* These return 0, or the errno that the operation must fail with. */
int disk_get_read_error(void);
int disk_get_change_error(void);

/* `path` is a file or the directory. */
void disk_sync(const char *path, bool is_from_sqlite);

void disk_register_vfs(void);

#endif
