#include "index/builder.h"

#include "index/file.h"

/* A base is rebuilt after one write per this many keys, which is a write's amortized scan cost. */
static constexpr size_t KEYS_PER_WRITE = 32;
static constexpr size_t MIN_WRITES_PER_BASE = 4096;
static constexpr size_t KEYS_PER_BATCH = 256;
/* A long scan reads the change log this often, so that its cursor is not pruned. */
static constexpr size_t KEYS_PER_LOG_READ = 1 << 19;

static const dibs_options AUTO_OPTIONS = {.index = DIBS_INDEX_AUTO};

static void init_builder(index_builder *builder, const dibs_options *options, index_size size) {
    const dibs_set_options base_options = generation_select_base(options, size);
    *builder = (index_builder){.size = size};
    builder->status = dibs_set_create(&builder->base, &base_options);
}

void index_builder_free(index_builder *builder) {
    dibs_set_free(builder->base);
    key_list_free(&builder->unclaimed_keys);
}

static generation *finish_generation(index_builder *builder, store_cursor cursor) {
    if (builder->base == nullptr || builder->status != DIBS_OK) {
        return nullptr;
    }
    const size_t overlay_limit =
        builder->unclaimed_keys.count +
        size_max(builder->size.key_count / KEYS_PER_WRITE, MIN_WRITES_PER_BASE);
    generation *const built = generation_create(&builder->unclaimed_keys, overlay_limit, cursor);
    if (built != nullptr) {
        generation_set_base(built, builder->base, builder->size);
        builder->base = nullptr;
    }
    return built;
}

void index_builder_init(index_builder *builder, index_size size) {
    init_builder(builder, &AUTO_OPTIONS, size);
}

void index_builder_add(index_builder *builder, const string_view *keys, size_t count,
                       bool is_claimed) {
    if (builder->base == nullptr || builder->status != DIBS_OK) {
        return;
    }
    if (is_claimed) {
        builder->status = dibs_set_add_many(builder->base, keys, count, nullptr);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (!key_list_add(&builder->unclaimed_keys, keys[i], false)) {
            builder->status = DIBS_NO_MEMORY;
        }
    }
}

void index_builder_save(index_builder *builder, const char *store_path, uint64_t store_identity,
                        store_cursor cursor) {
    generation *const built = finish_generation(builder, cursor);
    if (built != nullptr) {
        index_file_save(built, &AUTO_OPTIONS, store_path, store_identity);
        generation_free(built);
    }
}

/* Scanning a store */

typedef struct {
    store *source;
    scan_progress_callback on_progress;
    void *context;
    bool is_cancelled;
    index_builder builder;
    store_snapshot snapshot;
    index_size scanned;
    change_batch changes; /* since the snapshot */
    size_t batch_count, batch_bytes;
    string_view batch[KEYS_PER_BATCH];
    char batch_buffer[KEYS_PER_BATCH * DIBS_NAME_MAX];
} key_scan;

static void flush_batch(key_scan *scan) {
    index_builder_add(&scan->builder, scan->batch, scan->batch_count, true);
    scan->batch_count = 0;
    scan->batch_bytes = 0;
}

static bool read_log(key_scan *scan) {
    if (scan->changes.cursor.token == 0) {
        scan->changes.cursor = scan->snapshot.cursor;
    }
    return change_batch_read(&scan->changes, scan->source, SIZE_MAX, nullptr) == DIBS_OK &&
           !scan->changes.summary.needs_rebuild;
}

/* A scan that has filled its filter continues, to measure the size that the next one needs. */
static bool should_continue(key_scan *scan) {
    return (scan->builder.status == DIBS_OK || scan->builder.status == DIBS_FULL) &&
           scan->on_progress(scan->context) &&
           (scan->scanned.key_count % KEYS_PER_LOG_READ != 0 || read_log(scan));
}

static dibs_status add_scanned_key(string_view key, bool is_claimed, void *context) {
    key_scan *const scan = context;
    if (key.size == 0 || key.size > DIBS_NAME_MAX) {
        return DIBS_OK; /* no name has such a key */
    }
    if (is_claimed) {
        char *const copy = memcpy(&scan->batch_buffer[scan->batch_bytes], key.data, key.size);
        scan->batch[scan->batch_count++] = (string_view){copy, key.size};
        scan->batch_bytes += key.size;
    } else {
        index_builder_add(&scan->builder, &key, 1, false);
    }
    scan->scanned.key_bytes += key.size;
    if (++scan->scanned.key_count % KEYS_PER_BATCH == 0) {
        flush_batch(scan);
        scan->is_cancelled = !should_continue(scan);
    }
    return scan->is_cancelled ? DIBS_FULL : DIBS_OK;
}

/* Builds for `size`. Then sets it to the size for a retry if it was too small, and else to zero. */
static dibs_status run_scan(generation **out, key_scan *scan, const dibs_options *options,
                            index_size *size, dibs_error *error) {
    init_builder(&scan->builder, options, *size);
    const store_visitors visitors = {.key = add_scanned_key, .context = scan};
    const dibs_status status = store_scan(scan->source, &scan->snapshot, &visitors, error);
    *size = (index_size){};
    if (status == DIBS_OK) {
        flush_batch(scan);
        if (scan->builder.status == DIBS_FULL) {
            *size = scan->scanned;
            size->key_count += size->key_count / KEYS_PER_WRITE + MIN_WRITES_PER_BASE;
        }
        generation *const built = finish_generation(&scan->builder, scan->snapshot.cursor);
        if (built != nullptr && read_log(scan) && generation_apply(built, &scan->changes)) {
            *out = built;
        } else {
            generation_free(built);
        }
    }
    index_builder_free(&scan->builder);
    key_list_free(&scan->changes.keys);
    return scan->is_cancelled ? DIBS_OK : status;
}

dibs_status index_build(generation **out, store *source, const dibs_options *options,
                        scan_progress_callback on_progress, void *context, dibs_error *error) {
    *out = nullptr;
    store_snapshot estimate = {};
    dibs_status status = store_scan(source, &estimate, &(store_visitors){}, error);
    index_size size = {size_max(estimate.records, 1), estimate.key_bytes};
    for (int attempt = 0; attempt < 2 && status == DIBS_OK && size.key_count > 0; attempt++) {
        key_scan scan = {.source = source, .on_progress = on_progress, .context = context};
        status = run_scan(out, &scan, options, &size, error);
    }
    return status;
}
