/* llm-agent [chat]: reads the options, and starts a front end. */
#include <string.h>
#include <unistd.h>

#include "agent/core/workspace.h"
#include "agent/loop/settings.h"
#include "agent/terminal/chat.h"
#include "agent/terminal/script.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/output.h"

static const Option chat_options[] = {
    {"model", "MODEL", "The model to use", 'm'},
    {"prompt", "PROMPT", "Do this one task and exit; piped input is attached", 'p'},
    {"yes", NULL, "Approve all that needs approval", 'y'},
    {"json", NULL, "Print each event as a line of JSON"},
    {"resume", "SESSION", "Go on with this session", 'r'},
    {"continue", NULL, "Go on with the last session of this workspace", 'c'},
    {"workspace", "FOLDER", "Work there, and not in the current folder", 'C'},
    {"rights", "NAME", "Use these rights of llm-agent.conf"},
    {"tools", "PATTERNS", "Offer only these tools, or with 'none' no tool"},
    {"instructions", "TEXT", "Add this to the system prompt"},
    {"max-steps", "N", "Stop a turn after so many requests"},
    {"max-tokens", "N", "Stop a turn after so many tokens"},
    {"max-cost", "AMOUNT", "Stop a turn once it has cost so much"},
    {"timeout", "TIME", "Stop a turn after this time"},
    {"ephemeral", NULL, "Store no session, and remember nothing"},
    {OPTION_LOCAL_ONLY},
    {0},
};

/* These are spelled as their settings in [agent] are. */
static int read_limits(const Invocation *invocation, AgentOptions *options, Error *error)
{
    static const char *const names[] = {"max-steps", "max-tokens", "max-cost", "timeout"};
    AgentSettings given = {0};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *setting = g_strdelimit(g_strdup(names[i]), "-", '_'),
                        *flag = g_strconcat("--", names[i], NULL);
        Field field = *fields_find(agent_section.fields, setting);
        const char *text = option_value(invocation, names[i]);

        field.name = flag;
        g_autoptr(json_t) value = text ? settings_read_value(&field, text, "/", error) : NULL;
        if (text && (!value || field_read(&field, value, &given, error) < 0))
            return -EINVAL;
    }
    options->limits = given.limits;
    options->timeout_sec = given.timeout_sec;
    return 0;
}

static json_t *read_tools(const char *text)
{
    if (!text)
        return NULL;
    return g_ascii_strcasecmp(text, "none") == 0
               ? json_array()
               : settings_read_value(&(Field){"--tools", FIELD_STRINGS}, text, "/", NULL);
}

static int choose_session(const Invocation *invocation, const char *workspace, char **ret, Error *error)
{
    const char *name = option_value(invocation, "resume");
    bool continues = option_given(invocation, "continue");

    if ((name != NULL) + continues + option_given(invocation, "ephemeral") > 1)
        return error_set(error, -EINVAL, "give only one of --resume, --continue and --ephemeral");
    if (name)
        return session_resolve(name, ret, error);
    return continues ? session_find_last(workspace ?: ".", ret, error) : 0;
}

/* Gives NULL where a resumed session's own is meant. */
static int choose_workspace(const Invocation *invocation, char **ret, Error *error)
{
    const char *given = option_value(invocation, "workspace");

    if (!given && option_given(invocation, "resume"))
        return 0;

    int r = workspace_choose_aloud(given, ret, error);
    return MIN(r, 0);
}

static int check_texts(const Invocation *invocation, Error *error)
{
    const char *prompt = option_value(invocation, "prompt");

    if (argument_at(invocation, 0))
        return error_set(error, -EINVAL, "give a task with -p, and in quotes: llm-agent -p \"Fix the tests.\"%s",
                         prompt ? "" : "; a command goes before its options");

    for (const Option *option = chat_options; option->name; option++) {
        g_autofree char *flag = g_strconcat("--", option->name, NULL);

        if (input_check_utf8(option_value(invocation, option->name) ?: "", flag, error) < 0)
            return -EILSEQ;
    }
    return prompt && !prompt[strspn(prompt, " \t\r\n")] ? error_set(error, -EINVAL, "the prompt is empty") : 0;
}

static int chat(const Invocation *invocation, Error *error)
{
    g_autoptr(json_t) tools = read_tools(option_value(invocation, "tools"));
    g_autofree char *session = NULL, *workspace = NULL;
    AgentOptions options = {
        .model = option_value(invocation, "model"),
        .rights = option_value(invocation, "rights"),
        .tools = tools,
        .instructions = option_value(invocation, "instructions"),
        .yes = option_given(invocation, "yes"),
        .local_only = option_given(invocation, "local-only"),
        .ephemeral = option_given(invocation, "ephemeral"),
    };

    int r = check_texts(invocation, error) ?: read_limits(invocation, &options, error) ?: choose_workspace(invocation, &workspace, error) ?: choose_session(invocation, workspace, &session, error);
    if (r < 0)
        return r;
    options.session = session;
    options.workspace = workspace;
    if (!option_given(invocation, "prompt") && !option_given(invocation, "json") && isatty(STDIN_FILENO) &&
        isatty(STDOUT_FILENO))
        return chat_run(&options, error);
    return script_run(&options, option_value(invocation, "prompt"), option_given(invocation, "json"), error);
}

const Command chat_command = {"chat",       "",  "Talk with the agent, or give it one task", 0, ANY_NUMBER,
                              chat_options, chat};
