/* The bytes that a terminal sends to a full screen. Each sequence counts as one key, and any other byte as itself. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/full-screen.h"
#include "fuzz.h"

/* The Linux console has a second bracket in its function keys. */
#define ONE_KEY "\\e(?:\\[\\[.?|[\\[O][\\x00-?]*.?|.?)|."

static int name_key(const char *bytes)
{
    size_t length = strlen(bytes);

    if (length < 2 || (bytes[1] != '[' && bytes[1] != 'O'))
        return (uint8_t)bytes[0];
    if (length > 2 && bytes[2] != '[' && strchr("AB", bytes[length - 1]))
        return bytes[length - 1] == 'A' ? KEY_UP : KEY_DOWN;
    if (length > 3 && strchr("56", bytes[2]) && !g_ascii_isdigit(bytes[3]) && bytes[length - 1] == '~')
        return bytes[2] == '5' ? KEY_PAGE_UP : KEY_PAGE_DOWN;
    return KEY_NONE;
}

FUZZ_TARGET(input)
{
    static GRegex *one_key;
    g_autofree char *bytes = fuzz_take_rest(input);
    g_autoptr(GMatchInfo) match = NULL;
    int fds[2];

    one_key = one_key ?: g_regex_new(ONE_KEY, G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    g_assert_no_errno(pipe2(fds, O_CLOEXEC | O_NONBLOCK));
    g_assert_cmpint(write(fds[1], bytes, strlen(bytes)), ==, strlen(bytes));
    g_assert_no_errno(dup2(fds[0], STDIN_FILENO));
    close(fds[0]);
    close(fds[1]);

    for (g_regex_match(one_key, bytes, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *key = g_match_info_fetch(match, 0);

        g_assert_cmpint(full_screen_read_key(0), ==, name_key(key));
    }
    g_assert_cmpint(full_screen_read_key(0), ==, KEY_HANG_UP);
}
