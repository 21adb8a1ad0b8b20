#include "daemon/route/router.h"

#include "daemon/route/routes-models.h"

int router_open(const Config *config, Store *store, const char *state_dir, Router **ret, Error *error)
{
    Providers *providers;
    Catalog *catalog;

    int r = catalog_open(store, state_dir, &catalog, error);
    if (r < 0)
        return r;
    if ((r = providers_open(config, store, &providers, error)) < 0) {
        catalog_free(catalog);
        return r;
    }

    *ret =
        g_memdup2(&(Router){config, catalog, engine_pool_new(config, catalog), probe_new(), providers}, sizeof(Router));
    return 0;
}

void router_stop(Router *router)
{
    engine_pool_stop(router->engines);
    providers_stop(router->providers);
}

void router_free(Router *router)
{
    if (!router)
        return;
    engine_pool_free(router->engines);
    probe_free(router->probe);
    providers_free(router->providers);
    catalog_free(router->catalog);
    g_free(router);
}

int router_resolve(Router *router, const char *name, Model **ret, Error *error)
{
    const char *target = catalog_follow_alias(router->catalog, name) ?: name;
    const ModelRoute *route = routes_resolve(router, router->config, name);
    Model *model = route ? routes_make_model(router, route) : catalog_find(router->catalog, target);

    if (!model && providers_find(router->providers, name))
        return error_set(error, -ENOENT, "'%s' is a provider, not a model; its models are called %s/MODEL", name, name);
    if (!model && !(model = providers_find_model(router->providers, target)))
        return catalog_fail_not_found(name, error);
    *ret = model;
    return 0;
}

bool router_is_stale(Router *router, const Model *model)
{
    g_autoptr(Model) current = model->provider ? providers_find_model(router->providers, model->name)
                                               : catalog_find(router->catalog, model->name);

    return !current ||
           (model->provider ? current->leaves_machine != model->leaves_machine : current->record != model->record);
}

GPtrArray *router_list(Router *router)
{
    return catalog_list(router->catalog);
}

GPtrArray *router_list_all(Router *router)
{
    g_autoptr(json_t) aliases = catalog_list_aliases(router->catalog), names = json_object();
    const GPtrArray *routes = config_list(router->config, &route_section);
    GPtrArray *models = router_list(router);
    const char *name;
    json_t *value;
    Model *model;

    providers_list_models(router->providers, names);
    json_object_foreach(aliases, name, value)
        json_object_set(names, json_string_value(value), json_null());

    json_object_foreach(names, name, value) {
        g_autoptr(Model) local = catalog_find(router->catalog, name);

        if (!local && (model = providers_find_model(router->providers, name)))
            g_ptr_array_add(models, model);
    }

    for (size_t i = 0; i < routes->len; i++) {
        const ModelRoute *route = routes->pdata[i];

        if (routes_resolve(router, router->config, route->heading.name) == route)
            g_ptr_array_add(models, routes_make_model(router, route));
    }
    return models;
}

static json_t *describe_remote(Router *router, const Model *model)
{
    return json_pack("{ss so sO ss so*}", "name", model->name, "aliases", catalog_get_aliases(router->catalog, model),
                     "capabilities", model->capabilities, "provider", model->provider, "context",
                     model->trained_context > 0 ? json_integer(model->trained_context) : NULL);
}

static json_t *describe_local(Router *router, const Model *model)
{
    const Engine *engine = engine_pool_find_running(router->engines, model);
    g_auto(ModelPlan) plan;

    model_plan(model, router->config, &plan);
    return json_pack("{ss so sO ss* sI sI ss ss sI ss* sI sI sI sb sb sb}", "name", model->name, "aliases",
                     catalog_get_aliases(router->catalog, model), "capabilities", model->capabilities, "source",
                     model->source, "modified", model->modified, "size", model->size, "digest", model->digest,
                     "architecture", model->architecture, "parameters", model->parameters, "quantization",
                     model->quantization, "context", (engine ? &engine->plan : &plan)->settings.context,
                     "trained_context", model->trained_context, "embedding_length", model->embedding_length, "in_place",
                     !model->directory, "sealed", model->seal != NULL, "loaded",
                     engine && engine->state == ENGINE_READY);
}

json_t *router_describe(Router *router, const Model *model)
{
    json_t *json = (model->is_route   ? routes_describe
                    : model->provider ? describe_remote
                                      : describe_local)(router, model);

    if (!model->is_route)
        json_object_set_new(json, "leaves_machine", json_boolean(router_leaves_machine(router, model)));
    json_object_set_new(json, "labels", model_get_labels(model, router->config));
    return json;
}

bool router_leaves_machine(Router *router, const Model *model)
{
    if (model->provider)
        return model->leaves_machine;

    const Engine *engine = engine_pool_find(router->engines, model);
    g_autoptr(json_t) settings = config_get_model_settings(router->config, model->name);
    return json_array_size(json_get(settings, "rpc")) > 0 || (engine && json_array_size(engine->plan.settings.rpc) > 0);
}

bool router_is_ready(Router *router, const Model *model, const char *owner, const char *domain)
{
    if (model->provider)
        return providers_is_usable(router->providers, model, owner, domain);

    const Engine *engine = engine_pool_find(router->engines, model);
    return !engine || engine->retry_usec <= g_get_monotonic_time();
}

size_t router_count_tasks(Router *router, const Model *model)
{
    if (model->provider)
        return providers_count_tasks(router->providers, model->provider);

    const Engine *engine = engine_pool_find(router->engines, model);
    return engine ? engine_count_tasks(engine) : 0;
}

Task *router_prepare(Router *router, const Work *work)
{
    if (work->model->provider)
        return providers_prepare(router->providers, work);
    return engine_pool_prepare(router->engines, work);
}
