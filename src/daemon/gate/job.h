/* job.h: a request on its way through the gate, as the stages see it.
 *
 * The request enters the stages one after another, and its events come back through them in the opposite order. Each
 * stage that was entered is left exactly once, when the last event passes it. A refusal is such an event too, so what a
 * stage holds is released in one place whatever the outcome. */
#pragma once

#include "daemon/gate/gate.h"
#include "daemon/gate/policy/rules.h"

typedef struct Errand Errand;
typedef struct Tab Tab;
typedef struct Watermark Watermark;
typedef struct Trail Trail;

/* One job's visit to one stage. */
typedef struct Step {
    Job *job;
    void *state; /* the stage's own; NULL on entry */
} Step;

/* From `enter`: the stage will call step_continue(), or else answer by itself with step_emit() or step_fail(). */
#define STAGE_PENDING 1

/* Each is optional. Of these, only `event` may call a step_ function from inside itself. */
typedef struct Stage {
    /* Returns 0 to go on, an error to refuse, or STAGE_PENDING. */
    int (*enter)(Step *step, Error *error);
    /* An event from a later stage, to be passed on with step_emit(), now or later, changed or not. Only the last one
     * must be. */
    void (*event)(Step *step, const Event *event);
    /* These two reach a stage only while it is pending. `stop` comes at most once: nobody wants the answer any more. */
    void (*stop)(Step *step);
    void (*pause)(Step *step, bool paused);
    /* Also after `enter` has refused. */
    void (*leave)(Step *step);
} Stage;

struct Job {
    Gate *gate;
    Caller *caller;
    Config *config; /* as it was when the request came */
    RequestTrace *trace;
    const char *id; /* the trace's */
    const Request *original;
    /* As it stands. A stage that puts its own here takes it away again when it is left. */
    const Request *request;
    bool paused, stopping;
    bool cancelled;                        /* nobody wants its answer, so no stage may revive it */
    bool has_run;                          /* a backend has been told to run it */
    int64_t began_usec, first_output_usec; /* monotonic; the second is 0 until then */
    const struct Stage *failed_at;         /* where the error on its way back arose */

    /* Each of these is set by a stage, and holds until the job ends or that stage is entered again. */
    Model *model;
    bool leaves_machine; /* what that model is sent does */
    Terms terms;
    char *domain;      /* who may share its cached prompts and placeholders */
    Prepared prepared; /* its size */
    Usage usage;       /* what the backend has done, once its last event has come, which may be an error */

    /* From the route stage. */
    const struct ModelRoute *route; /* or NULL */
    Model *backend;                 /* the model for this attempt, in place of the request's own; or NULL */
    bool has_fallback;
    bool stays_local; /* it holds private data, and this backend gets that only for being on this machine */

    /* From the two stages of cache/. */
    const char *cache_hit;      /* as in Event */
    struct StoredAnswer *draft; /* a whole answer on its way from one to the other */
    bool answer_stored;

    Watermark *watermark; /* NULL unless the answer is to be marked */

    Errand *errand; /* what the two stages that use the backend share */
    Tab *tab;       /* what the three stages of quota/ share */
    Trail *trail;   /* what the two stages of the audit log share */
    json_t *notes;  /* an object, to which stages add what the audit log should say */
};

/* For a last event. */
static inline bool event_is_cancellation(const Event *event)
{
    return event->error ? event->error->code == -ECANCELED : event->reason == FINISH_CANCELLED;
}

/* Goes on to the next stage. A stage that has kept back the last event may call it again, on a later turn of the loop,
 * to have the later stages start afresh. */
void step_continue(Step *step);
/* Passes an event toward the caller. With the last one the stage is left, so its state is gone when this returns. */
void step_emit(Step *step, const Event *event);
void step_fail(Step *step, const Error *error);
/* For a stage that keeps back the last event: it counts as pending again, so `stop` reaches it. */
void step_linger(Step *step);
/* Ends the work early. The last event still comes, and never from inside this call. */
void job_stop(Job *job);
/* For a stage that has stopped the later ones, and now has their last event: lets the job go on, unless it has been
 * cancelled. */
void job_revive(Job *job);
/* Stops it for good. */
void job_cancel(Job *job);
/* Gives the caller of a cancelled job `error` as their last event, past all stages. The job goes on to its own end, as
 * if they had hung up. Only from the loop. */
void job_dismiss_caller(Job *job, const Error *error);
/* For filter_stage: pauses the work as a caller does who has stopped reading. */
void job_throttle(Job *job, bool throttled);
/* In hex, or NULL. */
const char *job_get_watermark_key(const Job *job);

/* What the policy stage goes by, for the route stage to foresee it. */
Policy job_get_policy(const Job *job);
char *job_name_domain(const Job *job, const Terms *terms);
int job_check_local_only(const Job *job, const Model *model, Error *error);

/* For a stage between prepare_stage and run_stage: limits the answer. If more may follow, `exhausted` then gets all
 * that has been used, and the answer stands still until the next call. */
void job_allow(Job *job, Allowance allowance, void (*exhausted)(const Usage *usage, void *data), void *data);
/* That call will take a while, so others may have the job's place at the model until then. */
void job_stand_aside(Job *job);

/* For a stage that answers by itself, which must have the start record written before any output, as audit_start_stage
 * does for a backend. `recorded` always follows, and the job must not end before; after an error, it must fail. */
void job_record_start(Job *job, DoneFunc recorded, void *data);

/* In the order of gate.c. */
extern const Stage audit_stage;
extern const Stage traffic_stage;
extern const Stage activity_stage;
extern const Stage loop_stage;
extern const Stage queue_stage;
extern const Stage tab_stage;
extern const Stage route_stage;
extern const Stage policy_stage;
extern const Stage quota_stage;
extern const Stage cache_store_stage;
extern const Stage filter_stage;
extern const Stage cache_stage;
extern const Stage watermark_key_stage;
extern const Stage prepare_stage;
extern const Stage reserve_stage;
extern const Stage watermark_record_stage;
extern const Stage audit_start_stage;
extern const Stage run_stage;
