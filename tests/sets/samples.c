#include "sets/samples.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/compiler.h"
#include "base/random.h"
#include "base/string_view.h"

constexpr size_t NUMBERED_NAME_CAPACITY = 24;
constexpr size_t MAX_EDGE_CASE_SIZE = 300;

dibs_set_options get_layout_options(size_t layout) {
    static const dibs_set_options VARIANTS[LAYOUT_COUNT - KIND_COUNT] = {
        {.kind = DIBS_BLOOM, .bloom_layout = DIBS_BLOOM_CLASSIC},
        {.kind = DIBS_CUCKOO, .cuckoo_fingerprint_bits = 12, .cuckoo_bucket_size = 2},
        {.kind = DIBS_CUCKOO, .cuckoo_fingerprint_bits = 12, .cuckoo_bucket_size = 8},
    };
    dibs_set_options options =
        layout < KIND_COUNT ? (dibs_set_options){.kind = (dibs_set_kind)(DIBS_LINEAR + layout)}
                            : VARIANTS[layout - KIND_COUNT];
    options.capacity = 20000;
    options.seed = 7;
    return options;
}

const char *get_kernel_name(size_t index) {
    static const char *const KERNELS[] = {"scalar", "avx2", "avx512", "neon"};
    for (size_t i = 0; i < COUNT_OF(KERNELS); i++) {
        dibs_set_info info;
        const dibs_set_options options = {.kernel = KERNELS[i]};
        if (dibs_set_plan(&options, 0, &info, nullptr) == DIBS_OK && index-- == 0) {
            return KERNELS[i];
        }
    }
    return nullptr;
}

static name_list allocate_names(size_t count, size_t name_capacity) {
    const name_list list = {calloc(count, sizeof(dibs_name)), count, calloc(count, name_capacity)};
    if (list.names == nullptr || list.text == nullptr) {
        abort();
    }
    return list;
}

name_list make_numbered_names(uint64_t first, size_t count) {
    const name_list list = allocate_names(count, NUMBERED_NAME_CAPACITY);
    for (size_t i = 0; i < count; i++) {
        char *const text = list.text + i * NUMBERED_NAME_CAPACITY;
        list.names[i] =
            (dibs_name){text, (size_t)snprintf(text, NUMBERED_NAME_CAPACITY, "user%zu", first + i)};
    }
    return list;
}

static int compare_names(const void *a, const void *b) {
    return string_compare(*(const dibs_name *)a, *(const dibs_name *)b);
}

name_list make_edge_case_names(uint64_t seed, size_t count) {
    static const char ALPHABET[] = "\0\0\xFF\xFF\x80"
                                   "abcde";
    name_list list = allocate_names(count, MAX_EDGE_CASE_SIZE);
    list.names[0].data = list.text;
    for (size_t i = 1; i < count; i++) {
        char *const text = list.text + i * MAX_EDGE_CASE_SIZE;
        const size_t size =
            1 +
            random_next_below(&seed, random_next_below(&seed, 4) == 0 ? MAX_EDGE_CASE_SIZE : 40);
        const size_t prefix_source = random_next_below(&seed, i);
        const size_t prefix_size =
            size_min(size, random_next_below(&seed, list.names[prefix_source].size + 1));
        memcpy(text, list.text + prefix_source * MAX_EDGE_CASE_SIZE, prefix_size);
        for (size_t offset = prefix_size; offset < size; offset++) {
            text[offset] = ALPHABET[random_next_below(&seed, sizeof ALPHABET)];
        }
        list.names[i] = (dibs_name){text, size};
    }
    qsort(list.names, count, sizeof(dibs_name), compare_names);
    list.count = 1;
    for (size_t i = 1; i < count; i++) {
        if (!string_equals(list.names[i], list.names[list.count - 1])) {
            list.names[list.count++] = list.names[i];
        }
    }
    return list;
}

void shuffle_names(name_list *list, uint64_t seed) {
    for (size_t i = list->count; i > 1; i--) {
        const size_t other = random_next_below(&seed, i);
        const dibs_name name = list->names[i - 1];
        list->names[i - 1] = list->names[other];
        list->names[other] = name;
    }
}

void free_names(name_list *list) {
    free(list->names);
    free(list->text);
}
