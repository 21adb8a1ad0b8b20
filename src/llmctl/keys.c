/* The command that makes, lists and revokes the keys of HTTP callers. */
#include "cli/output.h"
#include "cli/service.h"
#include "llmctl/commands.h"

static int read_lifetime(const char *text, json_t *parameters, Error *error)
{
    int64_t lifetime_sec = duration_parse(text);

    if (lifetime_sec == 0)
        return error_set(error, -EINVAL, "--expires takes a time such as 90s, 30m, 12h, 7d or 4w, not '%s'", text);
    json_object_set_new(parameters, "expires_in", json_integer(lifetime_sec));
    return 0;
}

static int create_key(const Invocation *invocation, Error *error)
{
    const GPtrArray *given = option_values(invocation, "model");
    const char *lifetime = option_value(invocation, "expires");
    json_t *models = given ? json_array() : NULL;
    g_autoptr(json_t) reply = NULL;

    for (size_t i = 0; given && i < given->len; i++)
        json_array_append_new(models, json_string_lossy(given->pdata[i], -1));

    g_autoptr(json_t) parameters = json_pack(
        "{so so* sb so*}", "name", json_string_lossy(argument_at(invocation, 1), -1), "models", models, "delegate",
        option_given(invocation, "delegate"), "metrics", option_given(invocation, "metrics") ? json_true() : NULL);
    if ((lifetime && read_lifetime(lifetime, parameters, error) < 0) ||
        service_call("CreateKey", &reply, error, "O", parameters) < 0)
        return error->code;

    if (option_given(invocation, "json")) {
        json_object_set(json_get(reply, "key"), "key", json_get(reply, "secret"));
        output_json(json_get(reply, "key"));
        return 0;
    }
    output_line("%s", reply_text(reply, "secret"));
    if (status_is_shown())
        notice("Keep this key now: it is never shown again.");
    return 0;
}

static void add_time(Table *table, const json_t *key, const char *member, const char *note)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(reply_integer(key, member));
    g_autofree char *text = time && json_get(key, member) ? g_date_time_format(time, "%F %R") : NULL;

    table_add(table, "%s%s", text ?: "never", note);
}

static int list_keys(bool as_json, Error *error)
{
    g_autoptr(Table) table = table_new_titled("NAME CREATED EXPIRES DELEGATE MODELS");
    g_autoptr(json_t) reply = NULL;
    json_t *key;
    size_t i;

    if (service_call("ListKeys", &reply, error, "{}") < 0)
        return error->code;

    json_array_foreach(json_get(reply, "keys"), i, key) {
        g_autofree char *models = reply_list(key, "models");
        const char *first = json_is_true(json_get(key, "local_models")) ? "all local ones"
                            : json_is_true(json_get(key, "metrics"))    ? "(metrics)"
                                                                        : "";

        table_add(table, "%s", reply_text(key, "name"));
        add_time(table, key, "created", "");
        add_time(table, key, "expires", json_is_true(json_get(key, "expired")) ? " (expired)" : "");
        table_add(table, "%s", json_is_true(json_get(key, "delegate")) ? "yes" : "no");
        table_add(table, "%s%s%s", first, first[0] && models[0] ? ", " : "", models);
    }
    table_report(table, json_get(reply, "keys"), as_json, "There are no keys.");
    return 0;
}

static int run_key(const Invocation *invocation, Error *error)
{
    const char *action = argument_at(invocation, 0) ?: "list", *name = argument_at(invocation, 1);

    if (g_str_equal(action, "create") && name)
        return create_key(invocation, error);
    if (g_hash_table_size(invocation->options) > option_given(invocation, "json"))
        return error_set(error, -EINVAL,
                         "--model, --expires, --delegate and --metrics belong to 'llmctl key create NAME'");
    if (g_str_equal(action, "list") && !name)
        return list_keys(option_given(invocation, "json"), error);
    if (g_str_equal(action, "revoke") && name)
        return service_call("RevokeKey", NULL, error, "{so}", "name", json_string_lossy(name, -1));
    return command_misused(&key_command, error);
}

static const Option key_options[] = {
    {"model", "MODEL", "Allow only this model, in place of all local ones; may be repeated", 'm'},
    {"expires", "DURATION", "Let the key expire after a time such as 12h or 90d"},
    {"delegate", NULL, "Let the key name the end users that it acts for"},
    {"metrics", NULL, "Let the key read the metrics, and use no model unless it is given one"},
    {OPTION_JSON},
    {0},
};

const Command key_command = {
    "key", "create NAME|list|revoke NAME", "Manage the keys of HTTP callers", 0, 2, key_options, run_key};
