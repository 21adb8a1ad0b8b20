/* A URL, and references from it. libcurl must find the very host that was judged. Each part is also a $no_proxy,
 * which covers a host only by its name, a domain above it or a range. Nothing is looked up or fetched. */
#include <curl/curl.h>

#include "agent-fuzz.h"
#include "agent/tools/web/address.h"
#include "agent/tools/web/route.h"

static void check_address(const char *text)
{
    Ip address, again;

    ip_is_range(text);
    if (!ip_parse(text, &address))
        return;

    IpText spelled = ip_to_text(&address);
    g_assert_true(ip_parse(spelled.text, &again) && ip_is_in(&address, spelled.text));
    g_assert_cmpmem(&address, sizeof address, &again, sizeof again);
    if (IN6_IS_ADDR_LOOPBACK(&address) || g_str_has_prefix(spelled.text, "127."))
        g_assert_cmpstr(ip_classify(&address), ==, "loopback");
    else
        ip_classify(&address);
}

static void check_curl_agrees(const Url *url)
{
    g_autofree char *wanted = g_strdup_printf(strchr(url->host, ':') ? "[%s]" : "%s", url->host);
    CURLU *parsed = curl_url();
    char *host = NULL;

    if (curl_url_set(parsed, CURLUPART_URL, url->text, 0) == CURLUE_OK) {
        curl_url_get(parsed, CURLUPART_HOST, &host, 0);
        g_assert_cmpstr(host, ==, wanted);
    }
    curl_free(host);
    curl_url_cleanup(parsed);
}

static bool is_named_in(const char *host, const char *list)
{
    g_autofree char *lower = g_ascii_strdown(list, -1), *dotted = g_strconcat(".", host, ".", NULL);
    g_auto(GStrv) entries = g_strsplit_set(lower, ", \t\r\n", -1);
    Ip address;
    bool is_address = ip_parse(host, &address);

    for (char **entry = entries; *entry; entry++) {
        const char *start = *entry + (**entry == '.');
        g_autofree char *bare = g_strndup(start, strlen(start) - g_str_has_suffix(start, "."));
        g_autofree char *end = g_strconcat(".", bare, ".", NULL);

        if (is_address ? ip_is_in(&address, bare) : g_str_has_suffix(dotted, end))
            return true;
    }
    return false;
}

static void check_no_proxy(const char *host, const char *list)
{
    g_autofree char *upper = g_ascii_strup(host, -1), *longer = g_strconcat(list, ",\t", upper, "\r\n", NULL);
    bool is_named = route_skips_proxy(host, "") || is_named_in(host, list);

    g_assert_true(route_skips_proxy(host, longer));
    /* A pattern may cover more. */
    g_assert_true(route_skips_proxy(host, list) ? is_named || strpbrk(list, "*?") : !is_named);
}

static void check_url(const char *text, const char *base, Url *ret)
{
    g_auto(Url) again = {0};
    Error error = {0};

    check_address(text);
    fuzz_succeeded(url_parse(text, base, ret, &error), &error);
    if (!ret->text)
        return;
    assert_printable(ret->text, "");
    g_assert_null(strchr(ret->text, ' '));
    name_is_local(ret->host);
    check_curl_agrees(ret);
    if (url_parse(ret->text, NULL, &again, &error) == 0)
        g_assert_cmpstr(again.host, ==, ret->host);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_auto(Url) base = {0};

    check_url(parts_take_text(&parts), NULL, &base);
    while (base.text && !parts_are_over(&parts)) {
        const char *text = parts_take_text(&parts);
        g_auto(Url) next = {0};

        check_url(text, base.text, &next);
        check_no_proxy(base.host, text);
    }
}
