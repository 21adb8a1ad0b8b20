/* The command that says whose watermark a text carries. */
#include <inttypes.h>
#include <string.h>

#include "cli/input.h"
#include "cli/output.h"
#include "cli/service.h"
#include "llmctl/commands.h"
#include "llmctl/time-option.h"

/* Below this, even a marked text often has too little evidence. */
#define FEW_TOKENS 80

static double get_number(const json_t *object, const char *key)
{
    return json_number_value(json_get(object, key));
}

static void print_matches(const json_t *report)
{
    g_autoptr(Table) table = table_new_titled("USER DAY P-VALUE LINES TOKENS");
    json_t *match;
    size_t i;

    json_array_foreach(json_get(report, "matches"), i, match) {
        table_add(table, "%s", reply_text(match, "user"));
        table_add(table, "%s", reply_text(match, "day"));
        table_add(table, "%.1e", get_number(match, "p_value"));
        table_add(table, "%" PRId64 "-%" PRId64, reply_integer(match, "first_line"), reply_integer(match, "last_line"));
        table_add(table, "%" PRId64, reply_integer(match, "tokens"));
    }
    table_print(table);
}

static void print_report(const json_t *report, bool has_period)
{
    int64_t n_candidates = reply_integer(report, "candidates"), n_tokens = reply_integer(report, "tokens");

    if (json_array_size(json_get(report, "matches")) > 0) {
        print_matches(report);
    } else if (n_candidates == 0) {
        output_line("No evidence of a watermark: this llmd has marked no answer%s.",
                    has_period ? " on those days" : "; see 'watermark' in llmd.conf(5)");
    } else {
        output_line("No evidence of a watermark: p = %.2g over %" PRId64 " candidate%s, and a match needs %.0e.",
                    get_number(report, "p_value"), n_candidates, n_candidates == 1 ? "" : "s",
                    get_number(report, "threshold"));
        if (n_tokens < FEW_TOKENS)
            output_line("The text is short: only %" PRId64 " of its tokens could be tested.", n_tokens);
    }
}

static int read_utc_day(const Invocation *invocation, const char *name, char **ret, Error *error)
{
    int r = time_option_read_day(invocation, name, ret, error);

    if (r == 0 && *ret)
        (*ret)[strcspn(*ret, "T")] = '\0';
    return r;
}

static int trace(const Invocation *invocation, Error *error)
{
    const char *path = argument_at(invocation, 0);
    g_autoptr(json_t) report = NULL;
    g_autofree char *text = NULL, *since = NULL, *until = NULL;
    json_t *skipped;
    size_t i;

    if (read_utc_day(invocation, "since", &since, error) < 0 || read_utc_day(invocation, "until", &until, error) < 0)
        return error->code;
    if ((g_str_equal(path, "-") ? input_read_piped(&text, error) : input_read_file(path, &text, error)) < 0)
        return error->code;

    status_set("tracing...");
    int r = service_call("Trace", &report, error, "{ss ss* ss* ss*}", "text", text, "model",
                         option_value(invocation, "model"), "since", since, "until", until);
    status_clear();
    if (r < 0)
        return r;

    if (option_given(invocation, "json"))
        output_json(report);
    else
        print_report(report, since || until);
    json_array_foreach(json_get(report, "skipped"), i, skipped)
        notice("llmctl: not tested for %s: %s", reply_text(skipped, "model"), reply_text(skipped, "reason"));
    return 0;
}

static const Option options[] = {
    {"model", "MODEL", "Load only this model, and test everybody with its tokenizer", 'm'},
    {"since", "TIME", "Test only this day in UTC and later ones, as 2027-03-14 or 7d"},
    {"until", "TIME", "Test only this day and earlier ones"},
    {OPTION_JSON},
    {0},
};

const Command trace_command = {"trace", "FILE", "Name the user and day whose watermark a text has", 1, 1,
                               options, trace};
