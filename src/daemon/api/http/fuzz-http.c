/* One request in any dialect, from its headers to its reply, without libmicrohttpd and the gate.
 *
 * The lines are "METHOD PATH", the headers, the body, and then the events with which an engine answers. Whatever they
 * are, the reply ends, and is well-formed; a refusal is not llmd's fault; and no other site's page gets to a model.
 * "Bearer link" and "Bearer session" get the console's tokens. Only a session calls a method, and names no file there.
 */
#include "base/sse.h"
#include "daemon/api/console/console.h"
#include "daemon/api/console/tickets.h"
#include "daemon/api/http/frames.h"
#include "daemon/api/http/request.h"
#include "daemon/gate/audit/audit.h"
#include "daemon/gate/identity/keys.h"
#include "daemon/gate/metrics/traffic.h"
#include "daemon/route/engine-task.h"
#include "fuzz.h"

/* What the stand-ins know, and have been given. */
static struct {
    union MHD_ConnectionInfo info;
    GPtrArray *headers; /* names and values in turn */
    Request *request;
    EventFunc emit;
    const CallSink *sink;
    bool is_running;
    unsigned status;
    Token link, session;
} outside;

FUZZ_WRAP(MHD_get_connection_info);
FUZZ_WRAP(MHD_get_connection_values);
FUZZ_WRAP(MHD_lookup_connection_value);
FUZZ_WRAP(MHD_queue_response);
FUZZ_WRAP(audit_refusal);
FUZZ_WRAP(call_abandon);
FUZZ_WRAP(call_start);
FUZZ_WRAP(connection_charge);
FUZZ_WRAP(connection_suspend);
FUZZ_WRAP(gate_submit);
FUZZ_WRAP(job_abandon);
FUZZ_WRAP(job_pause);
FUZZ_WRAP(keys_authenticate);

const union MHD_ConnectionInfo *__wrap_MHD_get_connection_info(struct MHD_Connection *handle,
                                                               enum MHD_ConnectionInfoType type, ...)
{
    return &outside.info;
}

int __wrap_MHD_get_connection_values(struct MHD_Connection *handle, enum MHD_ValueKind kind, MHD_KeyValueIterator func,
                                     void *data)
{
    for (size_t i = 0; i < outside.headers->len; i += 2)
        func(data, kind, outside.headers->pdata[i], outside.headers->pdata[i + 1]);
    return (int)outside.headers->len / 2;
}

const char *__wrap_MHD_lookup_connection_value(struct MHD_Connection *handle, enum MHD_ValueKind kind, const char *name)
{
    for (size_t i = 0; i < outside.headers->len; i += 2)
        if (g_ascii_strcasecmp(outside.headers->pdata[i], name) == 0)
            return outside.headers->pdata[i + 1];
    return NULL;
}

enum MHD_Result __wrap_MHD_queue_response(struct MHD_Connection *handle, unsigned status, struct MHD_Response *response)
{
    outside.status = status;
    return MHD_YES;
}

void __wrap_audit_refusal(Audit *audit, const RequestTrace *trace, const Caller *caller, json_t *members,
                          const Error *error)
{
    json_decref(members);
}

int __wrap_connection_charge(Connection *connection, Caller *caller, Error *error)
{
    return 0;
}

void __wrap_connection_suspend(Connection *connection)
{
}

int __wrap_keys_authenticate(Store *store, const char *secret, Caller **ret, Error *error)
{
    g_assert_true(key_find_in(secret) == secret);
    *ret = caller_new_from_key("k", g_strdup("key:k"), g_strdup("key:k"));
    (*ret)->delegate = true;
    return 0;
}

Job *__wrap_gate_submit(Gate *gate, Caller *caller, Request *request, RequestTrace *trace, EventFunc emit, void *data)
{
    outside.request = request;
    outside.emit = emit;
    outside.is_running = true;
    return (Job *)&outside;
}

void __wrap_job_pause(Job *job, bool paused)
{
}

void __wrap_job_abandon(Job *job)
{
    outside.is_running = false;
}

Call *__wrap_call_start(Service *service, Caller *caller, RequestTrace *trace, const Method *method, json_t *parameters,
                        GArray *fds, const CallSink *sink, void *data)
{
    const HttpRequest *request = data;

    g_assert_nonnull(method);
    if (request->match.dialect == &console_dialect) {
        g_assert_cmpstr(http_request_get_bearer(request), ==, outside.session.text);
        g_assert_true(!json_get(parameters, "in_place") && !json_get(parameters, "hub") &&
                      !json_get(parameters, "key_file"));
    }
    json_decref(parameters);
    outside.sink = sink;
    return (Call *)&outside;
}

void __wrap_call_abandon(Call *call)
{
    outside.sink = NULL;
}

static Service *get_service(void)
{
    static Service service;
    static const Section *const parts[] = {&console_section, NULL};
    static Config *config;

    if (!config) {
        loop_init();
        g_assert_cmpint(config_load(fuzz_folder(), parts, &config, &(Error){0}), ==, 0);
        service =
            (Service){.config = config, .gate = {.accounts = accounts_new(&config->limits), .traffic = traffic_new()}};
    }
    return &service;
}

/* Unlike other lines, these stay any bytes. */
static GStrv take_words(FuzzInput *input, const char *separator)
{
    const char *end = memchr(input->data, '\n', input->size);
    g_autofree char *line = g_strndup(input->data, end ? (size_t)(end - input->data) : input->size);

    g_free(fuzz_take_line(input));
    return g_strsplit(line, separator, 2);
}

static GPtrArray *take_headers(FuzzInput *input)
{
    GPtrArray *headers = g_ptr_array_new_with_free_func(g_free);

    while (input->size > 0 && input->data[0] != '{') {
        g_auto(GStrv) words = take_words(input, ": ");

        for (size_t i = 0; words[0] && words[1] && i < 2; i++)
            g_ptr_array_add(headers, g_strdup(words[i]));
    }
    return headers;
}

static void emit(HttpRequest *request, const Event *event)
{
    outside.is_running = !event_is_last(event);
    outside.emit(event, request);
}

/* Passes on what the daemon would take from an engine, and a provider's signatures. */
static void play_engine(HttpRequest *request, FuzzInput *input)
{
    EngineTask task = {.work.request = outside.request, .state = TASK_RUNNING};
    Error error = {-EHOSTDOWN, "the engine has gone"};

    emit(request, &(Event){.type = EVENT_STARTED, .id = "1", .model = "m", .class = outside.request->class});
    while (outside.is_running && input->size > 0) {
        g_autoptr(json_t) json = fuzz_take_json_line(input);
        Event event;

        if (json_get(json, "error")) {
            error_from_json(json, &error);
            break;
        }
        if (event_from_json(json, &event, NULL) == 0 &&
            (event.type == EVENT_SIGNATURE ? outside.request->task == TASK_GENERATE : engine_task_admit(&task, &event)))
            emit(request, &event);
    }
    if (outside.is_running)
        emit(request, &(Event){.type = EVENT_ERROR, .error = &error});
}

static void assert_is_object(const char *text, size_t length)
{
    g_autoptr(json_t) json = json_loadb(text, length, 0, NULL);

    if (!json_is_object(json))
        g_error("this is no JSON object: %.*s", (int)length, text);
}

static int on_event(GString *text, void *data, Error *error)
{
    if (!g_str_equal(text->str, "[DONE]"))
        assert_is_object(text->str, text->len);
    return 0;
}

static void check_reply(const HttpRequest *request)
{
    const GString *out = request->exchange.out;
    const char *type = request->response.type ?: "";
    SseReader reader = {0};

    g_assert_cmpint(request->phase, ==, PHASE_ANSWERED);
    g_assert_true(outside.status >= 200 && (outside.status < 500 || outside.request));
    if (g_str_equal(type, SSE_TYPE)) {
        sse_read(&reader, out->str, out->len, on_event, NULL, NULL);
        g_assert_cmpuint(sse_count_pending(&reader), ==, 0);
        sse_clear(&reader);
    } else if (strstr(type, "json")) {
        for (const char *line = out->str; *line; line = strchr(line, '\n') + 1)
            assert_is_object(line, strcspn(line, "\n"));
    }
}

static void check_origin(const Exchange *exchange)
{
    g_autofree char *own = g_strconcat("http://", exchange_get_header(exchange, "Host"), NULL);

    g_assert_cmpint(g_ascii_strcasecmp(exchange_get_header(exchange, "Origin") ?: own, own), ==, 0);
}

static void serve(const char *method, const char *path, const char *body, FuzzInput *input)
{
    void *request = NULL;

    http_request_handle(NULL, NULL, path, method, "", NULL, &(size_t){0}, &request);
    if (body[0] && !outside.status)
        http_request_handle(NULL, NULL, path, method, "", body, &(size_t){strlen(body)}, &request);
    http_request_handle(NULL, NULL, path, method, "", NULL, &(size_t){0}, &request);

    if (outside.sink || outside.request)
        check_origin(request);
    while (outside.sink)
        g_steal_pointer(&outside.sink)->error(&(Error){-ENOENT, "there is no such model"}, request);
    if (outside.request)
        play_engine(request, input);

    http_request_handle(NULL, NULL, path, method, "", NULL, &(size_t){0}, &request);
    check_reply(request);
    http_request_complete(NULL, NULL, &request, MHD_REQUEST_TERMINATED_COMPLETED_OK);
}

static void open_console(Service *service, Caller *peer)
{
    g_autoptr(Caller) stand_in = caller_new_for_console(peer, "c");
    Token spent = tickets_add_link(service->tickets, stand_in, peer, peer->uid);
    Ticket *link = NULL;

    g_assert_cmpint(tickets_find(service->tickets, TICKET_LINK, spent.text, peer->uid, &link, NULL), ==, 0);
    outside.session = ticket_redeem(link);
    outside.link = tickets_add_link(service->tickets, stand_in, peer, peer->uid);
    for (size_t i = 0; i < outside.headers->len; i++) {
        g_autoptr(GString) text = g_string_new(outside.headers->pdata[i]);

        g_string_replace(text, "link", outside.link.text, 1);
        g_string_replace(text, "session", outside.session.text, 1);
        g_free(outside.headers->pdata[i]);
        outside.headers->pdata[i] = g_strdup(text->str);
    }
}

FUZZ_TARGET(input)
{
    g_auto(GStrv) words = take_words(input, " ");
    g_autoptr(GPtrArray) headers = take_headers(input);
    g_autofree char *body = fuzz_take_line(input);
    g_autoptr(Caller) peer = caller_new_from_uid(1000);
    Endpoint endpoint = {get_service(), .tcp = true};
    Connection connection = {&endpoint, .fd = -1, .peer = peer};

    peer->name = g_strdup("ana");
    outside = (typeof(outside)){{.socket_context = &connection}, headers};
    endpoint.service->tickets = tickets_new(endpoint.service);
    if (words[0] && words[1]) {
        if (g_str_has_prefix(words[1], "/console"))
            open_console(endpoint.service, peer);
        serve(words[0], words[1], body, input);
    }
    tickets_free(endpoint.service->tickets);
    request_free(outside.request);
}
