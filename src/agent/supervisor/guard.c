/* Landlock cannot close a path inside a folder that may be written, and a mount cannot cover one that does not exist
 * yet. So once all of the program's processes have ended, what they did to such a path is set aside, and the old state
 * is put back. Nothing is deleted, since the change may have been the person's own.
 *
 * Programs that overlap share the picture that the first of them took. A later one's own picture could show what an
 * earlier one has done, and would bring that back. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/supervisor/git-config.h"
#include "agent/supervisor/picture.h"
#include "agent/supervisor/supervisor.h"
#include "base/files.h"
#include "base/random.h"

#define MAX_BYTES ((size_t)64 << 20)

typedef struct Watched {
    char *path;
    bool is_parent; /* of guarded paths. It may come and go as a folder, but not as a link or a file */
    GVariant *memory;
} Watched;

struct Guard {
    GArray *watched;
    Ledger *ledger; /* or NULL */
};

static void watched_clear(void *data)
{
    Watched *watched = data;

    g_free(watched->path);
    g_variant_unref(watched->memory);
}

static int is_not_dots(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int collect(const char *path, bool skip_folder, GVariantBuilder *picture, size_t *n_bytes, Error *error)
{
    struct stat status;

    if (lstat(path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : error_set_errno(error, -errno, "cannot read %s", path);
    if (skip_folder && S_ISDIR(status.st_mode))
        return 0;
    if ((*n_bytes += (size_t)status.st_size + 1024) > MAX_BYTES)
        return error_set(error, -E2BIG, "%s is past the %zu MB that can be protected without namespaces", path,
                         MAX_BYTES >> 20);

    g_autofree char *target = g_file_read_link(path, NULL);
    g_autoptr(GString) content = g_string_new(target);
    int r = S_ISREG(status.st_mode) ? file_read(path, MAX_BYTES, content, error) : 0;
    g_variant_builder_add(picture, "(^ayu@ay)", path, status.st_mode,
                          g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, content->str, content->len + 1, 1));
    if (!S_ISDIR(status.st_mode))
        return r;

    g_autofree struct dirent **names = NULL;
    int n_names = scandir(path, &names, is_not_dots, alphasort);
    r = n_names < 0 ? error_set(error, -EACCES, "cannot list %s", path) : 0;
    for (int i = 0; i < n_names; i++) {
        g_autofree struct dirent *name = names[i];
        g_autofree char *inner = g_build_filename(path, name->d_name, NULL);

        r = r ?: collect(inner, false, picture, n_bytes, error);
    }
    return r;
}

/* Sets `*ret` even on a failure. */
static int take_picture(const char *path, bool is_parent, GVariant **ret, Error *error)
{
    GVariantBuilder picture = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(PICTURE));

    int r = collect(path, is_parent, &picture, &(size_t){0}, error);
    *ret = g_variant_ref_sink(g_variant_builder_end(&picture));
    return r;
}

static bool is_real(const char *path)
{
    g_autofree char *real = realpath(path, NULL);

    return g_strcmp0(real, path) == 0;
}

static char *make_key(const char *path, bool is_parent)
{
    g_autofree char *escaped = g_strescape(path, NULL);

    return g_strconcat(is_parent ? "parent " : "", escaped, NULL);
}

static GVariant *recall(const Guard *guard, const char *path, bool is_parent)
{
    g_autofree char *key = make_key(path, is_parent);
    g_autoptr(GVariant) memory = ledger_find(guard->ledger, key, G_VARIANT_TYPE(MEMORY));

    return memory && picture_is_of(memory, path) ? g_steal_pointer(&memory) : NULL;
}

static int watch(Guard *guard, const char *path, bool is_parent, Error *error)
{
    g_autofree char *key = make_key(path, is_parent), *parent = g_path_get_dirname(path);
    Watched watched = {g_strdup(path), is_parent, recall(guard, path, is_parent)};
    g_autoptr(GVariant) picture = NULL;
    int r = 0;

    if (!watched.memory) {
        r = take_picture(path, is_parent, &picture, error);
        watched.memory = g_variant_ref_sink(g_variant_new("(b@" PICTURE ")", !is_real(parent), picture));
    }
    g_array_append_val(guard->watched, watched);
    return r ?: ledger_use(guard->ledger, key, watched.memory, error);
}

static int watch_guarded(Guard *guard, const Plan *plan, const char *root, const char *name, Error *error)
{
    g_autofree char *path = g_build_filename(root, name, NULL);
    g_autofree char *parent = g_path_get_dirname(path), *real = realpath(path, NULL);
    g_autoptr(GVariant) earlier = recall(guard, path, false);

    /* A mount protects it, unless another supervisor is about to take it away. */
    if (plan->isolated && is_real(path) && !earlier)
        return 0;
    int r = (strchr(name, '/') ? watch(guard, parent, true, error) : 0) ?: watch(guard, path, false, error);
    /* What a link leads to would run in its place. */
    if (r == 0 && !plan->isolated && real && strcmp(real, path) != 0 && strcmp(real, root) != 0 &&
        path_is_within(real, root))
        r = watch(guard, real, false, error);
    return r;
}

int guard_new(const Plan *plan, Guard **ret, Error *error)
{
    static const char *const guarded[] = {GUARDED_PATHS};
    Guard *guard = *ret = g_new0(Guard, 1);

    guard->watched = g_array_new(false, false, sizeof(Watched));
    g_array_set_clear_func(guard->watched, watched_clear);
    if (!plan->write_paths[0])
        return 0;

    int r = ledger_open(plan->ledger, &guard->ledger, error);
    for (const char *const *root = plan->write_paths; *root; root++)
        for (size_t i = 0; r == 0 && i < G_N_ELEMENTS(guarded); i++)
            r = watch_guarded(guard, plan, *root, guarded[i], error);
    return r ?: ledger_commit(guard->ledger, error);
}

void guard_free(Guard *guard)
{
    ledger_free(guard->ledger);
    g_array_unref(guard->watched);
    g_free(guard);
}

/* What git init and git clone make runs nothing. */
static bool is_plain_repository(GVariant *picture)
{
    for (size_t i = 0; i < g_variant_n_children(picture); i++) {
        Entry entry = picture_get_entry(picture, i);

        if (g_str_has_suffix(entry.path, "/.git/config")
                ? !S_ISREG(entry.mode) || strlen(entry.content) != entry.size || !git_config_is_plain(entry.content)
            : g_str_has_suffix(entry.path, "/.git/hooks")
                ? !S_ISDIR(entry.mode)
                : !g_pattern_match_simple("*/.git/hooks/*.sample", entry.path))
            return false;
    }
    return true;
}

static bool put_back(Entry entry)
{
    if (S_ISLNK(entry.mode))
        return symlink(entry.content, entry.path) == 0;
    if (S_ISDIR(entry.mode))
        return mkdir(entry.path, (entry.mode & ALLPERMS) | S_IRWXU) == 0;

    auto_close int fd = open(entry.path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry.mode & ALLPERMS);
    return fd >= 0 && fd_write_at(fd, entry.content, entry.size, 0) == 0;
}

static bool restore(const Watched *watched)
{
    g_autofree char *parent = g_path_get_dirname(watched->path);
    g_autoptr(GVariant) before = NULL, now = NULL;
    gboolean in_new_folder;
    struct stat status;
    char id[7];

    g_variant_get(watched->memory, "(b@" PICTURE ")", &in_new_folder, &before);
    if (!is_real(parent) || stat(parent, &status) < 0 || !S_ISDIR(status.st_mode))
        return false;
    if (take_picture(watched->path, watched->is_parent, &now, NULL) == 0 &&
        (g_variant_equal(before, now) || (in_new_folder && is_plain_repository(now))))
        return false;

    g_autofree char *aside = g_strdup_printf("%s.refused-%s", watched->path, random_hex(id, sizeof id));
    /* The program may have locked the folder behind itself. */
    chmod(parent, status.st_mode | S_IRWXU);
    bool moved = rename(watched->path, aside) == 0, restored = moved || errno == ENOENT;
    umask(0);
    for (size_t i = 0; restored && i < g_variant_n_children(before); i++)
        restored = put_back(picture_get_entry(before, i));

    fprintf(stderr, "llm-agent: tools may not change %s, which would run outside the sandbox; %s%s%s\n", watched->path,
            restored ? "it is as it was" : "it could NOT be put back", moved ? ", and the change is in " : "",
            moved ? aside : "");
    return true;
}

bool guard_restore(const Guard *guard)
{
    bool changed = false;

    if (guard->ledger)
        ledger_lock(guard->ledger);
    for (size_t i = 0; i < guard->watched->len; i++)
        changed |= restore(&g_array_index(guard->watched, Watched, i));
    return changed;
}
