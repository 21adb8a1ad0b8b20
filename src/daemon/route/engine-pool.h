/* engine-pool.h: decides when each local model's engine runs: on demand and as memory allows, after a back-off if it
 * keeps dying, and no longer than it is used. */
#pragma once

#include "daemon/route/catalog.h"
#include "daemon/route/engine.h"

typedef struct EnginePool EnginePool;

EnginePool *engine_pool_new(const Config *config, Catalog *catalog);
/* The configuration has changed. Each engine follows its model's settings from its next start. */
void engine_pool_reconfigure(EnginePool *pool);
/* Ends all tasks and stops all engines. Free the pool after loop_finish(). */
void engine_pool_stop(EnginePool *pool);
void engine_pool_free(EnginePool *pool);

Task *engine_pool_prepare(EnginePool *pool, const Work *work);
/* Calls `done` once the model's running requests have ended and its process has gone. */
void engine_pool_unload(EnginePool *pool, Model *model, DoneFunc done, void *data);

/* NULL if the model has not been used. */
const Engine *engine_pool_find(EnginePool *pool, const Model *model);
/* The model's engine if it has a process, or NULL. */
const Engine *engine_pool_find_running(EnginePool *pool, const Model *model);
/* Of const Engine: those that have a process. */
GPtrArray *engine_pool_list_running(EnginePool *pool);
