/* The first line is a name that the program knows, and the rest what has been typed. Whatever bash is given for the
 * name makes exactly that word when it is put in. */
#include <signal.h>
#include <unistd.h>

#include "cli/completion.h"
#include "cli/output.h"
#include "fuzz.h"

static const char *known_name;
static GPtrArray *printed;

FUZZ_WRAP(alarm);
FUZZ_WRAP(output_line);
FUZZ_WRAP(signal);

/* libFuzzer needs the alarm for itself. */
unsigned __wrap_alarm(unsigned seconds)
{
    return 0;
}

sighandler_t __wrap_signal(int number, sighandler_t handler)
{
    return number == SIGALRM ? SIG_DFL : __real_signal(number, handler);
}

G_GNUC_PRINTF(1, 2) void __wrap_output_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *line = g_strdup_vprintf(format, args);
    va_end(args);
    if (printed)
        g_ptr_array_add(printed, g_steal_pointer(&line));
}

static void offer_name(Completion *completion)
{
    completion_offer(completion, known_name, "a name");
}

static const Option options[] = {{OPTION_JSON}, {"of", "NAME", .letter = 'o'}, {0}};
static const Command try = {"try", "NAME...", "", 0, ANY_NUMBER, options};
static const Command key_set = {"key set", "add NAME [FILE]|list", "", 1, 3};
static const Completer name_completers[] = {{"* NAME", offer_name}, {0}};
static const CommandLine program = {"p", "", (const Command *const[]){&try, &key_set, &help_command, NULL},
                                    .completers = name_completers};

static GPtrArray *complete(const char *line, const char *replaced)
{
    printed = g_ptr_array_new_with_free_func(g_free);
    completion_answer(&program, line, replaced);
    for (size_t i = 0; i < printed->len; i++)
        g_assert_null(strchr(printed->pdata[i], '\n'));
    return g_steal_pointer(&printed);
}

static void check_quoting(const char *quote)
{
    g_autofree char *line = g_strconcat("p try ", quote, NULL);
    g_autoptr(GPtrArray) answer = complete(line, "");
    g_auto(GStrv) words = NULL;

    if (answer->len < 2 || !known_name[0])
        return;

    /* Readline drops the open quote if the text starts with one. */
    const char *text = answer->pdata[1];
    g_autofree char *whole = g_strconcat(text[0] == quote[0] ? "" : quote, text, NULL);
    g_assert_true(g_shell_parse_argv(whole, NULL, &words, NULL));
    g_assert_cmpstr(words[0], ==, known_name);
    g_assert_null(words[1]);
}

FUZZ_TARGET(input)
{
    static const char *const quotes[] = {"", "'", "\""};
    g_autofree char *name = fuzz_take_line(input), *line = fuzz_take_rest(input);

    known_name = name;
    g_set_prgname("fuzz");
    g_ptr_array_unref(complete(line, NULL));
    g_ptr_array_unref(complete(line, line + fuzz_choose(input, strlen(line) + 1)));
    check_quoting(quotes[fuzz_choose(input, G_N_ELEMENTS(quotes))]);
}
