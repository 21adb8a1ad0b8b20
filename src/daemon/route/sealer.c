#include "daemon/route/sealer.h"

#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "daemon/route/progress.h"

struct Sealer {
    Router *router;
    Model *old, *new;
    SealAction action;
    json_t *seal; /* for the child */
    const SealerOps *ops;
    void *data;
    bool was_listed, has_folder, is_whole, cancelled;
    Child *child;
    Error error; /* the disk thread's, while that works for us */
};

/* Two of them at one model would remove each other's folders. */
static GSList *sealers;

static void finish(void *data)
{
    Sealer *sealer = data;
    const Error *error = sealer->error.code < 0 ? &sealer->error : NULL;

    sealers = g_slist_remove(sealers, sealer);
    sealer->ops->done(error ? NULL : sealer->new, error, sealer->data);
    model_unref(sealer->old);
    model_unref(sealer->new);
    json_decref(sealer->seal);
    g_free(sealer);
}

static void give_up(Sealer *sealer)
{
    if (sealer->has_folder)
        catalog_discard(sealer->router->catalog, sealer->new);
    loop_offload(LANE_DISK, NULL, finish, sealer);
}

/* The catalog has tried this already, but tells nobody if it failed, and an engine may have made its cache anew. */
static void remove_old_files(void *data)
{
    Sealer *sealer = data;
    const Catalog *catalog = sealer->router->catalog;
    g_autofree char *folder = g_build_filename(catalog->models_dir, sealer->old->directory, NULL);
    g_autofree char *cache = catalog_get_cache_dir(catalog, sealer->old->name);

    int r = remove_tree(folder) ?: remove_tree(cache) ?: folder_sync(catalog->models_dir);
    if (r < 0)
        error_set(&sealer->error, -EIO, "'%s' is sealed, but its plain files in %s and %s cannot be removed: %s",
                  sealer->old->name, folder, cache, g_strerror(-r));
}

static void on_unloaded(const Error *error, void *data)
{
    Sealer *sealer = data;

    loop_offload(LANE_DISK, sealer->action == SEAL_ENCRYPT ? remove_old_files : NULL, finish, sealer);
}

static void on_stored(const Error *error, void *data)
{
    Sealer *sealer = data;

    if (error) {
        sealer->error = *error;
        give_up(sealer);
    } else if (engine_pool_find_running(sealer->router->engines, sealer->old)) {
        /* It holds the old files open. */
        engine_pool_unload(sealer->router->engines, sealer->old, on_unloaded, sealer);
    } else {
        on_unloaded(NULL, sealer);
    }
}

static bool is_listed(Catalog *catalog, const Model *model)
{
    g_autoptr(Model) current = catalog_find(catalog, model->name);

    return current && current->record == model->record;
}

static void on_exited(const char *how, void *data)
{
    Sealer *sealer = data;
    Catalog *catalog = sealer->router->catalog;

    sealer->child = NULL;
    if (sealer->was_listed && !is_listed(catalog, sealer->old))
        error_set(&sealer->error, -EIO, "'%s' was removed or replaced meanwhile", sealer->old->name);
    else if (sealer->cancelled)
        error_set(&sealer->error, -ECANCELED, "it was cancelled");
    else if (sealer->error.code == 0 && !sealer->is_whole)
        error_set(&sealer->error, -EIO, "the program that seals models %s", how);

    if (sealer->error.code < 0) {
        give_up(sealer);
    } else if (sealer->was_listed) {
        catalog_update(catalog, sealer->new, on_stored, sealer);
    } else {
        g_autoptr(GPtrArray) models = g_ptr_array_new();

        g_ptr_array_add(models, sealer->new);
        catalog_add(catalog, models, on_stored, sealer);
    }
}

static void on_message(json_t *message, void *data)
{
    Sealer *sealer = data;

    if (json_get(message, "progress")) {
        progress_pass_on(sealer->child, json_get(message, "progress"), sealer->ops->progress, sealer->data);
        return;
    }
    sealer->is_whole = json_is_true(json_get(message, "done"));
    if (!sealer->is_whole)
        error_from_json(message, &sealer->error);
    child_stop(sealer->child);
}

static void start_child(void *data)
{
    static const ChildOps ops = {on_message, on_exited};
    Sealer *sealer = data;
    const Catalog *catalog = sealer->router->catalog;

    if (sealer->cancelled)
        error_set(&sealer->error, -ECANCELED, "it was cancelled");
    if (sealer->error.code < 0 || child_spawn(PROGRAM_HUB, "seal", &ops, sealer, &sealer->child, &sealer->error) < 0) {
        give_up(sealer);
        return;
    }
    child_send(sealer->child,
               json_pack("{sO so so* sb sI}", "seal", sealer->seal, "inputs", catalog_get_paths(catalog, sealer->old),
                         "outputs", sealer->has_folder ? catalog_get_paths(catalog, sealer->new) : NULL, "encrypt",
                         sealer->action == SEAL_ENCRYPT, "size", sealer->old->size),
               NULL, 0);
}

static void make_folder(void *data)
{
    Sealer *sealer = data;
    const Catalog *catalog = sealer->router->catalog;
    g_autofree char *path = g_build_filename(catalog->models_dir, sealer->new->directory, NULL);

    sealer->has_folder = mkdir(path, 0700) == 0;

    int r = sealer->has_folder ? folder_sync(catalog->models_dir) : -errno;
    if (r < 0)
        error_set(&sealer->error, r == -ENOSPC ? r : -EIO, "cannot make %s: %s", path, g_strerror(-r));
}

static json_t *make_record(const Model *model, SealAction action, json_t *seal)
{
    json_t *record = json_copy(model->record);

    if (action == SEAL_DECRYPT)
        json_object_del(record, "seal");
    else
        json_object_set(record, "seal", seal);
    if (action == SEAL_RELOCATE)
        return record;

    g_autofree char *directory = catalog_name_twin(model->directory);
    json_t *files = json_array();

    for (size_t i = 0; i < json_array_size(model->files); i++) {
        g_autofree char *name = catalog_name_twin(json_string_value(json_array_get(model->files, i)));

        json_array_append_new(files, json_string(name));
    }
    json_object_set_new(record, "directory", json_string(directory));
    json_object_set_new(record, "files", files);
    return record;
}

int sealer_start(Router *router, Model *model, SealAction action, json_t *seal, const SealerOps *ops, void *data,
                 Sealer **ret, Error *error)
{
    g_autoptr(json_t) record = make_record(model, action, seal);
    Model *new;

    for (GSList *item = sealers; item; item = item->next)
        if (g_ascii_strcasecmp(((Sealer *)item->data)->old->name, model->name) == 0)
            return error_set(error, -EBUSY, "'%s' is being sealed or unsealed just now; try again later", model->name);
    if (model_new(record, &new, error) < 0)
        return error->code;

    Sealer *sealer = g_new(Sealer, 1);
    *sealer = (Sealer){router,
                       model_ref(model),
                       new,
                       action,
                       model_describe_seal(model, seal),
                       ops,
                       data,
                       .was_listed = is_listed(router->catalog, model)};
    sealers = g_slist_prepend(sealers, sealer);
    loop_offload(LANE_DISK, action == SEAL_RELOCATE ? NULL : make_folder, start_child, sealer);
    *ret = sealer;
    return 0;
}

void sealer_cancel(Sealer *sealer)
{
    /* Once the copy is whole, it is kept. */
    sealer->cancelled = !sealer->is_whole;
    if (sealer->cancelled && sealer->child)
        child_stop(sealer->child);
}
