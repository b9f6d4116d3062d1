/*     | file_header | the overlay, as a key_list | the base, as dibs_set_write() writes it |
 *
 * Each part has a checksum. The header identifies the other two parts, by the overlay's checksum
 * and the base's seed and count. */
#include "index/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/file.h"

/* The last byte is the format version. */
static constexpr char MAGIC[8] = {'d', 'i', 'b', 's', 'i', 'd', 'x', 1};
/* An overlay limit is proportional to the size of the base, plus a constant below this. */
static constexpr uint64_t OVERLAY_LIMIT_SLACK = 1 << 16;

typedef struct {
    char magic[sizeof MAGIC];
    uint64_t store_identity;
    uint64_t cursor_sequence, cursor_token;
    index_size size;
    double requested_error_rate;
    uint64_t base_seed;
    uint64_t base_count;
    uint64_t overlay_limit;
    uint64_t overlay_bytes;
    uint64_t overlay_checksum;
    uint64_t checksum; /* of the fields above */
} file_header;

static_assert(sizeof(file_header) == 104, "file_header is written as is, so it must not be padded");

static uint64_t compute_header_checksum(const file_header *header) {
    return XXH3_64bits(header, offsetof(file_header, checksum));
}

static uint64_t compute_overlay_checksum(const key_list *entries) {
    return entries->bytes.size == 0 ? 0 : XXH3_64bits(entries->bytes.data, entries->bytes.size);
}

static bool format_path(char path[static PATH_MAX], const char *sidecar_path, dibs_set_kind kind) {
    return sidecar_path != nullptr && snprintf(path, PATH_MAX, "%s.index-%s", sidecar_path,
                                               dibs_set_kind_text(kind)) < PATH_MAX;
}

static bool write_generation(int descriptor, const generation *self, const dibs_options *options,
                             uint64_t store_identity) {
    key_list entries = {};
    const bool is_listed = overlay_list_entries(&self->overlay, &entries);
    file_header header = {
        .store_identity = store_identity,
        .cursor_sequence = self->cursor.sequence,
        .cursor_token = self->cursor.token,
        .size = self->size,
        .requested_error_rate = self->presence_if_found == KEY_UNKNOWN ? options->error_rate : 0,
        .base_seed = self->base_info.options.seed,
        .base_count = self->base_info.count,
        .overlay_limit = self->overlay_limit,
        .overlay_bytes = entries.bytes.size,
        .overlay_checksum = compute_overlay_checksum(&entries),
    };
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    header.checksum = compute_header_checksum(&header);
    const bool is_written = is_listed && file_write(descriptor, &header, sizeof header) &&
                            file_write(descriptor, entries.bytes.data, entries.bytes.size) &&
                            dibs_set_write(self->base, descriptor, nullptr) == DIBS_OK;
    key_list_free(&entries);
    return is_written;
}

void index_file_save(generation *self, const dibs_options *options, const char *sidecar_path,
                     uint64_t store_identity) {
    char path[PATH_MAX];
    atomic_file file;
    if (!format_path(path, sidecar_path, self->base_info.options.kind) ||
        atomic_file_begin(&file, path, nullptr) != DIBS_OK) {
        return;
    }
    if (!write_generation(file.descriptor, self, options, store_identity)) {
        atomic_file_abort(&file);
    } else if (atomic_file_commit(&file, ATOMIC_FILE_CACHE, nullptr) == DIBS_OK) {
        self->unsaved_change_count = 0;
    }
}

/* `overlay_bytes` and `overlay_limit` size allocations, so they are bounded by the file's size. */
static bool read_header(int descriptor, file_header *header) {
    struct stat file;
    return file_read_at(descriptor, header, sizeof *header, 0) &&
           memcmp(header->magic, MAGIC, sizeof MAGIC) == 0 &&
           header->checksum == compute_header_checksum(header) && fstat(descriptor, &file) == 0 &&
           header->overlay_bytes <= (uint64_t)file.st_size &&
           header->overlay_limit <= (uint64_t)file.st_size + OVERLAY_LIMIT_SLACK;
}

static bool matches_options(const file_header *header, dibs_set_kind kind,
                            const dibs_options *options) {
    const dibs_set_options expected = generation_select_base(options, header->size);
    return expected.kind == kind && expected.error_rate == header->requested_error_rate;
}

static generation *read_overlay(int descriptor, const file_header *header) {
    const store_cursor cursor = {.sequence = header->cursor_sequence,
                                 .token = header->cursor_token};
    key_list entries = {};
    generation *loaded = nullptr;
    if (buffer_reserve(&entries.bytes, header->overlay_bytes) &&
        file_read_at(descriptor, entries.bytes.data, header->overlay_bytes, sizeof *header)) {
        entries.bytes.size = header->overlay_bytes;
        if (compute_overlay_checksum(&entries) == header->overlay_checksum) {
            loaded = generation_create(&entries, header->overlay_limit, cursor);
        }
    }
    key_list_free(&entries);
    return loaded;
}

static bool read_base(int descriptor, const file_header *header, dibs_set_kind kind,
                      generation *loaded) {
    dibs_set *base = nullptr;
    if (lseek(descriptor, (off_t)(sizeof *header + header->overlay_bytes), SEEK_SET) < 0 ||
        dibs_set_read(&base, descriptor, nullptr) != DIBS_OK) {
        return false;
    }
    generation_set_base(loaded, base, header->size);
    const dibs_set_info *const info = &loaded->base_info;
    return info->options.kind == kind && info->options.seed == header->base_seed &&
           info->count == header->base_count;
}

/* The base is read last: it is nearly all of the work, and the log can show it to be obsolete. */
static generation *read_generation(int descriptor, store *source, const dibs_options *options,
                                   dibs_set_kind kind) {
    file_header header;
    if (!read_header(descriptor, &header) || header.store_identity != source->header.identity ||
        !matches_options(&header, kind, options)) {
        return nullptr;
    }
    generation *const loaded = read_overlay(descriptor, &header);
    if (loaded == nullptr || !generation_catch_up(loaded, source) ||
        generation_needs_rebuild(loaded) || !read_base(descriptor, &header, kind, loaded)) {
        generation_free(loaded);
        return nullptr;
    }
    return loaded;
}

/* The set type can depend on the store's size, which is in the header, so each file is tried. */
generation *index_file_load(store *source, const dibs_options *options) {
    generation *loaded = nullptr;
    for (dibs_set_kind kind = 1; kind < DIBS_KIND_END && loaded == nullptr; kind++) {
        char path[PATH_MAX];
        const int descriptor = format_path(path, store_get_sidecar_path(source), kind)
                                   ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                                   : -1;
        if (descriptor >= 0) {
            loaded = read_generation(descriptor, source, options, kind);
            close(descriptor);
        }
    }
    return loaded;
}

void index_file_remove_all(const store *source) {
    for (dibs_set_kind kind = 1; kind < DIBS_KIND_END; kind++) {
        char path[PATH_MAX];
        if (format_path(path, store_get_sidecar_path(source), kind)) {
            unlink(path);
        }
    }
}
