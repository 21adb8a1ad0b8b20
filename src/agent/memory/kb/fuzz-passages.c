/* A file, as a note, as plain text, as a page and as a PDF. Its passages fit, lose no text, and say where they stood.
 */
#include "agent-fuzz.h"
#include "agent/core/model.h"
#include "agent/memory/kb/parsed.h"
#include "base/text.h"

static void check_passages(const Parsed *parsed, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GString) joined = g_string_new(NULL);

    for (size_t i = 0; i < parsed->passages->len; i++) {
        const Passage *passage = &g_array_index(parsed->passages, Passage, i);
        g_autofree char *start = g_strndup(passage->text, strcspn(passage->text, "\n"));

        assert_utf8(passage->title);
        assert_utf8(passage->text);
        g_assert_cmpint(estimate_tokens(passage->text), <=, kb_settings()->passage_tokens);
        g_assert_cmpuint(passage->first_line, <=, passage->last_line);
        if (!parsed->is_converted && passage->page == 0 && !strchr(text, '\r'))
            g_assert_true(passage->last_line <= g_strv_length(lines) && strstr(lines[passage->first_line - 1], start));
        g_string_append(joined, passage->text);
    }

    g_autofree char *kept = without_spaces(joined->str), *wanted = without_spaces(text);
    g_assert_cmpstr(kept, ==, wanted);
}

static void check_file(const char *path, GBytes *content, const char *text)
{
    g_autoptr(Parsed) parsed = NULL;
    Error error = {0};

    fuzz_succeeded(parsed_new(path, content, NULL, &parsed, &error), &error);
    if (!parsed)
        return;
    check_passages(parsed, text);
    for (size_t i = 0; i < parsed->labels->len; i++)
        assert_utf8(g_array_index(parsed->labels, Label, i).key);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *file = parts_take(&parts);
    g_autoptr(GBytes) content = g_bytes_new(file->str, file->len);
    g_autofree char *text = NULL;

    text_decode(file->str, file->len, "", &text, NULL, NULL);
    check_file("/tea.md", content, text);
    check_file("/tea.txt", content, text);

    /* The next part is what pdftotext prints. */
    if (parts.all->len == 2) {
        const GString *printed = parts.all->pdata[1];
        g_autofree char *valid = g_utf8_make_valid(printed->str, (gssize)printed->len);

        outside_play(&parts);
        check_file("/tea.pdf", content, valid);
    }
    /* The next two parts are the title and the Markdown that the converter gives. */
    if (parts.all->len == 3) {
        const GString *markdown = parts.all->pdata[2];
        g_autofree char *valid = g_utf8_make_valid(markdown->str, (gssize)markdown->len);

        outside_play(&parts);
        check_file("/tea.html", content, valid);
    }
}
