/* cgroup.h: the tightest limits of this process's cgroups and those above them, in either version. */
#pragma once

#include <stdint.h>

/* `root` holds /proc and /sys. Each gives a number above 0, which is INT64_MAX if there is no limit. */

/* In bytes. */
int64_t cgroup_get_memory(const char *root);
/* Whole cores, rounded down. */
int64_t cgroup_get_cores(const char *root);
