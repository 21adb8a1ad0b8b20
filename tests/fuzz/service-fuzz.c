#include "service-fuzz.h"

#include <signal.h>
#include <sodium.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "daemon/api/reload.h"
#include "daemon/core/hangup.h"
#include "daemon/sections.h"
#include "daemon/wiring.h"
#include "varlink-types.h"

#define INTERFACE "io.llmd."

static const char settings[] = "[daemon]\nmemory = 64G\n"
                               "[rule user]\nuser = 1000\nallow = *\nfilters = redact\nwatermark = yes\n"
                               "[quota user]\nuser = 1000\ntokens_per_day = 1000\ncost_per_day = 1\n"
                               "[price m]\ninput = 1\n"
                               "[route r]\nbackend = p/x\nbackend = m\n"
                               "[route cached]\nbackend = m\ncache = semantic\ncache_model = e\n";

typedef struct Client {
    int fd;
    json_t *call; /* NULL if it is no JSON */
    GString *heard;
    bool has_hung_up;
} Client;

static const char *more_settings;
static Service service;
static Config *config;
static GArray *clients;
static json_t *types;

static void on_added(const Error *error, void *data)
{
    g_assert_null(error);
}

static Model *make_model(const char *name, json_t *capabilities)
{
    g_autoptr(json_t) record =
        json_pack("{ss ss ss s[s] si s{ss si so}}", "name", name, "digest", name, "directory", name, "files", "f.gguf",
                  "size", 1, "info", "architecture", "llama", "context", 512, "capabilities", capabilities);
    Model *model = NULL;

    g_assert_cmpint(model_new(record, &model, &(Error){0}), ==, 0);
    return model;
}

static void add_models(void)
{
    g_autoptr(GPtrArray) models = g_ptr_array_new_with_free_func((GDestroyNotify)model_unref);

    g_ptr_array_add(models, make_model("m", json_pack("[ss]", "completion", "tools")));
    g_ptr_array_add(models, make_model("e", json_pack("[ss]", "embedding", "rerank")));
    catalog_add(service.router->catalog, models, on_added, NULL);
    outside_settle();
}

void fuzz_service_add_settings(const char *text)
{
    more_settings = text;
}

static void prepare_process(void)
{
    g_autofree char *text = g_strconcat(settings, more_settings, NULL);
    Error error;

    unsetenv("NOTIFY_SOCKET");
    unsetenv("CREDENTIALS_DIRECTORY");
    signal(SIGPIPE, SIG_IGN);
    g_assert_cmpint(sodium_init(), >=, 0);
    loop_init();
    hangup_init();
    g_free(fuzz_write_file("llmd.conf", text, strlen(text)));
    if (config_load(fuzz_folder(), part_sections, &config, &error) < 0)
        g_error("%s", error.message);
    clients = g_array_new(FALSE, FALSE, sizeof(Client));
}

/* Returns whether there was anything. */
static bool listen_to(const Client *client)
{
    size_t n_before = client->heard->len;
    char bytes[4096];

    for (ssize_t n; (n = read(client->fd, bytes, sizeof bytes)) > 0;)
        g_string_append_len(client->heard, bytes, n);
    return client->heard->len > n_before;
}

void fuzz_service_call(uid_t uid, const char *message)
{
    Client client = {outside_connect(uid), .heard = g_string_new(NULL)};

    json_parse(message, strlen(message), NULL, &client.call, NULL);
    g_assert_cmpint(frame_send(client.fd, message, strlen(message) + 1, NULL, 0), ==, 0);
    shutdown(client.fd, SHUT_WR);
    g_array_append_val(clients, client);
    do
        outside_settle();
    while (listen_to(&client));
}

void fuzz_service_hang_up(void)
{
    for (size_t i = 0; i < clients->len; i++) {
        Client *client = &g_array_index(clients, Client, i);

        client->has_hung_up = true;
        shutdown(client->fd, SHUT_RDWR);
    }
    outside_settle();
}

void fuzz_service_take_turn(FuzzInput *input)
{
    g_autofree char *line = fuzz_take_line(input);
    g_autoptr(json_t) message = NULL;

    json_parse(line, strlen(line), NULL, &message, NULL);
    if (!line[0])
        fuzz_service_hang_up();
    else if (json_get(message, "method"))
        fuzz_service_call(json_get(message, "user") ? FUZZ_USER : FUZZ_ADMIN, line);
    else
        outside_speak_as_child(message);
}

static void learn_types(void)
{
    fuzz_service_call(FUZZ_USER, "{\"method\":\"org.varlink.service.GetInterfaceDescription\","
                                 "\"parameters\":{\"interface\":\"io.llmd\"}}");
    g_autoptr(json_t) reply = json_loads(g_array_index(clients, Client, 0).heard->str, 0, NULL);

    types = varlink_types_parse(json_get_string(json_get(reply, "parameters"), "description"));
}

bool fuzz_service_start(const json_t *records)
{
    Error error;

    if (!config)
        prepare_process();
    service = (Service){.home.kind = HOME_SYSTEM};
    g_strlcpy(service.home.config_dir, fuzz_folder(), PATH_MAX);
    g_snprintf(service.home.state_dir, PATH_MAX, "%s/state", fuzz_folder());
    g_assert_no_errno(g_mkdir_with_parents(service.home.state_dir, 0700));
    service_configure(&service, config);
    outside_set_records(records);
    if (!fuzz_succeeded(service_open(&service, &error), &error)) {
        fuzz_service_stop();
        return false;
    }
    add_models();
    if (!types)
        learn_types();
    return true;
}

/* `name` may be another interface's, which passes. */
static void assert_type(const char *kind, const char *name, const json_t *value)
{
    if (!g_str_has_prefix(name, INTERFACE))
        return;

    g_autofree char *key = g_strjoin(" ", kind, name + strlen(INTERFACE), NULL);
    g_autoptr(json_t) empty = json_object();
    varlink_types_assert(types, key, value ?: empty);
}

static void check_replies(const Client *client)
{
    const char *method = json_get_string(client->call, "method") ?: "";
    const GString *heard = client->heard;
    bool has_ended = false;

    for (size_t at = 0; at < heard->len;) {
        g_autoptr(json_t) reply = json_loads(heard->str + at, 0, NULL);
        const json_t *parameters = json_get(reply, "parameters");
        const char *error = json_get_string(reply, "error");

        g_assert_true(reply && !has_ended);
        has_ended = !json_is_true(json_get(reply, "continues"));
        g_assert_true(has_ended || (!error && json_is_true(json_get(client->call, "more"))));
        assert_type(error ? "error" : "reply", error ?: method, parameters);
        g_assert_cmpstr(error ? json_get_string(parameters, "message") : NULL, !=, "");
        if (!error)
            assert_type("method", method, json_get(client->call, "parameters"));
        at += strlen(heard->str + at) + 1;
        if (g_str_equal(method, INTERFACE "RedactStream"))
            at += (size_t)json_integer_value(json_get(parameters, "size"));
    }
    g_assert_true(has_ended || client->has_hung_up || json_is_true(json_get(client->call, "oneway")));
}

void fuzz_service_stop(void)
{
    service_close(&service);
    g_assert_cmpint(remove_tree(service.home.state_dir), ==, 0);
    for (size_t i = 0; i < clients->len; i++) {
        Client *client = &g_array_index(clients, Client, i);

        listen_to(client);
        check_replies(client);
        close(client->fd);
        json_decref(client->call);
        g_string_free(client->heard, TRUE);
    }
    g_array_set_size(clients, 0);
}
