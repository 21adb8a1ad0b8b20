/* export.h: sessions for people and for other programs. */
#pragma once

#include "base/json.h"

/* At most `limit`, the last changed first: {"id", "time", "origin", "workspace", "turns", "title"...}. Parts are
 * the sessions of sub-agents and of workflows' steps. */
json_t *sessions_describe(size_t limit, bool with_parts);

int session_to_markdown(const char *id, char **ret, Error *error);
/* One conversation in OpenAI's format for fine-tuning: {"messages", "tools"?}, whole and without summaries or recall.
 */
int session_to_example(const char *id, json_t **ret, Error *error);
/* Has llmd replace the private data in each string with placeholders. */
int json_redact(json_t *value, Error *error);
