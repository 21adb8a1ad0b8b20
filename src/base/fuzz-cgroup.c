/* The first two lines are what the files of the group /a hold, and the rest is /proc/self/cgroup. A limit is above 0.
 * If a group of any name below one with known limits is added, the tighter ones count. */
#include "base/cgroup.h"
#include "fuzz.h"

#define KNOWN_BYTES 5000
#define KNOWN_CORES 3

static void write_text(const char *name, const char *text)
{
    g_free(fuzz_write_file(name, text, strlen(text)));
}

static void write_known_groups(void)
{
    static bool done;

    if (done)
        return;
    write_text("sys/fs/cgroup/known/memory.high", "5000\n");
    write_text("sys/fs/cgroup/known/memory.max", "max\n");
    write_text("sys/fs/cgroup/known/cpu.max", "350000 100000\n");
    write_text("sys/fs/cgroup/cpu,memory/known/memory.limit_in_bytes", "5000\n");
    write_text("sys/fs/cgroup/cpu,memory/known/cpu.cfs_quota_us", "350000\n");
    write_text("sys/fs/cgroup/cpu,memory/known/cpu.cfs_period_us", "100000\n");
    done = true;
}

FUZZ_TARGET(input)
{
    g_autofree char *memory = fuzz_take_line(input), *cpu = fuzz_take_line(input), *groups = fuzz_take_rest(input);
    const char *hierarchy = fuzz_choose(input, 2) ? "0:" : "4:cpu,memory";
    g_autofree char *more = g_strdup_printf("%s\n%s:/known/%s\n", groups, hierarchy, memory);

    /* That could lead out of the folder. */
    if (strstr(more, ".."))
        return;
    write_known_groups();
    write_text("sys/fs/cgroup/a/memory.max", memory);
    write_text("sys/fs/cgroup/a/cpu.max", cpu);
    write_text("proc/self/cgroup", groups);
    int64_t n_bytes = cgroup_get_memory(fuzz_folder()), n_cores = cgroup_get_cores(fuzz_folder());
    g_assert_true(n_bytes > 0 && n_cores > 0);

    write_text("proc/self/cgroup", more);
    g_assert_cmpint(cgroup_get_memory(fuzz_folder()), ==, MIN(n_bytes, KNOWN_BYTES));
    g_assert_cmpint(cgroup_get_cores(fuzz_folder()), ==, MIN(n_cores, KNOWN_CORES));
}
