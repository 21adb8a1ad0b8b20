#include "daemon/gate/activity.h"

#include "daemon/core/loop.h"
#include "daemon/gate/job.h"
#include "daemon/gate/metrics/pace.h"

/* So long the caller of a cancelled request waits for it to end, so that they usually find it settled and recorded. */
#define PATIENCE_USEC (2 * G_TIME_SPAN_SECOND)

struct Activity {
    GQueue visits; /* oldest first */
    Paces *paces;
    bool closed;
};

typedef struct Visit {
    GList link;
    Job *job;
    /* Until the last event has the true numbers, each piece of text counts as a token. */
    int64_t n_prompt_tokens, n_output_tokens;
    char *cancelled_by;
    Timer *patience; /* once it is cancelled */
} Visit;

Activity *activity_new(void)
{
    return g_memdup2(&(Activity){.paces = paces_new()}, sizeof(Activity));
}

void activity_free(Activity *activity)
{
    if (!activity)
        return;
    paces_free(activity->paces);
    g_free(activity);
}

void activity_foreach(const Activity *activity, void (*func)(const Job *job, void *data), void *data)
{
    for (const GList *link = activity->visits.head; link; link = link->next)
        func(((const Visit *)link->data)->job, data);
}

size_t activity_count(const Activity *activity)
{
    return activity->visits.length;
}

void activity_close(Activity *activity)
{
    activity->closed = true;
}

static int enter(Step *step, Error *error)
{
    Activity *activity = step->job->gate->activity;
    Visit *visit = step->state = g_new(Visit, 1);

    *visit = (Visit){{.data = visit}, step->job};
    g_queue_push_tail_link(&activity->visits, &visit->link);
    return activity->closed ? error_set(error, -EHOSTDOWN, "llmd is stopping") : 0;
}

static void count_up_to(Visit *visit, int64_t n_prompt_tokens, int64_t n_output_tokens)
{
    int64_t more_prompt = MAX(n_prompt_tokens - visit->n_prompt_tokens, 0);
    int64_t more_output = MAX(n_output_tokens - visit->n_output_tokens, 0);

    if (more_prompt + more_output == 0 || !request_uses_tokens(visit->job->original))
        return;
    visit->n_prompt_tokens += more_prompt;
    visit->n_output_tokens += more_output;
    paces_count(visit->job->gate->activity->paces, visit->job->caller, more_prompt, more_output,
                g_get_monotonic_time());
}

static void explain_cancellation(const Visit *visit, Error *error)
{
    error_set(error, -ECANCELED, "the request was cancelled by %s", visit->cancelled_by);
}

/* Only the backend knows what it has done, so the job stays, with all that it holds, until that answers or dies. */
static void on_patience_over(void *data)
{
    const Visit *visit = data;
    Error error;

    explain_cancellation(visit, &error);
    job_dismiss_caller(visit->job, &error);
}

static void on_event(Step *step, const Event *event)
{
    Visit *visit = step->state;
    const Job *job = step->job;
    Error error;

    if (event_is_last(event))
        count_up_to(visit, job->usage.prompt_tokens, job->usage.output_tokens);
    else if (event->type != EVENT_STARTED && !job->cache_hit)
        count_up_to(visit, job->prepared.prompt_tokens, visit->n_output_tokens + (event->text != NULL));

    /* What a stopped filter lets go of has not been checked, and a cut answer must not look whole. */
    if (!visit->cancelled_by) {
        step_emit(step, event);
    } else if (event_is_last(event)) {
        /* Only now, or a route would take the note for one of its last attempt. */
        json_object_set_new(job->notes, "cancelled_by", json_string_lossy(visit->cancelled_by, -1));
        explain_cancellation(visit, &error);
        step_emit(step, &(Event){.type = EVENT_ERROR, .error = &error, .usage = event->usage});
    }
}

static void leave(Step *step)
{
    g_autofree Visit *visit = step->state;

    g_queue_unlink(&step->job->gate->activity->visits, &visit->link);
    timer_free(visit->patience);
    g_free(visit->cancelled_by);
}

const Stage activity_stage = {.enter = enter, .event = on_event, .leave = leave};

/* A sandbox must not learn what its user does outside it. */
static bool is_own(const Caller *asker, const Caller *owner)
{
    const char *sandbox = caller_get_sandbox(asker);

    return g_str_equal(asker->account, owner->account) &&
           (!sandbox || g_strcmp0(sandbox, caller_get_sandbox(owner)) == 0);
}

static json_t *describe_process(const Caller *caller)
{
    return json_pack("{so so* so*}", "user", json_string_lossy(caller->name, -1), "pid",
                     caller->pid > 0 ? json_integer(caller->pid) : NULL, "program",
                     caller->program ? json_string_lossy(caller->program, -1) : NULL);
}

static const char *name_state(const Job *job)
{
    if (!job->has_run && !job->first_output_usec)
        return "preparing";
    return job->paused ? "paused" : job->first_output_usec ? "writing" : "waiting";
}

static json_t *describe_request(const Visit *visit, int64_t now_usec)
{
    const Job *job = visit->job;
    json_t *json = describe_process(job->caller);

    json_object_update_new(
        json, json_pack("{ss ss ss* ss ss sI so* sI sI}", "id", job->id, "task", task_names[job->original->task],
                        "model", job->model ? job->model->name : NULL, "class", class_names[job->request->class],
                        "state", name_state(job), "age_usec", now_usec - job->began_usec, "first_output_usec",
                        job->first_output_usec ? json_integer(job->first_output_usec - job->began_usec) : NULL,
                        "prompt_tokens", job->prepared.prompt_tokens, "output_tokens", visit->n_output_tokens));
    return json;
}

typedef struct Listing {
    const Caller *owner; /* NULL for anybody */
    json_t *paces;
} Listing;

static void list_pace(const Caller *caller, double prompt_per_sec, double output_per_sec, void *data)
{
    Listing *listing = data;

    if (listing->owner && !is_own(listing->owner, caller))
        return;

    json_t *json = describe_process(caller);
    json_object_set_new(json, "prompt_per_second", json_real(prompt_per_sec));
    json_object_set_new(json, "output_per_second", json_real(output_per_sec));
    json_array_append_new(listing->paces, json);
}

json_t *activity_describe(Activity *activity, const Caller *asker, bool is_admin)
{
    Listing listing = {is_admin ? NULL : asker, json_array()};
    int64_t now_usec = g_get_monotonic_time();
    json_t *requests = json_array();

    for (const GList *link = activity->visits.head; link; link = link->next) {
        const Visit *visit = link->data;

        if (is_admin || is_own(asker, visit->job->caller))
            json_array_append_new(requests, describe_request(visit, now_usec));
    }
    paces_foreach(activity->paces, now_usec, list_pace, &listing);
    return json_pack("{so so}", "requests", requests, "paces", listing.paces);
}

int activity_cancel(Activity *activity, const Caller *asker, bool is_admin, const char *id, Error *error)
{
    for (const GList *link = activity->visits.head; link; link = link->next) {
        Visit *visit = link->data;

        if (!g_str_equal(visit->job->id, id) || !(is_admin || is_own(asker, visit->job->caller)))
            continue;
        if (!visit->cancelled_by) {
            visit->cancelled_by = g_strdup(asker->name);
            visit->patience = timer_new(on_patience_over, visit);
            timer_start(visit->patience, PATIENCE_USEC);
            job_cancel(visit->job);
        }
        return 0;
    }
    return error_set(error, -ENOENT, "no request%s with the id '%s' is running; see 'llmctl top'",
                     is_admin ? "" : " of yours", id);
}
