/* Routes the file operations of SQLite and of dibs through the simulated disk of disk.h. */
#include <errno.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "faults/disk.h"

/* Stored after the default VFS's own part of an open file. */
typedef struct {
    const sqlite3_io_methods *real;
    sqlite3_io_methods methods;
    const char *path;
    bool syncs_directory; /* that VFS syncs it with the first sync of a journal or a WAL */
} file_hooks;

static sqlite3_vfs real_vfs;

static file_hooks *get_hooks(sqlite3_file *file) {
    return (file_hooks *)((char *)file + real_vfs.szOsFile);
}

static void sync_parent_directory(const char *path) {
    char directory[PATH_MAX];
    file_get_directory(path, directory);
    disk_sync(directory, true);
}

static int read_file(sqlite3_file *file, void *data, int size, sqlite3_int64 offset) {
    return disk_get_read_error() != 0 ? SQLITE_IOERR_READ
                                      : get_hooks(file)->real->xRead(file, data, size, offset);
}

/* A failing write writes half of its bytes. */
static int write_file(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset) {
    const int error_number = disk_get_change_error();
    const int code =
        get_hooks(file)->real->xWrite(file, data, error_number == 0 ? size : size / 2, offset);
    if (error_number == 0) {
        return code;
    }
    errno = error_number;
    return error_number == ENOSPC ? SQLITE_FULL : SQLITE_IOERR_WRITE;
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size) {
    return disk_get_change_error() != 0 ? SQLITE_IOERR_TRUNCATE
                                        : get_hooks(file)->real->xTruncate(file, size);
}

static int sync_file(sqlite3_file *file, int) {
    if (disk_get_change_error() != 0) {
        return SQLITE_IOERR_FSYNC;
    }
    file_hooks *const hooks = get_hooks(file);
    disk_sync(hooks->path, true);
    if (hooks->syncs_directory) {
        sync_parent_directory(hooks->path);
        hooks->syncs_directory = false;
    }
    return SQLITE_OK;
}

static void install_hooks(sqlite3_file *file, const char *path, int flags) {
    file_hooks *const hooks = get_hooks(file);
    *hooks = (file_hooks){.real = file->pMethods,
                          .methods = *file->pMethods,
                          .path = path,
                          .syncs_directory = (flags & SQLITE_OPEN_MAIN_DB) == 0};
    hooks->methods.xRead = read_file;
    hooks->methods.xWrite = write_file;
    hooks->methods.xTruncate = truncate_file;
    hooks->methods.xSync = sync_file;
    file->pMethods = &hooks->methods;
}

static int open_file(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *out) {
    if (!disk_contains_path(path)) {
        return real_vfs.xOpen(vfs, path, file, flags, out);
    }
    file->pMethods = nullptr;
    const int code =
        disk_get_read_error() != 0 ? SQLITE_CANTOPEN : real_vfs.xOpen(vfs, path, file, flags, out);
    if (code == SQLITE_OK) {
        install_hooks(file, path, flags);
    }
    return code;
}

static int delete_file(sqlite3_vfs *vfs, const char *path, int syncs_directory) {
    if (disk_contains_path(path) && disk_get_change_error() != 0) {
        return SQLITE_IOERR_DELETE;
    }
    const int code = real_vfs.xDelete(vfs, path, false);
    if (disk_contains_path(path) && syncs_directory) {
        sync_parent_directory(path);
    }
    return code;
}

void disk_register_vfs(void) {
    static sqlite3_vfs vfs;
    if (vfs.zName == nullptr) {
        vfs = real_vfs = *sqlite3_vfs_find(nullptr);
        vfs.zName = "failing-disk";
        vfs.szOsFile += (int)sizeof(file_hooks);
        vfs.xOpen = open_file;
        vfs.xDelete = delete_file;
        sqlite3_vfs_register(&vfs, 1);
    }
}

static bool is_on_disk(int descriptor, char target[static PATH_MAX]) {
    char entry[32];
    snprintf(entry, sizeof entry, "/proc/self/fd/%d", descriptor);
    memset(target, 0, PATH_MAX);
    return readlink(entry, target, PATH_MAX - 1) > 0 && disk_contains_path(target);
}

ssize_t real_write(int descriptor, const void *data, size_t size) __asm__("__real_write");
ssize_t wrapped_write(int descriptor, const void *data, size_t size) __asm__("__wrap_write");
ssize_t wrapped_write(int descriptor, const void *data, size_t size) {
    char path[PATH_MAX];
    return is_on_disk(descriptor, path) && disk_get_change_error() != 0
               ? -1
               : real_write(descriptor, data, size);
}

int wrapped_fsync(int descriptor) __asm__("__wrap_fsync");
int wrapped_fsync(int descriptor) {
    char path[PATH_MAX];
    if (is_on_disk(descriptor, path)) {
        if (disk_get_change_error() != 0) {
            return -1;
        }
        disk_sync(path, false);
    }
    return 0;
}

int real_rename(int from_directory, const char *from, int to_directory, const char *to,
                unsigned flags) __asm__("__real_renameat2");
int wrapped_rename(int from_directory, const char *from, int to_directory, const char *to,
                   unsigned flags) __asm__("__wrap_renameat2");
int wrapped_rename(int from_directory, const char *from, int to_directory, const char *to,
                   unsigned flags) {
    return disk_contains_path(to) && disk_get_change_error() != 0
               ? -1
               : real_rename(from_directory, from, to_directory, to, flags);
}
