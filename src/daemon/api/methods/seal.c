/* The methods that encrypt a stored model, and decrypt it again. */
#include <string.h>

#include "daemon/api/call.h"
#include "daemon/route/sealer.h"

typedef struct Parameters {
    const char *model, *key_file, *credential;
} Parameters;

static const Field fields[] = {
    {"model", FIELD_STRING, offsetof(Parameters, model), .max = MODEL_NAME_MAX, .required = true},
    {"key_file", FIELD_STRING, offsetof(Parameters, key_file), .max = PATH_MAX},
    {"credential", FIELD_STRING, offsetof(Parameters, credential), .max = NAME_MAX},
    {0},
};

static void on_done(Model *model, const Error *error, void *data)
{
    Call *call = data;

    if (error)
        call_fail(call, error);
    else
        call_reply(call, json_pack("{so}", "model", router_describe(call->service->router, model)));
}

static void abandon(Call *call)
{
    sealer_cancel(call->state);
}

static int check_key_source(const Parameters *given, Error *error)
{
    if (given->key_file && given->credential)
        return error_set(error, -EINVAL, "give a key file or a credential, but not both");
    if (given->key_file && !g_path_is_absolute(given->key_file))
        return error_set_field(error, -EINVAL, "key_file", "must be an absolute path");
    if (given->credential && (!g_ascii_isalnum(given->credential[0]) || strchr(given->credential, '/')))
        return error_set_field(error, -EINVAL, "credential",
                               "must be a name that starts with an ASCII letter or digit");
    return 0;
}

static int check_model(const Model *model, bool sealing, bool has_key, Error *error)
{
    if (model_check_local(model, sealing ? "seal" : "unseal", error) < 0)
        return error->code;
    if (!sealing)
        return model->seal ? 0 : error_set(error, -EINVAL, "'%s' is not sealed", model->name);
    if (!model->directory)
        return error_set(error, -EOPNOTSUPP,
                         "cannot seal '%s': it is used in place, and its files are not llmd's to change; pull it "
                         "without --in-place first",
                         model->name);
    if (!has_key && model->seal)
        return error_set(error, -EEXIST, "'%s' is sealed already", model->name);
    if (!has_key)
        return error_set(error, -EINVAL,
                         "name the key with --key-file or --credential; 'llmctl seal --new-key FILE' makes one");
    return 0;
}

static int start(Call *call, bool sealing, Error *error)
{
    static const SealerOps ops = {call_report_progress, on_done};
    Router *router = call->service->router;
    g_autoptr(Model) model = NULL;
    Parameters given = {0};
    Sealer *sealer;
    int r;

    if ((r = fields_read_strict(fields, call->parameters, &given, error)) < 0 ||
        (r = check_key_source(&given, error)) < 0 || (r = call_resolve_model(call, given.model, &model, error)) < 0)
        return r;

    g_autoptr(json_t) seal = json_pack("{ss* ss*}", "key_file", given.key_file, "credential", given.credential);
    bool has_key = json_object_size(seal) > 0;
    SealAction action = !sealing ? SEAL_DECRYPT : model->seal ? SEAL_RELOCATE : SEAL_ENCRYPT;

    if ((r = check_model(model, sealing, has_key, error)) < 0 ||
        (r = sealer_start(router, model, action, has_key ? seal : model->seal, &ops, call, &sealer, error)) < 0)
        return r;
    call->state = sealer;
    call->abandoned = abandon;
    return 0;
}

static int method_seal(Call *call, Error *error)
{
    return start(call, true, error);
}

static int method_unseal(Call *call, Error *error)
{
    return start(call, false, error);
}

const Method seal_methods[] = {
    {"SealModel", method_seal, "seal models", .streams = true},
    {"UnsealModel", method_unseal, "unseal models", .streams = true},
    {0},
};
