/* A kernel: the hot loops of loops.h, compiled for one instruction set.
 *
 * The set types call a kernel only through this table, which set.c selects at run time. Only the
 * kernels use intrinsics, and the bytes that a set stores never depend on its kernel. */
#ifndef SETS_KERNELS_KERNEL_H
#define SETS_KERNELS_KERNEL_H

#include "sets/set_type.h"

/* Defined in sorted.h. */
typedef struct sorted_path sorted_path;
typedef union sorted_leaf sorted_leaf;
typedef struct leaf_position leaf_position;

struct set_kernel {
    const char *name;
    /* `linear` has only the additions, and `sorted` only the lookups. */
    set_operations linear, sorted, hash, blocked_bloom, classic_bloom, cuckoo;

    uint64_t (*hash_name)(const hash_key *key, string_view name);

    /* Returns the first index in [from, to) that has `tag`, or else `to`. */
    size_t (*find_tag)(const uint16_t *tags, size_t from, size_t to, uint16_t tag);

    void (*sorted_descend)(const dibs_set *set, string_view name, sorted_path *path);
    /* `count` is at most SORTED_GROUP_SIZE. */
    void (*sorted_find_leaves)(const dibs_set *set, const string_view *names, size_t count,
                               uint32_t *leaves);
    /* `name` is not empty. */
    leaf_position (*search_leaf)(const sorted_leaf *leaf, string_view name);
};

static inline uint64_t set_hash_name(const dibs_set *set, string_view name) {
    return set->kernel->hash_name(&set->key, name);
}

#endif
