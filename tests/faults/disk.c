#include "faults/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "support/testing.h"

static constexpr size_t SECTOR_SIZE = 512;
static constexpr size_t MAX_FILES = 128;
static constexpr size_t MAX_ENTRIES = 16;

/* The descriptor stays open, which preserves the file's bytes, its inode number and SQLite's locks
 * on it. */
typedef struct {
    ino_t inode;
    int descriptor;
    buffer synced;
} disk_file;

typedef struct {
    char name[NAME_MAX + 1];
    const disk_file *file;
} directory_entry;

typedef struct {
    size_t count;
    directory_entry entries[MAX_ENTRIES];
} directory_listing;

/* The effect of a power loss on unsynced data. */
typedef enum : uint8_t {
    DROP_ALL,
    KEEP_ALL,
    DROP_SOME,
    CORRUPT_SOME,
    LOSS_KIND_COUNT
} loss_kind;

typedef struct {
    char directory[PATH_MAX];
    disk_file files[MAX_FILES];
    size_t file_count;
    directory_listing synced_listing;
    void (*before_change)(void);
    bool ignores_file_syncs, ignores_directory_syncs;
} mounted_disk;

typedef struct {
    size_t success_count;
    int error_number;
    bool is_permanent, has_occurred;
} scheduled_failure;

static mounted_disk disk;
static scheduled_failure failure;

static buffer read_cached_bytes(const disk_file *file) {
    buffer bytes = {};
    const size_t size = (size_t)lseek(file->descriptor, 0, SEEK_END);
    assert_true(buffer_grow(&bytes, size + 1));
    assert_true(file_read_at(file->descriptor, bytes.data, size, 0));
    bytes.size = size;
    return bytes;
}

static disk_file *track_file(int directory, const char *name) {
    struct stat status;
    assert_int_equal(fstatat(directory, name, &status, 0), 0);
    for (size_t i = 0; i < disk.file_count; i++) {
        if (disk.files[i].inode == status.st_ino) {
            return &disk.files[i];
        }
    }
    assert_true(disk.file_count < MAX_FILES);
    disk.files[disk.file_count] =
        (disk_file){status.st_ino, .descriptor = openat(directory, name, O_RDONLY | O_CLOEXEC)};
    return &disk.files[disk.file_count++];
}

static directory_listing read_cached_listing(void) {
    directory_listing listing = {};
    DIR *const directory = opendir(disk.directory);
    for (const struct dirent *entry = readdir(directory); entry != nullptr;
         entry = readdir(directory)) {
        if (entry->d_name[0] != '.' && listing.count < MAX_ENTRIES) {
            directory_entry *const next = &listing.entries[listing.count++];
            snprintf(next->name, sizeof next->name, "%s", entry->d_name);
            next->file = track_file(dirfd(directory), entry->d_name);
        }
    }
    closedir(directory);
    assert_true(listing.count < MAX_ENTRIES);
    return listing;
}

static const disk_file *find_file(const directory_listing *listing, const char *name) {
    for (size_t i = 0; i < listing->count; i++) {
        if (strcmp(listing->entries[i].name, name) == 0) {
            return listing->entries[i].file;
        }
    }
    return nullptr;
}

static void sync_file(disk_file *file) {
    buffer_free(&file->synced);
    file->synced = read_cached_bytes(file);
}

void disk_sync(const char *path, bool is_from_sqlite) {
    const bool is_directory = strcmp(path, disk.directory) == 0;
    const bool ignored = is_directory ? disk.ignores_directory_syncs : disk.ignores_file_syncs;
    if (disk.before_change == nullptr || (ignored && !is_from_sqlite)) {
        return;
    }
    if (is_directory) {
        disk.synced_listing = read_cached_listing();
    } else {
        sync_file(track_file(AT_FDCWD, path));
    }
}

void disk_mount(const char *directory) {
    disk_register_vfs();
    snprintf(disk.directory, sizeof disk.directory, "%s", directory);
}

void disk_unmount(void) {
    for (size_t i = 0; i < disk.file_count; i++) {
        close(disk.files[i].descriptor);
        buffer_free(&disk.files[i].synced);
    }
    disk = (mounted_disk){};
}

bool disk_contains_path(const char *path) {
    const size_t size = strlen(disk.directory);
    return size > 0 && path != nullptr && strncmp(path, disk.directory, size) == 0 &&
           (path[size] == '/' || path[size] == '\0');
}

void disk_set_observer(void (*before_change)(void)) {
    disk.before_change = before_change;
}

void disk_ignore_syncs(bool ignore_file_syncs, bool ignore_directory_syncs) {
    disk.ignores_file_syncs = ignore_file_syncs;
    disk.ignores_directory_syncs = ignore_directory_syncs;
}

static bool draw_survival(loss_kind loss, uint64_t *random_state) {
    return loss == KEEP_ALL || (loss != DROP_ALL && random_next_below(random_state, 4) > 0);
}

/* Bytes next to a write are never damaged, as SQLite assumes by default. */
static void write_surviving_bytes(const char *path, const disk_file *file, loss_kind loss,
                                  uint64_t *random_state) {
    buffer bytes = read_cached_bytes(file);
    const buffer *const old = &file->synced;
    for (size_t start = 0; start < bytes.size; start += SECTOR_SIZE) {
        const size_t end =
            draw_survival(loss, random_state) ? start : size_min(start + SECTOR_SIZE, bytes.size);
        for (size_t offset = start; offset < end; offset++) {
            const char before = *(offset < old->size ? &old->data[offset] : "");
            if (bytes.data[offset] != before) {
                bytes.data[offset] =
                    (char)(loss == CORRUPT_SOME ? (char)random_next(random_state) : before);
            }
        }
    }
    if (!draw_survival(loss, random_state)) {
        if (bytes.size < old->size) {
            assert_true(buffer_append(&bytes, old->data + bytes.size, old->size - bytes.size));
        }
        bytes.size = old->size;
    }
    write_whole_file(path, bytes.data, bytes.size);
    buffer_free(&bytes);
}

static void copy_surviving_entry(const char *directory, const char *name,
                                 const directory_listing *cached, loss_kind loss,
                                 uint64_t *random_state) {
    const disk_file *const file =
        find_file(draw_survival(loss, random_state) ? cached : &disk.synced_listing, name);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    if (file != nullptr) {
        write_surviving_bytes(path, file, loss, random_state);
    }
}

void disk_copy_after_power_loss(const char *directory, uint64_t *random_state) {
    assert_int_equal(mkdir(directory, 0700), 0);
    const loss_kind loss = (loss_kind)random_next_below(random_state, LOSS_KIND_COUNT);
    const directory_listing cached = read_cached_listing();
    for (size_t i = 0; i < cached.count; i++) {
        copy_surviving_entry(directory, cached.entries[i].name, &cached, loss, random_state);
    }
    for (size_t i = 0; i < disk.synced_listing.count; i++) {
        const char *const name = disk.synced_listing.entries[i].name;
        if (find_file(&cached, name) == nullptr) {
            copy_surviving_entry(directory, name, &cached, loss, random_state);
        }
    }
}

void disk_fail_after(size_t success_count, int error_number, bool is_permanent) {
    failure = (scheduled_failure){success_count, error_number, is_permanent, .has_occurred = false};
}

bool disk_clear_failure(void) {
    const bool has_occurred = failure.has_occurred;
    failure = (scheduled_failure){};
    return has_occurred;
}

static int get_scheduled_error(void) {
    if (failure.error_number == 0 ||
        (failure.has_occurred ? !failure.is_permanent : failure.success_count-- > 0)) {
        return 0;
    }
    failure.has_occurred = true;
    errno = failure.error_number;
    return failure.error_number;
}

int disk_get_read_error(void) {
    return failure.error_number == ENOSPC ? 0 : get_scheduled_error();
}

int disk_get_change_error(void) {
    if (disk.before_change != nullptr) {
        disk.before_change();
    }
    return get_scheduled_error();
}
