/* All that an MCP server answers over HTTP. What a model or a person gets of it is UTF-8, and each of its tools
 * has a schema that providers take. */
#include "agent-fuzz.h"
#include "agent/mcp/client.h"
#include "agent/mcp/content.h"
#include "agent/mcp/tools.h"

typedef void (*WriteFunc)(McpWriter writer, const json_t *result);

static void check_result(int r, json_t **result, WriteFunc write, const Error *error)
{
    g_autoptr(json_t) owned = g_steal_pointer(result);
    g_autoptr(GString) text = g_string_new(NULL);

    fuzz_succeeded(r, error);
    if (r == 0)
        write(mcp_writer_to_string(text), owned);
    assert_utf8(r < 0 ? error->message : text->str);
}

static void write_prompts(McpWriter writer, const json_t *prompts)
{
    for (size_t i = 0; i < json_array_size(prompts); i++) {
        g_autofree char *summary = mcp_summarize(json_array_get(prompts, i));
        g_autofree char *arguments = mcp_describe_prompt_arguments(json_array_get(prompts, i));

        writer.write(summary, writer.data);
        writer.write(arguments, writer.data);
    }
}

static void use_server(McpClient *client, const json_t *tool)
{
    const char *name = json_get_string(tool, "name") ?: "";
    g_autofree char *legal = mcp_definition_name_tool(mcp_client_get_definition(client), name);
    g_autoptr(json_t) arguments = NULL;
    json_t *result = NULL;
    Error error = {0};

    g_assert_true(g_regex_match_simple("^mcp__\\w+__[\\w-]+$", legal, G_REGEX_RAW, 0) && strlen(legal) <= 64);
    mcp_parse_arguments((const char *[]){"tea= 茶", "cups=2", NULL}, json_get(tool, "inputSchema"), &arguments, &error);
    check_result(mcp_client_call_tool(client, name, arguments, NULL, NULL, NULL, &result, &error), &result,
                 mcp_write_tool_result, &error);
    check_result(mcp_client_read_resource(client, "tea://", NULL, &result, &error), &result, mcp_write_resource,
                 &error);
    check_result(mcp_client_list(client, MCP_LIST_PROMPTS, NULL, &result, &error), &result, write_prompts, &error);
    check_result(mcp_client_get_prompt(client, "brew", arguments, NULL, &result, &error), &result, mcp_write_prompt,
                 &error);
}

static void check_tools(McpClient *client, const json_t *catalog)
{
    g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(json_t) wanted = json_pack("[s]", "mcp__*");
    const AgentOptions options = {.workspace = fuzz_folder(), .tools = wanted, .ephemeral = true};
    g_autoptr(Agent) agent = NULL;

    g_assert_cmpint(agent_open(&options, NULL, &agent, &(Error){0}), ==, 0);
    mcp_add_tools(agent, client, catalog, owned);
    for (size_t i = 0; i < agent_list_tools(agent)->len; i++) {
        const Tool *tool = agent_list_tools(agent)->pdata[i];
        g_autoptr(json_t) schema = json_loads(tool->schema, 0, NULL);

        g_assert_cmpstr(json_get_string(schema, "type"), ==, "object");
        g_assert_true(json_is_object(json_get(schema, "properties")));
    }
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autoptr(McpDefinition) definition = mcp_definition_from_url("http://tea.invalid/mcp", NULL);
    g_autoptr(McpClient) client = mcp_client_new(definition);
    g_autoptr(json_t) catalog = NULL;
    Error error = {0};

    outside_play(&parts);
    fuzz_succeeded(mcp_client_get_catalog(client, NULL, &catalog, &error), &error);
    if (catalog) {
        use_server(client, json_array_get(json_get(catalog, "tools"), 0));
        check_tools(client, catalog);
    }
    json_decref(mcp_diagnostics_list(mcp_client_get_diagnostics(client)));
}
