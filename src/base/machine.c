/* /proc/self/cgroup gives the process's path in each hierarchy, and /proc/self/mountinfo says which
 * subtree of a hierarchy each mount shows. Both paths are relative to the root of the cgroup
 * namespace, and begin with "/.." outside it. See cgroups(7) and cgroup_namespaces(7).
 *
 *     cgroup      0::/pod/app/worker
 *     mountinfo   36 27 0:32 /pod /sys/fs/cgroup rw - cgroup2 cgroup2 rw
 *     read        /sys/fs/cgroup/app/worker, /sys/fs/cgroup/app and /sys/fs/cgroup */
#include "base/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/compiler.h"

typedef struct {
    const char *controller; /* "" for v2, which /proc/self/cgroup lists with no controller */
    /* Lowers `limits` to those of one cgroup. `is_leaf` is false for the ancestors that follow. */
    void (*apply_limits)(const char *directory, bool is_leaf, cgroup_limits *limits);
} cgroup_hierarchy;

/* The strings point into a line of mountinfo. */
typedef struct {
    const char *root, *mount_point, *type, *options;
} mount_entry;

static FILE *open_file(const char *directory, const char *name) {
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s/%s", directory, name);
    return (size_t)length < sizeof path ? fopen(path, "re") : nullptr;
}

/* Parses field `field_index` after `key`, on the first line that begins with `key`. Returns
 * SIZE_MAX unless it is a positive number: "max" in v2 and -1 in v1 mean no limit. */
static size_t read_limit(const char *directory, const char *name, const char *key,
                         size_t field_index) {
    FILE *const file = open_file(directory, name);
    if (file == nullptr) {
        return SIZE_MAX;
    }
    char line[128];
    bool found = false;
    while (!found && fgets(line, sizeof line, file) != nullptr) {
        found = strncmp(line, key, strlen(key)) == 0;
    }
    fclose(file);
    char *fields = found ? line + strlen(key) : nullptr;
    for (size_t i = 0; i < field_index; i++) {
        strsep(&fields, " ");
    }
    const long long value = fields == nullptr ? 0 : strtoll(fields, nullptr, 10);
    return value > 0 ? (size_t)value : SIZE_MAX;
}

static void apply_memory_limit(size_t memory_bytes, cgroup_limits *limits) {
    limits->memory_bytes = size_min(limits->memory_bytes, memory_bytes);
}

static void apply_cpu_quota(size_t quota_us, size_t period_us, cgroup_limits *limits) {
    if (quota_us != SIZE_MAX && period_us != SIZE_MAX) {
        limits->core_count = size_min(limits->core_count, divide_up(quota_us, period_us));
    }
}

static void apply_v2_limits(const char *directory, [[maybe_unused]] bool is_leaf,
                            cgroup_limits *limits) {
    apply_memory_limit(read_limit(directory, "memory.max", "", 0), limits);
    apply_memory_limit(read_limit(directory, "memory.high", "", 0), limits);
    apply_cpu_quota(read_limit(directory, "cpu.max", "", 0),
                    read_limit(directory, "cpu.max", "", 1), limits);
}

/* memory.stat also covers the ancestors above the mount's root. memory.soft_limit_in_bytes is not
 * a limit: it only orders reclaim when the whole machine is short of memory. */
static void apply_v1_memory_limits(const char *directory, bool is_leaf, cgroup_limits *limits) {
    apply_memory_limit(read_limit(directory, "memory.limit_in_bytes", "", 0), limits);
    if (is_leaf) {
        apply_memory_limit(read_limit(directory, "memory.stat", "hierarchical_memory_limit ", 0),
                           limits);
    }
}

static void apply_v1_cpu_limits(const char *directory, [[maybe_unused]] bool is_leaf,
                                cgroup_limits *limits) {
    apply_cpu_quota(read_limit(directory, "cpu.cfs_quota_us", "", 0),
                    read_limit(directory, "cpu.cfs_period_us", "", 0), limits);
}

static const cgroup_hierarchy HIERARCHIES[] = {
    {"", apply_v2_limits},
    {"memory", apply_v1_memory_limits},
    {"cpu", apply_v1_cpu_limits},
};

/* `list` is separated by commas. An empty list contains "". */
static bool list_contains(const char *list, const char *item) {
    for (;; list++) {
        const size_t length = strcspn(list, ",");
        if (length == strlen(item) && strncmp(list, item, length) == 0) {
            return true;
        }
        list += length;
        if (*list == '\0') {
            return false;
        }
    }
}

/* Returns the rest of `path`, or nullptr unless it is `prefix` or lies below it. */
static const char *strip_path_prefix(const char *path, const char *prefix) {
    const size_t length = strcmp(prefix, "/") == 0 ? 0 : strlen(prefix);
    if (strncmp(path, prefix, length) != 0 || (path[length] != '/' && path[length] != '\0')) {
        return nullptr;
    }
    return strcmp(path, "/") == 0 ? "" : path + length;
}

/* Returns the path from a mount's root to the process's cgroup, or nullptr if the mount shows
 * neither that cgroup nor an ancestor. */
static const char *find_path_in_mount(const char *cgroup_path, const char *mount_root) {
    const char *const path = strip_path_prefix(cgroup_path, mount_root);
    if (path != nullptr) {
        return strip_path_prefix(path, "/..") == nullptr ? path : nullptr;
    }
    /* A root such as "/../.." is an ancestor, but the namespace hides the names below it. */
    while (mount_root != nullptr && *mount_root != '\0') {
        mount_root = strip_path_prefix(mount_root, "/..");
    }
    return mount_root;
}

/* Decodes mountinfo's octal escapes, such as \040 for a space, in place. */
static const char *unescape_path(char *path) {
    char *output = path;
    for (const char *input = path; *input != '\0'; input++) {
        if (*input == '\\' && strspn(input + 1, "01234567") >= 3) {
            *output++ = (char)strtol((char[]){input[1], input[2], input[3], '\0'}, nullptr, 8);
            input += 3;
        } else {
            *output++ = *input;
        }
    }
    *output = '\0';
    return path;
}

/* ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS [TAG...] - TYPE SOURCE SUPERBLOCK_OPTIONS */
static bool parse_mount(char *line, mount_entry *mount) {
    char *tail = strstr(line, " - ");
    if (tail == nullptr) {
        return false;
    }
    tail += strlen(" - ");
    mount->type = strsep(&tail, " ");
    strsep(&tail, " ");
    mount->options = strsep(&tail, " \n");

    char *fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        fields[i] = strsep(&line, " ");
    }
    if (mount->options == nullptr || fields[4] == nullptr) {
        return false;
    }
    mount->root = unescape_path(fields[3]);
    mount->mount_point = unescape_path(fields[4]);
    return true;
}

static bool is_mount_of(const mount_entry *mount, const cgroup_hierarchy *hierarchy) {
    return hierarchy->controller[0] == '\0'
               ? strcmp(mount->type, "cgroup2") == 0
               : strcmp(mount->type, "cgroup") == 0 &&
                     list_contains(mount->options, hierarchy->controller);
}

/* Visits the process's cgroup, and then each ancestor up to the mount point. */
static void apply_mount_limits(const char *root_directory, const mount_entry *mount,
                               const cgroup_hierarchy *hierarchy, const char *cgroup_path,
                               cgroup_limits *limits) {
    const char *const path = find_path_in_mount(cgroup_path, mount->root);
    char directory[PATH_MAX];
    if (path == nullptr || (size_t)snprintf(directory, sizeof directory, "%s%s%s", root_directory,
                                            mount->mount_point, path) >= sizeof directory) {
        return;
    }
    char *const below_mount_point = directory + strlen(directory) - strlen(path);
    hierarchy->apply_limits(directory, true, limits);
    for (char *slash = nullptr; (slash = strrchr(below_mount_point, '/')) != nullptr;) {
        *slash = '\0';
        hierarchy->apply_limits(directory, false, limits);
    }
}

/* Each line is ID:CONTROLLERS:PATH. Leaves the path of a hierarchy that is not listed unchanged. */
static void read_cgroup_paths(const char *root_directory, char paths[][PATH_MAX]) {
    FILE *const file = open_file(root_directory, "proc/self/cgroup");
    if (file == nullptr) {
        return;
    }
    char *line = nullptr;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        char *fields = line;
        strsep(&fields, ":");
        const char *const controllers = strsep(&fields, ":");
        const char *const path = strsep(&fields, "\n");
        for (size_t i = 0; path != nullptr && i < COUNT_OF(HIERARCHIES); i++) {
            if (list_contains(controllers, HIERARCHIES[i].controller)) {
                snprintf(paths[i], PATH_MAX, "%s", path);
            }
        }
    }
    free(line);
    fclose(file);
}

cgroup_limits cgroup_read_limits(const char *root_directory) {
    cgroup_limits limits = {.memory_bytes = SIZE_MAX, .core_count = SIZE_MAX};
    char paths[COUNT_OF(HIERARCHIES)][PATH_MAX] = {};
    read_cgroup_paths(root_directory, paths);

    FILE *const file = open_file(root_directory, "proc/self/mountinfo");
    if (file == nullptr) {
        return limits;
    }
    char *line = nullptr;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        mount_entry mount;
        if (!parse_mount(line, &mount)) {
            continue;
        }
        for (size_t i = 0; i < COUNT_OF(HIERARCHIES); i++) {
            if (paths[i][0] != '\0' && is_mount_of(&mount, &HIERARCHIES[i])) {
                apply_mount_limits(root_directory, &mount, &HIERARCHIES[i], paths[i], &limits);
            }
        }
    }
    free(line);
    fclose(file);
    return limits;
}

/* Reading the limits opens a dozen files, and they can change while the process runs, so they are
 * cached for a second. Threads that find the cache expired each refresh it, which needs no lock. */
static cgroup_limits get_cgroup_limits(void) {
    static atomic_size_t memory_bytes;
    static atomic_size_t core_count;
    static _Atomic int64_t expires_ns;
    const int64_t now_ns = clock_get_ns();
    if (now_ns >= expires_ns) {
        const cgroup_limits limits = cgroup_read_limits("");
        memory_bytes = limits.memory_bytes;
        core_count = limits.core_count;
        expires_ns = now_ns + NS_PER_SECOND;
    }
    return (cgroup_limits){.memory_bytes = memory_bytes, .core_count = core_count};
}

size_t machine_get_core_count(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return 1;
    }
    return size_min((size_t)CPU_COUNT(&allowed), get_cgroup_limits().core_count);
}

static size_t get_process_limit(int resource) {
    struct rlimit limit;
    return getrlimit((unsigned)resource, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

size_t machine_get_memory_limit(void) {
    const size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    return size_min(size_min(physical, get_cgroup_limits().memory_bytes),
                    size_min(get_process_limit(RLIMIT_AS), get_process_limit(RLIMIT_DATA)));
}
