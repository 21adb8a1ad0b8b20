#include "agent/tasks/commands.h"
#include "agent/tasks/cron.h"
#include "agent/tasks/schedule.h"
#include "agent/tasks/service.h"
#include "agent/tasks/states.h"
#include "base/wall-clock.h"

#define OPTION_ZONE "tz", "ZONE", "The time zone, such as Europe/Berlin; by default the machine's"

typedef struct Edit {
    const char *name;
    int (*func)(json_t *schedule, Error *error); /* NULL removes it */
} Edit;

static int next(const Invocation *invocation, Error *error)
{
    const char *from = option_value(invocation, "from");
    g_autoptr(json_t) times = json_array();
    g_autoptr(GTimeZone) zone = NULL;
    int64_t time = now_sec(), count = 5;
    Cron cron;

    int r = cron_parse(argument_at(invocation, 0), &cron, error)
                ?: zone_load(option_value(invocation, "tz"), &zone, error)
                ?: option_read_count(invocation, "count", 100000, &count, error);
    r = r ?: (from ? moment_parse(from, zone, time, &time, error) : 0);
    if (r < 0)
        return r;

    while (count-- > 0) {
        if ((time = cron_next(&cron, zone, time)) == 0)
            return error_set(error, -ERANGE, "it fires no more before the year 2999");
        if (option_given(invocation, "json"))
            json_array_append_new(times, json_string(moment_format(time).text));
        else
            output_line("%s", moment_format(time).text);
    }
    if (option_given(invocation, "json"))
        output_json(times);
    return 0;
}

const Command cron_next_command = {
    "cron next",
    "EXPR",
    "Print when a cron expression fires",
    1,
    1,
    (const Option[]){{OPTION_ZONE},
                     {"from", "TIME", "Start after this time; by default now"},
                     {"count", "N", "How many firings; 5 by default", 'n'},
                     {OPTION_JSON},
                     {0}},
    next,
};

static int read_timing(const Invocation *invocation, Timing *ret, Error *error)
{
    const char *at = option_value(invocation, "at"), *missed = option_value(invocation, "missed") ?: "run";
    g_autoptr(GTimeZone) zone = NULL;
    Timing timing = {
        .cron = option_value(invocation, "cron"),
        .zone = option_value(invocation, "tz"),
        .reports = g_str_equal(missed, "report"),
    };

    if (!!timing.cron + !!at + option_given(invocation, "every") != 1)
        return error_set(error, -EINVAL, "say when: either --cron EXPR, or --every TIME, or --at TIME");
    if (!timing.reports && !g_str_equal(missed, "run"))
        return error_set(error, -EINVAL, "--missed must be run or report");

    int r = zone_load(timing.zone, &zone, error) ?: option_read_duration(invocation, "every", &timing.every_sec, error);
    r = r ?: (at ? moment_parse(at, zone, now_sec(), &timing.at, error) : 0);
    if (r < 0)
        return r;
    if (at && timing.at == 0)
        return error_set(error, -EINVAL, "%s is in the past", at);
    *ret = timing;
    return 0;
}

/* Who asked for 18:00 in another zone than the machine's expects to read 18:00. */
static Brief brief_run_time(int64_t time, const char *zone_name)
{
    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(time);
    g_autoptr(GTimeZone) zone = NULL;
    Brief brief = brief_time(time);

    if (!zone_name || !utc || zone_load(zone_name, &zone, &(Error){0}) < 0)
        return brief;

    g_autoptr(GDateTime) there = g_date_time_to_timezone(utc, zone);
    g_autofree char *text = there ? g_date_time_format(there, "%F %T %:z") : NULL;
    if (text)
        g_strlcpy(brief.text, text, sizeof brief.text);
    return brief;
}

static int add(const Invocation *invocation, Error *error)
{
    TaskOrder order = {0};
    Timing timing = {0};
    int64_t first = 0;

    int r = read_timing(invocation, &timing, error)
                ?: order_from_invocation(invocation, argument_at(invocation, 1), &order, error);
    if (r < 0)
        return r;

    g_autoptr(json_t) input = order.input;
    r = schedule_add(argument_at(invocation, 0), &timing, &order, &first, error);
    if (r < 0)
        return r;
    output_line("It runs next at %s.", brief_run_time(first, timing.zone).text);
    if (!service_is_running())
        notice("Schedules run only while 'llm-agent serve' does, and it is not running.");
    return 0;
}

const Command cron_add_command = {
    "cron add",
    "NAME [PROMPT]",
    "Run a prompt or a workflow on a schedule",
    1,
    2,
    (const Option[]){{"cron", "EXPR", "Whenever this cron expression fires"},
                     {"every", "TIME", "At this interval, such as 30m"},
                     {"at", "TIME", "Once: at '2027-03-14 09:15', at 09:15, or in 20m"},
                     {OPTION_ZONE},
                     {"missed", "WHAT", "What to do about missed runs: run (once; the default) or report"},
                     OPTIONS_OF_ORDER,
                     {0}},
    add,
};

static void add_row(Table *table, const json_t *schedule)
{
    const char *cron = json_get_string(schedule, "cron"), *zone = json_get_string(schedule, "tz");
    g_autoptr(json_t) title = task_make_title(json_get(schedule, "input"));

    table_add(table, "%s", json_get_string(schedule, "name") ?: "");
    if (cron)
        table_add(table, "%s %s", cron, zone ?: "");
    else if (json_get(schedule, "every"))
        table_add(table, "every %s", brief_duration(json_get_integer(schedule, "every")).text);
    else
        table_add(table, "once");
    table_add(table, "%s",
              json_get_flag(schedule, "paused") ? "paused"
                                                : brief_run_time(json_get_integer(schedule, "next"), zone).text);
    table_add(table, "%s", json_get_string(schedule, "last_task") ?: "-");
    table_add(table, "%s", json_string_value(title));
}

static int list(const Invocation *invocation, Error *error)
{
    g_autoptr(Table) table = table_new_titled("NAME WHEN NEXT LAST WHAT");
    g_autoptr(json_t) schedules = NULL, items = json_array();
    const char *name;
    json_t *schedule;

    int r = schedules_read(&schedules, error);
    if (r < 0)
        return r;
    json_object_foreach(schedules, name, schedule) {
        add_row(table, schedule);
        json_array_append(items, schedule);
    }
    table_report(table, items, option_given(invocation, "json"),
                 "There are no schedules; see 'llm-agent help cron add'.");
    return 0;
}

const Command cron_list_command = {"cron list", "", "List the schedules", 0, 0, json_option_only, list};

static int edit_one(json_t *schedules, void *data, Error *error)
{
    const Edit *edit = data;
    json_t *schedule = json_get(schedules, edit->name);

    if (!schedule)
        return error_set(error, -ENOENT, "there is no schedule '%s'; see 'llm-agent cron list'", edit->name);
    return edit->func ? edit->func(schedule, error) : json_object_del(schedules, edit->name);
}

static int edit(const Invocation *invocation, int (*func)(json_t *schedule, Error *error), Error *error)
{
    return schedules_change(edit_one, &(Edit){argument_at(invocation, 0), func}, error);
}

static int remove_schedule(const Invocation *invocation, Error *error)
{
    return edit(invocation, NULL, error);
}

const Command cron_remove_command = {"cron remove", "NAME", "Remove a schedule", 1, 1, NULL, remove_schedule};

static int set_paused(json_t *schedule, Error *error)
{
    return json_object_set_new(schedule, "paused", json_true());
}

static int pause_schedule(const Invocation *invocation, Error *error)
{
    return edit(invocation, set_paused, error);
}

const Command cron_pause_command = {"cron pause", "NAME", "Keep a schedule from running", 1, 1, NULL, pause_schedule};

/* What was due during the pause is not missed; but a single run would be lost. */
static int set_resumed(json_t *schedule, Error *error)
{
    bool was_paused = json_object_del(schedule, "paused") == 0;

    return was_paused && !json_get(schedule, "at") ? schedule_plan(schedule, now_sec(), error) : 0;
}

static int resume(const Invocation *invocation, Error *error)
{
    return edit(invocation, set_resumed, error);
}

const Command cron_resume_command = {"cron resume", "NAME", "Let a paused schedule run again", 1, 1, NULL, resume};

static int submit_now(json_t *schedule, Error *error)
{
    TaskOrder order = schedule_get_order(schedule);
    g_autofree char *id = NULL;

    int r = task_submit(&order, &id, error);
    if (r < 0)
        return r;
    json_object_set_new(schedule, "last_task", json_string(id));
    announce_task(id);
    return 0;
}

static int run(const Invocation *invocation, Error *error)
{
    return edit(invocation, submit_now, error);
}

const Command cron_run_command = {"cron run", "NAME", "Queue a schedule's task now", 1, 1, NULL, run};
