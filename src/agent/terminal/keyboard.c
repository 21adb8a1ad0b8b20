#include "agent/terminal/keyboard.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "agent/terminal/keys.h"
#include "agent/terminal/screen.h"
#include "agent/terminal/talk.h"
#include "agent/terminal/tty-mode.h"
#include "cli/output.h"

#define TICK_MSEC 1000

struct Keyboard {
    GThread *thread;
    Cancel *stop;
    int64_t started_usec;

    GMutex lock; /* guards the rest */
    Typing *typing;
    Keys keys;
    bool has_ended;
    const char *question; /* or NULL */
    GString *answer;
    Cancel *answered;
};

/* A line that was begun before a question is no answer to it, and comes first. */
static bool is_answering(const Keyboard *keyboard)
{
    return keyboard->question && keyboard->typing->unfinished->len == 0;
}

static void draw(const Keyboard *keyboard)
{
    const Typing *typing = keyboard->typing;
    int64_t elapsed_sec = (g_get_monotonic_time() - keyboard->started_usec) / G_USEC_PER_SEC;
    g_autofree char *status = g_strdup_printf("Working, %" PRId64 " s. %s", elapsed_sec,
                                              typing->unfinished->len > 0  ? "> "
                                              : typing->entered.length > 0 ? "Your message goes in after this step."
                                                                           : "Type to steer, or Ctrl-C to stop.");

    if (is_answering(keyboard))
        screen_set_status(STYLE_YELLOW, keyboard->question, keyboard->answer->str);
    else if (keyboard->question)
        screen_set_status(STYLE_YELLOW, "A question waits for this line. > ", typing->unfinished->str);
    else
        screen_set_status(STYLE_DIM, status, typing->unfinished->str);
}

static char *finish_text(GString *text)
{
    char *valid = g_utf8_make_valid(text->str, -1);

    g_string_truncate(text, 0);
    return valid;
}

static void enter_line(Keyboard *keyboard)
{
    if (is_answering(keyboard)) {
        keyboard->question = NULL;
        cancel_fire(keyboard->answered);
        return;
    }

    g_autofree char *line = g_strstrip(finish_text(keyboard->typing->unfinished));
    if (line[0] && status_is_shown())
        screen_print_lines(STYLE_BOLD, "> ", line);
    if (line[0])
        g_queue_push_tail(&keyboard->typing->entered, g_steal_pointer(&line));
}

static void press(Keyboard *keyboard, unsigned char key)
{
    GString *line = is_answering(keyboard) ? keyboard->answer : keyboard->typing->unfinished;

    if (tty_mode_signal(key))
        keyboard->keys.last = key;
    else if (keys_press(&keyboard->keys, key, line))
        enter_line(keyboard);
}

/* Returns false at the end of the input. */
static bool read_keys(Keyboard *keyboard)
{
    unsigned char keys[4096];
    ssize_t n_keys = read(STDIN_FILENO, keys, sizeof keys);

    for (ssize_t i = 0; i < n_keys; i++)
        press(keyboard, keys[i]);
    keyboard->has_ended = n_keys <= 0;
    if (keyboard->has_ended && keyboard->answered)
        cancel_fire(keyboard->answered);
    return n_keys > 0;
}

static void *attend(void *data)
{
    Keyboard *keyboard = data;
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};

    for (int n_ready = 0; n_ready >= 0; n_ready = cancel_poll(keyboard->stop, &input, 1, TICK_MSEC, NULL)) {
        g_mutex_lock(&keyboard->lock);
        if (n_ready > 0 && !read_keys(keyboard))
            input.fd = -1;
        draw(keyboard);
        g_mutex_unlock(&keyboard->lock);
    }
    /* The line editor would take each line of the rest of a paste for a message. */
    while (keyboard->keys.is_pasting && poll(&input, 1, TICK_MSEC) > 0 && read_keys(keyboard))
        continue;
    return NULL;
}

Keyboard *keyboard_start(Typing *typing)
{
    Keyboard *keyboard = g_new(Keyboard, 1);

    *keyboard = (Keyboard){.stop = cancel_new(NULL, 0), .started_usec = g_get_monotonic_time(), .typing = typing};
    tty_mode_enter();
    keyboard->thread = g_thread_new("keyboard", attend, keyboard);
    return keyboard;
}

void keyboard_stop(Keyboard *keyboard)
{
    cancel_fire(keyboard->stop);
    g_thread_join(keyboard->thread);
    screen_set_status(STYLE_PLAIN, "", "");
    tty_mode_leave();
    cancel_free(keyboard->stop);
    g_free(keyboard);
}

char *typing_take_messages(Typing *typing)
{
    GString *all = g_string_new(NULL);

    for (const char *next; (next = g_queue_peek_head(&typing->entered)) && next[0] != '!' && !talk_is_command(next);) {
        g_string_append_printf(all, "%s%s", all->len > 0 ? "\n" : "", next);
        g_free(g_queue_pop_head(&typing->entered));
    }
    return g_string_free(all, all->len == 0);
}

char *keyboard_take(Keyboard *keyboard)
{
    g_mutex_lock(&keyboard->lock);
    char *messages = typing_take_messages(keyboard->typing);
    g_mutex_unlock(&keyboard->lock);
    return messages;
}

char *keyboard_ask(Keyboard *keyboard, const char *question, const Cancel *cancel)
{
    g_autoptr(Cancel) answered = cancel_new(cancel, 0);
    g_autoptr(GString) answer = g_string_new(NULL);

    g_mutex_lock(&keyboard->lock);
    if (!status_is_shown())
        screen_print_lines(STYLE_PLAIN, "", question);
    keyboard->question = question;
    keyboard->answer = answer;
    keyboard->answered = answered;
    if (keyboard->has_ended)
        cancel_fire(answered);
    draw(keyboard);
    g_mutex_unlock(&keyboard->lock);

    cancel_poll(answered, NULL, 0, -1, NULL);

    g_mutex_lock(&keyboard->lock);
    bool was_entered = !keyboard->question;
    keyboard->question = NULL;
    keyboard->answer = NULL;
    keyboard->answered = NULL;
    draw(keyboard);
    g_mutex_unlock(&keyboard->lock);
    return was_entered ? finish_text(answer) : NULL;
}
