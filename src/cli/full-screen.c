#include "cli/full-screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/terminal-mode.h"

/* An escape that nothing follows within this time is the key of that name. */
#define SEQUENCE_USEC (50 * G_TIME_SPAN_MILLISECOND)

static sigset_t own_mask;
static GString *picture;
static size_t n_rows, n_lines;

/* Only a stop comes back. */
static void act_by_default(int number)
{
    struct sigaction own;

    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &own);
    raise(number);
    sigaction(number, &own, NULL);
}

static void on_signal(int number)
{
    int saved_errno = errno;

    terminal_mode_suspend(act_by_default, number);
    errno = saved_errno;
}

static void on_resize(int number)
{
}

bool full_screen_is_possible(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && status_is_shown();
}

void full_screen_enter(void)
{
    /* The other screen, and no cursor. */
    static const TerminalMode mode = {.on_codes = "\033[?1049h\033[?25l", .off_codes = "\033[m\033[?25h\033[?1049l"};
    static const int endings[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGTSTP};
    sigset_t deferred;

    /* These two come back, so they must interrupt only the wait for a key, and not a call to llmd. */
    sigemptyset(&deferred);
    sigaddset(&deferred, SIGWINCH);
    sigaddset(&deferred, SIGTSTP);
    sigprocmask(SIG_BLOCK, &deferred, &own_mask);
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = on_resize}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        sigaction(endings[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_NODEFER}, NULL);

    terminal_mode_enter(&mode);
    atexit(full_screen_leave);
}

void full_screen_leave(void)
{
    terminal_mode_leave();
}

size_t full_screen_begin(void)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    picture = g_string_new("\033[H");
    n_rows = size.ws_row ?: 24;
    n_lines = 0;
    return n_rows;
}

void full_screen_add(LineStyle style, const char *text)
{
    static const char *const codes[] = {[STYLE_PLAIN] = "", [STYLE_BOLD] = "\033[1m", [STYLE_REVERSE] = "\033[7m"};
    g_autofree char *line = text_make_harmless(text, true);
    size_t n_spare = text_cut_to_width(line, status_columns());

    if (n_lines < n_rows)
        g_string_append_printf(picture, "%s%s%s%*s\033[m\033[K", n_lines++ > 0 ? "\n" : "", codes[style], line,
                               style == STYLE_REVERSE ? (int)n_spare : 0, "");
}

void full_screen_show(void)
{
    g_autoptr(GString) whole = g_string_append(g_steal_pointer(&picture), "\033[J");

    output_bytes(whole->str, whole->len);
}

static int read_byte(int64_t timeout_usec)
{
    struct timespec timeout = {timeout_usec / G_USEC_PER_SEC, timeout_usec % G_USEC_PER_SEC * 1000};
    unsigned char byte;

    if (ppoll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, &timeout, &own_mask) <= 0)
        return KEY_NONE;
    return read(STDIN_FILENO, &byte, 1) == 1 ? byte : KEY_HANG_UP;
}

int full_screen_read_key(int64_t timeout_usec)
{
    int key = read_byte(MAX(timeout_usec, 0));

    if (key != '\033')
        return key;
    key = read_byte(SEQUENCE_USEC);
    if (key != '[' && key != 'O')
        return '\033';

    /* All of a sequence is read, or its end would count as a key. */
    bool has_bracket = key == '[';
    int first = key = read_byte(SEQUENCE_USEC);
    if (first < '@' || (has_bracket && first == '['))
        key = read_byte(SEQUENCE_USEC);
    /* F1 to F5 on the Linux console. */
    if (first == '[')
        return KEY_NONE;

    bool has_one_digit = key < '0' || key > '9';
    while (key < '@')
        key = read_byte(SEQUENCE_USEC);
    if (key == '~' && has_one_digit)
        return first == '5' ? KEY_PAGE_UP : first == '6' ? KEY_PAGE_DOWN : KEY_NONE;
    return key == 'A' ? KEY_UP : key == 'B' ? KEY_DOWN : KEY_NONE;
}
