/* The two transports on HTTP. In the streamable one, each request is a POST that brings its own answer. In the older
 * HTTP+SSE, one long GET brings all answers, and its first event says where to POST. */
#include <string.h>

#include "agent/core/http.h"
#include "agent/mcp/link.h"
#include "agent/mcp/mirror.h"
#include "agent/mcp/protocol.h"
#include "base/sse.h"
#include "base/uri.h"

#define GOODBYE_USEC G_TIME_SPAN_SECOND
#define DEFAULT_RETRY_MSEC 1000
#define MIN_RETRY_MSEC 50

typedef struct Remote {
    char *url;     /* where messages go */
    char *session; /* or NULL */
    /* HTTP+SSE */
    GThread *listener;
    Cancel *opened; /* fires once the stream has named the endpoint, or has ended */
    Error failure;
} Remote;

/* One HTTP request. */
typedef struct Trip {
    McpLink *link;
    McpRequest *request; /* whose answer ends it, or NULL */
    bool listens;        /* it is the one stream of HTTP+SSE */
    HttpResponse response;
    SseReader events;
} Trip;

static void trip_clear(Trip *trip)
{
    http_response_clear(&trip->response);
    sse_clear(&trip->events);
    *trip = (Trip){trip->link, trip->request, trip->listens};
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trip, trip_clear)

/* NULL for another scheme, host or port, which must not get our headers. */
static char *resolve_in_origin(const char *base, const char *reference)
{
    g_autoptr(GUri) from = uri_parse(NULL, base, G_URI_FLAGS_SCHEME_NORMALIZE);
    g_autoptr(GUri) to = from && reference ? uri_parse(from, reference, G_URI_FLAGS_SCHEME_NORMALIZE) : NULL;

    if (!to || !g_uri_get_host(to) || !g_str_equal(g_uri_get_scheme(from), g_uri_get_scheme(to)) ||
        g_ascii_strcasecmp(g_uri_get_host(from), g_uri_get_host(to)) != 0 || g_uri_get_port(from) != g_uri_get_port(to))
        return NULL;
    return g_uri_to_string(to);
}

static int accept_endpoint(McpLink *link, const char *reference, Error *error)
{
    Remote *remote = link->state;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&link->lock);

    if (!remote->url && !(remote->url = resolve_in_origin(link->definition->url, reference)))
        return error_set(error, -EACCES, "it wants its messages sent to another host or port, which is refused");
    cancel_fire(remote->opened);
    return 0;
}

static int on_event(GString *text, void *data, Error *error)
{
    Trip *trip = data;
    const char *name = trip->events.name->str;

    if (g_str_equal(name, "endpoint") && trip->listens)
        return accept_endpoint(trip->link, g_strstrip(text->str), error);
    if (!name[0] || g_str_equal(name, "message"))
        mcp_link_receive(trip->link, text->str, text->len);
    return mcp_request_get_response(trip->request) != NULL;
}

static bool is_success(const HttpResponse *response)
{
    return response->status / 100 == 2;
}

static bool is_stream(const HttpResponse *response)
{
    return is_success(response) &&
           name_matches("text/event-stream*", json_get_string(response->headers, "content-type") ?: "");
}

/* Before the body is read, which may hold a ping that needs an answer in this session. */
static void note_session(Trip *trip)
{
    Remote *remote = trip->link->state;

    if (trip->request && g_str_equal(trip->request->method, "initialize") && is_success(&trip->response) &&
        !remote->session)
        remote->session = g_strdup(json_get_string(trip->response.headers, "mcp-session-id"));
}

static int on_bytes(const HttpResponse *response, const char *bytes, size_t size, void *data, Error *error)
{
    Trip *trip = data;

    note_session(trip);
    if (response->body->len + sse_count_pending(&trip->events) + size > (size_t)mcp_settings()->message_bytes)
        return mcp_refuse_size(error);
    /* A notification or a response gets no stream. If we read one, a ping in it would lead to the next, without end. */
    if (is_stream(response))
        return trip->request || trip->listens ? sse_read(&trip->events, bytes, size, on_event, trip, error) : 1;
    g_string_append_len(trip->response.body, bytes, (gssize)size);
    return 0;
}

static void set_header(json_t *headers, const char *name, const char *value)
{
    const char *other;
    json_t *unused;
    void *next;

    if (!value)
        return;
    json_object_foreach_safe(headers, next, other, unused)
        if (g_ascii_strcasecmp(other, name) == 0)
            json_object_del(headers, other);
    json_object_set_new(headers, name, json_string_lossy(value, -1));
}

static json_t *make_headers(const McpLink *link, const char *accept)
{
    json_t *headers = json_copy(link->definition->headers);

    set_header(headers, "Accept", accept);
    if (link->transport == &mcp_http_transport) {
        set_header(headers, "MCP-Protocol-Version", link->revision);
        set_header(headers, "Mcp-Session-Id", ((Remote *)link->state)->session);
    }
    return headers;
}

static int run_trip(Trip *trip, HttpRequest request, Error *error)
{
    request.receive = on_bytes;
    request.data = trip;
    trip_clear(trip);

    int r = http_send(&request, &trip->response, error);
    if (r < 0 || (trip->response.status != 307 && trip->response.status != 308))
        return r;

    /* Servers add or remove a final slash in this way, and have then not acted on the request. */
    g_autofree char *target = resolve_in_origin(request.url, json_get_string(trip->response.headers, "location"));
    if (!target)
        return 0;
    request.url = target;
    trip_clear(trip);
    return http_send(&request, &trip->response, error);
}

static int post(Trip *trip, const json_t *message, const Cancel *cancel, Error *error)
{
    g_autoptr(json_t) headers = make_headers(trip->link, "application/json, text/event-stream");
    g_autofree char *body = json_to_text(message);
    const char *name;
    json_t *value;

    set_header(headers, "Content-Type", "application/json");
    if (trip->request && trip->request->modern) {
        g_autoptr(json_t) mirrored = mcp_mirror_collect(message, trip->request->schema);

        set_header(headers, "MCP-Protocol-Version", MCP_MODERN);
        json_object_foreach(mirrored, name, value) {
            g_autofree char *encoded = mcp_mirror_encode(json_string_value(value));

            set_header(headers, name, encoded);
        }
    }
    return run_trip(trip,
                    (HttpRequest){.url = ((Remote *)trip->link->state)->url,
                                  .headers = headers,
                                  .body = body,
                                  .body_size = strlen(body),
                                  .at_most_once = g_strcmp0(json_get_string(message, "method"), "tools/call") == 0,
                                  .cancel = cancel},
                    error);
}

static int explain_status(const Trip *trip, Error *error)
{
    int status = trip->response.status;

    if (status == 401)
        return error_set(
            error, -EKEYREJECTED,
            "it wants a valid token (HTTP 401). llm-agent cannot sign in with OAuth; give it a token by %s",
            trip->link->definition->file ? "\"tokenFile\" or \"headers\" in .mcp.json" : "--token-file");
    if (status == 403)
        return error_set(error, -EACCES, "it denies access (HTTP 403); check the token and what that may do");
    if (status / 100 == 3)
        return error_set(error, -EINVAL, "it redirects elsewhere (HTTP %d); use its new URL", status);
    if (status == 400 || status == 404 || status == 405)
        return error_set(error, -ENOTSUP, "it answered with HTTP %d; check the URL", status);
    if (is_success(&trip->response))
        return error_set(error, -ENOTSUP, "what it answered is not MCP; check the URL");
    return error_set(error, status == 429 ? -EBUSY : -EIO, "it answered with HTTP %d", status);
}

/* Streamable HTTP */

/* A legacy server may end a stream early, and hand out the rest to a GET. The request itself is not sent again. */
static int resume(Trip *trip, const Cancel *cancel, Error *error)
{
    g_autofree char *last_id = NULL;
    int64_t retry_msec = DEFAULT_RETRY_MSEC;

    while (!mcp_request_get_response(trip->request)) {
        if (trip->events.id && trip->events.id->len > 0) {
            g_free(last_id);
            last_id = g_strdup(trip->events.id->str);
        }
        if (!last_id || trip->request->modern || !is_stream(&trip->response))
            return error_set(error, -EIO, "it ended its stream without an answer");

        g_autoptr(json_t) headers = make_headers(trip->link, "text/event-stream");
        set_header(headers, "Last-Event-ID", last_id);
        retry_msec = trip->events.retry_msec ?: retry_msec;

        HttpRequest get = {.url = ((Remote *)trip->link->state)->url, .headers = headers, .cancel = cancel};
        int r = cancel_poll(cancel, NULL, 0, (int)MAX(retry_msec, MIN_RETRY_MSEC), error) ?: run_trip(trip, get, error);
        if (r < 0 && r != -EIO)
            return r == -EHOSTDOWN ? (error->code = -EIO) : r;
    }
    return 0;
}

static int read_answer(Trip *trip, Error *error)
{
    const HttpResponse *response = &trip->response;
    g_autoptr(json_t) answer = NULL;

    json_parse(response->body->str, response->body->len, NULL, &answer, NULL);
    /* It should say 404 of a session that it has lost. The reference server says 400, to no request in particular. */
    if (((Remote *)trip->link->state)->session &&
        (response->status == 404 || (response->status == 400 && !json_get(answer, "id")))) {
        mcp_link_end(trip->link, "it has ended the session (HTTP %d)", response->status);
        mcp_link_check(trip->link, error);
        return error->code = -ESTALE;
    }
    if (!rpc_is_message(answer) || json_get(answer, "method") || response->status == 401 || response->status == 403)
        return explain_status(trip, error);
    mcp_request_answer(trip->request, g_steal_pointer(&answer));
    return 0;
}

static int send_post(McpLink *link, const json_t *message, McpRequest *request, const Cancel *cancel, Error *error)
{
    g_auto(Trip) trip = {link, request};

    int r = post(&trip, message, cancel, error);
    if (request && (r == 0 || r == -EIO) && is_stream(&trip.response))
        r = resume(&trip, cancel, error);
    else if (r == 0)
        r = request ? read_answer(&trip, error) : is_success(&trip.response) ? 0 : explain_status(&trip, error);
    /* It broke off, or failed at a gateway, after the server may have seen it. */
    return r == -EIO ? (error->code = -EPIPE) : r;
}

static int open_streamable(McpLink *link, const Cancel *cancel, Error *error)
{
    link->state = g_memdup2(&(Remote){.url = g_strdup(link->definition->url)}, sizeof(Remote));
    return 0;
}

static void close_remote(McpLink *link)
{
    Remote *remote = link->state;

    if (remote->listener)
        g_thread_join(remote->listener);
    if (remote->session && mcp_link_check(link, NULL) == 0) {
        g_autoptr(Cancel) limit = cancel_new(NULL, GOODBYE_USEC);
        g_autoptr(json_t) headers = make_headers(link, NULL);
        g_auto(Trip) trip = {link};
        Error ignored;

        run_trip(&trip, (HttpRequest){.method = "DELETE", .url = remote->url, .headers = headers, .cancel = limit},
                 &ignored);
    }
    cancel_free(remote->opened);
    g_free(remote->url);
    g_free(remote->session);
    g_free(remote);
}

const McpTransport mcp_http_transport = {"http", true, open_streamable, send_post, close_remote};

/* HTTP+SSE */

static void *listen_to_stream(void *data)
{
    McpLink *link = data;
    Remote *remote = link->state;
    g_autoptr(json_t) headers = make_headers(link, "text/event-stream");
    g_auto(Trip) trip = {link, .listens = true};

    if (run_trip(&trip, (HttpRequest){.url = link->definition->url, .headers = headers, .cancel = link->closing},
                 &remote->failure) == 0) {
        if (is_stream(&trip.response))
            error_set(&remote->failure, -EIO, "it ended its stream");
        else
            explain_status(&trip, &remote->failure);
    }
    mcp_link_end(link, "%s", remote->failure.message);
    cancel_fire(remote->opened);
    return NULL;
}

static int open_stream(McpLink *link, const Cancel *cancel, Error *error)
{
    Remote *remote = link->state = g_new0(Remote, 1);

    remote->opened = cancel_new(NULL, 0);
    remote->listener = g_thread_new("mcp-events", listen_to_stream, link);

    int r = cancel_poll(cancel, &(struct pollfd){cancel_fd(remote->opened), POLLIN}, 1, -1, error);
    if (r < 0 || mcp_link_check(link, NULL) == 0)
        return MIN(r, 0);
    *error = remote->failure;
    return error->code;
}

static int send_aside(McpLink *link, const json_t *message, McpRequest *request, const Cancel *cancel, Error *error)
{
    /* As for the answer to a ping that comes too early. */
    if (!((Remote *)link->state)->url)
        return error_set(error, -EPROTO, "it has not said where messages go");
    return send_post(link, message, NULL, cancel, error);
}

const McpTransport mcp_sse_transport = {"sse", false, open_stream, send_aside, close_remote};
