#include "daemon/route/engine-pool.h"

#include "daemon/route/residency.h"

/* A request sits out a back-off that is shorter than this, and is refused during a longer one. */
#define PATIENCE_USEC (5 * G_TIME_SPAN_SECOND)

typedef struct Unload {
    DoneFunc done;
    void *data;
} Unload;

typedef struct Entry {
    Engine *engine;
    bool retired; /* its model was removed or replaced */
    bool stale;   /* the configuration has changed since its engine read it */
    GArray *unloads;
} Entry;

struct EnginePool {
    const Config *config;
    Catalog *catalog;
    GPtrArray *entries;
    Timer *turn;
    bool stopping;
};

static void entry_free(void *data)
{
    Entry *entry = data;

    engine_free(entry->engine);
    g_array_unref(entry->unloads);
    g_free(entry);
}

static Entry *find_entry(EnginePool *pool, const json_t *record)
{
    for (size_t i = 0; i < pool->entries->len; i++) {
        Entry *entry = pool->entries->pdata[i];

        if (entry->engine->model->record == record)
            return entry;
    }
    return NULL;
}

static void request_turn(void *data)
{
    timer_start(((EnginePool *)data)->turn, 0);
}

static void finish_unloads(Entry *entry)
{
    for (size_t i = 0; i < entry->unloads->len; i++) {
        const Unload *unload = &g_array_index(entry->unloads, Unload, i);

        unload->done(NULL, unload->data);
        loop_release();
    }
    g_array_set_size(entry->unloads, 0);
}

/* Each of these three returns when it wants to look at the engine again, or INT64_MAX. */

static int64_t consider_backing_off(Engine *engine, int64_t now)
{
    Error error = engine->failure;

    if (engine->waiting.length == 0 || engine->retry_usec <= now)
        return INT64_MAX;
    if (engine->retry_usec - now <= PATIENCE_USEC)
        return engine->retry_usec;

    error.retry_after_sec = (engine->retry_usec - now) / G_USEC_PER_SEC + 1;
    error_prefix(&error, "waiting %" G_GINT64_FORMAT " s before another try", error.retry_after_sec);
    engine_refuse_waiting(engine, &error);
    return INT64_MAX;
}

static int64_t consider_idling_out(Engine *engine, int64_t now)
{
    int64_t expiry = engine->used_usec + engine->plan.settings.idle_sec * G_USEC_PER_SEC;

    if (engine_count_tasks(engine) > 0 || engine->plan.settings.pin)
        return INT64_MAX;
    if (expiry > now)
        return expiry;
    engine_drain(engine);
    return INT64_MAX;
}

static int64_t consider(EnginePool *pool, Entry *entry, int64_t now)
{
    Engine *engine = entry->engine;
    Error error;

    if (pool->stopping) {
        error_set(&error, -EHOSTDOWN, "llmd is stopping");
        engine_abort(engine, &error);
    } else if (entry->retired) {
        error_set(&error, -EHOSTDOWN, "'%s' was removed or replaced just now; try again", engine->model->name);
        engine_refuse_waiting(engine, &error);
    }
    if (entry->retired || entry->unloads->len > 0)
        engine_drain(engine);

    if (engine->state == ENGINE_READY)
        return consider_idling_out(engine, now);
    if (engine->state != ENGINE_DOWN)
        return INT64_MAX;
    if (entry->stale)
        engine_configure(engine, pool->config);
    entry->stale = false;
    finish_unloads(entry);
    return consider_backing_off(engine, now);
}

static void on_turn(void *data)
{
    EnginePool *pool = data;
    g_autoptr(GPtrArray) engines = g_ptr_array_new();
    int64_t now = g_get_monotonic_time(), next = INT64_MAX, wanted;

    while (engines->len < pool->entries->len) {
        Entry *entry = pool->entries->pdata[engines->len];

        wanted = consider(pool, entry, now);
        next = MIN(next, wanted);
        if (entry->retired && entry->engine->state == ENGINE_DOWN && engine_count_tasks(entry->engine) == 0)
            g_ptr_array_remove_index(pool->entries, engines->len);
        else
            g_ptr_array_add(engines, entry->engine);
    }

    wanted = residency_start_wanted(engines, pool->config->daemon.memory_bytes, now);
    next = MIN(next, wanted);
    residency_share_cores(engines);
    if (next < INT64_MAX && !timer_is_running(pool->turn))
        timer_start(pool->turn, next - now);
}

static void on_model_changed(const json_t *old_record, const json_t *new_record, void *data)
{
    Entry *entry = find_entry(data, old_record);

    if (entry) {
        entry->retired = true;
        request_turn(data);
    }
}

EnginePool *engine_pool_new(const Config *config, Catalog *catalog)
{
    EnginePool *pool = g_new(EnginePool, 1);

    *pool = (EnginePool){config, catalog, g_ptr_array_new_with_free_func(entry_free), timer_new(on_turn, pool)};
    store_watch(catalog->store, CATALOG_MODELS, on_model_changed, pool);
    return pool;
}

void engine_pool_reconfigure(EnginePool *pool)
{
    for (size_t i = 0; i < pool->entries->len; i++) {
        Entry *entry = pool->entries->pdata[i];

        entry->stale = true;
        engine_set_timeout(entry->engine, pool->config);
    }
    request_turn(pool);
}

void engine_pool_stop(EnginePool *pool)
{
    pool->stopping = true;
    on_turn(pool);
}

void engine_pool_free(EnginePool *pool)
{
    if (!pool)
        return;
    g_ptr_array_unref(pool->entries);
    timer_free(pool->turn);
    g_free(pool);
}

static Entry *get_entry(EnginePool *pool, Model *model)
{
    Entry *entry = find_entry(pool, model->record);

    if (entry)
        return entry;

    /* The engine serves everybody, by whichever route its first request came. */
    g_autoptr(Model) plain = model_copy(model, NULL);
    entry = g_new0(Entry, 1);
    entry->engine = engine_new(plain, pool->config, pool->catalog, request_turn, pool);
    entry->unloads = g_array_new(FALSE, FALSE, sizeof(Unload));
    g_ptr_array_add(pool->entries, entry);
    return entry;
}

Task *engine_pool_prepare(EnginePool *pool, const Work *work)
{
    return engine_prepare(get_entry(pool, work->model)->engine, work);
}

void engine_pool_unload(EnginePool *pool, Model *model, DoneFunc done, void *data)
{
    loop_hold();
    g_array_append_vals(get_entry(pool, model)->unloads, &(Unload){done, data}, 1);
    request_turn(pool);
}

const Engine *engine_pool_find(EnginePool *pool, const Model *model)
{
    const Entry *entry = find_entry(pool, model->record);

    return entry ? entry->engine : NULL;
}

const Engine *engine_pool_find_running(EnginePool *pool, const Model *model)
{
    const Engine *engine = engine_pool_find(pool, model);

    return engine && engine->child ? engine : NULL;
}

GPtrArray *engine_pool_list_running(EnginePool *pool)
{
    GPtrArray *engines = g_ptr_array_new();

    for (size_t i = 0; i < pool->entries->len; i++) {
        const Entry *entry = pool->entries->pdata[i];

        if (entry->engine->child)
            g_ptr_array_add(engines, entry->engine);
    }
    return engines;
}
