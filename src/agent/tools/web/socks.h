/* socks.h: a server's side of SOCKS 5 (RFC 1928), as far as Chromium uses it. */
#pragma once

#include "agent/tools/web/route.h"

/* Reads or writes exactly `size` bytes. `direction` is POLLIN or POLLOUT. */
typedef bool (*SocksFunc)(const void *data, short direction, void *bytes, size_t size);

/* Reads the greeting and the request, and no byte after them. */
bool socks_read_target(SocksFunc exchange, const void *data, Url *ret);
bool socks_reply(SocksFunc exchange, const void *data, bool is_connected);
