/* The list of modes, and what git prints when it saves a workspace, compares two trees and checks what is ignored. git
 * runs confined, so its words must name no file for us. The list of modes reads back as it was written. */
#include "agent-fuzz.h"
#include "agent/tools/modes.h"
#include "agent/tools/shadow.h"

static void check_modes(const char *workspace, const char *text)
{
    g_autoptr(Modes) first = modes_new(workspace, text);
    g_autofree char *written = modes_to_text(first);
    g_autoptr(Modes) second = modes_new(workspace, written);
    g_autofree char *again = modes_to_text(second);
    g_auto(GStrv) lines = g_strsplit(written, "\n", -1), same = g_strsplit(again, "\n", -1);

    g_assert_cmpuint(strlen(again), ==, strlen(written));
    for (char **line = lines; *line; line++)
        g_assert_true(g_strv_contains((const char **)same, *line));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autofree char *workspace = home_path("work"), *tree = NULL;
    g_autoptr(GHashTable) changes = NULL;
    g_autoptr(Shadow) shadow = NULL;
    Error error = {0};

    check_modes(workspace, parts_take(&parts)->str);
    /* The modes of the paths are looked up. */
    if (memmem(input->data, input->size, "..", 2))
        return;
    g_free(fuzz_write_file("work/notes/tea.txt", "", 0));
    home_remove("undo");
    outside_play(&parts);
    g_assert_cmpint(shadow_open(workspace, NULL, &shadow, &error), ==, 0);
    if (fuzz_succeeded(shadow_save(shadow, &tree, &error), &error) && tree)
        g_assert_true(tree[0] && !tree[strspn(tree, "0123456789abcdef")] && shadow_holds(shadow, tree));

    g_assert_cmpint(shadow_compare(shadow, "a", "b", &changes, &error), ==, 0);
    g_assert_cmpint(shadow_spare_ignored(shadow, "a", changes, &error), ==, 0);
}
