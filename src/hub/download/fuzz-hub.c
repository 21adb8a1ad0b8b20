/* A repository is listed, and its files chosen, while libcurl sends nothing. The first line is the name. Each later one
 * is an answer: {"status", "headers", "body"}. The token goes to the endpoint alone, and every chosen path is safe. */
#include <curl/curl.h>

#include "fuzz.h"
#include "hub/download/choose.h"
#include "hub/hash.h"
#include "hub/naming.h"

#define ENDPOINT "http://127.0.0.1:1"

/* What libcurl has been told, and its last answer. */
static struct {
    FuzzInput *answers;
    char *url;
    const struct curl_slist *headers;
    curl_write_callback on_header, on_body;
    void *header_data, *body_data;
    bool wants_body;
    long status;
} client;

FUZZ_WRAP(curl_easy_getinfo);
FUZZ_WRAP(curl_easy_perform);
FUZZ_WRAP(curl_easy_setopt);
FUZZ_WRAP(progress_wait);

CURLcode __wrap_curl_easy_setopt(CURL *curl, CURLoption option, ...)
{
    va_list args;

    va_start(args, option);
    if (option == CURLOPT_URL) {
        g_free(client.url);
        client.url = g_strdup(va_arg(args, const char *));
    }
    if (option == CURLOPT_HTTPHEADER)
        client.headers = va_arg(args, struct curl_slist *);
    if (option == CURLOPT_HEADERFUNCTION || option == CURLOPT_WRITEFUNCTION)
        *(option == CURLOPT_HEADERFUNCTION ? &client.on_header : &client.on_body) = va_arg(args, curl_write_callback);
    if (option == CURLOPT_HEADERDATA || option == CURLOPT_WRITEDATA)
        *(option == CURLOPT_HEADERDATA ? &client.header_data : &client.body_data) = va_arg(args, void *);
    if (option == CURLOPT_HTTPGET || option == CURLOPT_NOBODY)
        client.wants_body = option == CURLOPT_HTTPGET;
    va_end(args);
    return CURLE_OK;
}

CURLcode __wrap_curl_easy_getinfo(CURL *curl, CURLINFO info, ...)
{
    va_list args;

    va_start(args, info);
    if (info == CURLINFO_RESPONSE_CODE)
        *va_arg(args, long *) = client.status;
    if (info == CURLINFO_EFFECTIVE_URL)
        *va_arg(args, const char **) = client.url;
    va_end(args);
    return CURLE_OK;
}

static void check_token(void)
{
    for (const struct curl_slist *header = client.headers; header; header = header->next)
        if (g_str_has_prefix(header->data, "Authorization:"))
            g_assert_true(g_regex_match_simple("^http://([^/?#]*@)?127\\.0\\.0\\.1:1/", client.url, G_REGEX_RAW, 0));
}

CURLcode __wrap_curl_easy_perform(CURL *curl)
{
    g_autoptr(json_t) answer = fuzz_take_json_line(client.answers);
    g_autofree char *body = json_to_text(json_get(answer, "body") ?: json_null());
    json_t *header;
    size_t i;

    check_token();
    client.status = answer ? CLAMP(json_integer_value(json_get(answer, "status")), 200, 999) : 0;
    if (!answer)
        return CURLE_COULDNT_CONNECT;
    json_array_foreach(json_get(answer, "headers"), i, header)
        client.on_header((char *)(json_string_value(header) ?: ""), 1, json_string_length(header), client.header_data);
    return client.wants_body && client.on_body(body, 1, strlen(body), client.body_data) == 0 ? CURLE_WRITE_ERROR
                                                                                             : CURLE_OK;
}

int __wrap_progress_wait(int fd, int timeout_msec, Error *error)
{
    g_assert_true(fd >= 0 || timeout_msec >= 0);
    return 0;
}

static int choose(const Repository *repository, const char *quantize, Error *error)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();

    int r = choose_files(repository, quantize, chosen, &(bool){false}, error);
    for (size_t i = 0; r >= 0 && i < chosen->len; i++) {
        RemoteFile *file = chosen->pdata[i];
        g_autofree char *name = name_from_gguf(file->path);

        g_assert_true(relative_path_is_safe(file->path) && file->size >= 0);
        g_assert_true(name[0] && strlen(name) < 255 && !strpbrk(name, "*?"));
        r = repository_require_digest(repository, file, error);
        g_assert_true(r < 0 || hash_is_digest(file->digest));
    }
    return r;
}

FUZZ_TARGET(input)
{
    g_autoptr(json_t) settings = json_pack("{ss ss}", "endpoint", ENDPOINT, "token", "t");
    g_autofree char *text = fuzz_take_line(input);
    g_autoptr(Repository) repository = NULL;
    g_autoptr(Http) http = NULL;
    g_auto(HubName) name = {0};
    Error error;

    if (hub_name_parse(text, &name, NULL) < 0)
        return;
    client.answers = input;
    g_assert_cmpint(http_new(settings, &http, &error), ==, 0);

    int r = repository_list(http, &name, NULL, &repository, &error)
                ?: choose(repository, fuzz_choose(input, 4) ? NULL : "Q8_0", &error);
    if (r < 0)
        http_redact(http, &error);
    fuzz_succeeded(r, &error);
    g_clear_pointer(&client.url, g_free);
}
