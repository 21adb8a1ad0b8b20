/* llmctl usage: what has been used, and what is left of each quota. */
#include <inttypes.h>
#include <string.h>

#include "cli/output.h"
#include "cli/service.h"
#include "llmctl/commands.h"
#include "llmctl/csv.h"
#include "llmctl/time-option.h"

static const struct {
    const char *member, *title;
} sums[] = {
    {"requests", "REQUESTS"}, {"prompt_tokens", "PROMPT"}, {"cached_tokens", "CACHED"}, {"output_tokens", "OUTPUT"},
    {"cost", "COST"},
};

/* Money has as many decimals as it needs, and never an exponent. */
static Brief word_amount(const json_t *amount)
{
    Brief brief;

    if (!json_is_real(amount)) {
        g_snprintf(brief.text, sizeof brief.text, "%" JSON_INTEGER_FORMAT, json_integer_value(amount));
        return brief;
    }

    size_t length = strlen(g_ascii_formatd(brief.text, sizeof brief.text, "%.9f", json_real_value(amount)));
    while (brief.text[length - 1] == '0' && brief.text[length - 3] != '.')
        brief.text[--length] = '\0';
    return brief;
}

static json_t *read_groupings(const Invocation *invocation)
{
    const GPtrArray *values = option_values(invocation, "by");
    json_t *by = values ? json_array() : json_pack("[ss]", "user", "model");

    for (size_t i = 0; values && i < values->len; i++) {
        g_autofree char *lower = g_ascii_strdown(values->pdata[i], -1);
        g_auto(GStrv) words = g_strsplit_set(lower, ", ", -1);

        for (char **word = words; *word; word++)
            if (**word)
                json_array_append_new(by, json_string_lossy(*word, -1));
    }
    return by;
}

static json_t *read_option(const Invocation *invocation, const char *name)
{
    return option_given(invocation, name) ? json_string_lossy(option_value(invocation, name), -1) : NULL;
}

static const char *get_grouping(const json_t *by, size_t index)
{
    return json_string_value(json_array_get(by, index));
}

static void print_csv(const json_t *by, const json_t *rows)
{
    g_autoptr(GString) line = g_string_new(NULL);

    for (size_t i = 0; i < json_array_size(by); i++)
        csv_add_plain(line, get_grouping(by, i));
    for (size_t i = 0; i < G_N_ELEMENTS(sums); i++)
        csv_add_plain(line, sums[i].member);
    output_line("%s", line->str);

    for (size_t n = 0; n < json_array_size(rows); n++) {
        const json_t *row = json_array_get(rows, n);

        g_string_truncate(line, 0);
        for (size_t i = 0; i < json_array_size(by); i++)
            csv_add_text(line, reply_text(row, get_grouping(by, i)));
        for (size_t i = 0; i < G_N_ELEMENTS(sums); i++)
            csv_add_plain(line, word_amount(json_get(row, sums[i].member)).text);
        output_line("%s", line->str);
    }
}

static json_t *add_up(const json_t *rows, const char *member)
{
    double total = 0;

    for (size_t i = 0; i < json_array_size(rows); i++)
        total += json_number_value(json_get(json_array_get(rows, i), member));
    return json_is_real(json_get(json_array_get(rows, 0), member)) ? json_real(total) : json_integer((json_int_t)total);
}

static void print_usage(const json_t *by, const json_t *reply)
{
    g_autoptr(Table) table = table_new(json_array_size(by) + G_N_ELEMENTS(sums));
    const json_t *rows = json_get(reply, "usage");

    output_line("%s from %s to %s%s", json_array_size(rows) > 0 ? "Used" : "Nothing was used",
                reply_text(reply, "since"), reply_text(reply, "until"), json_array_size(rows) > 0 ? ":" : ".");
    for (size_t i = 0; i < json_array_size(by); i++) {
        g_autofree char *title = g_ascii_strup(get_grouping(by, i), -1);

        table_add(table, "%s", title);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(sums); i++)
        table_add(table, "%s", sums[i].title);

    for (size_t n = 0; n < json_array_size(rows); n++) {
        for (size_t i = 0; i < json_array_size(by); i++) {
            const char *name = reply_text(json_array_get(rows, n), get_grouping(by, i));

            table_add(table, "%s", name[0] ? name : "-");
        }
        for (size_t i = 0; i < G_N_ELEMENTS(sums); i++)
            table_add(table, "%s", word_amount(json_get(json_array_get(rows, n), sums[i].member)).text);
    }

    for (size_t i = 0; json_array_size(rows) > 1 && i < json_array_size(by); i++)
        table_add(table, "%s", i == 0 ? "(total)" : "");
    for (size_t i = 0; json_array_size(rows) > 1 && i < G_N_ELEMENTS(sums); i++) {
        g_autoptr(json_t) total = add_up(rows, sums[i].member);

        table_add(table, "%s", word_amount(total).text);
    }
    if (json_array_size(rows) > 0)
        table_print(table);
}

static void print_allowances(const json_t *allowances)
{
    static const char *const amounts[] = {"limit", "used", "held", "left"};
    g_autoptr(Table) table = table_new_titled("QUOTA USER SETTING LIMIT USED HELD LEFT RESETS");
    json_t *item;
    size_t n;

    json_array_foreach(allowances, n, item) {
        table_add(table, "%s", reply_text(item, "quota"));
        table_add(table, "%s", json_get_string(item, "user") ?: "(everyone)");
        table_add(table, "%s", reply_text(item, "setting"));
        for (size_t i = 0; i < G_N_ELEMENTS(amounts); i++)
            table_add(table, "%s", word_amount(json_get(item, amounts[i])).text);
        if (json_get(item, "resets_in"))
            table_add(table, "in %s", brief_duration(reply_integer(item, "resets_in")).text);
        else
            table_add(table, "-");
    }
    if (json_array_size(allowances) > 0) {
        output_write("\n");
        table_print(table);
    }
}

static int report_with_quotas(const Invocation *invocation, const json_t *by, json_t *reply, Error *error)
{
    g_autoptr(json_t) quotas = NULL;

    /* What has been used is worth showing even if the rest cannot be had. */
    int r = service_call("ListQuotas", &quotas, error, "{so*}", "user", read_option(invocation, "user"));
    if (option_given(invocation, "json")) {
        json_object_update(reply, quotas);
        output_json(reply);
        return r;
    }
    print_usage(by, reply);
    print_allowances(json_get(quotas, "allowances"));
    if (json_is_true(json_get(quotas, "incomplete")))
        notice("There are too many users to list all their quotas; name one with --user.");
    return r;
}

static int run(const Invocation *invocation, Error *error)
{
    g_autoptr(json_t) by = read_groupings(invocation), reply = NULL;
    g_autofree char *since = NULL, *until = NULL;

    if (option_given(invocation, "json") && option_given(invocation, "csv"))
        return error_set(error, -EINVAL, "give either --json or --csv");
    if (time_option_read_day(invocation, "since", &since, error) < 0 ||
        time_option_read_day(invocation, "until", &until, error) < 0)
        return error->code;
    if (service_call("GetUsage", &reply, error, "{sO ss* ss* so* so*}", "by", by, "since", since, "until", until,
                     "user", read_option(invocation, "user"), "project", read_option(invocation, "project")) < 0)
        return error->code;

    if (!option_given(invocation, "csv"))
        return report_with_quotas(invocation, by, reply, error);
    print_csv(by, json_get(reply, "usage"));
    return 0;
}

static const Option options[] = {
    {"by", "LIST", "Group by any of user, program, project, model, day and month"},
    {"since", "TIME", "The first day, as 2027-03-14 or 7d; otherwise the first of the month"},
    {"until", "TIME", "The last day; otherwise today"},
    {"user", "NAME", "Only this user, key:NAME or key:NAME/USER"},
    {"project", "TAG", "Only what was booked under this tag"},
    {"csv", NULL, "Print the usage as CSV"},
    {OPTION_JSON},
    {0},
};

const Command usage_command = {"usage", "", "Show what was used, and what quotas leave", 0, 0, options, run};
