#include <pthread.h>

#include "sets/fixture.h"

constexpr size_t THREAD_COUNT = 4;
constexpr unsigned NAME_COUNT = 4000;

typedef struct {
    const dibs_set *set;
    const name_list *names;
    size_t found;
} reader;

static void *look_up_names(void *argument) {
    reader *const self = argument;
    bool found[NAME_COUNT];
    dibs_set_contains_many(self->set, self->names->names, NAME_COUNT, found);
    for (size_t i = 0; i < NAME_COUNT; i++) {
        self->found += found[i] && dibs_set_contains(self->set, self->names->names[i]);
    }
    return nullptr;
}

static void concurrent_lookups_find_every_name(void **) {
    name_list names = make_numbered_names(0, NAME_COUNT);
    for (size_t layout = 0; layout < LAYOUT_COUNT; layout++) {
        dibs_set *const set = make_filled_set(get_layout_options(layout), &names);
        pthread_t threads[THREAD_COUNT];
        reader readers[THREAD_COUNT];
        for (size_t i = 0; i < THREAD_COUNT; i++) {
            readers[i] = (reader){set, &names, 0};
            assert_int_equal(pthread_create(&threads[i], nullptr, look_up_names, &readers[i]), 0);
        }
        for (size_t i = 0; i < THREAD_COUNT; i++) {
            pthread_join(threads[i], nullptr);
            assert_int_equal(readers[i].found, NAME_COUNT);
        }
        dibs_set_free(set);
    }
    free_names(&names);
}

static void a_file_of_many_stripes_loads_on_several_threads(void **) {
    name_list names = make_numbered_names(0, NAME_COUNT);
    dibs_set *const set = make_filled_set((dibs_set_options){.capacity = 2000000}, &names);
    dibs_set *loaded = nullptr;
    assert_ok(dibs_set_save(set, scratch("set").text, nullptr));
    assert_ok(dibs_set_load(&loaded, scratch("set").text, nullptr));
    assert_int_equal(count_found(loaded, names.names, NAME_COUNT), NAME_COUNT);
    dibs_set_free(set);
    dibs_set_free(loaded);
    free_names(&names);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_lookups_find_every_name),
        cmocka_unit_test(a_file_of_many_stripes_loads_on_several_threads),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
