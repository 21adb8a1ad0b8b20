/* turns.h: brings in conversations from elsewhere, as lines of {"id", "conversation", "speaker", "time", "text"}. */
#pragma once

#include "agent/memory/archive/json-lines.h"
#include "agent/memory/store/store.h"

typedef struct TurnImport {
    const char *person, *project;
    const GPtrArray *own_names; /* the speakers who are the person; or NULL */
    bool local_only, for_dream;
    /* The outcome. */
    size_t n_added, n_changed, n_unchanged, n_suspect, n_own;
} TurnImport;

/* All or nothing. An item's id is made of the conversation and the line's id; its details keep that id as
 * "imported_id", the "time" as it was written, and whatever else the line has, as "extra". */
int turns_import(Memory *memory, const JsonLines *lines, TurnImport *import, Error *error);
