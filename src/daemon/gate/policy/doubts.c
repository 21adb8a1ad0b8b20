#include "daemon/gate/policy/doubts.h"

#include <string.h>

#include "daemon/gate/filter/settings.h"
#include "daemon/gate/identity/keys.h"
#include "daemon/gate/policy/rule.h"
#include "daemon/gate/quota/settings.h"
#include "daemon/route/price.h"
#include "daemon/route/routes-models.h"

typedef struct Survey {
    const Config *config;
    Router *router;
    json_t *all;
    const Section *section;
    const Heading *entry;
} Survey;

/* Takes `doubt`, which may be NULL. */
static void add(const Survey *survey, json_t *doubt)
{
    if (doubt)
        json_array_append_new(survey->all,
                              json_sprintf("%s: [%s %s]: %s", survey->entry->origin, survey->section->section,
                                           survey->entry->name, json_string_value(doubt)));
    json_decref(doubt);
}

static void add_each(const Survey *survey, const json_t *doubts)
{
    for (size_t i = 0; i < json_array_size(doubts); i++)
        add(survey, json_incref(json_array_get(doubts, i)));
}

json_t *doubt_label(const Config *config, const char *label)
{
    for (size_t i = 0; i < json_array_size(config->settings.sections); i++) {
        const json_t *labels = json_get(json_get(json_array_get(config->settings.sections, i), "values"), "labels");

        for (size_t j = 0; j < json_array_size(labels); j++)
            if (name_matches(label, json_string_value(json_array_get(labels, j))))
                return NULL;
    }
    return json_sprintf("no [model] section gives the label '%s'", label);
}

/* A provider has any model that it is asked for, so of a pattern only a first part such as "openai/" can be checked. */
static json_t *doubt_pattern(Router *router, const char *pattern)
{
    size_t length = strcspn(pattern, "/*?");
    g_autofree char *first = g_strndup(pattern, length);
    g_autoptr(GPtrArray) models = router_list(router);

    if (pattern[length] != '/' || providers_find(router->providers, first))
        return NULL;
    for (size_t i = 0; i < models->len; i++)
        if (name_matches(pattern, ((const Model *)models->pdata[i])->name))
            return NULL;
    return json_sprintf("'%s' matches no provider and no local model", pattern);
}

static bool matches_backend(Router *router, const ModelRoute *route, const char *pattern)
{
    for (size_t i = 0; i < route->n_backends; i++) {
        g_autoptr(Model) model = NULL;

        routes_resolve_backend(router, route, &route->backends[i], &model, NULL);
        if (name_matches(pattern, model ? model->name : route->backends[i].name))
            return true;
    }
    return false;
}

/* "deny = prod-*" would otherwise leave the route prod-chat open without a word. */
static json_t *doubt_route_pattern(const Survey *survey, const char *pattern)
{
    const GPtrArray *routes = config_list(survey->config, &route_section);

    for (size_t i = 0; i < routes->len; i++) {
        const ModelRoute *route = routes->pdata[i];

        if (name_matches(pattern, route->heading.name) && !matches_backend(survey->router, route, pattern))
            return json_sprintf("'%s' does not cover the route '%s', since no wildcard stands for a route", pattern,
                                route->heading.name);
    }
    return NULL;
}

static json_t *doubt_name(const Survey *survey, const char *name)
{
    g_autoptr(Model) model = NULL;

    if (!survey->router)
        return NULL;
    if (strpbrk(name, "*?"))
        return doubt_pattern(survey->router, name) ?: doubt_route_pattern(survey, name);
    if (router_resolve(survey->router, name, &model, NULL) < 0)
        return json_sprintf("there is no model named '%s'", name);
    if (!name_matches(name, model->name))
        return json_sprintf("'%s' matches nothing, since rules know that model only as '%s'", name, model->name);
    return NULL;
}

static void check_models(const Survey *survey, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *pattern = list_get_pattern(list, i), *label = pattern_get_label(pattern);

        add(survey, label ? doubt_label(survey->config, label) : doubt_name(survey, pattern));
    }
}

static void check_keys(const Survey *survey, const json_t *list)
{
    for (size_t i = 0; survey->router && i < json_array_size(list); i++) {
        const char *name = list_get_pattern(list, i);

        /* The text is not repeated if it is a secret, since warnings are logged. */
        if (key_find_in(name))
            add(survey, json_string("'key' takes the name of a key, not the key itself"));
        else if (!strpbrk(name, "*?") && !keys_contain(survey->router->catalog->store, name))
            add(survey, json_sprintf("there is no key named '%s'", name));
    }
}

static void check_rule(const Survey *survey)
{
    const Rule *rule = (const Rule *)survey->entry;
    const json_t *lists[] = {rule->model, rule->allow, rule->deny, rule->only};

    add_each(survey, rule->warnings);
    check_keys(survey, rule->audience.keys);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        check_models(survey, lists[i]);
}

static void check_quota(const Survey *survey)
{
    const Quota *quota = (const Quota *)survey->entry;

    add_each(survey, quota->warnings);
    check_keys(survey, quota->audience.keys);
    check_models(survey, quota->models);
}

static void check_heading(const Survey *survey)
{
    const char *name = survey->entry->name;

    /* A model of the same name hides the route. */
    if (survey->router ? routes_resolve(survey->router, survey->config, name) : routes_find(survey->config, name))
        add(survey, json_string("this names a route, but only its backends have prices, labels and settings"));
    add(survey,
        strchr(name, ',') ? json_string("a header takes one name or pattern, not a list") : doubt_name(survey, name));
}

static json_t *doubt_backend(const Survey *survey, const RouteBackend *backend)
{
    const ModelRoute *route = (const ModelRoute *)survey->entry;
    g_autoptr(Model) model = NULL;
    Error error;

    if (routes_resolve_backend(survey->router, route, backend, &model, &error) != 0)
        return json_string(error.message);
    if (route->choose == CHOOSE_PRICE && model->provider && !price_find(survey->config, model->name))
        return json_sprintf("'%s' has no [price], so it is tried last", model->name);
    if (model_can(model, "embedding") && !routes_backend_shares_space(survey->router, route, backend))
        return json_sprintf("'%s' gets no embeddings, as it lacks the 'space' of the first backend that can make them",
                            model->name);
    return NULL;
}

static void check_route(const Survey *survey)
{
    const ModelRoute *route = (const ModelRoute *)survey->entry;
    g_autoptr(Model) embedder = NULL;
    Error error;

    if (route->cache_model && route->cache != CACHING_SEMANTIC)
        add(survey, json_string("'cache_model' does nothing without 'cache = semantic'"));
    if (!survey->router)
        return;
    if (routes_resolve(survey->router, survey->config, route->heading.name) != route)
        add(survey, json_string("a model or an alias has the same name, and hides it"));
    for (size_t i = 0; i < route->n_backends; i++)
        add(survey, doubt_backend(survey, &route->backends[i]));
    if (route->cache == CACHING_SEMANTIC && routes_resolve_embedder(survey->router, route, &embedder, &error) < 0)
        add(survey, json_sprintf("its cache finds only exact matches: %s", error.message));
}

static void check_filter(const Survey *survey)
{
    const GPtrArray *rules = config_list(survey->config, &rule_section);

    for (size_t i = 0; i < rules->len; i++) {
        const json_t *names = ((const Rule *)rules->pdata[i])->filters;

        for (size_t j = 0; j < json_array_size(names); j++)
            if (g_ascii_strcasecmp(json_string_value(json_array_get(names, j)), survey->entry->name) == 0)
                return;
    }
    add(survey, json_sprintf("it applies to nobody until a [rule] has 'filters = %s'", survey->entry->name));
}

static void check_section(Survey survey, const Section *section, void (*check)(const Survey *survey))
{
    const GPtrArray *entries = config_list(survey.config, section);

    survey.section = section;
    for (size_t i = 0; i < entries->len; i++) {
        survey.entry = entries->pdata[i];
        check(&survey);
    }
}

/* By a slip of the pen, a model would miss its settings, or a label that rules deny. */
static void check_model_sections(Survey survey)
{
    const json_t *record;
    size_t i;

    survey.section = &(const Section){"model"};
    json_array_foreach(survey.config->settings.sections, i, record) {
        survey.entry = &(const Heading){json_get_string(record, "name"), json_get_string(record, "origin")};
        if (g_str_equal(json_get_string(record, "section"), "model"))
            check_heading(&survey);
    }
}

json_t *doubts_list(const Config *config, Router *router)
{
    Survey survey = {config, router, json_array()};

    check_section(survey, &rule_section, check_rule);
    check_section(survey, &quota_section, check_quota);
    check_section(survey, &price_section, check_heading);
    check_section(survey, &route_section, check_route);
    check_section(survey, &filter_section, check_filter);
    check_model_sections(survey);
    return survey.all;
}
