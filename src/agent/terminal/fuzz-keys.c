/* Bytes from a terminal. No line gets a control character but a tab or a line break, and after any of them a paste
 * enters nothing and arrives as it is. */
#include "agent-fuzz.h"
#include "agent/terminal/keys.h"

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

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autoptr(GString) line = g_string_new(NULL), paste = g_string_new(NULL), wanted = g_string_new(NULL);
    const GString *typed = parts_take(&parts);
    Keys keys = {0};

    type(&keys, typed->str, typed->len, line);
    for (const char *at = parts_take_text(&parts); *at; at++)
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
