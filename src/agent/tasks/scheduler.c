/* A firing's task has an id that is made from it, and is submitted before the schedule moves on. So a crash between the
 * two only submits the same id again, which adds nothing. */
#include <sys/inotify.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "agent/tasks/files.h"
#include "agent/tasks/schedule.h"
#include "agent/tasks/states.h"
#include "base/files.h"
#include "base/log.h"
#include "base/wall-clock.h"

/* A run that is later than this has been missed. */
#define GRACE_SEC 120
/* A clock that goes back further than this was wrong, and what was planned by it is void. */
#define CORRECTION_SEC (3 * 3600)
#define RETRY_SEC 5

typedef struct Round {
    int64_t now;
    int64_t wake; /* when the next one is due */
    Error trouble;
} Round;

static char *name_firing(const json_t *schedule, int64_t time)
{
    g_autoptr(GString) stamp = g_string_new(moment_format(time).text);

    g_string_replace(stamp, "-", "", 0);
    g_string_replace(stamp, ":", "", 0);
    return g_strdup_printf("%s-%s-%s", json_get_string(schedule, "name") ?: "", stamp->str,
                           json_get_string(schedule, "serial") ?: "");
}

/* `*ret` stays NULL if there is no such task. */
static int find_task(const char *id, json_t **ret, Error *error)
{
    int r = id ? task_get(id, ret, error) : 0;

    return r == -ENOENT ? 0 : r;
}

static int submit_firing(json_t *schedule, const TaskOrder *order, Error *error)
{
    const char *name = json_get_string(schedule, "name");
    g_autoptr(json_t) last = NULL;
    Error fault = {0};

    int r = find_task(json_get_string(schedule, "last_task"), &last, error);
    if (r < 0)
        return r;
    if (last && !task_has_ended(last) && !json_get(schedule, "at")) {
        log_info("the schedule %s skips a run, since %s has not ended", name, json_get_string(last, "id"));
        json_object_set_new(schedule, "skipped", json_integer(json_get_integer(schedule, "skipped") + 1));
        return 0;
    }

    /* Its workflow may have gone since. */
    r = task_check_order(order, &fault) < 0 ? task_record_failure(order, fault.message, error)
                                            : task_submit(order, NULL, error);
    if (r >= 0)
        json_object_set_new(schedule, "last_task", json_string(order->id));
    return r;
}

static int fire(json_t *schedule, int64_t now, Error *error)
{
    int64_t due = json_get_integer(schedule, "next");
    g_autofree char *id = name_firing(schedule, due);
    TaskOrder order = schedule_get_order(schedule);
    g_autoptr(json_t) task = NULL;

    order.id = id;
    int r = find_task(id, &task, error);
    if (r < 0)
        return r;

    bool is_missed = due < now - GRACE_SEC && g_strcmp0(json_get_string(schedule, "missed"), "report") == 0;
    bool was_reported = task && task_has_ended(task) && json_get_integer(task, "attempt") == 0;
    if (task && !(is_missed && was_reported)) {
        /* It stands for all firings up to when it was made. */
        json_object_set_new(schedule, "last_task", json_string(id));
        return schedule_plan(schedule, MAX(due, MIN(now, json_get_integer(task, "created"))), error);
    }
    if (!is_missed)
        return submit_firing(schedule, &order, error) ?: schedule_plan(schedule, now, error);

    g_autofree char *reason = g_strdup_printf("its runs from %s until now were missed, since nothing served it; "
                                              "'llm-agent task retry %s' makes up for them",
                                              moment_format(due).text, id);
    log_warning("the schedule %s: %s", json_get_string(schedule, "name"), reason);
    return task_record_failure(&order, reason, error) ?: schedule_plan(schedule, now - GRACE_SEC - 1, error);
}

static int tend(json_t *schedule, int64_t now, Error *error)
{
    int r = schedule_check(schedule, error);

    if (r == 0 && now < json_get_integer(schedule, "planned") - CORRECTION_SEC) {
        log_warning("the clock has gone back, so the schedule %s is planned anew", json_get_string(schedule, "name"));
        r = schedule_plan(schedule, now, error);
    }
    while (r >= 0 && json_get_integer(schedule, "next") > 0 && json_get_integer(schedule, "next") <= now)
        r = fire(schedule, now, error);
    return r;
}

/* One schedule's trouble holds up no other. */
static int tend_all(json_t *schedules, void *data, Error *error)
{
    Round *round = data;
    const char *name;
    json_t *schedule;
    void *place;

    json_object_foreach_safe(schedules, place, name, schedule) {
        Error failure = {0};

        if (json_get_flag(schedule, "paused"))
            continue;
        if (tend(schedule, round->now, &failure) < 0)
            error_set(&round->trouble, -EIO, "the schedule %s: %s", name, failure.message);
        else if (json_get_integer(schedule, "next") > 0)
            round->wake = MIN(round->wake, json_get_integer(schedule, "next"));
        else
            json_object_del(schedules, name);
    }
    return 0;
}

/* The timer goes by the real time, so it ends when the machine wakes from a suspend, and when the clock is set. */
static int sleep_until(int timer_fd, int changes_fd, int64_t time, const Cancel *cancel)
{
    struct pollfd fds[] = {{timer_fd, POLLIN}, {changes_fd, POLLIN}};
    char news[4096];

    timerfd_settime(timer_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &(struct itimerspec){.it_value = {time}},
                    NULL);

    int r = cancel_poll(cancel, fds, G_N_ELEMENTS(fds), changes_fd < 0 ? 1000 : -1, NULL);
    if (fds[0].revents && read(timer_fd, news, sizeof news) < 0 && errno == ECANCELED)
        log_info("the clock was set, or the machine has woken");
    while (fds[1].revents && read(changes_fd, news, sizeof news) > 0)
        continue;
    return r;
}

int scheduler_run(const Cancel *cancel, Error *error)
{
    auto_close int timer_fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    auto_close int changes_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    g_autofree char *folder = task_file_path("");
    Error logged = {0};
    Round round;

    if (timer_fd < 0)
        return error_set_errno(error, -errno, "cannot make a timer");
    if (inotify_add_watch(changes_fd, folder, IN_MOVED_TO) < 0)
        fd_close(&changes_fd);
    do {
        round = (Round){.now = now_sec(), .wake = END_OF_TIME};
        schedules_change(tend_all, &round, &round.trouble);
        if (round.trouble.code < 0)
            round.wake = MIN(round.wake, round.now + RETRY_SEC);
        if (round.trouble.code < 0 && !g_str_equal(round.trouble.message, logged.message))
            log_warning("%s; trying again", round.trouble.message);
        logged = round.trouble;
    } while (sleep_until(timer_fd, changes_fd, MIN(round.wake, round.now + DAY_SEC), cancel) >= 0);
    return 0;
}
