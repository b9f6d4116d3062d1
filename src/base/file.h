/* Complete reads and writes, and files that appear complete or not at all. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include <dibs/common.h>

#include <limits.h>

/* These continue after short transfers and signals, and leave the cause of a failure in errno. */
bool file_write(int descriptor, const void *data, size_t size);

/* Reads at an offset. Reaching the end of the file is a failure, with ENODATA. */
bool file_read_at(int descriptor, void *data, size_t size, uint64_t offset);

/* Makes a new name, or a removal, in the directory of `path` durable. */
bool file_sync_directory(const char *path);

/* The directory that holds `path`. */
void file_get_directory(const char *path, char directory[static PATH_MAX]);

/* Returns the descriptor of a new file that has no name, or -1 with errno set. It does not use
 * O_TMPFILE, which network file systems lack. */
int file_create_temporary(const char *directory);

/* A file of mode 0600 being written beside its destination, as DESTINATION.draft-XXXXXX. */
typedef struct {
    int descriptor;
    int directory_lock;      /* a descriptor, or -1 */
    const char *destination; /* borrowed until it is committed or aborted */
    char path[PATH_MAX];
} atomic_file;

typedef enum {
    ATOMIC_FILE_REPLACE,
    ATOMIC_FILE_CREATE, /* DIBS_EXISTS if the destination is there */
    ATOMIC_FILE_CACHE,  /* replaces it without a sync, so a loss of power can leave it damaged */
} atomic_file_mode;

/* Also removes the temporary files that killed processes left for this destination. A success
 * must be followed by atomic_file_commit() or atomic_file_abort(). */
dibs_status atomic_file_begin(atomic_file *file, const char *destination, dibs_error *error);

/* Until the commit or abort, blocks others who lock the same directory. Sets errno on failure. */
bool atomic_file_lock_directory(atomic_file *file);

/* Renames the file, atomically and, unless it is a cache, durably. It aborts after a failure. */
dibs_status atomic_file_commit(atomic_file *file, atomic_file_mode mode, dibs_error *error);

void atomic_file_abort(atomic_file *file);

#endif
