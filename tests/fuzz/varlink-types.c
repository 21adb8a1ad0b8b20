/* A type is its name, or {"?": TYPE}, {"[]": TYPE}, {"[string]": TYPE}, {"struct": {NAME: TYPE}} or {"enum": {NAME:
 * null}}. */
#include "varlink-types.h"

#include <math.h>
#include <string.h>

static bool skip(const char **at, const char *prefix)
{
    *at += strspn(*at, " \n");
    bool found = g_str_has_prefix(*at, prefix);

    *at += found ? strlen(prefix) : 0;
    return found;
}

static char *take_word(const char **at)
{
    skip(at, "");
    size_t length = strspn(*at, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.");

    g_assert_cmpuint(length, >, 0);
    *at += length;
    return g_strndup(*at - length, length);
}

static json_t *parse_type(const char **at)
{
    static const char *const prefixes[] = {"?", "[]", "[string]"};

    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (skip(at, prefixes[i]))
            return json_pack("{so}", prefixes[i], parse_type(at));
    if (!skip(at, "(")) {
        g_autofree char *name = take_word(at);

        return json_string(name);
    }

    json_t *members = json_object();
    bool is_enum = false;
    for (; !skip(at, ")"); skip(at, ",")) {
        g_autofree char *name = take_word(at);

        is_enum = !skip(at, ":");
        json_object_set_new(members, name, is_enum ? json_null() : parse_type(at));
    }
    return json_pack("{so}", is_enum ? "enum" : "struct", members);
}

static void declare(json_t *types, const char *kind, const char *name, const char **at)
{
    g_autofree char *key = g_strjoin(" ", kind, name, NULL);

    json_object_set_new(types, key, parse_type(at));
}

json_t *varlink_types_parse(const char *interface_text)
{
    g_autoptr(GRegex) comment = g_regex_new("#.*", G_REGEX_RAW, 0, NULL);
    g_autofree char *text = g_regex_replace_literal(comment, interface_text, -1, 0, "", 0, NULL);
    json_t *types = json_object();

    for (const char *at = text; skip(&at, "") && *at;) {
        g_autofree char *kind = take_word(&at), *name = take_word(&at);

        if (!g_str_equal(kind, "interface"))
            declare(types, kind, name, &at);
        if (skip(&at, "->"))
            declare(types, "reply", name, &at);
    }
    return types;
}

static bool conforms(const json_t *types, const json_t *type, const json_t *value);

static bool has_name(const json_t *types, const char *name, const json_t *value)
{
    g_autofree char *key = g_strconcat("type ", name, NULL);
    double number = json_number_value(value);

    if (json_get(types, key))
        return conforms(types, json_get(types, key), value);
    return g_str_equal(name, "bool")     ? json_is_boolean(value)
           : g_str_equal(name, "int")    ? json_is_number(value) && number == trunc(number)
           : g_str_equal(name, "float")  ? json_is_number(value)
           : g_str_equal(name, "string") ? json_is_string(value)
                                         : g_str_equal(name, "object") && json_is_object(value);
}

static bool conforms(const json_t *types, const json_t *type, const json_t *value)
{
    const char *key;
    json_t *item;
    size_t i;

    if (json_is_string(type))
        return has_name(types, json_string_value(type), value);

    /* Not json_get(), which would teach the mutator these names. */
    void *only = json_object_iter((json_t *)type);
    const char *kind = json_object_iter_key(only);
    json_t *inner = json_object_iter_value(only);
    bool good = kind[1] == ']' ? json_is_array(value) : json_is_object(value);

    if (g_str_equal(kind, "?"))
        return !value || json_is_null(value) || conforms(types, inner, value);
    if (g_str_equal(kind, "enum"))
        return json_is_string(value) && json_object_get(inner, json_string_value(value));
    if (g_str_equal(kind, "struct")) {
        json_object_foreach(inner, key, item)
            good = good && conforms(types, item, json_object_get(value, key));
        return good;
    }
    json_array_foreach(value, i, item)
        good = good && conforms(types, inner, item);
    json_object_foreach((json_t *)value, key, item)
        good = good && conforms(types, inner, item);
    return good;
}

void varlink_types_assert(const json_t *types, const char *name, const json_t *value)
{
    const json_t *type = json_get(types, name);

    if (!type || !conforms(types, type, value))
        g_error("this is no %s: %s", name, value ? json_to_text(value) : "nothing");
}
