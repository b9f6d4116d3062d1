/* Set files: a header, the tables as they are in memory, and their checksum. docs/set-format.md has
 * the layout. Every format version begins with the magic and the version number. */
#include "sets/set_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdckdint.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "base/file.h"
#include "base/threads.h"
#include "sets/set_type.h"

/* Checksums are per chunk, so that threads can load in parallel, and hash data while cached. */
constexpr size_t FILE_CHUNK_SIZE = 256 << 10;
/* A loading thread reads complete huge pages, so that no two threads fault on the same page. */
constexpr size_t STRIPE_SIZE = 4 << 20;

static const char MAGIC[8] = {'d', 'i', 'b', 's', '-', 's', 'e', 't'};

/* The header of version 1. */
typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t kind;
    uint64_t seed;
    uint64_t capacity;
    uint64_t count;
    uint64_t removal_count;
    double error_rate;
    uint64_t bloom_bits;
    uint16_t bloom_layout;
    uint16_t bloom_hashes;
    uint16_t cuckoo_fingerprint_bits;
    uint16_t cuckoo_bucket_size;
    uint64_t table_sizes[TABLE_COUNT];
    uint64_t checksum; /* of the bytes before it */
} file_header;

static_assert(sizeof(file_header) == 104, "the header has no padding");

static uint64_t compute_header_checksum(const file_header *header) {
    return XXH3_64bits(header, offsetof(file_header, checksum));
}

/* Seeded with the header's checksum and the chunk's offset, so that a moved chunk is detected. */
static uint64_t compute_chunk_checksum(const file_header *header, uint64_t offset,
                                       const char *chunk, size_t size) {
    return XXH3_64bits_withSeed(chunk, size, header->checksum + offset);
}

static file_header make_header(const dibs_set *set) {
    const dibs_set_options *const options = &set->options;
    file_header header = {
        .version = 1,
        .kind = options->kind,
        .seed = options->seed,
        .capacity = options->capacity,
        .count = set->count,
        .removal_count = set->removal_count,
        .error_rate = options->error_rate,
        .bloom_bits = options->bloom_bits,
        .bloom_layout = (uint16_t)options->bloom_layout,
        .bloom_hashes = (uint16_t)options->bloom_hashes,
        .cuckoo_fingerprint_bits = (uint16_t)options->cuckoo_fingerprint_bits,
        .cuckoo_bucket_size = (uint16_t)options->cuckoo_bucket_size,
    };
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        header.table_sizes[i] = set->tables[i].size;
    }
    header.checksum = compute_header_checksum(&header);
    return header;
}

static dibs_set_options get_options(const file_header *header) {
    return (dibs_set_options){
        .kind = (dibs_set_kind)header->kind,
        .seed = header->seed,
        .capacity = header->capacity,
        .error_rate = header->error_rate,
        .bloom_bits = header->bloom_bits,
        .bloom_layout = (dibs_bloom_layout)header->bloom_layout,
        .bloom_hashes = header->bloom_hashes,
        .cuckoo_fingerprint_bits = header->cuckoo_fingerprint_bits,
        .cuckoo_bucket_size = header->cuckoo_bucket_size,
    };
}

dibs_status dibs_set_write(const dibs_set *set, int descriptor, dibs_error *error) {
    const file_header header = make_header(set);
    bool is_written = file_write(descriptor, &header, sizeof header);
    uint64_t offset = sizeof header;
    uint64_t checksum = 0;
    for (const buffer *table = set->tables; table < set->tables + TABLE_COUNT; table++) {
        for (size_t start = 0; is_written && start < table->size; start += FILE_CHUNK_SIZE) {
            const size_t size = size_min(FILE_CHUNK_SIZE, table->size - start);
            checksum += compute_chunk_checksum(&header, offset + start, table->data + start, size);
            is_written = file_write(descriptor, table->data + start, size);
        }
        offset += table->size;
    }
    if (!is_written || !file_write(descriptor, &checksum, sizeof checksum)) {
        return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot write the set");
    }
    return DIBS_OK;
}

dibs_status dibs_set_save(const dibs_set *set, const char *path, dibs_error *error) {
    atomic_file file;
    RETURN_IF_ERROR(atomic_file_begin(&file, path, error));
    const dibs_status status = dibs_set_write(set, file.descriptor, error);
    if (status != DIBS_OK) {
        atomic_file_abort(&file);
        error_add_prefix(error, "%s", path);
        return status;
    }
    return atomic_file_commit(&file, ATOMIC_FILE_REPLACE, error);
}

typedef struct {
    set_source source;
    file_header header;
    buffer *table;   /* being read */
    uint64_t offset; /* of that table, from the origin */
    atomic_uint_least64_t checksum;
    atomic_int read_errno;
} set_reader;

static dibs_status fail_read(dibs_error *error) {
    return FAIL_ERRNO(error, DIBS_IO_ERROR, "cannot read the set");
}

static bool has_expected_file_size(const set_reader *reader) {
    uint64_t total = sizeof(file_header) + sizeof(uint64_t);
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        if (ckd_add(&total, total, reader->header.table_sizes[i])) {
            return false;
        }
    }
    return total == reader->source.size;
}

static dibs_status read_header(set_reader *reader, dibs_error *error) {
    file_header *const header = &reader->header;
    if (!file_read_at(reader->source.descriptor, header,
                      size_min(sizeof *header, reader->source.size), reader->source.origin)) {
        return fail_read(error);
    }
    if (header->checksum != compute_header_checksum(header)) {
        return FAIL(error, DIBS_CORRUPT, "the set's header is damaged");
    }
    if (dibs_set_kind_text((dibs_set_kind)header->kind) == nullptr) {
        return FAIL(error, DIBS_NEWER_FORMAT, "set kind %u is newer than this dibs", header->kind);
    }
    if (!has_expected_file_size(reader)) {
        return FAIL(error, DIBS_CORRUPT, "the set is truncated or has trailing bytes");
    }
    return DIBS_OK;
}

static void read_stripe(size_t index, void *context) {
    set_reader *const reader = context;
    const size_t end = size_min((index + 1) * STRIPE_SIZE, reader->table->size);
    for (size_t start = index * STRIPE_SIZE; start < end && reader->read_errno == 0;
         start += FILE_CHUNK_SIZE) {
        char *const chunk = reader->table->data + start;
        const size_t size = size_min(FILE_CHUNK_SIZE, end - start);
        const uint64_t offset = reader->offset + start;
        if (!file_read_at(reader->source.descriptor, chunk, size, reader->source.origin + offset)) {
            reader->read_errno = errno;
            return;
        }
        reader->checksum += compute_chunk_checksum(&reader->header, offset, chunk, size);
    }
}

static dibs_status read_tables(set_reader *reader, dibs_set *set, dibs_error *error) {
    reader->offset = sizeof(file_header);
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        const size_t size = reader->header.table_sizes[i];
        reader->table = &set->tables[i];
        if (size > 0 && !table_create(reader->table, size)) {
            return FAIL_NO_MEMORY(error);
        }
        parallel_run(divide_up(size, STRIPE_SIZE), read_stripe, reader);
        reader->offset += size;
    }
    uint64_t checksum = 0;
    errno = reader->read_errno;
    if (errno != 0 || !file_read_at(reader->source.descriptor, &checksum, sizeof checksum,
                                    reader->source.origin + reader->offset)) {
        return fail_read(error);
    }
    if (checksum != reader->checksum) {
        return FAIL(error, DIBS_CORRUPT, "the set is damaged: its checksum does not match");
    }
    return DIBS_OK;
}

static dibs_status read_version_1(dibs_set **out, set_source source, dibs_error *error) {
    set_reader reader = {.source = source};
    dibs_status status = read_header(&reader, error);
    if (status == DIBS_OK) {
        const dibs_set_options options = get_options(&reader.header);
        status = set_allocate(out, &options, error);
    }
    if (status == DIBS_OK) {
        status = read_tables(&reader, *out, error);
    }
    if (status != DIBS_OK) {
        return status;
    }
    dibs_set *const set = *out;
    set->count = reader.header.count;
    set->removal_count = reader.header.removal_count;
    status = set->type->attach(set);
    if (status != DIBS_OK) {
        return FAIL(error, status, "cannot use the set's tables: %s", dibs_status_text(status));
    }
    return DIBS_OK;
}

/* A new format version appends its reader, and changes dibs_set_write(). No reader is removed. */
const set_format_reader SET_FORMAT_READERS[] = {read_version_1};

dibs_status set_file_read(dibs_set **out, int descriptor, const set_format_reader *readers,
                          size_t reader_count, dibs_error *error) {
    *out = nullptr;
    struct stat file_status;
    const off_t origin = lseek(descriptor, 0, SEEK_CUR);
    if (origin < 0 || fstat(descriptor, &file_status) != 0) {
        return fail_read(error);
    }
    const uint64_t size =
        file_status.st_size > origin ? (uint64_t)(file_status.st_size - origin) : 0;
    const set_source source = {descriptor, (uint64_t)origin, size};
    char prefix[sizeof MAGIC + sizeof(uint32_t)] = {};
    if (!file_read_at(descriptor, prefix, size_min(sizeof prefix, size), source.origin)) {
        return fail_read(error);
    }
    if (memcmp(prefix, MAGIC, sizeof MAGIC) != 0) {
        return FAIL(error, DIBS_FOREIGN, "not a dibs set file");
    }
    const uint32_t version = load32(prefix + sizeof MAGIC);
    if (version == 0) {
        return FAIL(error, DIBS_CORRUPT, "the set's header is damaged");
    }
    if (version > reader_count) {
        return FAIL(error, DIBS_NEWER_FORMAT, "set format %u is newer than this dibs reads (%zu)",
                    version, reader_count);
    }
    const dibs_status status = readers[version - 1](out, source, error);
    if (status != DIBS_OK) {
        dibs_set_free(*out);
        *out = nullptr;
    }
    return status;
}

dibs_status dibs_set_read(dibs_set **out, int descriptor, dibs_error *error) {
    return set_file_read(out, descriptor, SET_FORMAT_READERS, COUNT_OF(SET_FORMAT_READERS), error);
}

dibs_status dibs_set_load(dibs_set **out, const char *path, dibs_error *error) {
    *out = nullptr;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return FAIL_ERRNO(error, errno == ENOENT ? DIBS_NOT_FOUND : DIBS_IO_ERROR, "%s", path);
    }
    const dibs_status status = dibs_set_read(out, descriptor, error);
    close(descriptor);
    if (status != DIBS_OK) {
        error_add_prefix(error, "%s", path);
    }
    return status;
}
