/* calendar.h: when a minute, a day and a month end, in one time zone. Times are seconds since 1970. */
#pragma once

#include <glib.h>

#include "base/error.h"

typedef enum Period {
    PERIOD_NONE,
    PERIOD_MINUTE, /* any 60 seconds, and not those of the clock */
    PERIOD_DAY,
    PERIOD_MONTH,
} Period;

typedef struct Calendar Calendar;

/* A NULL `zone` is the machine's. Blocks. */
int calendar_new(const char *zone, Calendar **ret, Error *error);
void calendar_free(Calendar *calendar);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Calendar, calendar_free)

/* When what is used at `now` stops counting. */
int64_t calendar_get_end(Calendar *calendar, Period period, int64_t now);
/* As 2027-03-14. It lasts until the next call. */
const char *calendar_get_date(Calendar *calendar, int64_t now);
/* The same for any time, as a new string; NULL at the very ends of GLib's range. */
char *calendar_find_date(const Calendar *calendar, GDateTime *time);
