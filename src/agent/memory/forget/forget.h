/* forget.h: takes a thing out of the store, its indexes, the core and the logs. */
#pragma once

#include "agent/memory/facts/core-files.h"
#include "agent/memory/forget/eraser.h"
#include "agent/memory/store/store.h"

typedef struct Forgetting {
    Memory *memory;
    const char *person;
    Eraser *eraser;
    GHashTable *doomed; /* the ids of items that go whole */
    bool dry;           /* only look */
    json_t *counts;     /* from the name of a place to how many of its things held it */
    json_t *untouched;  /* from the name of a thing that keeps it, to a sentence that says so */
} Forgetting;

/* Somewhere that text is kept. `erase` applies the eraser to all of the person's texts there, changes nothing while
 * `dry`, and returns how many things held something. It must leave no old bytes behind. */
typedef struct Place {
    const char *name; /* in the plural */
    int (*erase)(Forgetting *forgetting, Error *error);
} Place;

/* src/agent/places.c lists all but the store itself. Ends with {0}. */
extern const Place forget_places[];
int core_forget(Forgetting *forgetting, Error *error);
int logs_forget(Forgetting *forgetting, Error *error);
int long_results_forget(Forgetting *forgetting, Error *error);
/* For a thing that holds it and cannot be changed. The sentence says what the person can do. */
void forgetting_leave(Forgetting *forgetting, const char *name, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* For one session, whoever's it is. */
int forget_in_session(Eraser *eraser, const char *session, Error *error);

/* `what` is the id of an item in `scope`, or else words. Either way it is forgotten in all projects of that person. */
int forgetting_new(Memory *memory, Scope scope, const char *what, Forgetting **ret, Error *error);
void forgetting_free(Forgetting *forgetting);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Forgetting, forgetting_free)

/* Returns how many things held it. Cut short, it can be run again. */
int forgetting_run(Forgetting *forgetting, bool dry, Error *error);
/* What the last run found, for a person: {"sentences", "counts", "untouched"}, and the same as text. What
 * it found may be local-only, so a `discreet` text has only the counts. */
json_t *forgetting_to_json(const Forgetting *forgetting);
char *forgetting_describe(const Forgetting *forgetting, bool discreet);
/* Finishes the purge of a run that was killed, if there was one. */
int forgetting_finish(Memory *memory, Error *error);

/* Takes a removed session's turns out of the store, with the summaries made of them. Its facts stay. */
int forget_session(const char *session, Error *error);

extern const char forgetting_limits[];
