#include "cli/program.h"

#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/completion.h"
#include "cli/output.h"

static const CommandLine *program;

static bool is_in_group(const Command *command, const char *group)
{
    return g_str_has_prefix(command->name, group) && command->name[strlen(group)] == ' ';
}

static bool is_group(const char *word)
{
    for (const Command *const *command = program->commands; *command; command++)
        if (is_in_group(*command, word))
            return true;
    return false;
}

/* `second` may be NULL. */
static const Command *find_command(const char *first, const char *second, Error *error)
{
    bool grouped = second && is_group(first);
    g_autofree char *name = grouped ? g_strjoin(" ", first, second, NULL) : g_strdup(first);

    for (const Command *const *command = program->commands; *command; command++)
        if (g_str_equal((*command)->name, name))
            return *command;

    /* The word may be a whole prompt, which must not push the advice out of the message. */
    if (grouped)
        error_set(error, -EINVAL, "there is no command '%.80s'; see '%s help %s'", name, program->name, first);
    else
        error_set(error, -EINVAL, "there is no command '%.80s'; see '%s help'%s%s", name, program->name,
                  program->advice ? ", or " : "", program->advice ?: "");
    return NULL;
}

/* A NULL group stands for all commands. */
static void print_commands(const char *group)
{
    g_autoptr(Table) table = table_new(2);

    for (const Command *const *command = program->commands; *command; command++) {
        if (group && !is_in_group(*command, group))
            continue;
        table_add(table, "  %s %s", (*command)->name, (*command)->synopsis);
        table_add(table, "%s", (*command)->summary);
    }
    output_write("\nCommands:\n");
    table_print(table);
    output_write("\n");
}

static void print_group_help(const char *group)
{
    output_line("Usage: %s %s COMMAND [ARGUMENTS] [OPTIONS]", program->name, group);
    print_commands(group);
    output_line("'%s help %s COMMAND' lists a command's options. The manual is %s(1).", program->name, group,
                program->name);
}

static void print_options(const Command *command)
{
    g_autoptr(Table) table = table_new(2);

    for (const Option *option = command->options; option && option->name; option++) {
        char letter[] = {'-', option->letter, ',', '\0'};

        table_add(table, "  %3s --%s %s", option->letter ? letter : "", option->name, option->value ?: "");
        table_add(table, "%s", option->help);
    }
    table_print(table);
}

static void print_command_help(const Command *command)
{
    output_line("Usage: %s %s%s%s%s", program->name, command->name, command->synopsis[0] ? " " : "", command->synopsis,
                command->options ? " [OPTIONS]" : "");
    output_write("\n");
    output_line("%s.", command->summary);
    output_write(command->options ? "\nOptions:\n" : "");
    print_options(command);
}

static void print_program_help(void)
{
    output_line("Usage: %s %s [ARGUMENTS] [OPTIONS]", program->name, program->implied ? "[COMMAND]" : "COMMAND");
    output_write("\n");
    output_line("%s.", program->summary);
    print_commands(NULL);
    output_line("'%s help COMMAND' lists a command's options, and '%s --version' gives the version.", program->name,
                program->name);
    output_line("The manual is %s(1).", program->name);
    if (!program->implied)
        return;
    output_write("\n");
    output_line("Without a command it runs '%s', which has these options:", program->implied->name);
    print_options(program->implied);
}

static int help(const Invocation *invocation, Error *error)
{
    const char *first = argument_at(invocation, 0), *second = argument_at(invocation, 1);
    const Command *command = NULL;

    if (!first)
        print_program_help();
    else if (!second && is_group(first))
        print_group_help(first);
    else if (!(command = find_command(first, second, error)))
        return error->code;
    else
        print_command_help(command);
    return 0;
}

const Command help_command = {"help", "[COMMAND]", "Describe the commands", 0, 2, NULL, help};

/* Moves the command's name to the front, past any options, as in "llmctl --json list". */
static void put_command_first(char **words)
{
    size_t i = 0;

    while (words[i] && words[0][0] == '-' && !find_command(words[i], NULL, NULL))
        i++;
    if (!words[i])
        return;

    char *name = words[i];
    memmove(words + 1, words, i * sizeof *words);
    words[0] = name;
}

static bool asks_for_help(const char *word)
{
    return word && (g_str_equal(word, "--help") || g_str_equal(word, "-h"));
}

static int run_command(const Command *command, char **words, Error *error)
{
    g_auto(Invocation) invocation = {0};

    if (invocation_parse(&invocation, command, words, error) < 0)
        return error->code;
    if (option_given(&invocation, "help")) {
        print_command_help(command);
        return 0;
    }
    if (program->prepare && command != &help_command && program->prepare(error) < 0)
        return error->code;
    return command->run(&invocation, error);
}

static int dispatch(char **words, Error *error)
{
    if (words[0] && g_str_equal(words[0], "--version")) {
        output_line("%s %s", program->name, LLMD_VERSION);
        return 0;
    }
    if (words[0] && words[1] && g_str_equal(words[0], COMPLETION_REQUEST)) {
        completion_answer(program, words[1], words[2]);
        return 0;
    }
    if (!program->implied)
        put_command_first(words);
    if (asks_for_help(words[0]) || (!words[0] && !program->implied)) {
        print_program_help();
        return 0;
    }
    if (program->implied && (!words[0] || words[0][0] == '-'))
        return run_command(program->implied, words, error);

    bool grouped = is_group(words[0]);
    if (grouped && (!words[1] || asks_for_help(words[1]))) {
        print_group_help(words[0]);
        return 0;
    }

    const Command *command = find_command(words[0], words[1], error);
    return command ? run_command(command, words + 1 + grouped, error) : error->code;
}

/* The next file to be opened would otherwise take the place of a closed one, and get our output. Writes still fail. */
static void hold_standard_fds(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

int program_main(const CommandLine *line, int argc, char **argv)
{
    Error error = {0};

    hold_standard_fds();
    program = line;
    g_set_prgname(line->name);
    /* All our text is UTF-8, and libedit would drop what the locale cannot spell. */
    if (!setlocale(LC_CTYPE, "") || !g_str_equal(nl_langinfo(CODESET), "UTF-8"))
        setlocale(LC_CTYPE, "C.UTF-8");
    /* A reader that has seen enough, such as head, ends us quietly, even if our parent ignores the signal. */
    signal(SIGPIPE, SIG_DFL);

    int r = argc < 1 ? 0 : dispatch(argv + 1, &error);
    program = NULL;
    if (r < 0 && error.message[0])
        notice("%s: %s", line->name, error.message);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
