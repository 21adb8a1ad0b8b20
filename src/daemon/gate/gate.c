#include "daemon/core/loop.h"
#include "daemon/gate/job.h"

static const Stage *const stages[] = {
    &audit_stage,            // first, to see every job
    &traffic_stage,          //
    &activity_stage,         //
    &loop_stage,             //
    &queue_stage,            //
    &tab_stage,              // before any stage that retries
    &route_stage,            // enters the later ones once for each backend that it tries
    &policy_stage,           //
    &quota_stage,            //
    &cache_store_stage,      //
    &filter_stage,           //
    &cache_stage,            // may answer by itself
    &watermark_key_stage,    //
    &prepare_stage,          //
    &reserve_stage,          //
    &watermark_record_stage, //
    &audit_start_stage,      // last before any output
    &run_stage,              //
};

typedef struct Passage {
    Job job;
    Request *request;
    EventFunc emit; /* NULL once abandoned */
    void *data;
    Step steps[G_N_ELEMENTS(stages)];
    size_t n_entered;
    bool pending; /* the last stage entered is */
    bool lingers; /* it is so again, and has heard of no stop since */
    bool unread, throttled;
} Passage;

static Passage *passage_of(Job *job)
{
    return (Passage *)job;
}

static void passage_free(Passage *passage)
{
    Job *job = &passage->job;

    json_decref(job->notes);
    g_free(job->domain);
    terms_clear(&job->terms);
    model_unref(job->model);
    request_trace_unref(job->trace);
    config_unref(job->config);
    caller_unref(job->caller);
    request_free(passage->request);
    g_free(passage);
    loop_release();
}

static void deliver(Passage *passage, const Event *event)
{
    Event named;

    if (event->type == EVENT_STARTED) {
        named = *event;
        named.id = passage->job.id;
        named.model = passage->job.model->name;
        named.class = passage->job.request->class;
        named.route = passage->job.model->route;
        named.cache = passage->job.cache_hit;
        event = &named;
    }
    if (passage->emit)
        passage->emit(event, passage->data);
    if (event_is_last(event))
        passage_free(passage);
}

static void leave(Passage *passage, size_t index)
{
    g_assert(index + 1 == passage->n_entered);
    passage->n_entered = index;
    passage->pending = passage->lingers = false;
    if (stages[index]->leave)
        stages[index]->leave(&passage->steps[index]);
}

static void pass_back(Passage *passage, size_t index, const Event *event)
{
    for (;; index--) {
        if (event_is_last(event))
            leave(passage, index);
        if (index == 0 || stages[index - 1]->event)
            break;
    }
    if (index == 0)
        deliver(passage, event);
    else
        stages[index - 1]->event(&passage->steps[index - 1], event);
}

void step_emit(Step *step, const Event *event)
{
    Passage *passage = passage_of(step->job);
    size_t index = (size_t)(step - passage->steps);

    if (!event_is_last(event)) {
        pass_back(passage, index, event);
        return;
    }

    /* The event may borrow from a stage that is about to be left. */
    g_autofree char *stop = g_strdup(event->stop);
    g_autoptr(json_t) ids = json_incref(event->ids);
    Error error = event->error ? *event->error : (Error){0};
    Event last = *event;

    if (event->error && !step->job->failed_at)
        step->job->failed_at = stages[index];
    last.stop = stop;
    last.ids = ids;
    last.error = event->error ? &error : NULL;
    pass_back(passage, index, &last);
}

void step_fail(Step *step, const Error *error)
{
    step_emit(step, &(Event){.type = EVENT_ERROR, .error = error});
}

void step_linger(Step *step)
{
    passage_of(step->job)->pending = passage_of(step->job)->lingers = true;
}

static void advance(void *data)
{
    Passage *passage = data;
    Step *step = NULL;
    Error error;
    int r = 0;

    passage->pending = false;
    while (r == 0) {
        /* The first stage sees every job, however soon its caller went. */
        if (passage->job.stopping && passage->n_entered > 0) {
            step = &passage->steps[passage->n_entered - 1];
            error_set(&error, -ECANCELED, "the request was cancelled");
            if (stages[passage->n_entered - 1]->event)
                stages[passage->n_entered - 1]->event(step, &(Event){.type = EVENT_ERROR, .error = &error});
            else
                step_fail(step, &error);
            return;
        }
        step = &passage->steps[passage->n_entered];
        *step = (Step){&passage->job};

        const Stage *stage = stages[passage->n_entered++];
        r = stage->enter ? stage->enter(step, &error) : 0;
    }
    if (r < 0)
        step_fail(step, &error);
    else
        passage->pending = true;
}

void step_continue(Step *step)
{
    Passage *passage = passage_of(step->job);

    g_assert(step == &passage->steps[passage->n_entered - 1]);
    step->job->failed_at = NULL;
    advance(passage);
}

Job *gate_submit(Gate *gate, Caller *caller, Request *request, RequestTrace *trace, EventFunc emit, void *data)
{
    Passage *passage = g_new(Passage, 1);

    *passage = (Passage){.job = {.gate = gate,
                                 .caller = caller_ref(caller),
                                 .config = config_ref(gate->policy.config),
                                 .trace = trace ? request_trace_ref(trace) : request_trace_new(),
                                 .original = request,
                                 .request = request,
                                 .began_usec = g_get_monotonic_time(),
                                 .notes = json_object()},
                         .request = request,
                         .emit = emit,
                         .data = data};
    passage->job.id = passage->job.trace->id;
    loop_hold();
    loop_defer(advance, passage);
    return &passage->job;
}

static void update_pause(Passage *passage)
{
    Job *job = &passage->job;
    size_t index = passage->n_entered - 1;
    bool paused = passage->unread || passage->throttled;

    if (job->paused == paused)
        return;
    job->paused = paused;
    if (passage->pending && stages[index]->pause)
        stages[index]->pause(&passage->steps[index], paused);
}

void job_pause(Job *job, bool paused)
{
    passage_of(job)->unread = paused;
    update_pause(passage_of(job));
}

void job_throttle(Job *job, bool throttled)
{
    passage_of(job)->throttled = throttled;
    update_pause(passage_of(job));
}

void job_stop(Job *job)
{
    Passage *passage = passage_of(job);
    size_t index = passage->n_entered - 1;

    if (job->stopping)
        return;
    job->stopping = true;
    passage->lingers = false;
    if (passage->pending && stages[index]->stop)
        stages[index]->stop(&passage->steps[index]);
}

void job_revive(Job *job)
{
    job->stopping = job->cancelled;
}

void job_cancel(Job *job)
{
    job->cancelled = true;
    /* A filter that has stopped the backend may still be busy with the text before that. */
    if (passage_of(job)->lingers)
        job->stopping = false;
    job_stop(job);
}

void job_dismiss_caller(Job *job, const Error *error)
{
    Passage *passage = passage_of(job);
    EventFunc emit = passage->emit;

    g_assert(job->cancelled);
    passage->emit = NULL;
    if (emit)
        emit(&(Event){.type = EVENT_ERROR, .error = error}, passage->data);
}

void job_abandon(Job *job)
{
    passage_of(job)->emit = NULL;
    job_cancel(job);
}
