/* libmicrohttpd gives each connection a thread, and pulls a reply from us, whereas a handler pushes it. So the handler
 * gets a second thread, while the connection's own waits for its output and watches for the client to hang up. */
#include "agent/core/server.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent/core/bearer.h"
#include "base/browser.h"
#include "base/library.h"
#include "base/tcp.h"

#define DEFAULT_BODY_BYTES (4 << 20)
#define MAX_CONNECTIONS 256
#define IDLE_SEC 60
/* A quiet stream gets a comment, so that neither a proxy nor our own idle limit ends it. */
#define HEARTBEAT_MSEC 15000
/* With this much unsent, a handler waits for its client. */
#define CONGESTED_BYTES (256 << 10)
#define LINGER_USEC (2 * G_TIME_SPAN_SECOND)

#define MHD_FUNCTIONS(X)             \
    X(add_response_header)           \
    X(create_response_from_buffer)   \
    X(create_response_from_callback) \
    X(destroy_response)              \
    X(get_connection_info)           \
    X(lookup_connection_value)       \
    X(queue_response)                \
    X(start_daemon)                  \
    X(stop_daemon)

static struct {
#define X(name) __typeof__(MHD_##name) *(name);
    MHD_FUNCTIONS(X)
#undef X
} mhd;

struct Server {
    ServerOptions options;
    char *token_digest, *address; /* the first may be NULL */
    TcpAddress bound;
    struct MHD_Daemon *daemon;
    Cancel *stop;
    GMutex lock;
    GCond finished;
    unsigned n_handled; /* exchanges that have a handler, and have not ended */
};

typedef struct Request {
    Exchange exchange;
    Server *server;
    struct MHD_Connection *connection;
    int fd, wake_fd;
    GString *body;
    size_t n_received;
    bool refused;
    Cancel *cancel;
    GThread *handler;

    GMutex lock; /* for the rest */
    GCond drained;
    json_t *headers;
    GString *out;
    size_t n_sent; /* of `out` */
    int status;    /* 0 until there is a reply */
    bool streaming, returned, gone;
} Request;

static int load_library(Error *error)
{
    static const LibrarySymbol functions[] = {
#define X(name) {"MHD_" #name, &mhd.name},
        MHD_FUNCTIONS(X)
#undef X
    };
    static GMutex lock;
    static bool is_loaded;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    int r = is_loaded ? 0 : library_load("libmicrohttpd.so.12", functions, G_N_ELEMENTS(functions), error);
    is_loaded = r == 0;
    return r;
}

/* The handler's side */

const char *exchange_get_header(Exchange *exchange, const char *name)
{
    return mhd.lookup_connection_value(((Request *)exchange)->connection, MHD_HEADER_KIND, name);
}

const char *exchange_get_parameter(Exchange *exchange, const char *name)
{
    return mhd.lookup_connection_value(((Request *)exchange)->connection, MHD_GET_ARGUMENT_KIND, name);
}

void exchange_add_header(Exchange *exchange, const char *name, const char *value)
{
    Request *request = (Request *)exchange;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&request->lock);

    json_object_set_new(request->headers, name, json_string_lossy(value, -1));
}

void exchange_reply(Exchange *exchange, int status, json_t *body)
{
    Request *request = (Request *)exchange;
    g_autoptr(json_t) taken = body;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&request->lock);

    if (request->status)
        return;
    request->status = status;
    if (taken) {
        json_append(request->out, taken);
        json_object_set_new(request->headers, "Content-Type", json_string("application/json"));
    }
    if (request->wake_fd >= 0)
        eventfd_write(request->wake_fd, 1);
}

static void append_field(GString *out, const char *field, const char *value)
{
    if (value)
        g_string_append_printf(out, "%s: %.*s\n", field, (int)strcspn(value, "\r\n"), value);
}

int exchange_send_event(Exchange *exchange, const char *name, const char *id, const json_t *value)
{
    Request *request = (Request *)exchange;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&request->lock);

    if (!request->status) {
        request->status = MHD_HTTP_OK;
        request->streaming = true;
        json_object_set_new(request->headers, "Content-Type", json_string("text/event-stream"));
        json_object_set_new(request->headers, "X-Accel-Buffering", json_string("no"));
    }
    while (request->streaming && !request->gone && request->out->len > CONGESTED_BYTES)
        g_cond_wait(&request->drained, &request->lock);
    if (!request->streaming || request->gone)
        return -EPIPE;

    append_field(request->out, "event", name);
    append_field(request->out, "id", id);
    g_string_append(request->out, "data: ");
    json_append(request->out, value);
    g_string_append(request->out, "\n\n");
    eventfd_write(request->wake_fd, 1);
    return 0;
}

static void reply_error(Request *request, int status, const char *message)
{
    exchange_reply(&request->exchange, status, json_pack("{s{ss}}", "error", "message", message));
}

static void *run_handler(void *data)
{
    Request *request = data;

    request->server->options.handle(&request->exchange, request->server->options.data);
    reply_error(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "the request got no answer");

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&request->lock);
    request->returned = true;
    eventfd_write(request->wake_fd, 1);
    return NULL;
}

/* The connection's side */

/* Gives up the lock meanwhile. Returns 1 when the handler has done something, 0 at the timeout, or -EPIPE. */
static int wait_for_handler(Request *request, int timeout_msec)
{
    struct pollfd fds[] = {{request->wake_fd, POLLIN}, {request->fd, POLLRDHUP}};
    eventfd_t count;

    g_mutex_unlock(&request->lock);
    int r = cancel_poll(NULL, fds, G_N_ELEMENTS(fds), timeout_msec, NULL);
    eventfd_read(request->wake_fd, &count);
    g_mutex_lock(&request->lock);
    return r < 0 || fds[1].revents ? -EPIPE : r;
}

static ssize_t read_stream(void *data, uint64_t position, char *buffer, size_t size)
{
    Request *request = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&request->lock);

    while (request->out->len == 0) {
        if (request->returned)
            return MHD_CONTENT_READER_END_OF_STREAM;

        int r = wait_for_handler(request, HEARTBEAT_MSEC);
        if (r < 0)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        if (r == 0)
            g_string_append(request->out, ":\n\n");
    }

    size = MIN(size, request->out->len - request->n_sent);
    memcpy(buffer, request->out->str + request->n_sent, size);
    if ((request->n_sent += size) == request->out->len) {
        g_string_truncate(request->out, request->n_sent = 0);
        g_cond_broadcast(&request->drained);
    }
    return (ssize_t)size;
}

static enum MHD_Result send_reply(Request *request)
{
    const char *name;
    json_t *value;

    g_mutex_lock(&request->lock);
    while (!request->status)
        if (wait_for_handler(request, -1) < 0) {
            g_mutex_unlock(&request->lock);
            return MHD_NO;
        }

    struct MHD_Response *response =
        request->streaming
            ? mhd.create_response_from_callback(MHD_SIZE_UNKNOWN, 16 << 10, read_stream, request, NULL)
            : mhd.create_response_from_buffer(request->out->len, request->out->str, MHD_RESPMEM_PERSISTENT);
    json_object_foreach(request->headers, name, value)
        if (response)
            mhd.add_response_header(response, name, json_string_value(value));
    g_mutex_unlock(&request->lock);

    if (!response)
        return MHD_NO;
    enum MHD_Result result = mhd.queue_response(request->connection, (unsigned)request->status, response);
    mhd.destroy_response(response);
    return result;
}

static bool is_from_same_user(const Request *request)
{
    static GMutex lock;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    uid_t uid;

    return tcp_get_peer_uid(request->fd, &uid) == 0 && uid == geteuid();
}

static bool is_from_web_page(Request *request)
{
    Exchange *exchange = &request->exchange;
    const char *host = exchange_get_header(exchange, "Host");

    return (server_is_on_loopback(request->server) && !browser_host_is_plain(host)) ||
           browser_is_cross_origin(exchange_get_header(exchange, "Origin"),
                                   exchange_get_header(exchange, "Sec-Fetch-Site"), host, false);
}

static void refuse_size(Request *request)
{
    g_autofree char *message =
        g_strdup_printf("the body is larger than the limit of %zu bytes", request->server->options.max_body_bytes);

    reply_error(request, MHD_HTTP_CONTENT_TOO_LARGE, message);
}

/* Replies, if the headers are reason enough. */
static void screen(Request *request)
{
    const Server *server = request->server;
    const char *length = exchange_get_header(&request->exchange, "Content-Length") ?: "0";
    const char *authorization = exchange_get_header(&request->exchange, "Authorization");

    if (is_from_web_page(request)) {
        reply_error(request, MHD_HTTP_FORBIDDEN,
                    "a foreign Origin or Host is refused, so that no web page can act as you; use the address itself");
    } else if (server->token_digest && !bearer_matches(authorization, server->token_digest)) {
        exchange_add_header(&request->exchange, "WWW-Authenticate", "Bearer");
        reply_error(request, MHD_HTTP_UNAUTHORIZED, "send the right token, as 'Authorization: Bearer TOKEN'");
    } else if (server->options.same_user_only && !is_from_same_user(request)) {
        reply_error(request, MHD_HTTP_FORBIDDEN, "without a token, only the user who runs this server may use it");
    } else if (g_ascii_strtoull(length, NULL, 10) > server->options.max_body_bytes) {
        refuse_size(request);
    }
}

static void count_handled(Server *server, int change)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);

    server->n_handled += (unsigned)change;
    g_cond_signal(&server->finished);
}

static void start_handler(Request *request)
{
    request->exchange.body = request->body->str;
    request->exchange.body_size = request->body->len;
    request->exchange.cancel = request->cancel = cancel_new(request->server->stop, 0);
    request->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (request->wake_fd >= 0 && cancel_check(request->cancel, NULL) == 0)
        request->handler = g_thread_try_new("request", run_handler, request, NULL);
    if (request->handler)
        count_handled(request->server, 1);
    else
        reply_error(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is stopping, or short of resources");
}

static Request *request_new(Server *server, struct MHD_Connection *connection, const char *method, const char *path)
{
    Request *request = g_new(Request, 1);

    *request = (Request){.exchange = {method, path},
                         .server = server,
                         .connection = connection,
                         .fd = mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                         .wake_fd = -1,
                         .body = g_string_new(NULL),
                         .headers = json_pack("{ss}", "Cache-Control", "no-store"),
                         .out = g_string_new(NULL)};
    g_mutex_init(&request->lock);
    g_cond_init(&request->drained);
    return request;
}

/* Called for the headers, for each piece of the body, and at its end. */
static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *piece, size_t *size, void **state)
{
    Server *server = data;
    Request *request = *state;

    if (!request) {
        request = *state = request_new(server, connection, method, path);
        screen(request);
        request->refused = request->status != 0;
        return request->refused ? send_reply(request) : MHD_YES;
    }
    if (*size > 0) {
        /* No reply can be sent in the middle of a body, so some more is read and thrown away. */
        if ((request->n_received += *size) <= server->options.max_body_bytes)
            g_string_append_len(request->body, piece, (gssize)*size);
        *size = 0;
        return request->n_received <= server->options.max_body_bytes + 8UL * DEFAULT_BODY_BYTES ? MHD_YES : MHD_NO;
    }

    if (request->n_received > server->options.max_body_bytes)
        refuse_size(request);
    else
        start_handler(request);
    return send_reply(request);
}

/* To close a socket with unread input resets it, and a client that is still writing would miss the refusal. */
static void linger(const Request *request)
{
    g_autoptr(Cancel) limit = cancel_new(request->server->stop, LINGER_USEC);
    char sink[16 << 10];

    shutdown(request->fd, SHUT_WR);
    while (cancel_poll(limit, &(struct pollfd){request->fd, POLLIN}, 1, -1, NULL) > 0 &&
           recv(request->fd, sink, sizeof sink, MSG_DONTWAIT) > 0)
        continue;
}

static void on_completed(void *data, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why)
{
    Request *request = g_steal_pointer(state);

    if (!request)
        return;
    if (request->refused)
        linger(request);
    if (request->handler) {
        g_mutex_lock(&request->lock);
        request->gone = true;
        g_cond_broadcast(&request->drained);
        g_mutex_unlock(&request->lock);
        /* A handler that has replied may go on working. */
        if (why != MHD_REQUEST_TERMINATED_COMPLETED_OK)
            cancel_fire(request->cancel);
        g_thread_join(request->handler);
        count_handled(request->server, -1);
    }
    if (request->wake_fd >= 0)
        close(request->wake_fd);
    cancel_free(request->cancel);
    json_decref(request->headers);
    g_string_free(request->body, TRUE);
    g_string_free(request->out, TRUE);
    g_cond_clear(&request->drained);
    g_mutex_clear(&request->lock);
    g_free(request);
}

int server_start(const ServerOptions *options, Server **ret, Error *error)
{
    g_autoptr(Server) server = g_new(Server, 1);

    *server = (Server){.options = *options, .stop = cancel_new(NULL, 0)};
    g_mutex_init(&server->lock);
    g_cond_init(&server->finished);
    server->options.max_body_bytes = options->max_body_bytes ?: DEFAULT_BODY_BYTES;
    if (options->token)
        server->token_digest = bearer_digest(options->token);

    int fd = load_library(error) ?: tcp_listen(options->listen, &server->bound, error);
    if (fd < 0)
        return fd;
    server->address = tcp_address_to_text(&server->bound);

    struct MHD_OptionItem settings[] = {
        {MHD_OPTION_LISTEN_SOCKET, fd},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SEC},
        {MHD_OPTION_END},
    };
    server->daemon = mhd.start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0,
                                      NULL, NULL, on_request, server, MHD_OPTION_ARRAY, settings, MHD_OPTION_END);
    if (!server->daemon)
        return error_set(error, -EIO, "cannot start the HTTP server");
    *ret = g_steal_pointer(&server);
    return 0;
}

int server_get_port(const Server *server)
{
    return ntohs(server->bound.port);
}

const char *server_get_address(const Server *server)
{
    return server->address;
}

bool server_is_on_loopback(const Server *server)
{
    return tcp_address_is_loopback(&server->bound);
}

void server_free(Server *server)
{
    int64_t deadline_usec = g_get_monotonic_time() + LINGER_USEC;

    if (!server)
        return;
    cancel_fire(server->stop);

    /* A handler's last words get a moment to reach its client. */
    g_mutex_lock(&server->lock);
    while (server->n_handled > 0 && g_cond_wait_until(&server->finished, &server->lock, deadline_usec))
        continue;
    g_mutex_unlock(&server->lock);
    if (server->daemon)
        mhd.stop_daemon(server->daemon);

    cancel_free(server->stop);
    g_cond_clear(&server->finished);
    g_mutex_clear(&server->lock);
    g_free(server->token_digest);
    g_free(server->address);
    g_free(server);
}
