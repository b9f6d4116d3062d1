#include "fuzz/fuzzing.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/recompute_checksums.h"

const char *as_file(const void *data, size_t size) {
    static char path[32];
    static int file;
    if (path[0] == '\0') {
        file = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    assert_int_equal(ftruncate(file, 0), 0);
    assert_int_equal(pwrite(file, data, size, 0), size);
    return path;
}

void repair_set_file(char *file, size_t size) {
    if (size < SET_FRAME_SIZE) {
        return;
    }
    char *last = file + SET_SIZES_OFFSET;
    uint64_t slack = size - SET_FRAME_SIZE;
    for (size_t table = 0; table < SET_TABLES; table++) {
        char *const table_size = file + SET_SIZES_OFFSET + 8 * table;
        slack -= load64(table_size);
        last = load64(table_size) != 0 ? table_size : last;
    }
    store64(last, load64(last) + slack);
    recompute_set_checksums(file, size);
}
