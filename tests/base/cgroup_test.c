#include "base/machine.h"

#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "base/compiler.h"
#include "support/testing.h"

#define V2_MOUNT(root)                                                                             \
    "30 24 0:26 " root " /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNT(root, controllers)                                                                \
    "35 25 0:31 " root " /sys/fs/cgroup/" controllers " rw - cgroup cgroup rw," controllers "\n"

/* What v1 reports for a cgroup without a memory limit. */
static const char V1_UNLIMITED[] = "9223372036854771712\n";

/* Writes a file of the fake root directory, and creates its parents. */
static void write_file(const char *name, const char *content) {
    scratch_path path = scratch(name);
    char *slash = path.text + strlen(path.text) - strlen(name);
    for (; (slash = strchr(slash, '/')) != nullptr; *slash++ = '/') {
        *slash = '\0';
        mkdir(path.text, 0700);
    }
    write_whole_file(path.text, content, strlen(content));
}

static void create_root(const char *cgroups, const char *mounts) {
    scratch_clear();
    write_file("proc/self/cgroup", cgroups);
    write_file("proc/self/mountinfo", mounts);
}

static void assert_limits(size_t expected_memory_bytes, size_t expected_core_count) {
    const cgroup_limits limits = cgroup_read_limits(scratch(".").text);
    assert_int_equal(limits.memory_bytes, expected_memory_bytes);
    assert_int_equal(limits.core_count, expected_core_count);
}

static void missing_or_malformed_files_set_no_limit([[maybe_unused]] void **state) {
    assert_limits(SIZE_MAX, SIZE_MAX);
    create_root("\ntext\n0:\n0::/\n", "\n - \n1 2 - cgroup2\n - cgroup2 none rw\n" V2_MOUNT("/"));
    write_file("sys/fs/cgroup/memory.max", "");
    write_file("sys/fs/cgroup/memory.high", "text\n");
    write_file("sys/fs/cgroup/cpu.max", "100000\n");
    assert_limits(SIZE_MAX, SIZE_MAX);
    write_file("sys/fs/cgroup/cpu.max", "100000 0\n");
    assert_limits(SIZE_MAX, SIZE_MAX);
}

static void v2_takes_the_lower_of_memory_max_and_memory_high([[maybe_unused]] void **state) {
    create_root("0::/\n", V2_MOUNT("/"));
    write_file("sys/fs/cgroup/memory.max", "max\n");
    write_file("sys/fs/cgroup/memory.high", "max\n");
    write_file("sys/fs/cgroup/cpu.max", "max 100000\n");
    assert_limits(SIZE_MAX, SIZE_MAX);
    write_file("sys/fs/cgroup/memory.high", "8589934592\n");
    assert_limits(8589934592, SIZE_MAX);
    write_file("sys/fs/cgroup/memory.max", "4096\n");
    assert_limits(4096, SIZE_MAX);
}

static void the_cpu_quota_is_rounded_up_to_whole_cores([[maybe_unused]] void **state) {
    create_root("0::/\n", V2_MOUNT("/"));
    write_file("sys/fs/cgroup/cpu.max", "1000 100000\n");
    assert_limits(SIZE_MAX, 1);
    write_file("sys/fs/cgroup/cpu.max", "200000 100000\n");
    assert_limits(SIZE_MAX, 2);
    write_file("sys/fs/cgroup/cpu.max", "125000 50000\n");
    assert_limits(SIZE_MAX, 3);
}

static void v2_applies_every_ancestor_and_no_other_cgroup([[maybe_unused]] void **state) {
    create_root("0::/a/b/c:d\n", V2_MOUNT("/"));
    write_file("sys/fs/cgroup/a/sibling/memory.max", "1\n");
    write_file("sys/fs/cgroup/a/b/c:d/child/memory.max", "1\n");
    write_file("sys/fs/memory.max", "1\n");
    write_file("sys/fs/cgroup/a/b/c:d/memory.max", "9000\n");
    write_file("sys/fs/cgroup/a/b/c:d/cpu.max", "800000 100000\n");
    assert_limits(9000, 8);
    write_file("sys/fs/cgroup/a/b/cpu.max", "400000 100000\n");
    write_file("sys/fs/cgroup/a/memory.high", "7000\n");
    write_file("sys/fs/cgroup/a/cpu.max", "600000 100000\n");
    assert_limits(7000, 4);
}

static void v1_follows_each_controller_in_its_own_hierarchy([[maybe_unused]] void **state) {
    create_root("5:memory:/a/b\n4:cpuacct,cpu:/c/d\n3:cpuset:/other\n1:name=systemd:/other\n0::/\n",
                V1_MOUNT("/", "cpuset") V1_MOUNT("/", "memory") V1_MOUNT("/", "cpu,cpuacct"));
    write_file("sys/fs/cgroup/cpuset/c/cpu.cfs_quota_us", "100000\n");
    write_file("sys/fs/cgroup/cpuset/c/cpu.cfs_period_us", "100000\n");
    write_file("sys/fs/cgroup/memory/memory.limit_in_bytes", V1_UNLIMITED);
    write_file("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "5000\n");
    write_file("sys/fs/cgroup/memory/a/b/memory.limit_in_bytes", V1_UNLIMITED);
    write_file("sys/fs/cgroup/cpu,cpuacct/c/d/cpu.cfs_quota_us", "-1\n");
    write_file("sys/fs/cgroup/cpu,cpuacct/c/d/cpu.cfs_period_us", "100000\n");
    assert_limits(5000, SIZE_MAX);
    write_file("sys/fs/cgroup/cpu,cpuacct/c/cpu.cfs_quota_us", "150000\n");
    write_file("sys/fs/cgroup/cpu,cpuacct/c/cpu.cfs_period_us", "50000\n");
    assert_limits(5000, 3);
}

static void v1_applies_a_memory_limit_above_the_mount_root([[maybe_unused]] void **state) {
    create_root("5:memory:/pod/app\n", V1_MOUNT("/pod/app", "memory"));
    write_file("sys/fs/cgroup/memory/memory.limit_in_bytes", V1_UNLIMITED);
    write_file("sys/fs/cgroup/memory/memory.stat",
               "cache 1\nhierarchical_memory_limit 6000\nhierarchical_memsw_limit 7000\n");
    assert_limits(6000, SIZE_MAX);
}

static void v1_and_v2_controllers_combine([[maybe_unused]] void **state) {
    create_root("5:memory:/a\n0::/b\n",
                V1_MOUNT("/", "memory") "9 2 0:9 / /unified rw - cgroup2 none rw\n");
    write_file("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "5000\n");
    write_file("unified/b/cpu.max", "200000 100000\n");
    assert_limits(5000, 2);
}

static void the_mount_root_is_stripped_from_the_cgroup_path([[maybe_unused]] void **state) {
    create_root("0::/pod/app\n", V2_MOUNT("/pod"));
    write_file("sys/fs/cgroup/pod/app/memory.max", "1\n");
    write_file("sys/fs/cgroup/app/memory.max", "3000\n");
    write_file("sys/fs/cgroup/cpu.max", "200000 100000\n");
    assert_limits(3000, 2);
}

static void a_mount_of_another_subtree_is_ignored([[maybe_unused]] void **state) {
    static const char *const CASES[][2] = {
        {"0::/pod2/app\n", V2_MOUNT("/pod")},
        {"0::/\n", V2_MOUNT("/pod")},
        {"0::/../sibling\n", V2_MOUNT("/")},
        {"0::/\n", V2_MOUNT("/../sibling")},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        create_root(CASES[i][0], CASES[i][1]);
        write_file("sys/fs/cgroup/memory.max", "1\n");
        assert_limits(SIZE_MAX, SIZE_MAX);
    }
}

static void a_mount_from_outside_the_namespace_shows_an_ancestor([[maybe_unused]] void **state) {
    create_root("0::/app\n", V2_MOUNT("/../.."));
    write_file("sys/fs/cgroup/app/memory.max", "1\n");
    write_file("sys/fs/cgroup/memory.max", "3000\n");
    assert_limits(3000, SIZE_MAX);
    write_file("proc/self/cgroup", "0::/../../app\n");
    assert_limits(1, SIZE_MAX);
}

static void escapes_in_mountinfo_are_decoded([[maybe_unused]] void **state) {
    create_root("0::/a\\x2db.slice/app\n",
                "9 2 0:9 /a\\134x2db.slice /control\\040groups rw - cgroup2 none rw\n");
    write_file("control groups/app/memory.max", "3000\n");
    assert_limits(3000, SIZE_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_or_malformed_files_set_no_limit),
        cmocka_unit_test(v2_takes_the_lower_of_memory_max_and_memory_high),
        cmocka_unit_test(the_cpu_quota_is_rounded_up_to_whole_cores),
        cmocka_unit_test(v2_applies_every_ancestor_and_no_other_cgroup),
        cmocka_unit_test(v1_follows_each_controller_in_its_own_hierarchy),
        cmocka_unit_test(v1_applies_a_memory_limit_above_the_mount_root),
        cmocka_unit_test(v1_and_v2_controllers_combine),
        cmocka_unit_test(the_mount_root_is_stripped_from_the_cgroup_path),
        cmocka_unit_test(a_mount_of_another_subtree_is_ignored),
        cmocka_unit_test(a_mount_from_outside_the_namespace_shows_an_ancestor),
        cmocka_unit_test(escapes_in_mountinfo_are_decoded),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
