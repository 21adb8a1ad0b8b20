/* A HEARTBEAT.md, the earlier alerts, and what the model answers. The model gets the whole checklist, but only if it
 * has work; an open item always is that; a byte order mark and CR LF change nothing; and no alert comes twice. */
#include "agent-fuzz.h"
#include "agent/tasks/kinds.h"
#include "agent/tasks/service.h"
#include "base/text.h"
#include "cli/service.h"

static bool has_work(const GString *checklist)
{
    g_free(fuzz_write_file("HEARTBEAT.md", checklist->str, checklist->len));
    return heartbeat_chore.has_work();
}

static void check_checklist(const GString *checklist)
{
    g_autoptr(GString) saved = as_saved_on_windows(checklist);

    if (!saved)
        return;
    g_assert_true(has_work(saved) == has_work(checklist));
    g_assert_true(has_work(g_string_append(saved, "\r\n- [ ] Water the plants\r\n")));
}

/* NULL after a failure. */
static json_t *beat(Parts *parts)
{
    json_t *result = NULL;
    Error error = {0};

    outside_play(parts);
    fuzz_succeeded(heartbeat_task_kind.run(&(TaskRun){"beat", .timeout_sec = 60}, &result, &error), &error);
    return result;
}

static void check_question(const GString *checklist)
{
    const char *question = json_get_string(json_array_get(outside_get_log(), 0), "question");
    g_autoptr(json_t) request = question ? json_loads(question, 0, NULL) : NULL;
    g_autofree char *text = NULL;

    if (question) {
        g_assert_cmpint(text_decode(checklist->str, checklist->len, "", &text, NULL, NULL), ==, 0);
        g_assert_nonnull(strstr(reply_text(json_array_get(json_get(request, "messages"), 1), "content"), text));
    }
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *checklist = parts_take(&parts), *alerts = parts_take(&parts);

    check_checklist(checklist);
    g_free(fuzz_write_file("tasks/heartbeat.json", alerts->str, alerts->len));

    bool is_needed = has_work(checklist);
    size_t first_answer = parts.n_taken;
    g_autoptr(json_t) first = beat(&parts);
    g_assert_true(is_needed || outside_count("question") == 0);
    check_question(checklist);
    if (!first || json_get(first, "silent"))
        return;

    parts.n_taken = first_answer;
    g_autoptr(json_t) second = beat(&parts);
    g_assert_true(!second || json_get(second, "silent"));
}
