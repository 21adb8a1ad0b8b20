#include "daemon/route/model.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_MAX_CONTEXT 32768
#define MIN_CONTEXT 512
/* Lets a model with a short context still serve many callers at once. */
#define DEFAULT_MIN_POOL 8192
#define DEFAULT_MIN_CACHE_BYTES (512 << 20)
/* Compute buffers, logits, the vocabulary and the program itself. */
#define ENGINE_OVERHEAD_BYTES (128 << 20)

#define AT(member) offsetof(Model, member)

static const Field record_fields[] = {
    {"name", FIELD_STRING, AT(name), .required = true},
    {"source", FIELD_STRING, AT(source)},
    {"digest", FIELD_STRING, AT(digest), .required = true},
    {"directory", FIELD_STRING, AT(directory)},
    {"files", FIELD_STRINGS, AT(files), .required = true},
    {"size", FIELD_INT, AT(size), 0, 0x1p50, .required = true},
    {"modified", FIELD_INT, AT(modified)},
    {"seal", FIELD_OBJECT, AT(seal)},
    {0},
};

static const Field info_fields[] = {
    {"architecture", FIELD_STRING, AT(architecture), .required = true},
    {"quantization", FIELD_STRING, AT(quantization)},
    {"template", FIELD_STRING, AT(template)},
    {"parameters", FIELD_INT, AT(parameters), 0, 0x1p50},
    {"context", FIELD_INT, AT(trained_context), 0, UINT32_MAX},
    {"embedding_length", FIELD_INT, AT(embedding_length), 0, INT32_MAX},
    {"kv_bytes_per_token", FIELD_INT, AT(kv_bytes_per_token), 0, INT32_MAX},
    {"capabilities", FIELD_STRINGS, AT(capabilities), .required = true},
    {"metadata", FIELD_OBJECT, AT(metadata)},
    {0},
};

int model_new(json_t *record, Model **ret, Error *error)
{
    Model model = {0};

    if (fields_read(record_fields, record, &model, error) < 0 ||
        fields_read(info_fields, json_get(record, "info"), &model, error) < 0)
        return error_prefix(error, "a model's record is damaged");
    /* This folder is removed with the model. */
    if (model.directory && (model.directory[0] == '\0' || model.directory[0] == '.' || strchr(model.directory, '/')))
        return error_set(error, -EINVAL, "the record of '%s' names a folder outside the store", model.name);

    model.record = json_incref(record);
    *ret = g_rc_box_dup(sizeof model, &model);
    return 0;
}

/* Servers do not say what their models can do. These capabilities are a guess for lists, and refuse nothing. */
Model *model_new_remote(const char *provider, const char *remote_name, int64_t context, bool leaves_machine)
{
    json_t *record = json_pack("{ss++ ss s[ss]}", "name", provider, "/", remote_name, "provider", provider,
                               "capabilities", "completion", "tools");
    Model model = {.record = record,
                   .name = json_get_string(record, "name"),
                   .trained_context = context,
                   .capabilities = json_get(record, "capabilities"),
                   .provider = json_get_string(record, "provider"),
                   .leaves_machine = leaves_machine};

    model.remote_name = model.name + strlen(provider) + 1;
    return g_rc_box_dup(sizeof model, &model);
}

Model *model_new_route(const char *name, json_t *capabilities)
{
    json_t *record = json_pack("{ss so}", "name", name, "capabilities", capabilities);
    Model model = {
        .record = record, .name = json_get_string(record, "name"), .capabilities = capabilities, .is_route = true};

    return g_rc_box_dup(sizeof model, &model);
}

Model *model_copy(const Model *model, const char *route)
{
    Model copy = *model;

    json_incref(copy.record);
    copy.route = g_strdup(route);
    return g_rc_box_dup(sizeof copy, &copy);
}

Model *model_ref(Model *model)
{
    return g_rc_box_acquire(model);
}

static void model_clear(void *data)
{
    json_decref(((Model *)data)->record);
    g_free(((Model *)data)->route);
}

void model_unref(Model *model)
{
    if (model)
        g_rc_box_release_full(model, model_clear);
}

bool model_answers_to(const Model *model, const char *pattern)
{
    return name_matches(pattern, model->name) || (model->route && g_ascii_strcasecmp(pattern, model->route) == 0);
}

bool model_can(const Model *model, const char *capability)
{
    for (size_t i = 0; i < json_array_size(model->capabilities); i++)
        if (strcmp(json_string_value(json_array_get(model->capabilities, i)), capability) == 0)
            return true;
    return false;
}

int model_check_task(const Model *model, TaskKind task, Error *error)
{
    static const struct {
        const char *capability, *verb;
    } needs[] = {
        [TASK_GENERATE] = {"completion", "write text"},
        [TASK_EMBED] = {"embedding", "make embeddings"},
        [TASK_RERANK] = {"rerank", "rerank"},
        [TASK_LOAD] = {0},
    };

    if (model->provider || !needs[task].capability || model_can(model, needs[task].capability))
        return 0;
    return error_set_field(error, -EOPNOTSUPP, "model",
                           "is '%s', which cannot %s; 'llmctl show' says what a model can do", model->name,
                           needs[task].verb);
}

int model_check_local(const Model *model, const char *verb, Error *error)
{
    if (model->is_route)
        return error_set(error, -EOPNOTSUPP,
                         "cannot %s '%s': it is a route of llmd.conf, not a model; 'llmctl route' shows its backends",
                         verb, model->name);
    if (!model->provider)
        return 0;
    return error_set(error, -EOPNOTSUPP, "cannot %s '%s': it runs on the provider '%s', not here%s", verb, model->name,
                     model->provider, g_str_equal(verb, "remove") ? "; 'llmctl provider rm' removes a provider" : "");
}

int model_check_name(const char *name, Error *error)
{
    bool valid = name[0] != '\0' && name[0] != '-' && strlen(name) <= MODEL_NAME_MAX && !strpbrk(name, "*?");

    for (const char *c = name; valid && *c; c = g_utf8_next_char(c))
        valid = !g_unichar_iscntrl(g_utf8_get_char(c));
    if (valid)
        return 0;
    return error_set(
        error, -EINVAL,
        "'%.80s' cannot be a model's name: it needs 1 to %d bytes, no '-' at the start, and no '*', '?' or "
        "control characters",
        name, MODEL_NAME_MAX);
}

static void change_labels(json_t *labels, const json_t *changes)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        g_autofree char *label = g_ascii_strdown(json_string_value(json_array_get(changes, i)), -1);

        for (size_t at = json_array_size(labels); at-- > 0;)
            if (g_str_equal(json_string_value(json_array_get(labels, at)), label + (label[0] == '!')))
                json_array_remove(labels, at);
        if (label[0] != '!')
            json_array_append_new(labels, json_string(label));
    }
}

json_t *model_get_labels(const Model *model, const Config *config)
{
    json_t *labels = json_array(), *entry;
    size_t i;

    if (model->is_route)
        return labels;
    json_array_foreach(config->settings.sections, i, entry)
        if (!model->provider && g_str_equal(json_get_string(entry, "section"), "models"))
            change_labels(labels, json_get(json_get(entry, "values"), "labels"));
    json_array_foreach(config->settings.sections, i, entry)
        if (g_str_equal(json_get_string(entry, "section"), "model") &&
            name_matches(json_get_string(entry, "name"), model->name))
            change_labels(labels, json_get(json_get(entry, "values"), "labels"));
    return labels;
}

json_t *model_describe_seal(const Model *model, json_t *seal)
{
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    json_t *described = json_copy(seal);

    json_object_set_new(described, "digest", json_string(model->digest));
    if (folder)
        json_object_set_new(described, "credentials_dir", json_string_lossy(folder, -1));
    return described;
}

/* ggml copies the smaller types into a layout that suits the processor. The kernel can then drop the pages of a plain
 * file, but not those of a decrypted one. */
static int64_t weight_bytes(const Model *model)
{
    static const char *const used_as_they_are[] = {"F32", "F16", "BF16", "Q8_0", NULL};

    return model->seal && !g_strv_contains(used_as_they_are, model->quantization ?: "") ? 2 * model->size : model->size;
}

static int64_t kv_bytes_per_token(const Model *model, KvType type)
{
    /* Bytes for a block of 32 values. */
    static const int64_t block_bytes[] = {[KV_F16] = 64, [KV_Q8_0] = 34, [KV_Q4_0] = 18};

    return MAX(model->kv_bytes_per_token * block_bytes[type] / block_bytes[KV_F16], 1);
}

void model_plan(const Model *model, const Config *config, ModelPlan *ret)
{
    json_t *json = config_get_model_settings(config, model->name);
    ModelSettings settings;

    int r = model_settings_read(json, &settings, NULL);
    g_assert(r == 0);

    /* By default the KV cache takes at most half of what the weights leave, so that another model can fit too. */
    int64_t token_bytes = kv_bytes_per_token(model, settings.kv_type);
    int64_t spare_bytes = MAX(config->daemon.memory_bytes - weight_bytes(model) - ENGINE_OVERHEAD_BYTES, 0);
    int64_t affordable = spare_bytes / 2 / token_bytes;
    int64_t trained = model->trained_context ?: DEFAULT_MAX_CONTEXT;
    bool generates = model_can(model, "completion");

    affordable = MAX(affordable / MIN_CONTEXT * MIN_CONTEXT, MIN_CONTEXT);
    if (settings.context == 0)
        settings.context = MIN(MIN(trained, DEFAULT_MAX_CONTEXT), settings.pool ?: affordable);
    /* An encoder has learnt its positions, and has no others. */
    if (!generates)
        settings.context = MIN(settings.context, trained);
    settings.pool = MAX(settings.context, settings.pool ?: generates ? MIN(DEFAULT_MIN_POOL, affordable) : 0);
    if (settings.cache_bytes == INT_UNSET)
        settings.cache_bytes =
            generates ? MIN(MAX(2 * settings.pool * token_bytes, DEFAULT_MIN_CACHE_BYTES), spare_bytes / 4) : 0;

    json_object_set_new(json, "cache", json_integer(settings.cache_bytes));
    json_object_set_new(json, "context", json_integer(settings.context));
    json_object_set_new(json, "pool", json_integer(settings.pool));
    *ret =
        (ModelPlan){json, settings,
                    weight_bytes(model) + settings.pool * token_bytes + settings.cache_bytes + ENGINE_OVERHEAD_BYTES};
}

void model_plan_clear(ModelPlan *plan)
{
    g_clear_pointer(&plan->json, json_decref);
}
