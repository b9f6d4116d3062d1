#include "sets/sorted.h"

#include "base/error.h"

#include <math.h>

constexpr size_t MAX_SPLITS = 8; /* enough to free space in any leaf */
constexpr size_t MIN_REMOVALS_FOR_REBUILD = 1024;

/* Leaves */

/* Iterates over the names of a leaf. With only `leaf` set, it is before the first. */
typedef struct {
    const sorted_leaf *leaf;
    size_t next_index;
    char text[LEAF_NAME_MAX + TABLE_PADDING];
} leaf_cursor;

typedef struct {
    uint16_t key;
    string_view suffix;
} leaf_entry;

static size_t get_bound(const sorted_leaf *leaf, size_t index) {
    return leaf->bytes[leaf_get_bounds_offset(leaf->count) + index];
}

static size_t leaf_get_used_size(const sorted_leaf *leaf) {
    return leaf_get_suffix_offset(leaf->count) + get_bound(leaf, leaf->count);
}

static leaf_entry encode_entry(string_view name, size_t shared) {
    return (leaf_entry){leaf_make_key(shared, name.data[shared]),
                        {name.data + shared + 1, name.size - shared - 1}};
}

/* Replaces the entries [from, to) with `added_count` new ones. Returns false if they do not fit.
 *
 * The leaf is rewritten from left to right, and each section overwrites the excess of the previous
 * copy. All copies thus have constant sizes: a few vector moves, and no branch to mispredict. */
static ALWAYS_INLINE bool splice_entries(sorted_leaf *leaf, size_t from, size_t to,
                                         const leaf_entry *entries, size_t added_count) {
    const size_t count = leaf->count - (to - from) + added_count;
    size_t end = get_bound(leaf, from);
    for (size_t i = 0; i < added_count; i++) {
        end += entries[i].suffix.size;
    }
    const size_t used_size =
        leaf_get_suffix_offset(count) + end + get_bound(leaf, leaf->count) - get_bound(leaf, to);
    if (count > LEAF_ENTRIES || used_size > LEAF_SIZE) {
        return false;
    }
    uint8_t old[2 * LEAF_SIZE];
    uint8_t result[2 * LEAF_SIZE];
    memcpy(old, leaf, LEAF_SIZE);
    const uint8_t *const old_bounds = old + leaf_get_bounds_offset(leaf->count);
    const uint8_t *const old_suffixes = old + leaf_get_suffix_offset(leaf->count);
    uint8_t *const bounds = result + leaf_get_bounds_offset(count);
    uint8_t *const suffixes = result + leaf_get_suffix_offset(count);

    memcpy(result, old, leaf_get_bounds_offset(LEAF_ENTRIES));
    result[0] = (uint8_t)count;
    for (size_t i = 0; i < added_count; i++) {
        memcpy(result + leaf_get_bounds_offset(from + i), &entries[i].key, sizeof(uint16_t));
    }
    memcpy(result + leaf_get_bounds_offset(from + added_count), old + leaf_get_bounds_offset(to),
           LEAF_ENTRIES * sizeof(uint16_t));

    memcpy(bounds, old_bounds, LEAF_ENTRIES + 1);
    for (size_t i = 0; i < added_count; i++) {
        bounds[from + i + 1] = (uint8_t)(bounds[from + i] + entries[i].suffix.size);
    }
    const uint8_t shift = (uint8_t)(end - old_bounds[to]);
    for (size_t i = 1; i <= LEAF_ENTRIES; i++) {
        bounds[from + added_count + i] = (uint8_t)(old_bounds[to + i] + shift);
    }

    memcpy(suffixes, old_suffixes, LEAF_SIZE);
    for (size_t i = 0; i < added_count; i++) {
        memcpy(suffixes + bounds[from + i], entries[i].suffix.data, entries[i].suffix.size);
    }
    memcpy(suffixes + end, old_suffixes + old_bounds[to], LEAF_SIZE);
    memset(result + used_size, 0, LEAF_SIZE);
    memcpy(leaf, result, LEAF_SIZE);
    return true;
}

/* Returns false after the last name. `*name` is valid until the next call. */
static bool leaf_read_next(leaf_cursor *cursor, string_view *name) {
    if (cursor->next_index == cursor->leaf->count) {
        return false;
    }
    const uint16_t key = cursor->leaf->keys[cursor->next_index];
    const string_view suffix = leaf_get_suffix(cursor->leaf, cursor->next_index++);
    const size_t shared = leaf_get_shared_size(key);
    cursor->text[shared] = (char)key;
    /* Tables are padded, so a short suffix is copied with a constant size, without a branch. */
    memcpy(cursor->text + shared + 1, suffix.data, TABLE_PADDING);
    if (UNLIKELY(suffix.size > TABLE_PADDING)) {
        memcpy(cursor->text + shared + 1, suffix.data, suffix.size);
    }
    *name = (string_view){cursor->text, shared + 1 + suffix.size};
    return true;
}

/* Advances to the entry at `index`, and returns its name. */
static string_view leaf_seek(leaf_cursor *cursor, size_t index) {
    string_view name = {};
    while (cursor->next_index <= index) {
        leaf_read_next(cursor, &name);
    }
    return name;
}

/* Returns false, and changes nothing, if the leaf has no space. */
static bool leaf_insert(sorted_leaf *leaf, leaf_position position, string_view name) {
    leaf_entry entries[2] = {encode_entry(name, position.shared_before)};
    const size_t index = position.index;
    if (index == leaf->count || position.shared_after == leaf_get_shared_size(leaf->keys[index])) {
        return splice_entries(leaf, index, index, entries, 1);
    }
    /* The next entry shares more bytes with `name` than with its former predecessor. */
    const size_t saved_size = position.shared_after - leaf_get_shared_size(leaf->keys[index]);
    const string_view suffix = leaf_get_suffix(leaf, index);
    entries[1] = (leaf_entry){leaf_make_key(position.shared_after, suffix.data[saved_size - 1]),
                              {suffix.data + saved_size, suffix.size - saved_size}};
    return splice_entries(leaf, index, index + 1, entries, 2);
}

/* Erases the entries [from, to). The next entry is re-encoded against its new predecessor. */
static void erase_entries(sorted_leaf *leaf, size_t from, size_t to) {
    if (to == leaf->count) {
        splice_entries(leaf, from, to, nullptr, 0);
        return;
    }
    leaf_cursor cursor = {.leaf = leaf};
    const size_t shared =
        size_min(leaf_get_shared_size(leaf->keys[from]), leaf_get_shared_size(leaf->keys[to]));
    const leaf_entry next = encode_entry(leaf_seek(&cursor, to), shared);
    splice_entries(leaf, from, to + 1, &next, 1);
}

/* Moves the entries from `index` on to `right`. */
static void leaf_split(sorted_leaf *left, size_t index, sorted_leaf *right) {
    *right = *left;
    right->contains_fence = false;
    erase_entries(right, 0, index);
    erase_entries(left, index, left->count);
}

/* Returns whether the other leaf functions stay in bounds on these bytes. */
static bool leaf_is_valid(const sorted_leaf *leaf) {
    if (leaf->count > LEAF_ENTRIES || leaf->contains_fence > 1 || get_bound(leaf, 0) != 0 ||
        leaf_get_used_size(leaf) > LEAF_SIZE) {
        return false;
    }
    bool is_valid = true;
    size_t previous_size = 0;
    for (size_t i = 0; i < leaf->count; i++) {
        const size_t shared = leaf_get_shared_size(leaf->keys[i]);
        const size_t suffix_size = get_bound(leaf, i + 1) - get_bound(leaf, i);
        is_valid &= (shared <= previous_size) & (suffix_size < LEAF_NAME_MAX) &
                    (shared + suffix_size < LEAF_NAME_MAX);
        previous_size = shared + 1 + suffix_size;
    }
    return is_valid;
}

/* Branches */

typedef struct {
    uint32_t node;
    uint64_t fence;
} branch_child;

static size_t count_leaves(const dibs_set *set) {
    return set->tables[SORTED_LEAVES].size / sizeof(sorted_leaf);
}

static string_view sorted_get_fence(const dibs_set *set, const sorted_branch *branch, size_t slot) {
    return arena_get_record(&set->tables[SORTED_FENCES], branch->fences[slot]).name;
}

static string_view path_get_fence(const dibs_set *set, const sorted_path *path) {
    return sorted_get_fence(set, sorted_get_branch(set, path->branches[0]), path->slots[0]);
}

static size_t count_branches(const dibs_set *set) {
    return set->tables[SORTED_BRANCHES].size / sizeof(sorted_branch);
}

static size_t get_root_level(const dibs_set *set) {
    const size_t level = sorted_get_branch(set, 0)->level;
    if (level >= SORTED_MAX_LEVELS) {
        unreachable(); /* insertion and loading both reject a taller tree */
    }
    return level;
}

static uint64_t compute_head(string_view name, size_t prefix_size) {
    /* A fence key is in a padded table, so the bytes after it can be loaded and masked off. */
    prefix_size = size_min(prefix_size, name.size);
    const size_t size = name.size - prefix_size;
    const uint64_t head = __builtin_bswap64(load64(name.data + prefix_size));
    return size >= sizeof head ? head : head & ~(UINT64_MAX >> (8 * size));
}

/* Computes the prefix size and heads of a branch whose names are below `limit`. An empty `limit`
 * means no upper bound. */
static void compute_heads(const dibs_set *set, sorted_branch *branch, string_view limit) {
    const string_view first = sorted_get_fence(set, branch, 0);
    const size_t max_size = size_min(size_min(first.size, limit.size), UINT32_MAX);
    branch->prefix_size = 0;
    while (branch->prefix_size < max_size &&
           first.data[branch->prefix_size] == limit.data[branch->prefix_size]) {
        branch->prefix_size++;
    }
    for (size_t slot = 1; slot <= BRANCH_HEADS; slot++) {
        branch->heads[slot - 1] =
            slot < branch->count
                ? compute_head(sorted_get_fence(set, branch, slot), branch->prefix_size)
                : UINT64_MAX;
    }
}

size_t sorted_break_tie(const dibs_set *set, const sorted_branch *branch, size_t first,
                        string_view name) {
    size_t low = first;
    size_t high = first;
    while (high + 1 < branch->count && branch->heads[high] == branch->heads[first]) {
        high++;
    }
    while (low < high) {
        const size_t middle = (low + high + 1) / 2;
        if (string_compare(sorted_get_fence(set, branch, middle), name) <= 0) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

/* Returns the lowest level, from `level` up, at which the path's slot is not the last. */
static size_t find_level_with_next(const dibs_set *set, const sorted_path *path, size_t level) {
    while (level <= get_root_level(set) &&
           path->slots[level] + 1 == sorted_get_branch(set, path->branches[level])->count) {
        level++;
    }
    return level;
}

/* Advances to the next leaf. Returns false after the last. */
static bool path_advance(const dibs_set *set, sorted_path *path) {
    size_t level = find_level_with_next(set, path, 0);
    if (level > get_root_level(set)) {
        return false;
    }
    path->slots[level]++;
    for (; level > 0; level--) {
        const sorted_branch *const parent = sorted_get_branch(set, path->branches[level]);
        path->branches[level - 1] = parent->children[path->slots[level]];
        path->slots[level - 1] = 0;
    }
    return true;
}

/* Returns the fence key after the path's branch at `level`, or an empty one for the last branch. */
static string_view get_upper_bound(const dibs_set *set, const sorted_path *path, size_t level) {
    level = find_level_with_next(set, path, level + 1);
    if (level > get_root_level(set)) {
        return (string_view){};
    }
    return sorted_get_fence(set, sorted_get_branch(set, path->branches[level]),
                            path->slots[level] + 1U);
}

static uint32_t append_branch(dibs_set *set, const sorted_branch *branch) {
    const size_t index = count_branches(set);
    *sorted_get_branch(set, index) = *branch;
    set->tables[SORTED_BRANCHES].size += sizeof *branch;
    return (uint32_t)index;
}

/* Inserts `child` at `slot` of a branch that is not full. */
static void insert_child(const dibs_set *set, sorted_branch *branch, size_t slot,
                         branch_child child) {
    const size_t moved_count = branch->count++ - slot;
    memmove(&branch->children[slot + 1], &branch->children[slot], moved_count * sizeof(uint32_t));
    memmove(&branch->fences[slot + 1], &branch->fences[slot], moved_count * sizeof(uint64_t));
    branch->children[slot] = child.node;
    branch->fences[slot] = child.fence;
    if (slot > 0) {
        memmove(&branch->heads[slot], &branch->heads[slot - 1], moved_count * sizeof(uint64_t));
        branch->heads[slot - 1] =
            compute_head(sorted_get_fence(set, branch, slot), branch->prefix_size);
    }
}

/* Splits a full branch, inserts `child` at `slot`, and returns the new right half. */
static branch_child split_branch(dibs_set *set, sorted_branch *left, size_t slot,
                                 branch_child child, string_view limit) {
    /* Ascending additions leave the left branch full. */
    const bool is_append = slot == BRANCH_CHILDREN && limit.size == 0;
    const size_t left_count = is_append ? BRANCH_CHILDREN : BRANCH_CHILDREN / 2;
    sorted_branch right = {.count = (uint16_t)(BRANCH_CHILDREN - left_count), .level = left->level};
    memcpy(right.children, &left->children[left_count], right.count * sizeof(uint32_t));
    memcpy(right.fences, &left->fences[left_count], right.count * sizeof(uint64_t));
    left->count = (uint16_t)left_count;
    if (slot < left_count) {
        insert_child(set, left, slot, child);
    } else {
        insert_child(set, &right, slot - left_count, child);
    }
    compute_heads(set, left, sorted_get_fence(set, &right, 0));
    compute_heads(set, &right, limit);
    return (branch_child){append_branch(set, &right), right.fences[0]};
}

static void split_root(dibs_set *set, branch_child right) {
    sorted_branch *const root = sorted_get_branch(set, 0);
    *root = (sorted_branch){
        .children = {append_branch(set, root), right.node},
        .fences = {root->fences[0], right.fence},
        .count = 2,
        .level = (uint16_t)(root->level + 1),
    };
    compute_heads(set, root, (string_view){});
}

static void insert_leaf(dibs_set *set, const sorted_path *path, branch_child child) {
    for (size_t level = 0; level <= get_root_level(set); level++) {
        sorted_branch *const branch = sorted_get_branch(set, path->branches[level]);
        const size_t slot = path->slots[level] + 1U;
        if (branch->count < BRANCH_CHILDREN) {
            insert_child(set, branch, slot, child);
            return;
        }
        child = split_branch(set, branch, slot, child, get_upper_bound(set, path, level));
    }
    split_root(set, child);
}

/* Moves the entries from `index` on, of the path's leaf, to a new leaf that begins at `fence`.
 * Invalidates `path`. Changes nothing if it returns DIBS_NO_MEMORY or DIBS_FULL. */
static dibs_status tree_split(dibs_set *set, const sorted_path *path, size_t index,
                              string_view fence) {
    buffer *const fences = &set->tables[SORTED_FENCES];
    if (count_leaves(set) == UINT32_MAX || get_root_level(set) + 1 == SORTED_MAX_LEVELS) {
        return DIBS_FULL;
    }
    if (!table_reserve(&set->tables[SORTED_BRANCHES],
                       (get_root_level(set) + 2) * sizeof(sorted_branch)) ||
        !table_reserve(&set->tables[SORTED_LEAVES], sizeof(sorted_leaf)) ||
        !arena_reserve(fences, fence.size)) {
        return DIBS_NO_MEMORY;
    }
    const branch_child child = {(uint32_t)count_leaves(set), fences->size};
    arena_append(fences, fence);
    leaf_split(sorted_get_leaf(set, path_get_leaf(set, path)), index,
               sorted_get_leaf(set, child.node));
    set->tables[SORTED_LEAVES].size += sizeof(sorted_leaf);
    insert_leaf(set, path, child);
    return DIBS_OK;
}

/* Creates a root with one empty leaf. */
static bool tree_create(dibs_set *set) {
    const string_view empty = {};
    if (!table_create(&set->tables[SORTED_BRANCHES], sizeof(sorted_branch)) ||
        !table_create(&set->tables[SORTED_LEAVES], sizeof(sorted_leaf)) ||
        !arena_reserve(&set->tables[SORTED_FENCES], empty.size)) {
        return false;
    }
    arena_append(&set->tables[SORTED_FENCES], empty);
    sorted_get_branch(set, 0)->count = 1;
    compute_heads(set, sorted_get_branch(set, 0), empty);
    return true;
}

static bool branch_is_valid(const dibs_set *set, const sorted_branch *branch) {
    if (branch->count == 0 || branch->count > BRANCH_CHILDREN) {
        return false;
    }
    bool is_valid = true;
    for (size_t slot = 0; is_valid && slot < branch->count; slot++) {
        const size_t child = branch->children[slot];
        is_valid =
            branch->fences[slot] < set->tables[SORTED_FENCES].size &&
            (branch->level == 0 ? child < count_leaves(set)
                                : child < count_branches(set) &&
                                      sorted_get_branch(set, child)->level + 1 == branch->level);
    }
    for (size_t slot = branch->count; slot <= BRANCH_HEADS; slot++) {
        is_valid &= branch->heads[slot - 1] == UINT64_MAX;
    }
    return is_valid;
}

/* Returns whether every path ends in a leaf, with all indexes and fence offsets in bounds. */
static bool tree_is_valid(const dibs_set *set) {
    if (set->tables[SORTED_BRANCHES].size % sizeof(sorted_branch) != 0 ||
        count_branches(set) == 0 || set->tables[SORTED_LEAVES].size % sizeof(sorted_leaf) != 0 ||
        sorted_get_branch(set, 0)->level >= SORTED_MAX_LEVELS) {
        return false;
    }
    for (size_t i = 0; i < count_branches(set); i++) {
        if (!branch_is_valid(set, sorted_get_branch(set, i))) {
            return false;
        }
    }
    /* With shared children, a small file could encode an exponentially large tree. */
    sorted_path path = {};
    for (size_t level = get_root_level(set); level > 0; level--) {
        path.branches[level - 1] = sorted_get_branch(set, path.branches[level])->children[0];
    }
    size_t leaf_count = 1;
    while (leaf_count <= count_leaves(set) && path_advance(set, &path)) {
        leaf_count++;
    }
    return leaf_count == count_leaves(set);
}

/* The set type */

static sorted_leaf *find_leaf(const dibs_set *set, string_view name, sorted_path *path) {
    set->kernel->sorted_descend(set, name, path);
    return sorted_get_leaf(set, path_get_leaf(set, path));
}

bool sorted_contains_fence(const dibs_set *set, string_view name) {
    sorted_path path;
    return find_leaf(set, name, &path)->contains_fence &&
           string_equals(path_get_fence(set, &path), name);
}

static dibs_status add_as_fence(dibs_set *set, string_view name) {
    sorted_path path;
    sorted_leaf *leaf = find_leaf(set, name, &path);
    if (name.size > 0 && !string_equals(path_get_fence(set, &path), name)) {
        const size_t index = set->kernel->search_leaf(leaf, name).index;
        RETURN_IF_ERROR(tree_split(set, &path, index, name));
        leaf = find_leaf(set, name, &path);
    }
    set->count += !leaf->contains_fence;
    leaf->contains_fence = true;
    return DIBS_OK;
}

/* The new fence key is the shortest prefix of the right half's first name that is a separator. */
static dibs_status split_leaf_for(dibs_set *set, const sorted_path *path, leaf_position position,
                                  string_view name) {
    leaf_cursor cursor = {.leaf = sorted_get_leaf(set, path_get_leaf(set, path))};
    /* Ascending additions leave the left leaf full. */
    if (position.index == cursor.leaf->count &&
        find_level_with_next(set, path, 0) > get_root_level(set)) {
        return tree_split(set, path, position.index,
                          (string_view){name.data, position.shared_before + 1U});
    }
    const size_t middle = cursor.leaf->count / 2;
    const string_view first = leaf_seek(&cursor, middle);
    return tree_split(
        set, path, middle,
        (string_view){first.data, leaf_get_shared_size(cursor.leaf->keys[middle]) + 1});
}

/* Returns false if the name is absent and the leaf has no space for it. */
static bool try_add_to_leaf(dibs_set *set, sorted_leaf *leaf, leaf_position position,
                            string_view name) {
    if (position.found) {
        return true;
    }
    const bool is_inserted = leaf_insert(leaf, position, name);
    set->count += is_inserted;
    return is_inserted;
}

static dibs_status sorted_add(dibs_set *set, string_view name) {
    if (!leaf_can_store(name)) {
        return add_as_fence(set, name);
    }
    for (size_t split_count = 0; split_count < MAX_SPLITS; split_count++) {
        sorted_path path;
        sorted_leaf *const leaf = find_leaf(set, name, &path);
        const leaf_position position = set->kernel->search_leaf(leaf, name);
        if (try_add_to_leaf(set, leaf, position, name)) {
            return DIBS_OK;
        }
        RETURN_IF_ERROR(split_leaf_for(set, &path, position, name));
    }
    return DIBS_CORRUPT; /* the fence keys of a loaded file are out of order */
}

/* A name whose leaf may have split since the group's descent must descend again. */
static dibs_status add_group(dibs_set *set, const string_view *names, size_t count,
                             size_t *accepted) {
    uint32_t leaves[SORTED_GROUP_SIZE];
    bool was_split[4 * SORTED_GROUP_SIZE] = {}; /* by leaf index, modulo the array size */
    set->kernel->sorted_find_leaves(set, names, count, leaves);
    for (size_t i = 0; i < count; i++, ++*accepted) {
        prefetch_leaves_ahead(set, leaves, i, count);
        sorted_leaf *const leaf = sorted_get_leaf(set, leaves[i]);
        bool *const is_stale = &was_split[leaves[i] % COUNT_OF(was_split)];
        if (!*is_stale && leaf_can_store(names[i]) &&
            try_add_to_leaf(set, leaf, set->kernel->search_leaf(leaf, names[i]), names[i])) {
            continue;
        }
        *is_stale = true;
        RETURN_IF_ERROR(sorted_add(set, names[i]));
    }
    return DIBS_OK;
}

static dibs_status sorted_add_many(dibs_set *set, const string_view *names, size_t count,
                                   size_t *accepted) {
    dibs_status status = DIBS_OK;
    for (*accepted = 0; status == DIBS_OK && *accepted < count;) {
        status = add_group(set, names + *accepted, size_min(SORTED_GROUP_SIZE, count - *accepted),
                           accepted);
    }
    return status;
}

static void sorted_for_each_from(const dibs_set *set, string_view first, dibs_set_visitor visit,
                                 void *context) {
    sorted_path path;
    find_leaf(set, first, &path);
    do {
        leaf_cursor cursor = {.leaf = sorted_get_leaf(set, path_get_leaf(set, &path))};
        string_view name = path_get_fence(set, &path);
        for (bool has_name = cursor.leaf->contains_fence || leaf_read_next(&cursor, &name);
             has_name; has_name = leaf_read_next(&cursor, &name)) {
            if (string_compare(name, first) >= 0 && !visit(name, context)) {
                return;
            }
        }
        first = (string_view){};
    } while (path_advance(set, &path));
}

static void sorted_for_each(const dibs_set *set, dibs_set_visitor visit, void *context) {
    sorted_for_each_from(set, (string_view){}, visit, context);
}

static bool copy_name(string_view name, void *copy) {
    return sorted_add(copy, name) == DIBS_OK;
}

/* Releases the memory of emptied leaves. If allocation fails, the old tree stays in use. */
static void rebuild_tree(dibs_set *set) {
    dibs_set copy = set_copy_without_tables(set);
    if (tree_create(&copy)) {
        sorted_for_each(set, copy_name, &copy);
        if (copy.count == set->count) {
            set_free_tables(set);
            *set = copy;
            return;
        }
    }
    set_free_tables(&copy);
}

static dibs_status sorted_remove(dibs_set *set, string_view name) {
    sorted_path path;
    sorted_leaf *const leaf = find_leaf(set, name, &path);
    if (leaf_can_store(name)) {
        const leaf_position position = set->kernel->search_leaf(leaf, name);
        if (!position.found) {
            return DIBS_NOT_FOUND;
        }
        erase_entries(leaf, position.index, position.index + 1U);
    } else if (sorted_contains_fence(set, name)) {
        leaf->contains_fence = false;
    } else {
        return DIBS_NOT_FOUND;
    }
    set->count--;
    if (++set->removal_count > set->count + MIN_REMOVALS_FOR_REBUILD) {
        set->removal_count = 0;
        rebuild_tree(set);
    }
    return DIBS_OK;
}

/* Returns the bytes that a name shares with its predecessor, as measured on `dibs gen` output. */
static double estimate_shared_size(double count) {
    /* At 100 names, and at each half power of ten from there to 10^9; the value for 10^8.5 is
     * interpolated. */
    static const double MEASURED_SIZES[] = {0.8, 1.4,  2.4, 3.4, 3.95, 4.5,  5.2, 5.9,
                                            6.9, 8.05, 8.8, 9.2, 9.4,  9.15, 8.85};
    const size_t last = COUNT_OF(MEASURED_SIZES) - 1;
    const double position = fmin(2 * log10(fmax(count / 100, 1)), (double)last);
    const size_t index = size_min((size_t)position, last - 1);
    return MEASURED_SIZES[index] +
           (position - (double)index) * (MEASURED_SIZES[index + 1] - MEASURED_SIZES[index]);
}

/* Random insertion leaves a B-tree's nodes ln 2 full (Yao, 1978). */
static dibs_status sorted_plan(dibs_set_info *info, double mean_name_size, dibs_error *) {
    const double count = (double)info->count;
    const double shared = fmin(estimate_shared_size(count), fmax(mean_name_size - 2, 0));
    const double entry_size = mean_name_size + 2 - shared;
    const bool fits_in_leaf = mean_name_size <= LEAF_NAME_MAX;
    const double leaves = 1 + (fits_in_leaf ? count * entry_size / (M_LN2 * LEAF_SIZE) : count);
    /* A split first reserves a new branch for every level. */
    const double fanout = M_LN2 * BRANCH_CHILDREN;
    const double branches = 1 + leaves / (fanout - 1) + ceil(log(floor(leaves)) / log(fanout));
    info->memory =
        buffer_estimate_memory_usage((size_t)leaves * sizeof(sorted_leaf) + TABLE_PADDING) +
        buffer_estimate_memory_usage((size_t)branches * sizeof(sorted_branch) + TABLE_PADDING) +
        arena_estimate_memory((size_t)leaves, fits_in_leaf ? shared + 1 : mean_name_size);
    info->load = M_LN2;
    return DIBS_OK;
}

static dibs_status sorted_attach(dibs_set *set) {
    set->operations = set->kernel->sorted;
    set->operations.add = sorted_add;
    set->operations.add_many = sorted_add_many;
    if (!tree_is_valid(set)) {
        return DIBS_CORRUPT;
    }
    size_t count = 0;
    for (size_t i = 0; i < count_leaves(set); i++) {
        const sorted_leaf *const leaf = sorted_get_leaf(set, i);
        if (!leaf_is_valid(leaf)) {
            return DIBS_CORRUPT;
        }
        count += (size_t)leaf->count + leaf->contains_fence;
    }
    return count == set->count ? DIBS_OK : DIBS_CORRUPT;
}

static void sorted_measure(const dibs_set *set, dibs_set_info *info) {
    size_t used_size = 0;
    for (size_t i = 0; i < count_leaves(set); i++) {
        used_size += leaf_get_used_size(sorted_get_leaf(set, i));
    }
    info->load = (double)used_size / (double)set->tables[SORTED_LEAVES].size;
}

const set_type sorted_set_type = {
    .name = "sorted",
    .size = sizeof(dibs_set),
    .is_exact = true,
    .plan = sorted_plan,
    .create = tree_create,
    .attach = sorted_attach,
    .measure = sorted_measure,
    .remove = sorted_remove,
    .for_each = sorted_for_each,
    .for_each_from = sorted_for_each_from,
};
