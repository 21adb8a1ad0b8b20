/* schema.h: a caller's JSON Schema, of any draft, in one plain form that holds only what a grammar can enforce.
 *
 * A node is a boolean, or an object with keywords of draft 2020-12. Annotations are gone, `type` is an array, `const`
 * is an `enum`, and every $ref is "#/$defs/N". */
#pragma once

#include "engine/reply/lark.h"

typedef enum Types {
    TYPE_NULL = 1 << 0,
    TYPE_BOOLEAN = 1 << 1,
    TYPE_INTEGER = 1 << 2,
    TYPE_FRACTION = 1 << 3,
    TYPE_STRING = 1 << 4,
    TYPE_ARRAY = 1 << 5,
    TYPE_OBJECT = 1 << 6,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = (1 << 7) - 1,
} Types;

/* Levels of nodes, counted through references. It bounds every recursion over a schema. */
#define SCHEMA_MAX_DEPTH 512
#define SCHEMA_REF_PREFIX "#/$defs/"

typedef struct Schema {
    json_t *definitions; /* an array; the first is the root */
    Types *types;        /* of each */
} Schema;

/* With `is_lenient`, what cannot be enforced is left out. Otherwise it fails with -EOPNOTSUPP, or with -EINVAL where it
 * is wrong, and the message names the keyword. A schema past a limit fails either way. `lark` checks the patterns. */
int schema_new(const json_t *source, bool is_lenient, Lark *lark, Schema **ret, Error *error);
void schema_free(Schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_free)

/* The rest is in schema-facts.c. */

/* 0 for a name that is no type. */
Types types_from_name(const char *name);
json_t *types_to_json(Types types);
Types types_of_value(const json_t *value);

/* Fills in `types`, and turns each oneOf whose options plainly exclude each other into an anyOf. Gives up once
 * `lark` is exhausted. */
void schema_analyze(Schema *schema, Lark *lark);
/* The number of the definition that a node refers to, or -1. */
int schema_ref_number(const json_t *node);
/* Includes the type of every valid value; 0 means that there is none. A NULL node allows anything. */
Types schema_types(const Schema *schema, const json_t *node);
/* A copy of `node` with the definitions that it needs, or NULL if llguidance would need too much memory for it. */
json_t *schema_extract(const Schema *schema, const json_t *node);
