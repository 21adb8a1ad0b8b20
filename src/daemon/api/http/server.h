/* server.h: HTTP on http.sock and, if the settings or systemd name an address, on TCP. libmicrohttpd speaks the
 * protocol, on our loop; connection.h knows who is at the other end, request.h reads and answers, and dialect.h
 * translates. */
#pragma once

#include "daemon/api/service.h"

typedef struct HttpServer HttpServer;

/* Also sets `service->listen`. Blocks. Sets *ret even if it fails, so that what it opened is closed as usual. */
int http_server_new(Service *service, HttpServer **ret, Error *error);
/* Fails as that would on account of the address, the certificate or its key, but takes no port. Blocks. */
int http_server_check(const Config *config, Error *error);
/* The HOST:PORT at which a browser on this machine finds the console. If the service's own port will not do, this opens
 * one on loopback that serves nothing else. */
int http_server_get_console_address(HttpServer *server, const char **ret, Error *error);
/* Takes no more connections. Those that it has end after their next answer. */
void http_server_close(HttpServer *server);
bool http_server_is_sending(const HttpServer *server);
/* Closes it, and tells those who wait that llmd is stopping. Free the server after loop_finish(). */
void http_server_stop(HttpServer *server);
void http_server_free(HttpServer *server);
