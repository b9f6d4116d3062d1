/* Binary search over sorted names, laid out as a B+ tree: five bisections cost a few cache lines,
 * and an addition moves only the names of one leaf.
 *
 *     branch  | 32 heads: 8 bytes each | 30 children | count, level, prefix_size | 30 fences |
 *     leaf    | count | contains_fence | keys: 2 bytes each | count + 1 bounds | suffixes | 0s |
 *     fences  an arena
 *
 * 1. Branch 0 is the root. The children of a branch of level 0 are leaves.
 * 2. A child has the names from its fence key up to the next one. The first fence key is empty.
 * 3. All names under a branch share their first `prefix_size` bytes. Head i is the next 8 bytes of
 *    fence key i + 1 as a big-endian number, so complete fence keys are compared only on a tie.
 *    Unused heads are UINT64_MAX.
 * 4. A leaf is four cache lines with up to 64 names in order. A name omits the `shared` bytes that
 *    it has in common with its predecessor (front coding); the first name shares none. Its key is
 *    (127 - shared) << 8 | the first differing byte, and its suffix is the rest, between two
 *    bounds. A search can skip every name with a smaller key, by one vector comparison.
 * 5. A name that is empty or too long for a leaf becomes a fence key, and its leaf has
 *    `contains_fence` set.
 * 6. Leaves are never merged. After many removals the tree is rebuilt. */
#ifndef SETS_SORTED_H
#define SETS_SORTED_H

#include "sets/arena.h"
#include "sets/kernels/kernel.h"

constexpr unsigned LEAF_SIZE = 256;
constexpr size_t LEAF_ENTRIES = 64;
constexpr size_t LEAF_NAME_MAX = 120; /* so that any two names fit in a leaf */
constexpr size_t LEAF_MAX_SHARED = 127;

union sorted_leaf {
    struct {
        uint8_t count;
        uint8_t contains_fence;
        uint16_t keys[LEAF_SIZE / sizeof(uint16_t) - 1];
    };
    uint8_t bytes[LEAF_SIZE];
};

/* Where a name is in a leaf, or where it would be inserted. */
struct leaf_position {
    uint8_t index;
    uint8_t shared_before; /* bytes shared with the entry before `index` */
    uint8_t shared_after;  /* with the entry at `index`, if the name is absent */
    bool found;
};

static inline uint16_t leaf_make_key(size_t shared, char byte) {
    return (uint16_t)((LEAF_MAX_SHARED - shared) << 8 | (uint8_t)byte);
}

static inline size_t leaf_get_shared_size(uint16_t key) {
    return LEAF_MAX_SHARED - (key >> 8);
}

static inline size_t leaf_get_bounds_offset(size_t count) {
    return offsetof(sorted_leaf, keys) + count * sizeof(uint16_t);
}

static inline size_t leaf_get_suffix_offset(size_t count) {
    return leaf_get_bounds_offset(count) + count + 1;
}

static inline string_view leaf_get_suffix(const sorted_leaf *leaf, size_t index) {
    const uint8_t *const bounds = leaf->bytes + leaf_get_bounds_offset(leaf->count) + index;
    return (string_view){(const char *)leaf->bytes + leaf_get_suffix_offset(leaf->count) +
                             bounds[0],
                         (size_t)(bounds[1] - bounds[0])};
}

static inline bool leaf_can_store(string_view name) {
    return name.size - 1 < LEAF_NAME_MAX;
}

enum : uint8_t {
    SORTED_BRANCHES,
    SORTED_LEAVES,
    SORTED_FENCES
};

constexpr size_t BRANCH_HEADS = 32;
constexpr unsigned BRANCH_CHILDREN = 30;
constexpr size_t SORTED_MAX_LEVELS = 12;
constexpr size_t SORTED_GROUP_SIZE = 256;     /* names of a batch that descend together */
constexpr size_t NODE_PREFETCH_DISTANCE = 12; /* in names */

typedef struct {
    uint64_t heads[BRANCH_HEADS];
    uint32_t children[BRANCH_CHILDREN];
    uint16_t count;
    uint16_t level;
    uint32_t prefix_size;
    uint64_t fences[BRANCH_HEADS];
} sorted_branch;

static_assert(sizeof(sorted_branch) == 10 * CACHE_LINE, "a branch fills 10 cache lines");

/* The path from the root to a leaf, indexed by level. */
struct sorted_path {
    uint32_t branches[SORTED_MAX_LEVELS];
    uint8_t slots[SORTED_MAX_LEVELS];
};

static inline sorted_branch *sorted_get_branch(const dibs_set *set, size_t index) {
    return (sorted_branch *)set->tables[SORTED_BRANCHES].data + index;
}

static inline sorted_leaf *sorted_get_leaf(const dibs_set *set, size_t index) {
    return (sorted_leaf *)set->tables[SORTED_LEAVES].data + index;
}

static ALWAYS_INLINE void prefetch_leaf(const dibs_set *set, uint32_t index) {
    prefetch_lines(sorted_get_leaf(set, index), sizeof(sorted_leaf));
}

/* Prefetches for iteration `index` of a loop over the leaves of a group. */
static ALWAYS_INLINE void prefetch_leaves_ahead(const dibs_set *set, const uint32_t *leaves,
                                                size_t index, size_t count) {
    for (size_t i = index == 0 ? 0 : index + NODE_PREFETCH_DISTANCE;
         i <= index + NODE_PREFETCH_DISTANCE && i < count; i++) {
        prefetch_leaf(set, leaves[i]);
    }
}

static inline uint32_t path_get_leaf(const dibs_set *set, const sorted_path *path) {
    return sorted_get_branch(set, path->branches[0])->children[path->slots[0]];
}

/* Returns the slot for a name whose head equals heads[first], and no earlier head. */
size_t sorted_break_tie(const dibs_set *set, const sorted_branch *branch, size_t first,
                        string_view name);

/* The lookup of a name for which leaf_can_store() is false. */
bool sorted_contains_fence(const dibs_set *set, string_view name);

#endif
