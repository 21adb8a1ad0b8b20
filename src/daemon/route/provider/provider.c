#include "daemon/route/provider/provider.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/route/model.h"

#define ALPHANUMERIC G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS
#define MAX_KEY_BYTES 8192
#define MAX_CREDENTIAL_BYTES 255
#define MAX_CA_BYTES (256 << 10)
#define CERTIFICATE_BEGIN "-----BEGIN CERTIFICATE-----"
#define CERTIFICATE_END "-----END CERTIFICATE-----"
/* So many bytes in a row from a key count as a part of it. */
#define KEY_PART_BYTES 8
/* A shorter key is a placeholder such as "none", which an answer may well hold. */
#define MIN_SECRET_BYTES 12

/* What an admin may say of a provider, which is also what is stored. */
typedef struct Description {
    const char *name, *url, *preset, *ca;
    json_t *models;
    bool local;
    const char *key, *credential;
    json_t *keys, *credentials;
} Description;

#define AT(member) offsetof(Description, member)

static const Field description_fields[] = {
    {"name", FIELD_STRING, AT(name), .max = PROVIDER_NAME_MAX, .required = true},
    {"url", FIELD_STRING, AT(url), .max = 2048},
    {"preset", FIELD_STRING, AT(preset)},
    {"models", FIELD_STRINGS, AT(models), .max = PROVIDER_MAX_MODELS},
    {"local", FIELD_BOOL, AT(local)},
    {"ca", FIELD_STRING, AT(ca), .max = MAX_CA_BYTES},
    {"key", FIELD_STRING, AT(key)},
    {"keys", FIELD_STRINGS, AT(keys), .max = PROVIDER_MAX_KEYS},
    {"credential", FIELD_STRING, AT(credential)},
    {"credentials", FIELD_STRINGS, AT(credentials), .max = PROVIDER_MAX_KEYS},
    {0},
};

static bool holds_only(const char *text, const char *allowed)
{
    return text[strspn(text, allowed)] == '\0';
}

static bool is_visible_ascii(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!g_ascii_isgraph(*c))
            return false;
    return text[0] != '\0';
}

static int check_word(const char *field, const char *text, Error *error)
{
    if (g_ascii_isalnum(text[0]) && holds_only(text, ALPHANUMERIC "._-"))
        return 0;
    return error_set_field(error, -EINVAL, field,
                           "must start with an ASCII letter or digit, and hold only those and ._-");
}

static int check_description(const Description *given, Error *error)
{
    if (check_word("name", given->name, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_array_size(given->models); i++) {
        const char *id = json_string_value(json_array_get(given->models, i));
        g_autofree char *name = g_strjoin("/", given->name, id, NULL);

        if (model_check_name(id[0] ? name : id, error) < 0)
            return -EINVAL;
    }
    return 0;
}

static bool is_loopback(const char *host)
{
    struct in6_addr v6;
    struct in_addr v4;

    if (inet_aton(host, &v4))
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6) ||
               (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET);
    return name_matches("localhost", host) || name_matches("*.localhost", host);
}

/* People give a server's root, its API's root, or the route that they know. */
static char *complete_path(const char *given)
{
    static const char *const endings[] = {"/", "/chat/completions", "/messages"};
    GString *path = g_string_new(given);
    bool has_version = false;

    /* Until none is left, since the stored URL is read in the same way at the next start. */
    for (size_t length = SIZE_MAX; path->len < length;) {
        length = path->len;
        for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
            if (g_str_has_suffix(path->str, endings[i]))
                g_string_truncate(path, path->len - strlen(endings[i]));
    }
    for (const char *at = path->str; (at = strstr(at, "/v")); at++)
        has_version = has_version || g_ascii_isdigit(at[2]);
    if (!has_version)
        g_string_append(path, "/v1");
    return g_string_free(path, FALSE);
}

static int read_url(const char *given, GUri **ret, Error *error)
{
    g_autoptr(GUri) uri = is_visible_ascii(given) ? g_uri_parse(given, G_URI_FLAGS_ENCODED, NULL) : NULL;
    const char *scheme = uri ? g_uri_get_scheme(uri) : "", *host = uri ? g_uri_get_host(uri) : NULL;

    if (uri && g_uri_get_userinfo(uri))
        return error_set_field(error, -EINVAL, "url", "must hold no user name or password; give a key with --key-file");
    if ((strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) || !host || !host[0] ||
        !holds_only(host, ALPHANUMERIC "._-:"))
        return error_set_field(error, -EINVAL, "url", "must look like http://HOST:PORT or https://HOST/v1");
    if (g_uri_get_query(uri) || g_uri_get_fragment(uri))
        return error_set_field(error, -EINVAL, "url", "must hold no '?' or '#'; give a key with --key-file");

    *ret = g_steal_pointer(&uri);
    return 0;
}

/* The URL is put together again from checked parts, so that libcurl cannot read another host in it. */
static char *write_url(GUri *uri)
{
    const Preset *cloud = preset_find_by_host(g_uri_get_host(uri));
    bool is_bare = holds_only(g_uri_get_path(uri), "/");
    g_autofree char *path =
        complete_path(cloud && is_bare ? strchr(cloud->url + strlen("https://"), '/') : g_uri_get_path(uri));

    return g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(uri), NULL, g_uri_get_host(uri), g_uri_get_port(uri), path,
                      NULL, NULL);
}

/* Only the certificates are kept, since such files may hold a private key too. */
static int read_certificates(const char *pem, GUri *uri, char **ret, Error *error)
{
    g_autoptr(GString) kept = g_string_new(NULL);

    if (strcmp(g_uri_get_scheme(uri), "https") != 0)
        return error_set_field(error, -EINVAL, "ca", "needs a URL that starts with https://");
    for (const char *begin, *end; (begin = strstr(pem, CERTIFICATE_BEGIN)); pem = end) {
        end = begin + strlen(CERTIFICATE_BEGIN);
        end += strspn(end, ALPHANUMERIC "+/= \t\r\n");
        if (!g_str_has_prefix(end, CERTIFICATE_END))
            return error_set_field(error, -EINVAL, "ca", "holds a certificate that is cut off or damaged");
        g_string_append(g_string_append_len(kept, begin, end - begin), CERTIFICATE_END "\n");
    }
    if (kept->len == 0)
        return error_set_field(error, -EINVAL, "ca",
                               "must hold a certificate in PEM, which starts with " CERTIFICATE_BEGIN);
    *ret = g_string_free(g_steal_pointer(&kept), FALSE);
    return 0;
}

static int add_key(Provider *provider, const char *text, bool is_credential, Error *error)
{
    const char *field = is_credential ? "credential" : "key";
    int max_bytes = is_credential ? MAX_CREDENTIAL_BYTES : MAX_KEY_BYTES;

    if (strlen(text) > (size_t)max_bytes)
        return error_set_field(error, -EINVAL, field, "is longer than the limit of %d bytes", max_bytes);
    if (is_credential && check_word(field, text, error) < 0)
        return -EINVAL;
    if (!text[0])
        return error_set_field(error, -EINVAL, field, "is empty; leave it out for a server that needs none");
    if (!is_visible_ascii(text))
        return error_set_field(
            error, -EINVAL, field,
            "must be one line of plain ASCII, without spaces; give each key of a pool in a file of its own");
    if (provider->n_keys == PROVIDER_MAX_KEYS)
        return error_set(error, -EINVAL, "a provider can have at most %d keys", PROVIDER_MAX_KEYS);

    provider->keys = g_renew(ProviderKey, provider->keys, provider->n_keys + 1);
    provider->keys[provider->n_keys++] =
        is_credential ? (ProviderKey){.credential = text} : (ProviderKey){g_strdup(text)};
    return 0;
}

static int add_keys(Provider *provider, const char *first, const json_t *others, bool are_credentials, Error *error)
{
    int r = first ? add_key(provider, first, are_credentials, error) : 0;

    for (size_t i = 0; r == 0 && i < json_array_size(others); i++)
        r = add_key(provider, json_string_value(json_array_get(others, i)), are_credentials, error);
    return r;
}

static int read_address(const Description *given, const Preset **preset, GUri **ret, Error *error)
{
    if (given->preset && preset_find(given->preset, preset, error) < 0)
        return -EINVAL;
    if (!given->url && !(*preset && (*preset)->url))
        return error_set_field(error, -EINVAL, "url", "is required, unless a preset has one");
    return read_url(given->url ?: (*preset)->url, ret, error);
}

/* `preset` stands in where the description has none; if that is NULL too, the URL decides. */
static int build(const json_t *description, const Preset *preset, Provider **ret, Error *error)
{
    g_autoptr(GUri) uri = NULL;
    Description given = {0};

    if (fields_read_strict(description_fields, description, &given, error) < 0 ||
        check_description(&given, error) < 0 || read_address(&given, &preset, &uri, error) < 0)
        return -EINVAL;

    const char *host = g_uri_get_host(uri);
    if (given.local && preset_find_by_host(host))
        return error_set_field(error, -EINVAL, "local",
                               "cannot be true of a cloud service: its prompts leave this machine");

    g_autofree char *url = write_url(uri), *ca = NULL;
    if (given.ca && read_certificates(given.ca, uri, &ca, error) < 0)
        return -EINVAL;

    g_autoptr(Provider) provider = g_rc_box_new0(Provider);
    preset = preset ?: preset_guess(host, g_uri_get_path(uri));
    given.url = url;
    given.ca = ca;
    given.preset = preset->name;
    json_t *record = fields_write(description_fields, &given);
    fields_read(description_fields, record, &given, NULL);

    *provider =
        (Provider){record, given.name, given.url, given.models, preset, given.local, is_loopback(host), given.ca};
    if (add_keys(provider, given.key, given.keys, false, error) < 0 ||
        add_keys(provider, given.credential, given.credentials, true, error) < 0)
        return -EINVAL;
    *ret = g_steal_pointer(&provider);
    return 0;
}

int provider_new(const json_t *description, Provider **ret, Error *error)
{
    return build(description, NULL, ret, error);
}

int provider_load(const json_t *record, Provider **ret, Error *error)
{
    return build(record, default_preset, ret, error);
}

Provider *provider_ref(Provider *provider)
{
    return g_rc_box_acquire(provider);
}

static void provider_clear(void *data)
{
    Provider *provider = data;

    json_decref(provider->record);
    for (size_t i = 0; i < provider->n_keys; i++)
        secret_free(provider->keys[i].secret);
    g_free(provider->keys);
}

void provider_unref(Provider *provider)
{
    if (provider)
        g_rc_box_release_full(provider, provider_clear);
}

static void read_credential(ProviderKey *key, Error *error)
{
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    g_autofree char *path = folder ? g_build_filename(folder, key->credential, NULL) : NULL;

    if (!path || !g_file_test(path, G_FILE_TEST_EXISTS))
        error_set(error, -EIO, "llmd has no credential '%s'; add LoadCredential=%s:FILE to its service, and restart it",
                  key->credential, key->credential);
    else if (secret_read(path, &key->secret, error) < 0)
        error->code = -EIO;
}

void provider_read_credentials(Provider *provider)
{
    for (size_t i = 0; i < provider->n_keys; i++)
        if (provider->keys[i].credential)
            read_credential(&provider->keys[i], &provider->key_error);
}

bool provider_has_key(const Provider *provider)
{
    for (size_t i = 0; i < provider->n_keys; i++)
        if (provider->keys[i].secret)
            return true;
    return false;
}

const char *provider_strip_name(const char *provider, const char *name)
{
    size_t length = strlen(provider);

    return g_ascii_strncasecmp(name, provider, length) == 0 && name[length] == '/' ? name + length + 1 : NULL;
}

void provider_hide_keys(const Provider *provider, GString *text)
{
    for (size_t i = 0; i < provider->n_keys; i++) {
        const char *key = provider->keys[i].secret ?: "";
        size_t length = strlen(key);

        for (char *at = text->str; length >= MIN_SECRET_BYTES && (at = strstr(at, key)); at += length)
            memset(at, '*', length);
    }
}

/* Keys often start alike, so each is looked for in the text as it was. */
void provider_hide_key_parts(const Provider *provider, char *text)
{
    g_autofree char *original = g_strdup(text);
    size_t length = strlen(text);

    for (size_t k = 0; k < provider->n_keys; k++) {
        const char *key = provider->keys[k].secret ?: "";
        size_t key_length = strlen(key), width = MIN(key_length, KEY_PART_BYTES);

        for (size_t i = 0; i + width <= length; i++)
            if (memmem(key, key_length, original + i, width))
                memset(text + i, '*', width);
    }
}

void provider_blame(const Provider *provider, Error *error)
{
    provider_hide_key_parts(provider, error->message);
    provider_hide_key_parts(provider, error->field);
    for (char *c = error->message; *c; c++)
        if (g_ascii_iscntrl(*c))
            *c = ' ';
    error_prefix(error, "provider '%s'", provider->name);
}
