#include "daemon/route/pull.h"

#include <string.h>
#include <unistd.h>

#include "base/wall-clock.h"
#include "daemon/route/progress.h"
#include "daemon/route/sealer.h"

struct Pull {
    Router *router;
    const PullOps *ops;
    void *data;
    Child *child; /* until it has exited */
    pid_t pid;
    Sealer *sealer;
    GPtrArray *models;
    Error error;
};

typedef struct Parameters {
    const char *source, *name, *quantize;
    json_t *files, *hub;
    bool in_place;
} Parameters;

static const Field parameter_fields[] = {
    {"source", FIELD_STRING, offsetof(Parameters, source), .max = PATH_MAX, .required = true},
    {"name", FIELD_STRING, offsetof(Parameters, name)},
    {"quantize", FIELD_STRING, offsetof(Parameters, quantize), .max = 32},
    {"files", FIELD_STRINGS, offsetof(Parameters, files), .max = FRAME_MAX_FDS},
    {"in_place", FIELD_BOOL, offsetof(Parameters, in_place)},
    {"hub", FIELD_OBJECT, offsetof(Parameters, hub)},
    {0},
};

typedef struct Hub {
    const char *endpoint, *token, *proxy, *no_proxy;
} Hub;

static const Field hub_fields[] = {
    {"endpoint", FIELD_STRING, offsetof(Hub, endpoint), .max = 4096},
    {"token", FIELD_STRING, offsetof(Hub, token), .max = 4096},
    {"proxy", FIELD_STRING, offsetof(Hub, proxy), .max = 4096},
    {"no_proxy", FIELD_STRING, offsetof(Hub, no_proxy), .max = 65536},
    {0},
};

static const char *first_in_env(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);

        if (value && value[0])
            return value;
    }
    return NULL;
}

/* The caller's settings come first, then the configuration's, then our environment's. */
static int merge_hub(const HubSettings *settings, const json_t *given, json_t **ret, Error *error)
{
    const char *endpoint = settings->endpoint ?: first_in_env((const char *[]){"HF_ENDPOINT", NULL});
    Hub hub = {0};

    if (given && fields_read_strict(hub_fields, given, &hub, error) < 0)
        return -EINVAL;

    /* The service's token goes only to the service's own endpoint. */
    if (!hub.token && (!hub.endpoint || g_strcmp0(hub.endpoint, endpoint) == 0))
        hub.token = settings->token ?: first_in_env((const char *[]){"HF_TOKEN", NULL});
    hub.endpoint = hub.endpoint ?: endpoint;

    bool plain = hub.endpoint && g_str_has_prefix(hub.endpoint, "http:");
    hub.proxy = hub.proxy ?: settings->proxy;
    hub.proxy =
        hub.proxy
            ?: first_in_env((const char *[]){plain ? "http_proxy" : "https_proxy", plain ? "HTTP_PROXY" : "HTTPS_PROXY",
                                             "all_proxy", "ALL_PROXY", NULL});
    hub.no_proxy = hub.no_proxy ?: settings->no_proxy;
    hub.no_proxy = hub.no_proxy ?: first_in_env((const char *[]){"no_proxy", "NO_PROXY", NULL});
    *ret = fields_write(hub_fields, &hub);
    if (settings->stall_timeout_sec > 0)
        json_object_set_new(*ret, "stall_timeout", json_integer(settings->stall_timeout_sec));
    return 0;
}

static void report(void *data)
{
    g_autofree Pull *pull = data;
    const Error *error = pull->error.code < 0 ? &pull->error : NULL;

    pull->ops->done(error ? NULL : pull->models, error, pull->data);
    g_ptr_array_unref(pull->models);
}

static void finish(const Error *error, void *data)
{
    Pull *pull = data;

    pull->sealer = NULL;
    if (error)
        pull->error = *error;
    for (size_t i = 0; error && i < pull->models->len; i++)
        catalog_discard(pull->router->catalog, pull->models->pdata[i]);
    /* Behind the removals, so that a failed pull has left nothing when the caller hears of it. */
    loop_offload(LANE_DISK, NULL, report, pull);
}

static void take_models(Pull *pull, const json_t *records)
{
    json_t *record;
    size_t i;

    json_array_foreach(records, i, record) {
        Model *model;

        json_object_set_new(record, "modified", json_integer(now_sec()));
        if (model_new(record, &model, &pull->error) < 0)
            continue;
        g_ptr_array_add(pull->models, model);
        model_check_name(model->name, &pull->error);
    }
}

static void on_message(json_t *message, void *data)
{
    Pull *pull = data;

    if (json_get(message, "progress")) {
        progress_pass_on(pull->child, json_get(message, "progress"), pull->ops->progress, pull->data);
        return;
    }
    if (json_get(message, "models"))
        take_models(pull, json_get(message, "models"));
    else
        error_from_json(message, &pull->error);
    child_stop(pull->child);
}

static void on_seal_progress(json_t *progress, void *data)
{
    Pull *pull = data;

    pull->ops->progress(progress, pull->data);
}

static void on_sealed(Model *model, const Error *error, void *data)
{
    Pull *pull = data;

    if (error) {
        pull->error = *error;
        error_prefix(&pull->error, "a pull that replaces a sealed model must seal the new one");
    } else {
        model_unref(pull->models->pdata[0]);
        pull->models->pdata[0] = model_ref(model);
    }
    finish(error ? &pull->error : NULL, pull);
}

/* A sealed model's successor is sealed too. Only a pull in place can bring several, and those cannot be. */
static void add_models(Pull *pull)
{
    static const SealerOps ops = {on_seal_progress, on_sealed};
    Model *model = pull->models->pdata[0];
    g_autoptr(Model) old = catalog_find_replaced(pull->router->catalog, model->name);
    Error error;

    if (!model->directory || !old || !old->seal)
        catalog_add(pull->router->catalog, pull->models, finish, pull);
    else if (sealer_start(pull->router, model, SEAL_ENCRYPT, old->seal, &ops, pull, &pull->sealer, &error) < 0)
        on_sealed(NULL, &error, pull);
}

static void on_exited(const char *how, void *data)
{
    Pull *pull = data;

    pull->child = NULL;
    if (pull->error.code == 0 && pull->models->len == 0)
        error_set(&pull->error, -EIO, "the program that pulls models %s", how);
    if (pull->models->len == 0)
        catalog_discard_drafts(pull->router->catalog, pull->pid);

    if (pull->error.code < 0)
        finish(&pull->error, pull);
    else
        add_models(pull);
}

int pull_start(Router *router, json_t *parameters, const int *fds, size_t n_fds, uid_t admin, const PullOps *ops,
               void *data, Pull **ret, Error *error)
{
    static const ChildOps child_ops = {on_message, on_exited};
    g_autoptr(json_t) hub = NULL;
    g_autofree Pull *pull = g_new0(Pull, 1);
    Parameters given = {0};

    if (fields_read_strict(parameter_fields, parameters, &given, error) < 0 ||
        (given.name && model_check_name(given.name, error) < 0) ||
        merge_hub(&router->config->hub, given.hub, &hub, error) < 0)
        return -EINVAL;
    if (json_array_size(given.files) != n_fds)
        return error_set_field(error, -EINVAL, "files", "has %zu names, but %zu descriptors came with the call",
                               json_array_size(given.files), n_fds);

    int r = child_spawn(PROGRAM_HUB, "pull", &child_ops, pull, &pull->child, error);
    if (r < 0)
        return r;

    given.hub = hub;
    json_t *job = fields_write(parameter_fields, &given);
    json_object_set_new(job, "owners", json_pack("[iII]", 0, (json_int_t)geteuid(), (json_int_t)admin));
    json_object_set_new(job, "staging_dir", json_string_lossy(router->catalog->staging_dir, -1));
    json_object_set_new(job, "models_dir", json_string_lossy(router->catalog->models_dir, -1));
    child_send(pull->child, job, fds, n_fds);

    *pull = (Pull){router,
                   ops,
                   data,
                   pull->child,
                   child_pid(pull->child),
                   .models = g_ptr_array_new_with_free_func((GDestroyNotify)model_unref)};
    *ret = g_steal_pointer(&pull);
    return 0;
}

void pull_cancel(Pull *pull)
{
    if (pull->sealer)
        sealer_cancel(pull->sealer);
    /* Once the work is done, its result is kept. */
    if (!pull->child || pull->models->len > 0)
        return;
    error_set(&pull->error, -ECANCELED, "the pull was cancelled");
    child_stop(pull->child);
}
