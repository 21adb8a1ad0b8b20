/* The supervisor's descendants. It adopts orphans, so none can leave the tree. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/supervisor/supervisor.h"
#include "base/files.h"

#define GRACE_MSEC 500
/* A process that has become another user's, or is stuck in the kernel, is given up. */
#define MAX_ROUNDS 200
#define MAX_DEPTH 65536

static bool read_process(pid_t pid, Process *ret)
{
    char text[256];

    snprintf(text, sizeof text, "/proc/%d/stat", pid);

    auto_close int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t n = read(fd, text, sizeof text - 1);
    text[MAX(n, 0)] = '\0';
    ret->pid = pid;
    return proc_read_stat(text, ret);
}

bool tree_holds(pid_t pid)
{
    Process process = {.parent = pid};

    for (int depth = 0; depth < MAX_DEPTH && read_process(process.parent, &process); depth++)
        if (process.parent == getpid())
            return true;
    return false;
}

GArray *tree_list(void)
{
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(Process));
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    GArray *ours = g_array_new(false, false, sizeof(Process));
    Process process;

    for (const char *name; proc && (name = g_dir_read_name(proc));)
        if (g_ascii_isdigit(name[0]) && read_process((pid_t)strtol(name, NULL, 10), &process))
            g_array_append_val(all, process);

    g_hash_table_add(known, GINT_TO_POINTER(getpid()));
    for (size_t n_before = SIZE_MAX; n_before != ours->len;) {
        n_before = ours->len;
        for (size_t i = 0; i < all->len; i++) {
            process = g_array_index(all, Process, i);
            if (g_hash_table_contains(known, GINT_TO_POINTER(process.parent)) &&
                g_hash_table_add(known, GINT_TO_POINTER(process.pid)))
                g_array_append_val(ours, process);
        }
    }
    return ours;
}

/* Each thread shows all of the process's memory, but for one that has ended. The first may end before the others. */
static int64_t measure_process(pid_t pid)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(folder, 0, NULL);
    int64_t n_bytes = 0;

    for (const char *name; n_bytes == 0 && threads && (name = g_dir_read_name(threads));) {
        g_autofree char *path = g_build_filename(folder, name, "status", NULL), *status = NULL;

        /* All of it, since the user's groups come first, however many they are. */
        if (g_file_get_contents(path, &status, NULL, NULL))
            n_bytes = proc_read_memory(status);
    }
    return n_bytes;
}

int64_t tree_measure(const GArray *processes)
{
    int64_t n_bytes = 0;

    for (size_t i = 0; i < processes->len; i++)
        n_bytes += measure_process(g_array_index(processes, Process, i).pid);
    return n_bytes;
}

static void signal_all(int number)
{
    g_autoptr(GArray) processes = tree_list();

    for (size_t i = 0; i < processes->len; i++) {
        const Process *process = &g_array_index(processes, Process, i);

        /* A signal to its group also reaches what it has started since the list was made. */
        if (number == SIGKILL && process->group != getpgrp() && process->group > 1)
            kill(-process->group, number);
        kill(process->pid, number);
    }
}

static bool is_gone_within(int signal_fd, int timeout_msec)
{
    int64_t end_usec = g_get_monotonic_time() + timeout_msec * 1000;
    struct signalfd_siginfo info;

    for (;;) {
        pid_t pid = waitpid(-1, NULL, WNOHANG);
        int64_t left_usec = end_usec - g_get_monotonic_time();

        if (pid < 0 || (pid == 0 && left_usec <= 0))
            return pid < 0;
        if (pid == 0 && poll(&(struct pollfd){signal_fd, POLLIN}, 1, (int)(left_usec / 1000) + 1) > 0 &&
            read(signal_fd, &info, sizeof info) < 0)
            return false;
    }
}

void tree_end(int signal_fd)
{
    /* Mostly the keeper alone is left, and on its way out. */
    if (is_gone_within(signal_fd, 5))
        return;
    signal_all(SIGTERM);
    for (int i = 0; i < MAX_ROUNDS && !is_gone_within(signal_fd, i == 0 ? GRACE_MSEC : 20); i++)
        signal_all(SIGKILL);
}
