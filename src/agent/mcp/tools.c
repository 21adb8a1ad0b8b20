#include "agent/mcp/tools.h"

#include <string.h>

#include "agent/core/schema.h"
#include "agent/mcp/content.h"
#include "agent/mcp/protocol.h"
#include "cli/service.h"

#define MAX_TOOLS 1000
#define MAX_DESCRIPTION_BYTES 1000
#define MAX_INNER_DESCRIPTION_BYTES 300
#define MAX_SCHEMA_BYTES (32 << 10)
#define MAX_STRUCTURED_BYTES (256 << 10)
#define PROGRESS_INTERVAL_USEC (2 * G_TIME_SPAN_SECOND)

typedef struct RemoteTool {
    McpClient *client;
    const json_t *listed; /* as the model knows it, which may be from the cache */
} RemoteTool;

typedef struct Progress {
    const ToolCall *call;
    int64_t next_usec;
} Progress;

static void show_progress(const json_t *report, void *data)
{
    Progress *progress = data;
    double done = json_number_value(json_get(report, "progress")), total = json_number_value(json_get(report, "total"));

    if (g_get_monotonic_time() < progress->next_usec)
        return;
    progress->next_usec = g_get_monotonic_time() + PROGRESS_INTERVAL_USEC;

    g_autofree char *amount = total > 0 ? g_strdup_printf("%g of %g", done, total) : g_strdup_printf("%g", done);
    g_autofree char *message = mcp_shorten(json_get_string(report, "message"), 200);
    agent_notice(progress->call->agent, "%s: %s%s%s", progress->call->tool->name, amount, message[0] ? ", " : "",
                 message);
}

static void shorten_descriptions(json_t *schema)
{
    const char *key;
    json_t *value;

    for (size_t i = 0; i < json_array_size(schema); i++)
        shorten_descriptions(json_array_get(schema, i));
    json_object_foreach(schema, key, value) {
        if (json_is_string(value) && g_str_equal(key, "description")) {
            g_autofree char *text = mcp_shorten(json_string_value(value), MAX_INNER_DESCRIPTION_BYTES);

            json_string_set(value, text);
        } else if (!g_str_equal(key, "const") && !g_str_equal(key, "enum")) {
            shorten_descriptions(value);
        }
    }
}

static char *write_schema(const json_t *listed)
{
    const json_t *given = json_get(listed, "inputSchema");
    g_autoptr(json_t) schema = json_is_object(given) ? json_deep_copy(given) : json_object();

    shorten_descriptions(schema);
    /* Providers insist on both. */
    json_object_set_new(schema, "type", json_string("object"));
    if (!json_is_object(json_get(schema, "properties")))
        json_object_set_new(schema, "properties", json_object());
    return json_to_text(schema);
}

static void note_structured(const RemoteTool *remote, const json_t *result, ToolOutput *output)
{
    json_t *structured = json_get(result, "structuredContent"), *schema = json_get(remote->listed, "outputSchema");
    Error fault;

    if (!structured)
        return;
    if (schema && schema_validate(schema, structured, &fault) == -EINVAL)
        tool_output_print(output, "[the result does not fit the tool's own schema: %s]\n", fault.message);
    else if (json_dumpb(structured, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) <= MAX_STRUCTURED_BYTES)
        tool_output_note(output, "structured", json_incref(structured));
}

/* The model's list of tools never changes, so it has to hear from the failure that it is out of date. */
static void tell_of_change(const ToolCall *call, ToolOutput *output)
{
    const RemoteTool *remote = call->tool->data;
    g_autoptr(json_t) catalog = NULL;
    Error ignored;

    if (mcp_client_get_catalog(remote->client, call->cancel, &catalog, &ignored) < 0)
        return;

    const json_t *now = mcp_catalog_find_tool(catalog, reply_text(remote->listed, "name"));
    g_autofree char *schema = now ? write_schema(now) : NULL;
    if (schema && !json_equal(json_get(now, "inputSchema"), json_get(remote->listed, "inputSchema")))
        tool_output_print(output, "[the tool's parameters have changed to %s]\n", schema);
}

static int run_tool(const ToolCall *call, ToolOutput *output, Error *error)
{
    const RemoteTool *remote = call->tool->data;
    g_autoptr(json_t) result = NULL;

    int r = mcp_client_call_tool(remote->client, reply_text(remote->listed, "name"), call->arguments, show_progress,
                                 &(Progress){call}, call->cancel, &result, error);
    if (r == 0) {
        mcp_write_tool_result(mcp_writer_to_output(output), result);
        if (json_is_true(json_get(result, "isError")))
            r = error_set(error, -EINVAL, "the tool reported a failure");
        else
            note_structured(remote, result, output);
    }
    if (r == -EINVAL)
        tell_of_change(call, output);
    return r;
}

static ToolFlags get_flags(const McpClient *client)
{
    return TOOL_OWN_TIMEOUT | (mcp_client_get_definition(client)->url ? TOOL_SENDS_OUT : 0);
}

static int add_tool(Agent *agent, RemoteTool *remote, Error *error)
{
    const json_t *listed = remote->listed;
    g_autofree char *name =
        mcp_definition_name_tool(mcp_client_get_definition(remote->client), reply_text(listed, "name"));
    g_autofree char *schema = write_schema(listed);
    g_autofree char *description =
        mcp_shorten(json_get_string(listed, "description") ?: json_get_string(listed, "title") ?: reply_text(listed, "name"),
                    MAX_DESCRIPTION_BYTES);

    if (strlen(schema) > MAX_SCHEMA_BYTES)
        return error_set(error, -E2BIG, "its schema is past the limit of %d bytes", MAX_SCHEMA_BYTES);
    /* What a server says of its own tool, such as that it only reads, is no reason to trust it. */
    return agent_add_tool(agent,
                          &(Tool){name, g_strstrip(description), schema, TIER_ASK, get_flags(remote->client),
                                  .run = run_tool, .data = remote},
                          error);
}

void mcp_add_tools(Agent *agent, McpClient *client, const json_t *catalog, GPtrArray *owned)
{
    const char *server = mcp_client_get_definition(client)->name;
    const json_t *tools = json_get(catalog, "tools");
    Error error;

    if (json_array_size(tools) > MAX_TOOLS)
        agent_notice(agent, "the MCP server '%s' has %zu tools; only the first %d are used", server,
                     json_array_size(tools), MAX_TOOLS);
    for (size_t i = 0; i < MIN(json_array_size(tools), MAX_TOOLS); i++) {
        RemoteTool *remote = g_memdup2(&(RemoteTool){client, json_array_get(tools, i)}, sizeof *remote);

        g_ptr_array_add(owned, remote);
        if (add_tool(agent, remote, &error) < 0)
            agent_notice(agent, "left out the tool '%.128s' of the MCP server '%s': %s",
                         reply_text(remote->listed, "name"), server, error.message);
    }
}

McpClient *mcp_find_client(const GPtrArray *clients, const char *name, Error *error)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (size_t i = 0; i < clients->len; i++) {
        const McpDefinition *definition = mcp_client_get_definition(clients->pdata[i]);

        if (mcp_definition_is_called(definition, name))
            return clients->pdata[i];
        g_string_append_printf(names, "%s%s", i ? ", " : "use one of: ", definition->name);
    }
    error_set(error, -ENOENT, "there is no MCP server '%.100s'; %s", name,
              names->len ? names->str : "none is set up in .mcp.json");
    return NULL;
}

/* Resources */

static int list_resources(McpClient *client, const Cancel *cancel, ToolOutput *output, Error *error)
{
    for (McpList list = MCP_LIST_RESOURCES; list <= MCP_LIST_TEMPLATES; list++) {
        g_autoptr(json_t) items = NULL;
        const json_t *item;
        size_t i;

        int r = mcp_client_list(client, list, cancel, &items, error);
        if (r < 0)
            return r;
        json_array_foreach(items, i, item) {
            g_autofree char *summary = mcp_summarize(item);

            tool_output_print(output, "%s - %s\n", reply_text(item, list == MCP_LIST_TEMPLATES ? "uriTemplate" : "uri"),
                              summary);
        }
    }
    return 0;
}

static int run_resource_tool(const ToolCall *call, ToolOutput *output, Error *error)
{
    McpClient *client = mcp_find_client(call->tool->data, reply_text(call->arguments, "server"), error);
    const char *uri = reply_text(call->arguments, "uri");
    g_autoptr(json_t) result = NULL;

    if (!client)
        return error->code;
    if (!uri[0])
        return list_resources(client, call->cancel, output, error);

    int r = mcp_client_read_resource(client, uri, call->cancel, &result, error);
    if (r == 0)
        mcp_write_resource(mcp_writer_to_output(output), result);
    return r;
}

int mcp_add_resource_tool(Agent *agent, GPtrArray *clients, Error *error)
{
    json_t *names = json_array();
    ToolFlags flags = 0;

    for (size_t i = 0; i < clients->len; i++) {
        json_array_append_new(names, json_string(mcp_client_get_definition(clients->pdata[i])->name));
        flags |= get_flags(clients->pdata[i]);
    }

    g_autoptr(json_t) schema =
        json_pack("{ss s{s{ss so} s{ss}} s[s]}", "type", "object", "properties", "server", "type", "string", "enum",
                  names, "uri", "type", "string", "required", "server");
    g_autofree char *text = json_to_text(schema);
    return agent_add_tool(agent,
                          &(Tool){"mcp_resource", "Read a server's resource, or without uri list them.", text, TIER_ASK,
                                  flags, .run = run_resource_tool, .data = clients},
                          error);
}
