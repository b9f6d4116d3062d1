/* Growable arrays of bytes and of strings. A buffer is aligned to a cache line. Large ones use huge
 * pages, and grow by remapping, so that growth neither copies nor needs the memory twice. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include "base/compiler.h"
#include "base/string_view.h"

/* Zeroed, it is empty. Bytes that were never written are zero. */
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
} buffer;

/* What the capacity of a new buffer of about this size is rounded up to a multiple of. */
size_t buffer_get_granularity(size_t capacity);

/* Grows the capacity to `capacity` or a little more. On failure nothing changes. */
bool buffer_grow(buffer *bytes, size_t capacity);

/* The capacity that growth picks for a size: eight steps to each doubling. */
static inline size_t buffer_round_capacity(size_t size) {
    const size_t step = (size_t)1 << (60 - __builtin_clzll(size | 512));
    return (size + step - 1) & -step;
}

/* Reserves `extra` bytes after `size`, at a constant cost per byte. `data` can move. */
static inline bool buffer_reserve(buffer *bytes, size_t extra) {
    return LIKELY(extra <= bytes->capacity - bytes->size) ||
           (extra <= SIZE_MAX / 2 &&
            buffer_grow(bytes, buffer_round_capacity(bytes->size + extra)));
}

/* For a buffer that is about to be written in full: maps its small pages in one call, which is
 * several times quicker than a fault for each. */
void buffer_populate(buffer *bytes);

bool buffer_append(buffer *bytes, const void *data, size_t size);

/* Without its NUL. */
static inline bool buffer_append_string(buffer *bytes, const char *string) {
    return buffer_append(bytes, string, strlen(string));
}

/* The bytes of memory behind it, leaving out pages that `size` has not reached. */
size_t buffer_get_memory_usage(const buffer *bytes);

/* What buffer_get_memory_usage() says of one that has grown to `size` bit by bit. */
size_t buffer_estimate_memory_usage(size_t size);

/* Leaves it empty. */
void buffer_free(buffer *bytes);

/* Copies of strings. Zeroed, it is empty. */
typedef struct {
    buffer text;
    buffer items; /* of string_view; only string_list_get_items() points them into `text` */
} string_list;

static inline size_t string_list_count(const string_list *list) {
    return list->items.size / sizeof(string_view);
}

/* Returns DIBS_NO_MEMORY, and leaves the list unchanged, if memory runs out. */
[[nodiscard]] dibs_status string_list_add(string_list *list, string_view item, dibs_error *error);

/* The items are valid until the next is added. */
const string_view *string_list_get_items(string_list *list);

void string_list_free(string_list *list);

#endif
