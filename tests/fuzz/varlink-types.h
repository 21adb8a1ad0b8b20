/* varlink-types.h: checks values against the declarations of a varlink interface. */
#pragma once

#include "base/json.h"

/* Gives an object from names such as "type Part", "error Busy", "method Pull" and "reply Pull" to their types. */
json_t *varlink_types_parse(const char *interface_text);
/* Ends the program unless `value` has the type `name`. Members that are not declared pass, as varlink has it. */
void varlink_types_assert(const json_t *types, const char *name, const json_t *value);
