/* call.h: one call of a method of io.llmd.varlink, apart from how it arrived. The varlink socket and the HTTP dialects
 * both list, pull and remove models through this, so each rule is enforced in one place. */
#pragma once

#include "daemon/api/service.h"

typedef struct Call Call;

/* For whoever makes a call. */

typedef struct CallSink {
    /* `parameters` is borrowed. After the last reply, or an error, the call is gone. */
    void (*reply)(json_t *parameters, bool last, void *data);
    void (*error)(const Error *error, void *data);
    /* Optional: see call_upgrade(). */
    int (*upgrade)(void *data);
} CallSink;

typedef struct Method {
    const char *name;
    /* Fails at once, or leads to call_reply() or call_fail(), now or later. */
    int (*run)(Call *call, Error *error);
    const char *admin_action; /* if only admins may call it; continues "only admins may ..." */
    bool streams;
    bool unrecorded; /* spares an admin's call its audit record: it only reads, or writes its own */
} Method;

/* By its name without the interface, or NULL. */
const Method *method_find(const char *name);

/* Takes `parameters` and `fds` (of int, or NULL). `trace` may be NULL. The sink is never called before this returns. */
Call *call_start(Service *service, Caller *caller, RequestTrace *trace, const Method *method, json_t *parameters,
                 GArray *fds, const CallSink *sink, void *data);
/* For a limit that is met before there is a call: records and counts `error` if it is a refusal. `caller` may be NULL.
 */
void note_if_refused(Service *service, const Caller *caller, const Error *error);
/* The caller has stopped reading, or reads again. */
void call_pause(Call *call, bool paused);
/* The caller has gone: the sink is not called again, and the call must not be used again. */
void call_abandon(Call *call);

/* For methods. */

struct Call {
    Service *service;
    Caller *caller;
    RequestTrace *trace;
    json_t *parameters;
    GArray *fds;
    bool paused;

    /* A method that can be interrupted sets these. After `abandoned` it must still end the call. */
    void (*abandoned)(Call *call);
    void (*pause_changed)(Call *call);
    void *state;
    bool has_job; /* so the gate records how it ends */

    struct AuditAction *action;
    const Method *method;
    const CallSink *sink; /* NULL once abandoned */
    void *data;
};

/* This and call_reply() take `parameters`. */
void call_continue(Call *call, json_t *parameters);
/* Passes on a Progress, unless the caller is behind: a later one says all that this one does. */
void call_report_progress(json_t *progress, void *call);
/* Each of these five ends and frees the call. The first returns 0, for a method's last line. */
int call_reply(Call *call, json_t *parameters);
void call_fail(Call *call, const Error *error);
/* A DoneFunc for a call with an empty reply. */
void call_finish(const Error *error, void *call);
/* The same with a reply, which it takes, and which is NULL after an error. */
void call_finish_with(json_t *reply, const Error *error, void *call);
/* As call_finish(), after a change to a key or its grants, which first has to reach the other machines. */
void call_finish_everywhere(const Error *error, void *call);

/* For an admin's action on a model, so no rule applies to a name. Where no alias has it, "default" is the caller's
 * default model. */
int call_resolve_model(const Call *call, const char *name, Model **ret, Error *error);

/* Gives a method that has not replied yet a descriptor for the caller's socket, to read and write as it likes and then
 * close. The last reply is sent as usual, and then the connection is closed. */
int call_upgrade(Call *call, Error *error);

/* Each ends with {0}. */
extern const Method access_methods[], audit_methods[], console_methods[], device_methods[], key_methods[],
    metric_methods[], model_methods[], policy_methods[], provider_methods[], redact_methods[], route_methods[],
    seal_methods[], service_methods[], trace_methods[], tune_methods[], usage_methods[];
