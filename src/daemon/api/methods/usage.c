/* The methods that report what has been used, and what is left. */
#include <string.h>

#include "base/wall-clock.h"
#include "daemon/api/call.h"
#include "daemon/gate/quota/quotas.h"

#define USER_MAX 1024
#define MAX_LISTED_USERS 500
#define ALL_MEASURES (~0U)

typedef struct Inquiry {
    Report report;
    json_t *by;
    Call *call;
    Config *config;
    char *payer, *today, *first_of_month, *first_day, *last_day;

    /* For ListQuotas. */
    GPtrArray *meters;
    size_t n_own; /* so many of them apply to the caller */
    bool incomplete;
} Inquiry;

static void inquiry_free(Inquiry *inquiry)
{
    g_clear_pointer(&inquiry->meters, g_ptr_array_unref);
    json_decref(inquiry->report.rows);
    config_unref(inquiry->config);
    g_free(inquiry->payer);
    g_free(inquiry->today);
    g_free(inquiry->first_of_month);
    g_free(inquiry->first_day);
    g_free(inquiry->last_day);
    g_free(inquiry);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inquiry, inquiry_free)

/* About this month, and whichever user the parameters name. */
static int inquiry_new(Call *call, const Field *fields, Inquiry **ret, Error *error)
{
    const Policy *policy = &call->service->gate.policy;
    g_autoptr(Inquiry) inquiry = g_new0(Inquiry, 1);
    Report *report = &inquiry->report;

    inquiry->call = call;
    inquiry->config = config_ref(policy->config);
    inquiry->today = g_strdup(calendar_get_date(usage_get_settings(policy->config)->calendar, now_sec()));
    inquiry->first_of_month = g_strdup_printf("%.8s01", inquiry->today);
    if (fields_read_strict(fields, call->parameters, inquiry, error) < 0)
        return -EINVAL;

    if (!report->user && !policy_is_admin(policy, call->caller))
        report->user = call->caller->name;
    if (report->user && !g_str_equal(report->user, call->caller->name) &&
        policy_check_admin(policy, call->caller, "see what others have used", error) < 0)
        return -EACCES;

    /* A key stands for its end users too. */
    report->payer = inquiry->payer = report->user ? user_get_payer(report->user) : NULL;
    if (g_strcmp0(report->user, report->payer) == 0)
        report->user = NULL;
    *ret = g_steal_pointer(&inquiry);
    return 0;
}

static void cancel_report(Call *call)
{
    ((Inquiry *)call->state)->report.cancelled = true;
}

static int start_report(Inquiry *inquiry, void (*done)(void *inquiry))
{
    Call *call = inquiry->call;

    call->state = inquiry;
    call->abandoned = cancel_report;
    book_report(quotas_get_book(call->service->gate.quotas), &inquiry->report, done, inquiry);
    return 0;
}

static int read_groupings(Report *report, const json_t *by, Error *error)
{
    static const Field field = {"by", FIELD_ENUM, .names = grouping_names};
    unsigned seen = 0;

    for (size_t i = 0; i < json_array_size(by); i++) {
        Grouping grouping;

        if (field_read(&field, json_array_get(by, i), &grouping, error) < 0)
            return -EINVAL;
        if (!(seen & 1U << grouping))
            report->by[report->n_by++] = grouping;
        seen |= 1U << grouping;
    }
    return 0;
}

/* A sandbox must not learn what its user does outside it. The sums it may have, since it shares their quotas. */
static int check_sandbox(const Call *call, const Report *report, Error *error)
{
    bool tells_names = report->project != NULL;

    for (size_t i = 0; i < report->n_by; i++)
        tells_names |= report->by[i] == BY_PROGRAM || report->by[i] == BY_PROJECT;
    if (tells_names && caller_get_sandbox(call->caller) && !policy_is_admin(&call->service->gate.policy, call->caller))
        return error_set(error, -EACCES,
                         "a program in a sandbox may not see usage by program or project; ask outside it");
    return 0;
}

/* Takes a date, or a time with its zone, which stands for the day of our calendar that it falls in. */
static int read_day(const Inquiry *inquiry, const char *text, const char *field, char **ret, Error *error)
{
    g_autofree char *noon = g_strconcat(text, "T12:00:00Z", NULL);
    g_autoptr(GDateTime) date = g_date_time_new_from_iso8601(noon, NULL);
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
    g_autofree char *day = date ? g_date_time_format(date, "%F") : NULL;

    if (time)
        day = calendar_find_date(usage_get_settings(inquiry->config)->calendar, time);
    if (!day || strlen(day) != strlen("2027-03-14") || (date && !g_str_equal(day, text)))
        return error_set_field(error, -EINVAL, field,
                               "must be a date such as 2027-03-14, or a time such as 2027-03-14T13:15:00Z, not '%s'",
                               text);
    *ret = g_steal_pointer(&day);
    return 0;
}

static void reply_with_usage(void *data)
{
    g_autoptr(Inquiry) inquiry = data;
    const Report *report = &inquiry->report;

    if (report->rows)
        call_reply(inquiry->call,
                   json_pack("{ss ss sO}", "since", report->since, "until", report->until, "usage", report->rows));
    else
        call_fail(inquiry->call, &report->error);
}

static int method_get_usage(Call *call, Error *error)
{
    static const Field fields[] = {
        {"by", FIELD_STRINGS, offsetof(Inquiry, by), .max = 64},
        {"since", FIELD_STRING, offsetof(Inquiry, report.since), .max = 64},
        {"until", FIELD_STRING, offsetof(Inquiry, report.until), .max = 64},
        {"user", FIELD_STRING, offsetof(Inquiry, report.user), .max = USER_MAX},
        {"project", FIELD_STRING, offsetof(Inquiry, report.project), .max = REQUEST_MAX_PROJECT_BYTES},
        {0},
    };
    g_autoptr(Inquiry) inquiry = NULL;

    int r = inquiry_new(call, fields, &inquiry, error);
    if (r < 0)
        return r;

    Report *report = &inquiry->report;
    if (read_groupings(report, inquiry->by, error) < 0 ||
        read_day(inquiry, report->until ?: inquiry->today, "until", &inquiry->last_day, error) < 0)
        return -EINVAL;
    if (check_sandbox(call, report, error) < 0)
        return -EACCES;
    memcpy(inquiry->first_of_month, inquiry->last_day, strlen("2027-03"));
    if (read_day(inquiry, report->since ?: inquiry->first_of_month, "since", &inquiry->first_day, error) < 0)
        return -EINVAL;
    report->since = inquiry->first_day;
    report->until = inquiry->last_day;
    if (strcmp(report->since, report->until) > 0)
        return error_set_field(error, -EINVAL, "since", "must not be after the last day, %s", report->until);
    return start_report(g_steal_pointer(&inquiry), reply_with_usage);
}

static void reply_with_allowances(int result, const Error *error, void *data)
{
    g_autoptr(Inquiry) inquiry = data;

    if (result < 0 && result != -EDQUOT) {
        call_fail(inquiry->call, error);
        return;
    }

    json_t *list = json_array();
    for (size_t i = 0; i < inquiry->meters->len; i++) {
        const Meter *meter = inquiry->meters->pdata[i];

        if (i < inquiry->n_own || meter->posting.standing.spent + meter->posting.standing.held > 0)
            json_array_append_new(list, meter_describe(meter, now_sec()));
    }
    call_reply(inquiry->call, json_pack("{so sb}", "allowances", list, "incomplete", inquiry->incomplete));
}

static void read_meters(Inquiry *inquiry)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    Error error;

    for (size_t i = 0; i < inquiry->meters->len;) {
        Posting *posting = inquiry->meters->pdata[i];

        posting->ceiling = CEILING_READ;
        if (g_hash_table_contains(seen, posting->counter))
            g_ptr_array_remove_index(inquiry->meters, i);
        else
            i += g_hash_table_add(seen, posting->counter);
    }

    int r = quotas_take(inquiry->call->service->gate.quotas, inquiry->config, inquiry->meters, reply_with_allowances,
                        inquiry, &error);
    if (r != LEDGER_PENDING)
        reply_with_allowances(r, &error, inquiry);
}

/* Which quotas apply to somebody else depends on how they call, so we look at all, and show those that they have used.
 */
static void add_meters_of(Inquiry *inquiry, const char *user)
{
    const GPtrArray *quotas = config_list(inquiry->config, &quota_section);

    for (size_t i = 0; i < quotas->len; i++)
        meters_add(inquiry->meters, quotas->pdata[i], ALL_MEASURES, user);
}

static void on_users_found(void *data)
{
    Inquiry *inquiry = data;
    const Report *report = &inquiry->report;

    if (!report->rows && report->error.code != -E2BIG) {
        reply_with_allowances(report->error.code, &report->error, inquiry);
        return;
    }
    inquiry->incomplete = !report->rows || json_array_size(report->rows) > MAX_LISTED_USERS;
    add_meters_of(inquiry, report->user ?: report->payer ?: inquiry->call->caller->name);
    for (size_t i = 0; i < MIN(json_array_size(report->rows), MAX_LISTED_USERS); i++)
        add_meters_of(inquiry, json_get_string(json_array_get(report->rows, i), "user"));
    read_meters(inquiry);
}

static int method_list_quotas(Call *call, Error *error)
{
    static const Field fields[] = {{"user", FIELD_STRING, offsetof(Inquiry, report.user), .max = USER_MAX}, {0}};
    Inquiry *inquiry;

    int r = inquiry_new(call, fields, &inquiry, error);
    if (r < 0)
        return r;

    Report *report = &inquiry->report;
    bool is_own = g_strcmp0(report->user ?: report->payer, call->caller->name) == 0;
    inquiry->meters = is_own || !report->payer ? quotas_find_meters(call->service->gate.quotas, inquiry->config,
                                                                    call->caller, NULL, ALL_MEASURES)
                                               : meters_new();
    inquiry->n_own = inquiry->meters->len;
    if (is_own || config_list(inquiry->config, &quota_section)->len == 0) {
        read_meters(inquiry);
        return 0;
    }
    report->by[report->n_by++] = BY_USER;
    report->since = inquiry->first_of_month;
    report->until = inquiry->today;
    return start_report(inquiry, on_users_found);
}

const Method usage_methods[] = {
    {"GetUsage", method_get_usage},
    {"ListQuotas", method_list_quotas},
    {0},
};
