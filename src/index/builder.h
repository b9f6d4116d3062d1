/* Builds a generation, from a scan of a store or from the keys of a store that is being created. */
#ifndef INDEX_BUILDER_H
#define INDEX_BUILDER_H

#include "index/generation.h"

/* Called every few hundred keys. Returns false to cancel the scan. */
typedef bool (*scan_progress_callback)(void *context);

/* Sets `out` to a generation that was current when the scan ended, or to nullptr if memory ran out,
 * the scan was cancelled or a bulk load ran during it. Fails only if the store does. */
[[nodiscard]] dibs_status index_build(generation **out, store *source, const dibs_options *options,
                                      scan_progress_callback on_progress, void *context,
                                      dibs_error *error);

/* The index is only a cache, so a builder reports no failure. Zeroed, it ignores every call. Not
 * thread-safe. */
typedef struct {
    dibs_status status; /* the first failure */
    index_size size;
    dibs_set *base;
    key_list unclaimed_keys;
} index_builder;

/* Builds for DIBS_INDEX_AUTO, and for keys that do not exceed `size` in total. */
void index_builder_init(index_builder *builder, index_size size);

/* Add each key of the store once, preferably hundreds per call. `is_claimed` is false for the keys
 * of held and cooling names. */
void index_builder_add(index_builder *builder, const string_view *keys, size_t count,
                       bool is_claimed);

/* Saves the index file beside `store_path`, the store's final path. At `cursor` the store must have
 * exactly the added keys, so read it before another process can write. */
void index_builder_save(index_builder *builder, const char *store_path, uint64_t store_identity,
                        store_cursor cursor);

void index_builder_free(index_builder *builder);

#endif
