/* llm-agent-run: see supervisor.h, and child-plan.h for how llm-agent speaks to it. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/supervisor/git-config.h"
#include "agent/supervisor/supervisor.h"
#include "base/files.h"
#include "base/landlock.h"
#include "base/text.h"

#define WATCH_USEC 200000
#define MAX_GIT_CONFIG_BYTES (1 << 20)

/* The plan borrows from what is read here, which lasts until the end. */
static int receive_plan(Plan *ret, Error *error)
{
    GString *text = g_string_new(NULL);
    int r = fd_read_all(PLAN_FD, (size_t)64 << 20, "the plan", text, error);

    close(PLAN_FD);
    *ret = plan_read(text);
    return r;
}

static void read_git_identity(const char *home, const char *name, GString *identity)
{
    g_autofree char *path = g_build_filename(home, name, NULL), *text = NULL;

    if (text_read_file(path, MAX_GIT_CONFIG_BYTES, &text, NULL) == 0)
        git_config_find_identity(text, identity);
}

/* git commit needs a name. The rest of the person's settings may hold credentials. */
static void copy_git_identity(const Plan *plan)
{
    g_autofree char *path = g_build_filename(plan->temp, ".gitconfig", NULL);
    g_autoptr(GString) identity = g_string_new("[user]\n");

    read_git_identity(plan->home, ".config/git/config", identity);
    read_git_identity(plan->home, ".gitconfig", identity);
    g_file_set_contents_full(path, identity->str, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

static int make_temp(Plan *plan, Error *error)
{
    for (const char *const *parent = plan->temp_parents; !plan->temp && *parent; parent++)
        plan->temp = g_mkdtemp(g_build_filename(*parent, "llm-agent-XXXXXX", NULL));
    if (!plan->temp)
        return error_set(error, -EIO, "cannot make a temporary folder: %s", g_strerror(errno));
    if (plan->home && plan->write_paths[0])
        copy_git_identity(plan);
    return 0;
}

/* Some programs leave folders that they made read-only. */
static void unlock_folders(const char *path)
{
    struct stat status;

    if (lstat(path, &status) < 0 || !S_ISDIR(status.st_mode) || chmod(path, 0700) < 0)
        return;

    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *inner = g_build_filename(path, name, NULL);

        unlock_folders(inner);
    }
}

static int start_confined(Plan *plan, Guard **guard, Started *ret, Error *error)
{
    plan->isolated = plan->namespaces != NAMESPACES_OFF;
    int r = make_temp(plan, error) ?: guard_new(plan, guard, error) ?: start_program(plan, ret, error);
    if (r == -EAGAIN && plan->namespaces == NAMESPACES_AUTO) {
        plan->isolated = false;
        g_clear_pointer(guard, guard_free);
        r = guard_new(plan, guard, error) ?: start_program(plan, ret, error);
    }
    if (r == -EAGAIN)
        return error->code = -EOPNOTSUPP;
    /* What we do on the program's behalf, we do with its rights. */
    return r ?: drop_capabilities(error);
}

/* A remark on the program's stderr must not wait for a reader. */
static void stop_blocking(void)
{
    fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK);
}

/* The kernel's limits will not do: they count address space, of which many programs reserve terabytes, and they spare
 * root. */
static bool is_within_limits(const Plan *plan)
{
    g_autoptr(GArray) processes = tree_list();
    bool too_many = processes->len > plan->n_processes + 1;

    if (!too_many && tree_measure(processes) <= plan->memory_bytes)
        return true;
    stop_blocking();
    if (too_many)
        fprintf(stderr, "llm-agent: ended at the limit of %" PRId64 " processes\n", plan->n_processes);
    else
        fprintf(stderr, "llm-agent: ended at the limit of %" PRId64 " MB of memory\n", plan->memory_bytes >> 20);
    return false;
}

static bool is_told_to_stop(int signal_fd)
{
    struct signalfd_siginfo info;

    while (read(signal_fd, &info, sizeof info) > 0)
        if (info.ssi_signo != SIGCHLD)
            return true;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    return false;
}

/* Returns the program's status, or that of one that was killed if it is yet to be. */
static int supervise(const Plan *plan, const Started *started, int signal_fd)
{
    struct pollfd fds[] = {
        {started->status_fd, POLLIN}, {CONTROL_FD, POLLIN}, {signal_fd, POLLIN}, {started->broker_fd, POLLIN}};
    int64_t watched_usec = g_get_monotonic_time();
    int status;

    for (;;) {
        poll(fds, G_N_ELEMENTS(fds), plan->confined ? WATCH_USEC / 1000 : -1);
        if (fds[0].revents && read(started->status_fd, &status, sizeof status) == sizeof status)
            return status;
        if (fds[0].revents || fds[1].revents || (fds[2].revents && is_told_to_stop(signal_fd)))
            break;
        if (fds[3].revents & POLLIN)
            broker_serve(plan, started->broker_fd);
        else if (fds[3].revents)
            fds[3].fd = -1;
        if (plan->confined && g_get_monotonic_time() - watched_usec >= WATCH_USEC) {
            if (!is_within_limits(plan))
                break;
            watched_usec = g_get_monotonic_time();
        }
    }
    return W_EXITCODE(0, SIGKILL);
}

static int watch_signals(void)
{
    static const int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&signals, numbers[i]);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return fd;
}

int main(void)
{
    Started started = {-1, -1};
    Guard *guard = NULL;
    Plan plan = {0};
    Error error = {0};
    int status = 0;

    if (fcntl(CONTROL_FD, F_SETFD, FD_CLOEXEC) < 0 || receive_plan(&plan, &error) < 0 || !plan.program) {
        fputs(SUPERVISOR_PROGRAM " is a part of llm-agent, which starts it\n", stderr);
        _exit(2);
    }

    int signal_fd = watch_signals();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    error.code =
        plan.confined ? start_confined(&plan, &guard, &started, &error) : start_program(&plan, &started, &error);
    send(CONTROL_FD, &error, sizeof error, MSG_NOSIGNAL);
    /* So that llm-agent sees it when the program closes them. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);

    if (error.code == 0)
        status = supervise(&plan, &started, signal_fd);
    fd_close(&started.broker_fd);
    tree_end(signal_fd);
    stop_blocking();
    if (error.code == 0 && guard && guard_restore(guard) && status == 0)
        status = W_EXITCODE(1, 0);
    g_clear_pointer(&guard, guard_free);
    if (plan.temp) {
        unlock_folders(plan.temp);
        remove_tree(plan.temp);
    }
    send(CONTROL_FD, &status, sizeof status, MSG_NOSIGNAL);
    /* All that it holds lasts until now. */
    _exit(0);
}
