/* A page, its Content-Type, its URL, and what a converter might answer. Its Markdown has nothing that a person would
 * not see, and exactly the answers of the right shape pass. */
#include "agent-fuzz.h"
#include "agent/tools/html.h"
#include "agent/tools/html/charset.h"
#include "agent/tools/html/render.h"

STAND_IN(html_to_markdown);

static void check_page(const GumboNode *root, const char *url)
{
    g_autoptr(Content) content = content_new(root);
    g_autoptr(json_t) page = content ? render_page(root, content, url[0] ? url : NULL) : NULL;
    json_t *image;
    size_t i;

    if (!content)
        return;
    assert_printable(json_get_string(page, "title"), "");
    assert_printable(json_get_string(page, "markdown"), "\n\t");
    json_array_foreach(json_get(page, "images"), i, image) {
        g_assert_null(strpbrk(json_string_value(image), " ()<>\n"));
        g_assert_cmpstr(g_uri_peek_scheme(json_string_value(image)), !=, "javascript");
    }
}

static void check_answer(GBytes *content, Parts *parts)
{
    g_autoptr(json_t) answer = parts_take_json(parts), page = NULL;
    json_t *images = NULL;
    const char *text;
    Error error = {0};

    bool is_right = json_unpack(answer, "{ss ss so}", "title", &text, "markdown", &text, "images", &images) == 0 &&
                    json_is_array(images);
    for (size_t i = 0; i < json_array_size(images); i++)
        is_right &= json_is_string(json_array_get(images, i));

    /* The program prints that same part. */
    parts->n_taken--;
    outside_play(parts);
    g_assert_true(fuzz_succeeded(real_html_to_markdown(&(HtmlPage){content}, NULL, &page, &error), &error) == is_right);
    fuzz_assert_same_json(page, is_right ? answer : NULL);
}

/* Gumbo loses some nodes of a misnested page, which is nothing to a program that then ends. */
static void *allocate(void *blocks, size_t size)
{
    void *block = g_malloc(size ?: 1);

    g_hash_table_add(blocks, block);
    return block;
}

static void deallocate(void *blocks, void *block)
{
    g_hash_table_remove(blocks, block);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *page = parts_take(&parts);
    g_autoptr(GBytes) content = g_bytes_new(page->str, page->len);
    g_autofree char *charset = charset_from_content_type(parts_take_text(&parts)) ?: charset_from_markup(content);
    g_autofree char *text = charset_decode(content, charset);
    g_autoptr(GHashTable) blocks = g_hash_table_new_full(NULL, NULL, g_free, NULL);
    GumboOptions options = {allocate, deallocate, blocks, .tab_stop = 8, .fragment_context = GUMBO_TAG_LAST};

    assert_utf8(text);
    check_page(gumbo_parse_with_options(&options, text, strlen(text))->root, parts_take_text(&parts));
    check_answer(content, &parts);
}
