#include "agent/terminal/keys.h"

#include <string.h>

#define CTRL_KEY(letter) ((letter)&0x1f)

static bool escape_is(const Keys *keys, const char *mark)
{
    return keys->n_escape == strlen(mark) && memcmp(keys->escape, mark, keys->n_escape) == 0;
}

/* Returns whether `key` is part of an escape sequence. */
static bool follow_escape(Keys *keys, unsigned char key)
{
    if (key < ' ' || (keys->n_escape == 1 && key != '[' && key != 'O'))
        keys->n_escape = 0;
    if (key != '\033' && keys->n_escape == 0)
        return false;
    if (keys->n_escape < sizeof keys->escape)
        keys->escape[keys->n_escape] = (char)key;
    if (++keys->n_escape > 2 && key >= '@') {
        keys->is_pasting = escape_is(keys, PASTE_START) || (keys->is_pasting && !escape_is(keys, PASTE_END));
        keys->n_escape = 0;
    }
    return true;
}

bool keys_press(Keys *keys, unsigned char key, GString *line)
{
    unsigned char last = keys->last;
    bool ends_line = key == '\r' || key == '\n';

    keys->last = key;
    if (follow_escape(keys, key) || (key == '\n' && last == '\r'))
        return false;
    if (ends_line && !keys->is_pasting && last != '\033')
        return true;
    if (ends_line)
        g_string_append_c(line, '\n');
    else if (key == 0x7f || key == CTRL_KEY('h'))
        g_string_truncate(line,
                          (size_t)((g_utf8_find_prev_char(line->str, line->str + line->len) ?: line->str) - line->str));
    else if (key == CTRL_KEY('u'))
        g_string_truncate(line, 0);
    else if (key >= ' ' || key == '\t')
        g_string_append_c(line, (char)key);
    return false;
}
