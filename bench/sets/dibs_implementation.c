/* dibs as released: the portable build, called through its public interface. */
#include <err.h>

#include "base/bytes.h"
#include "implementation.h"

constexpr size_t NAMES_PER_CALL = 16384;

static void require_ok(dibs_status status) {
    if (status != DIBS_OK) {
        errx(2, "%s", dibs_status_text(status));
    }
}

static void *create_set(const implementation *self, size_t capacity) {
    dibs_set *set = nullptr;
    require_ok(dibs_set_create(
        &set,
        &(dibs_set_options){.kind = self->kind, .capacity = capacity, .kernel = self->kernel}));
    return set;
}

static void add_each(void *set, const dibs_name *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        require_ok(dibs_set_add(set, names[i]));
    }
}

static void add_many(void *set, const dibs_name *names, size_t count) {
    require_ok(dibs_set_add_many(set, names, count, nullptr));
}

static size_t look_up_each(const void *set, const dibs_name *names, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += dibs_set_contains(set, names[i]);
    }
    return total;
}

static size_t look_up_many(const void *set, const dibs_name *names, size_t count) {
    size_t total = 0;
    for (size_t start = 0; start < count; start += NAMES_PER_CALL) {
        bool found[NAMES_PER_CALL];
        const size_t size = size_min(NAMES_PER_CALL, count - start);
        dibs_set_contains_many(set, names + start, size, found);
        const uint8_t *const bytes = (const uint8_t *)found; /* a sum of bytes vectorizes */
        uint16_t hits = 0;
        for (size_t i = 0; i < size; i++) {
            hits = (uint16_t)(hits + bytes[i]);
        }
        total += hits;
    }
    return total;
}

static void destroy_set(void *set) {
    dibs_set_free(set);
}

implementation make_dibs_implementation(dibs_set_kind kind, const char *kernel) {
    return (implementation){
        .name = kernel,
        .kind = kind,
        .kernel = kernel,
        .max_names = UINT64_MAX,
        .create = create_set,
        .add = {add_each, add_many},
        .look_up = {look_up_each, look_up_many},
        .destroy = destroy_set,
    };
}
