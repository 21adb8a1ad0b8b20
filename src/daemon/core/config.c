#include "daemon/core/config.h"

#include <string.h>

#include "base/log.h"
#include "base/tcp.h"
#include "daemon/core/memory.h"

#define AT(member) offsetof(Config, member)

static const Config defaults = {
    .daemon = {.idle_exit_sec = 600, .stop_timeout_sec = 30},
    .limits = {.request_bytes = 32 << 20,
               .json = {JSON_DEFAULT_MAX_DEPTH, JSON_DEFAULT_MAX_VALUES},
               .connections_per_user = 1024,
               .requests_per_user = 512,
               .bytes_per_user = 256 << 20,
               .client_timeout_sec = 300,
               .engine_timeout_sec = 900},
    .http = {.loopback_identity = true,
             .user_header = "X-OpenWebUI-User-Id",
             .keep_alive_sec = 15,
             .header_bytes = 16 << 10,
             .guest_connections = 1024,
             .guest_timeout_sec = 10},
    .providers = {.connect_timeout_sec = 10,
                  .stall_timeout_sec = 600,
                  .answer_bytes = 64 << 20,
                  .retries = 2,
                  .retry_delay_sec = 0.5,
                  .max_retry_wait_sec = 10,
                  .key_cooldown_sec = 60,
                  .breaker_failures = 5,
                  .breaker_time_sec = 5,
                  .check_interval_sec = 30,
                  .max_tokens = 32000,
                  .reasoning_memory_bytes = 16 << 20,
                  .prompt_cache = PROMPT_CACHE_SHORT},
};

static const Field daemon_fields[] = {
    {"memory", FIELD_INT, AT(daemon.memory_bytes), 0, 0x1p50, .unit = UNIT_BYTES},
    {"idle_exit", FIELD_INT, AT(daemon.idle_exit_sec), 1, INT32_MAX, .unit = UNIT_SECONDS},
    {"stop_timeout", FIELD_INT, AT(daemon.stop_timeout_sec), 0, INT32_MAX, .unit = UNIT_SECONDS},
    {0},
};

static const Field limits_fields[] = {
    {"request_size", FIELD_INT, AT(limits.request_bytes), 1024, 1 << 30, .unit = UNIT_BYTES},
    {"json_depth", FIELD_INT, AT(limits.json.max_depth), 16, 1024},
    {"json_values", FIELD_INT, AT(limits.json.max_values), 1024, INT32_MAX},
    {"connections_per_user", FIELD_INT, AT(limits.connections_per_user), 1, INT32_MAX},
    {"requests_per_user", FIELD_INT, AT(limits.requests_per_user), 1, INT32_MAX},
    {"bytes_per_user", FIELD_INT, AT(limits.bytes_per_user), 1024, 0x1p50, .unit = UNIT_BYTES},
    {"client_timeout", FIELD_INT, AT(limits.client_timeout_sec), 1, INT32_MAX, .unit = UNIT_SECONDS},
    {"engine_timeout", FIELD_INT, AT(limits.engine_timeout_sec), 1, INT32_MAX, .unit = UNIT_SECONDS},
    {0},
};

static const Field http_fields[] = {
    {"listen", FIELD_STRING, AT(http.listen)},
    {"certificate_file", FIELD_STRING, AT(http.certificate_file), .unit = UNIT_PATH},
    {"key_file", FIELD_STRING, AT(http.key_file), .unit = UNIT_PATH},
    {"loopback_identity", FIELD_BOOL, AT(http.loopback_identity)},
    {"hosts", FIELD_STRINGS, AT(http.hosts)},
    {"origins", FIELD_STRINGS, AT(http.origins)},
    {"user_header", FIELD_STRING, AT(http.user_header)},
    {"keep_alive", FIELD_INT, AT(http.keep_alive_sec), 1, 86400, .unit = UNIT_SECONDS},
    {"header_size", FIELD_INT, AT(http.header_bytes), 4096, 1 << 20, .unit = UNIT_BYTES},
    {"guest_connections", FIELD_INT, AT(http.guest_connections), 1, INT32_MAX},
    {"guest_timeout", FIELD_INT, AT(http.guest_timeout_sec), 1, 86400, .unit = UNIT_SECONDS},
    {0},
};

static const Field hub_fields[] = {
    {"endpoint", FIELD_STRING, AT(hub.endpoint)},
    {"token_file", FIELD_STRING, AT(hub.token_file), .unit = UNIT_PATH},
    {"proxy", FIELD_STRING, AT(hub.proxy)},
    {"no_proxy", FIELD_STRING, AT(hub.no_proxy)},
    {"stall_timeout", FIELD_INT, AT(hub.stall_timeout_sec), 1, 86400, .unit = UNIT_SECONDS},
    {0},
};

static const char *const prompt_cache_names[] = {"off", "5m", "1h", NULL};
static const Field providers_fields[] = {
    {"connect_timeout", FIELD_INT, AT(providers.connect_timeout_sec), 1, 3600, .unit = UNIT_SECONDS},
    {"stall_timeout", FIELD_INT, AT(providers.stall_timeout_sec), 1, 86400, .unit = UNIT_SECONDS},
    {"answer_size", FIELD_INT, AT(providers.answer_bytes), 1024, 1 << 30, .unit = UNIT_BYTES},
    {"retries", FIELD_INT, AT(providers.retries), 0, 100},
    {"retry_delay", FIELD_REAL, AT(providers.retry_delay_sec), 0, 3600, .unit = UNIT_SECONDS},
    {"max_retry_wait", FIELD_INT, AT(providers.max_retry_wait_sec), 0, 3600, .unit = UNIT_SECONDS},
    {"key_cooldown", FIELD_INT, AT(providers.key_cooldown_sec), 0, 86400, .unit = UNIT_SECONDS},
    {"breaker_failures", FIELD_INT, AT(providers.breaker_failures), 0, 1e6},
    {"breaker_time", FIELD_INT, AT(providers.breaker_time_sec), 1, 86400, .unit = UNIT_SECONDS},
    {"check_interval", FIELD_INT, AT(providers.check_interval_sec), 0, 86400, .unit = UNIT_SECONDS},
    {"max_tokens", FIELD_INT, AT(providers.max_tokens), 1, INT32_MAX},
    {"reasoning_memory", FIELD_INT, AT(providers.reasoning_memory_bytes), 0, 1 << 30, .unit = UNIT_BYTES},
    {"prompt_cache", FIELD_ENUM, AT(providers.prompt_cache), .names = prompt_cache_names},
    {"buy_priority", FIELD_BOOL, AT(providers.buy_priority)},
    {0},
};

static const Field *find_model_field(const char *name)
{
    return fields_find(model_settings_fields, name) ?: fields_find(sampling_fields, name);
}

static int check_model_values(json_t *values, Error *error)
{
    ModelSettings checked;

    return model_settings_read(values, &checked, error);
}

static const Section sections[] = {
    {"daemon", daemon_fields},
    {"limits", limits_fields},
    {"http", http_fields},
    {"hub", hub_fields},
    {"providers", providers_fields},
    {"models", .find_field = find_model_field, .check_values = check_model_values},
    {"model", .named = true, .find_field = find_model_field, .check_values = check_model_values},
    {0},
};

/* What people copy from a browser's address bar would never match. */
static int check_web_patterns(const HttpSettings *http, Error *error)
{
    for (size_t i = 0; i < json_array_size(http->origins); i++) {
        const char *origin = json_string_value(json_array_get(http->origins, i)), *mark = strstr(origin, "://");

        if (strchr(mark ? mark + strlen("://") : origin, '/'))
            return error_set(error, -EINVAL, "[http] origins: write '%s' without a path or a last slash", origin);
        if (!mark && !strchr(origin, '*') && !g_str_equal(origin, "null"))
            return error_set(error, -EINVAL, "[http] origins: write '%s' after its scheme, such as http://", origin);
    }
    for (size_t i = 0; i < json_array_size(http->hosts); i++) {
        const char *host = json_string_value(json_array_get(http->hosts, i));

        if (strpbrk(host, ":/"))
            return error_set(error, -EINVAL, "[http] hosts: write '%s' as a bare name, without a scheme or port", host);
    }
    return 0;
}

int config_load(const char *dir, const Section *const *parts, Config **ret, Error *error)
{
    g_autoptr(Config) config = g_rc_box_new(Config);

    *config = defaults;
    settings_init(&config->settings, "llmd.conf", config, sections, parts);
    int r = settings_read(&config->settings, dir, error);
    if (r < 0)
        return r;

    if (config->http.listen && tcp_check_listen_address(config->http.listen, error) < 0)
        return error_prefix(error, "[http] listen");
    if (check_web_patterns(&config->http, error) < 0)
        return -EINVAL;
    if (!config->http.certificate_file != !config->http.key_file)
        return error_set(error, -EINVAL, "[http] needs both certificate_file and key_file, or neither");
    if (config->hub.token_file && secret_read(config->hub.token_file, &config->hub.token, error) < 0)
        return error_prefix(error, "[hub] token_file");

    if (settings_finish(&config->settings, error) < 0)
        return error->code;

    /* The rest is left to the page cache and to other programs. */
    if (config->daemon.memory_bytes == 0)
        config->daemon.memory_bytes = memory_get_limit() / 10 * 8;
    *ret = g_steal_pointer(&config);
    return 0;
}

Config *config_ref(Config *config)
{
    return g_rc_box_acquire(config);
}

static void config_clear(void *data)
{
    Config *config = data;

    settings_clear(&config->settings);
    secret_free(config->hub.token);
}

void config_unref(Config *config)
{
    if (config)
        g_rc_box_release_full(config, config_clear);
}

const GPtrArray *config_list(const Config *config, const Section *section)
{
    return settings_list(&config->settings, section);
}

const void *config_find(const Config *config, const Section *section, const char *name)
{
    return settings_find(&config->settings, section, name);
}

json_t *config_get_model_settings(const Config *config, const char *model)
{
    g_autoptr(json_t) specific = json_object();
    json_t *settings = json_object(), *entry;
    size_t i;

    json_array_foreach(config->settings.sections, i, entry) {
        const char *section = json_get_string(entry, "section");

        if (strcmp(section, "models") == 0)
            json_object_update(settings, json_get(entry, "values"));
        else if (strcmp(section, "model") == 0 && name_matches(json_get_string(entry, "name"), model))
            json_object_update(specific, json_get(entry, "values"));
    }
    json_object_update(settings, specific);
    json_object_del(settings, "labels");
    return settings;
}

void config_log_warnings(const json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++)
        log_warning("%s", json_string_value(json_array_get(warnings, i)));
}
