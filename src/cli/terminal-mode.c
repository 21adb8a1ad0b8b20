#include "cli/terminal-mode.h"

#include <glib.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static struct termios cooked;
static const TerminalMode *wanted;
static volatile sig_atomic_t is_entered;

static void switch_to(bool entered)
{
    const char *codes = entered ? wanted->on_codes : wanted->off_codes;
    struct termios mode = cooked;

    is_entered = entered;
    if (entered) {
        mode.c_lflag &= ~(ICANON | ECHO | wanted->local_flags_off);
        mode.c_iflag &= ~wanted->input_flags_off;
        mode.c_cc[VMIN] = 1;
        mode.c_cc[VTIME] = 0;
    }
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
    G_GNUC_UNUSED ssize_t n = TEMP_FAILURE_RETRY(write(STDOUT_FILENO, codes, strlen(codes)));
}

void terminal_mode_enter(const TerminalMode *mode)
{
    g_assert(!is_entered);
    wanted = mode;
    if (tcgetattr(STDIN_FILENO, &cooked) == 0)
        switch_to(true);
}

void terminal_mode_leave(void)
{
    if (is_entered)
        switch_to(false);
}

void terminal_mode_suspend(void (*func)(int number), int number)
{
    bool was_entered = is_entered;

    terminal_mode_leave();
    func(number);
    if (was_entered)
        switch_to(true);
}

int terminal_mode_get_signal(unsigned char key)
{
    if (!is_entered || key == _POSIX_VDISABLE)
        return 0;
    return key == cooked.c_cc[VINTR]   ? SIGINT
           : key == cooked.c_cc[VQUIT] ? SIGQUIT
           : key == cooked.c_cc[VSUSP] ? SIGTSTP
                                       : 0;
}
