/* What a browser sends to its proxy. A request that is taken is read to its very end, and names a plain host. */
#include <poll.h>

#include "agent-fuzz.h"
#include "agent/tools/web/socks.h"

static bool exchange(const void *data, short direction, void *bytes, size_t size)
{
    FuzzInput *input = (FuzzInput *)data;

    if (direction == POLLOUT || size > input->size)
        return direction == POLLOUT;
    memcpy(bytes, input->data, size);
    input->data += size;
    input->size -= size;
    return true;
}

FUZZ_TARGET(input)
{
    const uint8_t *greeting = (const uint8_t *)input->data;
    g_auto(Url) url = {0}, again = {0};

    if (!socks_read_target(exchange, input, &url))
        return;

    const uint8_t *request = greeting + 2 + greeting[1], *port = request + 5 + request[4];
    g_assert_true((const uint8_t *)input->data == port + 2);
    g_assert_cmpint(url_parse(url.text, NULL, &again, NULL), ==, 0);
    g_assert_cmpstr(again.host, ==, url.host);

    g_autofree char *end = g_strdup_printf(":%d/", port[0] << 8 | port[1]);
    g_assert_true(g_str_has_suffix(url.text, end) && count_in(url.text, "/") == 3 && !strpbrk(url.text, "?#@"));
}
