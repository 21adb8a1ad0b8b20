/* The argument of `llmctl pull`, and then the current folder, as tree.h describes it. Each name that is sent has the
 * descriptor of that very file, the Hub's token goes only with a Hub name, and no descriptor stays open. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "llmctl/pull-source.h"
#include "protocol/source-name.h"
#include "tree.h"

static const char *root; /* NULL in other targets */

FUZZ_WRAP(g_file_test);
FUZZ_WRAP(g_dir_open);

/* Ollama's stores are looked for all over the machine. */
static const char *confine(const char *path)
{
    return !root || path_is_within(path, root) ? path : "";
}

gboolean __wrap_g_file_test(const char *path, GFileTest test)
{
    return __real_g_file_test(confine(path), test);
}

GDir *__wrap_g_dir_open(const char *path, guint flags, GError **problem)
{
    return __real_g_dir_open(confine(path), flags, problem);
}

static void check_files(const PullSource *source)
{
    const char *path = json_get_string(source->parameters, "source");
    const json_t *names = json_get(source->parameters, "files");
    g_autofree char *folder = g_file_test(path, G_FILE_TEST_IS_DIR) ? g_strdup(path) : g_path_get_dirname(path);

    g_assert_cmpuint(json_array_size(names), ==, source->fds->len);
    for (size_t i = 0; i < source->fds->len; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        g_autofree char *whole = g_build_filename(folder, name, NULL);
        struct stat named, sent;

        g_assert_no_errno(fstat(g_array_index(source->fds, int, i), &sent));
        g_assert_true(S_ISREG(sent.st_mode) && !g_path_is_absolute(name));
        /* A name that is not UTF-8 has been mended. */
        if (!path_is_within(whole, root) || strstr(whole, "\ufffd"))
            continue;
        g_assert_no_errno(stat(whole, &named));
        g_assert_cmpuint(named.st_ino, ==, sent.st_ino);
    }
}

static void resolve(const char *argument, bool in_place)
{
    g_auto(PullSource) source = {0};
    g_auto(HubName) name = {0};
    Error error;

    if (!fuzz_succeeded(pull_source_resolve(argument, in_place, &source, &error), &error))
        return;

    const char *origin = json_get_string(source.parameters, "source");
    check_files(&source);
    if (in_place)
        g_assert_true(source.fds->len == 0 && g_path_is_absolute(origin) && json_get(source.parameters, "in_place"));
    else
        g_assert_true((source.fds->len == 0) == (json_get(source.parameters, "hub") != NULL));
    if (json_get(source.parameters, "hub"))
        g_assert_cmpint(hub_name_parse(origin, &name, NULL), ==, 0);
}

static int find_free_fd(int open_fd)
{
    auto_close int fd = dup(open_fd);

    return fd;
}

FUZZ_TARGET(input)
{
    g_autofree char *argument = fuzz_take_line(input);
    auto_close int home = open(".", O_PATH | O_CLOEXEC);
    int free_fd = find_free_fd(home);

    if (argument[0] == '/' || strstr(argument, ".."))
        return;
    root = fuzz_take_tree(input);
    g_setenv("OLLAMA_MODELS", root, TRUE);
    g_setenv("HF_TOKEN_PATH", "token", TRUE);
    g_unsetenv("HF_TOKEN");
    g_unsetenv("HUGGING_FACE_HUB_TOKEN");

    g_assert_no_errno(chdir(root));
    resolve(argument, false);
    resolve(argument, true);
    g_assert_no_errno(fchdir(home));
    g_assert_cmpint(find_free_fd(home), ==, free_fd);
}
