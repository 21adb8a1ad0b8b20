/* What the kernel writes in /proc/PID. A process chooses its own name, which stands in both files. */
#include <stdlib.h>
#include <string.h>

#include "agent/supervisor/supervisor.h"

/* "PID (NAME) STATE PARENT GROUP", where the name may hold anything. */
bool proc_read_stat(const char *text, Process *process)
{
    char *field = strrchr(text, ')');

    if (!field || strlen(field) < strlen(") S 0 0"))
        return false;
    process->parent = (pid_t)strtol(field + strlen(") S"), &field, 10);
    process->group = (pid_t)strtol(field, NULL, 10);
    return true;
}

/* Here the kernel escapes a line feed in the name, so no name can start a line. */
int64_t proc_read_memory(const char *status)
{
    static const char *const labels[] = {"\nRssAnon:", "\nRssShmem:", "\nVmSwap:"};
    int64_t n_bytes = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++) {
        const char *line = strstr(status, labels[i]);
        int64_t kilobytes = line ? strtoll(line + strlen(labels[i]), NULL, 10) : 0;

        n_bytes += CLAMP(kilobytes, 0, UINT32_MAX) * 1024;
    }
    return n_bytes;
}
