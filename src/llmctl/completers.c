/* What the upper-case words in llmctl's synopses stand for, when Tab is pressed. */
#include <grp.h>
#include <pwd.h>

#include "cli/completion.h"
#include "cli/service.h"
#include "llmctl/commands.h"
#include "protocol/quantization.h"

static void offer_users(Completion *completion)
{
    for (const struct passwd *user; (user = getpwent());)
        completion_offer(completion, user->pw_name, NULL);
    endpwent();
}

static void offer_groups(Completion *completion)
{
    for (const struct group *group; (group = getgrent());)
        completion_offer(completion, group->gr_name, NULL);
    endgrent();
}

static void offer_keys(Completion *completion)
{
    g_autoptr(json_t) status = completion_ask("GetStatus");
    bool is_admin = json_is_true(json_get(json_get(status, "caller"), "admin"));
    /* A Tab must not leave a refusal in the audit log. */
    g_autoptr(json_t) reply = is_admin ? completion_ask("ListKeys") : NULL;

    completion_offer_items(completion, json_get(reply, "keys"));
}

/* Not ListProviders, which calls each of them. */
static void offer_providers(Completion *completion)
{
    g_autoptr(json_t) reply = completion_ask("ListModels");
    const json_t *model;
    size_t i;

    json_array_foreach(json_get(reply, "models"), i, model)
        completion_offer(completion, json_get_string(model, "provider"), NULL);
}

static void offer_routes(Completion *completion)
{
    g_autoptr(json_t) reply = completion_ask("ListRoutes");

    completion_offer_items(completion, json_get(reply, "routes"));
}

static void offer_requests(Completion *completion)
{
    g_autoptr(json_t) reply = completion_ask("ListRequests");
    const json_t *request;
    size_t i;

    json_array_foreach(json_get(reply, "requests"), i, request) {
        g_autofree char *about = g_strjoin(" ", reply_text(request, "user"), reply_text(request, "model"), NULL);

        completion_offer(completion, json_get_string(request, "id"), about);
    }
}

static void offer_quantizations(Completion *completion)
{
    g_autofree char *list = quantization_list();
    g_auto(GStrv) names = g_strsplit(list, ", ", -1);

    for (char **name = names; *name; name++)
        completion_offer(completion, *name, NULL);
}

const Completer completers[] = {
    {"rm NAME", offer_models},
    {"* USER", offer_users},
    {"*user NAME", offer_users},
    {"* GROUP", offer_groups},
    {"* group NAME", offer_groups},
    {"*key NAME", offer_keys},
    {"key revoke NAME", offer_keys},
    {"provider rm NAME", offer_providers},
    {"route * NAME", offer_routes},
    {"cancel REQUEST", offer_requests},
    {"* --quantize TYPE", offer_quantizations},
    {"* SOURCE", .choices = "FILE"},
    {"* SCHEMA", .choices = "FILE"},
    {"* DEVICE", .choices = "FILE"},
    {"* CLASS", .choices = "interactive|normal|background"},
    {"usage --by LIST", .choices = "user|program|project|model|day|month"},
    {"audit ACTION", offer_audit_actions},
    {"audit --kind KIND",
     .choices = "start|end|refusal|omitted|admin|admin_end|open|recovery|outage|damage|prune|seal"},
    {0},
};
