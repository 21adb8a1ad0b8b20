#include "engine/cores.h"

#include <glib.h>
#include <sched.h>

#include "base/cgroup.h"

static char *read_text(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

/* Two hardware threads of one core share its vector units, so the second adds nothing. */
static int count_physical(void)
{
    g_autoptr(GHashTable) cores = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return (int)g_get_num_processors();

    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;

        g_autofree char *dir = g_strdup_printf("/sys/devices/system/cpu/cpu%d/topology", cpu);
        g_hash_table_add(cores, read_text(dir, "thread_siblings_list") ?: g_strdup(dir));
    }
    return (int)g_hash_table_size(cores);
}

/* Whole cores only: threads that wait for each other stall badly once one of them is throttled. */
int cores_count(void)
{
    int64_t n_physical = count_physical(), n_allowed = cgroup_get_cores("/");

    return (int)MIN(n_physical, n_allowed);
}
