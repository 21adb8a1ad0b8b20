#include "daemon/core/link.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/core/hangup.h"

/* After this many messages from one peer, the others get a turn. */
#define MESSAGES_PER_TURN 64

/* Reference-counted, so that a callback can free the link under the function that called it. */
struct Link {
    int fd; /* -1 once freed */
    const LinkOps *ops;
    void *data;
    JsonLimits json_limits;
    FrameReader reader;
    struct evbuffer *output;
    struct event *readable, *writable;
    Hangup *hangup;
    bool reading, closed, congested, cannot_send;
};

static void link_close(Link *link, const Error *error)
{
    event_del(link->readable);
    event_del(link->writable);
    g_clear_pointer(&link->hangup, hangup_free);
    link->closed = true;
    link->ops->closed(error, link->data);
}

static int report_buffered(Link *link, Error *error)
{
    return link->ops->buffered ? link->ops->buffered(link->reader.length, link->data, error) : 0;
}

/* Returns whether there may be more to read. */
static bool read_message(Link *link)
{
    g_autoptr(json_t) message = NULL;
    Error error;
    int r = frame_read(&link->reader, link->fd, MSG_DONTWAIT);

    if (r == -E2BIG) {
        error_set(&error, r, "the message is larger than the limit of %zu bytes", link->reader.max_bytes);
    } else if (r == -EMFILE) {
        error_set(&error, -E2BIG, "the message carries more descriptors than can be taken");
    } else if (r < 0 && link->reader.length > 0 && g_ascii_isupper(link->reader.data[0])) {
        /* As in "GET". Its sender would wait for an answer, and we for the end of the message. */
        error_set(&error, -EINVAL, "this socket speaks varlink, not HTTP");
    } else if (r == -EAGAIN) {
        if (report_buffered(link, &error) == 0)
            return false;
    } else if (r <= 0) {
        link_close(link, NULL);
        return false;
    } else if (report_buffered(link, &error) == 0) {
        json_parse(link->reader.data, link->reader.length, &link->json_limits, &message, &error);
    }

    if (!message) {
        link_close(link, &error);
        return false;
    }
    link->ops->message(message, &link->reader, link->data);
    frame_reader_clear(&link->reader);
    return link->fd >= 0 && link->reading;
}

static void on_readable(evutil_socket_t fd, short what, void *data)
{
    Link *link = g_rc_box_acquire(data);

    for (int i = 0; i < MESSAGES_PER_TURN && read_message(link); i++)
        ;
    g_rc_box_release(link);
}

static void flush(Link *link, const int *fds, size_t n_fds)
{
    struct evbuffer_iovec chunk;

    while (evbuffer_get_length(link->output) > 0) {
        evbuffer_peek(link->output, -1, NULL, &chunk, 1);
        ssize_t n = frame_send_some(link->fd, chunk.iov_base, chunk.iov_len, fds, n_fds, MSG_DONTWAIT);

        if (n == -EAGAIN)
            return;
        if (n < 0) {
            /* What the peer said before it went is still read; the end of that reports the hang-up. */
            link->cannot_send = true;
            shutdown(link->fd, SHUT_RDWR);
        }
        evbuffer_drain(link->output, n < 0 ? evbuffer_get_length(link->output) : (size_t)n);
        n_fds = 0;
    }
}

static void on_writable(evutil_socket_t fd, short what, void *data)
{
    Link *link = data;

    flush(link, NULL, 0);
    bool congested = link_is_congested(link);
    if (!congested)
        event_del(link->writable);
    if (congested != link->congested) {
        link->congested = congested;
        if (link->ops->congested)
            link->ops->congested(congested, link->data);
    }
}

static void on_hangup(void *data)
{
    link_close(data, NULL);
}

Link *link_new(int fd, const LinkLimits *limits, const LinkOps *ops, void *data)
{
    Link *link = g_rc_box_new0(Link);

    link->fd = fd;
    link->ops = ops;
    link->data = data;
    link->json_limits = limits->json;
    link->reader = (FrameReader){.max_bytes = limits->max_bytes, .accept_fds = limits->accept_fds};
    link->output = evbuffer_new();
    link->readable = event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(loop_base(), fd, EV_WRITE | EV_PERSIST, on_writable, link);
    link_set_reading(link, true);
    return link;
}

void link_free(Link *link)
{
    if (!link)
        return;
    hangup_free(link->hangup);
    event_free(link->readable);
    event_free(link->writable);
    evbuffer_free(link->output);
    frame_reader_clear(&link->reader);
    close(link->fd);
    link->fd = -1;
    g_rc_box_release(link);
}

void link_send_with_fds(Link *link, json_t *message, const int *fds, size_t n_fds)
{
    g_autoptr(json_t) taken = message;
    g_autoptr(GString) text = g_string_sized_new(255);
    bool was_waiting = link_is_congested(link);

    if (link->cannot_send)
        return;
    json_append(text, taken);
    evbuffer_add(link->output, text->str, text->len + 1);
    if (was_waiting)
        return;

    flush(link, fds, n_fds);
    if (link_is_congested(link) && !link->closed) {
        event_add(link->writable, NULL);
        event_active(link->writable, EV_WRITE, 0);
    }
}

void link_send(Link *link, json_t *message)
{
    link_send_with_fds(link, message, NULL, 0);
}

bool link_is_congested(const Link *link)
{
    return evbuffer_get_length(link->output) > 0;
}

int link_duplicate_socket(const Link *link)
{
    int fd = fcntl(link->fd, F_DUPFD_CLOEXEC, 0);

    return fd < 0 ? -errno : fd;
}

void link_set_reading(Link *link, bool reading)
{
    if (link->reading == reading || link->closed)
        return;

    link->reading = reading;
    if (reading) {
        g_clear_pointer(&link->hangup, hangup_free);
        event_add(link->readable, NULL);
    } else {
        event_del(link->readable);
        link->hangup = hangup_watch(link->fd, false, on_hangup, link);
    }
}
