#include "daemon/route/engine.h"

#include "base/log.h"
#include "daemon/route/engine-task.h"

/* The first death is forgiven at once. Each further one doubles the wait, until a process has lived for a while. */
#define FIRST_BACKOFF_USEC (500 * G_TIME_SPAN_MILLISECOND)
#define MAX_BACKOFF_USEC (32 * G_TIME_SPAN_SECOND)
#define HEALTHY_USEC G_TIME_SPAN_MINUTE

/* A caller who reads is paused too, for a moment, whenever the engine is quicker. */
#define STALL_USEC (2 * G_TIME_SPAN_SECOND)

#define HEAT_HALF_LIFE_USEC (10 * G_TIME_SPAN_MINUTE)

static void send_order(EngineTask *task, EngineOp op)
{
    EngineOrder order = {.op = op, .id = task->id, .weight = NAN, .threads = INT_UNSET, .allowance = task->allowance};

    if (op == OP_PREPARE)
        order = (EngineOrder){op,
                              task->id,
                              task->work.request->json,
                              task->work.domain,
                              task->work.owner,
                              task->work.weight,
                              INT_UNSET,
                              .watermark = task->work.watermark};
    /* While the tasks of a dead process are being failed, the end of one may make its caller cancel another. */
    if (task->engine->child)
        child_send(task->engine->child, fields_write(engine_order_fields, &order), NULL, 0);
}

static void end_task(EngineTask *task, Event *event)
{
    Engine *engine = task->engine;

    if (task->state == TASK_WAITING)
        g_queue_remove(&engine->waiting, task);
    else
        g_hash_table_remove(engine->sent, &task->id);

    event->usage.load_usec = task->load_usec;
    engine->totals.prompt_tokens += event->usage.prompt_tokens;
    engine->totals.cached_tokens += event->usage.cached_tokens;
    engine->totals.output_tokens += event->usage.output_tokens;
    engine->used_usec = g_get_monotonic_time();
    task->work.emit(event, task->work.data);
    g_free(task);

    timer_start(engine->flush, 0);
    engine->changed(engine->data);
}

static void fail_task(EngineTask *task, const Error *error)
{
    end_task(task, &(Event){.type = EVENT_ERROR, .error = error});
}

static void fail_sent(Engine *engine, const Error *error)
{
    g_autoptr(GList) tasks = g_hash_table_get_values(engine->sent);

    for (GList *item = tasks; item; item = item->next)
        fail_task(item->data, error);
}

void engine_refuse_waiting(Engine *engine, const Error *error)
{
    for (size_t n = engine->waiting.length; n > 0; n--)
        fail_task(g_queue_peek_head(&engine->waiting), error);
}

static void set_state(Engine *engine, EngineState state)
{
    engine->state = state;
    engine->makes_way = false;
    engine->wanted_usec = g_get_monotonic_time();
    timer_start(engine->flush, 0);
    engine->changed(engine->data);
}

static void stop_process(Engine *engine)
{
    if (engine->state == ENGINE_LOADING)
        child_kill(engine->child, "was stopped while loading");
    child_stop(engine->child);
    set_state(engine, ENGINE_STOPPING);
}

static gboolean is_unpaused(void *id, void *task, void *unused)
{
    return !((EngineTask *)task)->paused;
}

bool engine_is_computing(const Engine *engine)
{
    return g_hash_table_find(engine->sent, is_unpaused, NULL);
}

static Class class_of(const EngineTask *task)
{
    return task->work.request->class;
}

Class engine_get_class(const Engine *engine)
{
    Class highest = N_CLASSES;
    GHashTableIter iterator;
    EngineTask *task;

    for (const GList *item = engine->waiting.head; item; item = item->next)
        highest = MIN(highest, class_of(item->data));
    for (g_hash_table_iter_init(&iterator, engine->sent); g_hash_table_iter_next(&iterator, NULL, (void **)&task);)
        highest = MIN(highest, class_of(task));
    return highest;
}

double engine_get_heat(const Engine *engine, int64_t now_usec)
{
    return engine->heat * exp2((double)(engine->heat_usec - now_usec) / HEAT_HALF_LIFE_USEC);
}

void engine_set_threads(Engine *engine, int64_t n_threads)
{
    EngineOrder order = {.op = OP_THREADS, .weight = NAN, .threads = n_threads};

    if (engine->n_threads != n_threads)
        child_send(engine->child, fields_write(engine_order_fields, &order), NULL, 0);
    engine->n_threads = n_threads;
}

/* Callers that have stopped reading must not keep a model from being unloaded. */
static void finish_draining(Engine *engine)
{
    int64_t patience_usec = engine->paused_usec + STALL_USEC - g_get_monotonic_time();
    Error error;

    if (engine_is_computing(engine))
        return;
    if (g_hash_table_size(engine->sent) > 0 && patience_usec > 0) {
        timer_start(engine->flush, patience_usec);
        return;
    }
    error_set(&error, -ECANCELED, "'%s' was unloaded while its answer was not being read", engine->model->name);
    stop_process(engine);
    fail_sent(engine, &error);
}

static gboolean computes_below(void *id, void *task, void *other)
{
    return is_unpaused(id, task, NULL) && class_of(task) > class_of(other);
}

/* While it makes way, the lowest class that it computes gets nothing new, so the wait still ends. */
static bool takes(const Engine *engine, EngineTask *task)
{
    return engine->state == ENGINE_READY ||
           (engine->makes_way && class_of(task) < engine->rival_class && task->work.request->task != TASK_LOAD &&
            g_hash_table_find(engine->sent, computes_below, task));
}

/* Everything that calls back, but may be set off from inside a caller's call, happens here. */
static void on_flush(void *data)
{
    Engine *engine = data;
    g_autoptr(GList) tasks = g_list_copy(engine->waiting.head);

    for (GList *item = tasks; item; item = item->next) {
        EngineTask *task = item->data;

        if (task->cancelled) {
            end_task(task, &(Event){.type = EVENT_DONE, .reason = FINISH_CANCELLED});
        } else if (takes(engine, task)) {
            g_queue_remove(&engine->waiting, task);
            g_hash_table_insert(engine->sent, &task->id, task);
            task->state = TASK_PREPARING;
            task->load_usec = MAX(engine->ready_usec - task->created_usec, 0);
            send_order(task, OP_PREPARE);
            engine->changed(engine->data);
        }
    }
    if (engine->state == ENGINE_DRAINING)
        finish_draining(engine);
}

static void task_run(Task *base)
{
    EngineTask *task = (EngineTask *)base;

    task->state = TASK_STARTING;
    send_order(task, OP_RUN);
}

static void task_pause(Task *base, bool paused)
{
    EngineTask *task = (EngineTask *)base;

    task->paused = paused;
    if (paused)
        task->engine->paused_usec = g_get_monotonic_time();
    send_order(task, paused ? OP_PAUSE : OP_RESUME);
    task->engine->changed(task->engine->data);
    timer_start(task->engine->flush, 0);
}

static void task_cancel(Task *base)
{
    EngineTask *task = (EngineTask *)base;
    Engine *engine = task->engine;

    task->cancelled = true;
    if (task->state == TASK_WAITING) {
        timer_start(engine->flush, 0);
        return;
    }
    send_order(task, OP_CANCEL);
    /* A cancellation must be answered, so silence after one means that the engine hangs. */
    if (!timer_is_running(engine->watchdog))
        timer_start(engine->watchdog, engine->timeout_usec);
}

static void task_allow(Task *base, Allowance allowance)
{
    EngineTask *task = (EngineTask *)base;

    task->allowance = allowance;
    send_order(task, OP_ALLOW);
}

Task *engine_prepare(Engine *engine, const Work *work)
{
    static const TaskOps ops = {task_run, task_pause, task_cancel, task_allow};
    EngineTask *task = g_new(EngineTask, 1);

    *task = (EngineTask){.task = {&ops},
                         .work = *work,
                         .engine = engine,
                         .id = ++engine->last_id,
                         .created_usec = g_get_monotonic_time()};
    if (engine->waiting.length == 0)
        engine->wanted_usec = task->created_usec;
    engine->heat = engine_get_heat(engine, task->created_usec) + 1;
    engine->heat_usec = task->created_usec;
    g_queue_push_tail(&engine->waiting, task);
    timer_start(engine->flush, 0);
    engine->changed(engine->data);
    return &task->task;
}

static bool take_greeting(Engine *engine, json_t *message)
{
    json_t *info = json_get(message, "ready");

    if (!info) {
        error_from_json(message, &engine->failure);
        child_stop(engine->child);
        return true;
    }
    if (fields_read(engine_info_fields, info, &engine->info, NULL) < 0)
        return false;

    json_decref(engine->info_json);
    engine->info_json = json_incref(info);
    engine->n_threads = engine->info.threads;
    engine->ready_usec = engine->used_usec = g_get_monotonic_time();
    log_info("%s is ready on %s after %.1f s", engine->model->name, engine->info.device,
             (double)(engine->ready_usec - engine->started_usec) / G_USEC_PER_SEC);
    set_state(engine, ENGINE_READY);
    return true;
}

static bool take_report(Engine *engine, json_t *message)
{
    int64_t id = json_integer_value(json_get(message, "id"));
    EngineTask *task = g_hash_table_lookup(engine->sent, &id);
    Prepared prepared;
    Usage usage = {0};
    Event event;
    Error error;

    if (!task)
        return false;

    if (json_get(message, "error")) {
        error_from_json(message, &error);
        fields_read(usage_fields, json_get(message, "usage"), &usage, NULL);
        end_task(task, &(Event){.type = EVENT_ERROR, .error = &error, .usage = usage});
    } else if (json_get(message, "exhausted")) {
        if (task->state != TASK_RUNNING || !task->allowance.more ||
            fields_read(usage_fields, json_get(message, "exhausted"), &usage, NULL) < 0)
            return false;
        task->allowance.more = false;
        if (!task->cancelled)
            task->work.exhausted(&usage, task->work.data);
    } else if (json_get(message, "prepared")) {
        if (task->state != TASK_PREPARING ||
            fields_read(prepared_fields, json_get(message, "prepared"), &prepared, NULL) < 0)
            return false;
        task->state = TASK_PREPARED;
        if (!task->cancelled)
            task->work.prepared(&prepared, task->work.data);
    } else if (event_from_json(json_get(message, "event"), &event, &error) < 0 || !engine_task_admit(task, &event)) {
        return false;
    } else if (event_is_last(&event)) {
        end_task(task, &event);
    } else {
        task->work.emit(&event, task->work.data);
    }
    return true;
}

static gboolean is_cancelled(void *id, void *task, void *unused)
{
    return ((EngineTask *)task)->cancelled;
}

static void on_message(json_t *message, void *data)
{
    Engine *engine = data;

    if (!(engine->state == ENGINE_LOADING ? take_greeting(engine, message) : take_report(engine, message)))
        child_kill(engine->child, "broke the protocol");
    /* This message may have been on its way before the cancellation that is awaited. */
    if (timer_is_running(engine->watchdog) && g_hash_table_find(engine->sent, is_cancelled, NULL))
        timer_start(engine->watchdog, engine->timeout_usec);
    else
        timer_stop(engine->watchdog);
}

static void on_watchdog(void *data)
{
    child_kill(((Engine *)data)->child, "did not answer within engine_timeout");
}

/* A request that the engine never acknowledged may have been sent to a process that was dead already. */
static void requeue_unprepared(Engine *engine)
{
    GHashTableIter iterator;
    EngineTask *task;

    g_hash_table_iter_init(&iterator, engine->sent);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&task))
        if (task->state == TASK_PREPARING && !task->resent) {
            g_hash_table_iter_remove(&iterator);
            task->state = TASK_WAITING;
            task->resent = true;
            g_queue_push_head(&engine->waiting, task);
        }
}

static void note_failure(Engine *engine, bool was_loading)
{
    int64_t now = g_get_monotonic_time();

    if (!was_loading && now - engine->ready_usec > HEALTHY_USEC)
        engine->n_failures = 0;
    if (engine->n_failures++ > 0)
        engine->retry_usec = now + MIN(FIRST_BACKOFF_USEC << MIN(engine->n_failures - 2, 16), MAX_BACKOFF_USEC);

    error_prefix(&engine->failure, was_loading ? "cannot load '%s'" : "'%s' stopped", engine->model->name);
    engine->failure.code = -EHOSTDOWN;
    log_warning("%s", engine->failure.message);

    if (was_loading)
        engine_refuse_waiting(engine, &engine->failure);
    requeue_unprepared(engine);
    fail_sent(engine, &engine->failure);
}

static void on_exited(const char *how, void *data)
{
    Engine *engine = data;
    EngineState state = engine->state;

    engine->child = NULL;
    timer_stop(engine->watchdog);
    set_state(engine, ENGINE_DOWN);
    if (state == ENGINE_STOPPING) {
        log_info("%s is unloaded", engine->model->name);
        engine->n_failures = 0;
        return;
    }

    if (engine->failure.code == 0)
        error_set(&engine->failure, -EHOSTDOWN, "its engine %s%s", how,
                  g_str_has_suffix(how, "SIGKILL") ? ", perhaps for lack of memory" : "");
    note_failure(engine, state == ENGINE_LOADING);
}

static json_t *choose_settings(const Engine *engine)
{
    json_t *settings = json_copy(engine->plan.json);

    if (!engine->is_trial)
        json_object_update_missing(settings, catalog_get_tuning(engine->catalog, engine->model));
    /* It may have been tuned before it got a KV type that needs flash attention. */
    if (engine->plan.settings.kv_type != KV_F16 && !json_get(engine->plan.json, "flash_attention"))
        json_object_del(settings, "flash_attention");
    return settings;
}

void engine_start(Engine *engine)
{
    static const ChildOps ops = {on_message, on_exited};

    g_assert(engine->state == ENGINE_DOWN);
    engine->failure = (Error){0};
    engine->totals = (Usage){0};
    engine->prefetched = false;
    engine->started_usec = g_get_monotonic_time();
    if (child_spawn(PROGRAM_ENGINE, "serve", &ops, engine, &engine->child, &engine->failure) < 0) {
        note_failure(engine, true);
        return;
    }

    child_send(engine->child,
               json_pack("{ss sO so sb so* so*}", "name", engine->model->name, "files", engine->files, "settings",
                         choose_settings(engine), "generates", model_can(engine->model, "completion"), "cache_dir",
                         engine->is_trial ? NULL : json_string_lossy(engine->cache_dir, -1), "seal",
                         engine->model->seal ? model_describe_seal(engine->model, engine->model->seal) : NULL),
               NULL, 0);
    timer_start(engine->watchdog, engine->timeout_usec);
    set_state(engine, ENGINE_LOADING);
}

void engine_drain(Engine *engine)
{
    engine->makes_way = false;
    if (engine->state == ENGINE_READY)
        set_state(engine, ENGINE_DRAINING);
    else if (engine->state == ENGINE_LOADING)
        stop_process(engine);
}

void engine_make_way(Engine *engine, Class class)
{
    if (engine->state == ENGINE_READY)
        set_state(engine, ENGINE_DRAINING);
    else if (class != engine->rival_class)
        timer_start(engine->flush, 0);
    engine->makes_way = true;
    engine->rival_class = class;
}

void engine_stay(Engine *engine)
{
    if (engine->makes_way)
        set_state(engine, ENGINE_READY);
}

void engine_abort(Engine *engine, const Error *error)
{
    if (engine->state != ENGINE_DOWN && engine->state != ENGINE_STOPPING)
        stop_process(engine);
    engine_refuse_waiting(engine, error);
    fail_sent(engine, error);
}

size_t engine_count_tasks(const Engine *engine)
{
    return engine->waiting.length + g_hash_table_size(engine->sent);
}

void engine_set_timeout(Engine *engine, const Config *config)
{
    engine->timeout_usec = config->limits.engine_timeout_sec * G_USEC_PER_SEC;
}

void engine_configure(Engine *engine, const Config *config)
{
    model_plan_clear(&engine->plan);
    model_plan(engine->model, config, &engine->plan);
    engine_set_timeout(engine, config);
}

Engine *engine_new(Model *model, const Config *config, const Catalog *catalog, LoopFunc changed, void *data)
{
    Engine *engine = g_new(Engine, 1);

    *engine = (Engine){.model = model_ref(model),
                       .catalog = catalog,
                       .sent = g_hash_table_new(g_int64_hash, g_int64_equal),
                       .files = catalog_get_paths(catalog, model),
                       .cache_dir = catalog_get_cache_dir(catalog, model->name),
                       .flush = timer_new(on_flush, engine),
                       .watchdog = timer_new(on_watchdog, engine),
                       .changed = changed,
                       .data = data};
    engine_configure(engine, config);
    return engine;
}

void engine_free(Engine *engine)
{
    g_assert(engine->state == ENGINE_DOWN && engine_count_tasks(engine) == 0);
    timer_free(engine->flush);
    timer_free(engine->watchdog);
    g_hash_table_unref(engine->sent);
    json_decref(engine->files);
    json_decref(engine->info_json);
    g_free(engine->cache_dir);
    model_plan_clear(&engine->plan);
    model_unref(engine->model);
    g_free(engine);
}
