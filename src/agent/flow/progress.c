#include "agent/flow/progress.h"

#include <string.h>

#include "agent/flow/journal.h"
#include "agent/tasks/states.h"
#include "base/wall-clock.h"

/* So that no sum overflows. */
#define MAX_SPENT INT64_C(1000000000000000000)

static const struct {
    const char *type;
    Status status;
    const char *texts[2]; /* the members that it needs */
} effects[] = {
    {"start", STATUS_STARTED},
    {"done", STATUS_DONE},
    {"skipped", STATUS_SKIPPED},
    {"retry", STATUS_RETRYING},
    {"failed", STATUS_FAILED, {"error"}},
    {"wait", STATUS_WAITING, {"id", "question"}},
    {"unknown", STATUS_UNKNOWN, {"id", "question"}},
    {"granted", STATUS_PENDING},
    {"dropped", STATUS_PENDING},
};

static bool has_texts(const json_t *record, const char *const texts[2])
{
    return (!texts[0] || json_get_string(record, texts[0])) && (!texts[1] || json_get_string(record, texts[1]));
}

static Spending bound(Spending spending)
{
    return (Spending){CLAMP(spending.steps, 0, MAX_SPENT), CLAMP(spending.tokens, 0, MAX_SPENT),
                      CLAMP(spending.cost, 0, (double)MAX_SPENT)};
}

static void step_state_free(void *data)
{
    StepState *state = data;

    g_free(state->path);
    json_decref(state->record);
    json_decref(state->granted);
    g_free(state);
}

Progress *progress_new(void)
{
    Progress progress = {
        .steps = g_ptr_array_new_with_free_func(step_state_free),
        .undoable = g_ptr_array_new(),
        .by_path = g_hash_table_new(g_str_hash, g_str_equal),
        .failed = g_hash_table_new(NULL, NULL),
    };

    return g_memdup2(&progress, sizeof progress);
}

void progress_free(Progress *progress)
{
    if (!progress)
        return;
    json_decref(progress->header);
    json_decref(progress->end);
    g_hash_table_unref(progress->by_path);
    g_hash_table_unref(progress->failed);
    g_ptr_array_unref(progress->undoable);
    g_ptr_array_unref(progress->steps);
    g_free(progress);
}

const StepState *progress_get(const Progress *progress, const char *path)
{
    static const StepState untouched;

    return g_hash_table_lookup(progress->by_path, path) ?: &untouched;
}

static gboolean forgive_if_inside(void *key, void *value, void *path)
{
    StepState *state = key;

    if (!g_str_has_prefix(state->path, path) || state->path[strlen(path)] != '/')
        return FALSE;
    state->status = STATUS_PENDING;
    state->n_retries = 0;
    return TRUE;
}

static void add_to_step(Progress *progress, const char *path, Status status, json_t *record)
{
    StepState *state = g_hash_table_lookup(progress->by_path, path);
    Spending spent = spending_from_json(json_get(record, "spent"));

    if (!state) {
        state = g_new0(StepState, 1);
        g_hash_table_insert(progress->by_path, state->path = g_strdup(path), state);
        g_ptr_array_add(progress->steps, state);
    }
    state->status = status;
    state->is_in_doubt = status == STATUS_STARTED || status == STATUS_UNKNOWN || json_get(record, "timed_out");
    json_decref(state->record);
    state->record = json_incref(record);
    progress->spent = bound((Spending){progress->spent.steps + spent.steps, progress->spent.tokens + spent.tokens,
                                       progress->spent.cost + spent.cost});

    if (status == STATUS_PENDING && json_get(record, "call")) {
        json_decref(state->granted);
        state->granted = json_incref(json_get(record, "call"));
    } else if (status == STATUS_WAITING || status == STATUS_UNKNOWN) {
        progress->n_waits++;
    } else if (status == STATUS_RETRYING) {
        state->n_retries++;
        g_hash_table_foreach_remove(progress->failed, forgive_if_inside, state->path);
    } else if (status == STATUS_FAILED) {
        g_hash_table_add(progress->failed, state);
    } else if (status == STATUS_DONE && json_get(record, "undo")) {
        g_ptr_array_add(progress->undoable, state);
    }
}

int progress_add(json_t *record, void *data, Error *error)
{
    Progress *progress = data;
    const char *type = json_get_string(record, "type") ?: "", *path = json_get_string(record, "step");

    if (!progress->header && g_str_equal(type, "run")) {
        progress->header = json_incref(record);
        if (json_get_integer(record, "version") > JOURNAL_VERSION)
            return error_set(error, -EINVAL, "the run was made by a newer llmd; upgrade this one");
        return 0;
    }
    if (progress->header && !progress->end && g_str_equal(type, "end")) {
        progress->end = json_incref(record);
        return 0;
    }
    for (size_t i = 0; progress->header && path && i < G_N_ELEMENTS(effects); i++) {
        if (g_str_equal(type, effects[i].type) && has_texts(record, effects[i].texts)) {
            add_to_step(progress, path, effects[i].status, record);
            return 0;
        }
    }
    /* To skip it could mean to repeat a step. */
    return error_set(error, -EINVAL, "the run's journal is damaged, or from a newer llmd: it has a record '%s'", type);
}

json_t *record_new(const char *type, const char *path)
{
    json_t *record = json_object();

    json_object_set_new_nocheck(record, "type", json_string_nocheck(type));
    if (path)
        json_object_set_new_nocheck(record, "step", json_string_nocheck(path));
    json_object_set_new_nocheck(record, "time", json_integer(now_sec()));
    return record;
}

json_t *spending_to_json(Spending spending)
{
    return json_pack("{sI sI sf}", "requests", spending.steps, "tokens", spending.tokens, "cost", spending.cost);
}

Spending spending_from_json(const json_t *value)
{
    return bound((Spending){json_get_integer(value, "requests"), json_get_integer(value, "tokens"),
                            json_number_value(json_get(value, "cost"))});
}
