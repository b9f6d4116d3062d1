/* Under a memory limit, a loader that trusted an altered size would return DIBS_NO_MEMORY. */
#include <dibs/sets.h>

#include <sys/resource.h>

#include "support/recompute_checksums.h"
#include "support/testing.h"

static constexpr size_t MEMORY_LIMIT = 64 << 20;
static constexpr size_t FIRST_NUMBER_OFFSET = 24; /* after the seed */

static dibs_status load_with_field(const buffer *file, size_t offset, uint64_t number) {
    const uint64_t original = load64(file->data + offset);
    store64(file->data + offset, number);
    recompute_set_checksums(file->data, file->size);
    write_whole_file(scratch("altered").text, file->data, file->size);
    store64(file->data + offset, original);

    dibs_set *set = nullptr;
    const dibs_status status = dibs_set_load(&set, scratch("altered").text, nullptr);
    assert_true(status != DIBS_OK || dibs_set_memory(set) < 1 << 20);
    dibs_set_free(set);
    return status;
}

static buffer make_small_set_file(dibs_set_kind kind) {
    dibs_set *set = nullptr;
    assert_ok(dibs_set_create(&set, &(dibs_set_options){.kind = kind, .capacity = 100}));
    assert_ok(dibs_set_add(set, string_wrap("ada")));
    assert_ok(dibs_set_save(set, scratch("set").text, nullptr));
    dibs_set_free(set);
    return read_whole_file(scratch("set").text);
}

static void a_huge_number_in_the_header_is_rejected_or_allocates_nothing(void **) {
    static const uint64_t HUGE_NUMBERS[] = {1 << 30, 1ULL << 40, 1ULL << 63, UINT64_MAX};
    for (dibs_set_kind kind = DIBS_LINEAR; kind < DIBS_KIND_END; kind++) {
        buffer file = make_small_set_file(kind);
        assert_ok(load_with_field(&file, 0, load64(file.data)));
        for (size_t offset = FIRST_NUMBER_OFFSET; offset < SET_HEADER_SIZE - 8; offset += 8) {
            for (size_t i = 0; i < COUNT_OF(HUGE_NUMBERS); i++) {
                const dibs_status status = load_with_field(&file, offset, HUGE_NUMBERS[i]);
                if (status != DIBS_CORRUPT && (status != DIBS_OK || offset >= SET_SIZES_OFFSET)) {
                    fail_msg("%s, offset %zu: %s", dibs_set_kind_text(kind), offset,
                             dibs_status_text(status));
                }
            }
        }
        buffer_free(&file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_huge_number_in_the_header_is_rejected_or_allocates_nothing),
    };
    return setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT}) != 0 ||
           cmocka_run_group_tests(tests, nullptr, nullptr);
}
