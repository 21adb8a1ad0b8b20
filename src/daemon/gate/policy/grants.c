#include "daemon/gate/policy/grants.h"

#include <string.h>

#include "daemon/gate/policy/doubts.h"
#include "daemon/gate/policy/rules.h"

#define GRANTS "grant"

const char *const grant_kind_names[] = {"user", "group", "key", NULL};

const Field grant_fields[] = {
    {"kind", FIELD_ENUM, offsetof(Grant, kind), .names = grant_kind_names, .required = true},
    {"name", FIELD_STRING, offsetof(Grant, name), .max = 256, .required = true},
    {"model", FIELD_STRING, offsetof(Grant, model), .max = MODEL_NAME_MAX, .required = true},
    {0},
};

static char *make_key(const Grant *grant)
{
    g_autofree char *model = g_ascii_strdown(grant->model, -1);

    return g_strjoin("\n", grant_kind_names[grant->kind], grant->name, model, NULL);
}

static bool read_if_held(const json_t *record, const Caller *caller, Grant *ret)
{
    if (fields_read(grant_fields, record, ret, NULL) < 0)
        return false;

    switch (ret->kind) {
    case GRANT_USER:
        return caller_is_user(caller, ret->name);
    case GRANT_GROUP:
        return caller_is_in_group(caller, ret->name);
    default:
        return g_strcmp0(caller->key, ret->name) == 0;
    }
}

int grant_resolve(Router *router, Grant *grant, Model **ret, Error *error)
{
    const char *label = pattern_get_label(grant->model);
    g_autoptr(json_t) doubt = label ? doubt_label(router->config, label) : NULL;
    g_autoptr(Model) model = NULL;

    if (doubt)
        return error_set(error, -ENOENT, "%s; add it to llmd.conf, and reload", json_string_value(doubt));

    int r = label || strpbrk(grant->model, "*?") ? 0 : router_resolve(router, grant->model, &model, error);
    if (r < 0)
        return r;
    if ((!model || model->provider) && (grant->model[0] == '!' || strchr(grant->model, ',')))
        return error_set(error, -EINVAL, "a grant takes one name or pattern; for lists and '!', write a [rule]");
    if (model)
        grant->model = model->name;
    *ret = g_steal_pointer(&model);
    return 0;
}

bool grants_find(Store *store, const Config *config, const Caller *caller, const Model *model, Grant *ret)
{
    const char *key;
    json_t *record;
    Grant grant;

    json_object_foreach(store_get_all(store, GRANTS), key, record)
        if (read_if_held(record, caller, &grant) && pattern_names_model(config, grant.model, model) &&
            (!model->provider || provider_strip_name(model->provider, grant.model))) {
            *ret = grant;
            return true;
        }
    return false;
}

json_t *grants_list(Store *store, const Caller *caller)
{
    json_t *list = json_array(), *record;
    const char *key;
    Grant grant;

    json_object_foreach(store_get_all(store, GRANTS), key, record)
        if (caller ? read_if_held(record, caller, &grant) : fields_read(grant_fields, record, &grant, NULL) == 0)
            json_array_append(list, record);
    return list;
}

json_t *grants_list_for_provider(Store *store, const char *provider, const Caller *caller)
{
    json_t *list = grants_list(store, caller);

    for (size_t i = json_array_size(list); i-- > 0;)
        if (!provider_strip_name(provider, json_get_string(json_array_get(list, i), "model") ?: ""))
            json_array_remove(list, i);
    return list;
}

json_t *grants_list_models(Store *store, GrantKind kind, const char *name)
{
    json_t *list = json_array(), *record;
    const char *key;
    Grant grant;

    json_object_foreach(store_get_all(store, GRANTS), key, record)
        if (fields_read(grant_fields, record, &grant, NULL) == 0 && grant.kind == kind && strcmp(grant.name, name) == 0)
            json_array_append_new(list, json_string(grant.model));
    return list;
}

bool grants_contain(Store *store, const Grant *grant)
{
    g_autofree char *key = make_key(grant);

    return store_get(store, GRANTS, key);
}

void grants_add(Change *change, const Grant *grant)
{
    g_autofree char *key = make_key(grant);

    change_set(change, GRANTS, key, fields_write(grant_fields, grant));
}

void grants_remove(Change *change, const Grant *grant)
{
    g_autofree char *key = make_key(grant);

    change_set(change, GRANTS, key, NULL);
}
