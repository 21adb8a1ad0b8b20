#include "agent/core/verbatim.h"

#include <glib.h>
#include <stdbool.h>

char *markdown_fence(const char *text, size_t size, size_t least)
{
    size_t longest = 0, row = 0;

    for (size_t i = 0; i < size; i++) {
        row = text[i] == '`' ? row + 1 : 0;
        longest = MAX(longest, row);
    }
    return g_strnfill(MAX(longest + 1, least), '`');
}

char *markdown_verbatim(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_new("\n");

    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);

        if (g_unichar_isprint(c) || c == '\n' || c == '\t')
            g_string_append_unichar(out, c);
        else
            g_string_append_printf(out, "\\u{%x}", c);
    }

    /* md4c takes a fence of any length. */
    g_autofree char *fence = markdown_fence(out->str, out->len, 3);
    g_string_prepend(out, fence);
    g_string_append_printf(out, "\n%s", fence);
    return g_string_free(out, false);
}
