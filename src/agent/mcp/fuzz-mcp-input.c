/* A .mcp.json, a client's lines, a header, and a server's stderr and cached catalog. No server is started. */
#include "agent-fuzz.h"
#include "agent/core/config.h"
#include "agent/mcp/cache.h"
#include "agent/mcp/definition.h"
#include "agent/mcp/diagnostics.h"
#include "agent/mcp/mirror.h"
#include "agent/mcp/protocol.h"
#include "agent/mcp/service.h"

#define KEY "k-0123456789"

/* Each server has a problem or can be used, and no two that can be used share their tools' names. */
static void check_file(const GString *content)
{
    g_autoptr(json_t) prefixes = json_object();
    g_auto(McpSetup) setup = {0};

    g_free(fuzz_write_file(".mcp.json", content->str, content->len));
    mcp_setup_read(state_dir(), &setup);
    for (size_t i = 0; i < setup.definitions->len; i++) {
        const McpDefinition *definition = setup.definitions->pdata[i];

        assert_utf8(definition->problem ?: "");
        g_assert_true(strstr(definition->prefix + strlen("mcp__"), "__")[2] == '\0');
        if (definition->problem || definition->disabled)
            continue;
        g_assert_true(!definition->url != !definition->arguments);
        g_assert_null(json_get(prefixes, definition->prefix));
        json_object_set_new(prefixes, definition->prefix, json_true());
    }
}

static void take_line(const char *line, size_t length, void *taken)
{
    g_autoptr(json_t) message = NULL, refusal = NULL;

    if (mcp_parse_message(line, length, &message, &refusal))
        json_decref(mcp_mirror_collect(message, NULL));
    else
        g_assert_cmpint(rpc_get_code(refusal), !=, 0);
    g_string_append_c(g_string_append_len(taken, line, (gssize)length), '\n');
}

/* However they come in pieces. */
static void check_lines(const GString *stream)
{
    g_autoptr(GString) held = g_string_new(NULL), at_once = g_string_new(NULL), by_byte = g_string_new(NULL);

    mcp_read_lines(held, stream->str, stream->len, 1000, take_line, at_once);
    g_string_truncate(held, 0);
    for (size_t i = 0; i < stream->len && mcp_read_lines(held, stream->str + i, 1, 1000, take_line, by_byte) == 0;)
        i++;
    g_assert_true(g_string_equal(at_once, by_byte));
}

static void check_header(const char *value)
{
    g_autofree char *encoded = mcp_mirror_encode(value), *decoded = mcp_mirror_decode(encoded);

    assert_printable(encoded, "");
    g_assert_cmpstr(decoded, ==, value);
    g_free(mcp_mirror_decode(value));
}

static void check_stderr(const GString *printed)
{
    McpDiagnostics *diagnostics =
        mcp_diagnostics_new(&(McpDefinition){.environment = (char *[]){"API_KEY=" KEY, NULL}});

    mcp_diagnostics_add_stderr(diagnostics, printed->str, printed->len);

    g_autoptr(json_t) lines = mcp_diagnostics_list(diagnostics);
    g_autofree char *all = json_to_text(lines), *cause = mcp_diagnostics_find_cause(diagnostics);
    assert_utf8(cause ?: "");
    g_assert_null(strstr(all, KEY) ?: strstr(cause ?: "", KEY));
    mcp_diagnostics_free(diagnostics);
}

static void check_cache(const GString *text)
{
    g_free(fuzz_write_file("mcp/tea.json", text->str, text->len));

    McpMemo memo = mcp_cache_read(&(McpDefinition){.file = ".mcp.json", .digest = "tea"});
    g_assert_true(memo.checked_sec >= 0 && mcp_era_names[memo.era] && (!memo.catalog || json_is_object(memo.catalog)));
    json_decref(memo.catalog);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);

    check_file(parts_take(&parts));
    check_lines(parts_take(&parts));
    check_header(parts_take(&parts)->str);
    check_stderr(parts_take(&parts));
    check_cache(parts_take(&parts));
}
