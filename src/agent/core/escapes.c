#include "agent/core/escapes.h"

#include <glib.h>
#include <string.h>

char *line_unescape(const char *line)
{
    /* GLib prints a warning about a backslash at the end. */
    g_autofree char *padded = g_strconcat(line, " ", NULL), *text = g_strcompress(padded);

    if (text[0])
        text[strlen(text) - 1] = '\0';

    g_autofree char *escaped = g_strescape(text, NULL);
    return g_str_equal(escaped, line) ? g_steal_pointer(&text) : NULL;
}
