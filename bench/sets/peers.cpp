// The peers in their fastest configuration: presized, hashed with XXH3, and inlined into loops
// compiled for this CPU.
#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/btree_set.h>
#include <bloom.h>
#include <boost/bloom.hpp>
#include <boost/unordered/concurrent_flat_set.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#define XXH_INLINE_ALL
#include <xxhash.h>

extern "C" {
#include "implementation.h"
}

namespace {

constexpr double ERROR_RATE = 0.01;

std::string_view to_view(const dibs_name &name) {
    return {name.data, name.size};
}

std::string_view to_view(std::string_view name) {
    return name;
}

struct name_hash {
    using is_transparent = void;
    using is_avalanching = std::true_type;
    template <class Name> size_t operator()(const Name &name) const {
        return XXH3_64bits(to_view(name).data(), to_view(name).size());
    }
};

struct name_equal {
    using is_transparent = void;
    template <class A, class B> bool operator()(const A &a, const B &b) const {
        return to_view(a) == to_view(b);
    }
};

struct unsorted_vector {
    std::vector<std::string> names;
    explicit unsorted_vector(size_t capacity) {
        names.reserve(capacity);
    }
    void add(dibs_name name) {
        names.emplace_back(to_view(name));
    }
    bool contains(dibs_name name) const {
        return std::find(names.begin(), names.end(), to_view(name)) != names.end();
    }
};

struct sorted_vector : unsorted_vector {
    using unsorted_vector::unsorted_vector;
    bool contains(dibs_name name) const {
        return std::binary_search(names.begin(), names.end(), to_view(name));
    }
    static void sort(void *set) {
        auto &all = static_cast<sorted_vector *>(set)->names;
        std::sort(all.begin(), all.end());
    }
};

struct btree {
    absl::btree_set<std::string> names;
    explicit btree(size_t /* a tree cannot be presized */) {
    }
    void add(dibs_name name) {
        names.emplace(name.data, name.size);
    }
    bool contains(dibs_name name) const {
        return names.contains(absl::string_view(name.data, name.size));
    }
};

template <template <class...> class Table> struct boost_table {
    Table<std::string, name_hash, name_equal> names;
    explicit boost_table(size_t capacity) {
        names.reserve(capacity);
    }
    void add(dibs_name name) {
        names.insert(to_view(name));
    }
    bool contains(dibs_name name) const {
        return names.contains(name);
    }
};

using flat_table = boost_table<boost::unordered_flat_set>;
using concurrent_table = boost_table<boost::concurrent_flat_set>;

size_t visit_batch(const void *set, const dibs_name *names, size_t count) {
    const auto &table = static_cast<const concurrent_table *>(set)->names;
    return table.cvisit(names, names + count, [](const std::string &) {});
}

struct boost_bloom {
    boost::bloom::filter<dibs_name, 1, boost::bloom::fast_multiblock32<8>, 0, name_hash> filter;
    explicit boost_bloom(size_t capacity) : filter(capacity, ERROR_RATE) {
    }
    void add(dibs_name name) {
        filter.insert(name);
    }
    bool contains(dibs_name name) const {
        return filter.may_contain(name);
    }
    static void add_batch(void *set, const dibs_name *names, size_t count) {
        static_cast<boost_bloom *>(set)->filter.insert(names, names + count);
    }
    static size_t look_up_batch(const void *set, const dibs_name *names, size_t count) {
        size_t found = 0;
        static_cast<const boost_bloom *>(set)->filter.may_contain(
            names, names + count, [&](const dibs_name &, bool present) { found += present; });
        return found;
    }
};

struct libbloom {
    mutable bloom filter;
    explicit libbloom(size_t capacity) {
        bloom_init(&filter, std::max(static_cast<int>(capacity), 1000), ERROR_RATE);
    }
    ~libbloom() {
        bloom_free(&filter);
    }
    void add(dibs_name name) {
        bloom_add(&filter, name.data, static_cast<int>(name.size));
    }
    bool contains(dibs_name name) const {
        return bloom_check(&filter, name.data, static_cast<int>(name.size)) == 1;
    }
};

template <class Set> void add_each(void *set, const dibs_name *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        static_cast<Set *>(set)->add(names[i]);
    }
}

template <class Set> size_t look_up_each(const void *set, const dibs_name *names, size_t count) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        found += static_cast<const Set *>(set)->contains(names[i]);
    }
    return found;
}

struct peer_functions {
    add_loop add_single;
    add_loop add_batch;
    lookup_loop look_up_batch;
    void (*finish)(void *set);
};

template <class Set>
constexpr implementation make_peer(const char *name, dibs_set_kind kind, uint64_t max_names,
                                   peer_functions functions = {add_each<Set>, nullptr, nullptr,
                                                               nullptr}) {
    return {name,
            kind,
            nullptr,
            max_names,
            [](const implementation *, size_t capacity) -> void * { return new Set(capacity); },
            {functions.add_single, functions.add_batch},
            functions.finish,
            {look_up_each<Set>, functions.look_up_batch},
            [](void *set) { delete static_cast<Set *>(set); }};
}

// With more names, the strings exceed 24 GiB, and libbloom's bit count overflows an int.
constexpr uint64_t MAX_PEER_NAMES = 100000000;

} // namespace

const implementation PEERS[] = {
    make_peer<unsorted_vector>("std::find", DIBS_LINEAR, MAX_PEER_NAMES),
    make_peer<sorted_vector>("std::binary_search", DIBS_SORTED, MAX_PEER_NAMES,
                             {nullptr, add_each<sorted_vector>, nullptr, sorted_vector::sort}),
    make_peer<btree>("absl::btree_set", DIBS_SORTED, MAX_PEER_NAMES),
    make_peer<flat_table>("unordered_flat_set", DIBS_HASH, MAX_PEER_NAMES),
    make_peer<concurrent_table>("concurrent_flat_set", DIBS_HASH, MAX_PEER_NAMES,
                                {add_each<concurrent_table>, nullptr, visit_batch, nullptr}),
    make_peer<boost_bloom>(
        "Boost.Bloom", DIBS_BLOOM, UINT64_MAX,
        {add_each<boost_bloom>, boost_bloom::add_batch, boost_bloom::look_up_batch, nullptr}),
    make_peer<libbloom>("libbloom", DIBS_BLOOM, MAX_PEER_NAMES),
    // No tuned cuckoo filter is packaged, so Boost.Bloom's single calls are the baseline.
    make_peer<boost_bloom>("Boost.Bloom, single", DIBS_CUCKOO, UINT64_MAX),
};

const size_t PEER_COUNT = std::size(PEERS);
