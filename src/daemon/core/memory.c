#include "daemon/core/memory.h"

#include <glib.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"

int64_t memory_get_limit(void)
{
    int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), allowed = cgroup_get_memory("/");

    return MIN(installed, allowed);
}

int64_t memory_get_resident(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/statm", pid), *text = NULL;

    /* The second number. */
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return 0;
    return g_ascii_strtoll(text + strcspn(text, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}
