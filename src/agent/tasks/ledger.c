#include "agent/tasks/ledger.h"

#include <unistd.h>

#include "agent/tasks/queue.h"
#include "agent/tasks/redis.h"
#include "base/fields.h"
#include "base/files.h"

/* While it cannot listen, a bell rings this often. */
#define DEAF_USEC (250 * 1000)

struct Bell {
    const char *topic;
    int fd, presence_fd;
};

const char *const task_state_names[] = {"queued",    "running",   "waiting", "succeeded", "failed",
                                        "timed_out", "cancelled", "lost",    NULL};

TaskState task_get_state(const json_t *task)
{
    TaskState state = STATE_QUEUED;

    while (state < STATE_LOST && g_strcmp0(task_state_names[state], json_get_string(task, "state")) != 0)
        state++;
    return state;
}

const Ledger *ledger(void)
{
    return redis_is_configured() ? &redis_ledger : &sqlite_ledger;
}

/* The members that readers rely on. Their values are not kept, so all share one place. */
static const Field task_fields[] = {
    {"id", FIELD_STRING, .required = true},
    {"kind", FIELD_STRING, .required = true},
    {"state", FIELD_ENUM, .names = task_state_names, .required = true},
    {"revision", FIELD_STRING, .required = true},
    {"deliver", FIELD_STRING},
    {"machine", FIELD_STRING},
    {"timeout", FIELD_INT, .max = TASK_MAX_TIMEOUT_SEC},
    {"attempt", FIELD_INT, .max = G_MAXINT},
    {"deliveries", FIELD_INT, .max = G_MAXINT},
    {0},
};

static const Field letter_fields[] = {
    {"key", FIELD_STRING, .required = true},
    {"address", FIELD_STRING, .required = true},
    {"text", FIELD_STRING, .required = true},
    {"local_only", FIELD_BOOL},
    {0},
};

static int check_members(const Findings *found, const Stored *stored, const json_t *value, Error *error)
{
    max_align_t unused;

    if (!json_is_object(value))
        return error_set(error, -EINVAL, "it is no JSON object");
    if (found->kind != FINDING_TASKS)
        return found->kind == FINDING_LETTERS ? fields_read(letter_fields, value, &unused, error) : 0;

    /* A change would be refused as stale, and tried again for ever. */
    if (g_strcmp0(json_get_string(value, "id"), stored->id) != 0 ||
        g_strcmp0(json_get_string(value, "revision"), stored->revision) != 0)
        return error_set(error, -EINVAL, "its id or revision is not the one that it is stored under");
    return fields_read(task_fields, value, &unused, error);
}

int ledger_add_found(const Findings *found, const Stored *stored, Error *error)
{
    static const char *const nouns[] = {"task ", "event", "letter"};
    /* A task wraps values that may be as deep as the usual limit. */
    const JsonLimits limits = {.max_depth = 4 * JSON_DEFAULT_MAX_DEPTH, .max_values = 4 * JSON_DEFAULT_MAX_VALUES};
    const char *body = stored->body ?: "";
    g_autoptr(json_t) value = NULL;
    Error damage = {0};

    int r = json_parse(body, strlen(body), &limits, &value, &damage);
    if (json_integer_value(json_get(value, "format")) > LEDGER_VERSION)
        return error_set(error, -EIO, "the task ledger was written by a newer llm-agent; upgrade this one");
    if (r < 0 || check_members(found, stored, value, &damage) < 0)
        return error_set(error, -EIO, "the task ledger holds a damaged %s%s: %s", nouns[found->kind], stored->id ?: "",
                         damage.message);
    json_object_del(value, "stalled");
    if (stored->stalled)
        json_object_set_new(value, "stalled", json_true());
    json_array_append(found->list, value);
    return 0;
}

Bell *bell_new(const char *topic)
{
    Bell *bell = g_new(Bell, 1);

    bell->topic = topic;
    bell->fd = ledger()->listen(topic, NULL);
    bell->presence_fd = ledger()->show_presence ? ledger()->show_presence(topic) : -1;
    return bell;
}

void bell_free(Bell *bell)
{
    if (!bell)
        return;
    fd_close(&bell->fd);
    fd_close(&bell->presence_fd);
    g_free(bell);
}

int bell_wait(Bell *bell, int other_fd, int64_t timeout_usec, const Cancel *cancel, Error *error)
{
    /* What happened while it was deaf is not known, so the caller must look again. */
    if (bell->fd < 0 && (bell->fd = ledger()->listen(bell->topic, NULL)) >= 0)
        return cancel_check(cancel, error);

    struct pollfd fds[] = {{bell->fd, POLLIN}, {other_fd, POLLIN}};
    int64_t usec = CLAMP(timeout_usec, 0, bell->fd < 0 ? DEAF_USEC : G_TIME_SPAN_HOUR);
    char news[16384];

    int r = cancel_poll(cancel, fds, G_N_ELEMENTS(fds), (int)((usec + 999) / 1000), error);
    if (r > 0 && fds[0].revents && read(bell->fd, news, sizeof news) <= 0)
        fd_close(&bell->fd);
    return MIN(r, 0);
}
