#include "llmctl/time-option.h"

static GDateTime *parse_local(const char *text, const char *rest)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    g_autofree char *whole = g_strconcat(text, rest, NULL);

    return g_date_time_new_from_iso8601(whole, zone);
}

static GDateTime *parse_date(const char *text, bool through_day)
{
    return parse_local(text, through_day ? "T23:59:59.999999" : "T00:00:00");
}

static GDateTime *parse_time(const char *text, bool through_day)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *today = g_date_time_format(now, "%F");

    if (g_ascii_strcasecmp(text, "today") == 0)
        return parse_date(today, through_day);
    if (g_ascii_strcasecmp(text, "now") == 0 || duration_parse(text) > 0)
        return g_date_time_add_seconds(now, -(double)duration_parse(text));
    return parse_date(text, through_day) ?: parse_local(text, ":00") ?: parse_local(text, "");
}

static int refuse(const char *name, const char *text, Error *error)
{
    return error_set(error, -EINVAL,
                     "--%s takes a time such as 2027-03-14, '2027-03-14 13:15', 2h (ago), today or now, not '%s'", name,
                     text);
}

int time_option_read(const Invocation *invocation, const char *name, bool through_day, json_t *parameters, Error *error)
{
    const char *text = option_value(invocation, name);

    if (!text)
        return 0;

    g_autofree char *member = g_strconcat(name, "_usec", NULL);
    g_autoptr(GDateTime) time = parse_time(text, through_day);
    if (!time)
        return refuse(name, text, error);
    json_object_set_new(parameters, member,
                        json_integer(g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time)));
    return 0;
}

int time_option_read_day(const Invocation *invocation, const char *name, char **ret, Error *error)
{
    const char *text = option_value(invocation, name);
    g_autoptr(GDateTime) date = text ? parse_date(text, false) : NULL;

    if (!text || date) {
        *ret = date ? g_date_time_format(date, "%F") : NULL;
        return 0;
    }

    /* In another zone, our midnight may lie in yesterday. */
    g_autoptr(GDateTime) time = parse_time(g_ascii_strcasecmp(text, "today") == 0 ? "now" : text, false);
    g_autoptr(GDateTime) utc = time ? g_date_time_to_utc(time) : NULL;
    if (!utc)
        return refuse(name, text, error);
    *ret = g_date_time_format(utc, "%FT%TZ");
    return 0;
}
