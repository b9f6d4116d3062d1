/* The memory and the processors that this process may use. */
#ifndef BASE_MACHINE_H
#define BASE_MACHINE_H

#include <stddef.h>

/* The CPUs in the affinity mask, or the cgroup's CPU quota if that is lower. At least 1. */
size_t machine_get_core_count(void);

/* The minimum of physical memory, the control group's limit and the process's own limits. */
size_t machine_get_memory_limit(void);

/* Each is the minimum over the v1 and v2 cgroups and their ancestors, or else SIZE_MAX. */
typedef struct {
    size_t memory_bytes; /* the hard limit, or memory.high if that is lower */
    size_t core_count;   /* the CPU quota divided by its period, rounded up */
} cgroup_limits;

/* `root_directory` is prepended to every path, and is "" for the real /proc and /sys. A file that
 * cannot be read sets no limit. */
cgroup_limits cgroup_read_limits(const char *root_directory);

#endif
