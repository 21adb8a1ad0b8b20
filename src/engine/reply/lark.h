/* lark.h: writes a grammar in llguidance's dialect of Lark. Every string that it returns lasts as long as the Lark. */
#pragma once

#include "base/json.h"
#include "engine/reply/lexicon.h"

#define LARK_EXHAUSTED "it is too large or too complex"

typedef struct Lark Lark;

Lark *lark_new(const Lexicon *lexicon);
void lark_free(Lark *lark);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lark, lark_free)

const char *lark_printf(Lark *lark, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* An expression for exactly this text. */
const char *lark_text(Lark *lark, const char *text);
/* The same for one of the dialect's strings, with its markers. NULL counts as "". */
const char *lark_spelling(Lark *lark, const char *spelling);
/* An expression for what a regular expression matches as a whole, or with `is_search` for all text in which it finds a
 * match. NULL if its brackets do not pair up. */
const char *lark_regex(Lark *lark, const char *pattern, bool is_search);
/* A value as JSON on one line, whose reals read back exactly. */
const char *lark_json(Lark *lark, const json_t *value);

/* Each defines a name for `body`, or finds the one that it has. A terminal is matched as one regular expression. */
const char *lark_rule(Lark *lark, const char *body);
const char *lark_terminal(Lark *lark, const char *body);
/* For a rule that refers to itself: a name now, and its body later. */
const char *lark_new_name(Lark *lark);
void lark_define(Lark *lark, const char *name, const char *body);

/* Why llguidance refuses a %json, or a terminal's body that uses no names, or NULL. */
const char *lark_check(Lark *lark, const char *expression);
/* Whether the grammar has grown too large, or taken too much CPU time to write. Every later check then fails. */
bool lark_is_exhausted(Lark *lark);
/* Returns NULL, and sets *ret_reason, on failure. */
Matcher *lark_compile(Lark *lark, const char *start, const char **ret_reason);

/* Adds `item`, unless it is NULL, to a list with `separator` between its items. */
void list_add(GString *list, const char *separator, const char *item);
