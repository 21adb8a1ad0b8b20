/* engine.h: the daemon's side of one model's engine. It outlives any one process: it queues tasks while there is none,
 * and remembers how often the last ones died. The pool decides when a process starts and stops. */
#pragma once

#include "daemon/core/child.h"
#include "daemon/core/loop.h"
#include "daemon/route/backend.h"
#include "daemon/route/catalog.h"

typedef enum EngineState {
    ENGINE_DOWN,
    ENGINE_LOADING,
    ENGINE_READY,
    ENGINE_DRAINING, /* finishes what it has, and is given nothing new; but see engine_make_way() */
    ENGINE_STOPPING,
} EngineState;

/* Others only read these fields. */
typedef struct Engine {
    Model *model;
    ModelPlan plan;
    EngineState state;
    Child *child;
    EngineInfo info; /* once it has been ready */
    GQueue waiting;  /* of EngineTask, not yet sent */
    GHashTable *sent;
    Usage totals;
    int64_t started_usec, ready_usec, used_usec; /* on the monotonic clock */
    int64_t retry_usec;                          /* it may not start before this */
    Error failure;                               /* why not */
    int64_t wanted_usec;                         /* since when it has been down with tasks waiting */
    bool prefetched;                             /* the pool may set this */
    int64_t n_threads;
    json_t *files;

    bool makes_way;    /* it drains only so that another model can load... */
    Class rival_class; /* ...for a request of this class */

    bool is_trial; /* a trial sets this; it then uses neither the stored tuning nor the disk cache */

    const Catalog *catalog;
    json_t *info_json;
    char *cache_dir;
    double heat;
    int64_t heat_usec;
    int64_t paused_usec; /* when a task was last paused */
    int64_t timeout_usec, last_id;
    int n_failures;
    Timer *flush, *watchdog;
    LoopFunc changed;
    void *data;
} Engine;

/* `changed` is called whenever the pool may have something to decide; it must only take note. */
Engine *engine_new(Model *model, const Config *config, const Catalog *catalog, LoopFunc changed, void *data);
/* Takes its settings from the configuration. It must be down. */
void engine_configure(Engine *engine, const Config *config);
/* The part of that which a running one can follow too. */
void engine_set_timeout(Engine *engine, const Config *config);
/* It must be down, with no tasks. */
void engine_free(Engine *engine);

Task *engine_prepare(Engine *engine, const Work *work);
size_t engine_count_tasks(const Engine *engine);
/* Whether it has a task that is not paused. */
bool engine_is_computing(const Engine *engine);
/* The highest class among its tasks, or N_CLASSES. */
Class engine_get_class(const Engine *engine);
/* Its requests, each counting less the older it is. */
double engine_get_heat(const Engine *engine, int64_t now_usec);
void engine_set_threads(Engine *engine, int64_t n_threads);

/* These may end tasks, so they are for the pool's own turn on the loop. */
void engine_start(Engine *engine);
void engine_drain(Engine *engine);
/* Drains a ready engine for another model's request of `class`. While it waits for a lower class anyway, it still takes
 * requests of a higher one than that. It may be called again, with another class. */
void engine_make_way(Engine *engine, Class class);
/* Takes engine_make_way() back, unless it is too late. */
void engine_stay(Engine *engine);
void engine_refuse_waiting(Engine *engine, const Error *error);
/* Ends every task with `error`, and stops the process. */
void engine_abort(Engine *engine, const Error *error);
