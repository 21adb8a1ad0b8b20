/* supervisor.h: the parts of llm-agent-run, which starts one program, confines it, and ends all that it leaves.
 *
 * There are three processes. The supervisor stays outside, and adopts orphans. Its child, the keeper, sets up the
 * namespaces and is their first process. The keeper's child binds itself with Landlock and seccomp, and becomes the
 * program. */
#pragma once

#include <sys/types.h>

#include "agent/core/child-plan.h"

typedef struct Plan {
    const char *program, *directory, *home, *ledger;
    const char *const *arguments, *const *variables, *const *read_paths, *const *write_paths, *const *closed_paths;
    const char *const *temp_parents;
    bool confined, network, unix_sockets;
    Namespaces namespaces;
    int landlock_abi;
    int64_t memory_bytes, file_bytes, n_processes;
    const char *temp; /* as the supervisor sees it */
    bool isolated;    /* in namespaces */
} Plan;

/* The strings are those in `text`. The lists are new, and end with NULL. */
Plan plan_read(const GString *text);

typedef struct Started {
    int status_fd; /* gives the program's status, as an int */
    int broker_fd; /* or -1 */
} Started;

/* Fails with -EAGAIN if it is the namespaces that cannot be had. */
int start_program(const Plan *plan, Started *ret, Error *error);

/* In the keeper, which has just been given its namespaces. */
int namespaces_set_up(const Plan *plan, uid_t uid, gid_t gid, Error *error);
/* The temporary folder, as the program sees it. */
const char *namespaces_get_temp(const Plan *plan);

/* Whether the program can read this path, which has its links resolved. */
bool files_are_readable(const Plan *plan, const char *path);
int files_restrict(const Plan *plan, Error *error);
int calls_restrict(const Plan *plan, int *ret_broker_fd, Error *error);

/* The calls that no filter can judge, since it matters which file or process they mean. The table ends with {0}. */
typedef struct Brokered {
    const char *name;
    enum {
        BROKER_SIGNAL,
        BROKER_PROCESS,
        BROKER_MODE,
        BROKER_OWNER,
        BROKER_TIMES
    } kind;
    /* The places of arguments, or -1. The value is a process, or what is to be set. */
    int value, fd, path, flags;
} Brokered;
extern const Brokered brokered_calls[];
/* Answers one call. */
void broker_serve(const Plan *plan, int fd);

/* Where no mount protects GUARDED_PATHS, they are remembered before the program runs, and put back after it. */
typedef struct Guard Guard;
int guard_new(const Plan *plan, Guard **ret, Error *error);
void guard_free(Guard *guard);
/* Returns whether anything had changed, and says so on stderr. */
bool guard_restore(const Guard *guard);

/* Values that last as long as any supervisor uses them. It is locked from opening until the commit, and again from
 * ledger_lock() on. Free it even after a failure. */
typedef struct Ledger Ledger;
int ledger_open(const char *path, Ledger **ret, Error *error);
void ledger_free(Ledger *ledger);
/* A new reference, or NULL. */
GVariant *ledger_find(const Ledger *ledger, const char *key, const GVariantType *type);
int ledger_use(Ledger *ledger, const char *key, GVariant *value, Error *error);
int ledger_commit(Ledger *ledger, Error *error);
int ledger_lock(const Ledger *ledger);

typedef struct Process {
    pid_t pid, parent, group;
} Process;

/* Sets the parent and the group, from /proc/PID/stat. */
bool proc_read_stat(const char *text, Process *process);
/* In bytes, apart from files, from /proc/PID/status. */
int64_t proc_read_memory(const char *status);

bool tree_holds(pid_t pid);
/* The supervisor's descendants, as Process. */
GArray *tree_list(void);
/* The memory that they hold, apart from files. */
int64_t tree_measure(const GArray *processes);
/* `signal_fd` reports SIGCHLD. */
void tree_end(int signal_fd);
