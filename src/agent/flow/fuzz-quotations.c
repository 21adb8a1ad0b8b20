/* A report, and its sources. Each quotation that fails gets one flag, no letter of the report is lost, and a report
 * whose numbers have been corrected needs no second correction. */
#include "agent-fuzz.h"
#include "agent/flow/quotations.h"
#include "cli/service.h"

#define FLAG " [quotation not found in the sources]"

static char *without_marks(const char *text)
{
    GString *rest = g_string_new(NULL);

    for (const char *at = text; *at; at++) {
        if (g_str_has_prefix(at, FLAG))
            at += strlen(FLAG) - 1;
        else if (!strchr(" []" G_CSET_DIGITS, *at))
            g_string_append_c(rest, *at);
    }
    return g_string_free(rest, false);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const char *report = parts_take_text(&parts);
    g_autoptr(json_t) sources = json_array(), audit = NULL, again = NULL;

    while (!parts_are_over(&parts))
        json_array_append_new(sources, json_string(parts_take_text(&parts)));
    if (strstr(report, FLAG) || quotations_check(report, sources, &audit, NULL) < 0)
        return;

    const char *text = json_get_string(audit, "text");
    size_t n_failed = json_array_size(json_get(audit, "failed"));
    g_autofree char *before = without_marks(report), *after = without_marks(text);
    g_assert_cmpstr(after, ==, before);
    g_assert_cmpuint(count_in(text, FLAG), ==, n_failed);
    if (n_failed == 0 && quotations_check(text, sources, &again, NULL) == 0)
        g_assert_cmpint(reply_integer(again, "corrected"), ==, 0);
}
