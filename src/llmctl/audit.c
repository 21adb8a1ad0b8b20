/* The command that reads, verifies and manages the audit log. */
#include "llmctl/audit.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/home.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/service.h"
#include "llmctl/time-option.h"

static bool holds(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);

    return access(path, F_OK) == 0;
}

int audit_source_find(const char *folder, AuditSource *ret, Error *error)
{
    LlmClient *client;
    Home home;

    if (sodium_init() < 0)
        return error_set(error, -EIO, "cannot start libsodium");
    if (folder && !holds(folder, AUDIT_FOLDER) && !holds(folder, AUDIT_HEAD_FILE)) {
        *ret = (AuditSource){g_strdup(folder)};
        return 0;
    }
    if (!folder) {
        int r = llm_open(NULL, LLM_OPEN_NO_START, &client);

        if (r == 0)
            llm_close(client);
        if (r != -ECONNREFUSED)
            return service_check(r, error);
        if (home_locate(&home, error) < 0)
            return error->code;
        folder = home.state_dir;
    }
    *ret = (AuditSource){g_build_filename(folder, AUDIT_FOLDER, NULL), g_strdup(folder)};
    return 0;
}

void audit_source_clear(AuditSource *source)
{
    g_free(source->dir);
    g_free(source->state_dir);
}

static int export(bool is_checkpoint, Error *error)
{
    g_auto(AuditSource) source = {0};
    g_autoptr(json_t) json = NULL;
    AuditHead head;

    if (audit_source_find(NULL, &source, error) < 0)
        return error->code;
    if (!source.dir) {
        if (service_call(is_checkpoint ? "SealAudit" : "GetAuditKey", &json, error, "{}") < 0)
            return error->code;
        output_json(json_get(json, is_checkpoint ? "checkpoint" : "key"));
        return 0;
    }

    if (audit_head_read(source.state_dir, &head, error) < 0)
        return error_prefix(error, "llmd is not running");
    if (is_checkpoint && !head.stopped)
        return error_set(error, -EIO, "llmd was not stopped in order, so its log is not sealed; start it first");
    json = audit_export_to_json(&head.first_key, is_checkpoint ? &head.written.chain : NULL);
    output_json(json);
    return 0;
}

static int export_key(const Invocation *invocation, Error *error)
{
    return export(false, error);
}

static int export_checkpoint(const Invocation *invocation, Error *error)
{
    return export(true, error);
}

static int rotate(const Invocation *invocation, Error *error)
{
    g_autoptr(json_t) reply = NULL;

    if (service_call("SealAudit", &reply, error, "{sb}", "rotate", true) < 0)
        return error->code;
    if (option_given(invocation, "json"))
        output_json(json_get(reply, "checkpoint"));
    return 0;
}

static int prune(const Invocation *invocation, Error *error)
{
    g_autoptr(json_t) parameters = json_object(), reply = NULL;

    if (!option_given(invocation, "until"))
        return error_set(error, -EINVAL, "say how much to prune, as in: llmctl audit prune --until 90d");
    if (g_regex_match_simple("^[0-9]+m$", option_value(invocation, "until"), G_REGEX_CASELESS, 0))
        return error_set(error, -EINVAL, "'m' means minutes, not months; to prune, give a time such as 180d or 90s");
    if (time_option_read(invocation, "until", false, parameters, error) < 0 ||
        service_call("PruneAudit", &reply, error, "O", parameters) < 0)
        return error->code;

    if (option_given(invocation, "json"))
        output_json(reply);
    else if (reply_integer(reply, "files") == 0)
        notice("No closed file is that old. 'llmctl audit rotate' closes the current one.");
    else
        output_line("Pruned %s, up to record %" PRId64 ".", brief_bytes((double)reply_integer(reply, "bytes")).text,
                    reply_integer(reply, "through"));
    return 0;
}

static int digest(const Invocation *invocation, Error *error)
{
    const char *given = argument_at(invocation, 1);
    g_autoptr(json_t) reply = NULL;
    g_autofree char *piped = NULL;

    if ((given ? input_check_utf8(given, "the text", error) : input_read_piped(&piped, error)) < 0)
        return error->code;
    /* As 'llmctl run' does. */
    if (!(given ?: g_strchomp(piped))[0])
        return error_set(error, -EINVAL, "give a text, as an argument or on stdin");
    if (service_call("DigestText", &reply, error, "{ss}", "text", given ?: piped) < 0)
        return error->code;

    if (option_given(invocation, "json"))
        output_json(reply);
    else
        output_line("%s", reply_text(reply, "digest"));
    return 0;
}

typedef struct Action {
    const char *name;
    int (*run)(const Invocation *invocation, Error *error);
    bool takes_argument;
    const char *options[11]; /* apart from --json */
} Action;

#define CONDITIONS "user", "model", "kind", "id", "digest", "last", "since"

static const Action actions[] = {
    {"list", audit_list, true, {CONDITIONS, "until", "follow"}},
    {"follow", audit_list, false, {CONDITIONS}},
    {"verify", audit_verify, true, {"key", "checkpoint", "since"}},
    {"key", export_key},
    {"checkpoint", export_checkpoint},
    {"rotate", rotate},
    {"prune", prune, false, {"until"}},
    {"digest", digest, true},
};

void offer_audit_actions(Completion *completion)
{
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
        completion_offer(completion, actions[i].name, NULL);
}

static int run_action(const Action *action, const Invocation *invocation, Error *error)
{
    if (argument_at(invocation, 1) && !action->takes_argument)
        return error_set(error, -EINVAL, "'llmctl audit %s' takes no argument", action->name);
    for (const Option *option = audit_command.options; option->name; option++)
        if (option_given(invocation, option->name) && !g_str_equal(option->name, "json") &&
            !g_strv_contains(action->options, option->name))
            return error_set(error, -EINVAL, "'llmctl audit %s' has no option --%s", action->name, option->name);
    return action->run(invocation, error);
}

static int run_audit(const Invocation *invocation, Error *error)
{
    const char *name = argument_at(invocation, 0) ?: "list";

    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
        if (g_str_equal(actions[i].name, name))
            return run_action(&actions[i], invocation, error);
    return error_set(error, -EINVAL,
                     "audit has no action '%s'; it has list, follow, verify, key, checkpoint, rotate, prune and digest",
                     name);
}

static const Option options[] = {
    {"user", "USER", "List only the records of this user, uid, key:NAME or end user", 'u'},
    {"model", "MODEL", "List only those for this model, which may hold * and ?", 'm'},
    {"kind", "KIND", "List only those of this kind, such as refusal; may be repeated"},
    {"id", "ID", "List only those of this request or action, by any of its ids"},
    {"digest", "DIGEST", "List only those with this digest, which 'audit digest TEXT' gives"},
    {"since", "TIME", "List only those since then; let 'audit verify' fail if any were pruned"},
    {"until", "TIME", "List only those until then; let 'audit prune' remove them"},
    {"last", "N", "List only the newest N", 'n'},
    {"follow", NULL, "Go on listing new ones, as 'audit follow' does", 'f'},
    {"key", "FILE", "Let 'audit verify' check against what 'audit key' printed"},
    {"checkpoint", "FILE", "Let 'audit verify' check against what 'audit checkpoint' printed; may be repeated"},
    {OPTION_JSON},
    {0},
};

const Command audit_command = {"audit",
                               "[list|verify [FOLDER]|ACTION]",
                               "Read or verify the audit log; or follow, key, checkpoint, rotate, prune, digest",
                               0,
                               2,
                               options,
                               run_audit};
