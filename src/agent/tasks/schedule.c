#include "agent/tasks/schedule.h"

#include "agent/tasks/cron.h"
#include "agent/tasks/files.h"
#include "agent/tasks/states.h"
#include "base/files.h"
#include "base/random.h"
#include "base/wall-clock.h"

#define FILE_NAME "schedules.json"
#define MAX_NAME_LENGTH 64

int schedules_read(json_t **ret, Error *error)
{
    return task_file_read(FILE_NAME, ret, error);
}

int schedules_change(int (*func)(json_t *schedules, void *data, Error *error), void *data, Error *error)
{
    auto_close int lock_fd = task_file_lock("schedules.lock", error);
    g_autoptr(json_t) before = NULL;

    int r = lock_fd < 0 ? lock_fd : schedules_read(&before, error);
    if (r < 0)
        return r;

    g_autoptr(json_t) after = json_deep_copy(before);
    r = func(after, data, error);
    return r < 0 || json_equal(before, after) ? r : task_file_write(FILE_NAME, after, error);
}

int schedule_check(const json_t *schedule, Error *error)
{
    for (const char *const *name = WORDS("at", "every", "created", "next", "planned", "skipped"); *name; name++) {
        int64_t number = json_get_integer(schedule, *name);

        if (number < 0 || number > 2 * END_OF_TIME)
            return error_set(error, -EINVAL, "its '%s' in " FILE_NAME " is out of range; remove it, and add it again",
                             *name);
    }
    return 0;
}

int schedule_find_next(const json_t *schedule, int64_t after, int64_t *ret, Error *error)
{
    int64_t every_sec = json_get_integer(schedule, "every"), at = json_get_integer(schedule, "at");
    int64_t created = json_get_integer(schedule, "created");
    g_autoptr(GTimeZone) zone = NULL;
    Cron cron;

    if (schedule_check(schedule, error) < 0)
        return -EINVAL;
    if (at || every_sec > 0) {
        /* An interval keeps its phase, however late a run is. */
        int64_t since_last = at ? 0 : ((after - created) % every_sec + every_sec) % every_sec;

        *ret = at ? (at > after ? at : 0) : after - since_last + every_sec;
        return 0;
    }

    int r = cron_parse(json_get_string(schedule, "cron") ?: "", &cron, error)
                ?: zone_load(json_get_string(schedule, "tz"), &zone, error);
    if (r >= 0)
        *ret = cron_next(&cron, zone, after);
    return r;
}

int schedule_plan(json_t *schedule, int64_t now, Error *error)
{
    int64_t next;

    int r = schedule_find_next(schedule, now, &next, error);
    if (r < 0)
        return r;
    json_object_set_new(schedule, "next", json_integer(next));
    json_object_set_new(schedule, "planned", json_integer(now));
    return 0;
}

TaskOrder schedule_get_order(const json_t *schedule)
{
    return (TaskOrder){
        .kind = json_get_string(schedule, "kind") ?: "",
        .input = json_get(schedule, "input"),
        .deliver = json_get_string(schedule, "deliver"),
        .timeout_sec = json_get_integer(schedule, "timeout"),
    };
}

static int insert(json_t *schedules, void *schedule, Error *error)
{
    const char *name = json_get_string(schedule, "name");

    if (json_get(schedules, name))
        return error_set(error, -EEXIST, "there is a schedule '%s' already; remove it first", name);
    json_object_set(schedules, name, schedule);
    return 0;
}

static json_t *unless_zero(int64_t number)
{
    return number ? json_integer(number) : NULL;
}

int schedule_add(const char *name, const Timing *timing, const TaskOrder *order, int64_t *ret_next, Error *error)
{
    int64_t now = now_sec();
    char serial[5];

    int r = task_check_name(name, "a schedule's name", MAX_NAME_LENGTH, "._-", error)
                ?: (timing->cron ? cron_parse(timing->cron, &(Cron){0}, error) : 0)
                ?: task_check_order(order, error);
    if (r < 0)
        return r;

    g_autoptr(json_t) schedule =
        json_pack("{ss ss* so* so* ss* ss ss sO ss* so* sI ss}", "name", name, "cron", timing->cron, "every",
                  unless_zero(timing->every_sec), "at", unless_zero(timing->at), "tz", timing->zone, "missed",
                  timing->reports ? "report" : "run", "kind", order->kind, "input", order->input, "deliver",
                  order->deliver, "timeout", unless_zero(order->timeout_sec), "created", (json_int_t)now, "serial",
                  random_hex(serial, sizeof serial));

    /* "In one second" may be over by now. */
    r = schedule_plan(schedule, timing->at ? MIN(now, timing->at - 1) : now, error);
    if (r < 0)
        return r;

    int64_t next = json_get_integer(schedule, "next");
    if (next == 0 || next >= END_OF_TIME)
        return error_set(error, -EINVAL, "that would never fire");
    if (next < now - 60)
        return error_set(error, -EINVAL, "%s is in the past", moment_format(next).text);
    *ret_next = next;
    return schedules_change(insert, schedule, error);
}
