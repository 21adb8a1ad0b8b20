/* The commands that start a run, or go on with one. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/core/local-files.h"
#include "agent/core/yaml.h"
#include "agent/flow/approval.h"
#include "agent/flow/commands.h"
#include "agent/flow/plan.h"
#include "agent/loop/transcript.h"
#include "agent/tasks/commands.h"
#include "agent/tasks/delivery.h"
#include "agent/tasks/redis.h"
#include "base/files.h"
#include "cli/input.h"

/* clang-format off */
#define OPTIONS_OF_TERMS \
    {"model", "MODEL", "The model of steps that name none", 'm'}, \
    {"workspace", "DIR", "The folder to work in; by default the current one", 'C'}, \
    {"rights", "NAME", "The rights to work with"}, \
    {"yes", NULL, "Approve the tool calls that would be asked about", 'y'}, \
    {OPTION_LOCAL_ONLY}, \
    {"max-requests", "N", "Fail after so many requests to models"}, \
    {"max-tokens", "N", "Fail after so many tokens"}, \
    {"max-cost", "AMOUNT", "Fail once the run has cost so much"}
#define OPTIONS_OF_GOING_ON \
    {"background", NULL, "Leave the run to a worker, and print its id"}, \
    {"deliver", "ADDRESS", "Ask for approvals in this channel or chat"}, \
    {"wait", NULL, "Stay while the run waits for an answer"}, \
    {OPTION_JSON}
/* clang-format on */

static int check_going_on(const Invocation *invocation, Error *error)
{
    const char *address = option_value(invocation, "deliver");

    if (option_given(invocation, "background") && option_given(invocation, "wait"))
        return error_set(error, -EINVAL, "give only one of --background and --wait");
    /* With Redis, another machine may serve the channel. */
    return address && !redis_is_configured() ? delivery_check_address(address, error) : 0;
}

static void show_record(const json_t *record, void *data)
{
    const char *step = json_get_string(record, "step"), *failure = json_get_string(record, "error");

    if (json_get(record, "id"))
        print_question(data, record, false);
    else if (record_is(record, "retry"))
        notice("%s failed, and will be tried again: %s", step, failure);
    else if (record_is(record, "done") && failure)
        notice("%s failed, and takes its fallback: %s", step, failure);
    else if (record_is(record, "start"))
        status_set("%s", step);
    if (json_get(record, "refused"))
        notice("Calls of the step %s were refused, since the run has no --yes.", step);
}

static int execute(const Invocation *invocation, Run *run, Error *error)
{
    g_autoptr(Cancel) cancel = cancel_new(NULL, 0);
    const Execution execution = {cancel, .show = show_record, .data = (void *)run->id,
                                 .stays = option_given(invocation, "wait")};

    cancel_on_signals(cancel);
    int r = run_execute(run, &execution, error);
    status_clear();
    if (r == -ECANCELED)
        return error_set(error, r, "it was interrupted; go on with: llm-agent flow resume %s", run->id);
    return r;
}

/* Returns whether an answer was given. */
static bool ask_at_terminal(const json_t *waits)
{
    for (size_t i = 0; i < json_array_size(waits); i++) {
        const json_t *wait = json_array_get(waits, i);
        g_autofree char *prompt = g_strdup_printf("%s: y or n, and perhaps a note or value; or Enter for later: ",
                                                  json_get_string(wait, "step"));
        g_autofree char *line = NULL;
        Error error = {0};

        aside_write(prompt);
        if (getline(&line, &(size_t){0}, stdin) < 0)
            return false;
        g_strstrip(line);

        g_autofree char *word = g_ascii_strdown(line, (gssize)strcspn(line, " "));
        FlowAnswer answer = {word[0] == 'y', g_get_user_name(), g_strchug(line + strlen(word))};
        if (!g_strv_contains((const char *[]){"y", "yes", "n", "no", NULL}, word))
            continue;
        if (flow_give_answer(json_get_string(wait, "id"), &answer, &error) < 0)
            notice("%s", error.message);
        return true;
    }
    return false;
}

static int report(const json_t *run, bool as_json, Error *error)
{
    const char *id = json_get_string(run, "id"), *status = json_get_string(run, "status");
    g_autofree char *text = run_spell_output(json_get(run, "output"));

    if (as_json) {
        output_json(run);
    } else if (text[0]) {
        output_write(text);
        output_write(g_str_has_suffix(text, "\n") ? "" : "\n");
    }
    if (g_str_equal(status, "succeeded"))
        return 0;
    if (json_get(run, "error"))
        return error_set(error, -EIO, "the run %s failed: %s", id, json_get_string(run, "error"));
    if (json_get(run, "ended"))
        return error_set(error, -ECANCELED, "the run %s was cancelled", id);
    return error_set(error, -EAGAIN, "the run waits for your answer; then go on with: llm-agent flow resume %s", id);
}

static int take_over(const Invocation *invocation, const char *id, Run **ret, Error *error)
{
    const char *address = option_value(invocation, "deliver");

    int r = run_open(id, true, ret, error);
    if (r < 0 || (*ret)->progress->end)
        return r;
    return run_drop_cancelled_task(*ret, error) ?: (address ? run_set_deliver(*ret, address, error) : 0);
}

static int go_on_in_background(const Invocation *invocation, const char *id, Error *error)
{
    g_autoptr(json_t) printed = json_pack("{ss}", "id", id);
    g_autoptr(Run) run = NULL;

    int r = take_over(invocation, id, &run, error);
    if (r == 0 && run->progress->end)
        return error_set(error, -EALREADY, "the run %s has ended already", id);
    if (r < 0 || (r = run_hand_to_worker(g_steal_pointer(&run), error)) < 0)
        return r;
    if (option_given(invocation, "json"))
        output_json(printed);
    else
        announce_task(id);
    return 0;
}

static int go_on(const Invocation *invocation, const char *id, Error *error)
{
    bool as_json = option_given(invocation, "json");

    if (option_given(invocation, "background"))
        return go_on_in_background(invocation, id, error);
    for (;;) {
        g_autoptr(json_t) description = NULL;
        g_autoptr(Run) run = NULL;

        int r = take_over(invocation, id, &run, error) ?: execute(invocation, run, error);
        if (r == 0)
            r = as_json ? run_describe(run, &description, error) : run_conclude(run, &description, error);
        if (r < 0)
            return r;
        /* The claim must not be held while the person thinks. A task that it has goes on, or delivers its result. */
        g_clear_pointer(&run, run_free);
        if ((r = run_wake(description, error)) < 0)
            return r;
        if (as_json || !isatty(STDIN_FILENO) || !isatty(STDERR_FILENO) || json_get(description, "task") ||
            !ask_at_terminal(json_get(description, "waits")))
            return report(description, as_json, error);
    }
}

/* The caller owns `*ret_workspace`, which the order borrows. */
static int read_terms(const Invocation *invocation, RunOrder *order, char **ret_workspace, Error *error)
{
    const char *cost = option_value(invocation, "max-cost");
    char *end = NULL;

    bool may_run_elsewhere = redis_is_configured() && option_given(invocation, "background");
    int r = order_read_workspace(invocation, may_run_elsewhere, ret_workspace, error);
    if (r < 0)
        return r;
    order->terms = (Terms){*ret_workspace, option_value(invocation, "model"), option_value(invocation, "rights"),
                           option_given(invocation, "yes"), option_given(invocation, "local-only")};
    order->limits.cost = cost ? g_ascii_strtod(cost, &end) : 0;
    if (cost && (*end || !isfinite(order->limits.cost) || order->limits.cost <= 0))
        return error_set(error, -EINVAL, "--max-cost must be a number above 0");
    return input_check_utf8(*ret_workspace, "the workspace's path", error)
               ?: input_check_utf8(order->terms.model ?: "", "--model", error)
               ?: input_check_utf8(order->terms.rights ?: "", "--rights", error)
               ?: option_read_count(invocation, "max-requests", INT64_MAX, &order->limits.steps, error)
               ?: option_read_count(invocation, "max-tokens", INT64_MAX, &order->limits.tokens, error)
               ?: check_going_on(invocation, error);
}

/* It is a text, unless the input's schema wants another type. */
static int set_input(RunOrder *order, const char *name, const char *text, Error *error)
{
    const json_t *schema = json_get(bundle_get_main(order->bundle)->inputs, name);
    const json_t *example = json_get(schema, "default") ?: json_array_get(json_get(schema, "enum"), 0);
    g_autofree char *type = json_get(schema, "type") ? json_to_text(json_get(schema, "type")) : NULL;
    bool is_text = type ? strstr(type, "\"string\"") != NULL : !example || json_is_string(example);
    json_t *value = is_text ? json_string(text) : NULL;

    if (!is_text && json_parse(text, strlen(text), NULL, &value, NULL) < 0 &&
        yaml_read(text, name, 0, &value, NULL, error) < 0)
        return error->code;
    json_object_set_new(order->inputs, name, value);
    return 0;
}

static int read_file(RunOrder *order, const char *path, char **ret, Error *error)
{
    bool is_piped = g_str_equal(path, "-");
    /* A shell's "<" shows as a link. */
    g_autofree char *real_path = realpath(is_piped ? "/dev/stdin" : path, NULL);

    order->marks |= MARK_UNTRUSTED | (real_path && path_is_local_only(real_path) ? MARK_LOCAL_ONLY : 0);
    return is_piped ? input_read_piped(ret, error) : input_read_file(path, ret, error);
}

static int read_assignment(RunOrder *order, const char *word, bool names_file, Error *error)
{
    g_autofree char *name = g_strndup(word, strcspn(word, "=")), *content = NULL;
    const char *text = strchr(word, '=');

    if (!text++)
        return error_set(error, -EINVAL, "an input is given as NAME=%s, and not as '%s'", names_file ? "PATH" : "VALUE",
                         word);

    int r = input_check_utf8(names_file ? name : word, "an input", error);
    if (r == 0 && names_file)
        r = read_file(order, text, &content, error);
    return r ?: set_input(order, name, content ?: text, error);
}

static int read_inputs(const Invocation *invocation, RunOrder *order, Error *error)
{
    const GPtrArray *files = option_values(invocation, "file");
    g_autoptr(json_t) given = NULL;

    int r = option_read_json(invocation, "input", &given, error);
    if (r == 0 && given && json_object_update(order->inputs, given) < 0)
        return error_set(error, -EINVAL, "--input must be a JSON object, such as {\"topic\": \"tea\"}");
    for (size_t i = 1; r == 0 && i < invocation->arguments->len; i++)
        r = read_assignment(order, argument_at(invocation, i), false, error);
    for (size_t i = 0; r == 0 && files && i < files->len; i++)
        r = read_assignment(order, files->pdata[i], true, error);
    return r;
}

static int start(const Invocation *invocation, Error *error)
{
    g_autoptr(json_t) inputs = json_object();
    g_autofree char *workspace = NULL, *id = NULL;
    g_autoptr(Bundle) bundle = NULL;
    RunOrder order = {.inputs = inputs};

    int r = read_terms(invocation, &order, &workspace, error)
                ?: load_checked(argument_at(invocation, 0), workspace, &bundle, error);
    order.bundle = bundle;
    return r ?: read_inputs(invocation, &order, error) ?: run_create(&order, &id, error) ?: go_on(invocation, id, error);
}

static const Option run_options[] = {
    {"input", "JSON", "All inputs, as one object"},
    {"file", "NAME=PATH", "Take an input from a file, or with - from stdin"},
    OPTIONS_OF_TERMS,
    OPTIONS_OF_GOING_ON,
    {0},
};

const Command flow_run_command = {
    "flow run", "WORKFLOW [NAME=VALUE...]", "Run a workflow", 1, ANY_NUMBER, run_options, start,
};

static int resume(const Invocation *invocation, Error *error)
{
    g_autofree char *id = NULL;

    return check_going_on(invocation, error) ?: run_resolve(argument_at(invocation, 0), &id, error) ?: go_on(invocation, id, error);
}

static const Option resume_options[] = {OPTIONS_OF_GOING_ON, {0}};

const Command flow_resume_command = {
    "flow resume", "RUN", "Go on with a run that was interrupted, or has waited", 1, 1, resume_options, resume,
};

static int fork_run(const Invocation *invocation, Error *error)
{
    const char *workflow = option_value(invocation, "workflow");
    g_autofree char *first_id = NULL, *id = NULL;
    g_autoptr(Bundle) bundle = NULL;
    g_autoptr(json_t) value = NULL;
    g_autoptr(Run) first = NULL;

    int r = check_going_on(invocation, error)
                ?: option_read_json(invocation, "value", &value, error)
                ?: run_resolve(argument_at(invocation, 0), &first_id, error)
                ?: run_open(first_id, false, &first, error);
    if (r == 0 && workflow)
        r = load_checked(workflow, first->terms.workspace, &bundle, error);
    r = r ?: run_fork(first, &(ForkOrder){argument_at(invocation, 1), value, bundle}, &id, error);
    g_clear_pointer(&first, run_free);
    return r ?: go_on(invocation, id, error);
}

static const Option fork_options[] = {
    {"value", "JSON", "Give the step this value, and go on after it"},
    {"workflow", "WORKFLOW", "Use this one in place of the run's own copy"},
    OPTIONS_OF_GOING_ON,
    {0},
};

const Command flow_fork_command = {
    "flow fork", "RUN STEP", "Start a new run from a step of another", 2, 2, fork_options, fork_run,
};

static int save_plan(const char *path, const char *text, Error *error)
{
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    int r = fd < 0 ? -errno : fd_write_at(fd, text, strlen(text), 0);
    return r < 0 ? error_set_errno(error, r, "cannot write %s", path) : 0;
}

static int plan(const Invocation *invocation, Error *error)
{
    const char *goal = argument_at(invocation, 0), *path = option_value(invocation, "output");
    g_autofree char *workspace = NULL, *text = NULL, *id = NULL;
    g_autoptr(json_t) inputs = NULL;
    RunOrder order = {0};

    if (path && g_file_test(path, G_FILE_TEST_EXISTS))
        return error_set(error, -EEXIST, "%s exists already", path);

    int r = input_check_utf8(goal, "the goal", error)
                ?: read_terms(invocation, &order, &workspace, error)
                ?: flow_plan_write(goal, &order.terms, NULL, &text, error);
    if (r < 0 || path)
        return r ?: save_plan(path, text, error);

    g_autoptr(Bundle) bundle = flow_plan_wrap(text, workspace, &inputs);
    order.bundle = bundle;
    order.inputs = inputs;
    return run_create(&order, &id, error) ?: go_on(invocation, id, error);
}

static const Option plan_options[] = {
    {"output", "FILE", "Only save the workflow, in this new file", 'o'},
    OPTIONS_OF_TERMS,
    OPTIONS_OF_GOING_ON,
    {0},
};

const Command flow_plan_command = {
    "flow plan", "GOAL", "Have a model write a workflow, which runs once you approve it", 1, 1, plan_options, plan,
};
