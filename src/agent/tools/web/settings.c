#include "agent/tools/web/settings.h"

#include <string.h>

#include "agent/core/proxy.h"
#include "agent/tools/web/address.h"

static const Field fields[] = {
    {"proxy", FIELD_STRING, offsetof(WebSettings, proxy)},
    {"proxy_resolves", FIELD_BOOL, offsetof(WebSettings, proxy_resolves)},
    {"allow_private", FIELD_STRINGS, offsetof(WebSettings, allow_private)},
    {"browser", FIELD_STRING, offsetof(WebSettings, browser)},
    {"max_size", FIELD_INT, offsetof(WebSettings, max_bytes), 1024, 32 << 20, .unit = UNIT_BYTES},
    {"max_redirects", FIELD_INT, offsetof(WebSettings, max_redirects), 0, 100},
    {"max_images", FIELD_INT, offsetof(WebSettings, max_images), 0, 10000},
    {"timeout", FIELD_INT, offsetof(WebSettings, timeout_sec), 1, 3600, .unit = UNIT_SECONDS},
    {"searxng", FIELD_STRING, offsetof(WebSettings, searxng)},
    {"search_results", FIELD_INT, offsetof(WebSettings, n_results), 1, 50},
    {0},
};

static bool is_web_url(const char *url)
{
    static const char *const schemes[] = {"http", "https", NULL};

    return g_uri_is_valid(url, G_URI_FLAGS_PARSE_RELAXED, NULL) && g_strv_contains(schemes, g_uri_peek_scheme(url));
}

static int check_private(const json_t *entries, Error *error)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_string_value(json_array_get(entries, i));

        if (strpbrk(entry, "/:") && !ip_is_range(entry))
            return error_set_field(error, -EINVAL, "allow_private",
                                   "takes hosts, addresses and ranges such as 10.0.0.0/8, without ports, not '%s'",
                                   entry);
    }
    return 0;
}

static int accept_value(void *entry, const Field *field, Error *error)
{
    const WebSettings *settings = entry;

    if (settings->searxng && !is_web_url(settings->searxng))
        return error_set_field(error, -EINVAL, "searxng", "must start with http:// or https://");
    return proxy_check(settings->proxy, error) ?: check_private(settings->allow_private, error);
}

static const WebSettings defaults = {
    .max_bytes = 10 << 20, .max_redirects = 10, .max_images = 100, .timeout_sec = 60, .n_results = 8};

const Section web_section = {"web", fields, .size = sizeof defaults, .defaults = &defaults, .accept = accept_value};

const WebSettings *web_settings(void)
{
    return config_find(&web_section, NULL);
}
