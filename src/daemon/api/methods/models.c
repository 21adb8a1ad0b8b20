/* The methods that list, describe, add and remove models. */
#include "daemon/api/call.h"
#include "daemon/route/pull.h"
#include "daemon/route/routes.h"

static int read_model_name(const Call *call, bool required, const char **ret, Error *error)
{
    const Field fields[] = {{"model", FIELD_STRING, .max = MODEL_NAME_MAX, .required = required}, {0}};

    *ret = NULL;
    return fields_read_strict(fields, call->parameters, ret, error);
}

/* Two nodes that are each other's providers would wait for each other's list, and add to it without end. */
static bool is_left_out(const Call *call, const char *provider)
{
    return call->trace->via && provider && providers_is_node(call->service->router->providers, provider);
}

static json_t *describe_allowed(const Call *call, const GPtrArray *models)
{
    json_t *list = json_array();

    for (size_t i = 0; i < models->len; i++)
        if (!is_left_out(call, ((const Model *)models->pdata[i])->provider) &&
            policy_allows(&call->service->gate.policy, call->caller, models->pdata[i]))
            json_array_append_new(list, router_describe(call->service->router, models->pdata[i]));
    return list;
}

static void reply_models(void *data)
{
    Call *call = data;
    g_autoptr(GPtrArray) models = router_list_all(call->service->router);
    g_autoptr(Model) first = NULL;

    policy_choose_model(&call->service->gate.policy, call->caller, NULL, TASK_GENERATE, &first, NULL);
    call_reply(call,
               json_pack("{so ss*}", "models", describe_allowed(call, models), "default", first ? first->name : NULL));
}

/* Only a caller who may use a provider can make llmd call it. */
static int method_list_models(Call *call, Error *error)
{
    g_autoptr(GPtrArray) providers = providers_list(call->service->router->providers);

    for (guint i = providers->len; i-- > 0;) {
        const char *name = ((const Provider *)providers->pdata[i])->name;

        if (is_left_out(call, name) || !policy_names_provider(&call->service->gate.policy, call->caller, name))
            g_ptr_array_remove_index(providers, i);
    }
    providers_refresh(call->service->router->providers, providers, false, reply_models, call);
    return 0;
}

static int method_show_model(Call *call, Error *error)
{
    const Policy *policy = &call->service->gate.policy;
    Router *router = call->service->router;
    g_autoptr(Model) model = NULL;
    const char *name;

    int r = read_model_name(call, false, &name, error)
                ?: policy_choose_model(policy, call->caller, name, TASK_GENERATE, &model, error);
    if (r != 0)
        return r;

    json_t *files = policy_is_admin(policy, call->caller) ? catalog_get_paths(router->catalog, model) : NULL;
    return call_reply(call, json_pack("{so ss* sO* so*}", "model", router_describe(router, model), "template",
                                      model->template, "metadata", model->metadata, "files", files));
}

static int method_unload_model(Call *call, Error *error)
{
    g_autoptr(Model) model = NULL;
    const char *name;

    int r = read_model_name(call, true, &name, error) ?: router_resolve(call->service->router, name, &model, error);
    if (r < 0 || (r = model_check_local(model, "unload", error)) < 0)
        return r;
    engine_pool_unload(call->service->router->engines, model, call_finish, call);
    return 0;
}

static int method_remove_model(Call *call, Error *error)
{
    Router *router = call->service->router;
    g_autoptr(Model) model = NULL;
    const char *name;

    int r = read_model_name(call, true, &name, error);
    if (r == 0 && !catalog_follow_alias(router->catalog, name) && router_resolve(router, name, &model, NULL) == 0)
        r = model_check_local(model, "remove", error);
    return r ?: catalog_remove(router->catalog, name, call_finish, call, error);
}

static int method_set_alias(Call *call, Error *error)
{
    typedef struct Alias {
        const char *alias, *model;
    } Alias;
    static const Field fields[] = {
        {"alias", FIELD_STRING, offsetof(Alias, alias), .required = true},
        {"model", FIELD_STRING, offsetof(Alias, model), .max = MODEL_NAME_MAX, .required = true},
        {0},
    };
    Router *router = call->service->router;
    g_autoptr(Model) model = NULL;
    Alias given;

    int r = fields_read_strict(fields, call->parameters, &given, error)
                ?: call_resolve_model(call, given.model, &model, error);
    if (r == 0 && routes_find(router->config, given.alias))
        return error_set(error, -EEXIST, "'%s' is a route's name; choose another alias", given.alias);
    return r ?: catalog_set_alias(router->catalog, given.alias, model->name, call_finish, call, error);
}

static void on_pull_done(GPtrArray *models, const Error *error, void *data)
{
    Call *call = data;

    if (error) {
        call_fail(call, error);
        return;
    }

    /* Even those that a rule forbids this admin to use. */
    json_t *list = json_array();
    for (size_t i = 0; i < models->len; i++)
        json_array_append_new(list, router_describe(call->service->router, models->pdata[i]));
    call_reply(call, json_pack("{so}", "models", list));
}

static void abandon_pull(Call *call)
{
    pull_cancel(call->state);
}

static int method_pull(Call *call, Error *error)
{
    static const PullOps ops = {call_report_progress, on_pull_done};
    Pull *pull;

    int r = pull_start(call->service->router, call->parameters, (const int *)call->fds->data, call->fds->len,
                       call->caller->uid, &ops, call, &pull, error);
    if (r < 0)
        return r;
    call->state = pull;
    call->abandoned = abandon_pull;
    return 0;
}

const Method model_methods[] = {
    {"ListModels", method_list_models},
    {"ShowModel", method_show_model},
    {"UnloadModel", method_unload_model, "unload models"},
    {"RemoveModel", method_remove_model, "remove models"},
    {"SetAlias", method_set_alias, "set aliases"},
    {"Pull", method_pull, "pull models", .streams = true},
    {0},
};
