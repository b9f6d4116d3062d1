/* What the layers above the checker use of it, beyond <dibs/dibs.h>. Everything is thread-safe. */
#ifndef CHECKER_CHECKER_H
#define CHECKER_CHECKER_H

#include <dibs/lifecycle.h>

#include "base/buffer.h"
#include "stores/store.h"

/* Both are borrowed from the checker. The settings have their defaults filled in. */
const dibs_settings *checker_get_settings(const dibs_checker *checker);
store *checker_get_store(const dibs_checker *checker);

/* Answers as dibs_check() if that needs no lookup and no network round trip. Otherwise the verdict
 * is DIBS_NO_ANSWER: call dibs_check() or dibs_check_many() from a thread that may block. */
dibs_answer checker_check_in_memory(dibs_checker *checker, dibs_name name);

/* Returns DIBS_BAD_ARGUMENT for a request that would make dibs_write_many() reject its batch. */
[[nodiscard]] dibs_status checker_validate_request(const dibs_request *request, dibs_error *error);

/* How many batches of writes the store can usefully run at once. */
size_t checker_get_max_concurrent_writes(const dibs_checker *checker);

/* As dibs_write_many(), for a caller with a batcher of its own: runs valid requests as one batch,
 * without queueing them. The caller keeps to checker_get_max_concurrent_writes(). */
[[nodiscard]] dibs_status checker_write_batch(dibs_checker *checker, const dibs_request *requests,
                                              size_t count, dibs_answer *answers,
                                              dibs_error *error);

/* Appends the reserved list of `source` to `patterns`. The caller frees it, even on failure. */
[[nodiscard]] dibs_status checker_read_patterns(store *source, string_list *patterns,
                                                dibs_error *error);

/* As dibs_get_stats(), without reading the store: its counts and size are left 0. */
void checker_describe_index(dibs_checker *checker, dibs_stats *stats);

#endif
