#include "daemon/gate/quota/calendar.h"

struct Calendar {
    GTimeZone *zone;
    /* These hold from `since` to `day_end`, so that a request seldom has to work out a date. */
    int64_t since, day_end, month_end;
    char date[sizeof "2027-03-14"];
};

int calendar_new(const char *zone, Calendar **ret, Error *error)
{
    /* POSIX counts these westward, so UTC+8 would be California's time. */
    if (zone && g_regex_match_simple("^(UTC|GMT)[+-]", zone, G_REGEX_CASELESS, 0))
        return error_set(error, -EINVAL, "the time zone '%s' has two meanings; write it as Asia/Shanghai or +08:00",
                         zone);

    GTimeZone *found = zone ? g_time_zone_new_identifier(zone) : g_time_zone_new_local();

    if (!found)
        return error_set(error, -EINVAL, "there is no time zone '%s'; write it as Europe/Paris, UTC or +08:00", zone);
    *ret = g_memdup2(&(Calendar){found}, sizeof(Calendar));
    return 0;
}

void calendar_free(Calendar *calendar)
{
    if (calendar)
        g_time_zone_unref(calendar->zone);
    g_free(calendar);
}

/* Where a change of the clocks skips midnight, GLib gives the day's first moment. */
static int64_t get_start(const Calendar *calendar, const GDate *date)
{
    g_autoptr(GDateTime) time =
        g_date_time_new(calendar->zone, g_date_get_year(date), g_date_get_month(date), g_date_get_day(date), 0, 0, 0);

    return g_date_time_to_unix(time);
}

static void turn_to(Calendar *calendar, int64_t now)
{
    if (now >= calendar->since && now < calendar->day_end)
        return;

    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(now);
    g_autoptr(GDateTime) local = g_date_time_to_timezone(utc, calendar->zone);
    int year, month, day;
    GDate date = {0};

    g_date_time_get_ymd(local, &year, &month, &day);
    g_snprintf(calendar->date, sizeof calendar->date, "%04d-%02d-%02d", year, month, day);
    calendar->since = now;

    g_date_set_dmy(&date, day, month, year);
    g_date_add_days(&date, 1);
    calendar->day_end = get_start(calendar, &date);
    g_date_set_dmy(&date, 1, month, year);
    g_date_add_months(&date, 1);
    calendar->month_end = get_start(calendar, &date);
}

int64_t calendar_get_end(Calendar *calendar, Period period, int64_t now)
{
    if (period == PERIOD_NONE || period == PERIOD_MINUTE)
        return now + 60;
    turn_to(calendar, now);
    return period == PERIOD_DAY ? calendar->day_end : calendar->month_end;
}

const char *calendar_get_date(Calendar *calendar, int64_t now)
{
    turn_to(calendar, now);
    return calendar->date;
}

char *calendar_find_date(const Calendar *calendar, GDateTime *time)
{
    g_autoptr(GDateTime) local = g_date_time_to_timezone(time, calendar->zone);

    return local ? g_date_time_format(local, "%F") : NULL;
}
