/* What a model answers from the knowledge base. Each citation is of a passage that it was shown, and each number that
 * is left in the answer has its citation. */
#include "agent-fuzz.h"
#include "agent/memory/kb/find.h"
#include "agent/memory/kb/index.h"

static Library *open_library(void)
{
    static const char *const notes[][2] = {{"notes/green.md", "Green tea steeps for two minutes."},
                                           {"notes/black.md", "Black tea needs boiling water, says argv[0]."}};
    g_autofree char *folder = home_path("notes");
    Library *library = NULL;
    Source *source = NULL;
    Error error = {0};

    for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
        g_free(fuzz_write_file(notes[i][0], notes[i][1], strlen(notes[i][1])));
    g_assert_cmpint(library_open(NULL, &library, &error), ==, 0);
    g_assert_cmpint(library_take_path(library, folder, NULL, &source, &error), ==, 0);
    g_assert_cmpint(library_save(library, source, &error), ==, 0);
    g_assert_cmpint(index_source(library, source, &(Update){0}, &error), ==, 0);
    return library;
}

FUZZ_TARGET(input)
{
    static Library *library;
    g_auto(Parts) parts = parts_split(input);
    g_autoptr(json_t) found = NULL;
    bool is_cited[10] = {0};
    json_t *citation;
    size_t i;

    outside_play(&parts);
    library = library ?: open_library();
    g_assert_cmpint(find_answer(library, &(Filter){0}, (Query){"tea", 5}, NULL, &found, &(Error){0}), ==, 0);

    const char *answer = json_get_string(found, "answer");
    g_assert_nonnull(answer);
    json_array_foreach(json_get(found, "citations"), i, citation) {
        int64_t number = reply_integer(citation, "number");

        g_assert_true((number == 1 || number == 2) && !is_cited[number]);
        g_assert_nonnull(
            strstr(reply_text(json_array_get(outside_get_log(), 0), "question"), reply_text(citation, "text")));
        is_cited[number] = true;
    }
    /* Code stays as it is. */
    for (const char *at = answer; !strchr(answer, '`') && (at = strchr(at, '[')); at++)
        if (at[1] >= '1' && at[1] <= '9' && at[2] == ']')
            g_assert_true(is_cited[at[1] - '0']);
}
