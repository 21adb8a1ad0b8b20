/* Which step comes next: through graphs, lists and loops, and back through the undo steps after a failure. */
#include <inttypes.h>
#include <string.h>

#include "agent/flow/runner.h"
#include "agent/flow/settings.h"
#include "agent/loop/transcript.h"
#include "agent/tasks/states.h"

/* A larger value is computed again on resuming, so that one which is passed along is not stored with each step. */
#define MAX_DERIVED_BYTES 4096
#define MAX_BACKOFF_USEC G_TIME_SPAN_HOUR

static void conclude(Node *node);

/* Takes `value`. */
static void end_run(Runner *runner, const char *outcome, const char *key, json_t *value, Marks marks)
{
    json_t *end = record_new("end", NULL);

    json_object_set_new(end, "outcome", json_string(outcome));
    json_object_set_new(end, key, value);
    record_set_marks(end, marks);
    runner_record(runner, NULL, end);
}

static void undo_next(Runner *runner)
{
    const GPtrArray *undoable = runner->run->progress->undoable;

    if (runner->n_undone == undoable->len) {
        end_run(runner, "failed", "error", value_from_text(runner->complaint), runner->complaint_marks);
        return;
    }

    const StepState *done = undoable->pdata[undoable->len - ++runner->n_undone];
    const json_t *undo = json_get(done->record, "undo");
    char *path = g_strconcat(done->path, UNDO_SUFFIX, NULL);
    Node *node = node_add(runner, NULL, graph_find(bundle_get_main(runner->run->bundle)->graph, path), path);
    node->order = json_incref(json_get(undo, "order"));
    node->marks |= record_get_marks(undo);
}

static const char *find_origin(const json_t *failure)
{
    return json_get_string(failure, "origin") ?: json_get_string(failure, "step");
}

/* The workflow itself has ended, or an undo step. */
static void settle_top(Node *node, json_t *value, const json_t *failure)
{
    Runner *runner = node->runner;
    const char *origin = find_origin(failure) ?: "", *message = json_get_string(failure, "error");

    if (!node->step && value) {
        end_run(runner, "succeeded", "value", json_incref(value), node->marks);
        return;
    }
    if (!node->step && origin[0])
        g_string_append_printf(runner->complaint, "in the step %s: %s", origin, message);
    else if (!node->step)
        g_string_append(runner->complaint, message ?: "its steps were stopped");
    else if (failure && runner->complaint->len < sizeof(Error))
        g_string_append_printf(runner->complaint, "; and %s failed: %s", origin, message);
    runner->complaint_marks |= node->marks;
    undo_next(runner);
}

static void add_step(Node *parent, const Step *step)
{
    char *path = g_strconcat(parent->path, parent->step ? "/" : "", step->name, NULL);
    Node *node = node_add(parent->runner, parent, step, path);

    node->index = step->index;
    node->scope.outer = &parent->inner;
}

/* The next item or round, if there is one. */
static void add_part(Node *parent)
{
    const Step *step = parent->step;
    size_t index = parent->n_begun, number = step->each ? index : index + 1;

    if (index == parent->n_slots)
        return;
    parent->n_begun++;

    Node *node = node_add(parent->runner, parent, step, g_strdup_printf("%s[%zu]", parent->path, number));
    node->index = index;
    node->is_part = true;
    node->scope =
        (Scope){&parent->scope, .names = {step->each ? step->item_name : "state", step->each ? "index" : "round"}};
    node->scope.variables[1].value = json_integer((json_int_t)number);
    marked_set(&node->scope.variables[0],
               step->each ? json_array_get(parent->carried.value, index) : parent->carried.value,
               parent->carried.marks);
}

static json_t *make_failure(const Node *node, const char *message)
{
    json_t *failure = record_new("failed", node->path);

    json_object_set_new(failure, "error", json_string_lossy(message, -1));
    return failure;
}

/* All around it stop too, as far as one that could make up for the failure. */
static void break_node(Node *node, json_t *failure)
{
    node->is_broken = true;
    node->failure = node->failure ?: json_incref(failure);
    for (; node && failure; node = node->parent) {
        node->is_stopping = true;
        if (node_has_retries(node) || (node_is_body(node) && node->step->fallback))
            break;
    }
}

static void break_with_message(Node *node, const char *message)
{
    g_autoptr(json_t) failure = make_failure(node, message);

    break_node(node, failure);
}

static void release_followers(Node *parent, const Step *step, bool was_skipped)
{
    for (size_t i = 0; i < step->followers->len; i++) {
        const Step *follower = step->followers->pdata[i];
        Slot *slot = &parent->inner.slots[follower->index];

        slot->n_skipped += was_skipped;
        if (++slot->n_ended == follower->after->len)
            add_step(parent, follower);
    }
}

static void end_round(Node *loop, Node *round, json_t *state)
{
    g_autoptr(json_t) is_over = NULL;
    Error error = {0};

    marked_set(&loop->carried, state, round->marks);
    marked_set(&round->scope.variables[0], state, round->marks);
    if (loop->step->until && node_evaluate(round, loop->step->until, &is_over, &error) < 0) {
        error_prefix(&error, "until");
        loop->marks |= round->marks;
        break_with_message(loop, error.message);
    } else if (!value_is_true(is_over)) {
        add_part(loop);
    }
}

static void pass_on(Node *parent, Node *node, json_t *value, bool was_skipped)
{
    if (node->is_part && node->step->repeat) {
        end_round(parent, node, value);
        return;
    }
    /* The list would be refused in the end, but only after all its items had run and been held. */
    if (node->is_part && !value_take_room(value, &parent->room)) {
        Error error = {0};

        value_refuse_size(&error);
        break_with_message(parent, error.message);
        add_part(parent);
        return;
    }
    marked_set(&parent->inner.slots[node->index].result, value, node->marks);
    if (node->is_part)
        add_part(parent);
    else
        release_followers(parent, node->step, was_skipped);
}

/* Ends a node as its record says. Without a value or a failure, it was given up. */
static void settle(Node *node, json_t *value, json_t *failure)
{
    Node *parent = node->parent;

    if (!parent) {
        settle_top(node, value, failure);
    } else if (value) {
        pass_on(parent, node, value, node_get_state(node)->status == STATUS_SKIPPED);
    } else {
        parent->marks |= node->marks;
        break_node(parent, failure);
        /* Later items may have begun before a crash. */
        if (failure && node->is_part && node->step->each)
            add_part(parent);
    }
    g_hash_table_remove(node->runner->nodes, node);
    if (parent && --parent->n_open == 0)
        conclude(parent);
}

void node_give_up(Node *node)
{
    settle(node, NULL, NULL);
}

/* It is evaluated now, while the values that it uses are at hand. */
static json_t *prepare_undo(Node *node, json_t *value)
{
    json_t *order = NULL;
    Marks marks = 0;
    Error error = {0};

    if (node_evaluate_with(node, "result", value, node->step->undo->job, &marks, &order, &error) < 0)
        order = json_pack("{so}", "fail", json_string_lossy(error.message, -1));

    json_t *undo = json_pack("{so}", "order", order);
    record_set_marks(undo, marks);
    return undo;
}

void node_succeed(Node *node, json_t *value, bool derived)
{
    if (node->step && node_get_state(node)->status != STATUS_DONE) {
        json_t *record = record_new("done", node->path);

        if (!derived || value_fits(value, MAX_DERIVED_BYTES))
            json_object_set_nocheck(record, "value", value);
        if (node_is_body(node) && node->step->undo && !json_get(node->notes, "error"))
            json_object_set_new(record, "undo", prepare_undo(node, value));
        runner_record(node->runner, node, record);
    }
    settle(node, value, NULL);
}

static void retry_later(Node *node, const json_t *failure)
{
    int64_t wait_usec = node->step->backoff_usec;
    json_t *record = record_new("retry", node->path);

    for (int64_t i = node_get_state(node)->n_retries; i > 0 && wait_usec < MAX_BACKOFF_USEC; i--)
        wait_usec = MIN(2 * wait_usec, MAX_BACKOFF_USEC);
    json_object_set(record, "error", json_get(failure, "error"));
    json_object_set_new(record, "until", json_real((double)(g_get_real_time() + wait_usec) / G_USEC_PER_SEC));
    runner_record(node->runner, node, record);
    node_empty(node);
    node->wake_usec = g_get_monotonic_time() + wait_usec;
    runner_park(node->runner, node);
}

/* Takes `failure`. */
static void handle_failure(Node *node, json_t *failure, bool may_retry)
{
    g_autoptr(json_t) taken = failure, value = NULL;
    bool may_recover = node_is_body(node) && !node_is_stopping(node->parent);
    json_t *message = json_get(failure, "error");
    Error error = {0};

    if (may_recover && may_retry && node_has_retries(node)) {
        retry_later(node, failure);
        return;
    }
    if (may_recover && node->step->fallback &&
        node_evaluate_with(node, "error", message, node->step->fallback, &node->marks, &value, &error) == 0) {
        node->notes = node->notes ?: json_object();
        json_object_set(node->notes, "error", message);
        node_succeed(node, value, false);
        return;
    }
    if (may_recover && node->step->fallback)
        json_object_set_new(failure, "error",
                            json_sprintf("%s; and its fallback failed: %s", json_string_value(message), error.message));
    if (node->step)
        runner_record(node->runner, node, json_incref(failure));
    settle(node, NULL, failure);
}

void node_fail(Node *node, const char *message, bool may_retry)
{
    handle_failure(node, make_failure(node, message), may_retry);
}

static int gather(Node *node, json_t **ret, Error *error)
{
    const Graph *graph = node->inner.graph;

    if (graph && graph->outputs)
        return scope_evaluate(&node->inner, graph->outputs, &node->marks, ret, error) < 0
                   ? error_prefix(error, "outputs")
                   : 0;
    if (graph || node->step->repeat) {
        const Marked *last = graph ? &node->inner.slots[node->n_slots - 1].result : &node->carried;

        node->marks |= last->marks;
        *ret = json_incref(last->value);
        return 0;
    }
    *ret = json_array();
    for (size_t i = 0; i < node->n_slots; i++) {
        node->marks |= node->inner.slots[i].result.marks;
        json_array_append(*ret, node->inner.slots[i].result.value);
    }
    return value_check(*ret, error);
}

/* The last node in it has ended. */
static void conclude(Node *node)
{
    g_autoptr(json_t) value = NULL;
    Error error = {0};

    if (node->is_broken && node_is_overdue(node)) {
        node_fail(node, "it timed out", true);
    } else if (node->failure) {
        json_t *failure = make_failure(node, json_get_string(node->failure, "error"));

        json_object_set_new(failure, "origin", json_string(find_origin(node->failure)));
        handle_failure(node, failure, true);
    } else if (node->is_broken) {
        node_give_up(node);
    } else if (gather(node, &value, &error) < 0) {
        node_fail(node, error.message, false);
    } else {
        node_succeed(node, value, true);
    }
}

static void open_graph(Node *node, const Graph *graph)
{
    node->inner.graph = graph;
    node->inner.slots = g_new0(Slot, node->n_slots = graph->steps->len);
    for (size_t i = 0; i < graph->steps->len; i++)
        if (((Step *)graph->steps->pdata[i])->after->len == 0)
            add_step(node, graph->steps->pdata[i]);
}

/* It sees nothing of the workflow around it. */
static int open_workflow(Node *node, const Workflow *workflow, json_t *given, Error *error)
{
    json_t *inputs = NULL;

    if (workflow_bind_inputs(workflow, given, &inputs, error) < 0)
        return error->code;
    node->inner = (Scope){.names = {"inputs"}, .variables = {{inputs, node->marks}}};
    open_graph(node, workflow->graph);
    return 0;
}

static int open_list(Node *node, Error *error)
{
    g_autoptr(json_t) items = NULL;

    if (node_evaluate(node, node->step->each, &items, error) < 0)
        return error_prefix(error, "each");
    /* Null is what a skipped step gives. */
    if (!json_is_array(items) && !json_is_null(items))
        return error_set(error, -EINVAL, "'each' needs a list, but has %s", value_describe(items));
    marked_set(&node->carried, items, node->marks);
    node->room = VALUE_MAX_BYTES;
    node->inner.slots = g_new0(Slot, node->n_slots = json_array_size(items));
    for (int64_t i = 0; i < node->step->parallel; i++)
        add_part(node);
    return 0;
}

static int open_loop(Node *node, Error *error)
{
    g_autoptr(json_t) limit = NULL, state = NULL;

    if (node_evaluate(node, node->step->repeat, &limit, error) < 0)
        return error_prefix(error, "repeat");

    double n_rounds = json_number_value(limit);
    if (!json_is_number(limit) || n_rounds < 0 || n_rounds > WORKFLOW_MAX_ROUNDS || n_rounds != (int)n_rounds)
        return error_set(error, -EINVAL, "'repeat' must be a whole number from 0 to %d", WORKFLOW_MAX_ROUNDS);
    if (node->step->state && node_evaluate(node, node->step->state, &state, error) < 0)
        return error_prefix(error, "state");
    marked_set(&node->carried, state ?: json_null(), node->marks);
    node->n_slots = (size_t)n_rounds;
    add_part(node);
    return 0;
}

static int open_container(Node *node, Error *error)
{
    const json_t *header = node->runner->run->progress->header;
    const Step *step = node->step;
    g_autoptr(json_t) order = NULL;

    if (!step) {
        node->marks |= record_get_marks(header);
        return open_workflow(node, bundle_get_main(node->runner->run->bundle), json_get(header, "inputs"), error);
    }
    if (node_get_state(node)->status != STATUS_STARTED && node_get_state(node)->status != STATUS_DONE)
        runner_record(node->runner, node, record_new("start", node->path));
    if (!node_is_body(node))
        return step->each ? open_list(node, error) : open_loop(node, error);

    node->deadline_usec = step->timeout_usec > 0 ? g_get_monotonic_time() + step->timeout_usec : 0;
    if (step->workflow)
        return node_evaluate(node, step->job, &order, error)
                   ?: open_workflow(node, step->workflow, json_get(order, "with"), error);
    node->inner.outer = &node->scope;
    open_graph(node, step->group);
    return 0;
}

/* Returns 1 if it is to be skipped. */
static int check_conditions(Node *node, Error *error)
{
    const Step *step = node->step;
    int64_t max_steps = flow_settings()->max_steps;
    g_autoptr(json_t) verdict = NULL;
    Marks marks = 0;

    /* An undo step must run even so. */
    if (!node->parent)
        return 0;
    /* Lists in lists can make a great many ready before any of them has a record. */
    if (MAX(node->runner->run->progress->steps->len, node->runner->ready.length) >= max_steps)
        return error_set(error, -ERANGE, "the run reached its limit of %" PRId64 " steps; see max_steps in [flows]",
                         max_steps);
    if (node->is_part)
        return 0;
    if (step->inherits_skip && node->parent->inner.slots[node->index].n_skipped == step->after->len)
        return 1;
    if (step->condition && scope_evaluate(&node->scope, step->condition, &marks, &verdict, error) < 0) {
        node->marks |= marks;
        return error_prefix(error, "if");
    }
    return step->condition && !value_is_true(verdict);
}

/* Returns whether the node's records have decided what becomes of it. */
static bool replay(Node *node)
{
    const StepState *state = node_get_state(node);
    json_t *value = json_object_get(state->record, "value");
    double until_sec = json_number_value(json_get(state->record, "until"));
    int64_t early_usec = (int64_t)(CLAMP(until_sec, 0, G_MAXUINT32) * 1e6) - g_get_real_time();

    node->marks |= record_get_marks(state->record);
    if (state->status == STATUS_SKIPPED || (state->status == STATUS_DONE && value)) {
        settle(node, value ?: json_null(), NULL);
    } else if (state->status == STATUS_FAILED) {
        settle(node, NULL, state->record);
    } else if ((state->status == STATUS_PENDING || state->status == STATUS_RETRYING) &&
               node_is_stopping(node->parent)) {
        node_give_up(node);
    } else if (state->status == STATUS_RETRYING && early_usec > 0 && node->wake_usec == 0) {
        node->wake_usec = g_get_monotonic_time() + early_usec;
        runner_park(node->runner, node);
    } else {
        return false;
    }
    return true;
}

void node_begin(Node *node)
{
    Error error = {0};

    if (replay(node))
        return;
    node->wake_usec = 0;

    int r = node_get_state(node)->status == STATUS_PENDING ? check_conditions(node, &error) : 0;
    if (r > 0) {
        runner_record(node->runner, node, record_new("skipped", node->path));
        settle(node, json_null(), NULL);
    } else if (r == -ERANGE) {
        g_autoptr(json_t) failure = make_failure(node, error.message);

        /* No fallback may make up for this. */
        for (Node *outer = node->parent; outer; outer = outer->parent)
            break_node(outer, failure);
        handle_failure(node, g_steal_pointer(&failure), false);
    } else if (r == 0 && node_is_body(node) && !step_get_graph(node->step)) {
        leaf_begin(node);
    } else if (r < 0 || open_container(node, &error) < 0) {
        node_fail(node, error.message, false);
    } else if (node->n_open == 0) {
        conclude(node);
    }
}

void walk_start(Runner *runner)
{
    node_add(runner, NULL, NULL, g_strdup(""));
}
