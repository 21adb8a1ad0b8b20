/* Each line is a message to llmd-hub from the confined child that checks a checkpoint. Every path that is passed on
 * stays inside its folder, and no error can act on a terminal. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "base/subprocess.h"
#include "fuzz.h"
#include "hub/conversion.h"
#include "hub/progress.h"

static int parent_fd;

FUZZ_WRAP(progress_report);
FUZZ_WRAP(subprocess_spawn);

int __wrap_subprocess_spawn(Program program, const char *mode, const char *const *env, Subprocess *ret, Error *error)
{
    /* It will be killed, and no process can have this number. */
    *ret = (Subprocess){INT32_MAX, parent_fd};
    return 0;
}

static void assert_stays_inside(const char *path)
{
    g_autofree char *whole = g_canonicalize_filename(path, "/folder");

    g_assert_true(path_is_within(whole, "/folder") && !g_path_is_absolute(path));
}

int __wrap_progress_report(const Progress *progress, Error *error)
{
    g_assert_true(g_str_is_ascii(progress->status) && g_str_is_ascii(progress->digest ?: ""));
    assert_stays_inside(progress->file ?: "");
    return 0;
}

FUZZ_TARGET(input)
{
    g_autoptr(json_t) names = json_array(), weights = NULL;
    g_autofree char *messages = fuzz_take_text(input);
    size_t size = strlen(messages) + 1;
    int fds[2];
    Error error;

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
    parent_fd = fds[0];
    g_assert_cmpint(write(fds[1], g_strdelimit(messages, "\n", '\0'), size), ==, size);
    shutdown(fds[1], SHUT_WR);

    if (!fuzz_succeeded(conversion_check(&(Inputs){.names = names}, &weights, &error), &error))
        for (const char *at = error.message; *at; at = g_utf8_next_char(at))
            g_assert_false(g_unichar_iscntrl(g_utf8_get_char(at)));
    for (size_t i = 0; i < json_array_size(weights); i++)
        assert_stays_inside(json_string_value(json_array_get(weights, i)));
    close(fds[1]);
}
