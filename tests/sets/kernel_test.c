#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sets/fixture.h"
#include "sets/kernels/kernel.h"

static void all_kernels_write_the_same_file_after_single_or_batch_additions(void **) {
    name_list names = make_edge_case_names(1, 5000);
    shuffle_names(&names, 1);
    for (size_t layout = 0; layout < LAYOUT_COUNT; layout++) {
        dibs_set_options options = get_layout_options(layout);
        options.kernel = "scalar";
        dibs_set *const reference = make_set(options);
        for (size_t i = 0; i < names.count; i++) {
            assert_ok(dibs_set_add(reference, names.names[i]));
        }
        for (size_t kernel = 0; (options.kernel = get_kernel_name(kernel)) != nullptr; kernel++) {
            dibs_set *const set = make_filled_set(options, &names);
            assert_string_equal(get_info(set).options.kernel, options.kernel);
            assert_int_equal(count_found(set, names.names, names.count), names.count);
            assert_same_file(set, reference);
            dibs_set_free(set);
        }
        dibs_set_free(reference);
    }
    free_names(&names);
}

static void all_kernels_return_the_same_results_in_batches_of_any_size(void **) {
    name_list added = make_numbered_names(0, 20000);
    name_list queries = make_numbered_names(10000, 40000);
    shuffle_names(&queries, 1);
    for (size_t layout = 0; layout < LAYOUT_COUNT; layout++) {
        dibs_set_options options = get_layout_options(layout);
        options.kernel = "scalar";
        dibs_set *const reference = make_filled_set(options, &added);
        for (size_t kernel = 0; (options.kernel = get_kernel_name(kernel)) != nullptr; kernel++) {
            dibs_set *const set = make_filled_set(options, &added);
            bool found[280];
            const dibs_name *names = queries.names;
            for (size_t count = 0; count < COUNT_OF(found);
                 names += count, count += 1 + count / 20) {
                dibs_set_contains_many(set, names, count, found);
                for (size_t i = 0; i < count; i++) {
                    assert_int_equal(found[i], dibs_set_contains(reference, names[i]));
                    assert_int_equal(found[i], dibs_set_contains(set, names[i]));
                }
            }
            dibs_set_free(set);
        }
        dibs_set_free(reference);
    }
    free_names(&added);
    free_names(&queries);
}

static void exercise_operations(dibs_set_options options, const dibs_name *names, size_t count) {
    dibs_set *const set = make_set(options);
    assert_ok(dibs_set_add_many(set, names, count, nullptr));
    assert_int_equal(count_found(set, names, count), count);
    for (size_t i = 0; i < count; i++) {
        dibs_set_prefetch(set, names[i]);
        assert_true(dibs_set_contains(set, names[i]));
        assert_int_not_equal(dibs_set_remove(set, names[i]), DIBS_NOT_FOUND);
        assert_ok(dibs_set_add(set, names[i]));
    }
    dibs_set_free(set);
}

/* The sanitizers do not instrument masked loads, so the names are next to guard pages. */
static void no_kernel_reads_outside_a_name(void **) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *const pages = mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
    memset(pages + page, 'a', page / 2);
    dibs_name names[401] = {{nullptr, 0}};
    for (size_t size = 1; size <= 200; size++) {
        names[2 * size - 1] = (dibs_name){pages + page, size};
        names[2 * size] = (dibs_name){pages + 2 * page - size, size};
    }
    for (size_t layout = 0; layout < LAYOUT_COUNT; layout++) {
        dibs_set_options options = get_layout_options(layout);
        for (size_t kernel = 0; (options.kernel = get_kernel_name(kernel)) != nullptr; kernel++) {
            exercise_operations(options, names, COUNT_OF(names));
        }
    }
    munmap(pages, 3 * page);
}

/* With a known key, a zero factor cancels one NH product, so all these names have the same hash. */
static void exact_sets_distinguish_names_with_equal_hashes(void **) {
    constexpr unsigned NAME_COUNT = 200;
    uint32_t words[NAME_COUNT][2];
    dibs_name names[NAME_COUNT];
    for (size_t kind = 0; kind < count_kinds(EXACT); kind++) {
        dibs_set *const set =
            make_set((dibs_set_options){.kind = get_kind(EXACT, kind), .seed = 1});
        for (uint32_t i = 0; i < NAME_COUNT; i++) {
            words[i][0] = -set->key.words[0];
            words[i][1] = i;
            names[i] = (dibs_name){(const char *)words[i], sizeof words[i]};
            assert_int_equal(set_hash_name(set, names[i]), set_hash_name(set, names[0]));
        }
        assert_ok(dibs_set_add_many(set, names, NAME_COUNT / 2, nullptr));
        assert_int_equal(count_found(set, names, NAME_COUNT / 2), NAME_COUNT / 2);
        assert_int_equal(count_found(set, names + NAME_COUNT / 2, NAME_COUNT / 2), 0);
        dibs_set_free(set);
    }
}

static void an_unknown_kernel_is_rejected(void **) {
    dibs_set *set = nullptr;
    assert_int_equal(dibs_set_create(&set, &(dibs_set_options){.kernel = "mmx"}), DIBS_UNSUPPORTED);
}

/* Runs in the emulator. Uses every layout with the default kernel, which must be `expected_kernel`.
 * A failed assertion exits with a nonzero status. */
static void use_default_kernel(const char *expected_kernel) {
    name_list names = make_numbered_names(0, 2000);
    for (size_t layout = 0; layout < LAYOUT_COUNT; layout++) {
        dibs_set *const set = make_filled_set(get_layout_options(layout), &names);
        assert_int_equal(count_found(set, names.names, names.count), names.count);
        assert_string_equal(get_info(set).options.kernel, expected_kernel);
        dibs_set_free(set);
    }
    free_names(&names);
    /* No better kernel can be requested by name either. */
    assert_null(get_kernel_name(strcmp(expected_kernel, "scalar") == 0 ? 1 : 2));
}

/* The shadow memory of these sanitizers does not fit in qemu-user. */
#if defined(__x86_64__) && !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
#define CAN_EMULATE_X86

static void assert_kernel_on_cpu(const char *cpu_model, const char *expected_kernel) {
    char program[PATH_MAX] = {};
    assert_true(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    char cpu[64];
    snprintf(cpu, sizeof cpu, "%s,check=off", cpu_model);
    const char *arguments[] = {"qemu-x86_64", "-cpu", cpu, program, expected_kernel, nullptr};
    /* No $DIBS_KERNEL. glibc's AVX2 and SSE4.2 string functions would themselves raise SIGILL
     * on the emulated CPUs without BMI1 and without SSSE3. */
    const char *environment[] = {"GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2,-SSE4_2", nullptr};
    pid_t child = 0;
    const int spawn_error = posix_spawnp(&child, arguments[0], nullptr, nullptr, (char **)arguments,
                                         (char **)environment);
    if (spawn_error != 0) {
        fail_msg("cannot run qemu-x86_64 (Debian package qemu-user): %s", strerror(spawn_error));
    }
    int wait_status = 0;
    assert_int_equal(waitpid(child, &wait_status, 0), child);
    if (wait_status != 0) {
        fail_msg("-cpu %s, expected_kernel=%s: wait_status=%#x", cpu_model, expected_kernel,
                 (unsigned)wait_status);
    }
}

static void a_kernel_is_selected_only_if_the_cpu_has_all_its_features(void **) {
    /* "abm" is LZCNT and "pni" is SSE3. Without "xsave", the system cannot enable AVX. */
    static const char *const CPUS_WITHOUT_AVX2_KERNEL[] = {
        "Haswell,-movbe",  "Haswell,-abm",    "Haswell,-bmi1",  "Haswell,-bmi2", "Haswell,-popcnt",
        "Haswell,-avx2",   "Haswell,-avx",    "Haswell,-xsave", "Haswell,-pni",  "Haswell,-ssse3",
        "Haswell,-sse4.1", "Haswell,-sse4.2", "qemu64,-pni",
    };
    assert_kernel_on_cpu("Haswell", "avx2");
    for (size_t i = 0; i < COUNT_OF(CPUS_WITHOUT_AVX2_KERNEL); i++) {
        assert_kernel_on_cpu(CPUS_WITHOUT_AVX2_KERNEL[i], "scalar");
    }
}
#endif

int main(int argc, char **argv) {
    if (argc == 2) {
        use_default_kernel(argv[1]);
        return 0;
    }
    for (size_t kernel = 0; get_kernel_name(kernel) != nullptr; kernel++) {
        print_message("this processor runs the %s kernel\n", get_kernel_name(kernel));
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_kernels_write_the_same_file_after_single_or_batch_additions),
        cmocka_unit_test(all_kernels_return_the_same_results_in_batches_of_any_size),
        cmocka_unit_test(no_kernel_reads_outside_a_name),
        cmocka_unit_test(exact_sets_distinguish_names_with_equal_hashes),
        cmocka_unit_test(an_unknown_kernel_is_rejected),
#ifdef CAN_EMULATE_X86
        cmocka_unit_test(a_kernel_is_selected_only_if_the_cpu_has_all_its_features),
#endif
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
