/* http.h: a blocking HTTP client on libcurl, which it loads on first use. It follows no redirect. */
#pragma once

#include <sys/socket.h>

#include "agent/core/cancel.h"
#include "base/json.h"

/* Starts as zeroes. */
typedef struct HttpResponse {
    int status;
    json_t *headers; /* from lower-case names to strings */
    GString *body;
} HttpResponse;

void http_response_clear(HttpResponse *response);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HttpResponse, http_response_clear)

typedef struct HttpRequest {
    const char *method; /* NULL: POST with a body, and else GET */
    const char *url;    /* http or https */
    json_t *headers;    /* from names to strings, or NULL; a control character in one is refused */
    const char *body;
    size_t body_size;
    size_t max_bytes;     /* of a body that is collected, after decompression; 0 means 32 MB */
    const char *proxy;    /* NULL: as the environment says, but none for this machine; "": none */
    const char *address;  /* if set, the IP address to reach in place of the URL's host, also through a proxy */
    bool at_most_once;    /* takes a new connection: if a kept one breaks, libcurl sends the request again */
    const Cancel *cancel; /* the only limit on the whole transfer's time */

    /* If set, it gets the body in place of `response->body`, once status and headers are there. It returns 0 for more,
     * 1 to end the transfer with success, or fails. */
    int (*receive)(const HttpResponse *response, const char *bytes, size_t size, void *data, Error *error);
    /* If set, it is asked before each connection, and may fail. The request then shares no connection. */
    int (*check_address)(const struct sockaddr *address, void *data, Error *error);
    void *data;
} HttpRequest;

/* Any status is a success. Fails with -EHOSTDOWN if the server cannot have seen the request. A message names the host
 * but not the rest of the URL, which may hold a token. A thread keeps its connections for its next requests. */
int http_send(const HttpRequest *request, HttpResponse *response, Error *error);

bool http_is_header_name(const char *name);
/* Adds a line of a response's head. The values of a name that repeats are joined by commas. */
void http_headers_add_line(json_t *headers, const char *line, size_t size);

/* A bare stream to the URL's host, through the proxy and for https with TLS, as a WebSocket needs. One thread at a time
 * may use it. */
typedef struct HttpConnection HttpConnection;

/* Sends nothing. Of `request` it reads `url`, `proxy`, `address`, `cancel`, `check_address` and `data`. */
int http_connect(const HttpRequest *request, HttpConnection **ret, Error *error);
void http_connection_free(HttpConnection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpConnection, http_connection_free)

/* To wait on, but only after a read has given -EAGAIN: TLS may hold more. */
int http_connection_get_fd(const HttpConnection *connection);
/* Does not wait. Returns the number of bytes, 0 at the end, or fails; with -EAGAIN, `error` is not set. */
ssize_t http_connection_read(HttpConnection *connection, void *bytes, size_t size, Error *error);
/* Waits until all of it is sent. */
int http_connection_write(HttpConnection *connection, const void *bytes, size_t size, const Cancel *cancel,
                          Error *error);
