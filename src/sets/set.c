/* The dibs_set_*() functions, which dispatch to a set type, and the selection of a kernel. */
#include <math.h>
#include <stdlib.h>

#include "sets/kernels/kernel.h"

#ifdef __x86_64__
#include "avx2_features.h"
#include "avx512_features.h"
#include "base/error.h"
#endif

constexpr uint64_t MAX_CAPACITY = 1000000000000;

extern const set_type linear_set_type, sorted_set_type, hash_set_type, bloom_set_type,
    cuckoo_set_type;

static const set_type *const SET_TYPES[] = {
    [DIBS_LINEAR] = &linear_set_type, [DIBS_SORTED] = &sorted_set_type,
    [DIBS_HASH] = &hash_set_type,     [DIBS_BLOOM] = &bloom_set_type,
    [DIBS_CUCKOO] = &cuckoo_set_type,
};

static_assert(COUNT_OF(SET_TYPES) == DIBS_KIND_END, "every dibs_set_kind needs a set_type");

extern const set_kernel scalar_kernel, avx2_kernel, avx512_kernel, neon_kernel;

constexpr size_t MAX_KERNELS = 3;

/* Lists the kernels that the CPU and the operating system support, fastest first. */
static size_t list_kernels(const set_kernel *kernels[static MAX_KERNELS]) {
    size_t count = 0;
#ifdef __x86_64__
    if (cpu_supports_avx512()) {
        kernels[count++] = &avx512_kernel;
    }
    if (cpu_supports_avx2()) {
        kernels[count++] = &avx2_kernel;
    }
#elifdef __aarch64__
    kernels[count++] = &neon_kernel;
#endif
    kernels[count++] = &scalar_kernel;
    return count;
}

/* If `name` is nullptr, selects the kernel in $DIBS_KERNEL, or else the fastest. */
static dibs_status select_kernel(const char *name, const set_kernel **kernel, dibs_error *error) {
    if (name == nullptr) {
        name = secure_getenv("DIBS_KERNEL");
    }
    const set_kernel *kernels[MAX_KERNELS];
    const size_t count = list_kernels(kernels);
    for (size_t i = 0; i < count; i++) {
        if (name == nullptr || *name == '\0' || strcmp(name, kernels[i]->name) == 0) {
            *kernel = kernels[i];
            return DIBS_OK;
        }
    }
    return FAIL(error, DIBS_UNSUPPORTED, "this processor has no kernel \"%s\"; its best is %s",
                name, kernels[0]->name);
}

const char *dibs_set_kind_text(dibs_set_kind kind) {
    return kind >= DIBS_LINEAR && kind < DIBS_KIND_END ? SET_TYPES[kind]->name : nullptr;
}

bool dibs_set_kind_is_exact(dibs_set_kind kind) {
    return dibs_set_kind_text(kind) != nullptr && SET_TYPES[kind]->is_exact;
}

dibs_status dibs_set_plan(const dibs_set_options *options, double mean_name_size,
                          dibs_set_info *info, dibs_error *error) {
    *info = (dibs_set_info){.options = options == nullptr ? (dibs_set_options){} : *options};
    RETURN_IF_ERROR(REQUIRE_KNOWN_FIELDS(&info->options, error));
    if (info->options.kind == 0) {
        info->options.kind = DIBS_HASH;
    }
    if (dibs_set_kind_text(info->options.kind) == nullptr) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "there is no kind of set %u", info->options.kind);
    }
    if (info->options.capacity > MAX_CAPACITY) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the capacity can be at most 10^12");
    }
    if (isnan(mean_name_size) || mean_name_size < 0 || mean_name_size > 1e6) {
        return FAIL(error, DIBS_BAD_ARGUMENT, "the mean name size must be 0 to 10^6 bytes");
    }
    const set_kernel *kernel = nullptr;
    RETURN_IF_ERROR(select_kernel(info->options.kernel, &kernel, error));
    const set_type *const type = SET_TYPES[info->options.kind];
    info->options.kernel = kernel->name;
    info->count = info->options.capacity;
    const dibs_status status = type->plan(info, mean_name_size, error);
    info->memory += type->size;
    return status;
}

dibs_status set_allocate(dibs_set **out, const dibs_set_options *options, dibs_error *error) {
    const set_kernel *kernel = nullptr;
    RETURN_IF_ERROR(select_kernel(options->kernel, &kernel, error));
    dibs_set *const set = calloc(1, SET_TYPES[options->kind]->size);
    if (set == nullptr) {
        return FAIL_NO_MEMORY(error);
    }
    set->type = SET_TYPES[options->kind];
    set->kernel = kernel;
    set->options = *options;
    set->options.kernel = kernel->name;
    set->key = hash_derive_key(options->seed);
    *out = set;
    return DIBS_OK;
}

dibs_status dibs_set_create(dibs_set **out, const dibs_set_options *options) {
    *out = nullptr;
    dibs_set_info plan;
    RETURN_IF_ERROR(dibs_set_plan(options, 0, &plan, nullptr));
    if (plan.options.seed == 0) {
        plan.options.seed = random_generate_secret();
    }
    dibs_status status = set_allocate(out, &plan.options, nullptr);
    if (status == DIBS_OK) {
        const set_type *const type = (*out)->type;
        status = type->create(*out) ? type->attach(*out) : DIBS_NO_MEMORY;
    }
    if (status != DIBS_OK) {
        dibs_set_free(*out);
        *out = nullptr;
    }
    return status;
}

void dibs_set_free(dibs_set *set) {
    if (set != nullptr) {
        set_free_tables(set);
        free(set);
    }
}

dibs_status dibs_set_add(dibs_set *set, dibs_name name) {
    return set->operations.add(set, name);
}

dibs_status dibs_set_add_many(dibs_set *set, const dibs_name *names, size_t count,
                              size_t *accepted) {
    size_t ignored_count = 0;
    return set->operations.add_many(set, names, count,
                                    accepted == nullptr ? &ignored_count : accepted);
}

bool dibs_set_contains(const dibs_set *set, dibs_name name) {
    return set->operations.contains(set, name);
}

void dibs_set_contains_many(const dibs_set *set, const dibs_name *names, size_t count,
                            bool *found) {
    set->operations.contains_many(set, names, count, found);
}

void dibs_set_prefetch(const dibs_set *set, dibs_name name) {
    if (set->type->prefetch != nullptr) {
        set->type->prefetch(set, set_hash_name(set, name));
    }
}

dibs_status dibs_set_remove(dibs_set *set, dibs_name name) {
    return set->type->remove == nullptr ? DIBS_UNSUPPORTED : set->type->remove(set, name);
}

dibs_status dibs_set_each(const dibs_set *set, dibs_set_visitor visit, void *context) {
    if (set->type->for_each == nullptr) {
        return DIBS_UNSUPPORTED;
    }
    set->type->for_each(set, visit, context);
    return DIBS_OK;
}

dibs_status dibs_set_each_from(const dibs_set *set, dibs_name first, dibs_set_visitor visit,
                               void *context) {
    if (set->type->for_each_from == nullptr) {
        return DIBS_UNSUPPORTED;
    }
    set->type->for_each_from(set, first, visit, context);
    return DIBS_OK;
}

dibs_status dibs_set_merge(dibs_set *into, const dibs_set *from) {
    if (into->type->merge == nullptr || from->type != into->type) {
        return DIBS_UNSUPPORTED;
    }
    return into->type->merge(into, from);
}

size_t dibs_set_memory(const dibs_set *set) {
    size_t memory = set->type->size;
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        memory += buffer_get_memory_usage(&set->tables[i]);
    }
    return memory;
}

void dibs_set_describe(const dibs_set *set, dibs_set_info *info) {
    *info = (dibs_set_info){
        .options = set->options,
        .count = set->count,
        .memory = dibs_set_memory(set),
        .load = 1,
    };
    if (set->type->measure != nullptr) {
        set->type->measure(set, info);
    }
}
