/* The methods that redact a text with no model involved. */
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/api/call.h"
#include "daemon/core/loop.h"
#include "daemon/gate/redact/stream.h"

typedef struct Redacting {
    Call *call;
    Config *config;
    Charge memory;
    RedactStream *stream;
    GString *window;
    GString *text, *findings; /* either may be NULL */
    bool at_end;
    Error error;

    json_t *reply; /* of Redact */

    /* Of RedactStream, which reads a window, has it scanned, and writes the result, in turns. */
    int fd;
    struct event *readable, *writable;
    size_t n_sent;
    bool scanning, abandoned;
} Redacting;

static void free_string(GString *string)
{
    if (string)
        g_string_free(string, TRUE);
}

/* Ends the call too. */
static void finish(void *data)
{
    g_autofree Redacting *redacting = data;

    if (redacting->readable) {
        event_free(redacting->readable);
        event_free(redacting->writable);
        close(redacting->fd);
    }
    redact_stream_free(redacting->stream);
    free_string(redacting->window);
    free_string(redacting->text);
    free_string(redacting->findings);
    charge_clear(&redacting->memory);
    config_unref(redacting->config);
    if (redacting->error.code)
        call_fail(redacting->call, &redacting->error);
    else
        call_reply(redacting->call, redacting->reply ?: json_object());
}

static int redacting_new(Call *call, size_t n_bytes, Redacting **ret, Error *error)
{
    Gate *gate = &call->service->gate;
    g_autofree Redacting *redacting = g_new0(Redacting, 1);

    int r =
        charge_set(&redacting->memory, gate->accounts, call->caller->account, RESOURCE_BYTES, (int64_t)n_bytes, error);
    if (r < 0)
        return r;
    redacting->call = call;
    redacting->config = config_ref(gate->policy.config);
    redacting->stream =
        redact_stream_new(redact_settings_get(redacting->config), call->caller->domain, STREAM_MARGIN_BYTES);
    *ret = g_steal_pointer(&redacting);
    return 0;
}

static int advance(Redacting *redacting)
{
    return redact_stream_advance(redacting->stream, redacting->window, redacting->at_end, redacting->text,
                                 redacting->findings, &redacting->error);
}

static void redact_whole(void *data)
{
    Redacting *redacting = data;
    json_t *findings;

    if (advance(redacting) == 0 &&
        json_parse(redacting->findings->str, redacting->findings->len, NULL, &findings, &redacting->error) == 0)
        redacting->reply = json_pack("{ss so}", "text", redacting->text->str, "findings", findings);
}

static int method_redact(Call *call, Error *error)
{
    static const Field fields[] = {{"text", FIELD_STRING, .required = true}, {0}};
    Redacting *redacting;
    const char *text;

    if (fields_read_strict(fields, call->parameters, &text, error) < 0)
        return -EINVAL;
    if (strlen(text) > STREAM_WINDOW_BYTES)
        return error_set_field(error, -E2BIG, "text", "is larger than the limit of %d kB; RedactStream takes any size",
                               STREAM_WINDOW_BYTES >> 10);

    int r = redacting_new(call, STREAM_MEMORY_BYTES / STREAM_WINDOW_BYTES * strlen(text), &redacting, error);
    if (r < 0)
        return r;
    redacting->window = g_string_new(text);
    redacting->text = g_string_new(NULL);
    redacting->findings = g_string_new(NULL);
    redacting->at_end = true;
    loop_offload(LANE_COMPUTE, redact_whole, finish, redacting);
    return 0;
}

static GString *get_output(const Redacting *redacting)
{
    return redacting->text ?: redacting->findings;
}

/* Puts the reply that announces the output before it. */
static void announce_output(Redacting *redacting)
{
    GString *output = get_output(redacting);
    g_autofree char *reply = g_strdup_printf("{\"parameters\":{\"size\":%zu},\"continues\":true}", output->len);

    g_string_prepend_len(output, reply, (gssize)strlen(reply) + 1);
    redacting->n_sent = 0;
}

static void scan_window(void *data)
{
    if (advance(data) == 0)
        announce_output(data);
}

static void on_scanned(void *data)
{
    Redacting *redacting = data;

    redacting->scanning = false;
    if (redacting->abandoned || redacting->error.code)
        finish(redacting);
    else
        event_add(redacting->writable, NULL);
}

static void on_readable(evutil_socket_t fd, short what, void *data)
{
    Redacting *redacting = data;
    GString *window = redacting->window;
    size_t n_held = window->len;
    ssize_t n = recv(fd, g_string_set_size(window, STREAM_WINDOW_BYTES)->str + n_held, STREAM_WINDOW_BYTES - n_held,
                     MSG_DONTWAIT);

    if (n < 0 && errno != EAGAIN && errno != EINTR) {
        error_set_errno(&redacting->error, -errno, "cannot read the text");
        finish(redacting);
        return;
    }
    g_string_truncate(window, n_held + (size_t)MAX(n, 0));
    redacting->at_end = n == 0;
    redacting->scanning = redacting->at_end || window->len == STREAM_WINDOW_BYTES;
    if (redacting->scanning)
        loop_offload(LANE_COMPUTE, scan_window, on_scanned, redacting);
    else
        event_add(redacting->readable, NULL);
}

static void on_writable(evutil_socket_t fd, short what, void *data)
{
    Redacting *redacting = data;
    GString *output = get_output(redacting);
    ssize_t n =
        frame_send_some(fd, output->str + redacting->n_sent, output->len - redacting->n_sent, NULL, 0, MSG_DONTWAIT);

    if (n < 0 && n != -EAGAIN)
        error_set_errno(&redacting->error, (int)n, "cannot write the text");
    redacting->n_sent += (size_t)MAX(n, 0);

    if (redacting->error.code || (redacting->n_sent == output->len && redacting->at_end)) {
        finish(redacting);
    } else if (redacting->n_sent < output->len) {
        event_add(redacting->writable, NULL);
    } else {
        g_string_truncate(output, 0);
        event_add(redacting->readable, NULL);
    }
}

static void on_abandoned(Call *call)
{
    Redacting *redacting = call->state;

    redacting->abandoned = true;
    if (!redacting->scanning)
        finish(redacting);
}

static int method_redact_stream(Call *call, Error *error)
{
    static const char *const outputs[] = {"text", "findings", NULL};
    static const Field fields[] = {{"output", FIELD_ENUM, .names = outputs, .required = true}, {0}};
    int lists_findings;
    Redacting *redacting;
    int r;

    if ((r = fields_read_strict(fields, call->parameters, &lists_findings, error)) < 0 ||
        (r = redacting_new(call, STREAM_MEMORY_BYTES, &redacting, error)) < 0)
        return r;
    if ((redacting->fd = call_upgrade(call, &redacting->error)) < 0) {
        finish(redacting);
        return 0;
    }

    redacting->window = g_string_new(NULL);
    *(lists_findings ? &redacting->findings : &redacting->text) = g_string_new(NULL);
    redacting->readable = event_new(loop_base(), redacting->fd, EV_READ, on_readable, redacting);
    redacting->writable = event_new(loop_base(), redacting->fd, EV_WRITE, on_writable, redacting);
    call->state = redacting;
    call->abandoned = on_abandoned;
    announce_output(redacting);
    event_add(redacting->writable, NULL);
    return 0;
}

const Method redact_methods[] = {
    {"Redact", method_redact},
    {"RedactStream", method_redact_stream, .streams = true},
    {0},
};
