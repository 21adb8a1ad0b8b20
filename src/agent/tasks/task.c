#include <string.h>

#include "agent/core/verbatim.h"
#include "agent/tasks/delivery.h"
#include "agent/tasks/queue.h"
#include "agent/tasks/redis.h"
#include "agent/tasks/states.h"
#include "base/log.h"
#include "base/random.h"
#include "base/wall-clock.h"

#define MAX_ID_LENGTH 200
#define MAX_TITLE_LENGTH 60
#define EVENTS_AT_ONCE 256
/* Below what the outbox takes. */
#define MAX_LETTER_BYTES 1000000

const TaskKind *task_find_kind(const char *name)
{
    for (const TaskKind *const *kind = task_kinds; *kind; kind++)
        if (g_strcmp0((*kind)->name, name) == 0)
            return *kind;
    return NULL;
}

bool task_has_ended(const json_t *task)
{
    return task_get_state(task) >= STATE_SUCCEEDED;
}

bool task_workers_exist(void)
{
    return ledger()->has_listeners(TOPIC_WORK);
}

const char *task_get_text(const json_t *task)
{
    return json_get_string(task, "result") ?: json_get_string(json_get(task, "result"), "text");
}

static char *write_letter(const char *address, const char *text, const char *key, bool local_only)
{
    g_autofree char *cut =
        strlen(text) > MAX_LETTER_BYTES
            ? g_strdup_printf("%.*s\n\n(The rest is too long for a chat; see `llm-agent task list`.)", MAX_LETTER_BYTES,
                              text)
            : NULL;
    g_autoptr(json_t) letter =
        json_pack("{si sb ss ss so sI}", "format", LEDGER_VERSION, "local_only", local_only, "key", key, "address",
                  address, "text", json_string_lossy(cut ?: text, -1), "time", (json_int_t)now_sec());

    return json_to_text(letter);
}

int task_send(const char *address, const char *text, const char *key, bool local_only, Error *error)
{
    char random[25];

    if (!text[strspn(text, " \t\r\n")])
        return error_set(error, -EINVAL, "the text is empty");
    key = key ?: random_hex(random, sizeof random);

    g_autofree char *body = write_letter(address, text, key, local_only);
    return ledger()->add_letter(&(Letter){key, body}, error);
}

/* What to tell the task's address, or NULL. Whoever cancelled a task knows. */
static char *describe_end(const json_t *task)
{
    TaskState state = task_get_state(task);
    const char *text = task_get_text(task);

    if (state < STATE_SUCCEEDED || state == STATE_CANCELLED || !json_get(task, "deliver"))
        return NULL;
    if (state == STATE_SUCCEEDED)
        return text && text[strspn(text, " \t\r\n")] ? g_strdup(text) : NULL;

    g_autofree char *reason = markdown_verbatim(json_get_string(task, "error") ?: "");
    return g_strdup_printf("The task `%s` %s:\n\n%s", json_get_string(task, "id"),
                           state == STATE_LOST        ? "was lost"
                           : state == STATE_TIMED_OUT ? "timed out"
                                                      : "failed",
                           reason);
}

/* With `is_rewrite` the log starts anew, and nobody is told again how the task ended. */
static int store(json_t *task, const char *event, bool is_rewrite, Error *error)
{
    g_autofree char *old_revision = g_strdup(json_get_string(task, "revision") ?: "");
    char revision[25];

    json_object_set_new(task, "revision", json_string(random_hex(revision, sizeof revision)));
    json_object_del(task, "stalled");

    g_autofree char *body = json_to_text(task), *news = is_rewrite ? NULL : describe_end(task);
    g_autofree char *key = news ? g_strconcat("task-", revision, NULL) : NULL;
    bool local_only = json_get_flag(json_get(task, "result"), "local_only");
    g_autofree char *letter = news ? write_letter(json_get_string(task, "deliver"), news, key, local_only) : NULL;
    const Change change = {
        .id = json_get_string(task, "id"),
        .queue = json_get_string(task, "machine") ?: SHARED_QUEUE,
        .old_revision = old_revision,
        .revision = revision,
        .body = body,
        .state = task_get_state(task),
        .claim = json_get_string(task, "claim") ?: "",
        .cancelling = json_get_flag(task, "cancelling"),
        .dead_letter = json_get_flag(task, "dead_letter"),
        .drops_log = is_rewrite,
        .event = event,
        .letter = {key, letter},
    };
    return ledger()->put(&change, error);
}

static char *spell_event(json_t *event)
{
    json_object_set_new(event, "time", json_integer(now_sec()));
    return json_to_text(event);
}

int task_move(json_t *task, TaskState state, const char *reason, Error *error)
{
    g_autoptr(json_t) event = json_pack("{ss ss so*}", "type", "state", "state", task_state_names[state], "reason",
                                        reason ? json_string_lossy(reason, -1) : NULL);

    json_object_set(task, "state", json_get(event, "state"));
    json_object_del(task, "woken");
    if (state == STATE_RUNNING) {
        json_object_set(event, "attempt", json_get(task, "attempt"));
        json_object_set(event, "worker", json_get(task, "worker"));
    } else {
        json_object_del(task, "claim");
        json_object_del(task, "cancelling");
        json_object_del(task, "deliveries");
    }
    if (state >= STATE_SUCCEEDED)
        json_object_set_new(task, "ended", json_integer(now_sec()));
    if (state > STATE_SUCCEEDED && reason)
        json_object_set(task, "error", json_get(event, "reason"));

    g_autofree char *text = spell_event(event);
    return store(task, text, false, error);
}

int task_rewrite(json_t *task, const char *reason, Error *error)
{
    g_autoptr(json_t) event =
        json_pack("{ss sO ss}", "type", "state", "state", json_get(task, "state"), "reason", reason);
    g_autofree char *text = spell_event(event);

    return store(task, text, true, error);
}

int task_settle_stalled(json_t *task, Error *error)
{
    const TaskKind *kind = task_find_kind(json_get_string(task, "kind"));
    int64_t n_deliveries = json_get_integer(task, "deliveries");

    if (!json_get_flag(task, "stalled"))
        return 0;
    if (json_get_flag(task, "cancelling"))
        return task_move(task, STATE_CANCELLED, "it was cancelled", error) ?: 1;
    if (kind && !kind->resumes)
        return task_move(task, STATE_LOST, "its worker went away, and how far it got is not known", error) ?: 1;
    if (n_deliveries < json_get_integer(task, "max_deliveries"))
        return 0;

    g_autofree char *reason = g_strdup_printf("its worker went away %" G_GINT64_FORMAT " times in a row", n_deliveries);
    json_object_set_new(task, "dead_letter", json_true());
    return task_move(task, STATE_LOST, reason, error) ?: 1;
}

int task_read(const char *id, json_t **ret, Error *error)
{
    g_autoptr(json_t) found = json_array();

    int r = ledger()->get(id, found, error);
    if (r < 0)
        return r;
    if (json_array_size(found) == 0)
        return error_set(error, -ENOENT, "there is no task '%s'; see 'llm-agent task list'", id);
    *ret = json_incref(json_array_get(found, 0));
    return 0;
}

/* Applies `func`, which stores its change, again until no other change comes between. */
static int amend(const char *id, int (*func)(json_t *task, Error *error), json_t **ret, Error *error)
{
    for (;;) {
        g_autoptr(json_t) task = NULL;

        int r = task_read(id, &task, error) ?: func(task, error);
        if (r >= 0 && ret)
            *ret = g_steal_pointer(&task);
        if (r != -ESTALE)
            return MIN(r, 0);
    }
}

static void drop_own_members(json_t *task)
{
    for (const char *const *name = WORDS("format", "revision", "claim", "woken", "deliveries", "max_deliveries"); *name;
         name++)
        json_object_del(task, *name);
}

/* Whoever looks settles a stalled task, so that it is seen to be lost even when no worker is left. */
int task_get(const char *id, json_t **ret, Error *error)
{
    int r = amend(id, task_settle_stalled, ret, error);

    if (r >= 0)
        drop_own_members(*ret);
    return r;
}

json_t *task_make_title(json_t *input)
{
    const char *text = json_get_string(input, "prompt") ?: json_get_string(input, "flow") ?: "";
    g_autofree char *line = g_strndup(text, strcspn(text, "\n"));

    if (g_utf8_strlen(line, -1) <= MAX_TITLE_LENGTH)
        return json_string(line);
    *g_utf8_offset_to_pointer(line, MAX_TITLE_LENGTH - 3) = '\0';
    return json_sprintf("%s...", line);
}

int task_list(const char *shelf, int64_t limit, json_t **ret, Error *error)
{
    g_autoptr(json_t) running = json_array(), found = json_array();
    json_t *task;
    size_t i;

    if (!g_strv_contains(task_state_names, shelf) && !g_strv_contains(WORDS("all", "dead"), shelf))
        return error_set(error, -EINVAL,
                         "a state is queued, running, waiting, succeeded, failed, timed_out, cancelled, lost or dead");

    int r = ledger()->list("running", G_MAXINT, running, error);
    json_array_foreach(running, i, task)
        task_settle_stalled(task, NULL);
    r = r ?: ledger()->list(shelf, limit, found, error);
    if (r < 0)
        return r;
    json_array_foreach(found, i, task) {
        drop_own_members(task);
        json_object_set_new(task, "title", task_make_title(json_get(task, "input")));
        json_object_del(task, "input");
        json_object_del(task, "result");
    }
    *ret = g_steal_pointer(&found);
    return 0;
}

int task_check_name(const char *name, const char *what, long max_length, const char *signs, Error *error)
{
    bool is_valid = g_utf8_validate(name, -1, NULL) && g_unichar_isalnum(g_utf8_get_char(name)) &&
                    g_utf8_strlen(name, -1) <= max_length;

    /* Many scripts write their vowels as marks. */
    for (const char *at = name; is_valid && *at; at = g_utf8_next_char(at))
        is_valid =
            g_unichar_isalnum(g_utf8_get_char(at)) || g_unichar_ismark(g_utf8_get_char(at)) || strchr(signs, *at);
    if (is_valid)
        return 0;
    return error_set(error, -EINVAL, "%s is a letter or digit, and then at most %ld of those and %s", what,
                     max_length - 1, signs);
}

int task_check_order(const TaskOrder *order, Error *error)
{
    const TaskKind *kind = task_find_kind(order->kind);

    if (!kind)
        return error_set(error, -EINVAL, "there is no kind of task '%s'; see 'task submit' in llm-agent(1)",
                         order->kind);
    if (order->id && task_check_name(order->id, "a task's id", MAX_ID_LENGTH, "._:@-", error) < 0)
        return -EINVAL;
    if (order->timeout_sec < 0 || order->timeout_sec > TASK_MAX_TIMEOUT_SEC)
        return error_set(error, -EINVAL, "a task's time limit is at most 366 days");
    if (order->deliver && !g_utf8_validate(order->deliver, -1, NULL))
        return error_set(error, -EINVAL, "the address to deliver to is not UTF-8");
    /* With Redis, another machine may have the channel. */
    if (order->deliver && !redis_is_configured() && delivery_check_address(order->deliver, error) < 0)
        return -EINVAL;

    g_autofree char *text = order->input ? json_to_text(order->input) : NULL;
    if (text && strlen(text) > TASK_MAX_INPUT_BYTES)
        return error_set(error, -E2BIG, "a task's input is at most %d MB", TASK_MAX_INPUT_BYTES >> 20);
    return kind->check ? kind->check(order->input, error) : 0;
}

static int add(const TaskOrder *order, const char *id, TaskState state, const char *reason, Error *error)
{
    const TaskKind *kind = task_find_kind(order->kind);
    /* The order of a failure was not checked, but its record must be readable. */
    int64_t timeout_sec = order->timeout_sec ?: queue_get_settings()->timeout_sec;
    g_autoptr(json_t) task = json_pack(
        "{si ss ss ss so ss* ss* sI sI si}", "format", LEDGER_VERSION, "id", id, "kind", order->kind, "state", "",
        "input", json_incref(order->input) ?: json_object(), "deliver", order->deliver, "machine",
        kind && kind->local ? queue_get_machine() : NULL, "timeout",
        (json_int_t)CLAMP(timeout_sec, 0, TASK_MAX_TIMEOUT_SEC), "created", (json_int_t)now_sec(), "attempt", 0);

    int r = task_move(task, state, reason, error);
    return r == -ESTALE ? 0 : r;
}

int task_submit(const TaskOrder *order, char **ret_id, Error *error)
{
    char random[13];
    const char *id = order->id ?: random_hex(random, sizeof random);

    int r = task_check_order(order, error) ?: add(order, id, STATE_QUEUED, NULL, error);
    if (r >= 0 && ret_id)
        *ret_id = g_strdup(id);
    return r;
}

int task_record_failure(const TaskOrder *order, const char *reason, Error *error)
{
    return add(order, order->id, STATE_FAILED, reason, error);
}

static int wake(json_t *task, Error *error)
{
    if (task_get_state(task) == STATE_WAITING)
        return task_move(task, STATE_QUEUED, "it was woken", error);
    if (task_get_state(task) != STATE_RUNNING)
        return 0;
    json_object_set_new(task, "woken", json_true());
    return store(task, NULL, false, error);
}

int task_wake(const char *id, Error *error)
{
    return amend(id, wake, NULL, error);
}

static int cancel(json_t *task, Error *error)
{
    if (task_has_ended(task))
        return error_set(error, -EALREADY, "the task %s has ended already (%s)", json_get_string(task, "id"),
                         json_get_string(task, "state"));
    if (task_get_state(task) != STATE_RUNNING || json_get_flag(task, "stalled"))
        return task_move(task, STATE_CANCELLED, "it was cancelled", error);
    json_object_set_new(task, "cancelling", json_true());
    return store(task, NULL, false, error);
}

int task_cancel(const char *id, Error *error)
{
    return amend(id, cancel, NULL, error);
}

static int retry(json_t *task, Error *error)
{
    const TaskKind *kind = task_find_kind(json_get_string(task, "kind"));

    int r = task_settle_stalled(task, error);
    if (r < 0)
        return r;

    if (task_get_state(task) <= STATE_SUCCEEDED)
        return error_set(error, -EALREADY,
                         "the task %s is in the state %s; only a failed, timed out, cancelled or lost one is retried",
                         json_get_string(task, "id"), json_get_string(task, "state"));
    if (kind && kind->check_retry)
        r = kind->check_retry(json_get_string(task, "id"), json_get(task, "input"), error);
    if (r < 0)
        return r;

    for (const char *const *name = WORDS("error", "result", "ended", "dead_letter"); *name; name++)
        json_object_del(task, *name);
    return task_move(task, STATE_QUEUED, "it is retried", error);
}

int task_retry(const char *id, Error *error)
{
    return amend(id, retry, NULL, error);
}

void task_log(const TaskRun *run, json_t *event)
{
    g_autoptr(json_t) own = json_copy(event);
    g_autofree char *text = spell_event(own);
    Error error = {0};

    json_decref(event);
    if (ledger()->add_event(run->id, text, &error) < 0)
        log_warning("the log of the task %s lacks an event: %s", run->id, error.message);
}

static int pass_events(const char *id, int64_t *seq, TaskEventFunc func, void *data, Error *error)
{
    for (;;) {
        g_autoptr(json_t) events = json_array();
        json_t *event;
        size_t i;

        int r = ledger()->read_events(id, *seq, EVENTS_AT_ONCE, events, error);
        if (r < 0)
            return r;
        json_array_foreach(events, i, event) {
            json_object_set_new(event, "seq", json_integer(++*seq));
            if ((r = func(event, data, error)) != 0)
                return r;
        }
        if (json_array_size(events) < EVENTS_AT_ONCE)
            return 0;
    }
}

int task_read_log(const char *id, int64_t after, bool follow, TaskEventFunc func, void *data, const Cancel *stop,
                  json_t **ret, Error *error)
{
    g_autoptr(Bell) bell = follow ? bell_new(TOPIC_LOG) : NULL;

    for (bool is_first = true;; is_first = false) {
        g_autoptr(json_t) task = NULL;

        /* The task first: if it has ended, its log is whole. */
        int r = task_get(id, &task, error) ?: (func ? pass_events(id, &after, func, data, error) : 0);
        if (r != 0 && (r != -EHOSTDOWN || is_first))
            return r;
        if (r == 0 && (!follow || task_has_ended(task))) {
            if (ret)
                *ret = g_steal_pointer(&task);
            return 0;
        }
        /* A worker that dies rings no bell. */
        r = bell_wait(bell, -1, (int64_t)(queue_get_settings()->claim_sec * G_USEC_PER_SEC / 2), stop, error);
        if (r < 0)
            return r;
    }
}
