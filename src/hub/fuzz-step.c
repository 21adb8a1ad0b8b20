/* Each line is a message to llmd-hub from one of the confined children of a pull from the Hub, and an empty line
 * starts the next child. Every path that is passed on stays inside its folder, a model is made of downloads alone, and
 * no error can act on a terminal. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "base/subprocess.h"
#include "fuzz.h"
#include "hub/conversion.h"
#include "hub/progress.h"
#include "hub/pull-hub.h"

#define SOURCE "o/r"
#define DOWNLOAD "download"
#define DIGEST_LENGTH 40

/* What the children that are still to come will say. NULL in other targets. */
static char **speeches;

FUZZ_WRAP(progress_report);
FUZZ_WRAP(subprocess_spawn);

int __wrap_subprocess_spawn(Program program, const char *mode, const char *const *env, Subprocess *ret, Error *error)
{
    g_autofree char *messages = g_strdup(*speeches ? *speeches++ : "");
    size_t size = strlen(messages) + 1;
    int fds[2];

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
    g_assert_cmpint(write(fds[1], g_strdelimit(messages, "\n", '\0'), size), ==, size);
    close(fds[1]);
    /* It will be killed, and no process can have this number. */
    *ret = (Subprocess){INT32_MAX, fds[0]};
    return 0;
}

static void assert_stays_inside(const char *path)
{
    g_autofree char *whole = g_canonicalize_filename(path, "/folder");

    g_assert_true(path_is_within(whole, "/folder") && !g_path_is_absolute(path));
}

int __wrap_progress_report(const Progress *progress, Error *error)
{
    if (!speeches)
        return 0;
    g_assert_true(g_str_is_ascii(progress->status) && g_str_is_ascii(progress->digest ?: ""));
    assert_stays_inside(progress->file ?: "");
    return 0;
}

/* These four stand in for draft.c. */

int draft_new(const char *models_dir, const char *name, Draft **ret, Error *error)
{
    *ret = NULL;
    return 0;
}

void draft_free(Draft *draft)
{
}

int draft_fill_from_checkpoint(Draft *draft, const Inputs *checkpoint, const char *quantization, Error *error)
{
    g_assert_cmpuint(checkpoint->fds->len, >, 0);
    g_assert_cmpuint(checkpoint->fds->len, ==, json_array_size(checkpoint->names));
    for (size_t i = 0; i < checkpoint->fds->len; i++) {
        int fd = g_array_index(checkpoint->fds, int, i);

        assert_stays_inside(inputs_name(checkpoint, i));
        g_assert_cmpint(inputs_find(checkpoint, inputs_name(checkpoint, i)), ==, fd);
        g_assert_cmpint(file_size(fd), ==, strlen(DOWNLOAD));
    }
    return 0;
}

int draft_fill_from_gguf(Draft *draft, const Inputs *parts, bool disposable, const char *quantization, Error *error)
{
    return draft_fill_from_checkpoint(draft, parts, quantization, error);
}

/* A child can leave anything in its folder. The digest of all a's is a download, and that of b's a link to "other". */
static void leave_files(void)
{
    g_autofree char *folder = g_compute_checksum_for_string(G_CHECKSUM_SHA256, SOURCE, -1);
    g_autofree char *a = g_strnfill(DIGEST_LENGTH, 'a'), *b = g_strnfill(DIGEST_LENGTH, 'b');
    g_autofree char *download = g_build_filename(folder, a, NULL), *other = g_build_filename(folder, "other", NULL);
    g_autofree char *link = g_build_filename(fuzz_folder(), folder, b, NULL);

    if (g_file_test(link, G_FILE_TEST_IS_SYMLINK))
        return;
    g_free(fuzz_write_file(download, DOWNLOAD, strlen(DOWNLOAD)));
    g_free(fuzz_write_file(other, "", 0));
    g_assert_no_errno(symlink("other", link));
}

static void check_result(int r, const Error *error)
{
    if (!fuzz_succeeded(r, error))
        for (const char *at = error->message; *at; at = g_utf8_next_char(at))
            g_assert_false(g_unichar_iscntrl(g_utf8_get_char(at)));
}

FUZZ_TARGET(input)
{
    g_autoptr(json_t) names = json_array(), weights = NULL;
    g_autofree char *text = fuzz_take_text(input);
    g_auto(GStrv) all = g_strsplit(text, "\n\n", 0);
    Draft *draft;
    Error error;

    speeches = all;
    check_result(conversion_check(&(Inputs){.names = names}, &weights, &error), &error);
    for (size_t i = 0; i < json_array_size(weights); i++)
        assert_stays_inside(json_string_value(json_array_get(weights, i)));

    speeches = all;
    leave_files();
    check_result(pull_hub(&(Job){SOURCE, .staging_dir = fuzz_folder()}, &draft, &error), &error);
    speeches = NULL;
}
