/* Names, layouts and kernels to test with. Free of cmocka, so that it cross-compiles alone. */
#ifndef TESTS_SETS_SAMPLES_H
#define TESTS_SETS_SAMPLES_H

#include <dibs/sets.h>

/* A layout is a set type with default options, or a variant that has code of its own. */
constexpr size_t KIND_COUNT = DIBS_KIND_END - DIBS_LINEAR;
constexpr size_t LAYOUT_COUNT = KIND_COUNT + 3;

/* The options have a capacity of 20,000 and a fixed seed. */
dibs_set_options get_layout_options(size_t layout);

/* Returns a kernel that this CPU supports, or nullptr after the last. Index 0 is "scalar". */
const char *get_kernel_name(size_t index);

typedef struct {
    dibs_name *names;
    size_t count;
    char *text;
} name_list;

/* user<first>, user<first + 1>, and so on. */
name_list make_numbered_names(uint64_t first, size_t count);

/* Returns slightly fewer than `count` distinct names in byte order. They include the empty name,
 * NUL and high bytes, long common prefixes, prefixes of other names, and sizes up to 300. */
name_list make_edge_case_names(uint64_t seed, size_t count);

void shuffle_names(name_list *list, uint64_t seed);
void free_names(name_list *list);

#endif
