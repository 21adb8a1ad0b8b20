/* Lines from a person, and what the model answers; it may call the tools for memory, plans and reminders. Each line
 * gets an answer or a clear error, and the session that is left can be resumed without a damaged line. */
#include "agent-fuzz.h"
#include "agent/loop/extension.h"
#include "agent/loop/session-list.h"
#include "agent/memory/store/store.h"

#define MAX_LINES 6

static void say(Agent *agent, const char *line)
{
    g_autoptr(GString) text = g_string_new(NULL), message = g_string_new(NULL);
    g_autofree char *answer = NULL;
    Error error = {0};

    fuzz_succeeded(line[0] == '/' ? agent_run_slash(agent, line, NULL, &(SlashReply){text, message}, &error)
                   : line[0]      ? agent_ask(agent, &(Message){line}, NULL, &answer, &error)
                                  : agent_compact(agent, NULL, &error),
                   &error);
    assert_utf8(answer ?: text->str);
}

static int skip_record(json_t *record, int64_t offset, void *data, Error *error)
{
    return 0;
}

static void check_session(const char *id)
{
    g_autofree char *path = session_get_path(id);
    Session *session = NULL;

    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return;
    g_assert_cmpint(session_resume(id, skip_record, NULL, &session, &(Error){0}), ==, 0);
    g_assert_cmpuint(session_count_damaged(session), ==, 0);
    session_free(session);
}

FUZZ_TARGET(input)
{
    static const char *const leftovers[] = {MEMORY_FOLDER, SESSION_FOLDER, "USER.md", "core", "tasks/schedules.json"};
    g_auto(Parts) parts = parts_split(input);
    g_auto(GStrv) lines = g_strsplit(parts_take_text(&parts), "\n", MAX_LINES);
    g_autoptr(json_t) tools = json_pack("[s s s]", "memory", "plan", "remind");
    g_autofree char *workspace = home_path("work");
    const AgentOptions options = {
        .workspace = workspace, .origin = "channel", .tools = tools, .address = "tea", .yes = true};
    Agent *agent = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(leftovers); i++)
        home_remove(leftovers[i]);
    g_free(fuzz_write_file("work/.git", "", 0));
    outside_play(&parts);
    g_assert_cmpint(agent_open(&options, NULL, &agent, &(Error){0}), ==, 0);
    for (char **line = lines; *line; line++)
        say(agent, *line);

    g_autofree char *id = g_strdup(agent_get_session_id(agent));
    agent_free(agent);
    check_session(id);
}
