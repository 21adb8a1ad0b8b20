/* llm-agent session ... */
#include <inttypes.h>

#include "agent/loop/session.h"
#include "agent/loop/transcript.h"
#include "agent/terminal/export.h"
#include "base/wall-clock.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/service.h"

#define DEFAULT_LISTED 30

static int list(const Invocation *invocation, Error *error)
{
    bool all = option_given(invocation, "all");
    g_autoptr(json_t) sessions = sessions_describe(all ? SIZE_MAX : DEFAULT_LISTED, all);
    g_autoptr(Table) table = table_new_titled("SESSION CHANGED ORIGIN TURNS TITLE");
    const json_t *session;
    size_t i;

    json_array_foreach(sessions, i, session) {
        table_add(table, "%s", reply_text(session, "id"));
        table_add(table, "%s ago", brief_duration(now_sec() - reply_integer(session, "time")).text);
        table_add(table, "%s", reply_text(session, "origin"));
        table_add(table, "%" PRId64, reply_integer(session, "turns"));
        table_add(table, "%s", reply_text(session, "title"));
    }
    table_report(table, sessions, option_given(invocation, "json"), "There are no sessions yet.");
    return 0;
}

const Command session_list_command = {
    "session list",
    "",
    "List the last sessions",
    0,
    0,
    (const Option[]){{"all", NULL, "List all, and those of sub-agents and of workflows' steps"}, {OPTION_JSON}, {0}},
    list};

static int export_one(const char *name, bool as_example, Error *error)
{
    g_autofree char *id = NULL, *text = NULL;
    g_autoptr(json_t) example = NULL;

    int r = session_resolve(name, &id, error);
    if (r == 0 && as_example)
        r = session_to_example(id, &example, error) ?: json_redact(example, error);
    else if (r == 0)
        r = session_to_markdown(id, &text, error);
    if (r < 0)
        return r;

    text = text ?: json_to_text(example);
    output_write(text);
    output_write(as_example ? "\n" : "");
    return 0;
}

static int export(const Invocation *invocation, Error *error)
{
    const char *format = option_value(invocation, "format") ?: "markdown";
    bool as_example = g_ascii_strcasecmp(format, "jsonl") == 0;
    int r = 0;

    if (!as_example && g_ascii_strcasecmp(format, "markdown") != 0)
        return error_set(error, -EINVAL, "--format must be markdown or jsonl");
    for (size_t i = 0; r == 0 && argument_at(invocation, i); i++)
        r = export_one(argument_at(invocation, i), as_example, error);
    return r;
}

const Command session_export_command = {
    "session export",
    "SESSION...",
    "Print sessions, to read or to train on",
    1,
    ANY_NUMBER,
    (const Option[]){{"format", "FORMAT", "markdown, or jsonl: redacted examples for fine-tuning"}, {0}},
    export};

static int fork_session(const Invocation *invocation, Error *error)
{
    const char *before = option_value(invocation, "before");
    g_autofree char *id = NULL, *copy = NULL;
    gint64 seq = 0;

    if (before && !g_ascii_string_to_signed(before, 10, 1, INT32_MAX, &seq, NULL))
        return error_set(error, -EINVAL, "--before must be a message's number, as 'session export' shows it");

    int r = session_resolve(argument_at(invocation, 0), &id, error) ?: session_fork(id, seq - 1, &copy, error);
    if (r == 0)
        output_line("%s", copy);
    return r;
}

const Command session_fork_command = {
    "session fork",
    "SESSION",
    "Copy a session, and print the copy's id",
    1,
    1,
    (const Option[]){{"before", "NUMBER", "Leave out this message and all after it"}, {0}},
    fork_session};

static int read_record(json_t *record, int64_t offset, void *transcript, Error *error)
{
    transcript_add(transcript, record);
    return 0;
}

static int repair(const Invocation *invocation, Error *error)
{
    g_auto(Transcript) transcript = TRANSCRIPT_INIT;
    g_autofree char *id = NULL;
    Session *session;

    int r = session_resolve(argument_at(invocation, 0), &id, error)
                ?: session_resume(id, read_record, &transcript, &session, error);
    if (r != 0)
        return r;

    g_autoptr(json_t) results = transcript_close_calls(&transcript);
    for (size_t i = 0; r == 0 && i < json_array_size(results); i++)
        r = session_append(session, json_array_get(results, i), error);
    r = r ?: session_sync(session, error);
    if (r == 0)
        output_line("Damaged lines, which are skipped: %zu. Interrupted calls, now closed: %zu.",
                    session_count_damaged(session), json_array_size(results));
    session_free(session);
    return r;
}

const Command session_repair_command = {
    "session repair", "SESSION", "Check a session, and close its interrupted calls", 1, 1, NULL, repair};
