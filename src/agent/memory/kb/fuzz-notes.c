/* A note beside another, and a pattern. A search for it as it stands gives only lines that have it, by their numbers.
 * A link leads to one of the notes or nowhere, and no text hides the name of their folder from the guard. */
#include "agent-fuzz.h"
#include "agent/memory/kb/find.h"
#include "agent/memory/kb/guard.h"
#include "agent/memory/kb/index.h"

static const char other[] = "---\naliases: [Pot]\n---\nSee [[tea]].\n";

typedef struct Search {
    const char *path, *pattern;
    char **lines;
} Search;

static void check_line(const Item *line, void *data)
{
    const Search *search = data;
    int64_t number = reply_integer(line->details, "first_line");

    assert_utf8(line->text);
    if (!search->pattern || !g_str_equal(line->thread, search->path))
        return;
    g_assert_true(number >= 1 && number <= g_strv_length(search->lines));
    g_assert_nonnull(strstr(search->lines[number - 1], search->pattern));
}

static void check_links(const Library *library, const char *path)
{
    g_autoptr(json_t) found = NULL;
    Error error = {0};
    json_t *link;
    size_t i;

    fuzz_succeeded(find_links(library, path, &found, &error), &error);
    json_array_foreach(json_get(found, "links"), i, link) {
        const char *target = json_get_string(link, "path");

        g_assert_true(!target || g_str_equal(target, path) || g_str_has_suffix(target, "/notes/kettle.md"));
    }
}

static void check_guard(const char *text, const char *folder)
{
    g_autofree char *listing = g_strconcat(text, "\nnotes/tea.md:1:", NULL);

    g_assert_true(guard_mentions(listing, folder, fuzz_folder()) && guard_lists(listing, folder, fuzz_folder()));
}

FUZZ_TARGET(input)
{
    static Library *library;
    g_auto(Parts) parts = parts_split(input);
    const char *text = parts_take_text(&parts), *words = parts_take_text(&parts);
    g_autofree char *path = fuzz_write_file("notes/tea.md", text, strlen(text)), *folder = home_path("notes");
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    Source *source = NULL;
    Error error = {0};
    bool is_cut = false;

    if (!library) {
        g_free(fuzz_write_file("notes/kettle.md", other, strlen(other)));
        g_assert_cmpint(library_open(NULL, &library, &error), ==, 0);
    }
    g_assert_cmpint(library_take_path(library, folder, NULL, &source, &error), ==, 0);
    g_assert_cmpint(library_save(library, source, &error), ==, 0);
    g_assert_cmpint(library_drop_file(library->memory, path, &error), ==, 0);
    g_assert_cmpint(index_source(library, source, &(Update){0}, &error), ==, 0);
    check_links(library, path);
    check_guard(text, folder);

    Search search = {path, strchr(text, '\r') ? NULL : words, lines};
    Pattern pattern = {words, .max_matches = 20, .func = check_line, .data = &search};
    fuzz_succeeded(find_pattern(library, &(Filter){0}, &pattern, &is_cut, &error), &error);
    search.pattern = NULL;
    pattern.is_regex = true;
    fuzz_succeeded(find_pattern(library, &(Filter){0}, &pattern, &is_cut, &error), &error);
}
