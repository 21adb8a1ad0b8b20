/* llm-agent trust, and llm-agent tier. */
#include <string.h>

#include "agent/core/trust.h"
#include "agent/loop/agent.h"
#include "agent/loop/toolbox.h"
#include "cli/command.h"
#include "cli/output.h"

static int run_trust(const Invocation *invocation, Error *error)
{
    static const char *const names[] = {"not needed", "missing", "outdated", "given"};
    static const char *const remarks[] = {
        "This project has no hooks, tools, skills, workflows or MCP servers of its own.",
        "These are not trusted. They can run programs, so read them; then run 'llm-agent trust --yes'.",
        "These have changed since you trusted them. Read them; then run 'llm-agent trust --yes'.",
        "These are trusted, until one of them changes."};
    g_autofree char *workspace = g_canonicalize_filename(argument_at(invocation, 0) ?: ".", NULL);
    bool gives = option_given(invocation, "yes"), withdraws = option_given(invocation, "withdraw");

    if (gives && withdraws)
        return error_set(error, -EINVAL, "give either --yes or --withdraw");
    if (!withdraws && !g_file_test(workspace, G_FILE_TEST_IS_DIR))
        return error_set(error, -ENOENT, "%s is not a folder", workspace);
    int r = gives ? trust_give(workspace, error) : withdraws ? trust_withdraw(workspace, error) : 0;
    if (r < 0)
        return r;

    Trust trust = trust_check(workspace);
    g_autoptr(json_t) files = trust_list_files(workspace),
                      report = json_pack("{ss sO}", "trust", names[trust], "files", files);
    if (option_given(invocation, "json")) {
        output_json(report);
        return 0;
    }
    for (size_t i = 0; i < json_array_size(files); i++)
        output_line("%s", json_string_value(json_array_get(files, i)));
    notice("%s", remarks[trust]);
    return 0;
}

const Command trust_command = {"trust",
                               "[FOLDER]",
                               "Show or trust a project's own hooks, tools, skills, workflows and MCP servers",
                               0,
                               1,
                               (const Option[]){{"yes", NULL, "Trust them as they are now", 'y'},
                                                {"withdraw", NULL, "Trust them no longer"},
                                                {OPTION_JSON},
                                                {0}},
                               run_trust};

static int explain(ToolCall *call, bool as_json, Error *error)
{
    Action *action = &call->action;
    Error reason;

    action->tier = call->tool->tier;
    int r = tool_check_arguments(call->tool, call->arguments, error)
                ?: call->tool->assess ? call->tool->assess(call, error)
                                      : 0;
    /* An edit that would fail still has its path's tier. */
    if (r == -EINVAL && action->paths)
        r = 0;
    if (r == 0) {
        const char *tier = tier_names[rights_explain(agent_get_rights(call->agent), call, &reason)];
        g_autoptr(json_t) report = json_pack("{ss so}", "tier", tier, "reason", json_string_lossy(reason.message, -1));

        if (as_json)
            output_json(report);
        else if (reason.code < 0)
            output_line("%s", reason.message);
        else
            output_line("%s: %s", tier, reason.message);
    }
    action_clear(action);
    return r;
}

/* A JSON object, or the value of the tool's first required argument; the others are then empty. */
static int read_arguments(const Tool *tool, const char *text, json_t **ret, Error *error)
{
    g_autoptr(json_t) schema = json_loads(tool->schema, 0, NULL);
    const json_t *required = json_get(schema, "required"), *name;
    size_t i;

    if (json_array_size(required) == 0 || g_regex_match_simple("^\\{\\s*[\"}]", text, G_REGEX_RAW, 0))
        return json_parse(text, strlen(text), NULL, ret, error);
    *ret = json_object();
    json_array_foreach(required, i, name)
        json_object_set_new(*ret, json_string_value(name), json_string_lossy(i == 0 ? text : "", -1));
    return 0;
}

static int run_tier(const Invocation *invocation, Error *error)
{
    g_autoptr(Agent) agent = NULL;
    g_autoptr(json_t) arguments = NULL;

    int r = agent_open(&(AgentOptions){.rights = option_value(invocation, "rights"), .ephemeral = true}, NULL, &agent,
                       error);
    if (r < 0)
        return r;

    const GPtrArray *tools = agent_list_tools(agent);
    for (size_t i = 0; i < tools->len; i++) {
        const Tool *tool = tools->pdata[i];

        if (strcmp(tool->name, argument_at(invocation, 0)) == 0)
            return read_arguments(tool, argument_at(invocation, 1) ?: "{}", &arguments, error)
                       ?: explain(&(ToolCall){agent, tool, "", arguments}, option_given(invocation, "json"), error);
    }
    return error_set(error, -ENOENT, "with these rights there is no tool '%s'", argument_at(invocation, 0));
}

const Command tier_command = {"tier",
                              "TOOL [ARGUMENTS]",
                              "Say whether a call would run freely, need approval or be forbidden, and why",
                              1,
                              2,
                              (const Option[]){{"rights", "NAME", "Judge it by [rights NAME]"}, {OPTION_JSON}, {0}},
                              run_tier};
