/* Requests to `mcp serve` over HTTP, and what a tool prints. Each response has its request's id and either a result or
 * an error, and the tool runs for nothing but a call of it. */
#include "agent-fuzz.h"
#include "agent/mcp/service.h"
#include "cli/service.h"

static const char description[] = "{\"description\":\"Steeps\",\"result\":\"mcp\",\"parameters\":{\"type\":\"object\","
                                  "\"properties\":{\"kind\":{\"type\":\"string\",\"x-mcp-header\":\"Kind\"}}}}";

static void check_exchange(const json_t *exchange, bool has_run)
{
    const json_t *request = json_get(exchange, "request"), *response = json_get(exchange, "body");
    bool is_success = reply_integer(exchange, "status") == 200;

    if (json_get(response, "jsonrpc")) {
        g_assert_true(!json_get(response, "result") != !json_get(response, "error"));
        g_assert_true(is_success || json_get(response, "error"));
    }
    if (json_get(response, "id") || json_get(response, "result"))
        fuzz_assert_same_json(json_get(response, "id"), json_get(request, "id"));
    if (!has_run)
        return;
    g_assert_true(is_success);
    g_assert_cmpstr(reply_text(exchange, "method"), ==, "POST");
    g_assert_cmpstr(reply_text(request, "method"), ==, "tools/call");
    g_assert_cmpstr(reply_text(json_get(request, "params"), "name"), ==, "steep");
    g_assert_true(json_is_array(json_get(json_get(response, "result"), "content")));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autoptr(json_t) tools = json_pack("[s]", "steep");
    g_autofree char *workspace = home_path("work");
    const AgentOptions options = {.workspace = workspace, .tools = tools, .yes = true, .ephemeral = true};
    g_autoptr(Agent) agent = NULL;
    Error error = {0};

    home_add_tool("steep", description, strlen(description));
    g_free(fuzz_write_file("work/.git", "", 0));
    outside_play(&parts);
    g_assert_cmpint(agent_open(&options, NULL, &agent, &error), ==, 0);

    g_autoptr(McpService) service = mcp_service_new(agent);
    const json_t *log = outside_get_log();
    g_assert_cmpint(mcp_serve_http(service, "nowhere:0", NULL, NULL, &error), ==, -EHOSTDOWN);
    for (size_t i = 0; i < json_array_size(log); i++)
        if (json_get(json_array_get(log, i), "path"))
            check_exchange(json_array_get(log, i), json_get(json_array_get(log, i + 1), "program"));
}
