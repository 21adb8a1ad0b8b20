/* What SearXNG answers, and then a site. No result can pose as more than one, a redirect reaches no other host, and a
 * page that is read in pieces comes whole. */
#include "agent-fuzz.h"
#include "agent/loop/agent.h"
#include "agent/tools/web/route.h"
#include "agent/tools/web/settings.h"
#include "cli/service.h"

#define HOST "tea.invalid"
#define ROOM 400
#define READ_ON "To read on, fetch it again with offset "

/* Takes `arguments`. */
static json_t *call(Agent *agent, const char *tool, json_t *arguments, size_t room)
{
    g_autoptr(json_t) taken = arguments;
    json_t *result = NULL;

    g_assert_cmpint(agent_call_tool(agent, tool, taken, room, NULL, &result, &(Error){0}), ==, 0);
    return result;
}

static void check_search(Agent *agent)
{
    g_autoptr(json_t) result = call(agent, "web_search", json_pack("{ss}", "query", "tea & cake"), 1 << 20);
    size_t n_hits = json_array_size(json_get(result, "structured"));

    g_assert_true(json_is_true(json_get(result, "untrusted")));
    g_assert_cmpint((int64_t)n_hits, <=, web_settings()->n_results);
    g_assert_cmpuint(count_in(reply_text(result, "text"), "\n"), ==, 4 * n_hits);
}

/* Returns the offset of the next piece, or 0. */
static size_t add_piece(const json_t *result, GString *page)
{
    const char *text = reply_text(result, "text"), *footer = g_strrstr(text, "\n[");
    const char *offset = footer && g_str_has_suffix(text, ".]") ? strstr(footer, READ_ON) : NULL;

    g_string_append_len(page, text, offset ? footer - text : -1);
    return offset ? g_ascii_strtoull(offset + strlen(READ_ON), NULL, 10) : 0;
}

static void check_fetch(Agent *agent)
{
    g_autoptr(json_t) first = call(agent, "fetch", json_pack("{ss}", "url", HOST), ROOM);
    const char *wanted = reply_text(json_get(first, "structured"), "markdown");
    g_autoptr(GString) page = g_string_new(NULL);

    for (size_t i = 1; i < json_array_size(outside_get_log()); i++) {
        g_auto(Url) url = {0};

        g_assert_cmpint(url_parse(reply_text(json_array_get(outside_get_log(), i), "url"), NULL, &url, NULL), ==, 0);
        g_assert_cmpstr(url.host, ==, HOST);
    }
    if (!wanted[0] || strstr(wanted, READ_ON))
        return;
    for (size_t offset = add_piece(first, page); offset > 0;) {
        g_autoptr(json_t) next = call(agent, "fetch", json_pack("{ss si}", "url", HOST, "offset", (int)offset), ROOM);

        g_assert_cmpuint(offset, ==, page->len);
        offset = add_piece(next, page);
    }
    g_assert_true(g_str_has_suffix(page->str, wanted));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autofree char *workspace = home_path("work");
    g_autoptr(Agent) agent = NULL;
    const AgentOptions options = {.workspace = workspace, .yes = true, .ephemeral = true};

    g_free(fuzz_write_file("work/.git", "", 0));
    outside_play(&parts);
    g_assert_cmpint(agent_open(&options, NULL, &agent, &(Error){0}), ==, 0);
    check_search(agent);
    check_fetch(agent);
}
