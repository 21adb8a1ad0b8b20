#include "agent/tools/web/relay.h"

#include <arpa/inet.h>
#include <stdatomic.h>
#include <unistd.h>

#include "agent/tools/web/download.h"
#include "agent/tools/web/settings.h"
#include "agent/tools/web/socks.h"
#include "base/files.h"

#define MAX_CONNECTIONS 256
/* All of a page's parts together may be this many times the limit for one. */
#define SIZE_FACTOR 10

struct Relay {
    const ToolCall *call;
    Cancel *cancel;
    int fd, port;
    GThread *listener;
    atomic_int_least64_t n_bytes_left;
    GMutex lock; /* for `refused` */
    json_t *refused;
};

typedef struct Client {
    Relay *relay;
    int fd;
} Client;

static bool exchange(const void *data, short direction, void *bytes, size_t size)
{
    const Client *client = data;

    for (char *next = bytes, *end = next + size; next < end;) {
        if (cancel_poll(client->relay->cancel, &(struct pollfd){client->fd, direction}, 1, -1, NULL) < 0)
            return false;

        ssize_t n = direction == POLLIN ? recv(client->fd, next, end - next, 0)
                                        : send(client->fd, next, end - next, MSG_NOSIGNAL);
        if (n == 0 || (n < 0 && errno != EAGAIN))
            return false;
        next += MAX(n, 0);
    }
    return true;
}

static void pump(const Client *client, HttpConnection *server)
{
    struct pollfd fds[] = {{client->fd, POLLIN}, {http_connection_get_fd(server), POLLIN}};
    Relay *relay = client->relay;
    char bytes[16384];

    for (;;) {
        ssize_t down = http_connection_read(server, bytes, sizeof bytes, NULL);
        if (down != -EAGAIN && (down <= 0 || atomic_fetch_sub(&relay->n_bytes_left, down) < down ||
                                !exchange(client, POLLOUT, bytes, down)))
            return;

        ssize_t up = recv(client->fd, bytes, sizeof bytes, 0);
        if (up == 0 || (up < 0 && errno != EAGAIN) ||
            (up > 0 && http_connection_write(server, bytes, up, relay->cancel, NULL) < 0))
            return;
        if (down < 0 && up < 0 && cancel_poll(relay->cancel, fds, G_N_ELEMENTS(fds), -1, NULL) < 0)
            return;
    }
}

static void *serve(void *data)
{
    g_autofree Client *client = data;
    auto_close int fd = client->fd;
    Relay *relay = client->relay;
    g_autoptr(HttpConnection) server = NULL;
    g_auto(Url) url = {0};

    if (!socks_read_target(exchange, client, &url))
        return NULL;

    int r = reach_includes(REACH_APPROVED, relay->call, url.host) ? route_connect(&url, relay->cancel, &server, NULL)
                                                                  : -EACCES;
    if (r == -EACCES) {
        g_mutex_lock(&relay->lock);
        json_object_set_new(relay->refused, url.host, json_true());
        g_mutex_unlock(&relay->lock);
    }

    if (socks_reply(exchange, client, r == 0) && r == 0)
        pump(client, server);
    return NULL;
}

static void *listen_for_clients(void *data)
{
    Relay *relay = data;
    g_autoptr(GPtrArray) threads = g_ptr_array_new();

    while (threads->len < MAX_CONNECTIONS &&
           cancel_poll(relay->cancel, &(struct pollfd){relay->fd, POLLIN}, 1, -1, NULL) > 0) {
        Client client = {relay, accept4(relay->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};

        if (client.fd >= 0)
            g_ptr_array_add(threads, g_thread_new("relay", serve, g_memdup2(&client, sizeof client)));
        else if (errno != EAGAIN && errno != ECONNABORTED)
            break;
    }
    fd_close(&relay->fd);
    for (size_t i = 0; i < threads->len; i++)
        g_thread_join(threads->pdata[i]);
    return NULL;
}

int relay_start(const ToolCall *call, Relay **ret, Error *error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, MAX_CONNECTIONS) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return error_set_errno(error, -errno, "cannot start the browser's proxy");

    Relay *relay = *ret = g_new0(Relay, 1);
    relay->call = call;
    relay->cancel = cancel_new(call->cancel, 0);
    relay->fd = g_steal_fd(&fd);
    relay->port = ntohs(address.sin_port);
    relay->n_bytes_left = web_settings()->max_bytes * SIZE_FACTOR;
    relay->refused = json_object();
    g_mutex_init(&relay->lock);
    relay->listener = g_thread_new("relay", listen_for_clients, relay);
    return 0;
}

int relay_get_port(const Relay *relay)
{
    return relay->port;
}

json_t *relay_finish(Relay *relay)
{
    json_t *refused = relay->refused;

    cancel_fire(relay->cancel);
    g_thread_join(relay->listener);
    cancel_free(relay->cancel);
    g_mutex_clear(&relay->lock);
    g_free(relay);
    return refused;
}
