#include "agent/core/schema.h"

#include <math.h>
#include <string.h>

#include "agent/core/schema-index.h"
#include "base/cpu-budget.h"

/* References can go round for ever, and nested choices multiply. */
#define MAX_DEPTH 512
#define MAX_CPU_USEC G_USEC_PER_SEC
#define MAX_QUOTED_CHARACTERS 200

/* Each check returns 0, -EINVAL if the value does not fit, or -EOPNOTSUPP. */
typedef struct Check {
    const SchemaIndex *index;
    GString *path;
    unsigned depth;
    CpuBudget budget; /* not of steps: one may match a slow pattern, or go through a long list */
    Error *error;     /* NULL while a subschema is only being tried */
} Check;

static int check_value(Check *check, const json_t *schema, const json_t *value);

static int refuse(const Check *check, const char *format, ...) G_GNUC_PRINTF(2, 3);
static int refuse(const Check *check, const char *format, ...)
{
    va_list args;

    if (!check->error)
        return -EINVAL;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    if (check->path->len == 0)
        return error_set(check->error, -EINVAL, "the value %s", text);
    return error_set(check->error, -EINVAL, "'%s' %s", check->path->str, text);
}

static int refuse_quoting(const Check *check, const char *words, const json_t *quoted)
{
    g_autofree char *text = check->error ? json_to_text(quoted) : g_strdup("");
    bool is_long = g_utf8_strlen(text, -1) > MAX_QUOTED_CHARACTERS;

    if (is_long)
        *g_utf8_offset_to_pointer(text, MAX_QUOTED_CHARACTERS) = '\0';
    return refuse(check, "%s %s%s", words, text, is_long ? "..." : "");
}

static int try_value(Check *check, const json_t *schema, const json_t *value)
{
    Error *error = g_steal_pointer(&check->error);
    int r = check_value(check, schema, value);

    check->error = error;
    return r;
}

/* For a member called `name`, or else an item. */
static int check_inner(Check *check, const json_t *schema, const json_t *value, const char *name, size_t position)
{
    size_t length = check->path->len;

    if (name)
        g_string_append_printf(check->path, "%s%s", length > 0 ? "." : "", name);
    else
        g_string_append_printf(check->path, "[%zu]", position);

    int r = check_value(check, schema, value);
    g_string_truncate(check->path, length);
    return r;
}

static long double get_number(const json_t *value)
{
    return json_is_integer(value) ? (long double)json_integer_value(value) : json_real_value(value);
}

/* Unlike json_equal(), it takes 1 and 1.0 for the same. */
static bool are_equal(const json_t *a, const json_t *b)
{
    const char *name;
    json_t *member;

    if (json_is_number(a) && json_is_number(b))
        return get_number(a) == get_number(b);
    if (!b || json_typeof(a) != json_typeof(b) || json_array_size(a) != json_array_size(b) ||
        json_object_size(a) != json_object_size(b))
        return false;
    for (size_t i = 0; i < json_array_size(a); i++)
        if (!are_equal(json_array_get(a, i), json_array_get(b, i)))
            return false;
    json_object_foreach((json_t *)a, name, member)
        if (!are_equal(member, json_object_get(b, name)))
            return false;
    return !json_is_string(a) || json_equal(a, b);
}

static const char *name_type(const json_t *value)
{
    if (json_is_number(value))
        return floorl(get_number(value)) == get_number(value) ? "integer" : "number";
    return json_is_object(value)   ? "object"
           : json_is_array(value)  ? "array"
           : json_is_string(value) ? "string"
           : json_is_null(value)   ? "null"
                                   : "boolean";
}

static int check_type(Check *check, const json_t *schema, const json_t *value)
{
    const json_t *type = json_get(schema, "type");
    const char *actual = name_type(value);

    if (!type || (json_is_null(value) && json_is_true(json_get(schema, "nullable"))))
        return 0;
    for (size_t i = 0; i < (json_is_array(type) ? json_array_size(type) : 1); i++) {
        const char *name = json_string_value(json_is_array(type) ? json_array_get(type, i) : type);

        if (g_str_equal(name, actual) || (g_str_equal(name, "number") && json_is_number(value)))
            return 0;
    }

    g_autofree char *words = g_strdup_printf("has the type %s, but must have the type", actual);
    return refuse_quoting(check, words, type);
}

static int check_constants(Check *check, const json_t *schema, const json_t *value)
{
    const json_t *constant = json_object_get(schema, "const"), *choices = json_get(schema, "enum");

    if (constant && !are_equal(constant, value))
        return refuse_quoting(check, "must be", constant);
    for (size_t i = 0; i < json_array_size(choices); i++)
        if (are_equal(json_array_get(choices, i), value))
            return 0;
    return json_is_array(choices) ? refuse_quoting(check, "must be one of", choices) : 0;
}

static bool is_multiple(const json_t *value, const json_t *factor)
{
    if (json_is_integer(value) && json_is_integer(factor))
        return json_integer_value(value) % json_integer_value(factor) == 0;

    /* 0.0075 is a multiple of 0.0001, though their doubles are not. */
    double quotient = json_number_value(value) / json_number_value(factor);
    return isfinite(quotient) && fabs(quotient - round(quotient)) <= 4 * DBL_EPSILON * fabs(quotient);
}

static int check_number(Check *check, const json_t *schema, const json_t *value)
{
    static const struct {
        const char *keyword, *words;
        const char *old_switch; /* in draft 4, it makes the bound exclusive */
        int sign;
    } bounds[] = {{"minimum", "must be at least", "exclusiveMinimum", 1},
                  {"maximum", "must be at most", "exclusiveMaximum", -1},
                  {"exclusiveMinimum", "must be more than", NULL, 1},
                  {"exclusiveMaximum", "must be less than", NULL, -1}};
    const json_t *factor = json_get(schema, "multipleOf");

    for (size_t i = 0; i < G_N_ELEMENTS(bounds); i++) {
        const json_t *bound = json_get(schema, bounds[i].keyword);
        bool is_exclusive = !bounds[i].old_switch || json_is_true(json_get(schema, bounds[i].old_switch));
        long double margin = json_is_number(bound) ? bounds[i].sign * (get_number(value) - get_number(bound)) : 1;

        if (margin < 0 || (margin == 0 && is_exclusive))
            return refuse_quoting(check, bounds[i + 2 * (size_t)(is_exclusive && i < 2)].words, bound);
    }
    return json_number_value(factor) > 0 && !is_multiple(value, factor)
               ? refuse_quoting(check, "must be a multiple of", factor)
               : 0;
}

static int check_count(const Check *check, const json_t *least, const json_t *most, size_t count, const char *things)
{
    if ((double)count < json_number_value(least))
        return refuse(check, "must have at least %g %s", json_number_value(least), things);
    if (json_is_number(most) && (double)count > json_number_value(most))
        return refuse(check, "must have at most %g %s", json_number_value(most), things);
    return 0;
}

/* Returns 1 or 0, or fails. */
static int match(Check *check, const char *pattern, const char *text)
{
    g_autoptr(GError) problem = NULL;
    bool matches = g_regex_match_full(schema_index_get_pattern(check->index, pattern), text, -1, 0, 0, NULL, &problem);

    return problem || cpu_budget_is_spent(&check->budget) ? -EOPNOTSUPP : matches;
}

static int check_string(Check *check, const json_t *schema, const json_t *value)
{
    const char *text = json_string_value(value), *pattern = json_get_string(schema, "pattern");

    int r = check_count(check, json_get(schema, "minLength"), json_get(schema, "maxLength"),
                        (size_t)g_utf8_strlen(text, -1), "characters");
    if (r < 0 || !pattern)
        return r;
    r = match(check, pattern, text);
    return r == 0 ? refuse(check, "must match the pattern %s", pattern) : MIN(r, 0);
}

static int check_contains(Check *check, const json_t *schema, const json_t *array)
{
    const json_t *wanted = json_get(schema, "contains");
    g_autoptr(json_t) one = json_integer(1);
    size_t n_fitting = 0;

    for (size_t i = 0; wanted && i < json_array_size(array); i++) {
        int r = try_value(check, wanted, json_array_get(array, i));

        if (r == -EOPNOTSUPP)
            return r;
        n_fitting += r == 0;
    }
    return wanted ? check_count(check, json_get(schema, "minContains") ?: one, json_get(schema, "maxContains"),
                                n_fitting, "items of the kind that 'contains' describes")
                  : 0;
}

static int check_unique(Check *check, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        for (size_t j = 0; j < i; j++) {
            if (cpu_budget_is_spent(&check->budget))
                return -EOPNOTSUPP;
            if (are_equal(json_array_get(array, i), json_array_get(array, j)))
                return refuse_quoting(check, "must not repeat the item", json_array_get(array, i));
        }
    return 0;
}

static int check_array(Check *check, const json_t *schema, const json_t *array)
{
    const json_t *items = json_get(schema, "items");
    const json_t *first = json_is_array(items) ? items : json_get(schema, "prefixItems");
    const json_t *rest = json_is_array(items) ? json_get(schema, "additionalItems") : items;

    int r =
        check_count(check, json_get(schema, "minItems"), json_get(schema, "maxItems"), json_array_size(array), "items");
    for (size_t i = 0; r == 0 && i < json_array_size(array); i++)
        r = check_inner(check, json_array_get(first, i) ?: rest, json_array_get(array, i), NULL, i);
    if (r == 0 && json_is_true(json_get(schema, "uniqueItems")))
        r = check_unique(check, array);
    return r ?: check_contains(check, schema, array);
}

static int check_required(const Check *check, const json_t *names, const json_t *object)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (name && !json_object_get(object, name))
            return refuse(check, "lacks the required '%s'", name);
    }
    return 0;
}

static int refuse_member(const Check *check, const json_t *schema, const char *name)
{
    g_autoptr(json_t) known = json_array();
    g_autofree char *words = g_strdup_printf("must not have '%.60s'; it may have", name);
    json_t *member;

    json_object_foreach(check->error ? json_get(schema, "properties") : NULL, name, member)
        json_array_append_new(known, json_string(name));
    return refuse_quoting(check, words, known);
}

static int check_member(Check *check, const json_t *schema, const char *name, const json_t *value)
{
    const json_t *own = json_get(json_get(schema, "properties"), name),
                 *others = json_get(schema, "additionalProperties");
    bool is_known = own != NULL;
    const char *pattern;
    json_t *inner;

    int r = check_inner(check, own, value, name, 0);
    json_object_foreach(json_get(schema, "patternProperties"), pattern, inner) {
        r = r ?: match(check, pattern, name);
        is_known |= r == 1;
        r = r == 1 ? check_inner(check, inner, value, name, 0) : r;
    }
    if (r < 0 || is_known)
        return r;
    return json_is_false(others) ? refuse_member(check, schema, name) : check_inner(check, others, value, name, 0);
}

/* What the presence of one member demands of the whole. */
static int check_consequences(Check *check, const json_t *schema, const char *name, const json_t *object)
{
    static const char *const keywords[] = {"dependentRequired", "dependentSchemas", "dependencies"};
    const json_t *names = json_get(schema, "propertyNames");
    g_autoptr(json_t) key = names ? json_string(name) : NULL;

    int r = try_value(check, names, key);
    if (r == -EINVAL)
        return refuse(check, "must not have a member called '%.60s'", name);
    for (size_t i = 0; r == 0 && i < G_N_ELEMENTS(keywords); i++) {
        const json_t *demand = json_get(json_get(schema, keywords[i]), name);

        r = json_is_array(demand) ? check_required(check, demand, object) : check_value(check, demand, object);
    }
    return r;
}

static int check_object(Check *check, const json_t *schema, const json_t *object)
{
    const char *name;
    json_t *value;

    int r = check_required(check, json_get(schema, "required"), object)
                ?: check_count(check, json_get(schema, "minProperties"), json_get(schema, "maxProperties"),
                               json_object_size(object), "members");
    json_object_foreach((json_t *)object, name, value)
        r = r ?: check_member(check, schema, name, value) ?: check_consequences(check, schema, name, object);
    return r;
}

static int check_choice(Check *check, const json_t *options, const json_t *value, bool just_one)
{
    size_t n_fitting = 0;

    if (!json_is_array(options))
        return 0;
    for (size_t i = 0; i < json_array_size(options) && n_fitting < 1U + just_one; i++) {
        int r = try_value(check, json_array_get(options, i), value);

        if (r == -EOPNOTSUPP)
            return r;
        n_fitting += r == 0;
    }
    return n_fitting == 1 ? 0
                          : refuse_quoting(check, just_one ? "must fit exactly one of" : "must fit one of", options);
}

static int check_logic(Check *check, const json_t *schema, const json_t *value)
{
    const json_t *all = json_get(schema, "allOf"), *excluded = json_get(schema, "not"),
                 *condition = json_get(schema, "if");

    int r = check_choice(check, json_get(schema, "anyOf"), value, false)
                ?: check_choice(check, json_get(schema, "oneOf"), value, true);
    for (size_t i = 0; r == 0 && i < json_array_size(all); i++)
        r = check_value(check, json_array_get(all, i), value);
    if (r == 0 && excluded) {
        r = try_value(check, excluded, value);
        r = r == 0 ? refuse_quoting(check, "must not fit", excluded) : r == -EINVAL ? 0 : r;
    }
    if (r < 0 || !condition)
        return r;
    r = try_value(check, condition, value);
    return r == -EOPNOTSUPP ? r : check_value(check, json_get(schema, r == 0 ? "then" : "else"), value);
}

static int check_keywords(Check *check, const json_t *schema, const json_t *value)
{
    const json_t *target = schema_index_follow(check->index, schema);

    int r = check_value(check, target, value);
    if (r < 0 || (target && schema_index_is_old(check->index)))
        return r;
    r = check_type(check, schema, value) ?: check_constants(check, schema, value);
    if (r == 0 && !json_is_null(value) && !json_is_boolean(value))
        r = (json_is_object(value)   ? check_object
             : json_is_array(value)  ? check_array
             : json_is_string(value) ? check_string
                                     : check_number)(check, schema, value);
    return r ?: check_logic(check, schema, value);
}

/* A NULL schema takes anything. */
static int check_value(Check *check, const json_t *schema, const json_t *value)
{
    if (!json_is_object(schema))
        return json_is_false(schema) ? refuse(check, "is not allowed") : 0;
    if (check->depth == MAX_DEPTH || cpu_budget_is_spent(&check->budget))
        return -EOPNOTSUPP;

    check->depth++;
    int r = check_keywords(check, schema, value);
    check->depth--;
    return r;
}

int schema_validate(const json_t *schema, const json_t *value, Error *error)
{
    g_autoptr(SchemaIndex) index = NULL;
    g_autoptr(GString) path = g_string_new(NULL);

    int r = schema_index_new(schema, &index, error);
    if (r < 0)
        return r;
    r = check_value(&(Check){index, path, .budget = cpu_budget_start(MAX_CPU_USEC), .error = error}, schema, value);
    return r == -EOPNOTSUPP ? error_set(error, r, "the schema goes round in a circle, or takes too long to check") : r;
}

int schema_check(const json_t *schema, Error *error)
{
    g_autoptr(SchemaIndex) index = NULL;

    return schema_index_new(schema, &index, error);
}
