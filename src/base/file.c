#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

static const char TEMPORARY_INFIX[] = ".draft-";
static const char TEMPORARY_SUFFIX[] = "XXXXXX";

bool file_write(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t written =
            TEMP_FAILURE_RETRY(write(descriptor, (const char *)data + done, size - done));
        if (written < 0) {
            return false;
        }
        done += (size_t)written;
    }
    return true;
}

bool file_read_at(int descriptor, void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const ssize_t read_size = TEMP_FAILURE_RETRY(
            pread(descriptor, (char *)data + done, size - done, (off_t)(offset + done)));
        if (read_size <= 0) {
            errno = read_size == 0 ? ENODATA : errno;
            return false;
        }
        done += (size_t)read_size;
    }
    return true;
}

void file_get_directory(const char *path, char directory[static PATH_MAX]) {
    const char *const slash = strrchr(path, '/');
    if (slash == nullptr) {
        snprintf(directory, PATH_MAX, ".");
    } else {
        snprintf(directory, PATH_MAX, "%.*s", slash == path ? 1 : (int)(slash - path), path);
    }
}

static int open_parent_directory(const char *path) {
    char directory[PATH_MAX];
    file_get_directory(path, directory);
    return open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool file_sync_directory(const char *path) {
    const int directory = open_parent_directory(path);
    if (directory < 0) {
        return false;
    }
    const bool is_synced = fsync(directory) == 0;
    close(directory);
    return is_synced;
}

/* A file in progress is locked by its writer. */
static void remove_if_abandoned(int directory, const char *name) {
    const int descriptor = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) {
        return;
    }
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) {
        unlinkat(directory, name, 0);
    }
    close(descriptor);
}

static void remove_abandoned_files(const char *pattern) {
    const int descriptor = open_parent_directory(pattern);
    if (descriptor < 0) {
        return;
    }
    DIR *const directory = fdopendir(descriptor);
    if (directory == nullptr) {
        close(descriptor);
        return;
    }
    const char *const name = basename(pattern);
    const size_t size = strlen(name);
    for (const struct dirent *entry = readdir(directory); entry != nullptr;
         entry = readdir(directory)) {
        if (strlen(entry->d_name) == size &&
            memcmp(entry->d_name, name, size - strlen(TEMPORARY_SUFFIX)) == 0) {
            remove_if_abandoned(descriptor, entry->d_name);
        }
    }
    closedir(directory);
}

/* Until it is locked, a new file looks abandoned, and another process can remove it. */
static bool lock_and_find_linked(int descriptor) {
    struct stat status;
    TEMP_FAILURE_RETRY(flock(descriptor, LOCK_EX));
    return fstat(descriptor, &status) != 0 || status.st_nlink > 0;
}

dibs_status atomic_file_begin(atomic_file *file, const char *destination, dibs_error *error) {
    file->destination = destination;
    file->directory_lock = -1;
    for (;;) {
        if (snprintf(file->path, PATH_MAX, "%s%s%s", destination, TEMPORARY_INFIX,
                     TEMPORARY_SUFFIX) >= PATH_MAX) {
            return FAIL(error, DIBS_BAD_ARGUMENT, "%.200s...: the path is too long", destination);
        }
        remove_abandoned_files(file->path);
        file->descriptor = mkostemp(file->path, O_CLOEXEC);
        if (file->descriptor < 0) {
            return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot create %s", destination);
        }
        if (lock_and_find_linked(file->descriptor)) {
            return DIBS_OK;
        }
        close(file->descriptor);
    }
}

bool atomic_file_lock_directory(atomic_file *file) {
    if (file->directory_lock < 0) {
        file->directory_lock = open_parent_directory(file->destination);
    }
    return file->directory_lock >= 0 &&
           TEMP_FAILURE_RETRY(flock(file->directory_lock, LOCK_EX)) == 0;
}

static void close_descriptors(const atomic_file *file) {
    close(file->descriptor);
    if (file->directory_lock >= 0) {
        close(file->directory_lock);
    }
}

/* OpenZFS before 2.2, GlusterFS and NFS reject RENAME_NOREPLACE. There the directory lock excludes
 * other writers. link() would be atomic, but a crash after it would leave a second hard link. */
static bool rename_to_destination(atomic_file *file, atomic_file_mode mode) {
    const unsigned flags = mode == ATOMIC_FILE_CREATE ? RENAME_NOREPLACE : 0;
    if (renameat2(AT_FDCWD, file->path, AT_FDCWD, file->destination, flags) == 0) {
        return true;
    }
    if (errno != EINVAL || mode != ATOMIC_FILE_CREATE || !atomic_file_lock_directory(file)) {
        return false;
    }
    struct stat existing;
    if (lstat(file->destination, &existing) == 0) {
        errno = EEXIST;
    }
    return errno == ENOENT && renameat2(AT_FDCWD, file->path, AT_FDCWD, file->destination, 0) == 0;
}

dibs_status atomic_file_commit(atomic_file *file, atomic_file_mode mode, dibs_error *error) {
    const bool durable = mode != ATOMIC_FILE_CACHE;
    if ((durable && fsync(file->descriptor) != 0) || !rename_to_destination(file, mode)) {
        const dibs_status status = errno == EEXIST ? DIBS_EXISTS : DIBS_IO_ERROR;
        error_format_errno(error, "cannot write %s", file->destination);
        atomic_file_abort(file);
        return status;
    }
    close_descriptors(file);
    if (durable && !file_sync_directory(file->destination)) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot sync the directory of %s",
                          file->destination);
    }
    return DIBS_OK;
}

void atomic_file_abort(atomic_file *file) {
    unlink(file->path);
    close_descriptors(file);
}

int file_create_temporary(const char *directory) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/.dibs-temporary-XXXXXX", directory);
    const int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0) {
        unlink(path);
    }
    return descriptor;
}
