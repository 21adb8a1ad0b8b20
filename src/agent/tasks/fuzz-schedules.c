/* A schedules.json. One round of the scheduler leaves a file that can be read, and after it nothing is due again. */
#include "agent-fuzz.h"
#include "agent/tasks/schedule.h"
#include "agent/tasks/states.h"

/* Returns how many tasks there are after it. */
static size_t run_round(void)
{
    g_autoptr(Cancel) over = cancel_new(NULL, 0);
    g_autoptr(json_t) tasks = NULL;

    cancel_fire(over);
    g_assert_cmpint(scheduler_run(over, NULL), ==, 0);
    g_assert_cmpint(task_list("all", G_MAXINT, &tasks, NULL), ==, 0);
    return json_array_size(tasks);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *file = parts_take(&parts);
    g_autoptr(json_t) before = NULL, after = NULL;
    Error error = {0};
    const char *name;
    json_t *schedule;

    g_free(fuzz_write_file("tasks/schedules.json", file->str, file->len));
    if (!fuzz_succeeded(schedules_read(&before, &error), &error))
        return;
    /* A workflow's name may be any path. */
    json_object_foreach(before, name, schedule)
        if (g_str_equal(schedule_get_order(schedule).kind, "flow"))
            return;
    home_empty_ledger();

    size_t n_tasks = run_round();
    /* A missed one may be reported, and then run. */
    g_assert_cmpuint(n_tasks, <=, 2 * json_object_size(before));
    g_assert_cmpint(schedules_read(&after, &error), ==, 0);
    g_assert_cmpuint(run_round(), ==, n_tasks);
}
