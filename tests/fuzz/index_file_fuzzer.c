/* An index file with recomputed checksums is either ignored or safe for lookups.
 * $DIBS_STORE is the store that the seeds came from. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fuzz/fuzzing.h"
#include "index/file.h"

/* The layout of file_header in src/index/file.c. */
static constexpr size_t OVERLAY_BYTES_OFFSET = 80;
static constexpr size_t OVERLAY_CHECKSUM_OFFSET = 88;
static constexpr size_t CHECKSUM_OFFSET = 96;
static constexpr size_t HEADER_SIZE = 104;

static void recompute_checksums(char *file, size_t size) {
    const uint64_t overlay_bytes = load64(file + OVERLAY_BYTES_OFFSET);
    if (overlay_bytes <= size - HEADER_SIZE) {
        char *const entries = file + HEADER_SIZE;
        store64(file + OVERLAY_CHECKSUM_OFFSET,
                overlay_bytes == 0 ? 0 : XXH3_64bits(entries, overlay_bytes));
        repair_set_file(entries + overlay_bytes, size - HEADER_SIZE - overlay_bytes);
    }
    store64(file + CHECKSUM_OFFSET, XXH3_64bits(file, CHECKSUM_OFFSET));
}

/* Replaces the index file of every set type with a symbolic link to `input_path`. */
static store *open_store(const char *input_path) {
    store *source = nullptr;
    assert_ok(store_open(&source, getenv("DIBS_STORE"), 0, nullptr));
    index_file_remove_all(source);
    for (dibs_set_kind kind = DIBS_LINEAR; kind < DIBS_KIND_END; kind++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s.index-%s", store_get_sidecar_path(source),
                 dibs_set_kind_text(kind));
        assert_int_equal(symlink(input_path, path), 0);
    }
    return source;
}

static void load_and_query(store *source, dibs_index index) {
    generation *const loaded = index_file_load(source, &(dibs_options){.index = index});
    if (loaded != nullptr) {
        const string_view key = string_wrap("held");
        generation_get_presence(loaded, key, dibs_set_contains(loaded->base, key));
        key_list entries = {};
        assert_true(overlay_list_entries(&loaded->overlay, &entries));
        assert_int_equal(entries.count, overlay_get_count(&loaded->overlay));
        key_list_free(&entries);
    }
    generation_free(loaded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static store *source;
    if (size < HEADER_SIZE) {
        return 0;
    }
    buffer file = {};
    assert_true(buffer_append(&file, data, size));
    recompute_checksums(file.data, size);
    const char *const input_path = as_file(file.data, size);
    if (source == nullptr) {
        source = open_store(input_path);
    }
    for (dibs_index index = DIBS_INDEX_LINEAR; dibs_index_text(index) != nullptr; index++) {
        load_and_query(source, index);
    }
    buffer_free(&file);
    return 0;
}
