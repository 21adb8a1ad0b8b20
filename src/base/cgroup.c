#include "base/cgroup.h"

#include <glib.h>
#include <string.h>

/* What one group's own files say. */
typedef int64_t (*LimitFunc)(const char *dir);

static char *read_text(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

static int64_t read_memory(const char *dir)
{
    static const char *const names[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    int64_t lowest = INT64_MAX;

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *text = read_text(dir, names[i]);
        int64_t n_bytes = g_ascii_strtoll(text ?: "", NULL, 10);

        if (n_bytes > 0)
            lowest = MIN(lowest, n_bytes);
    }
    return lowest;
}

static int64_t read_cores(const char *dir)
{
    g_autofree char *max = read_text(dir, "cpu.max");
    g_autofree char *old_quota = read_text(dir, "cpu.cfs_quota_us");
    g_autofree char *old_period = read_text(dir, "cpu.cfs_period_us");
    char *rest;
    int64_t quota = g_ascii_strtoll(max ?: old_quota ?: "", &rest, 10);
    int64_t period = g_ascii_strtoll(old_period ?: rest, NULL, 10);

    return quota > 0 && period > 0 ? MAX(quota / period, 1) : INT64_MAX;
}

static int64_t find_lowest_along(const char *mount, char *group, LimitFunc read_limit)
{
    int64_t lowest = read_limit(mount);

    for (char *slash; (slash = strrchr(group, '/')); *slash = '\0') {
        g_autofree char *dir = g_build_filename(mount, group, NULL);
        int64_t limit = read_limit(dir);

        lowest = MIN(lowest, limit);
    }
    return lowest;
}

static int64_t find_lowest(const char *root, LimitFunc read_limit)
{
    g_autofree char *text = read_text(root, "proc/self/cgroup");
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
    int64_t lowest = INT64_MAX;

    for (char **line = lines; *line; line++) {
        /* "ID:CONTROLLERS:PATH". The unified hierarchy names no controller; each old one is mounted under its names. */
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

        if (g_strv_length(fields) == 3) {
            g_autofree char *mount = g_build_filename(root, "sys/fs/cgroup", fields[1], NULL);
            int64_t limit = find_lowest_along(mount, fields[2], read_limit);

            lowest = MIN(lowest, limit);
        }
    }
    return lowest;
}

int64_t cgroup_get_memory(const char *root)
{
    return find_lowest(root, read_memory);
}

int64_t cgroup_get_cores(const char *root)
{
    return find_lowest(root, read_cores);
}
