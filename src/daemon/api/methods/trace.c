/* The method that says whose watermark a text carries. */
#include "daemon/gate/watermark/trace.h"
#include "daemon/api/call.h"

static void abandon(Call *call)
{
    trace_cancel(call->state);
}

static int method_trace(Call *call, Error *error)
{
    typedef struct Parameters {
        TraceQuery query;
        const char *model;
    } Parameters;
    static const Field fields[] = {
        {"text", FIELD_STRING, offsetof(Parameters, query.text), .required = true},
        {"model", FIELD_STRING, offsetof(Parameters, model), .max = MODEL_NAME_MAX},
        {"since", FIELD_STRING, offsetof(Parameters, query.since), .max = 64},
        {"until", FIELD_STRING, offsetof(Parameters, query.until), .max = 64},
        {0},
    };
    g_autoptr(Model) model = NULL;
    Parameters given = {0};
    Trace *trace = NULL;

    int r = fields_read_strict(fields, call->parameters, &given, error);
    if (r < 0 || (given.model && (r = call_resolve_model(call, given.model, &model, error)) < 0))
        return r;
    given.query.model = model;
    if ((r = trace_start(call->service->router, &given.query, call_finish_with, call, &trace, error)) < 0)
        return r;
    call->state = trace;
    call->abandoned = abandon;
    return 0;
}

const Method trace_methods[] = {
    {"Trace", method_trace, "trace texts"},
    {0},
};
