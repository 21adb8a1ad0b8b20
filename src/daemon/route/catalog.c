#include "daemon/route/catalog.h"

#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "daemon/core/loop.h"

/* Records of {"name", "model"}. */
#define ALIASES "alias"
/* Records of settings, named by a model's digest and the machine. */
#define TUNINGS "tuning"

#define SEALED_SUFFIX ".sealed"
#define MAX_REMOVAL_TRIES 100

/* What a name is stored under. Ollama's clients add ":latest", and name the Hub as a host. */
static char *make_key(const char *name)
{
    static const char *const hosts[] = {"hf.co/", "huggingface.co/"};
    char *key = g_ascii_strdown(name, -1);

    for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++)
        if (g_str_has_prefix(key, hosts[i]))
            memmove(key, key + strlen(hosts[i]), strlen(key) - strlen(hosts[i]) + 1);
    if (g_str_has_suffix(key, ":latest"))
        *strrchr(key, ':') = '\0';
    return key;
}

static void remove_folder(void *data)
{
    g_autofree char *path = data;
    int r = -ENOTEMPTY;

    /* An engine that is ending writes to its cache for as long as the folder is there. */
    for (int i = 0; r == -ENOTEMPTY && i < MAX_REMOVAL_TRIES; i++)
        r = remove_tree(path);
    if (r < 0)
        log_warning("cannot remove %s: %s", path, g_strerror(-r));
}

static void remove_later(Catalog *catalog, const char *directory)
{
    if (directory)
        loop_offload(LANE_DISK, remove_folder, NULL, g_build_filename(catalog->models_dir, directory, NULL));
}

char *catalog_get_cache_dir(const Catalog *catalog, const char *name)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);

    return g_build_filename(catalog->cache_dir, digest, NULL);
}

char *catalog_name_twin(const char *name)
{
    return g_str_has_suffix(name, SEALED_SUFFIX) ? g_strndup(name, strlen(name) - strlen(SEALED_SUFFIX))
                                                 : g_strconcat(name, SEALED_SUFFIX, NULL);
}

/* Whether sealing or unsealing was interrupted, before or after it switched over. If the folder that the record names
 * is missing, an older database was restored, and this one is all that is left. */
static bool is_spare_twin(const Catalog *catalog, GHashTable *used, const char *name)
{
    g_autofree char *twin = catalog_name_twin(name), *path = g_build_filename(catalog->models_dir, twin, NULL);

    return !g_hash_table_contains(used, name) && g_hash_table_contains(used, twin) &&
           g_file_test(path, G_FILE_TEST_IS_DIR);
}

static void on_model_changed(const json_t *old_record, const json_t *new_record, void *data)
{
    if (!json_equal(json_get(old_record, "directory"), json_get(new_record, "directory")))
        remove_later(data, json_get_string(old_record, "directory"));
    if (old_record)
        loop_offload(LANE_DISK, remove_folder, NULL, catalog_get_cache_dir(data, json_get_string(old_record, "name")));
}

static int check_and_sweep(Catalog *catalog, Error *error)
{
    g_autoptr(GHashTable) used = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GDir) dir = g_dir_open(catalog->models_dir, 0, NULL);
    const char *name;
    json_t *record;

    json_object_foreach(store_get_all(catalog->store, CATALOG_MODELS), name, record) {
        g_autoptr(Model) model = NULL;

        if (model_new(record, &model, error) < 0)
            return error->code;
        if (model->directory)
            g_hash_table_add(used, (char *)model->directory);
        if (model->seal)
            loop_offload(LANE_DISK, remove_folder, NULL, catalog_get_cache_dir(catalog, model->name));
    }

    /* A finished folder without a record may be all that is left after a database was lost or restored. */
    while (dir && (name = g_dir_read_name(dir)))
        if (g_str_has_suffix(name, ".partial") || is_spare_twin(catalog, used, name))
            remove_later(catalog, name);
        else if (!g_hash_table_contains(used, name))
            log_warning("%s/%s belongs to no model; pull it to use it, or remove it", catalog->models_dir, name);
    return 0;
}

static int check_aliases(Catalog *catalog, Error *error)
{
    const char *key;
    json_t *record;

    json_object_foreach(store_get_all(catalog->store, ALIASES), key, record)
        if (!json_get_string(record, "name") || !json_get_string(record, "model"))
            return error_set(error, -EINVAL, "the record of the alias '%s' is damaged", key);
    return 0;
}

static char *describe_machine(void)
{
    g_autofree char *text = NULL;
    const char *name = g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL) ? strstr(text, "model name") : NULL;

    name = name ? name + strcspn(name, ":") : "";
    return g_strdup_printf("%u%.*s", g_get_num_processors(), (int)strcspn(name, "\n"), name);
}

int catalog_open(Store *store, const char *state_dir, Catalog **ret, Error *error)
{
    Catalog *catalog = g_new(Catalog, 1);
    int r;

    *catalog =
        (Catalog){store, g_build_filename(state_dir, "models", NULL), g_build_filename(state_dir, "staging", NULL),
                  g_build_filename(state_dir, "cache", NULL), describe_machine()};
    if (g_mkdir_with_parents(catalog->models_dir, 0700) < 0 || g_mkdir_with_parents(catalog->staging_dir, 0700) < 0)
        r = error_set_errno(error, -errno, "cannot make folders in %s", state_dir);
    else
        r = check_aliases(catalog, error) ?: check_and_sweep(catalog, error);
    if (r < 0) {
        catalog_free(catalog);
        return r;
    }

    store_watch(store, CATALOG_MODELS, on_model_changed, catalog);
    *ret = catalog;
    return 0;
}

void catalog_free(Catalog *catalog)
{
    if (!catalog)
        return;
    g_free(catalog->models_dir);
    g_free(catalog->staging_dir);
    g_free(catalog->cache_dir);
    g_free(catalog->machine);
    g_free(catalog);
}

/* Every record was checked when it was loaded or added. */
static Model *view(json_t *record)
{
    Model *model = NULL;
    Error error;

    if (record && model_new(record, &model, &error) < 0)
        g_assert_not_reached();
    return model;
}

GPtrArray *catalog_list(Catalog *catalog)
{
    GPtrArray *models = g_ptr_array_new_with_free_func((GDestroyNotify)model_unref);
    const char *key;
    json_t *record;

    json_object_foreach(store_get_all(catalog->store, CATALOG_MODELS), key, record)
        g_ptr_array_add(models, view(record));
    return models;
}

/* "NAME:Q8_0" finds NAME if that is its quantization, and NAME finds "NAME:TAG" if there is just one such. */
static json_t *find_by_tag(Catalog *catalog, const char *wanted)
{
    json_t *record, *found = NULL;
    const char *key;
    int n_found = 0;

    json_object_foreach(store_get_all(catalog->store, CATALOG_MODELS), key, record) {
        const char *quantization = json_get_string(json_get(record, "info"), "quantization") ?: "";
        bool untagged = g_str_has_prefix(key, wanted) && key[strlen(wanted)] == ':';
        bool tagged = g_str_has_prefix(wanted, key) && wanted[strlen(key)] == ':' &&
                      g_ascii_strcasecmp(wanted + strlen(key) + 1, quantization) == 0;

        if (tagged || untagged) {
            found = record;
            n_found++;
        }
    }
    return n_found == 1 ? found : NULL;
}

Model *catalog_find(Catalog *catalog, const char *name)
{
    g_autofree char *key = make_key(name);

    return view(store_get(catalog->store, CATALOG_MODELS, key) ?: find_by_tag(catalog, key));
}

Model *catalog_find_replaced(Catalog *catalog, const char *name)
{
    g_autofree char *key = make_key(name);

    return view(store_get(catalog->store, CATALOG_MODELS, key));
}

const char *catalog_follow_alias(Catalog *catalog, const char *alias)
{
    g_autofree char *key = make_key(alias);

    return json_get_string(store_get(catalog->store, ALIASES, key), "model");
}

json_t *catalog_get_aliases(Catalog *catalog, const Model *model)
{
    json_t *names = json_array(), *record;
    const char *key;

    json_object_foreach(store_get_all(catalog->store, ALIASES), key, record)
        if (g_ascii_strcasecmp(json_get_string(record, "model") ?: "", model->name) == 0)
            json_array_append(names, json_get(record, "name"));
    return names;
}

json_t *catalog_list_aliases(Catalog *catalog)
{
    json_t *aliases = json_object(), *record;
    const char *key;

    json_object_foreach(store_get_all(catalog->store, ALIASES), key, record)
        json_object_set(aliases, json_get_string(record, "name"), json_get(record, "model"));
    return aliases;
}

json_t *catalog_get_paths(const Catalog *catalog, const Model *model)
{
    json_t *paths = json_array(), *file;
    size_t i;

    json_array_foreach(model->files, i, file) {
        g_autofree char *path =
            model->directory ? g_build_filename(catalog->models_dir, model->directory, json_string_value(file), NULL)
                             : g_strdup(json_string_value(file));

        json_array_append_new(paths, json_string_lossy(path, -1));
    }
    return paths;
}

static void change_name(Change *change, const char *kind, const char *name, json_t *record)
{
    g_autofree char *key = make_key(name);

    change_set(change, kind, key, record);
}

void catalog_add(Catalog *catalog, GPtrArray *models, DoneFunc done, void *data)
{
    Change *change = change_new(catalog->store);

    for (size_t i = 0; i < models->len; i++) {
        const Model *model = models->pdata[i];

        change_name(change, ALIASES, model->name, NULL);
        change_name(change, CATALOG_MODELS, model->name, json_incref(model->record));
    }
    change_commit(change, done, data);
}

void catalog_update(Catalog *catalog, const Model *model, DoneFunc done, void *data)
{
    g_autofree char *key = make_key(model->name);
    Change *change = change_new(catalog->store);

    change_update(change, CATALOG_MODELS, key, json_incref(model->record));
    change_commit(change, done, data);
}

int catalog_set_alias(Catalog *catalog, const char *alias, const char *target, DoneFunc done, void *data, Error *error)
{
    g_autofree char *key = make_key(alias);

    if (model_check_name(alias, error) < 0)
        return -EINVAL;
    if (store_get(catalog->store, CATALOG_MODELS, key))
        return error_set(error, -EEXIST, "'%s' is a model's own name; choose another alias", alias);

    Change *change = change_new(catalog->store);
    change_set(change, ALIASES, key, json_pack("{ss ss}", "name", alias, "model", target));
    change_commit(change, done, data);
    return 0;
}

int catalog_remove(Catalog *catalog, const char *name, DoneFunc done, void *data, Error *error)
{
    bool is_alias = catalog_follow_alias(catalog, name);
    g_autoptr(Model) model = is_alias ? NULL : catalog_find(catalog, name);

    if (!is_alias && !model)
        return catalog_fail_not_found(name, error);

    Change *change = change_new(catalog->store);
    g_autoptr(json_t) aliases = model ? catalog_get_aliases(catalog, model) : json_pack("[s]", name);

    for (size_t i = 0; i < json_array_size(aliases); i++)
        change_name(change, ALIASES, json_string_value(json_array_get(aliases, i)), NULL);
    if (model)
        change_name(change, CATALOG_MODELS, model->name, NULL);
    change_commit(change, done, data);
    return 0;
}

void catalog_remove_alias(Change *change, const char *alias)
{
    change_name(change, ALIASES, alias, NULL);
}

json_t *catalog_get_tuning(const Catalog *catalog, const Model *model)
{
    g_autofree char *key = g_strjoin(" ", model->digest, catalog->machine, NULL);

    return store_get(catalog->store, TUNINGS, key);
}

void catalog_set_tuning(Catalog *catalog, const Model *model, json_t *settings, DoneFunc done, void *data)
{
    g_autofree char *key = g_strjoin(" ", model->digest, catalog->machine, NULL);
    Change *change = change_new(catalog->store);

    change_set(change, TUNINGS, key, settings);
    change_commit(change, done, data);
}

void catalog_discard(Catalog *catalog, const Model *model)
{
    remove_later(catalog, model->directory);
}

/* `data` is a folder's path, and after it the end of the names to remove. */
static void remove_drafts(void *data)
{
    g_autofree char *path = data, *folder = g_path_get_dirname(path), *suffix = g_path_get_basename(path);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);

    for (const char *name; dir && (name = g_dir_read_name(dir));)
        if (g_str_has_suffix(name, suffix))
            remove_folder(g_build_filename(folder, name, NULL));
}

void catalog_discard_drafts(Catalog *catalog, pid_t helper)
{
    loop_offload(LANE_DISK, remove_drafts, NULL, g_strdup_printf("%s/.%d.partial", catalog->models_dir, helper));
}

int catalog_fail_not_found(const char *name, Error *error)
{
    return error_set(error, -ENOENT, "model '%s' not found; see 'llmctl list', or fetch it with 'llmctl pull'", name);
}
