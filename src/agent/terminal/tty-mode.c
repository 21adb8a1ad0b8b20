#include "agent/terminal/tty-mode.h"

#include <signal.h>

#include "agent/terminal/screen.h"
#include "cli/output.h"
#include "cli/terminal-mode.h"

static bool was_interrupted;

void tty_mode_enter(void)
{
    /* Without ICRNL, since a pasted CRLF must not become two ends of lines. */
    static const TerminalMode mode = {ISIG, ICRNL, "\033[?2004h", "\033[?2004l"};

    was_interrupted = false;
    /* A terminal that cannot erase does its own echo. */
    if (status_is_shown())
        terminal_mode_enter(&mode);
}

void tty_mode_leave(void)
{
    terminal_mode_leave();
}

/* As the terminal would, since a script may have started us. Only raise() is sure to act before it returns. */
static void signal_job(int number)
{
    struct sigaction own;

    sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, &own);
    kill(0, number);
    sigaction(number, &own, NULL);
    raise(number);
}

bool tty_mode_signal(unsigned char key)
{
    int number = terminal_mode_get_signal(key);

    if (number == 0)
        return false;
    /* The first only stops the turn. */
    if (number == SIGINT && !was_interrupted) {
        was_interrupted = true;
        raise(SIGINT);
        return true;
    }

    screen_freeze();
    terminal_mode_suspend(signal_job, number);
    screen_thaw();
    return true;
}
