#include "agent/tools/web/route.h"

#include <netdb.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent/core/proxy.h"
#include "agent/tools/web/address.h"
#include "agent/tools/web/settings.h"
#include "base/uri.h"

#define MAX_URL_BYTES 8192
/* Patterns of domains would be matched against whatever else a host held. */
#define HOST_CHARACTERS G_CSET_a_2_z G_CSET_DIGITS ".-_:"

void url_clear(Url *url)
{
    g_free(url->text);
    g_free(url->host);
    *url = (Url){0};
}

static GUri *parse_reference(const char *reference, const char *base)
{
    g_autofree char *text = g_strstrip(g_strdup(reference));
    g_autofree char *whole = g_strconcat(base || strstr(text, ":/") ? "" : "https://", text, NULL);
    g_autoptr(GUri) base_uri = base ? uri_parse(NULL, base, 0) : NULL;

    return uri_parse(base_uri, whole, 0);
}

int url_parse(const char *reference, const char *base, Url *ret, Error *error)
{
    if (strlen(reference) > MAX_URL_BYTES)
        return error_set(error, -EINVAL, "the URL is longer than %d bytes", MAX_URL_BYTES);

    g_autoptr(GUri) uri = parse_reference(reference, base);
    const char *name = uri ? g_uri_get_host(uri) : NULL;
    g_autofree char *ascii = name ? g_hostname_to_ascii(name) : NULL, *host = g_ascii_strdown(ascii ?: "", -1);
    Ip address;

    if (g_str_has_suffix(host, "."))
        host[strlen(host) - 1] = '\0';
    if (!uri || !host[0] || host[strspn(host, HOST_CHARACTERS)] || g_str_has_suffix(host, ".") ||
        (strchr(host, ':') && !ip_parse(host, &address)) ||
        !g_strv_contains((const char *[]){"http", "https", NULL}, g_uri_get_scheme(uri)))
        return error_set(error, -EINVAL, "that is no web address; write one such as https://example.org/page");
    if (g_uri_get_userinfo(uri))
        return error_set(error, -EINVAL, "a URL must not hold a user name or password");
    if (ip_parse(host, &address)) {
        g_free(host);
        host = g_strdup(ip_to_text(&address).text);
    }

    g_autofree char *text = g_uri_join(URI_FLAGS, g_uri_get_scheme(uri), NULL, host, g_uri_get_port(uri),
                                       g_uri_get_path(uri), g_uri_get_query(uri), g_uri_get_fragment(uri));
    *ret = (Url){g_uri_escape_string(text, "%:/?#[]@!$&'()*+,;=", false), g_steal_pointer(&host)};
    return 0;
}

/* `address` is NULL where only the name is known. */
static bool is_listed(const char *host, const Ip *address)
{
    const json_t *entries = web_settings()->allow_private;
    bool is_name = !g_hostname_is_ip_address(host);

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_string_value(json_array_get(entries, i));

        if (ip_is_range(entry) ? address && ip_is_in(address, entry) : is_name && name_matches(entry, host))
            return true;
    }
    return false;
}

static int check(const char *host, const Ip *address, Error *error)
{
    const char *kind = address ? ip_classify(address) : name_is_local(host) ? "local" : NULL;

    if (!kind || is_listed(host, address))
        return 0;
    return error_set(error, -EACCES, "%s has a %s address; only the owner can allow it, with [web] allow_private", host,
                     kind);
}

static int check_socket_address(const struct sockaddr *socket_address, void *host, Error *error)
{
    Ip address = {0};

    ip_from_socket(socket_address, &address);
    return check(host, &address, error);
}

/* getaddrinfo() cannot be stopped, so it has a thread that may be left behind. */
typedef struct Lookup {
    char *name;
    struct addrinfo *found;
    int done_fd;
} Lookup;

static void lookup_clear(void *data)
{
    Lookup *lookup = data;

    g_free(lookup->name);
    if (lookup->found)
        freeaddrinfo(lookup->found);
    close(lookup->done_fd);
}

static void *look_up(void *data)
{
    Lookup *lookup = data;

    if (getaddrinfo(lookup->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &lookup->found) != 0)
        lookup->found = NULL;
    eventfd_write(lookup->done_fd, 1);
    g_atomic_rc_box_release_full(lookup, lookup_clear);
    return NULL;
}

/* Prefers IPv4, which more proxies can reach. */
static int choose_address(const Lookup *lookup, IpText *ret, Error *error)
{
    int r = error_set(error, -EHOSTDOWN, "cannot find %s; if only the proxy knows such names, see [web] proxy_resolves",
                      lookup->name);

    for (const struct addrinfo *each = lookup->found; each; each = each->ai_next) {
        Ip address;

        if (!ip_from_socket(each->ai_addr, &address) || (r == 0 && each->ai_family != AF_INET))
            continue;
        if (check(lookup->name, &address, error) < 0) {
            r = r ? -EACCES : 0;
            continue;
        }
        *ret = ip_to_text(&address);
        r = 0;
        if (each->ai_family == AF_INET)
            break;
    }
    return r;
}

static int resolve(const char *name, const Cancel *cancel, IpText *ret, Error *error)
{
    int done_fd = eventfd(0, EFD_CLOEXEC);
    if (done_fd < 0)
        return error_set_errno(error, -errno, "cannot look up %s", name);

    Lookup *lookup = g_atomic_rc_box_new(Lookup);
    *lookup = (Lookup){g_strdup(name), NULL, done_fd};
    g_thread_unref(g_thread_new("lookup", look_up, g_atomic_rc_box_acquire(lookup)));

    int r = cancel_poll(cancel, &(struct pollfd){done_fd, POLLIN}, 1, -1, error);
    if (r >= 0)
        r = choose_address(lookup, ret, error);
    g_atomic_rc_box_release_full(lookup, lookup_clear);
    return r;
}

static bool entry_covers(char *entry, const char *host, const Ip *address)
{
    char *domain = entry + (entry[0] == '.');

    /* As in a URL, a final dot names the same host. */
    if (g_str_has_suffix(domain, "."))
        domain[strlen(domain) - 1] = '\0';

    /* An address lies in no domain: "0.1" does not cover 10.0.0.1. */
    g_autofree char *below = g_strconcat("*.", domain, NULL);
    return name_matches(domain, host) || (address ? ip_is_in(address, domain) : name_matches(below, host));
}

bool route_skips_proxy(const char *host, const char *no_proxy)
{
    g_auto(GStrv) entries = g_strsplit_set(no_proxy, ", \t\r\n", -1);
    Ip address;
    bool is_address = ip_parse(host, &address);

    for (char **entry = entries; *entry; entry++)
        if (entry_covers(*entry, host, is_address ? &address : NULL))
            return true;
    return strcmp(host, "localhost") == 0 || (is_address && g_strcmp0(ip_classify(&address), "loopback") == 0);
}

/* We must know whether there is one, so libcurl is never left to read the environment. */
static const char *choose_proxy(const Url *url, bool is_tunnel)
{
    const char *proxy = web_settings()->proxy;

    if (proxy)
        return proxy_for_request(proxy);
    if (route_skips_proxy(url->host, g_getenv("no_proxy") ?: g_getenv("NO_PROXY") ?: ""))
        return "";
    if (is_tunnel || g_str_has_prefix(url->text, "https:"))
        proxy = g_getenv("https_proxy") ?: g_getenv("HTTPS_PROXY");
    else
        proxy = g_getenv("http_proxy");
    return proxy ?: g_getenv("all_proxy") ?: g_getenv("ALL_PROXY") ?: "";
}

/* `request` may come to borrow `pinned`. */
static int plan(const Url *url, bool is_tunnel, HttpRequest *request, IpText *pinned, Error *error)
{
    Ip address;

    request->url = url->text;
    request->proxy = choose_proxy(url, is_tunnel);
    /* The address that is checked is the one that is used, so a name that changes its answer gains nothing. */
    if (!request->proxy[0]) {
        request->check_address = check_socket_address;
        request->data = url->host;
        return 0;
    }
    if (ip_parse(url->host, &address))
        return check(url->host, &address, error);
    if (web_settings()->proxy_resolves)
        return check(url->host, NULL, error);
    request->address = pinned->text;
    return resolve(url->host, request->cancel, pinned, error);
}

int route_get(const Url *url, const Cancel *cancel, HttpResponse *response, Error *error)
{
    g_autoptr(json_t) headers = json_pack("{ss}", "Accept", "text/html, text/*;q=0.9, */*;q=0.8");
    HttpRequest request = {.headers = headers, .max_bytes = web_settings()->max_bytes, .cancel = cancel};
    IpText pinned;

    return plan(url, false, &request, &pinned, error) ?: http_send(&request, response, error);
}

int route_connect(const Url *url, const Cancel *cancel, HttpConnection **ret, Error *error)
{
    HttpRequest request = {.cancel = cancel};
    IpText pinned;

    return plan(url, true, &request, &pinned, error) ?: http_connect(&request, ret, error);
}
