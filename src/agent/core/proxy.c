#include "agent/core/proxy.h"

#include <glib.h>

int proxy_check(const char *setting, Error *error)
{
    static const char *const schemes[] = {"http", "https", "socks5", "socks5h", NULL};

    if (!setting || g_str_equal(setting, "none"))
        return 0;
    if (g_uri_is_valid(setting, G_URI_FLAGS_PARSE_RELAXED, NULL) &&
        g_strv_contains(schemes, g_uri_peek_scheme(setting)))
        return 0;
    return error_set_field(error, -EINVAL, "proxy", "must be none, or start with http://, https:// or socks5h://");
}

const char *proxy_for_request(const char *setting)
{
    return g_strcmp0(setting, "none") == 0 ? "" : setting;
}
