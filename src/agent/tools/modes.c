#include "agent/tools/modes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/core/escapes.h"

struct Modes {
    const char *workspace;
    GHashTable *unusual; /* from a path to its st_mode; with 644 or 755 it is left out */
    GHashTable *noted;   /* the folders that need no second look */
};

/* The text has a line "MODE PATH" for each, in octal and with C's escapes. */
Modes *modes_new(const char *workspace, const char *text)
{
    Modes *modes = g_new(Modes, 1);
    g_autofree char *lines = g_strdup(text);

    *modes = (Modes){workspace, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        mode_t mode = (mode_t)strtoul(line, &line, 8);
        char *path = *line == ' ' ? line_unescape(line + 1) : NULL;

        if (path)
            g_hash_table_insert(modes->unusual, path, GUINT_TO_POINTER(mode));
    }
    return modes;
}

void modes_free(Modes *modes)
{
    if (!modes)
        return;
    g_hash_table_unref(modes->unusual);
    g_hash_table_unref(modes->noted);
    g_free(modes);
}

char *modes_to_text(const Modes *modes)
{
    GString *text = g_string_new(NULL);
    GHashTableIter iterator;
    void *path, *mode;

    for (g_hash_table_iter_init(&iterator, modes->unusual); g_hash_table_iter_next(&iterator, &path, &mode);) {
        g_autofree char *escaped = g_strescape(path, NULL);

        g_string_append_printf(text, "%o %s\n", GPOINTER_TO_UINT(mode), escaped);
    }
    return g_string_free(text, false);
}

static mode_t get_usual(mode_t mode)
{
    return (mode & S_IFMT) | (mode & S_IXUSR ? 0755 : 0644);
}

/* A link on the way may lead anywhere, and this runs outside the sandbox. */
static bool is_real(const char *whole)
{
    g_autofree char *real = realpath(whole, NULL);

    return g_strcmp0(real, whole) == 0;
}

static void note(Modes *modes, const char *path, const char *whole)
{
    struct stat status;

    if (lstat(whole, &status) < 0 || S_ISLNK(status.st_mode))
        return;
    if (status.st_mode == get_usual(status.st_mode))
        g_hash_table_remove(modes->unusual, path);
    else
        g_hash_table_insert(modes->unusual, g_strdup(path), GUINT_TO_POINTER(status.st_mode));
}

void modes_note_folders(Modes *modes, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);

    if (!strchr(path, '/') || !g_hash_table_add(modes->noted, g_strdup(folder)))
        return;

    g_autofree char *whole = g_build_filename(modes->workspace, folder, NULL);
    if (is_real(whole))
        note(modes, folder, whole);
    modes_note_folders(modes, folder);
}

void modes_note(Modes *modes, const char *path)
{
    g_autofree char *whole = g_build_filename(modes->workspace, path, NULL);

    note(modes, path, whole);
    modes_note_folders(modes, path);
}

bool modes_restore(const Modes *modes, const char *path)
{
    g_autofree char *whole = g_build_filename(modes->workspace, path, NULL), *folder = g_path_get_dirname(path);
    mode_t mode = GPOINTER_TO_UINT(g_hash_table_lookup(modes->unusual, path));
    bool are_folders_back = !strchr(path, '/') || modes_restore(modes, folder);
    struct stat status;

    if (!is_real(whole) || lstat(whole, &status) < 0)
        return are_folders_back;
    if ((mode ^ status.st_mode) & S_IFMT)
        mode = get_usual(status.st_mode);
    if ((mode ^ status.st_mode) & S_IXUSR)
        mode = status.st_mode & S_IXUSR ? mode | (mode & 0444) >> 2 : mode & ~0111U;
    return (mode == status.st_mode || fchmodat(AT_FDCWD, whole, mode & ALLPERMS, AT_SYMLINK_NOFOLLOW) == 0) &&
           are_folders_back;
}
