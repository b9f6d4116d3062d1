#include "base/buffer.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

static constexpr size_t SMALL_PAGE = 4096;
static constexpr size_t HUGE_PAGE = 2 << 20;
static constexpr size_t MIN_MAPPING_SIZE = 128 << 10;

static bool is_mapped(size_t capacity) {
    return capacity >= MIN_MAPPING_SIZE;
}

static size_t get_page_size(size_t capacity) {
    if (!is_mapped(capacity + CACHE_LINE)) {
        return CACHE_LINE;
    }
    return capacity < HUGE_PAGE ? SMALL_PAGE : HUGE_PAGE;
}

size_t buffer_get_granularity(size_t capacity) {
    return size_min(get_page_size(capacity), SMALL_PAGE);
}

/* The kernel gives huge pages only to whole, aligned ranges, so map more and trim both ends. */
static char *map_aligned(size_t size) {
    size = round_up(size, (size_t)getpagesize()); /* on Arm, pages can be larger than 4 KiB */
    char *const start =
        mmap(nullptr, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        return nullptr;
    }
    const size_t lead = -(uintptr_t)start % HUGE_PAGE;
    if (lead > 0) {
        munmap(start, lead);
    }
    munmap(start + lead + size, HUGE_PAGE - lead);
    madvise(start + lead, size, MADV_HUGEPAGE);
    return start + lead;
}

static char *allocate_zeroed(size_t size) {
    char *const data = aligned_alloc(CACHE_LINE, size);
    return data == nullptr ? nullptr : memset(data, 0, size);
}

/* Whole huge pages, so that the kernel keeps the range aligned if it has to move it. */
static bool remap(buffer *bytes, size_t capacity) {
    capacity = round_up(capacity, get_page_size(capacity));
    char *const data = mremap(bytes->data, bytes->capacity, capacity, MREMAP_MAYMOVE);
    if (data == MAP_FAILED) {
        return false;
    }
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

bool buffer_grow(buffer *bytes, size_t capacity) {
    if (capacity <= bytes->capacity) {
        return true;
    }
    if (capacity > SIZE_MAX / 2) {
        return false;
    }
    if (is_mapped(bytes->capacity)) {
        return remap(bytes, capacity);
    }
    capacity = round_up(capacity, buffer_get_granularity(capacity));
    char *const data = is_mapped(capacity) ? map_aligned(capacity) : allocate_zeroed(capacity);
    if (data == nullptr) {
        return false;
    }
    if (bytes->size > 0) {
        memcpy(data, bytes->data, bytes->size);
    }
    free(bytes->data);
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

void buffer_populate(buffer *bytes) {
    if (is_mapped(bytes->capacity)) {
        const size_t small = bytes->capacity % HUGE_PAGE;
        madvise(bytes->data + bytes->capacity - small, small, MADV_POPULATE_WRITE);
    }
}

bool buffer_append(buffer *bytes, const void *data, size_t size) {
    if (size == 0) {
        return true;
    }
    if (!buffer_reserve(bytes, size)) {
        return false;
    }
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    return true;
}

size_t buffer_get_memory_usage(const buffer *bytes) {
    const size_t touched = round_up(bytes->size, get_page_size(bytes->size));
    return is_mapped(bytes->capacity) ? size_min(bytes->capacity, touched) : bytes->capacity;
}

size_t buffer_estimate_memory_usage(size_t size) {
    return is_mapped(buffer_round_capacity(size)) ? round_up(size, get_page_size(size))
                                                  : buffer_round_capacity(size);
}

void buffer_free(buffer *bytes) {
    if (is_mapped(bytes->capacity)) {
        munmap(bytes->data, bytes->capacity);
    } else {
        free(bytes->data);
    }
    *bytes = (buffer){};
}

dibs_status string_list_add(string_list *list, string_view item, dibs_error *error) {
    const bool is_added = buffer_reserve(&list->items, sizeof item) &&
                          buffer_append(&list->text, item.data, item.size) &&
                          buffer_append(&list->items, &item, sizeof item);
    return is_added ? DIBS_OK : FAIL_NO_MEMORY(error);
}

const string_view *string_list_get_items(string_list *list) {
    string_view *const items = (string_view *)list->items.data;
    for (size_t i = 0, offset = 0; i < string_list_count(list); offset += items[i++].size) {
        items[i].data = list->text.data + offset;
    }
    return items;
}

void string_list_free(string_list *list) {
    buffer_free(&list->text);
    buffer_free(&list->items);
}
