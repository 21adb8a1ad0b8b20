/* trace.h: tests a text against the key of every account and day that has had marked answers.
 *
 * An engine splits the text into tokens, without the gate: a filter would change the text, and no model reads it. */
#pragma once

#include "daemon/route/router.h"

#define TRACE_MAX_BYTES 1000000

typedef struct TraceQuery {
    const char *text;
    Model *model;              /* whose tokenizer to use; NULL for those that each candidate used */
    const char *since, *until; /* days, or NULL */
} TraceQuery;

typedef struct Trace Trace;

/* The last call, after which the trace is gone. Takes `report`, the reply of io.llmd.Trace, or else has `error`. */
typedef void (*TraceDone)(json_t *report, const Error *error, void *data);

/* The query's strings are borrowed until `done`. */
int trace_start(Router *router, const TraceQuery *query, TraceDone done, void *data, Trace **ret, Error *error);
/* `done` still follows. */
void trace_cancel(Trace *trace);
