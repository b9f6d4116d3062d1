/* Tables, offsets and files beyond 2^32 bytes. The files are in memory, to avoid disk writes. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/machine.h"
#include "sets/fixture.h"

constexpr size_t FILLER_NAME_SIZE = 1 << 20;
constexpr size_t FILLER_NAME_COUNT = 4100;
constexpr unsigned NAME_COUNT = 20000;

constexpr size_t FOUR_GIB = (size_t)4 << 30;

static void add_filler_names(dibs_set *set) {
    static char text[FILLER_NAME_SIZE];
    for (uint64_t i = 0; i < FILLER_NAME_COUNT; i++) {
        store64(text, i);
        assert_ok(dibs_set_add(set, (dibs_name){text, sizeof text}));
    }
}

static dibs_set *save_and_load(dibs_set *set) {
    const int file = memfd_create("set", MFD_CLOEXEC);
    assert_ok(dibs_set_write(set, file, nullptr));
    dibs_set_free(set);
    assert_true((size_t)lseek(file, 0, SEEK_CUR) > FOUR_GIB);
    lseek(file, 0, SEEK_SET);
    assert_ok(dibs_set_read(&set, file, nullptr));
    close(file);
    return set;
}

static void every_set_type_works_and_loads_beyond_four_gigabytes(void **) {
    if (machine_get_memory_limit() < 3 * FOUR_GIB) {
        print_message("skipped: this test needs 12 GiB of memory\n");
        skip();
    }
    static const dibs_set_options large[] = {
        {.kind = DIBS_LINEAR},
        {.kind = DIBS_SORTED},
        {.kind = DIBS_HASH, .capacity = 2 * NAME_COUNT},
        {.kind = DIBS_BLOOM, .capacity = 3300000000},
        {.kind = DIBS_CUCKOO, .capacity = 2050000000},
    };
    name_list names = make_numbered_names(0, 2 * NAME_COUNT);
    for (size_t i = 0; i < COUNT_OF(large); i++) {
        dibs_set *set = make_set(large[i]);
        if (dibs_set_memory(set) < FOUR_GIB) {
            add_filler_names(set);
        }
        assert_ok(dibs_set_add_many(set, names.names, NAME_COUNT, nullptr));
        set = save_and_load(set);
        assert_int_equal(count_found(set, names.names, NAME_COUNT), NAME_COUNT);
        assert_int_equal(count_found(set, names.names + NAME_COUNT, NAME_COUNT), 0);
        dibs_set_free(set);
    }
    free_names(&names);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_set_type_works_and_loads_beyond_four_gigabytes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
