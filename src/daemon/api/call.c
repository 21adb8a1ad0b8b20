#include "daemon/api/call.h"

#include <string.h>

#include "base/files.h"
#include "daemon/gate/audit/audit.h"
#include "daemon/gate/metrics/traffic.h"

static const Method *const method_tables[] = {service_methods, tune_methods,     model_methods,  access_methods,
                                              key_methods,     provider_methods, policy_methods, seal_methods,
                                              trace_methods,   usage_methods,    audit_methods,  redact_methods,
                                              route_methods,   device_methods,   metric_methods, console_methods};

const Method *method_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(method_tables); i++)
        for (const Method *method = method_tables[i]; method->name; method++)
            if (strcmp(method->name, name) == 0)
                return method;
    return NULL;
}

static void call_free(Call *call)
{
    for (size_t i = 0; i < call->fds->len; i++)
        fd_close(&g_array_index(call->fds, int, i));
    g_array_unref(call->fds);
    json_decref(call->parameters);
    request_trace_unref(call->trace);
    caller_unref(call->caller);
    g_free(call);
}

static void run_method(const Error *obstacle, void *data)
{
    Call *call = data;
    Error error;

    if (obstacle)
        call_fail(call, obstacle);
    else if (!call->sink)
        call_fail(call, &(Error){-ECANCELED, "the call was cancelled"});
    else if (call->method->run(call, &error) < 0)
        call_fail(call, &error);
}

static void admit(void *data)
{
    Call *call = data;
    const Method *method = call->method;
    Gate *gate = &call->service->gate;
    Error error;

    if (method->admin_action && policy_check_admin(&gate->policy, call->caller, method->admin_action, &error) < 0)
        call_fail(call, &error);
    else if (method->admin_action && !method->unrecorded)
        call->action = audit_action_begin(gate->audit, call->trace, call->caller, method->name, call->parameters,
                                          run_method, call);
    else
        run_method(NULL, call);
}

Call *call_start(Service *service, Caller *caller, RequestTrace *trace, const Method *method, json_t *parameters,
                 GArray *fds, const CallSink *sink, void *data)
{
    Call *call = g_new(Call, 1);

    *call = (Call){.service = service,
                   .caller = caller_ref(caller),
                   .trace = trace ? request_trace_ref(trace) : request_trace_new(),
                   .parameters = parameters,
                   .fds = fds ?: g_array_new(FALSE, FALSE, sizeof(int)),
                   .method = method,
                   .sink = sink,
                   .data = data};
    loop_defer(admit, call);
    return call;
}

void note_if_refused(Service *service, const Caller *caller, const Error *error)
{
    if (!audit_is_refusal(error))
        return;
    audit_refusal(service->gate.audit, NULL, caller, NULL, error);
    traffic_count_refusal(service->gate.traffic, error);
}

void call_pause(Call *call, bool paused)
{
    call->paused = paused;
    if (call->pause_changed)
        call->pause_changed(call);
}

void call_abandon(Call *call)
{
    call->sink = NULL;
    if (call->abandoned)
        call->abandoned(call);
}

void call_continue(Call *call, json_t *parameters)
{
    g_autoptr(json_t) taken = parameters;

    if (call->sink)
        call->sink->reply(taken, false, call->data);
}

void call_report_progress(json_t *progress, void *call)
{
    if (!((Call *)call)->paused)
        call_continue(call, json_pack("{sO}", "progress", progress));
}

int call_upgrade(Call *call, Error *error)
{
    int fd = call->sink->upgrade ? call->sink->upgrade(call->data) : -EOPNOTSUPP;

    return fd < 0 ? error_set_errno(error, fd, "cannot hand the connection to %s", call->method->name) : fd;
}

int call_reply(Call *call, json_t *parameters)
{
    if (call->action)
        audit_action_end(call->action, NULL);
    if (call->sink)
        call->sink->reply(parameters, true, call->data);
    json_decref(parameters);
    call_free(call);
    return 0;
}

void call_fail(Call *call, const Error *error)
{
    if (call->action)
        audit_action_end(call->action, error);
    else if (!call->has_job && audit_is_refusal(error))
        audit_refuse_action(call->service->gate.audit, call->trace, call->caller, call->method->name, call->parameters,
                            error);
    if (!call->has_job && audit_is_refusal(error))
        traffic_count_refusal(call->service->gate.traffic, error);
    if (call->sink)
        call->sink->error(error, call->data);
    call_free(call);
}

void call_finish_with(json_t *reply, const Error *error, void *call)
{
    if (error)
        call_fail(call, error);
    else
        call_reply(call, reply);
}

void call_finish(const Error *error, void *call)
{
    call_finish_with(error ? NULL : json_object(), error, call);
}

int call_resolve_model(const Call *call, const char *name, Model **ret, Error *error)
{
    int r = router_resolve(call->service->router, name, ret, error);

    if (r == -ENOENT && g_ascii_strcasecmp(name, CATALOG_DEFAULT_ALIAS) == 0)
        return policy_choose_model(&call->service->gate.policy, call->caller, NULL, TASK_GENERATE, ret, error);
    return r;
}
