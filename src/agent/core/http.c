#include "agent/core/http.h"

#include <string.h>

#include "base/libcurl.h"
#include "base/uri.h"

#define DEFAULT_MAX_BYTES ((size_t)32 << 20)
#define MAX_HEADER_BYTES (128 * 1024)
#define CONNECT_TIMEOUT_SEC 30L

/* What libcurl's callbacks share. */
typedef struct Transfer {
    const HttpRequest *request;
    HttpResponse *response;
    CURL *easy;
    struct curl_slist *headers, *route;
    char *host;
    size_t n_header_bytes;
    bool connected; /* from here on, the server may have seen the request */
    bool in_body, has_enough;
    Error failure, refusal; /* from a callback; after a refusal, another address of the host may still do */
    char detail[CURL_ERROR_SIZE];
} Transfer;

struct HttpConnection {
    Transfer transfer;
    CURLM *multi; /* it owns the connection */
    curl_socket_t fd;
};

void http_response_clear(HttpResponse *response)
{
    json_decref(response->headers);
    if (response->body)
        g_string_free(response->body, true);
    *response = (HttpResponse){0};
}

static void transfer_clear(Transfer *transfer)
{
    if (transfer->easy) {
        curl.easy_cleanup(transfer->easy);
        curl.slist_free_all(transfer->headers);
        curl.slist_free_all(transfer->route);
    }
    g_free(transfer->host);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Transfer, transfer_clear)

static curl_socket_t on_open_socket(void *data, curlsocktype purpose, struct curl_sockaddr *address)
{
    Transfer *transfer = data;
    const HttpRequest *request = transfer->request;

    if (request->check_address && request->check_address(&address->addr, request->data, &transfer->refusal) < 0)
        return CURL_SOCKET_BAD;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the type */
static int on_connected(void *data, char *peer, char *local, int peer_port, int local_port)
{
    ((Transfer *)data)->connected = true;
    return CURL_PREREQFUNC_OK;
}

void http_headers_add_line(json_t *headers, const char *line, size_t size)
{
    const char *colon = memchr(line, ':', size);
    g_autofree char *name = colon ? g_ascii_strdown(line, colon - line) : NULL;

    if (!name || !g_str_is_ascii(name))
        return;

    g_autofree char *value = g_strstrip(g_strndup(colon + 1, line + size - colon - 1));
    const char *earlier = json_get_string(headers, name);
    g_autofree char *joined = earlier && strcmp(earlier, value) != 0 ? g_strjoin(", ", earlier, value, NULL) : NULL;

    json_object_set_new(headers, name, json_string_lossy(joined ?: value, -1));
}

static size_t on_header(const char *line, size_t one, size_t size, void *data)
{
    Transfer *transfer = data;
    long status = 0;

    transfer->n_header_bytes += size;
    if (transfer->n_header_bytes > MAX_HEADER_BYTES) {
        error_set(&transfer->failure, -E2BIG, "%s sent more than %d KB of headers", transfer->host,
                  MAX_HEADER_BYTES / 1024);
        return CURL_WRITEFUNC_ERROR;
    }
    if (transfer->in_body)
        return size;

    curl.easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    transfer->response->status = (int)status;
    /* What came before belonged to an interim response. */
    if (size > 5 && memcmp(line, "HTTP/", 5) == 0)
        json_object_clear(transfer->response->headers);
    else
        http_headers_add_line(transfer->response->headers, line, size);
    return size;
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *data)
{
    Transfer *transfer = data;
    const HttpRequest *request = transfer->request;
    size_t max_bytes = request->max_bytes ?: DEFAULT_MAX_BYTES;
    int r = 0;

    transfer->in_body = true;
    if (request->receive) {
        r = request->receive(transfer->response, bytes, size, request->data, &transfer->failure);
    } else if (size > max_bytes - transfer->response->body->len) {
        r = error_set(&transfer->failure, -E2BIG, "%s sent more than the limit of %zu bytes", transfer->host,
                      max_bytes);
    } else {
        g_string_append_len(transfer->response->body, bytes, (gssize)size);
    }
    transfer->has_enough = r > 0;
    transfer->failure.code = MIN(r, 0);
    return r == 0 ? size : CURL_WRITEFUNC_ERROR;
}

static bool is_this_machine(const char *host)
{
    return g_ascii_strcasecmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
           (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host));
}

static void set_route(Transfer *transfer)
{
    const HttpRequest *request = transfer->request;

    if (request->proxy || is_this_machine(transfer->host)) {
        curl.easy_setopt(transfer->easy, CURLOPT_PROXY, request->proxy ?: "");
        curl.easy_setopt(transfer->easy, CURLOPT_NOPROXY, "");
    }
    if (request->address) {
        g_autofree char *rule = strchr(request->address, ':') ? g_strconcat("::[", request->address, "]:", NULL)
                                                              : g_strconcat("::", request->address, ":", NULL);

        transfer->route = curl.slist_append(NULL, rule);
        curl.easy_setopt(transfer->easy, CURLOPT_CONNECT_TO, transfer->route);
    }
}

/* All that requests and bare connections have in common. */
static int set_up(Transfer *transfer, Error *error)
{
    g_autoptr(GUri) uri = g_uri_parse(transfer->request->url, URI_FLAGS, NULL);

    if (!uri || !g_strv_contains((const char *[]){"http", "https", NULL}, g_uri_get_scheme(uri)) ||
        !g_uri_get_host(uri) || !g_uri_get_host(uri)[0])
        return error_set(error, -EINVAL, "the URL must start with http:// or https:// and a host");
    transfer->host = g_strdup(g_uri_get_host(uri));

    int r = cancel_check(transfer->request->cancel, error) ?: libcurl_load(error);
    if (r < 0)
        return r;

    CURL *easy = transfer->easy = curl.easy_init();
    if (!easy)
        return error_set(error, -EIO, "cannot start libcurl");

    curl.easy_setopt(easy, CURLOPT_URL, transfer->request->url);
    curl.easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
    curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Otherwise removing a handle waits for its resolver thread. */
    curl.easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl.easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SEC);
    curl.easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl.easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_open_socket);
    curl.easy_setopt(easy, CURLOPT_OPENSOCKETDATA, transfer);
    libcurl_trust_system(easy);
    set_route(transfer);
    return 0;
}

bool http_is_header_name(const char *name)
{
    return name[0] && !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "!#$%&'*+-.^_`|~")];
}

static bool is_sendable(const char *name, const char *value)
{
    for (const char *c = value; c && *c; c++)
        if (g_ascii_iscntrl(*c))
            return false;
    return value && http_is_header_name(name);
}

static int set_headers(Transfer *transfer, Error *error)
{
    const char *name;
    json_t *value;

    transfer->headers = curl.slist_append(NULL, "Expect:");
    json_object_foreach(transfer->request->headers, name, value) {
        const char *text = json_string_value(value);

        if (!is_sendable(name, text))
            return error_set(error, -EINVAL, "the header '%s' has a character that cannot be sent", name);

        /* To libcurl, "Name:" means no header, and "Name;" an empty one. */
        g_autofree char *line = g_strconcat(name, text[0] ? ": " : ";", text, NULL);
        transfer->headers = curl.slist_append(transfer->headers, line);
    }
    curl.easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
    return 0;
}

static void set_message(Transfer *transfer)
{
    const HttpRequest *request = transfer->request;
    const char *method = request->method ?: request->body ? "POST" : "GET";
    CURL *easy = transfer->easy;

    if (request->body || g_strv_contains((const char *[]){"POST", "PUT", "PATCH", NULL}, method)) {
        curl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        curl.easy_setopt(easy, CURLOPT_POSTFIELDS, request->body ?: "");
    }
    curl.easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    if (strcmp(method, "HEAD") == 0)
        curl.easy_setopt(easy, CURLOPT_NOBODY, 1L);
    curl.easy_setopt(easy, CURLOPT_USERAGENT, "llm-agent/" LLMD_VERSION);
    curl.easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
    curl.easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)(request->check_address || request->at_most_once));
    curl.easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)(request->check_address != NULL));
    curl.easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
    curl.easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl.easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl.easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

static int explain(const Transfer *transfer, CURLcode code, Error *error)
{
    const char *detail = transfer->detail[0] ? transfer->detail : curl.easy_strerror(code);
    const Error *own = transfer->failure.code ? &transfer->failure : transfer->connected ? NULL : &transfer->refusal;

    if (code == CURLE_OK || transfer->has_enough)
        return 0;
    if (own && own->code) {
        if (error)
            *error = *own;
        return own->code;
    }
    if (code == CURLE_URL_MALFORMAT)
        return error_set(error, -EINVAL, "the URL at %s is malformed", transfer->host);
    if (!transfer->connected)
        return error_set(error, -EHOSTDOWN, "cannot reach %s: %s", transfer->host, detail);
    return error_set(error, -EIO, "the exchange with %s broke off: %s", transfer->host, detail);
}

/* Leaves the handle in `multi`. */
static int perform(Transfer *transfer, CURLM *multi, Error *error)
{
    const Cancel *cancel = transfer->request->cancel;
    CURLMcode code = curl.multi_add_handle(multi, transfer->easy);
    int n;

    while (code == CURLM_OK && curl.multi_perform(multi, &n) == CURLM_OK) {
        const CURLMsg *done = curl.multi_info_read(multi, &n);
        if (done)
            return explain(transfer, done->data.result, error);

        code = curl.multi_poll(multi, &(struct curl_waitfd){cancel_fd(cancel), CURL_WAIT_POLLIN}, cancel ? 1 : 0,
                               G_MAXINT, NULL);
        int r = cancel_check(cancel, error);
        if (r == -ETIMEDOUT)
            return error_set(error, r, "the request to %s timed out", transfer->host);
        if (r < 0)
            return r;
    }
    return error_set(error, -EIO, "libcurl failed while talking to %s", transfer->host);
}

static void multi_free(void *multi)
{
    curl.multi_cleanup(multi);
}

/* It holds the thread's connections between two requests. */
static GPrivate idle_multi = G_PRIVATE_INIT(multi_free);

int http_send(const HttpRequest *request, HttpResponse *response, Error *error)
{
    g_auto(Transfer) transfer = {request, response};

    http_response_clear(response);
    *response = (HttpResponse){.headers = json_object(), .body = g_string_new(NULL)};

    int r = set_up(&transfer, error) ?: set_headers(&transfer, error);
    if (r < 0)
        return r;
    set_message(&transfer);

    /* Taken while in use, so that `receive` can send a request of its own. */
    CURLM *multi = g_private_get(&idle_multi) ?: curl.multi_init();
    g_private_set(&idle_multi, NULL);
    r = perform(&transfer, multi, error);
    curl.multi_remove_handle(multi, transfer.easy);
    g_private_replace(&idle_multi, multi);
    return r;
}

int http_connect(const HttpRequest *request, HttpConnection **ret, Error *error)
{
    g_autoptr(HttpConnection) connection = g_new0(HttpConnection, 1);
    Transfer *transfer = &connection->transfer;

    transfer->request = request;
    int r = set_up(transfer, error);
    if (r < 0)
        return r;

    curl.easy_setopt(transfer->easy, CURLOPT_CONNECT_ONLY, 1L);
    curl.easy_setopt(transfer->easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    /* TLS must not agree on HTTP/2. */
    curl.easy_setopt(transfer->easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    connection->multi = curl.multi_init();
    r = perform(transfer, connection->multi, error);
    if (r < 0)
        return r;

    transfer->request = NULL;
    curl.easy_getinfo(transfer->easy, CURLINFO_ACTIVESOCKET, &connection->fd);
    *ret = g_steal_pointer(&connection);
    return 0;
}

void http_connection_free(HttpConnection *connection)
{
    if (!connection)
        return;
    if (connection->multi) {
        curl.multi_remove_handle(connection->multi, connection->transfer.easy);
        curl.multi_cleanup(connection->multi);
    }
    transfer_clear(&connection->transfer);
    g_free(connection);
}

int http_connection_get_fd(const HttpConnection *connection)
{
    return connection->fd;
}

static int report_break(const HttpConnection *connection, CURLcode code, Error *error)
{
    return error_set(error, -EIO, "the connection to %s broke: %s", connection->transfer.host,
                     curl.easy_strerror(code));
}

ssize_t http_connection_read(HttpConnection *connection, void *bytes, size_t size, Error *error)
{
    size_t n_read = 0;
    CURLcode code = curl.easy_recv(connection->transfer.easy, bytes, size, &n_read);

    if (code == CURLE_AGAIN)
        return -EAGAIN;
    return code == CURLE_OK ? (ssize_t)n_read : report_break(connection, code, error);
}

int http_connection_write(HttpConnection *connection, const void *bytes, size_t size, const Cancel *cancel,
                          Error *error)
{
    for (size_t done = 0; done < size;) {
        size_t n_sent = 0;
        CURLcode code = curl.easy_send(connection->transfer.easy, (const char *)bytes + done, size - done, &n_sent);

        if (code != CURLE_OK && code != CURLE_AGAIN)
            return report_break(connection, code, error);
        done += n_sent;

        int r = n_sent ? 0 : cancel_poll(cancel, &(struct pollfd){connection->fd, POLLOUT}, 1, -1, error);
        if (r < 0)
            return r;
    }
    return 0;
}
