/* From a command's options to a TaskOrder. */
#include "agent/core/workspace.h"
#include "agent/loop/rights.h"
#include "agent/tasks/commands.h"
#include "agent/tasks/redis.h"
#include "cli/input.h"

static int set_text(json_t *input, const char *name, const char *text, Error *error)
{
    int r = text ? input_check_utf8(text, name, error) : 0;

    if (r >= 0 && text)
        json_object_set_new(input, name, json_string(text));
    return r;
}

static char *get_named_folder(const Invocation *invocation)
{
    return g_canonicalize_filename(option_value(invocation, "workspace") ?: ".", NULL);
}

int order_read_workspace(const Invocation *invocation, bool may_run_elsewhere, char **ret, Error *error)
{
    g_autofree char *folder = get_named_folder(invocation), *workspace = NULL;
    Rights *rights = NULL;

    if (may_run_elsewhere) {
        *ret = g_steal_pointer(&folder);
        return 0;
    }
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        return error_set(error, -ENOENT, "there is no folder %s to work in", folder);

    int r = workspace_choose_aloud(folder, &workspace, error);
    r = r < 0 ? r : rights_new(option_value(invocation, "rights"), workspace, &rights, error);
    rights_free(rights);
    if (r >= 0)
        *ret = g_steal_pointer(&workspace);
    return r;
}

/* A worker starts a path from the workspace, which need not be the folder that the person meant. */
static int set_flow(const Invocation *invocation, const char *flow, json_t *input, Error *error)
{
    g_autofree char *folder = get_named_folder(invocation), *path = g_canonicalize_filename(flow, folder);
    bool is_left_behind = !g_str_equal(folder, json_get_string(input, "workspace")) && strpbrk(flow, "/.") &&
                          g_file_test(path, G_FILE_TEST_IS_REGULAR);

    return set_text(input, "flow", is_left_behind ? path : flow, error);
}

/* What an agent works with, be it for a prompt or in a workflow. */
static int add_terms(const Invocation *invocation, json_t *input, Error *error)
{
    g_autofree char *workspace = NULL;

    int r = order_read_workspace(invocation, redis_is_configured(), &workspace, error);
    if (r < 0)
        return r;
    if (option_given(invocation, "yes"))
        json_object_set_new(input, "yes", json_true());
    if (option_given(invocation, "local-only"))
        json_object_set_new(input, "local_only", json_true());
    return set_text(input, "workspace", workspace, error)
               ?: set_text(input, "model", option_value(invocation, "model"), error)
               ?: set_text(input, "rights", option_value(invocation, "rights"), error);
}

static int read_object(const char *text, json_t **ret, Error *error)
{
    g_autoptr(json_t) value = NULL;

    if (json_parse(text, strlen(text), NULL, &value, error) < 0)
        return error_prefix(error, "--input");
    if (!json_is_object(value))
        return error_set(error, -EINVAL, "--input must be a JSON object, such as {\"topic\": \"tea\"}");
    *ret = g_steal_pointer(&value);
    return 0;
}

static int read_input(const Invocation *invocation, const char *prompt, json_t *input, Error *error)
{
    const char *flow = option_value(invocation, "flow");
    g_autofree char *piped = NULL;
    g_autoptr(json_t) given = NULL;

    if (prompt && flow && strchr(prompt, '='))
        return error_set(error, -EINVAL, "give the workflow's inputs as JSON, as in --input '{\"topic\": \"tea\"}'");
    if (!!prompt + !!flow + option_given(invocation, "kind") != 1)
        return error_set(error, -EINVAL, "say what to run: either a prompt, or --flow NAME, or --kind KIND");
    if (prompt && option_given(invocation, "input"))
        return error_set(error, -EINVAL, "--input goes with --flow or --kind");

    int r = g_strcmp0(prompt, "-") == 0 ? input_read_piped(&piped, error) : 0;
    r = r ?: read_object(option_value(invocation, "input") ?: "{}", &given, error);
    if (r < 0)
        return r;
    if (prompt)
        return set_text(input, "prompt", piped ?: prompt, error) ?: add_terms(invocation, input, error);
    if (flow) {
        json_object_set(input, "inputs", given);
        return add_terms(invocation, input, error) ?: set_flow(invocation, flow, input, error);
    }

    for (const char *const *name = (const char *[]){"model", "workspace", "rights", "yes", "local-only", NULL}; *name;
         name++)
        if (option_given(invocation, *name))
            return error_set(error, -EINVAL, "--%s does not go with --kind, which takes only --input", *name);
    json_object_update(input, given);
    return 0;
}

int order_from_invocation(const Invocation *invocation, const char *prompt, TaskOrder *ret, Error *error)
{
    g_autoptr(json_t) input = json_object();
    TaskOrder order = {
        .kind = option_value(invocation, "kind") ?: (prompt ? "agent" : "flow"),
        .deliver = option_value(invocation, "deliver"),
    };

    int r = read_input(invocation, prompt, input, error)
                ?: option_read_duration(invocation, "timeout", &order.timeout_sec, error);
    if (r < 0)
        return r;
    order.input = g_steal_pointer(&input);
    *ret = order;
    return 0;
}
