#include "agent/core/local-files.h"

#include <string.h>
#include <unistd.h>

#include "agent/core/config.h"
#include "agent/core/escapes.h"
#include "base/files.h"

/* The list has this line, and then one for each path, with C's escapes. */
#define LIST_HEAD "llm-agent local-only 1\n"

static char *get_list_path(void)
{
    return g_build_filename(state_dir(), "memory", "kb-local-only", NULL);
}

int local_files_write(const char *const *paths, Error *error)
{
    g_autofree char *path = get_list_path(), *before = NULL;
    g_autoptr(GString) text = g_string_new(LIST_HEAD);

    if (g_file_get_contents(path, &before, NULL, NULL) && g_str_has_prefix(before, "llm-agent local-only ") &&
        !g_str_has_prefix(before, LIST_HEAD))
        return error_set(error, -EINVAL, "%s was written by a newer llm-agent", path);
    if (!paths)
        return unlink(path) == 0 || errno == ENOENT ? 0 : error_set_errno(error, -errno, "cannot remove %s", path);
    for (; *paths; paths++) {
        g_autofree char *escaped = g_strescape(*paths, NULL);
        g_string_append_printf(text, "%s\n", escaped);
    }
    return g_strcmp0(before, text->str) == 0 ? 0 : private_file_write(path, text->str, error);
}

bool local_files_are_listed(void)
{
    g_autofree char *path = get_list_path();

    return access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

/* NULL if it is damaged. */
static GStrv parse_list(char *text, size_t size)
{
    g_autoptr(GStrvBuilder) folders = g_strv_builder_new();

    if (strlen(text) != size || !g_str_has_prefix(text, LIST_HEAD) || !g_str_has_suffix(text, "\n"))
        return NULL;
    for (char *rest = text + strlen(LIST_HEAD); rest && *rest;) {
        g_autofree char *folder = line_unescape(strsep(&rest, "\n"));

        if (!folder || !g_path_is_absolute(folder))
            return NULL;
        g_strv_builder_add(folders, folder);
    }
    return g_strv_builder_end(folders);
}

GStrv local_files_list(void)
{
    g_autofree char *path = get_list_path(), *text = NULL;
    size_t size = 0;
    GStrv folders = g_file_get_contents(path, &text, &size, NULL) ? parse_list(text, size) : NULL;

    return folders ?: g_strdupv((char *[]){local_files_are_listed() ? "/" : NULL, NULL});
}

bool path_is_local_only(const char *path)
{
    g_auto(GStrv) folders = local_files_list();

    return path_find_within(path, (const char *const *)folders);
}
