#include "agent/flow/run.h"

#include <string.h>

#include "agent/loop/transcript.h"
#include "agent/tasks/states.h"
#include "base/random.h"
#include "base/wall-clock.h"

char *run_id_for_task(const char *task)
{
    char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, task, -1);

    digest[RUN_ID_LENGTH] = '\0';
    return digest;
}

int run_store_new(json_t *summary, const json_t *records, const char *task, char **ret_id, Error *error)
{
    char digits[RUN_ID_LENGTH + 1];
    g_autofree char *id = task ? run_id_for_task(task) : g_strdup(random_hex(digits, sizeof digits));
    g_autoptr(Journal) journal = NULL;

    json_object_set_new(summary, "created", json_integer(now_sec()));
    int r = journal_open(&journal, error) ?: journal_create(journal, id, summary, records, error);
    if (r == 0)
        *ret_id = g_steal_pointer(&id);
    return r;
}

int run_create(const RunOrder *order, char **ret_id, Error *error)
{
    g_autoptr(json_t) inputs = NULL;

    int r = bundle_check(order->bundle, error)
                ?: workflow_bind_inputs(bundle_get_main(order->bundle), order->inputs, &inputs, error)
                ?: value_check(inputs, error);
    if (r < 0)
        return r;

    Spending usual = bundle_get_main(order->bundle)->limits, given = order->limits;
    Spending limits = {given.steps ?: usual.steps, given.tokens ?: usual.tokens,
                       given.cost > 0 ? given.cost : usual.cost};
    json_t *header = record_new("run", NULL);
    json_object_update_new(header,
                           json_pack("{si sO sO so so}", "version", JOURNAL_VERSION, "files", order->bundle->files,
                                     "inputs", inputs, "terms", fields_write(terms_fields, &order->terms), "limits",
                                     spending_to_json(limits)));
    record_set_marks(header, order->marks | (order->terms.local_only ? MARK_LOCAL_ONLY : 0));

    g_autofree char *title = bundle_get_title(order->bundle);
    g_autoptr(json_t) records = json_pack("[o]", header);
    g_autoptr(json_t) summary =
        json_pack("{ss ss* ss*}", "workflow", title, "task", order->task, "deliver", order->deliver);
    return run_store_new(summary, records, order->task, ret_id, error);
}

int run_resolve(const char *name, char **ret, Error *error)
{
    g_autofree char *start = g_strstrip(g_ascii_strdown(name, -1));
    g_autoptr(Journal) journal = NULL;
    g_autoptr(json_t) runs = NULL;
    const char *found = strlen(start) == RUN_ID_LENGTH ? start : NULL;

    int r = found ? 0 : journal_open(&journal, error) ?: journal_list(journal, false, &runs, error);
    if (r < 0)
        return r;
    for (size_t i = 0; start[0] && i < json_array_size(runs); i++) {
        const char *id = json_get_string(json_array_get(runs, i), "id");

        if (g_str_has_prefix(id, start) && found)
            return error_set(error, -EINVAL, "several runs start with %s; give more of the id", start);
        if (g_str_has_prefix(id, start))
            found = id;
    }
    if (!found)
        return error_set(error, -ENOENT, "there is no run %s; see 'llm-agent flow list'", name);
    *ret = g_strdup(found);
    return 0;
}

/* Each record that has an undo step must have that step's order too, and the workflow the step. */
static int check_undoable(const Run *run, Error *error)
{
    for (size_t i = 0; i < run->progress->undoable->len; i++) {
        const StepState *done = run->progress->undoable->pdata[i];
        g_autofree char *path = g_strconcat(done->path, UNDO_SUFFIX, NULL);

        if (!json_object_get(json_get(done->record, "undo"), "order") ||
            !graph_find(bundle_get_main(run->bundle)->graph, path))
            return error_set(error, -EINVAL, "the run's journal is damaged: it cannot undo the step %s", done->path);
    }
    return 0;
}

int run_open(const char *id, bool claim, Run **ret, Error *error)
{
    g_autoptr(Run) run = g_new0(Run, 1);

    run->progress = progress_new();
    int r = journal_open(&run->journal, error)
                ?: (claim ? journal_claim(run->journal, id, error) : 0)
                ?: journal_get(run->journal, id, &run->summary, error)
                ?: journal_read(run->journal, id, progress_add, run->progress, error)
                ?: bundle_restore(json_get(run->progress->header, "files"), &run->bundle, error)
                ?: check_undoable(run, error)
                ?: fields_read(terms_fields, json_get(run->progress->header, "terms"), &run->terms, error);
    if (r < 0)
        return r;
    if (claim)
        json_object_del(run->summary, "held");
    run->id = json_get_string(run->summary, "id");
    *ret = g_steal_pointer(&run);
    return 0;
}

void run_free(Run *run)
{
    if (!run)
        return;
    journal_close(run->journal);
    bundle_free(run->bundle);
    progress_free(run->progress);
    json_decref(run->summary);
    g_free(run);
}

/* Takes `value`; NULL removes the key. */
static int store_in_summary(Run *run, const char *key, json_t *value, Error *error)
{
    g_autoptr(json_t) none = json_array();

    if (value)
        json_object_set_new(run->summary, key, value);
    else
        json_object_del(run->summary, key);
    return journal_append(run->journal, none, run->summary, true, error);
}

int run_set_deliver(Run *run, const char *address, Error *error)
{
    return store_in_summary(run, "deliver", json_string_lossy(address, -1), error);
}

int run_store_end(Run *run, const json_t *records, Error *error)
{
    json_object_del(run->summary, "waits");
    json_object_set(run->summary, "ended", json_get(run->progress->end, "time"));
    json_object_set(run->summary, "outcome", json_get(run->progress->end, "outcome"));
    return journal_append(run->journal, records, run->summary, true, error);
}

bool run_has_live_task(const json_t *summary)
{
    const char *id = json_get_string(summary, "task");
    g_autoptr(json_t) task = NULL;

    return id && task_get(id, &task, &(Error){0}) == 0 && !task_has_ended(task);
}

/* One that is gone from the ledger counts too, or its questions would come back when it is pruned. */
static bool has_cancelled_task(const json_t *summary)
{
    const char *id = json_get_string(summary, "task");
    g_autoptr(json_t) task = NULL;

    if (!id)
        return false;

    int r = task_get(id, &task, &(Error){0});
    return r == -ENOENT || (r == 0 && task_get_state(task) == STATE_CANCELLED);
}

int run_drop_cancelled_task(Run *run, Error *error)
{
    return has_cancelled_task(run->summary) ? store_in_summary(run, "task", NULL, error) : 0;
}

int run_wake(const json_t *summary, Error *error)
{
    const char *task = json_get_string(summary, "task");

    int r = task ? task_wake(task, error) : 0;
    return r == -ENOENT || r == -EALREADY ? 0 : r;
}

int run_hand_to_worker(Run *run, Error *error)
{
    g_autoptr(Run) taken = run;
    g_autoptr(json_t) summary = json_incref(run->summary), input = json_pack("{ss}", "run", run->id);
    g_autofree char *task = NULL, *submitted = NULL;
    char digits[5];

    if (!run_has_live_task(summary)) {
        task = g_strdup_printf("%s-%s", run->id, random_hex(digits, sizeof digits));
        if (store_in_summary(run, "task", json_string(task), error) < 0)
            return error->code;
    }
    g_clear_pointer(&taken, run_free);
    if (!task)
        return run_wake(summary, error);
    return task_submit(&(TaskOrder){"flow", input, task, json_get_string(summary, "deliver")}, &submitted, error);
}

static int refuse_as_ended(const json_t *summary, Error *error)
{
    return error_set(error, -EALREADY, "the run %s has ended already", json_get_string(summary, "id"));
}

int run_cancel(const char *id, Error *error)
{
    g_autoptr(json_t) summary = NULL, answer = json_object();
    g_autoptr(Journal) journal = NULL;
    g_autoptr(Run) run = NULL;

    int r = journal_open(&journal, error) ?: journal_get(journal, id, &summary, error);
    if (r < 0 || json_get(summary, "ended"))
        return r ?: refuse_as_ended(summary, error);

    r = journal_answer(journal, id, ANSWER_CANCEL, answer, error);
    if (r == 0 || r == -EALREADY)
        r = run_open(id, true, &run, error);
    /* It sees the answer before its first step. */
    if (r == 0)
        r = run_execute(run, &(Execution){0}, error);
    if ((r == 0 || r == -EBUSY) && json_get(summary, "task"))
        task_cancel(json_get_string(summary, "task"), &(Error){0});
    return r == -EBUSY ? 0 : r;
}

int run_remove(const char *id, Error *error)
{
    g_autoptr(Journal) journal = NULL;
    g_autoptr(json_t) summary = NULL;

    int r = journal_open(&journal, error) ?: journal_get(journal, id, &summary, error);
    if (r == 0 && !json_get(summary, "ended"))
        return error_set(error, -EBUSY, "the run %s has not ended; cancel it first", id);
    return r ?: journal_claim(journal, id, error) ?: journal_remove(journal, error);
}

static int list_open_waits(Journal *journal, const json_t *summary, json_t *open, Error *error)
{
    json_t *wait;
    size_t i;

    json_array_foreach(json_get(summary, "waits"), i, wait) {
        g_autoptr(json_t) answer = NULL;

        if (journal_get_answer(journal, json_get_string(summary, "id"), json_get_string(wait, "id"), &answer, error) <
            0)
            return error->code;
        if (!answer)
            json_array_append(open, wait);
    }
    return 0;
}

int run_summarize(Journal *journal, const json_t *summary, json_t **ret, Error *error)
{
    g_autoptr(json_t) waits = json_array();

    int r = list_open_waits(journal, summary, waits, error);
    if (r < 0)
        return r;
    /* An answer would move nothing. */
    if (json_array_size(waits) > 0 && has_cancelled_task(summary))
        json_array_clear(waits);

    const char *status = json_get(summary, "ended")   ? json_get_string(summary, "outcome")
                         : json_get(summary, "held")  ? "running"
                         : json_array_size(waits) > 0 ? "waiting"
                         : run_has_live_task(summary) ? "queued"
                                                      : "stopped";
    *ret = json_pack("{sO ss}", "id", json_get(summary, "id"), "status", status);
    json_object_update_missing(*ret, (json_t *)summary);
    json_object_set(*ret, "waits", waits);
    json_object_del(*ret, "held");
    json_object_del(*ret, "outcome");
    return 0;
}

bool run_may_have_acted(const Run *run, const StepState *state)
{
    if (state->status != STATUS_STARTED)
        return state->status == STATUS_UNKNOWN;

    const Step *step = graph_find(bundle_get_main(run->bundle)->graph, state->path);
    return step && !step->safe && (!(step->each || step->repeat) || g_str_has_suffix(state->path, "]"));
}

static const char *name_status(const Run *run, const StepState *state)
{
    static const char *const names[N_STATUSES] = {"pending", "running", "retrying", "waiting",
                                                  "unknown", "done",    "skipped",  "failed"};

    if (run->progress->end && (state->status == STATUS_WAITING || state->status == STATUS_RETRYING))
        return "stopped";
    if (state->status != STATUS_STARTED || json_get(run->summary, "held"))
        return names[state->status];
    return run_may_have_acted(run, state) ? "unknown" : "stopped";
}

static json_t *describe_step(const Run *run, const StepState *state)
{
    json_t *step = json_pack("{ss ss}", "step", state->path, "status", name_status(run, state));

    if (state->status != STATUS_PENDING)
        json_object_update(step, state->record);
    if (state->n_retries > 0)
        json_object_set_new(step, "retries", json_integer(state->n_retries));
    json_object_del(step, "type");
    json_object_del(step, "undo");
    return step;
}

int run_conclude(const Run *run, json_t **ret, Error *error)
{
    const json_t *end = run->progress->end;

    int r = run_summarize(run->journal, run->summary, ret, error);
    if (r < 0)
        return r;
    json_object_update_new(*ret, json_pack("{sO* sO* so}", "output", json_object_get(end, "value"), "error",
                                           json_get(end, "error"), "spent", spending_to_json(run->progress->spent)));
    record_set_marks(*ret, record_get_marks(end));
    return 0;
}

int run_describe(const Run *run, json_t **ret, Error *error)
{
    int r = run_conclude(run, ret, error);
    if (r < 0)
        return r;

    json_t *steps = json_array();
    for (size_t i = 0; i < run->progress->steps->len; i++)
        json_array_append_new(steps, describe_step(run, run->progress->steps->pdata[i]));
    json_object_set(*ret, "inputs", json_get(run->progress->header, "inputs"));
    json_object_set_new(*ret, "steps", steps);
    return 0;
}

static json_t *make_question(const Run *run, const char *type, const char *path, const char *question)
{
    json_t *record = record_new(type, path);

    json_object_set_new(record, "id", json_sprintf("%s-%" G_GINT64_FORMAT, run->id, run->progress->n_waits + 1));
    json_object_set_new(record, "question", json_string_lossy(question, -1));
    return record;
}

json_t *run_make_wait(const Run *run, const char *path, const char *question)
{
    return make_question(run, "wait", path, question);
}

json_t *run_make_unknown(const Run *run, const char *path)
{
    return make_question(run, "unknown", path,
                         "It was cut short, and may or may not have had its effect. Run it again?");
}

char *run_spell_output(const json_t *output)
{
    const char *text = json_string_value(output) ?: json_get_string(output, "text");

    return text || !output || json_is_null(output) ? g_strdup(text ?: "") : json_to_text(output);
}
