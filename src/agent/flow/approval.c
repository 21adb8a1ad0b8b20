#include "agent/flow/approval.h"

#include <string.h>

#include "agent/core/schema.h"
#include "agent/core/verbatim.h"
#include "agent/flow/run.h"
#include "agent/loop/transcript.h"
#include "agent/tasks/delivery.h"

#define NOTHING_WAITS "nothing waits for the approval %s; 'llm-agent flow approvals' shows the ids"

/* `address` is NULL for the person at this machine. */
static const char *get_question(const json_t *wait, const char *address)
{
    if (address && record_get_marks(wait) & MARK_LOCAL_ONLY && !delivery_takes_local_only(address))
        return "The question is local-only. Read it with: llm-agent flow approvals";
    return json_get_string(wait, "question");
}

char *flow_write_question(const json_t *summary, const json_t *wait)
{
    const char *id = json_get_string(wait, "id");
    bool is_unknown = record_is(wait, "unknown");
    g_autofree char *schema = json_get(wait, "schema") ? json_to_text(json_get(wait, "schema")) : NULL;
    g_autofree char *text =
        g_strdup_printf("%s, step %s:\n%s%s%s", json_get_string(summary, "workflow"), json_get_string(wait, "step"),
                        json_get_string(wait, "question"), schema ? "\nThe value must fit: " : "", schema ?: "");
    g_autofree char *fence = markdown_fence(text, strlen(text), 3);

    return g_strdup_printf("A workflow waits for you.\n\n%s\n%s\n%s\n\nAnswer `/approve %s%s`%s or `/deny %s`%s.",
                           fence, text, fence, id, schema ? " VALUE" : "", is_unknown ? " to run it again," : "", id,
                           is_unknown ? " to go on without that" : "");
}

static int add_approvals(Journal *journal, const json_t *summary, const char *address, json_t *approvals, Error *error)
{
    g_autoptr(json_t) run = NULL;
    json_t *wait;
    size_t i;

    int r = run_summarize(journal, summary, &run, error);
    json_array_foreach(json_get(run, "waits"), i, wait)
        json_array_append_new(approvals, json_pack("{sO sO sO sO ss sO? sb sO*}", "id", json_get(wait, "id"), "run",
                                                   json_get(run, "id"), "workflow", json_get(run, "workflow"), "step",
                                                   json_get(wait, "step"), "question", get_question(wait, address),
                                                   "deliver", json_get(run, "deliver"), "unknown",
                                                   record_is(wait, "unknown"), "schema", json_get(wait, "schema")));
    return r;
}

int flow_list_approvals(const char *address, json_t **ret, Error *error)
{
    g_autoptr(json_t) runs = NULL, approvals = json_array();
    g_autoptr(Journal) journal = NULL;

    int r = journal_open(&journal, error) ?: journal_list(journal, true, &runs, error);
    for (size_t i = json_array_size(runs); r == 0 && i-- > 0;) {
        const json_t *summary = json_array_get(runs, i);

        if (json_get(summary, "waits") && (!address || g_strcmp0(json_get_string(summary, "deliver"), address) == 0))
            r = add_approvals(journal, summary, address, approvals, error);
    }
    if (r == 0)
        *ret = g_steal_pointer(&approvals);
    return r;
}

/* In a chat there is only the note: it is taken as a text if that fits, and else as JSON. */
static int settle_value(const json_t *wait, const FlowAnswer *answer, json_t **ret, Error *error)
{
    const json_t *schema = answer->granted ? json_get(wait, "schema") : NULL;
    g_autoptr(json_t) value = json_incref(answer->value);
    json_t *parsed;

    if (schema && !value && answer->note && answer->note[0]) {
        value = json_string_lossy(answer->note, -1);
        if (schema_validate(schema, value, error) < 0 &&
            json_parse(answer->note, strlen(answer->note), NULL, &parsed, NULL) == 0) {
            json_decref(value);
            value = parsed;
        }
    }
    value = value ?: json_incref(json_get(schema, "default"));
    if (schema && !value) {
        g_autofree char *text = json_to_text(schema);

        return error_set(error, -EINVAL, "this approval needs a value that fits %s", text);
    }
    if (schema && schema_validate(schema, value, error) < 0)
        return error_prefix(error, "the value does not fit");
    *ret = g_steal_pointer(&value);
    return *ret ? value_check(*ret, error) : 0;
}

static int record_answer(Journal *journal, const char *run, const json_t *wait, const FlowAnswer *answer, Error *error)
{
    g_autoptr(json_t) value = NULL;

    if (settle_value(wait, answer, &value, error) < 0)
        return error->code;

    g_autoptr(json_t) record =
        json_pack("{sb so so* sO*}", "granted", answer->granted, "by", json_string_lossy(answer->by, -1), "note",
                  answer->note && answer->note[0] ? json_string_lossy(answer->note, -1) : NULL, "value", value);
    record_set_marks(record, answer->untrusted && json_get(record, "note") ? MARK_UNTRUSTED : 0);
    return journal_answer(journal, run, json_get_string(wait, "id"), record, error);
}

static int store_answer(Journal *journal, const json_t *summary, const char *id, const FlowAnswer *answer, Error *error)
{
    const char *run = json_get_string(summary, "id");
    g_autoptr(json_t) earlier = NULL;
    const json_t *wait = NULL;

    for (size_t i = 0; i < json_array_size(json_get(summary, "waits")); i++)
        if (g_strcmp0(json_get_string(json_array_get(json_get(summary, "waits"), i), "id"), id) == 0)
            wait = json_array_get(json_get(summary, "waits"), i);

    int r = journal_get_answer(journal, run, id, &earlier, error);
    if (r < 0 || earlier)
        return r ?: error_set(error, -EALREADY, "%s has its answer already", id);
    if (!wait)
        return error_set(error, -ENOENT, NOTHING_WAITS, id);
    return record_answer(journal, run, wait, answer, error);
}

int flow_give_answer(const char *given_id, const FlowAnswer *answer, Error *error)
{
    g_autofree char *id = g_ascii_strdown(given_id, -1), *run = g_strndup(id, strcspn(id, "-"));
    g_autoptr(Journal) journal = NULL;
    g_autoptr(json_t) summary = NULL;

    int r = journal_open(&journal, error) ?: journal_get(journal, run, &summary, error);
    if (r == -ENOENT)
        return error_set(error, r, NOTHING_WAITS, given_id);
    r = r ?: store_answer(journal, summary, id, answer, error);
    /* Whoever answered first may have died before this. */
    if (r == -EALREADY)
        run_wake(summary, &(Error){0});
    return r ?: run_wake(summary, error);
}

int flow_settle_unknown(const char *id, const char *step, const FlowAnswer *answer, Error *error)
{
    g_autoptr(Run) run = NULL;

    int r = run_open(id, false, &run, error);
    if (r == 0 && progress_get(run->progress, step)->status == STATUS_STARTED) {
        g_clear_pointer(&run, run_free);
        r = run_open(id, true, &run, error);
    }
    if (r < 0)
        return r;

    const StepState *state = progress_get(run->progress, step);
    if (run->progress->end || !run_may_have_acted(run, state))
        return error_set(error, -EINVAL, "no step '%s' of this run waits with an unknown outcome; %s", step,
                         state->status == STATUS_FAILED ? "'llm-agent flow fork' goes on from one that failed"
                                                        : "see 'llm-agent flow show'");

    g_autoptr(json_t) summary = json_incref(run->summary);
    g_autoptr(json_t) wait = state->status == STATUS_UNKNOWN ? json_incref(state->record) : run_make_unknown(run, step);
    g_autoptr(json_t) records = json_pack("[O]", wait);
    r = (state->status == STATUS_STARTED ? journal_append(run->journal, records, NULL, true, error) : 0)
            ?: record_answer(run->journal, id, wait, answer, error);
    g_clear_pointer(&run, run_free);
    return r ?: run_wake(summary, error);
}
