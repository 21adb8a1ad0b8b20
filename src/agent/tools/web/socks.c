#include "agent/tools/web/socks.h"

#include <arpa/inet.h>
#include <poll.h>
#include <string.h>

enum {
    SOCKS_VERSION = 5,
    SOCKS_CONNECT = 1,
    SOCKS_BY_NAME = 3,
    SOCKS_NOT_ALLOWED = 2,
};

/* Chromium sends even an address as a name. */
bool socks_read_target(SocksFunc exchange, const void *data, Url *ret)
{
    uint8_t greeting[2], methods[UINT8_MAX], head[5];
    char name[UINT8_MAX + 1] = "";
    uint16_t port;

    if (!exchange(data, POLLIN, greeting, 2) || greeting[0] != SOCKS_VERSION ||
        !exchange(data, POLLIN, methods, greeting[1]) || !exchange(data, POLLOUT, (uint8_t[]){SOCKS_VERSION, 0}, 2) ||
        !exchange(data, POLLIN, head, 5) || head[1] != SOCKS_CONNECT || head[3] != SOCKS_BY_NAME ||
        !exchange(data, POLLIN, name, head[4]) || !exchange(data, POLLIN, &port, 2) || !g_str_is_ascii(name))
        return false;
    /* The URL would have another host or port than the one that was asked for. */
    if (strlen(name) != head[4] || strpbrk(name, "/?#@"))
        return false;

    g_autofree char *text = g_uri_join(G_URI_FLAGS_NONE, "http", NULL, name, ntohs(port), "/", NULL, NULL);
    return url_parse(text, NULL, ret, NULL) == 0;
}

bool socks_reply(SocksFunc exchange, const void *data, bool is_connected)
{
    uint8_t reply[10] = {SOCKS_VERSION, is_connected ? 0 : SOCKS_NOT_ALLOWED, 0, 1};

    return exchange(data, POLLOUT, reply, sizeof reply);
}
