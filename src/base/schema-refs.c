#include "base/schema-refs.h"

#include <string.h>

#include "base/uri.h"

#define ROOT_URI "schema://root/"
/* Each name repeats its base, so without these a small schema could fill memory. */
#define MAX_URI_BYTES 2048
#define MAX_TARGETS 8192

struct RefIndex {
    const char *id_keyword;
    GHashTable *bases;   /* an object with a $ref -> the URI that it is relative to */
    GHashTable *targets; /* a URI, perhaps with "#anchor" -> the schema */
    GStringChunk *uris;
};

/* The absolute form of `reference` without its fragment, or NULL. */
static char *resolve_document(const char *base, const char *reference)
{
    g_autofree char *document = g_strndup(reference, strcspn(reference, "#"));

    if (document[0] == '\0')
        return g_strdup(base);

    g_autoptr(GUri) start = uri_parse(NULL, base, 0), uri = start ? uri_parse(start, document, 0) : NULL;
    return uri ? g_uri_to_string(uri) : NULL;
}

static void add_target(RefIndex *index, const char *base, const char *anchor, const json_t *schema)
{
    g_autofree char *uri = g_strconcat(base, anchor ? "#" : NULL, anchor, NULL);

    if (!g_hash_table_contains(index->targets, uri))
        g_hash_table_insert(index->targets, g_string_chunk_insert_const(index->uris, uri), (void *)schema);
}

/* Returns the base for what lies inside `schema`, or NULL past a limit, where no reference then resolves. */
static const char *add_names(RefIndex *index, const json_t *schema, const char *base)
{
    const char *id = json_get_string(schema, index->id_keyword), *anchor = json_get_string(schema, "$anchor");

    if (!base || g_hash_table_size(index->targets) > MAX_TARGETS)
        return NULL;

    g_autofree char *document = id ? resolve_document(base, id) : NULL;
    if (document && strlen(document) > MAX_URI_BYTES)
        return NULL;
    if (document) {
        base = g_string_chunk_insert_const(index->uris, document);
        add_target(index, base, NULL, schema);
        if (strchr(id, '#'))
            add_target(index, base, strchr(id, '#') + 1, schema);
    }
    if (anchor)
        add_target(index, base, anchor, schema);
    if (json_get_string(schema, "$dynamicAnchor"))
        add_target(index, base, json_get_string(schema, "$dynamicAnchor"), schema);
    if (json_get(schema, "$ref"))
        g_hash_table_insert(index->bases, (void *)schema, (void *)base);
    return base;
}

/* Looks under unknown keywords too, since references point there, as OpenAPI's do. In a map, keys are no keywords. */
static void add_value(RefIndex *index, const json_t *value, const char *base, bool is_map)
{
    static const char *const data[] = {"const", "enum", "default", "examples", NULL};
    static const char *const maps[] = {"properties",       "patternProperties", "$defs", "definitions",
                                       "dependentSchemas", "dependencies",      NULL};
    const char *key;
    json_t *item;
    size_t i;

    if (!is_map)
        base = add_names(index, value, base);
    json_array_foreach(value, i, item)
        add_value(index, item, base, false);
    json_object_foreach((json_t *)value, key, item)
        if (is_map || !g_strv_contains(data, key))
            add_value(index, item, base, !is_map && g_strv_contains(maps, key));
}

RefIndex *ref_index_new(const json_t *root, const char *id_keyword)
{
    RefIndex *index = g_new0(RefIndex, 1);

    *index = (RefIndex){.id_keyword = id_keyword,
                        .bases = g_hash_table_new(NULL, NULL),
                        .targets = g_hash_table_new(g_str_hash, g_str_equal),
                        .uris = g_string_chunk_new(256)};
    add_target(index, ROOT_URI, NULL, root);
    add_value(index, root, ROOT_URI, false);
    return index;
}

void ref_index_free(RefIndex *index)
{
    if (!index)
        return;
    g_hash_table_unref(index->bases);
    g_hash_table_unref(index->targets);
    g_string_chunk_free(index->uris);
    g_free(index);
}

const json_t *ref_index_resolve(const RefIndex *index, const json_t *from, const char *reference)
{
    const char *base = g_hash_table_lookup(index->bases, from), *hash = strchr(reference, '#');
    g_autofree char *document = base ? resolve_document(base, reference) : NULL;
    g_autofree char *fragment = g_uri_unescape_string(hash ? hash + 1 : "", NULL);

    if (!document || !fragment)
        return NULL;
    if (fragment[0] == '\0')
        return g_hash_table_lookup(index->targets, document);
    if (fragment[0] == '/')
        return json_follow_pointer(g_hash_table_lookup(index->targets, document), fragment);

    g_autofree char *uri = g_strconcat(document, "#", fragment, NULL);
    return g_hash_table_lookup(index->targets, uri);
}
