#include "agent/tools/shadow.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/core/child.h"
#include "agent/core/config.h"
#include "agent/tools/modes.h"
#include "base/files.h"

#define MAX_OUTPUT_BYTES ((size_t)64 << 20)
/* So that git looks through a repository at most once in this time. */
#define PRUNE_SLACK_SEC 86400
#define MODES_FILE "modes"
#define FORMAT_FILE "format"
#define FORMAT "llm-agent checkpoints 1\n"

struct Shadow {
    char *workspace, *folder;
    const Cancel *cancel;
    int lock_fd;
};

/* HEAD comes last, and marks it as whole. */
static const char *const first_files[][2] = {
    {FORMAT_FILE, FORMAT},
    {"config",
     "[core]\nrepositoryformatversion = 0\nfilemode = true\nlooseCompression = 1\nquotePath = false\n[gc]\nauto = 0\n"},
    /* Bytes stay as they are, whatever the project's .gitattributes say. */
    {"info/attributes", "* -text -eol -filter -ident -working-tree-encoding\n"},
    {"objects/.keep", ""},
    {"refs/kept/.keep", ""},
    {"HEAD", "ref: refs/heads/unused\n"},
};

/* Our own folders may lie in the workspace, and this repository with them. */
static char *list_excluded(const Shadow *shadow)
{
    g_auto(GStrv) closed = child_list_closed_folders();
    GString *lines = g_string_new(NULL);

    for (char **folder = closed; *folder; folder++) {
        if (!path_is_within(*folder, shadow->workspace))
            continue;
        for (const char *c = *folder + strlen(shadow->workspace); *c; c++)
            g_string_append_printf(lines, "%s%c", strchr("*?[\\ ", *c) ? "\\" : "", *c);
        g_string_append_c(lines, '\n');
    }
    return g_string_free(lines, false);
}

static int put_file(const Shadow *shadow, const char *name, const char *text, Error *error)
{
    g_autofree char *path = g_build_filename(shadow->folder, name, NULL), *parent = g_path_get_dirname(path);

    if (g_mkdir_with_parents(parent, 0700) < 0 ||
        !g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
                                  0600, NULL))
        return error_set_errno(error, -errno, "cannot write %s", path);
    return 0;
}

static int check_format(const Shadow *shadow, Error *error)
{
    g_autofree char *path = g_build_filename(shadow->folder, FORMAT_FILE, NULL), *text = NULL;

    /* An empty one is what a power loss leaves. */
    if (g_file_get_contents(path, &text, NULL, NULL) && text[0] && !g_str_equal(text, FORMAT))
        return error_set(error, -EINVAL, "the checkpoints in %s are from a newer llm-agent; upgrade this one",
                         shadow->folder);
    return 0;
}

static int prepare(const Shadow *shadow, Error *error)
{
    static const char *const stale[] = {"index.lock", "draft.lock", "draft", "info/exclude"};
    g_autofree char *excluded = list_excluded(shadow);
    int r = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(stale); i++)
        unlinkat(shadow->lock_fd, stale[i], 0);
    for (size_t i = 0; r == 0 && i < G_N_ELEMENTS(first_files) && faccessat(shadow->lock_fd, "HEAD", F_OK, 0) < 0; i++)
        r = put_file(shadow, first_files[i][0], first_files[i][1], error);
    return r ?: put_file(shadow, "info/exclude", excluded, error);
}

int shadow_open(const char *workspace, const Cancel *cancel, Shadow **ret, Error *error)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, workspace, -1);
    g_autofree char *name = g_strdup_printf("undo/%.32s", digest);
    g_autoptr(Shadow) shadow = g_memdup2(&(Shadow){g_strdup(workspace), NULL, cancel, -1}, sizeof(Shadow));

    int r = child_check_writable(workspace, error) ?: state_make_folder(name, &shadow->folder, error);
    if (r < 0)
        return r;
    shadow->lock_fd = open(shadow->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (r == 0 && flock(shadow->lock_fd, LOCK_EX | LOCK_NB) < 0)
        r = errno == EWOULDBLOCK ? cancel_poll(cancel, NULL, 0, 20, error)
                                 : error_set_errno(error, -errno, "cannot lock %s", shadow->folder);
    /* Its time tells when it was last used. */
    futimens(shadow->lock_fd, NULL);
    r = r ?: check_format(shadow, error) ?: prepare(shadow, error);
    if (r == 0)
        *ret = g_steal_pointer(&shadow);
    return r;
}

void shadow_free(Shadow *shadow)
{
    if (!shadow)
        return;
    fd_close(&shadow->lock_fd);
    g_free(shadow->workspace);
    g_free(shadow->folder);
    g_free(shadow);
}

/* `parameters` are the script's $1 and so on. */
static int run_script(Shadow *shadow, const char *script, const char *const *parameters, bool writes, GBytes *input,
                      GString **ret, Error *error)
{
    g_autofree char *folder = g_strconcat("GIT_DIR=", shadow->folder, NULL),
                    *tree = g_strconcat("GIT_WORK_TREE=", shadow->workspace, NULL);
    Confinement confinement = {(const char *[]){shadow->workspace, NULL},
                               (const char *[]){shadow->folder, writes ? shadow->workspace : NULL, NULL}};
    Launch launch = {
        (const char *[]){"/bin/sh", "-c", script, "git", parameters[0], parameters[1], NULL}, shadow->workspace,
        (const char *[]){folder, tree, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", NULL}, &confinement};

    return child_capture(&launch, input, MAX_OUTPUT_BYTES, shadow->cancel, ret, error);
}

static Modes *read_modes(const Shadow *shadow)
{
    g_autofree char *path = g_build_filename(shadow->folder, MODES_FILE, NULL), *text = NULL;

    return modes_new(shadow->workspace, g_file_get_contents(path, &text, NULL, NULL) ? text : "");
}

/* Each path from `first` to `end` has a NUL after it. */
static int store_modes(const Shadow *shadow, const char *first, const char *end, Error *error)
{
    g_autoptr(Modes) modes = read_modes(shadow);

    for (const char *path = first; path < end; path += strlen(path) + 1)
        modes_note(modes, path);

    g_autofree char *text = modes_to_text(modes);
    return put_file(shadow, MODES_FILE, text, error);
}

/* The script prints a line with a tree's name, and then the paths that it has stored. If it prints nothing, `*ret` is
 * NULL. */
static int make_tree(Shadow *shadow, const char *script, const char *const *parameters, char **ret, Error *error)
{
    g_autoptr(GString) output = NULL;

    int r = run_script(shadow, script, parameters, false, NULL, &output, error);
    if (r < 0)
        return r;
    *ret = NULL;
    if (output->len == 0)
        return 0;

    /* git runs confined, and this name becomes a file's. */
    size_t length = strspn(output->str, "0123456789abcdef");
    if (length == 0 || output->str[length] != '\n')
        return error_set(error, -EIO, "git did not print the name of a tree");
    *ret = g_strndup(output->str, length);

    /* A reference keeps it, and tells by its time when it was last wanted. */
    g_autofree char *reference = g_strconcat("refs/kept/", *ret, NULL);
    unlinkat(shadow->lock_fd, reference, 0);
    return put_file(shadow, reference, *ret, error)
               ?: store_modes(shadow, output->str + strlen(*ret) + 1, output->str + output->len, error);
}

int shadow_save(Shadow *shadow, char **ret, Error *error)
{
    /* Status 1 means that some file could not be added. An unreadable one may be left out, but not one for which the
     * disk had no room: an undo would take it for new, and remove it. */
    static const char script[] =
        "umask 077; said=$(LC_ALL=C git add --all --ignore-errors 2>&1); status=$?; printf %s \"$said\" >&2; "
        "case $said in *'failed to insert into database'*) exit 1;; esac; "
        "[ $status -le 1 ] && git write-tree && exec git ls-files -z";

    return make_tree(shadow, script, (const char *[2]){0}, ret, error);
}

int shadow_widen(Shadow *shadow, const char *tree, const char *path, char **ret, Error *error)
{
    static const char script[] =
        "umask 077; export GIT_LITERAL_PATHSPECS=1; [ -n \"$(git ls-files -oi --exclude-standard -- \"$2\")\" ] || "
        "exit 0; "
        "git add -f -- \"$2\" && export GIT_INDEX_FILE=\"$GIT_DIR/draft\" && git read-tree \"$1\" && "
        "git add -f -- \"$2\" && git write-tree && exec git ls-files -z -- \"$2\"";

    return make_tree(shadow, script, (const char *[]){tree, path}, ret, error);
}

int shadow_spare_ignored(Shadow *shadow, const char *tree, GHashTable *changes, Error *error)
{
    /* The tree's .gitignore files are put into a folder of their own. */
    static const char script[] =
        "export GIT_INDEX_FILE=\"$GIT_DIR/draft\" GIT_WORK_TREE=\"$TMPDIR\"; cd \"$TMPDIR\" && git read-tree \"$1\" && "
        "git ls-files -z ':(glob)**/.gitignore' | git checkout-index -z --stdin && "
        "{ git check-ignore --no-index -z --stdin; [ $? -le 1 ]; }";
    g_autoptr(GString) removed = g_string_new(NULL), ignored = NULL;
    GHashTableIter iterator;
    void *path, *entry;

    for (g_hash_table_iter_init(&iterator, changes); g_hash_table_iter_next(&iterator, &path, &entry);)
        if (g_str_has_prefix(entry, SHADOW_MISSING))
            g_string_append_printf(removed, "./%s%c", (char *)path, '\0');

    g_autoptr(GBytes) input = g_bytes_new_static(removed->str, removed->len);
    int r = run_script(shadow, script, (const char *[]){tree, NULL}, false, input, &ignored, error);
    for (size_t i = 0; r == 0 && i < ignored->len; i += strlen(ignored->str + i) + 1)
        if (g_str_has_prefix(ignored->str + i, "./"))
            g_hash_table_remove(changes, ignored->str + i + strlen("./"));
    return r;
}

bool shadow_holds(const Shadow *shadow, const char *tree)
{
    g_autofree char *reference = g_strconcat("refs/kept/", tree, NULL);

    return faccessat(shadow->lock_fd, reference, F_OK, 0) == 0;
}

/* The paths in `folder` that have not changed since `limit`. */
static GPtrArray *list_old(const char *folder, const char *inner, time_t limit)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *whole = g_build_filename(folder, inner, NULL);
    g_autoptr(GDir) dir = g_dir_open(whole, 0, NULL);
    struct stat status;

    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(whole, name, NULL);

        if (name[0] != '.' && lstat(path, &status) == 0 && status.st_mtime < limit)
            g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    return paths;
}

void shadow_prune(Shadow *shadow, time_t limit)
{
    g_autoptr(GPtrArray) repositories = list_old(state_dir(), "undo", limit);
    g_autoptr(GPtrArray) overdue = list_old(shadow->folder, "refs/kept", limit - PRUNE_SLACK_SEC);

    for (size_t i = 0; i < repositories->len; i++) {
        auto_close int fd = open(repositories->pdata[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_tree(repositories->pdata[i]);
    }
    if (overdue->len == 0)
        return;

    g_autoptr(GPtrArray) references = list_old(shadow->folder, "refs/kept", limit);
    for (size_t i = 0; i < references->len; i++)
        unlink(references->pdata[i]);
    run_script(shadow, "exec git prune", (const char *[2]){0}, false, NULL, NULL, &(Error){0});
}

int shadow_compare(Shadow *shadow, const char *from, const char *to, GHashTable **ret, Error *error)
{
    g_autoptr(GString) list = NULL;

    int r = run_script(shadow, "exec git diff-tree -r -z --ignore-submodules --end-of-options \"$1\" \"$2\"",
                       (const char *[]){from, to}, false, NULL, &list, error);
    if (r < 0)
        return r;
    *ret = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    /* ":MODE MODE OBJECT OBJECT STATUS", and then the path. */
    for (const char *entry = list->str, *end = entry + list->len, *path;
         entry < end && (path = entry + strlen(entry) + 1) < end; entry = path + strlen(path) + 1) {
        g_auto(GStrv) fields = g_strsplit(entry, " ", 5);

        if (g_strv_length(fields) == 5)
            g_hash_table_insert(*ret, g_strdup(path), g_strjoin(" ", fields[1], fields[3], NULL));
    }
    return 0;
}

int shadow_diff(Shadow *shadow, const char *from, const char *to, GString **ret, Error *error)
{
    return run_script(shadow, "exec git diff-tree -p --end-of-options \"$1\" \"$2\"", (const char *[]){from, to}, false,
                      NULL, ret, error);
}

int shadow_apply(Shadow *shadow, const char *now, GHashTable *changes, Error *error)
{
    /* What git writes is private until it has its mode. */
    static const char script[] =
        "umask 077; tree=$(export GIT_INDEX_FILE=\"$GIT_DIR/draft\"; git read-tree \"$1\" && "
        "git update-index --replace -z --index-info && git write-tree) && exec git read-tree -m -u \"$1\" \"$tree\"";
    g_autoptr(Modes) modes = read_modes(shadow);
    g_autoptr(GString) lines = g_string_new(NULL);
    unsigned n_lost = 0;
    GHashTableIter iterator;
    void *path, *entry;

    for (g_hash_table_iter_init(&iterator, changes); g_hash_table_iter_next(&iterator, &path, &entry);) {
        g_string_append_printf(lines, "%s\t%s%c", (char *)entry, (char *)path, '\0');
        /* A folder that is empty now was not seen by the last save. */
        modes_note_folders(modes, path);
    }

    g_autoptr(GBytes) input = g_bytes_new_static(lines->str, lines->len);
    int r = run_script(shadow, script, (const char *[]){now, NULL}, true, input, NULL, error);
    for (g_hash_table_iter_init(&iterator, changes); g_hash_table_iter_next(&iterator, &path, NULL);)
        n_lost += !modes_restore(modes, path);
    if (r == 0 && n_lost > 0)
        return error_set(error, -EIO, "the files are back, but %u of them have lost their mode", n_lost);
    return r;
}
