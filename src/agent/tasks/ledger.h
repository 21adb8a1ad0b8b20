/* ledger.h: where tasks are kept. A ledger knows no rules: task.c and worker.c make each change, and a ledger stores it
 * only if nobody else has changed the task since it was read. Any thread may call these. */
#pragma once

#include "agent/tasks/task.h"
#include "agent/tasks/words.h"

#define LEDGER_VERSION 1
/* The queue of the tasks that any machine may run. Each machine has one of its own too. */
#define SHARED_QUEUE "shared"

typedef enum TaskState {
    STATE_QUEUED,
    STATE_RUNNING,
    STATE_WAITING,
    STATE_SUCCEEDED, /* from here on, it has ended */
    STATE_FAILED,
    STATE_TIMED_OUT,
    STATE_CANCELLED,
    STATE_LOST,
} TaskState;

/* Ends with NULL. */
extern const char *const task_state_names[];
TaskState task_get_state(const json_t *task);

/* A text on its way to the machine that serves a channel. */
typedef struct Letter {
    const char *key;
    const char *body; /* JSON, with "key", "address", "text" and "time" */
} Letter;

/* One atomic change of a task. */
typedef struct Change {
    const char *id, *queue;
    const char *old_revision; /* "" if there must be no such task yet */
    const char *revision, *body;
    TaskState state;
    const char *claim; /* of the worker that runs it, or "" */
    bool cancelling, dead_letter;
    bool drops_log;    /* before `event` is added */
    const char *event; /* JSON for its log, or NULL */
    Letter letter;     /* or zeroes */
} Change;

/* What one can be woken by. */
#define TOPIC_WORK "work"       /* a task was queued, or is to be stopped */
#define TOPIC_LOG "log"         /* a task's log has grown */
#define TOPIC_LETTERS "letters" /* there is a new letter */

#define CLAIM_CANCELLING 1

/* A task is read as its body, with "stalled" added if it is running and its claim has run out. */
typedef struct Ledger {
    /* Fails with -ESTALE if the task's revision is not the old one. */
    int (*put)(const Change *change, Error *error);
    /* Each of these adds tasks to `found`. `offer` adds at most one, which is queued or stalled, and for this machine.
     */
    int (*get)(const char *id, json_t *found, Error *error);
    int (*offer)(json_t *found, Error *error);
    /* The newest first. `shelf` is a state's name, "dead" or "all". */
    int (*list)(const char *shelf, int64_t limit, json_t *found, Error *error);
    /* Returns 0 or CLAIM_CANCELLING. Fails with -ESTALE if the claim is no longer the task's. */
    int (*renew)(const char *id, const char *claim, Error *error);
    /* Removes the tasks that ended more than so long ago. */
    int (*prune)(int64_t age_sec, Error *error);
    /* Removes one task, if it has ended. */
    int (*discard)(const char *id, Error *error);
    /* Optional: leaves no bytes of what was removed or replaced. */
    int (*purge)(Error *error);

    int (*add_event)(const char *id, const char *event, Error *error);
    int (*read_events)(const char *id, int64_t n_skipped, int64_t limit, json_t *found, Error *error);

    int (*add_letter)(const Letter *letter, Error *error);
    int (*list_letters)(json_t *found, Error *error);
    /* Fails with -ESTALE if another machine has taken it. Optional. */
    int (*take_letter)(const char *key, Error *error);
    int (*remove_letter)(const char *key, Error *error);

    /* A descriptor that becomes readable with news. What it gives means nothing, but for its end. */
    int (*listen)(const char *topic, Error *error);
    /* Optional: a descriptor that must stay open for has_listeners() to know. */
    int (*show_presence)(const char *topic);
    bool (*has_listeners)(const char *topic);
} Ledger;

extern const Ledger sqlite_ledger, redis_ledger;

/* The one that the settings choose. */
const Ledger *ledger(void);

/* The rest of this part is for the ledgers. */
typedef struct Findings {
    enum {
        FINDING_TASKS,
        FINDING_EVENTS,
        FINDING_LETTERS
    } kind;
    json_t *list;
    bool one_is_enough;
} Findings;

/* Any may be NULL. Only a task has more than a body. */
typedef struct Stored {
    const char *body, *id, *revision;
    bool stalled;
} Stored;

/* Parses what was stored. Fails with -EIO if it is damaged or has a newer format, so that no reader need check. */
int ledger_add_found(const Findings *found, const Stored *stored, Error *error);

/* Wakes a thread when the ledger has news. Make it first and then look, so that nothing is missed. */
typedef struct Bell Bell;

Bell *bell_new(const char *topic);
void bell_free(Bell *bell);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bell, bell_free)
/* It may return early. `other_fd` ends the wait too, unless it is -1. Fails as cancel_check() does. */
int bell_wait(Bell *bell, int other_fd, int64_t timeout_usec, const Cancel *cancel, Error *error);
