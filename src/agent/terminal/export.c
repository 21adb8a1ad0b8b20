#include "agent/terminal/export.h"

#include <string.h>

#include "agent/core/verbatim.h"
#include "agent/loop/session.h"
#include "agent/loop/transcript.h"
#include "cli/service.h"

#define TITLE_CHARACTERS 60
/* What the method Redact takes at once. */
#define MAX_REDACTED_BYTES 500000

static int describe_record(json_t *record, int64_t offset, void *data, Error *error)
{
    json_t *description = data;

    if (record_is(record, "session")) {
        json_object_update_missing(description, record);
        json_object_del(description, "type");
        json_object_del(description, "seq");
    }
    json_object_set(description, "time", json_get(record, "time"));
    if (!record_is(record, "user"))
        return 0;

    const char *text = reply_text(record, "text");
    g_autofree char *title = g_utf8_substring(text, 0, MIN(g_utf8_strlen(text, -1), TITLE_CHARACTERS));
    if (!json_get(description, "title"))
        json_object_set_new(description, "title", json_string(g_strdelimit(title, "\r\n\t", ' ')));
    json_object_set_new(description, "turns", json_integer(reply_integer(description, "turns") + 1));
    return 0;
}

json_t *sessions_describe(size_t limit, bool with_parts)
{
    g_autoptr(GPtrArray) ids = session_list_ids();
    json_t *list = json_array();

    for (size_t i = 0; i < ids->len && json_array_size(list) < limit; i++) {
        g_autoptr(json_t) description = json_pack("{ss si}", "id", ids->pdata[i], "turns", 0);
        Error error;

        if (session_read(ids->pdata[i], 0, describe_record, description, &error) < 0)
            json_object_set_new(description, "title", json_string_lossy(error.message, -1));
        bool is_part = json_get(description, "parent") || g_str_equal(reply_text(description, "origin"), "flow");
        if (with_parts || !is_part)
            json_array_append(list, description);
    }
    return list;
}

/* The fence is longer than any in the text, which so stays text. */
static void append_fenced(GString *out, const char *language, const char *text)
{
    g_autofree char *fence = markdown_fence(text, strlen(text), 3);

    g_string_append_printf(out, "%s%s\n%s%s%s\n\n", fence, language, text, g_str_has_suffix(text, "\n") ? "" : "\n",
                           fence);
}

static int append_markdown(json_t *record, int64_t offset, void *data, Error *error)
{
    const char *text = reply_text(record, "text");
    const json_t *call;
    GString *out = data;
    size_t i;

    if (record_is(record, "user") || record_is(record, "assistant"))
        g_string_append_printf(out, "## %s (%lld)\n\n%s%s", record_is(record, "user") ? "User" : "Assistant",
                               json_integer_value(json_get(record, "seq")), text, text[0] ? "\n\n" : "");
    if (json_get_string(record, "attached"))
        append_fenced(out, "", json_get_string(record, "attached"));
    json_array_foreach(json_get(record, "calls"), i, call) {
        g_string_append_printf(out, "Call of `%s`:\n\n", reply_text(call, "name"));
        append_fenced(out, "json", reply_text(call, "arguments"));
    }
    if (record_is(record, "approval"))
        g_string_append_printf(out, "*%s: `%s`, by %s.*\n\n",
                               json_is_true(json_get(record, "granted")) ? "Approved" : "Refused",
                               reply_text(record, "tool"), reply_text(record, "by"));
    if (record_is(record, "result"))
        g_string_append_printf(out, "Result of `%s`:\n\n", reply_text(record, "tool"));
    if (record_is(record, "summary"))
        g_string_append(out, "From here on the model saw this summary in place of the older turns:\n\n");
    if (record_is(record, "end") && json_get(record, "error"))
        g_string_append(out, "The turn ended early:\n\n");
    if (record_is(record, "result") || record_is(record, "summary") ||
        (record_is(record, "end") && json_get(record, "error")))
        append_fenced(out, "", json_get_string(record, "error") ?: text);
    return 0;
}

int session_to_markdown(const char *id, char **ret, Error *error)
{
    g_autoptr(GString) out = g_string_new(NULL);

    g_string_printf(out, "# Session %s\n\n", id);
    int r = session_read(id, 0, append_markdown, out, error);
    if (r == 0)
        *ret = g_strndup(out->str, out->len - 1);
    return r;
}

static int add_to_example(json_t *record, int64_t offset, void *transcript, Error *error)
{
    json_object_del(record, "context");
    json_object_del(record, "signature");
    if (!record_is(record, "summary"))
        transcript_add(transcript, record);
    return 0;
}

static void wrap_functions(json_t *items)
{
    json_t *item;
    size_t i;

    json_array_foreach(items, i, item) {
        json_t *wrapped = json_pack("{sO* ss sO}", "id", json_get(item, "id"), "type", "function", "function", item);

        json_object_del(item, "id");
        json_array_set_new(items, i, wrapped);
    }
}

int session_to_example(const char *id, json_t **ret, Error *error)
{
    g_auto(Transcript) transcript = TRANSCRIPT_INIT;
    json_t *message;
    size_t i;

    int r = session_read(id, 0, add_to_example, &transcript, error);
    if (r < 0)
        return r;
    if (transcript.marks & MARK_LOCAL_ONLY)
        return error_set(error, -EACCES, "the session %s holds local-only text, which must not go into a model", id);

    g_autoptr(json_t) messages = transcript_to_messages(&transcript, 0);
    json_t *tools = json_get(transcript.prompt, "tools");

    /* An example ends with what is to be learned. */
    while ((message = json_array_get(messages, json_array_size(messages) - 1)) &&
           (!g_str_equal(reply_text(message, "role"), "assistant") || json_get(message, "tool_calls") ||
            g_str_equal(reply_text(message, "content"), INTERRUPTED_REPLY)))
        json_array_remove(messages, json_array_size(messages) - 1);
    if (!message)
        return error_set(error, -ENODATA, "the session %s has no finished answer", id);

    json_array_foreach(messages, i, message) {
        wrap_functions(json_get(message, "tool_calls"));
        json_object_del(message, "reasoning");
    }
    wrap_functions(tools);
    *ret = json_pack("{sO sO*}", "messages", messages, "tools", json_array_size(tools) > 0 ? tools : NULL);
    return 0;
}

static int redact_string(json_t *string, Error *error)
{
    g_autoptr(json_t) reply = NULL;

    if (json_string_length(string) > MAX_REDACTED_BYTES)
        return error_set(error, -E2BIG, "a message has more than %d bytes, which is too long to redact",
                         MAX_REDACTED_BYTES);

    int r = service_call("Redact", &reply, error, "{sO}", "text", string);
    if (r == 0)
        json_string_set(string, reply_text(reply, "text"));
    return r;
}

static int redact(json_t *value, bool has_structure, Error *error);

/* As text, their escapes would hide where a value starts, and a placeholder could break one. */
static int redact_arguments(json_t *string, Error *error)
{
    g_autoptr(json_t) arguments = NULL;

    if (json_parse(json_string_value(string), json_string_length(string), NULL, &arguments, NULL) < 0)
        return redact_string(string, error);

    int r = redact(arguments, false, error);
    g_autofree char *text = json_to_text(arguments);
    json_string_set(string, text);
    /* Keys and numbers are left, and a value that is a secret only by its key. */
    return r ?: redact_string(string, error);
}

static int redact(json_t *value, bool has_structure, Error *error)
{
    static const char *const structural[] = {"role", "type", "id", "tool_call_id", "name", NULL};
    const char *key;
    json_t *member;

    int r = json_string_length(value) > 0 ? redact_string(value, error) : 0;
    for (size_t i = 0; r == 0 && i < json_array_size(value); i++)
        r = redact(json_array_get(value, i), has_structure, error);
    json_object_foreach(value, key, member) {
        if (!has_structure || !json_is_string(member))
            r = r ?: redact(member, has_structure, error);
        else if (!g_strv_contains(structural, key))
            r = r ?: (g_str_equal(key, "arguments") ? redact_arguments : redact_string)(member, error);
    }
    return r;
}

int json_redact(json_t *value, Error *error)
{
    return redact(value, true, error);
}
