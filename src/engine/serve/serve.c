/* The engine's main mode: loads one model, and runs the daemon's requests until it hangs up. See engine-link.h. */
#include <string.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/adapters.h"
#include "engine/encode/encoder.h"
#include "engine/generate/generator.h"
#include "engine/modes.h"
#include "engine/placement.h"
#include "engine/sealed-model.h"
#include "engine/serve/tokenize.h"

/* Templates and schemas are walked by recursion. Untouched pages cost nothing. */
#define PREPARING_STACK_BYTES (64 << 20)

typedef struct Server {
    Loaded loaded;
    Placement placement;
    Runner *runner;
} Server;

static bool needs_no_computing(const Job *job)
{
    return job->request->task == TASK_TOKENIZE || job->request->task == TASK_LOAD;
}

static void obey(Server *server, json_t *message)
{
    EngineOrder order = {0};
    Error error;

    if (engine_order_read(message, &order, &error) < 0)
        g_error("llmd sent a malformed order: %s", error.message);

    Job *job = board_obey(server->loaded.board, &order);
    if (!job)
        return;

    job_emit(&(Event){.type = EVENT_STARTED, .usage.prompt_tokens = job->prepared.prompt_tokens}, job);
    if (needs_no_computing(job))
        tokenize_answer(&server->loaded, job);
    else
        board_start(server->loaded.board, job);
}

static void *read_orders(void *data)
{
    /* The daemon has applied its own limits. */
    static const JsonLimits limits = {INT64_MAX, INT64_MAX};
    g_auto(FrameReader) reader = {.max_bytes = SIZE_MAX / 2};
    Server *server = data;
    Error error = {0};

    for (json_t *message; channel_receive(&reader, CHANNEL_CHILD_FD, &limits, &message, &error) > 0;) {
        obey(server, message);
        json_decref(message);
        jobs_flush();
    }
    if (error.code == -EINVAL)
        log_error("cannot read llmd's order: %s", error.message);
    board_close(server->loaded.board);
    return NULL;
}

static void *prepare_jobs(void *data)
{
    Server *server = data;

    for (;;) {
        Job *job = board_take_unprepared(server->loaded.board);
        Prepared prepared = {0};
        Error error;
        int r = 0;

        if (!job->cancelled)
            r = needs_no_computing(job) ? tokenize_prepare(&server->loaded, server->runner, job, &prepared, &error)
                                        : server->runner->ops->prepare(server->runner, job, &prepared, &error);
        if (r < 0)
            job_fail(job, &error);
        else
            board_report_prepared(server->loaded.board, job, &prepared);
        jobs_flush();
    }
    return NULL;
}

static void run_jobs(Server *server)
{
    Board *board = server->loaded.board;
    Runner *runner = server->runner;

    for (;;) {
        board_take_news(board);
        if (board_is_closed(board))
            return;
        for (Job *job; (job = board_take_started(board));)
            runner->ops->add(runner, job);

        bool worked = runner->ops->step(runner);
        jobs_flush();
        if (!worked)
            board_wait(board);
    }
}

static int start_thread(void *(*func)(void *), Server *server, Error *error)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PREPARING_STACK_BYTES);
    int r = pthread_create(&thread, &attributes, func, server);
    pthread_attr_destroy(&attributes);
    return r == 0 ? 0 : error_set_errno(error, -r, "cannot start a thread");
}

static int read_template(const char *path, char **ret, Error *error)
{
    g_autoptr(GString) text = g_string_new(NULL);

    /* Its own code would tell the caller that the model is missing, or closed to them. */
    if (file_read(path, MAX_TEMPLATE_BYTES, text, error) < 0 || text_check_utf8(text->str, text->len, path, error) < 0)
        return error_set(error, -EIO, "template_file: %s", error->message);
    *ret = g_string_free(g_steal_pointer(&text), FALSE);
    return 0;
}

/* Nothing of a sealed model may leave this process in the clear: neither its weights, nor what they compute. */
static int unseal(Loaded *loaded, const json_t *seal, Error *error)
{
    json_t *files;

    if (placement_sandbox_flags(&loaded->settings) & SANDBOX_NETWORK)
        return error_set(error, -EINVAL, "rpc: the model is sealed, and would cross the network in the clear");

    int r = sealed_model_open(seal, loaded->files, &files, error);
    if (r < 0)
        return r;
    loaded->files = files;
    loaded->settings.disk_cache_bytes = 0;
    return 0;
}

static int confine(Loaded *loaded, const json_t *files, const char *cache_dir, Error *error)
{
    g_autofree const char **paths = runtime_paths(files);
    const char *write_paths[] = {cache_dir, NULL};
    Sandbox sandbox = {.flags = placement_sandbox_flags(&loaded->settings), .read_paths = paths};

    if (!cache_dir) {
        /* A trial leaves the model's disk cache as it is. */
    } else if (loaded->settings.disk_cache_bytes == 0) {
        /* An admin who turns the disk cache off expects the prompts in it to go. */
        remove_tree(cache_dir);
    } else if (g_mkdir_with_parents(cache_dir, 0700) < 0) {
        log_warning("there is no disk cache, since %s cannot be made: %s", cache_dir, g_strerror(errno));
    } else {
        loaded->cache_dir = cache_dir;
        sandbox.flags |= SANDBOX_WRITE;
        sandbox.write_paths = write_paths;
    }

    return runtime_start(&sandbox, error);
}

/* Leaves nothing on any device if it fails. */
static int open_model(Server *server, const json_t *job, const char *template, Error *error)
{
    Loaded *loaded = &server->loaded;

    int r = runtime_load_model(loaded->files, placement_to_params(&server->placement), &loaded->model, error);
    if (r < 0)
        return r;

    loaded->on_gpu = server->placement.n_gpu_layers > 0;
    loaded->vocab = vocab_new(loaded->model);
    loaded->prompter = prompter_new(loaded->model, loaded->vocab, template);
    r = (json_is_true(json_get(job, "generates")) ? generator_new : encoder_new)(loaded, &server->runner, error);
    if (r < 0) {
        g_clear_pointer(&loaded->prompter, prompter_free);
        g_clear_pointer(&loaded->vocab, vocab_free);
        g_clear_pointer(&loaded->model, llama_model_free);
    }
    return r;
}

static int load(Server *server, const json_t *job, Error *error)
{
    Loaded *loaded = &server->loaded;
    const char *name = json_get_string(job, "name");
    const json_t *seal = json_get(job, "seal");
    g_autoptr(json_t) adapters = json_array(), all_files = json_array();
    g_autofree char *template = NULL;
    int r;

    loaded->files = json_get(job, "files");
    if ((r = model_settings_read(json_get(job, "settings"), &loaded->settings, error)) < 0 ||
        (loaded->settings.template_file && (r = read_template(loaded->settings.template_file, &template, error)) < 0) ||
        (r = adapters_list_files(&loaded->settings, adapters, error)) < 0 ||
        (seal && (r = unseal(loaded, seal, error)) < 0))
        return r;

    json_array_extend(all_files, loaded->files);
    json_array_extend(all_files, adapters);
    if ((r = confine(loaded, seal ? adapters : all_files, json_get_string(job, "cache_dir"), error)) < 0 ||
        (r = placement_plan(name, all_files, &loaded->settings, &server->placement, error)) < 0)
        return r;

    loaded->settings.threads = loaded->settings.threads ?: runtime_count_cores();
    loaded->board = board_new();
    r = open_model(server, job, template, error);
    if (r < 0 && server->placement.n_gpu_layers > 0) {
        log_warning("%s falls back to the CPU: %s", name, error->message);
        server->placement = (Placement){0};
        r = open_model(server, job, template, error);
    }
    if (r < 0)
        return r;

    g_autofree char *device = placement_describe(&server->placement);
    EngineInfo info = {loaded->settings.threads, runtime_count_cores(), device};
    jobs_send(json_pack("{so}", "ready", fields_write(engine_info_fields, &info)));
    return 0;
}

int serve_run(const json_t *job, json_t **ret, Error *error)
{
    static Server server;

    int r = load(&server, job, error) ?: start_thread(prepare_jobs, &server, error)
                                      ?: start_thread(read_orders, &server, error);
    if (r < 0)
        return r;

    jobs_flush();
    run_jobs(&server);
    if (server.runner->ops->stop)
        server.runner->ops->stop(server.runner);
    /* The kernel frees a model much faster than libllama would, and the other threads need not be stopped. */
    _exit(EXIT_SUCCESS);
}
