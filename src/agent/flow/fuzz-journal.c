/* A run's summary, its records, and the note with which a person answers its first question. A journal that is taken
 * can be shown, forked and resumed. Resuming repeats no step that is done or may have acted, and what it stores reads
 * back as the same. */
#include "agent-fuzz.h"
#include "agent/flow/approval.h"
#include "agent/flow/run.h"
#include "cli/service.h"

#define PATIENCE_USEC 50000

STAND_IN(workshop_perform);

static const char workflow[] = "version: 1\n"
                               "steps:\n"
                               "  a: {shell: a, undo: {shell: back}}\n"
                               "  b: {after: a, each: '[1, 2]', steps: {c: {ask: c, retries: 1, fallback: none}}}\n"
                               "  d: {after: b, repeat: 2, value: '${{ round }}'}\n"
                               "  e: {after: d, approve: e}\n";

void fake_workshop_perform(Workshop *workshop, Job *job)
{
    outside_note(json_pack("{ss}", "program", reply_text(job->order, "shell")));
    job->value = json_string("done");
}

static char *store(Parts *parts)
{
    g_autoptr(json_t) summary = parts_take_json(parts), records = json_array();
    g_autoptr(Bundle) bundle = bundle_new(NULL, false);
    const GString *lines = parts_take(parts);
    char *id = NULL;

    for (FuzzInput rest = {lines->str, lines->len}; rest.size > 0;)
        json_array_append_new(records, fuzz_take_json_line(&rest));
    bundle_load_text(bundle, "tea", workflow, NULL, NULL);
    json_object_update_missing_new(json_array_get(records, 0), json_pack("{sO}", "files", bundle->files));
    if (summary)
        g_assert_cmpint(run_store_new(summary, records, "t", &id, &(Error){0}), ==, 0);
    return id;
}

static json_t *describe(const Run *run)
{
    json_t *description = NULL, *wait;
    size_t i;

    g_assert_cmpint(run_describe(run, &description, &(Error){0}), ==, 0);
    g_assert_nonnull(json_get_string(description, "status"));
    json_array_foreach(json_get(description, "waits"), i, wait)
        g_assert_true(json_get_string(wait, "id") && json_get_string(wait, "question"));
    return description;
}

static void check_fork(const Run *run)
{
    g_autoptr(Run) fork = NULL;
    g_autofree char *id = NULL;
    Error error = {0};

    if (!fuzz_succeeded(run_fork(run, &(ForkOrder){"b"}, &id, &error), &error))
        return;
    g_assert_cmpint(run_open(id, false, &fork, &error), ==, 0);
    g_assert_cmpint(progress_get(fork->progress, "b[0]/c")->status, ==, STATUS_PENDING);
}

/* Returns whether it was taken. */
static bool answer(const Run *run, const char *note)
{
    g_autofree char *id = g_strconcat(run->id, "-1", NULL);
    Error error = {0};

    return note[0] && fuzz_succeeded(flow_give_answer(id, &(FlowAnswer){note[0] != 'n', "me", note}, &error), &error);
}

static void check_resuming(Run *run, bool is_answered)
{
    const StepState *first = progress_get(run->progress, "a");
    bool must_not_run = first->is_in_doubt || (first->status == STATUS_DONE && json_object_get(first->record, "value"));
    g_autoptr(Cancel) patience = cancel_new(NULL, PATIENCE_USEC);
    g_autoptr(Run) again = NULL;
    Error error = {0};

    fuzz_succeeded(run_execute(run, &(Execution){patience}, &error), &error);
    for (size_t i = 0; must_not_run && !is_answered && i < json_array_size(outside_get_log()); i++)
        g_assert_cmpstr(reply_text(json_array_get(outside_get_log(), i), "program"), !=, "a");

    g_assert_cmpint(run_open(run->id, false, &again, &error), ==, 0);
    json_decref(describe(again));
    g_assert_cmpuint(again->progress->steps->len, ==, run->progress->steps->len);
    for (size_t i = 0; i < run->progress->steps->len; i++) {
        const StepState *state = run->progress->steps->pdata[i];

        g_assert_cmpint(progress_get(again->progress, state->path)->status, ==, state->status);
    }
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autoptr(Run) run = NULL;
    Error error = {0};

    home_remove(JOURNAL_FILE);
    outside_play(&parts);

    g_autofree char *id = store(&parts);
    if (!id || !fuzz_succeeded(run_open(id, true, &run, &error), &error))
        return;
    json_decref(describe(run));
    check_fork(run);
    check_resuming(run, answer(run, parts_take_text(&parts)));
}
