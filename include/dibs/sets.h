/* libdibs-sets: five sets of byte strings behind one interface.
 *
 * The linear, sorted and hash sets are exact. The Bloom and cuckoo filters never miss a name that
 * they accepted, but find an absent one at their error rate. Names are any bytes, copied or hashed
 * as given, and never read past their end.
 *
 * Threads: any number may call the functions that take a `const dibs_set *` at once; these never
 * write to the set, and lookups never allocate. A function that takes a `dibs_set *` needs the set
 * to itself, for instance under the write side of a pthread_rwlock_t.
 *
 * A call that fails leaves the set as it was, but for the names that a batch reports as accepted.
 */
#ifndef DIBS_SETS_H
#define DIBS_SETS_H

#include <dibs/common.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dibs_set dibs_set;

/* The numbers are those in files, and never change. */
typedef enum {
    DIBS_LINEAR = 1,
    DIBS_SORTED,
    DIBS_HASH,
    DIBS_BLOOM,
    DIBS_CUCKOO,
    DIBS_KIND_END /* past the last kind, so it grows with a new one */
} dibs_set_kind;

typedef enum {
    DIBS_BLOOM_AUTO = 0,    /* blocked, unless blocks would waste memory or m or k is given */
    DIBS_BLOOM_BLOCKED = 1, /* a name's 8 bits lie in one 256-bit block */
    DIBS_BLOOM_CLASSIC = 2, /* a name's k bits lie anywhere */
} dibs_bloom_layout;

/* Zero means the default, in every field. A field that the kind has no use for is ignored. */
typedef struct {
    dibs_set_kind kind; /* DIBS_HASH */
    /* The number of names to allocate for. A filter needs it; an exact set grows past it. */
    uint64_t capacity;
    /* The share of absent names that a filter may find, between 0 and 1. By default 0.01 for Bloom,
     * and what f and b give for cuckoo: 0.00012 for the default ones. */
    double error_rate;
    /* Keys the hash function. By default a random secret, so that nobody can choose colliding
     * names. Give one for repeatable runs, or for filters that will be merged. */
    uint64_t seed;

    uint64_t bloom_bits; /* m; from the capacity and the error rate */
    dibs_bloom_layout bloom_layout;
    unsigned bloom_hashes; /* k of the classic layout, at most 64 */

    unsigned cuckoo_fingerprint_bits; /* f: 8, 12, 16 or 32; from the error rate, else 16 */
    unsigned cuckoo_bucket_size;      /* b: 2, 4 or 8; from the error rate, else 4 */

    /* "scalar", "avx2", "avx512" or "neon". By default $DIBS_KERNEL, else the best that this
     * processor runs. All give the same answers and write the same files. */
    const char *kernel;
    uint64_t spare[4];
} dibs_set_options;

typedef struct {
    /* What the set was made with, defaults filled in; passing it to dibs_set_create() gives an
     * empty set of the same shape and seed. The kernel's name is static. */
    dibs_set_options options;
    /* Names held. A Bloom filter counts those that changed it, and estimates after a merge. */
    uint64_t count;
    size_t memory; /* as dibs_set_memory() */
    /* The share in use of the bits (Bloom), the slots (cuckoo, hash) or the leaves' bytes (sorted).
     * The linear set reports 1. */
    double load;
    /* The chance, by formula, that an absent name is found at that load. 0 if exact. */
    double error_rate;
    uint64_t spare[4];
} dibs_set_info;

/* Creates an empty set, which the caller frees. `options` may be NULL. Returns DIBS_BAD_ARGUMENT if
 * the options are invalid, and dibs_set_plan() then says why. Returns DIBS_UNSUPPORTED if this
 * processor cannot run the requested kernel, and DIBS_NO_MEMORY if memory runs out. */
DIBS_API dibs_status dibs_set_create(dibs_set **out, const dibs_set_options *options);

/* Accepts NULL. */
DIBS_API void dibs_set_free(dibs_set *set);

/* Adds a name. Adding it again changes nothing in the sorted, hash and Bloom sets. The linear set
 * appends it. The cuckoo filter stores another copy, until both of the name's buckets hold nothing
 * else.
 *
 * Returns DIBS_FULL if a filter is past its capacity and could not keep its error rate or has no
 * slot for the name, or if a hash set holds 256 GiB of long names. Returns DIBS_NO_MEMORY if memory
 * runs out. */
DIBS_API dibs_status dibs_set_add(dibs_set *set, dibs_name name);

/* As dibs_set_add() on each name in order, but faster. It stops at the first failure, and returns
 * that status. `accepted`, unless NULL, receives the number of names that were added before it. */
DIBS_API dibs_status dibs_set_add_many(dibs_set *set, const dibs_name *names, size_t count,
                                       size_t *accepted);

DIBS_API bool dibs_set_contains(const dibs_set *set, dibs_name name);

/* Sets found[i] for names[i]. Cache misses overlap, so give it hundreds of names or more. */
DIBS_API void dibs_set_contains_many(const dibs_set *set, const dibs_name *names, size_t count,
                                     bool *found);

/* Starts to fetch what a lookup of the name will read first, so that other work can be done
 * meanwhile. It does nothing for the linear and sorted sets. */
DIBS_API void dibs_set_prefetch(const dibs_set *set, dibs_name name);

/* Removes a name: every copy from a linear set, and one from a cuckoo filter. Remove from a cuckoo
 * filter only what was added, since a false positive would remove another name's fingerprint.
 * Returns DIBS_NOT_FOUND if the set does not contain the name, and DIBS_UNSUPPORTED for a Bloom
 * filter. */
DIBS_API dibs_status dibs_set_remove(dibs_set *set, dibs_name name);

/* Returns false to stop. The name's bytes last until it returns. It must not change the set. */
typedef bool (*dibs_set_visitor)(dibs_name name, void *context);

/* Visits every name: a sorted set's in byte order, a linear set's in the order of addition, and a
 * hash set's in no order. Returns DIBS_UNSUPPORTED for a filter. */
DIBS_API dibs_status dibs_set_each(const dibs_set *set, dibs_set_visitor visit, void *context);

/* Visits, in byte order, the names that are not below `first`. Those that begin with `first` come
 * before the rest. Returns DIBS_UNSUPPORTED unless the set is a sorted set. */
DIBS_API dibs_status dibs_set_each_from(const dibs_set *set, dibs_name first,
                                        dibs_set_visitor visit, void *context);

/* Adds the names of one Bloom filter to another. Returns DIBS_UNSUPPORTED for any other kind,
 * DIBS_BAD_ARGUMENT if the two differ in layout, size or seed, and DIBS_FULL if the union would
 * exceed the error rate. */
DIBS_API dibs_status dibs_set_merge(dibs_set *into, const dibs_set *from);

/* The bytes that the set occupies. Address space that it has never touched does not count. */
DIBS_API size_t dibs_set_memory(const dibs_set *set);

/* Reads through a Bloom filter or a sorted set to find its load, so keep it off hot paths. */
DIBS_API void dibs_set_describe(const dibs_set *set, dibs_set_info *info);

/* Describes, without creating it, the set that `options` would give once it holds `capacity` names
 * of `mean_name_size` bytes. A sorted set's memory is estimated for usernames added in no order;
 * other names can take a third as much, or 40% more. Returns DIBS_BAD_ARGUMENT or DIBS_UNSUPPORTED
 * where dibs_set_create() would, with the cause in `error`. */
DIBS_API dibs_status dibs_set_plan(const dibs_set_options *options, double mean_name_size,
                                   dibs_set_info *info, dibs_error *error);

/* Writes the set to a new file of mode 0600 that durably replaces `path`, or else leaves `path` as
 * it was. Returns DIBS_IO_ERROR if the file cannot be written, DIBS_BAD_ARGUMENT if `path` is too
 * long, and DIBS_NO_MEMORY if memory runs out. */
DIBS_API dibs_status dibs_set_save(const dibs_set *set, const char *path, dibs_error *error);

/* Reads a saved set, which the caller frees. Returns DIBS_NOT_FOUND if `path` does not exist,
 * DIBS_IO_ERROR if it cannot be read, and DIBS_FOREIGN if it is not a set file. Returns
 * DIBS_NEWER_FORMAT if a later release wrote it, DIBS_CORRUPT if it is truncated or altered, and
 * DIBS_NO_MEMORY if memory runs out. */
DIBS_API dibs_status dibs_set_load(dibs_set **out, const char *path, dibs_error *error);

/* The same format, for a set at the end of a file of your own. Both start at the descriptor's
 * position, and fail as dibs_set_save() and dibs_set_load() do. dibs_set_read() needs a regular
 * file, and reads all the rest of it. */
DIBS_API dibs_status dibs_set_write(const dibs_set *set, int descriptor, dibs_error *error);
DIBS_API dibs_status dibs_set_read(dibs_set **out, int descriptor, dibs_error *error);

/* Returns "linear", "sorted", "hash", "bloom" or "cuckoo", or NULL for any other value. The string
 * is static. */
DIBS_API const char *dibs_set_kind_text(dibs_set_kind kind);

/* Returns whether a set of this kind never reports a false positive. */
DIBS_API bool dibs_set_kind_is_exact(dibs_set_kind kind);

#ifdef __cplusplus
}
#endif

#endif
