/* Bytes from a terminal. No line gets a control character but a tab or a line break, and after any of them a paste
 * enters nothing and arrives as it is. If the paste is taken for a command, that is found in any letter case, with the
 * rest as its argument. */
#include "agent-fuzz.h"
#include "agent/terminal/keys.h"
#include "agent/terminal/talk.h"

/* Returns how many lines were entered. */
static size_t type(Keys *keys, const char *bytes, size_t size, GString *line)
{
    size_t n_entered = 0;

    for (size_t i = 0; i < size; i++) {
        size_t before = line->len;

        if (keys_press(keys, (unsigned char)bytes[i], line)) {
            g_string_truncate(line, 0);
            n_entered++;
        }
        if (line->len > before)
            g_assert_true(!g_ascii_iscntrl(line->str[before]) || line->str[before] == '\t' ||
                          line->str[before] == '\n');
    }
    return n_entered;
}

static void check_command(const char *line)
{
    g_auto(GStrv) words = g_strsplit_set(line, " \t\n\r\f", 2);
    g_autofree char *name = g_ascii_strdown(words[0] ?: "", -1), *argument = NULL;
    bool is_word = name[0] == '/' && name[1] && !name[1 + strspn(name + 1, G_CSET_a_2_z)];
    const Slash slashes[] = {{"/"}, {name}, {0}};

    g_assert_true(talk_is_command(line) == is_word);
    if (!is_word)
        return;
    g_assert_true(slash_find(slashes, line, &argument) == &slashes[1]);
    g_assert_cmpstr(argument, ==, words[1] ? g_strstrip(words[1]) : "");
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autoptr(GString) line = g_string_new(NULL), paste = g_string_new(NULL), wanted = g_string_new(NULL);
    const GString *typed = parts_take(&parts);
    const char *pasted = parts_take_text(&parts);
    Keys keys = {0};

    type(&keys, typed->str, typed->len, line);
    check_command(pasted);
    for (const char *at = pasted; *at; at++)
        if (!g_ascii_iscntrl(*at) || strchr("\t\r\n", *at))
            g_string_append_c(wanted, *at);
    g_string_printf(paste, PASTE_START "%s" PASTE_END, wanted->str);
    g_string_replace(wanted, "\r\n", "\n", 0);
    g_strdelimit(wanted->str, "\r", '\n');

    g_string_truncate(line, 0);
    g_assert_cmpuint(type(&keys, paste->str, paste->len, line), ==, 0);
    g_assert_cmpstr(line->str, ==, wanted->str);
    g_assert_cmpuint(type(&keys, "\r\n", 2, line), ==, 1);
}
