/* schedule.h: the schedules in tasks/schedules.json, which belong to this machine.
 */
#pragma once

#include "agent/tasks/clock.h"
#include "agent/tasks/task.h"

/* Exactly one of `cron`, `every_sec` and `at` is set. */
typedef struct Timing {
    const char *cron;
    int64_t every_sec, at;
    const char *zone; /* or NULL for the machine's */
    bool reports;     /* a missed run is reported, and not caught up */
} Timing;

/* Fails with -EEXIST. `ret_next` gets its first firing. */
int schedule_add(const char *name, const Timing *timing, const TaskOrder *order, int64_t *ret_next, Error *error);
/* An object, by name. */
int schedules_read(json_t **ret, Error *error);
/* Lets `func` change that object while nobody else can, and stores it if `func` succeeds. */
int schedules_change(int (*func)(json_t *schedules, void *data, Error *error), void *data, Error *error);

/* Fails if a number in it is one that llm-agent cannot have written. */
int schedule_check(const json_t *schedule, Error *error);
/* Its first firing after `after`, or 0 if it has none. */
int schedule_find_next(const json_t *schedule, int64_t after, int64_t *ret, Error *error);
/* Plans its next run, as seen from `now`. */
int schedule_plan(json_t *schedule, int64_t now, Error *error);
/* What it runs; this borrows from it. */
TaskOrder schedule_get_order(const json_t *schedule);

/* scheduler.c: submits each firing, until `cancel` fires. */
int scheduler_run(const Cancel *cancel, Error *error);
