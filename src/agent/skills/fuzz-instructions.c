/* The AGENTS.md of the person, of a project, and of a folder in that. Together they keep to their share of the prompt,
 * a short one is there whole, and a byte order mark and CR LF change nothing. */
#include "agent-fuzz.h"
#include "agent/loop/extension.h"
#include "base/text.h"

extern const Extension instructions_extension;

static const char *const names[] = {"AGENTS.md", "work/agents.md", "work/tea/AGENTS.override.md"};

static char *describe(Agent *agent, const GPtrArray *files, bool from_windows)
{
    GString *prompt = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(GString) saved = from_windows ? as_saved_on_windows(files->pdata[i]) : NULL;
        const GString *file = saved ?: files->pdata[i];

        g_free(fuzz_write_file(names[i], file->str, file->len));
    }
    instructions_extension.describe(agent, NULL, prompt);
    return g_string_free(prompt, false);
}

static Agent *open_agent(void)
{
    g_autofree char *workspace = home_path("work/tea");
    Agent *agent = NULL;
    Error error = {0};

    g_free(fuzz_write_file("work/.git", "", 0));
    g_free(fuzz_write_file("work/tea/notes.txt", "", 0));
    g_assert_cmpint(agent_open(&(AgentOptions){.workspace = workspace, .ephemeral = true}, NULL, &agent, &error), ==,
                    0);
    g_assert_cmpint(agent_set_model(agent, "small", &error), ==, 0);
    return agent;
}

FUZZ_TARGET(input)
{
    static Agent *agent;
    g_auto(Parts) parts = parts_split(input);
    size_t most = MODEL_WINDOW + G_N_ELEMENTS(names) * (strlen(fuzz_folder()) + 128);

    agent = agent ?: open_agent();
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        parts_take(&parts);

    g_autofree char *prompt = describe(agent, parts.all, false), *again = describe(agent, parts.all, true);
    assert_utf8(prompt);
    g_assert_cmpstr(prompt, ==, again);
    g_assert_cmpuint(strlen(prompt), <=, most);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const GString *file = parts.all->pdata[i];
        g_autofree char *text = NULL;

        if (text_decode(file->str, file->len, "", &text, NULL, NULL) == 0 &&
            strlen(g_strstrip(text)) <= MODEL_WINDOW / G_N_ELEMENTS(names))
            g_assert_nonnull(strstr(prompt, text));
    }
}
