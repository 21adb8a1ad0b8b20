/* The lines that are typed into `llmctl run`. A plain one reaches the model as it is, a command never does, and
 * questions and answers take turns. */
#include <signal.h>

#include "cli/input.h"
#include "cli/line-editor.h"
#include "cli/output.h"
#include "cli/service.h"
#include "fuzz.h"
#include "llmctl/chat.h"
#include "llmctl/pull.h"

static FuzzInput *typed;
static char *awaited; /* by the model */

FUZZ_WRAP(input_read_file);
FUZZ_WRAP(line_editor_free);
FUZZ_WRAP(line_editor_new);
FUZZ_WRAP(line_editor_read);
FUZZ_WRAP(line_editor_remember);
FUZZ_WRAP(llm_load);
FUZZ_WRAP(llm_model_can);
FUZZ_WRAP(notice);
FUZZ_WRAP(session_ask);

int __wrap_input_read_file(const char *path, char **ret, Error *error)
{
    return error_set(error, -ENOENT, "there are no files");
}

LineEditor *__wrap_line_editor_new(void)
{
    return (LineEditor *)typed;
}

void __wrap_line_editor_free(LineEditor *editor)
{
}

void __wrap_line_editor_remember(LineEditor *editor, const char *text)
{
}

int __wrap_line_editor_read(LineEditor *editor, const char *prompt, GString *out)
{
    g_assert_null(awaited);
    if (typed->size == 0)
        return 0;

    g_autofree char *line = fuzz_take_line(typed);
    if (g_str_equal(line, "^C"))
        return -EINTR;
    if (prompt[0] == '>' && g_ascii_isalnum(line[0]) && !g_str_has_suffix(line, "\\"))
        awaited = g_strchomp(g_strdup(line));
    g_string_append(out, line);
    return 1;
}

int __wrap_llm_load(LlmClient *client, const char *model, LlmModel **ret)
{
    *ret = NULL;
    return 0;
}

int __wrap_llm_model_can(const LlmModel *model, const char *capability)
{
    return true;
}

G_GNUC_PRINTF(1, 2) void __wrap_notice(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_free(g_strdup_vprintf(format, args));
    va_end(args);
}

int pull_if_missing(const char *argument, char **ret, Error *error)
{
    *ret = g_strdup(argument);
    return 0;
}

int __wrap_session_ask(Session *session, const char *question, Error *error)
{
    g_autofree char *expected = g_steal_pointer(&awaited);

    g_assert_cmpstr(question, ==, expected ?: question);
    g_assert_true(question[0] && g_utf8_validate(question, -1, NULL));
    g_assert_false(g_regex_match_simple("^/[a-z?]+([ \t\n\f\r]|\\z)", question, 0, 0));
    if (fuzz_choose(typed, 4) == 0)
        return error_set(error, -EMSGSIZE, "it is too long");
    json_array_append_new(session->messages, json_pack("{ss ss}", "role", "user", "content", question));
    json_array_append_new(session->messages, json_pack("{ss ss}", "role", "assistant", "content", "/bye"));
    return 0;
}

FUZZ_TARGET(input)
{
    g_auto(Session) session = SESSION_INIT;
    struct sigaction own;
    json_t *message;
    size_t i;

    typed = input;
    session.model = g_strdup("m");
    sigaction(SIGINT, NULL, &own);
    g_assert_cmpint(chat_run(&session, &(Error){0}), ==, 0);
    sigaction(SIGINT, &own, NULL);

    g_assert_cmpuint(json_array_size(session.messages) % 2, ==, 0);
    json_array_foreach(session.messages, i, message)
        g_assert_cmpstr(json_get_string(message, "role"), ==, i % 2 ? "assistant" : "user");
}
