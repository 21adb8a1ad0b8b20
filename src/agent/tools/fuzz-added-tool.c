/* A tool's description, its arguments, and what is printed by a hook before it, by the tool, and by a hook after it.
 * The tool is there or the person hears why not. It runs only if the first hook agrees, and its output is untrusted. */
#include "agent-fuzz.h"
#include "agent/loop/agent.h"

static void count_notice(const json_t *event, void *n_notices)
{
    *(size_t *)n_notices += g_strcmp0(json_get_string(event, "type"), "notice") == 0;
}

static void check_result(const json_t *result)
{
    const json_t *before = json_array_get(outside_get_log(), 0), *tool = json_array_get(outside_get_log(), 1);
    bool is_allowed = before && json_integer_value(json_get(before, "status")) == 0;

    g_assert_nonnull(json_get_string(result, "text"));
    g_assert_cmpuint(outside_count("program"), ==, is_allowed ? 3 : before != NULL);
    if (before)
        g_assert_cmpstr(json_get_string(before, "program"), ==, "before");
    if (!is_allowed || json_integer_value(json_get(tool, "status")) != 0)
        g_assert_true(json_is_true(json_get(result, "failed")));
    if (is_allowed)
        g_assert_true(json_is_true(json_get(result, "untrusted")));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *description = parts_take(&parts);
    g_autoptr(json_t) arguments = parts_take_json(&parts), tools = json_pack("[s]", "brew"), result = NULL;
    g_autofree char *workspace = home_path("work");
    g_autoptr(Agent) agent = NULL;
    size_t n_notices = 0;
    Error error = {0};

    home_add_tool("brew", description->str, description->len);
    g_free(fuzz_write_file("work/.git", "", 0));
    outside_play(&parts);

    const AgentOptions options = {.workspace = workspace,
                                  .tools = tools,
                                  .yes = true,
                                  .ephemeral = true,
                                  .frontend = {count_notice, .data = &n_notices}};
    g_assert_cmpint(agent_open(&options, NULL, &agent, &error), ==, 0);
    g_assert_cmpuint(agent_list_tools(agent)->len + n_notices, ==, 1);
    if (fuzz_succeeded(agent_call_tool(agent, "brew", arguments, 256, NULL, &result, &error), &error))
        check_result(result);
}
