#include "agent/loop/session-list.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/core/config.h"
#include "agent/core/workspace.h"

#define SUFFIX ".jsonl"

char *session_get_path(const char *id)
{
    return g_strdup_printf("%s/" SESSION_FOLDER "/%s" SUFFIX, state_dir(), id);
}

char *session_get_results_folder(const char *id)
{
    return g_build_filename(state_dir(), "results", id, NULL);
}

bool session_is_id(const char *name)
{
    return strlen(name) == SESSION_ID_LENGTH && strspn(name, "0123456789abcdef") == SESSION_ID_LENGTH;
}

int session_refuse_unknown(const char *name, Error *error)
{
    return error_set(error, -ENOENT, "there is no session '%s'; see 'llm-agent session list'", name);
}

typedef struct Listed {
    char *id;
    int64_t changed_nsec;
} Listed;

static int compare_listed(const void *a, const void *b)
{
    const Listed *first = a, *second = b;

    if (first->changed_nsec == second->changed_nsec)
        return strcmp(first->id, second->id);
    return first->changed_nsec > second->changed_nsec ? -1 : 1;
}

GPtrArray *session_list_ids(void)
{
    return session_select_ids(NULL, NULL);
}

GPtrArray *session_select_ids(bool (*admit)(const char *id, int64_t size, void *data), void *data)
{
    g_autofree char *folder = g_build_filename(state_dir(), SESSION_FOLDER, NULL);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(Listed));
    GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);

    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *id = g_strndup(name, SESSION_ID_LENGTH), *path = g_build_filename(folder, name, NULL);
        struct stat status;

        if (session_is_id(id) && g_str_equal(name + SESSION_ID_LENGTH, SUFFIX) && stat(path, &status) == 0 &&
            (!admit || admit(id, status.st_size, data)))
            g_array_append_vals(
                found, &(Listed){g_steal_pointer(&id), status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec}, 1);
    }
    g_array_sort(found, compare_listed);
    for (size_t i = 0; i < found->len; i++)
        g_ptr_array_add(ids, g_array_index(found, Listed, i).id);
    return ids;
}

int session_resolve(const char *name, char **ret, Error *error)
{
    g_autofree char *start = g_ascii_strdown(name, -1);
    g_autofree char *path = session_get_path(start);
    bool is_whole = session_is_id(start) && g_file_test(path, G_FILE_TEST_EXISTS);
    const char *found = is_whole ? start : NULL;
    g_autoptr(GPtrArray) ids = is_whole ? g_ptr_array_new() : session_list_ids();

    for (size_t i = 0; start[0] && i < ids->len; i++) {
        if (!g_str_has_prefix(ids->pdata[i], start))
            continue;
        if (found)
            return error_set(error, -EINVAL, "several sessions start with '%s'; see 'llm-agent session list'", name);
        found = ids->pdata[i];
    }
    if (!found)
        return session_refuse_unknown(name, error);
    *ret = g_strdup(found);
    return 0;
}

static int is_talk_in(json_t *header, int64_t offset, void *workspace, Error *error)
{
    const char *origin = json_get_string(header, "origin") ?: "";
    bool is_talk = g_str_equal(origin, "terminal") || g_str_equal(origin, "script");

    return is_talk && g_strcmp0(json_get_string(header, "workspace"), workspace) == 0 ? 1 : -ENOENT;
}

int session_find_last(const char *workspace, char **ret, Error *error)
{
    g_autofree char *chosen = NULL;

    int r = workspace_choose(workspace, &chosen, error);
    if (r < 0)
        return r;

    g_autofree char *path = realpath(chosen, NULL);
    g_autoptr(GPtrArray) ids = session_list_ids();

    for (size_t i = 0; path && i < ids->len; i++)
        if (session_read(ids->pdata[i], 0, is_talk_in, path, NULL) == 1) {
            *ret = g_strdup(ids->pdata[i]);
            return 0;
        }
    return error_set(error, -ENOENT, "there is no session in %s yet", path ?: chosen);
}
