/* The stand-ins for networks, programs and files. */
#include <sys/wait.h>
#include <unistd.h>

#include "agent-fuzz.h"
#include "agent/channels/link.h"
#include "agent/channels/store.h"
#include "agent/core/child.h"
#include "agent/core/server.h"
#include "agent/mcp/cache.h"
#include "agent/memory/facts/core-files.h"
#include "agent/tools/html.h"
#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"

STAND_IN(cancel_poll);
STAND_IN(child_capture);
STAND_IN(child_run);
STAND_IN(child_start);
STAND_IN(exchange_add_header);
STAND_IN(exchange_get_header);
STAND_IN(exchange_get_parameter);
STAND_IN(exchange_reply);
STAND_IN(exchange_send_event);
STAND_IN(g_async_queue_timeout_pop);
STAND_IN(g_thread_join);
STAND_IN(g_thread_new);
STAND_IN(g_thread_try_new);
STAND_IN(html_to_markdown);
STAND_IN(http_connect);
STAND_IN(http_connection_free);
STAND_IN(http_connection_get_fd);
STAND_IN(http_connection_read);
STAND_IN(http_connection_write);
STAND_IN(http_send);
STAND_IN(link_connected);
STAND_IN(log_line);
STAND_IN(mcp_cache_write);
STAND_IN(memory_file_write);
STAND_IN(secret_read);
STAND_IN(server_start);
STAND_IN(subprocess_private_dir);

/* So that a reader must keep what is unfinished. */
#define PIECE_BYTES 61

/* After this long, by the clock that fuzz.c keeps, a client hangs up. */
#define PATIENCE_USEC 5000

static Parts *script;
static json_t *happenings;

void outside_play(Parts *parts)
{
    script = parts;
    json_decref(happenings);
    happenings = json_array();
}

Parts *outside_get_script(void)
{
    return script;
}

json_t *outside_note(json_t *entry)
{
    g_assert_cmpint(json_array_append_new(happenings, entry), ==, 0);
    return entry;
}

const json_t *outside_get_log(void)
{
    return happenings;
}

size_t outside_count(const char *key)
{
    size_t n = 0;

    for (size_t i = 0; i < json_array_size(happenings); i++)
        n += json_get(json_array_get(happenings, i), key) != NULL;
    return n;
}

static int refuse(Error *error)
{
    return error_set(error, -EHOSTDOWN, "the input is over");
}

/* Returns the first line. */
static char *take_message(HttpResponse *ret)
{
    const GString *part = parts_take(script);
    const char *gap = g_ascii_isalnum(part->str[0]) ? strstr(part->str, "\n\n") : NULL;
    const char *body = gap ? gap + 2 : part->str;
    g_autofree char *head = gap ? g_utf8_make_valid(part->str, gap - part->str) : g_strdup("200");
    g_auto(GStrv) lines = g_strsplit(head, "\n", -1);

    *ret = (HttpResponse){(int)MIN(g_ascii_strtoull(head, NULL, 10), 999), json_object(),
                          g_string_new_len(body, part->str + part->len - body)};
    for (char **line = lines + 1; *line; line++)
        http_headers_add_line(ret->headers, *line, strlen(*line));
    return g_strdup(lines[0]);
}

int fake_http_send(const HttpRequest *request, HttpResponse *response, Error *error)
{
    outside_note(json_pack("{so}", "url", json_string_lossy(request->url, -1)));
    if (parts_are_over(script))
        return refuse(error);
    http_response_clear(response);
    g_free(take_message(response));
    if (!request->receive)
        return 0;

    g_autoptr(GString) body = response->body;
    int r = 0;

    response->body = g_string_new(NULL);
    for (size_t i = 0; r == 0 && i < body->len; i += PIECE_BYTES)
        r = request->receive(response, body->str + i, MIN(body->len - i, PIECE_BYTES), request->data, error);
    return MIN(r, 0);
}

/* Nothing takes time here, and so what has not happened yet never will. */
int fake_cancel_poll(const Cancel *cancel, struct pollfd *fds, size_t n_fds, int timeout_msec, Error *error)
{
    return real_cancel_poll(cancel, fds, n_fds, 0, error) ?: timeout_msec < 0 ? refuse(error) : 0;
}

/* Two threads would take the parts in any order. */
GThread *fake_g_thread_new(const char *name, GThreadFunc func, void *data)
{
    static GThread ended;

    func(data);
    return &ended;
}

void *fake_g_thread_join(GThread *thread)
{
    return NULL;
}

GThread *fake_g_thread_try_new(const char *name, GThreadFunc func, void *data, GError **error)
{
    return NULL;
}

void *fake_g_async_queue_timeout_pop(GAsyncQueue *queue, guint64 timeout)
{
    return g_async_queue_try_pop(queue);
}

/* WebSockets */

struct HttpConnection {
    GString *input; /* NULL before the handshake */
};

int fake_http_connect(const HttpRequest *request, HttpConnection **ret, Error *error)
{
    *ret = g_new0(HttpConnection, 1);
    return 0;
}

void fake_http_connection_free(HttpConnection *connection)
{
    if (connection && connection->input)
        g_string_free(connection->input, true);
    g_free(connection);
}

int fake_http_connection_get_fd(const HttpConnection *connection)
{
    return -1;
}

int fake_http_connection_write(HttpConnection *connection, const void *bytes, size_t size, const Cancel *cancel,
                               Error *error)
{
    if (connection->input)
        return 0;

    /* The request ends with its key. */
    g_autofree char *salted =
        g_strdup_printf("%.24s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", (const char *)bytes + size - 28);
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);
    guint8 digest[20];

    g_checksum_update(sum, (const guchar *)salted, -1);
    g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});

    g_autofree char *accept = g_base64_encode(digest, sizeof digest);
    connection->input = g_string_append(g_string_new(parts_take(script)->str), "\n\n");
    g_string_replace(connection->input, "\n", "\r\n", 0);
    g_string_replace(connection->input, "ACCEPT", accept, 0);
    return 0;
}

ssize_t fake_http_connection_read(HttpConnection *connection, void *bytes, size_t size, Error *error)
{
    GString *input = connection->input;

    if (input->len == 0 && !parts_are_over(script)) {
        const GString *part = parts_take(script);
        size_t length = MIN(part->len, UINT16_MAX);

        /* A binary frame, with its length in the shortest form. */
        g_string_append_c(g_string_append_c(input, (char)0x82), (char)MIN(length, 126));
        if (length >= 126)
            g_string_append_len(input, (char[]){(char)(length >> 8), (char)length}, 2);
        g_string_append_len(input, part->str, (gssize)length);
    }
    size = MIN(size, input->len);
    memcpy(bytes, input->str, size);
    g_string_erase(input, 0, (gssize)size);
    return (ssize_t)size;
}

/* Servers */

typedef struct FakeExchange {
    Exchange exchange;
    json_t *headers, *entry;
    json_t *sent; /* the headers of all replies so far */
    GHashTable *parameters;
} FakeExchange;

static void serve_one(const ServerOptions *options, json_t *sent)
{
    g_auto(HttpResponse) request = {0};
    g_autofree char *line = take_message(&request);
    char *query = line, *method = strsep(&query, " "), *path = strsep(&query, "?") ?: "/";
    g_autoptr(GHashTable) parameters = g_uri_parse_params(query ?: "", -1, "&", G_URI_PARAMS_NONE, NULL);
    g_autoptr(Cancel) patience = cancel_new(NULL, PATIENCE_USEC);
    json_t *body = NULL;

    json_parse(request.body->str, request.body->len, NULL, &body, NULL);

    json_t *entry = outside_note(json_pack("{ss ss so*}", "path", path, "method", method, "request", body));
    FakeExchange fake = {
        {method, path, request.body->str, request.body->len, patience}, request.headers, entry, sent, parameters};
    options->handle(&fake.exchange, options->data);
    g_assert_true(!json_get(entry, "status") != !json_get(entry, "events"));
}

int fake_server_start(const ServerOptions *options, Server **ret, Error *error)
{
    g_autoptr(json_t) sent = json_object();

    while (!parts_are_over(script))
        serve_one(options, sent);
    return refuse(error);
}

const char *fake_exchange_get_header(Exchange *exchange, const char *name)
{
    const FakeExchange *fake = (FakeExchange *)exchange;
    g_autofree char *folded = g_ascii_strdown(name, -1);
    const char *value = json_get_string(fake->headers, folded);

    return g_strcmp0(value, "ECHO") == 0 ? json_get_string(fake->sent, name) : value;
}

const char *fake_exchange_get_parameter(Exchange *exchange, const char *name)
{
    GHashTable *parameters = ((FakeExchange *)exchange)->parameters;

    return parameters ? g_hash_table_lookup(parameters, name) : NULL;
}

void fake_exchange_add_header(Exchange *exchange, const char *name, const char *value)
{
    assert_printable(value, "");
    json_object_set_new(((FakeExchange *)exchange)->sent, name, json_string(value));
}

void fake_exchange_reply(Exchange *exchange, int status, json_t *body)
{
    json_t *entry = ((FakeExchange *)exchange)->entry;

    g_assert_null(json_get(entry, "status"));
    json_object_update_new(entry, json_pack("{si so*}", "status", status, "body", body));
}

int fake_exchange_send_event(Exchange *exchange, const char *name, const char *id, const json_t *value)
{
    json_t *entry = ((FakeExchange *)exchange)->entry;

    if (!json_get(entry, "events"))
        json_object_set_new(entry, "events", json_array());
    g_assert_cmpint(json_array_append_new(json_get(entry, "events"), json_deep_copy(value)), ==, 0);
    return 0;
}

/* Programs and files */

/* The shipped skills and workflows are looked for from here. */
const char *fake_subprocess_private_dir(void)
{
    static char *path;

    return path = path ?: home_path("installed/lib/llmd");
}

int fake_child_start(const Launch *launch, Child **ret, Error *error)
{
    return error_set(error, -ENOENT, "no program runs here");
}

int fake_child_run(const Launch *launch, GBytes *input, ChildOutputFunc func, void *data, const Cancel *cancel,
                   int *ret_status, Error *error)
{
    const char *last = launch->arguments[g_strv_length((char **)launch->arguments) - 1];
    g_auto(HttpResponse) output = {0};

    g_free(take_message(&output));

    const char *errors = json_get_string(output.headers, "stderr") ?: "";
    int status = output.status % 200;
    outside_note(json_pack("{so si}", "program", json_string_lossy(last, -1), "status", status));
    *ret_status = W_EXITCODE(status, 0);
    return func(STDOUT_FILENO, output.body->str, output.body->len, data, error)
               ?: func(STDERR_FILENO, errors, strlen(errors), data, error);
}

/* Here the part is all that it prints, and it succeeds. */
int fake_child_capture(const Launch *launch, GBytes *input, size_t max_bytes, const Cancel *cancel, GString **ret,
                       Error *error)
{
    const GString *part = parts_take(script);

    if (ret)
        *ret = g_string_new_len(part->str, (gssize)part->len);
    return 0;
}

int fake_html_to_markdown(const HtmlPage *page, const Cancel *cancel, json_t **ret, Error *error)
{
    const char *title = parts_take_text(script);

    *ret = json_pack("{ss ss}", "title", title, "markdown", parts_take_text(script));
    return 0;
}

int fake_secret_read(const char *path, char **ret, Error *error)
{
    *ret = g_strdup("this-is-not-a-secret");
    return 0;
}

int fake_memory_file_write(const char *path, const char *bytes, size_t size, Error *error)
{
    g_autofree char *canonical = g_canonicalize_filename(path, NULL);

    g_assert_true(path_is_within(canonical, state_dir()));
    return real_memory_file_write(path, bytes, size, error);
}

/* These would carry over from one input to the next, or flood the terminal. */

void fake_link_connected(Link *link, const char *detail)
{
    link->connected_usec = 1;
}

void fake_mcp_cache_write(const McpDefinition *definition, const McpMemo *memo)
{
}

void fake_log_line(int level, const char *format, ...)
{
}

/* These take most of the time, also in SQLite and GLib, which the linker cannot change. */

int fsync(int fd)
{
    return 0;
}

int fdatasync(int fildes)
{
    return 0;
}
