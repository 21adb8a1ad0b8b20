/* The tool fetch. */
#include <string.h>

#include "agent/loop/extension.h"
#include "agent/tools/html.h"
#include "agent/tools/html/charset.h"
#include "agent/tools/web/browser.h"
#include "agent/tools/web/save.h"
#include "agent/tools/web/settings.h"

#define MAX_KEPT_PAGES 4
#define MAX_NOTE_BYTES ((size_t)256 * 1024)
/* For the line that says how to read on. */
#define FOOTER_BYTES 128
#define MIN_PIECE_BYTES 256

/* Long pages, so that their later pieces fit the first and cost no request. */
typedef struct Pages {
    GMutex lock;
    json_t *texts; /* by URL, the oldest first */
} Pages;

static json_t *pages_find(Pages *pages, const char *url)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pages->lock);

    return json_incref(json_object_get(pages->texts, url));
}

static void pages_keep(Pages *pages, const char *url, json_t *text)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pages->lock);

    json_object_del(pages->texts, url);
    if (json_object_size(pages->texts) == MAX_KEPT_PAGES)
        json_object_del(pages->texts, json_object_iter_key(json_object_iter(pages->texts)));
    json_object_set(pages->texts, url, text);
}

/* Small models fill in every parameter. */
static const char *get_save_path(const ToolCall *call)
{
    const char *path = json_get_string(call->arguments, "save_to");

    return path && path[0] ? path : NULL;
}

static int assess(ToolCall *call, Error *error)
{
    const char *path = get_save_path(call);
    g_auto(Url) url = {0};

    int r = url_parse(json_get_string(call->arguments, "url"), NULL, &url, error);
    if (r < 0)
        return r;

    if (path) {
        /* It has no domain, since leave to read a site is no leave to write. "Always" covers saving from this host. */
        call->action.command = g_strconcat("save ", url.host, NULL);
        call->action.summary = g_strdup_printf("save %s as %s, with its images from any host", url.text, path);
        return reach_check_rules(call, url.host, error) ?: save_assess(call, path, error);
    }
    call->action.domain = g_strdup(url.host);
    call->action.summary = g_strdup(url.text);
    if (rights_grant_domain(agent_get_rights(call->agent), url.host))
        call->action.tier = TIER_FREE;
    return 0;
}

static int convert(const ToolCall *call, Download *download, GString *remarks, json_t **ret, Error *error)
{
    int r = web_settings()->browser ? browser_render(call, download, remarks, error) : 0;

    return r
               ?: html_to_markdown(&(HtmlPage){download->bytes, download->charset, download->url.text}, call->cancel,
                                   ret, error);
}

static size_t start_of_character(const char *text, size_t offset)
{
    while (offset > 0 && (text[offset] & 0xc0) == 0x80)
        offset--;
    return offset;
}

static void note_page(ToolOutput *output, const char *url, const char *title, const char *markdown)
{
    size_t size = strlen(markdown), kept = start_of_character(markdown, MIN(size, MAX_NOTE_BYTES));

    tool_output_note(output, "structured",
                     json_pack("{ss ss ss% so*}", "url", url, "title", title, "markdown", markdown, kept, "truncated",
                               kept < size ? json_true() : NULL));
}

static int read_page(const ToolCall *call, const Url *url, ToolOutput *output, json_t **ret, Error *error)
{
    g_auto(Download) download = {0};
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(json_t) page = NULL;

    int r = download_run(call, url->text, REACH_APPROVED, &download, error);
    if (r < 0)
        return r;
    if (strcmp(url->text, download.url.text) != 0)
        g_string_append_printf(text, "[Redirected to %s]\n", download.url.text);

    if (download_is_html(&download)) {
        r = convert(call, &download, text, &page, error);
        if (r < 0)
            return r;

        const char *title = json_get_string(page, "title"), *markdown = json_get_string(page, "markdown");
        if (title[0])
            g_string_append_printf(text, "Title: %s\n\n", title);
        g_string_append(text, markdown[0] ? markdown : "[The page has no text. It may need a browser.]");
        note_page(output, download.url.text, title, markdown);
    } else if (download_is_text(&download)) {
        g_autofree char *decoded = charset_decode(download.bytes, download.charset);

        g_string_append(text, decoded[0] ? decoded : "[The page is empty.]");
        note_page(output, download.url.text, "", decoded);
    } else {
        return error_set(error, -EINVAL, "it is %s, not text; to keep it as a file, give save_to", download.type);
    }
    *ret = json_string_lossy(text->str, (gssize)text->len);
    return 0;
}

/* Returns whether more follows. */
static bool show_piece(const char *text, size_t size, size_t offset, ToolOutput *output)
{
    size_t room = MAX(tool_output_get_room(output), MIN_PIECE_BYTES + FOOTER_BYTES) - FOOTER_BYTES;
    size_t start = start_of_character(text, offset), end = start_of_character(text, MIN(start + room, size));
    const char *line_end = end < size ? memrchr(text + start + room / 2, '\n', end - start - room / 2) : NULL;

    if (line_end)
        end = line_end + 1 - text;
    tool_output_add(output, text + start, end - start);
    if (end < size)
        tool_output_print(output, "\n[%zu more bytes. To read on, fetch it again with offset %zu.]", size - end, end);
    return end < size;
}

static int show(const ToolCall *call, const Url *url, ToolOutput *output, Error *error)
{
    double offset = json_number_value(json_get(call->arguments, "offset"));
    g_autoptr(json_t) text = offset > 0 ? pages_find(call->tool->data, url->text) : NULL;

    int r = text ? 0 : read_page(call, url, output, &text, error);
    if (r < 0)
        return r;

    size_t size = json_string_length(text);
    if (offset < 0 || offset >= (double)size)
        return error_set(error, -EINVAL, "offset must be from 0 to %zu for this page", size - 1);
    if (show_piece(json_string_value(text), size, (size_t)offset, output))
        pages_keep(call->tool->data, url->text, text);
    return 0;
}

static int save(const ToolCall *call, const Url *url, ToolOutput *output, Error *error)
{
    g_auto(Download) download = {0};
    g_autoptr(GString) remarks = g_string_new(NULL);
    g_autoptr(json_t) page = NULL;

    int r = download_run(call, url->text, REACH_APPROVED, &download, error);
    if (r == 0 && download_is_html(&download))
        r = convert(call, &download, remarks, &page, error);
    tool_output_add(output, remarks->str, remarks->len);
    return r ?: save_run(call, &download, page, output, error);
}

static int run(const ToolCall *call, ToolOutput *output, Error *error)
{
    g_auto(Url) url = {0};

    return url_parse(json_get_string(call->arguments, "url"), NULL, &url, error)
               ?: (get_save_path(call) ? save : show)(call, &url, output, error);
}

static int open_fetch(Agent *agent, void **state, const Cancel *cancel, Error *error)
{
    Pages *pages = *state = g_new0(Pages, 1);
    const Tool tool = {
        .name = "fetch",
        .description = "Read a web page.",
        .schema = "{\"type\":\"object\",\"properties\":{\"url\":{\"type\":\"string\"},"
                  "\"offset\":{\"type\":\"integer\"},\"save_to\":{\"type\":\"string\"}},\"required\":[\"url\"]}",
        .tier = TIER_ASK,
        .flags = TOOL_BUILT_IN | TOOL_OWN_TIMEOUT | TOOL_SENDS_OUT,
        .assess = assess,
        .run = run,
        .data = pages,
    };

    g_mutex_init(&pages->lock);
    pages->texts = json_object();
    return agent_add_tool(agent, &tool, error);
}

static void close_fetch(void *state)
{
    Pages *pages = state;

    if (!pages)
        return;
    g_mutex_clear(&pages->lock);
    json_decref(pages->texts);
    g_free(pages);
}

const Extension fetch_extension = {.open = open_fetch, .close = close_fetch};
