#include "tree.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"

#define MAX_ENTRIES 12
#define MAX_LINE_BYTES 300
/* Each link may multiply the paths that a walk finds. */
#define MAX_LINKS 3

/* A name may be taken, or too long. Returns whether it has made a link. */
static bool add_entry(const char *root, const char *line, bool may_link)
{
    g_auto(GStrv) words = g_strsplit_set(line, ">=", 2);
    g_autofree char *path = g_build_filename(root, words[0], NULL), *parent = g_path_get_dirname(path);
    g_autofree char *target = g_build_filename(root, words[1], NULL);

    g_mkdir_with_parents(parent, 0700);
    if (line[strlen(words[0])] == '>')
        return may_link && symlink(target, path) == 0;

    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && words[1])
        g_assert_cmpint(fd_write_at(fd, words[1], strlen(words[1]), 0), ==, 0);
    return false;
}

const char *fuzz_take_tree(FuzzInput *input)
{
    static char *root;
    g_autofree char *text = fuzz_take_rest(input);
    g_auto(GStrv) lines = g_strsplit(text, "\n", MAX_ENTRIES + 1);

    if (!root) {
        g_autofree char *folder = realpath(fuzz_folder(), NULL);

        root = g_build_filename(folder, "tree", NULL);
    }
    remove_tree(root);
    g_assert_no_errno(g_mkdir_with_parents(root, 0700));
    for (size_t i = 0, n_links = 0; i < MAX_ENTRIES && lines[i]; i++)
        if (lines[i][0] && !strstr(lines[i], "..") && strlen(lines[i]) <= MAX_LINE_BYTES)
            n_links += add_entry(root, lines[i], n_links < MAX_LINKS);
    return root;
}
