/* What can be told about a schema without compiling it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/reply/schema.h"

/* Steps that one schema may spend on proving its oneOf options apart. */
#define MAX_PROOF_STEPS 200000
#define MAX_PROOF_DEPTH 16
/* llguidance needs about 200 bytes for each. */
#define MAX_EXPANDED_NODES 1e6

static const struct {
    const char *name;
    Types types;
} type_names[] = {{"null", TYPE_NULL},       {"boolean", TYPE_BOOLEAN}, {"number", TYPE_NUMBER},
                  {"integer", TYPE_INTEGER}, {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
                  {"object", TYPE_OBJECT}};

Types types_from_name(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(type_names); i++)
        if (g_str_equal(name, type_names[i].name))
            return type_names[i].types;
    return 0;
}

json_t *types_to_json(Types types)
{
    json_t *names = json_array();

    for (size_t i = 0; i < G_N_ELEMENTS(type_names); i++) {
        if (types & type_names[i].types & (type_names[i].types == TYPE_NUMBER ? TYPE_FRACTION : TYPE_ANY)) {
            json_array_append_new(names, json_string(type_names[i].name));
            types &= ~type_names[i].types;
        }
    }
    return names;
}

Types types_of_value(const json_t *value)
{
    if (json_is_number(value))
        return json_number_value(value) == floor(json_number_value(value)) ? TYPE_INTEGER : TYPE_FRACTION;
    if (json_is_string(value))
        return TYPE_STRING;
    if (json_is_array(value))
        return TYPE_ARRAY;
    if (json_is_object(value))
        return TYPE_OBJECT;
    return json_is_boolean(value) ? TYPE_BOOLEAN : TYPE_NULL;
}

int schema_ref_number(const json_t *node)
{
    const char *reference = json_get_string(node, "$ref");

    return reference ? (int)strtol(reference + strlen(SCHEMA_REF_PREFIX), NULL, 10) : -1;
}

static bool is_empty_range(const json_t *node, const char *minimum, const char *maximum)
{
    return json_get(node, minimum) && json_get(node, maximum) &&
           json_number_value(json_get(node, minimum)) > json_number_value(json_get(node, maximum));
}

/* The schema that `node` itself sets for a key, or NULL if it sets none that is easy to find. */
static const json_t *property_schema(const json_t *node, const char *key)
{
    const json_t *declared = json_get(json_get(node, "properties"), key);

    return declared || json_get(node, "patternProperties") ? declared : json_get(node, "additionalProperties");
}

static bool allows_an_object(const Schema *schema, const json_t *node)
{
    g_autoptr(GHashTable) seen = NULL;
    json_t *name;
    size_t i;

    json_array_foreach(json_get(node, "required"), i, name) {
        const json_t *child = property_schema(node, json_string_value(name));

        /* Many names can share one schema, and to look at it again at every level would take exponential time. */
        seen = seen ? seen : g_hash_table_new(NULL, NULL);
        if (g_hash_table_add(seen, (void *)child) && !schema_types(schema, child))
            return false;
    }
    return !is_empty_range(node, "minProperties", "maxProperties");
}

static bool allows_an_array(const Schema *schema, const json_t *node)
{
    const json_t *prefix = json_get(node, "prefixItems");
    size_t n_needed = (size_t)json_integer_value(json_get(node, "minItems"));

    for (size_t i = 0; i < MIN(n_needed, json_array_size(prefix) + 1); i++)
        if (!schema_types(schema, i < json_array_size(prefix) ? json_array_get(prefix, i) : json_get(node, "items")))
            return false;
    return !is_empty_range(node, "minItems", "maxItems");
}

static Types declared_types(const json_t *node)
{
    const json_t *names = json_get(node, "type");
    Types types = names ? 0 : TYPE_ANY;

    for (size_t i = 0; i < json_array_size(names); i++)
        types |= types_from_name(json_string_value(json_array_get(names, i)));
    return types;
}

static Types types_of_options(const Schema *schema, const json_t *options, bool are_values)
{
    Types types = options ? 0 : TYPE_ANY;
    json_t *option;
    size_t i;

    json_array_foreach(options, i, option)
        types |= are_values ? types_of_value(option) : schema_types(schema, option);
    return types;
}

Types schema_types(const Schema *schema, const json_t *node)
{
    if (!json_is_object(node))
        return json_is_false(node) ? 0 : TYPE_ANY;

    const json_t *parts = json_get(node, "allOf");
    Types types = declared_types(node) & types_of_options(schema, json_get(node, "enum"), true) &
                  types_of_options(schema, json_get(node, "anyOf"), false) &
                  types_of_options(schema, json_get(node, "oneOf"), false);

    for (size_t i = 0; i < json_array_size(parts); i++)
        types &= schema_types(schema, json_array_get(parts, i));
    if (schema_ref_number(node) >= 0)
        types &= schema->types[schema_ref_number(node)];
    if ((types & TYPE_OBJECT) && !allows_an_object(schema, node))
        types &= ~TYPE_OBJECT;
    if ((types & TYPE_ARRAY) && !allows_an_array(schema, node))
        types &= ~TYPE_ARRAY;
    if (is_empty_range(node, "minLength", "maxLength"))
        types &= ~TYPE_STRING;
    return is_empty_range(node, "minimum", "maximum") ? types & ~TYPE_NUMBER : types;
}

/* The nodes directly inside a node. */
static GPtrArray *list_children(const json_t *node)
{
    static const char *const singles[] = {"items", "additionalProperties", NULL};
    static const char *const collections[] = {
        "properties", "patternProperties", "prefixItems", "allOf", "anyOf", "oneOf", NULL};
    GPtrArray *children = g_ptr_array_new();
    const char *keyword, *key;
    json_t *value, *item;
    size_t i;

    json_object_foreach((json_t *)node, keyword, value) {
        if (g_strv_contains(singles, keyword))
            g_ptr_array_add(children, value);
        if (!g_strv_contains(collections, keyword))
            continue;
        json_object_foreach(value, key, item)
            g_ptr_array_add(children, item);
        json_array_foreach(value, i, item)
            g_ptr_array_add(children, item);
    }
    return children;
}

typedef struct Proof {
    const Schema *schema;
    Lark *lark;
    int64_t n_steps;
} Proof;

static bool are_apart(Proof *proof, const json_t *a, const json_t *b, Types types, int depth);

static bool share_no_value(Proof *proof, const json_t *a, const json_t *b)
{
    json_t *x, *y;
    size_t i, j;

    json_array_foreach(a, i, x) {
        json_array_foreach(b, j, y) {
            Types kind = types_of_value(x);

            /* Containers that jansson tells apart may still be equal, as [1] and [1.0] are. */
            if (++proof->n_steps > MAX_PROOF_STEPS ||
                (kind == types_of_value(y) && (kind & TYPE_NUMBER ? json_number_value(x) == json_number_value(y)
                                                                  : kind >= TYPE_ARRAY || json_equal(x, y))))
                return false;
        }
    }
    return a && b;
}

/* Looks for a reason in one part of `a`. */
static bool part_is_apart(Proof *proof, const json_t *a, const json_t *b, Types types, int depth)
{
    const json_t *options = json_get(a, "anyOf") ? json_get(a, "anyOf") : json_get(a, "oneOf");
    bool all_options = options != NULL;
    json_t *item;
    size_t i;

    json_array_foreach(json_get(a, "required"), i, item)
        if (types == TYPE_OBJECT && are_apart(proof, property_schema(a, json_string_value(item)),
                                              property_schema(b, json_string_value(item)), TYPE_ANY, depth))
            return true;
    json_array_foreach(json_get(a, "allOf"), i, item)
        if (are_apart(proof, item, b, types, depth))
            return true;
    json_array_foreach(options, i, item)
        all_options = all_options && are_apart(proof, item, b, types, depth);
    return all_options;
}

static const json_t *referent(const Schema *schema, const json_t *node)
{
    return schema_ref_number(node) < 0 ? NULL : json_array_get(schema->definitions, (size_t)schema_ref_number(node));
}

/* True only if no value of `types` is valid under both. */
static bool are_apart(Proof *proof, const json_t *a, const json_t *b, Types types, int depth)
{
    if (++proof->n_steps > MAX_PROOF_STEPS || ++depth > MAX_PROOF_DEPTH || lark_is_exhausted(proof->lark))
        return false;
    types &= schema_types(proof->schema, a) & schema_types(proof->schema, b);
    if (!types || share_no_value(proof, json_get(a, "enum"), json_get(b, "enum")))
        return true;
    if (!json_is_object(a) || !json_is_object(b) || a == b)
        return false;
    if (referent(proof->schema, a))
        return are_apart(proof, referent(proof->schema, a), b, types, depth);
    if (referent(proof->schema, b))
        return are_apart(proof, a, referent(proof->schema, b), types, depth);
    return part_is_apart(proof, a, b, types, depth) || part_is_apart(proof, b, a, types, depth);
}

static void relax_one_ofs(Proof *proof, json_t *node)
{
    g_autoptr(GPtrArray) children = list_children(node);
    json_t *options = json_get(node, "oneOf");

    for (guint i = 0; i < children->len; i++)
        relax_one_ofs(proof, children->pdata[i]);
    if (!options || json_get(node, "anyOf"))
        return;
    for (size_t i = 0; i < json_array_size(options); i++)
        for (size_t j = 0; j < i; j++)
            if (!are_apart(proof, json_array_get(options, i), json_array_get(options, j), declared_types(node), 0))
                return;
    json_object_set(node, "anyOf", options);
    json_object_del(node, "oneOf");
}

void schema_analyze(Schema *schema, Lark *lark)
{
    size_t n_definitions = json_array_size(schema->definitions);
    Proof proof = {schema, lark};

    /* Growing from nothing leaves 0 for a definition whose every value would have to contain another. */
    schema->types = g_new0(Types, n_definitions);
    for (bool has_grown = true; has_grown && !lark_is_exhausted(lark);) {
        has_grown = false;
        for (size_t i = n_definitions; i-- > 0;) {
            Types types = schema_types(schema, json_array_get(schema->definitions, i));

            has_grown |= types != schema->types[i];
            schema->types[i] = types;
        }
    }
    for (size_t i = 0; i < n_definitions; i++)
        relax_one_ofs(&proof, json_array_get(schema->definitions, i));
}

/* llguidance combines schemas by copying each into every option and every key of the other, and it counts the
 * combinations but not the copies. A few hundred bytes of schema can so fill all memory. This estimates from above. */
typedef struct Cost {
    double size;     /* nodes, where a reference counts as one */
    double expanded; /* nodes, with what references stand for */
    double width;    /* the most options at any one place */
    double n_slots;  /* keys and positions */
    double filler;   /* nodes that go into each slot of the other schema */
} Cost;

typedef struct Estimate {
    const Schema *schema;
    Cost *costs;         /* of each definition, once `definitions` has it */
    json_t *definitions; /* those that were reached */
    double total;
} Estimate;

static Cost combine(Cost a, Cost b)
{
    double n_copied = a.expanded * b.width + b.expanded * a.width + a.filler * b.n_slots + b.filler * a.n_slots;

    if (a.expanded == 0)
        return b;
    return (Cost){n_copied, n_copied, a.width * b.width, a.n_slots + b.n_slots, a.filler + b.filler};
}

static void add_inside(Cost *cost, Cost inner)
{
    *cost = (Cost){cost->size + inner.size, cost->expanded + inner.expanded, fmax(cost->width, inner.width),
                   cost->n_slots + inner.n_slots, fmax(cost->filler, inner.filler)};
}

static Cost estimate_node(Estimate *estimate, const json_t *node, int depth);

static Cost estimate_definition(Estimate *estimate, int number, int depth)
{
    g_autofree char *name = g_strdup_printf("%d", number);
    json_t *definition = json_array_get(estimate->schema->definitions, (size_t)number);
    Cost *cost = &estimate->costs[number];

    if (!json_object_get(estimate->definitions, name)) {
        json_object_set(estimate->definitions, name, estimate->schema->types[number] ? definition : json_false());
        *cost = (Cost){1, 1, 1};
        *cost = estimate_node(estimate, definition, depth);
        estimate->total += cost->size;
    }
    return (Cost){1, cost->expanded, cost->width, cost->n_slots, cost->filler};
}

static Cost estimate_options(Estimate *estimate, const json_t *options, int depth)
{
    Cost cost = {0};
    double width = 0;

    for (size_t i = 0; i < json_array_size(options); i++) {
        Cost option = estimate_node(estimate, json_array_get(options, i), depth);

        add_inside(&cost, option);
        width += option.width;
    }
    cost.width = width;
    return cost;
}

/* The node without the keywords that combine it with others. */
static Cost estimate_own(Estimate *estimate, const json_t *node, int depth)
{
    static const char *const combiners[] = {"allOf", "anyOf", "oneOf", "$ref"};
    g_autoptr(json_t) own = json_copy((json_t *)node);

    for (size_t i = 0; i < G_N_ELEMENTS(combiners); i++)
        json_object_del(own, combiners[i]);
    if (json_object_size(own) == 0)
        return (Cost){0};

    g_autoptr(GPtrArray) children = list_children(own);
    const json_t *properties = json_get(own, "properties");
    double size = 1 + (double)json_array_size(json_get(own, "enum"));
    Cost cost = {size, size, 1, (double)(json_object_size(properties) + json_array_size(json_get(own, "prefixItems")))};
    double n_slots = cost.n_slots + (double)json_array_size(json_get(own, "required"));

    for (guint i = 0; i < children->len; i++) {
        Cost child = estimate_node(estimate, children->pdata[i], depth);

        /* Named properties come first. What follows applies to many keys or items. */
        if (i >= json_object_size(properties)) {
            child.filler = fmax(child.filler, child.expanded);
            child.expanded *= 1 + n_slots;
            child.size = n_slots > 0 ? child.expanded : child.size;
        }
        add_inside(&cost, child);
    }
    return cost;
}

static Cost estimate_node(Estimate *estimate, const json_t *node, int depth)
{
    if (!json_is_object(node))
        return (Cost){1, 1, 1};
    if (++depth > SCHEMA_MAX_DEPTH) {
        estimate->total = INFINITY;
        return (Cost){1, 1, 1};
    }

    const json_t *parts = json_get(node, "allOf");
    Cost cost = estimate_own(estimate, node, depth);

    if (schema_ref_number(node) >= 0)
        cost = combine(cost, estimate_definition(estimate, schema_ref_number(node), depth));
    for (size_t i = 0; i < json_array_size(parts); i++)
        cost = combine(cost, estimate_node(estimate, json_array_get(parts, i), depth));
    if (json_get(node, "anyOf"))
        cost = combine(cost, estimate_options(estimate, json_get(node, "anyOf"), depth));
    if (json_get(node, "oneOf"))
        cost = combine(cost, estimate_options(estimate, json_get(node, "oneOf"), depth));
    return cost;
}

json_t *schema_extract(const Schema *schema, const json_t *node)
{
    g_autofree Cost *costs = g_new0(Cost, json_array_size(schema->definitions));
    g_autoptr(json_t) definitions = json_object();
    Estimate estimate = {schema, costs, definitions};
    double size = estimate_node(&estimate, node, 0).size;

    /* Written so that NaN, from an overflow, fails too. */
    if (!(size + estimate.total <= MAX_EXPANDED_NODES))
        return NULL;

    json_t *copy = json_copy((json_t *)node);
    if (json_object_size(definitions) > 0)
        json_object_set(copy, "$defs", definitions);
    return copy;
}
