/* The index file, STORE.index-KIND, beside a store with STORE_SIDECAR_FILES. Failures are not
 * reported, since the index can always be rebuilt from the store. */
#ifndef INDEX_FILE_H
#define INDEX_FILE_H

#include "index/generation.h"

/* `self` was built with `options`. Does nothing if `sidecar_path` is nullptr. */
void index_file_save(generation *self, const dibs_options *options, const char *sidecar_path,
                     uint64_t store_identity);

/* Returns the saved generation, caught up with `source`. Returns nullptr unless a file is intact,
 * matches `options`, belongs to the store's history and does not need a rebuild. */
generation *index_file_load(store *source, const dibs_options *options);

/* Removes the files of every set type. */
void index_file_remove_all(const store *source);

#endif
