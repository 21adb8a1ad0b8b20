#include "base/json.h"

#include <inttypes.h>
#include <string.h>

static int fail_syntax(const char *text, const JsonFault *fault, Error *error)
{
    size_t line = 1, column = 1;

    for (size_t i = 0; i < fault->offset; i++) {
        line += text[i] == '\n';
        column = text[i] == '\n' ? 1 : column + ((text[i] & 0xc0) != 0x80);
    }
    return error_set(error, -EINVAL, "invalid JSON at line %zu, column %zu: expected %s", line, column,
                     fault->expected);
}

int json_parse(const char *text, size_t length, const JsonLimits *limits, json_t **ret, Error *error)
{
    static const JsonLimits defaults = {JSON_DEFAULT_MAX_DEPTH, JSON_DEFAULT_MAX_VALUES};
    JsonFault fault;

    limits = limits ?: &defaults;
    json_t *value = json_read(text, length, limits, &fault);
    if (value) {
        *ret = value;
        return 0;
    }
    if (fault.kind == JSON_FAULT_DEPTH)
        return error_set(error, -EINVAL, "the JSON is nested deeper than the limit of %" PRId64 " levels",
                         MIN(limits->max_depth, JSON_MAX_DEPTH));
    if (fault.kind == JSON_FAULT_VALUES)
        return error_set(error, -EINVAL, "the JSON holds more than the limit of %" PRId64 " values",
                         limits->max_values);
    return fault.kind == JSON_FAULT_SYNTAX ? fail_syntax(text, &fault, error)
                                           : error_set(error, -EINVAL, "there is not enough memory to read the JSON");
}

json_t *json_string_lossy(const char *bytes, gssize length)
{
    g_autofree char *valid = g_utf8_make_valid(length == 0 ? "" : bytes, length);

    return json_string_nocheck(valid);
}

json_t *json_get(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

const char *json_get_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

const json_t *json_follow_pointer(const json_t *value, const char *pointer)
{
    g_auto(GStrv) steps = g_strsplit(pointer, "/", -1);

    for (size_t i = 1; value && steps[0] && steps[i]; i++) {
        g_autoptr(GString) key = g_string_new(steps[i]);
        guint64 position;

        g_string_replace(key, "~1", "/", 0);
        g_string_replace(key, "~0", "~", 0);
        if (json_is_array(value) && g_ascii_string_to_unsigned(key->str, 10, 0, G_MAXINT32, &position, NULL))
            value = json_array_get(value, position);
        else
            value = json_object_get(value, key->str);
    }
    return value;
}

json_t *error_to_json(const Error *error)
{
    json_t *parameters = json_pack("{so}", "message", json_string_lossy(error->message, -1));

    if (error->field[0])
        json_object_set_new(parameters, "field", json_string_lossy(error->field, -1));
    if (error->retry_after_sec > 0)
        json_object_set_new(parameters, "retry_after", json_integer(error->retry_after_sec));
    if (error->code == -EMSGSIZE) {
        json_object_set_new(parameters, "tokens", json_integer(error->n_tokens));
        json_object_set_new(parameters, "limit", json_integer(error->n_limit));
    }
    return json_pack("{ss so}", "error", error_code_to_name(error->code), "parameters", parameters);
}

int error_from_json(const json_t *value, Error *ret)
{
    const json_t *parameters = json_get(value, "parameters");
    const char *name = json_get_string(value, "error") ?: "", *message = json_get_string(parameters, "message") ?: "";
    Error blamed;

    error_set(ret, error_code_from_name(name), "%s", message[0] ? message : name[0] ? name : "unknown error");
    /* This cuts a long name between characters. */
    error_set_field(&blamed, ret->code, json_get_string(parameters, "field") ?: "", "is wrong");
    memcpy(ret->field, blamed.field, sizeof ret->field);
    ret->retry_after_sec = json_integer_value(json_get(parameters, "retry_after"));
    ret->n_tokens = json_integer_value(json_get(parameters, "tokens"));
    ret->n_limit = json_integer_value(json_get(parameters, "limit"));
    return ret->code;
}
