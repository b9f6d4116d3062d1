/* Edge cases of the hash table's buckets, which random names rarely reach. */
#include <math.h>

#include "sets/fixture.h"
#include "sets/hash.h"
#include "sets/kernels/kernel.h"

constexpr size_t COLLISION_COUNT = 5 * BUCKET_SLOTS;
constexpr size_t COLLISION_SET_CAPACITY = 200;
constexpr size_t MAX_NAME_SIZE = CHUNK_SIZE + 8;

/* Finds names of various sizes whose home is the last bucket, and which share four tags. */
static void find_colliding_names(const dibs_set *set, char (*texts)[MAX_NAME_SIZE],
                                 dibs_name *names, size_t count) {
    const hash_bucket *const last = hash_get_home_bucket(set, UINT64_MAX);
    uint64_t number = 0;
    for (size_t found = 0; found < count; number++) {
        store64(texts[found], number);
        names[found] = (dibs_name){texts[found], 4 + found * 7 % (MAX_NAME_SIZE - 3)};
        const uint64_t hash = set_hash_name(set, names[found]);
        found += hash_get_home_bucket(set, hash) == last && (uint8_t)hash < 4;
    }
}

static void colliding_names_wrap_around_the_table_and_stay_distinct(void **) {
    static char texts[2 * COLLISION_COUNT][MAX_NAME_SIZE];
    dibs_name names[2 * COLLISION_COUNT];
    for (size_t kernel = 0; get_kernel_name(kernel) != nullptr; kernel++) {
        dibs_set *const set = make_set((dibs_set_options){.capacity = COLLISION_SET_CAPACITY,
                                                          .seed = 1 + kernel,
                                                          .kernel = get_kernel_name(kernel)});
        find_colliding_names(set, texts, names, COUNT_OF(names));
        for (size_t added = 1; added <= COLLISION_COUNT; added++) {
            assert_ok(dibs_set_add(set, names[added - 1]));
            assert_int_equal(count_found(set, names, added), added);
            assert_int_equal(count_found(set, names + added, COUNT_OF(names) - added), 0);
        }
        for (size_t removed = 1; removed <= COLLISION_COUNT; removed++) {
            assert_ok(dibs_set_remove(set, names[removed - 1]));
            assert_int_equal(count_found(set, names, COUNT_OF(names)), COLLISION_COUNT - removed);
        }
        dibs_set_free(set);
    }
}

static void a_name_added_after_removal_reuses_its_slot(void **) {
    const dibs_name names[] = {string_wrap("marta"),
                               string_wrap("a name too long to lie in its bucket")};
    dibs_set *const set = make_set((dibs_set_options){.capacity = 1000, .seed = 1});
    dibs_set *const reference = make_set((dibs_set_options){.capacity = 1000, .seed = 1});
    assert_ok(dibs_set_add_many(reference, names, 2, nullptr));
    for (size_t round = 0; round < 100; round++) {
        assert_ok(dibs_set_add_many(set, names, 2, nullptr));
        assert_ok(dibs_set_remove(set, names[round % 2]));
        assert_int_equal(count_found(set, names, 2), 1);
    }
    assert_ok(dibs_set_add_many(set, names, 2, nullptr));
    assert_same_file(set, reference);
    dibs_set_free(set);
    dibs_set_free(reference);
}

/* Only Clang's UndefinedBehaviorSanitizer would detect the arithmetic on a null pointer. */
static void a_loaded_set_allocates_an_empty_arena(void **) {
    const scratch_path path = scratch("set");
    dibs_set *set = make_set((dibs_set_options){.seed = 1});
    assert_ok(dibs_set_save(set, path.text, nullptr));
    dibs_set_free(set);
    assert_ok(dibs_set_load(&set, path.text, nullptr));
    assert_non_null(set->tables[HASH_ARENA].data);
    dibs_set_free(set);
}

static bool copy_until_half_full(dibs_name name, void *copy) {
    assert_ok(dibs_set_add(copy, name));
    return get_info(copy).count < get_info(copy).options.capacity / 2;
}

static void the_first_names_visited_spread_over_a_smaller_set_of_the_same_seed(void **) {
    name_list names = make_numbered_names(0, 100000);
    dibs_set *const set = make_filled_set((dibs_set_options){.seed = 1}, &names);
    dibs_set *const copy = make_set((dibs_set_options){.capacity = 10000, .seed = 1});
    assert_ok(dibs_set_each(set, copy_until_half_full, copy));
    const size_t bucket_count = ((const hash_set *)copy)->bucket_count;
    size_t used = 0;
    for (size_t i = 0; i < bucket_count; i++) {
        used += bucket_get_slot(&hash_get_buckets(copy)[i], 0)->offset != 0;
    }
    assert_in_range(used, bucket_count / 2, bucket_count);
    dibs_set_free(set);
    dibs_set_free(copy);
    free_names(&names);
}

static void the_plan_predicts_the_memory_for_names_of_any_size(void **) {
    const dibs_set_options options = {.capacity = 10000, .seed = 1};
    for (size_t size = 2; size <= MAX_NAME_SIZE; size++) {
        dibs_set *const set = make_set(options);
        char text[MAX_NAME_SIZE] = {};
        for (uint64_t number = 0; number < options.capacity; number++) {
            store64(text, number);
            assert_ok(dibs_set_add(set, (dibs_name){text, size}));
        }
        dibs_set_info plan;
        assert_ok(dibs_set_plan(&options, (double)size, &plan, nullptr));
        assert_true(fabs((double)plan.memory / (double)dibs_set_memory(set) - 1) < 0.07);
        dibs_set_free(set);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(colliding_names_wrap_around_the_table_and_stay_distinct),
        cmocka_unit_test(a_name_added_after_removal_reuses_its_slot),
        cmocka_unit_test(a_loaded_set_allocates_an_empty_arena),
        cmocka_unit_test(the_first_names_visited_spread_over_a_smaller_set_of_the_same_seed),
        cmocka_unit_test(the_plan_predicts_the_memory_for_names_of_any_size),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
