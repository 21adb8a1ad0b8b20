#include "daemon/api/http/server.h"

#include <malloc.h>
#include <string.h>

#include "base/log.h"
#include "base/tcp.h"
#include "daemon/api/activation.h"
#include "daemon/api/console/tickets.h"
#include "daemon/api/http/request.h"
#include "daemon/api/listener.h"

/* After a resume, libmicrohttpd takes a turn each for the headers, the data and the end of a reply. */
#define TURNS_TO_FLUSH 4
/* malloc keeps what a crowd of connections has freed. Once this many have gone, it is asked to give that back. */
#define CROWD 64
#define TRIM_DELAY_USEC G_TIME_SPAN_SECOND

struct HttpServer {
    Service *service;
    GPtrArray *endpoints;
    char *console_address; /* NULL while there is none */
    bool closed;
};

static void run_endpoint(void *data)
{
    Endpoint *endpoint = data;
    MHD_UNSIGNED_LONG_LONG timeout_msec;

    /* Whatever is resumed during the run starts the timer again. */
    timer_stop(endpoint->turn);
    MHD_run(endpoint->daemon);
    if (!timer_is_running(endpoint->turn) && MHD_get_timeout(endpoint->daemon, &timeout_msec) == MHD_YES)
        timer_start(endpoint->turn, (int64_t)timeout_msec * 1000);
}

static void on_ready(evutil_socket_t fd, short what, void *data)
{
    run_endpoint(data);
}

static void on_accepted(int fd, void *data)
{
    Endpoint *endpoint = data;

    /* It takes the descriptor even if it fails. The address is only ever handed back to us. */
    MHD_add_connection(endpoint->daemon, fd, &(struct sockaddr){.sa_family = endpoint->tcp ? AF_INET : AF_UNIX},
                       sizeof(struct sockaddr));
    timer_start(endpoint->turn, 0);
}

static void trim_memory(void *data)
{
    Endpoint *endpoint = data;

    endpoint->n_most_connections = endpoint->connections.length;
    malloc_trim(0);
}

static void on_connection(void *data, struct MHD_Connection *handle, void **connection,
                          enum MHD_ConnectionNotificationCode what)
{
    Endpoint *endpoint = data;

    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *connection = connection_new(endpoint, handle);
    else
        connection_close(*connection);

    endpoint->n_most_connections = MAX(endpoint->n_most_connections, endpoint->connections.length);
    if (endpoint->n_most_connections - endpoint->connections.length >= CROWD)
        timer_start(endpoint->trim, TRIM_DELAY_USEC);
}

static struct MHD_Daemon *start_daemon(const Config *config, Endpoint *endpoint, const char *certificate,
                                       const char *key)
{
    struct MHD_OptionItem tls[] = {
        {key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (void *)key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END},
    };
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, endpoint},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)http_request_complete},
        {MHD_OPTION_CONNECTION_LIMIT, INT32_MAX}, /* the accounts are the limit */
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, config->http.header_bytes},
        {MHD_OPTION_CONNECTION_TIMEOUT, config->limits.client_timeout_sec},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1},
        {MHD_OPTION_ARRAY, 0, tls},
        {MHD_OPTION_END},
    };

    return MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                                (key ? MHD_USE_TLS : 0),
                            0, NULL, NULL, http_request_handle, NULL, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}

static int start_tls_daemon(const Config *config, Endpoint *endpoint, Error *error)
{
    const HttpSettings *settings = &config->http;
    g_autoptr(GError) problem = NULL;
    g_autofree char *certificate = NULL;
    char *key;

    if (!g_file_get_contents(settings->certificate_file, &certificate, NULL, &problem) ||
        !g_file_get_contents(settings->key_file, &key, NULL, &problem))
        return error_set(error, -EIO, "cannot set up TLS: %s", problem->message);

    endpoint->daemon = start_daemon(config, endpoint, certificate, key);
    secret_free(key);
    if (!endpoint->daemon)
        return error_set(error, -EINVAL,
                         "cannot set up TLS: %s must hold a certificate, and %s its unencrypted key, "
                         "both as PEM",
                         settings->certificate_file, settings->key_file);
    return 0;
}

/* It has no listener yet. */
static Endpoint *add_endpoint(HttpServer *server, bool tcp)
{
    Endpoint *endpoint = g_new(Endpoint, 1);

    *endpoint = (Endpoint){.service = server->service,
                           .tcp = tcp,
                           .tls = tcp && server->service->config->http.key_file,
                           .turn = timer_new(run_endpoint, endpoint),
                           .trim = timer_new(trim_memory, endpoint)};
    g_ptr_array_add(server->endpoints, endpoint);
    return endpoint;
}

static int start_endpoint(Endpoint *endpoint, Error *error)
{
    const Config *config = endpoint->service->config;

    if (endpoint->tls && start_tls_daemon(config, endpoint, error) < 0)
        return -EINVAL;
    if (!endpoint->tls && !(endpoint->daemon = start_daemon(config, endpoint, NULL, NULL)))
        return error_set(error, -EIO, "cannot start the HTTP server");

    endpoint->ready = event_new(loop_base(), MHD_get_daemon_info(endpoint->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                                EV_READ | EV_PERSIST, on_ready, endpoint);
    event_add(endpoint->ready, NULL);
    return 0;
}

/* An address, never "localhost": another user could listen on the same port of the other family. */
static char *find_loopback_address(const TcpAddress *bound, const char *text)
{
    if (g_str_has_prefix(text, "0.0.0.0:") || g_str_has_prefix(text, "[::]:"))
        return g_strconcat(text[0] == '[' ? "[::1]" : "127.0.0.1", strrchr(text, ':'), NULL);
    return tcp_address_is_loopback(bound) ? g_strdup(text) : NULL;
}

/* Takes `fd`. */
static int serve_tcp(HttpServer *server, int fd, const TcpAddress *bound, Error *error)
{
    Service *service = server->service;
    Endpoint *endpoint = add_endpoint(server, true);

    endpoint->listener = listener_new(fd, on_accepted, endpoint);
    g_free(service->listen);
    service->listen = tcp_address_to_text(bound);
    /* A certificate is not valid for that address. */
    if (!endpoint->tls && !server->console_address)
        server->console_address = find_loopback_address(bound, service->listen);
    if (!endpoint->tls && !tcp_address_is_loopback(bound))
        log_warning("keys and prompts reach %s unencrypted; see certificate_file in llmd.conf(5)", service->listen);
    return start_endpoint(endpoint, error);
}

static int listen_on_tcp(HttpServer *server, Error *error)
{
    const char *wanted = server->service->config->http.listen;
    TcpAddress bound;
    int fd;

    while ((fd = activation_take_tcp()) >= 0) {
        tcp_adopt(fd, &bound);
        if (serve_tcp(server, fd, &bound, error) < 0)
            return error->code;
        if (g_strcmp0(wanted, server->service->listen) == 0)
            wanted = NULL;
    }
    if (!wanted)
        return 0;

    fd = tcp_listen(wanted, &bound, error);
    if (fd == -EADDRINUSE && server->service->listen)
        return error_set(error, fd,
                         "cannot listen on %s: the port is in use, and systemd listens on %s for llmd; to move that, "
                         "change ListenStream= with 'systemctl edit llmd.socket', not [http] listen",
                         wanted, server->service->listen);
    return fd < 0 ? fd : serve_tcp(server, fd, &bound, error);
}

int http_server_new(Service *service, HttpServer **ret, Error *error)
{
    HttpServer *server = *ret = g_memdup2(&(HttpServer){service, g_ptr_array_new()}, sizeof(HttpServer));

    service->tickets = tickets_new(service);

    int r = listen_on_tcp(server, error);
    if (r < 0)
        return r;

    Endpoint *local = add_endpoint(server, false);
    return listener_new_unix(service->home.run_dir, HOME_HTTP_SOCKET, on_accepted, local, &local->listener, error)
               ?: start_endpoint(local, error);
}

int http_server_check(const Config *config, Error *error)
{
    Endpoint unconnected = {0};

    if (config->http.listen && tcp_check_listen_host(config->http.listen, error) < 0)
        return error->code;
    /* Even without `listen`, since systemd may bring a socket. */
    if (!config->http.key_file)
        return 0;
    if (start_tls_daemon(config, &unconnected, error) < 0)
        return error->code;
    MHD_stop_daemon(unconnected.daemon);
    return 0;
}

static int listen_for_console(HttpServer *server, Error *error)
{
    TcpAddress bound;

    int fd = tcp_listen("127.0.0.1:0", &bound, error);
    if (fd < 0)
        return error_prefix(error, "cannot open the console");

    Endpoint *endpoint = add_endpoint(server, true);
    endpoint->tls = false;
    endpoint->only_console = true;
    endpoint->listener = listener_new(fd, on_accepted, endpoint);
    if (start_endpoint(endpoint, error) < 0) {
        g_clear_pointer(&endpoint->listener, listener_free);
        return -EIO;
    }
    server->console_address = tcp_address_to_text(&bound);
    log_info("the console is on %s", server->console_address);
    return 0;
}

int http_server_get_console_address(HttpServer *server, const char **ret, Error *error)
{
    int r = server->closed            ? error_set(error, -EHOSTDOWN, "llmd is stopping")
            : server->console_address ? 0
                                      : listen_for_console(server, error);

    if (r == 0)
        *ret = server->console_address;
    return r;
}

void http_server_close(HttpServer *server)
{
    server->closed = true;
    for (size_t i = 0; i < server->endpoints->len; i++)
        g_clear_pointer(&((Endpoint *)server->endpoints->pdata[i])->listener, listener_free);
}

bool http_server_is_sending(const HttpServer *server)
{
    for (size_t i = 0; i < server->endpoints->len; i++)
        for (const GList *item = ((Endpoint *)server->endpoints->pdata[i])->connections.head; item; item = item->next) {
            const HttpRequest *request = ((Connection *)item->data)->request;

            if (request && request->phase == PHASE_ANSWERED)
                return true;
        }
    return false;
}

static void stop_daemon(Endpoint *endpoint)
{
    Error error;

    endpoint->stopping = true;
    error_set(&error, -EHOSTDOWN, "llmd is stopping");
    for (GList *item = endpoint->connections.head; item; item = item->next)
        if (((Connection *)item->data)->request)
            http_request_interrupt(((Connection *)item->data)->request, &error);

    /* This also leaves none suspended, on which libmicrohttpd insists. */
    for (int i = 0; i < TURNS_TO_FLUSH; i++)
        MHD_run(endpoint->daemon);
    MHD_stop_daemon(g_steal_pointer(&endpoint->daemon));
}

void http_server_stop(HttpServer *server)
{
    http_server_close(server);
    for (size_t i = 0; i < server->endpoints->len; i++) {
        Endpoint *endpoint = server->endpoints->pdata[i];

        g_clear_pointer(&endpoint->ready, event_free);
        if (endpoint->daemon)
            stop_daemon(endpoint);
        g_clear_pointer(&endpoint->turn, timer_free);
        g_clear_pointer(&endpoint->trim, timer_free);
    }
    g_clear_pointer(&server->service->tickets, tickets_free);
}

void http_server_free(HttpServer *server)
{
    if (!server)
        return;
    for (size_t i = 0; i < server->endpoints->len; i++) {
        g_autofree Endpoint *endpoint = server->endpoints->pdata[i];

        g_queue_clear_full(&endpoint->recent_callers, recent_caller_free);
    }
    g_ptr_array_unref(server->endpoints);
    g_clear_pointer(&server->service->listen, g_free);
    g_free(server->console_address);
    g_free(server);
}
