/* Writes a document as Markdown again. Each run is marked by itself, and line by line. */
#include <string.h>

#include "agent/channels/markup.h"
#include "agent/core/verbatim.h"

static bool is_line_start(const GString *out, size_t margin)
{
    return out->len == margin;
}

static bool needs_escape(const char *text, size_t size, size_t i, bool starts_line)
{
    bool has_next = i + 1 < size;

    /* Not every client knows the backslash, so it is left out where CommonMark needs none. */
    switch (text[i]) {
    case '_':
        return i == 0 || !has_next || !g_ascii_isalnum(text[i - 1]) || !g_ascii_isalnum(text[i + 1]);
    case '<':
    case '&':
        return !has_next || text[i + 1] != ' ';
    case '!':
        return !has_next;
    default:
        return strchr("\\*[]`~", text[i]) || (starts_line && i == 0 && strchr("#>+-=|:", text[i]));
    }
}

static bool starts_like_item(const char *text, size_t size)
{
    size_t n = 0;

    while (n < size && g_ascii_isdigit(text[n]))
        n++;
    return n > 0 && n < size && strchr(".)", text[n]) && (n + 1 == size || g_ascii_isspace(text[n + 1]));
}

static void append_escaped(GString *out, const char *text, size_t size, bool starts_line)
{
    /* A number is text, as a bullet is. A client would number a list anew, and look for blocks in each item. */
    if (starts_line && starts_like_item(text, size))
        g_string_append(out, ZERO_WIDTH_SPACE);
    for (size_t i = 0; i < size; i++) {
        if (needs_escape(text, size, i, starts_line))
            g_string_append_c(out, '\\');
        g_string_append_c(out, text[i]);
    }
}

static void append_code(GString *out, const char *text, size_t size)
{
    g_autofree char *ticks = markdown_fence(text, size, 1);
    const char *pad = ticks[1] ? " " : "";

    g_string_append_printf(out, "%s%s%.*s%s%s", ticks, pad, (int)size, text, pad, ticks);
}

static bool is_word(const char *character)
{
    return g_unichar_isalnum(g_utf8_get_char(character));
}

/* Markers count only beside what is neither space nor punctuation. */
static void append_emphasis(GString *out, Style style, const char *text, size_t size)
{
    const char *marker = style & STYLE_STRIKE ? "~~" : style == STYLE_BOLD ? "**" : style == STYLE_ITALIC ? "*" : "***";

    g_string_append(out, marker);
    if (!is_word(text))
        g_string_append(out, ZERO_WIDTH_SPACE);
    append_escaped(out, text, size, false);
    if (!is_word(g_utf8_prev_char(text + size)))
        g_string_append(out, ZERO_WIDTH_SPACE);
    g_string_append(out, marker);
}

/* `text` is a part of one line. `margin` is where that line's text starts in `out`. */
static void append_stretch(GString *out, size_t margin, const Run *run, const char *text, size_t size)
{
    size_t n_before = 0, n_after = 0;

    while (n_before < size && g_ascii_isspace(text[n_before]))
        n_before++;
    while (n_before + n_after < size && g_ascii_isspace(text[size - 1 - n_after]))
        n_after++;
    if (!is_line_start(out, margin))
        g_string_append_len(out, text, n_before);
    text += n_before;
    size -= n_before + n_after;
    if (size == 0)
        return;

    if (run->style && !is_line_start(out, margin) && strchr("*~`", out->str[out->len - 1]))
        g_string_append(out, ZERO_WIDTH_SPACE);
    if (run->url)
        g_string_append_c(out, '[');
    if (run->style & STYLE_CODE)
        append_code(out, text, size);
    else if (run->style)
        append_emphasis(out, run->style, text, size);
    else
        append_escaped(out, text, size, is_line_start(out, margin));
    if (run->url)
        g_string_append_printf(out, "](%s)", run->url);
    g_string_append_len(out, text + size, n_after);
}

static void append_lines(GString *out, const Run *runs, size_t n_runs)
{
    const char *prefix = runs->block == BLOCK_QUOTE ? "> " : "";
    size_t margin = g_string_append(out, prefix)->len;

    for (const Run *run = runs; run < runs + n_runs; run++)
        for (const char *text = run->text, *end = text + run->size; text < end;) {
            const char *newline = memchr(text, '\n', end - text);

            append_stretch(out, margin, run, text, (newline ?: end) - text);
            if (!newline)
                break;
            /* Without the two spaces, DingTalk joins the lines. */
            g_string_append_printf(out, "%s\n%s", is_line_start(out, margin) ? "" : "  ", prefix);
            margin = out->len;
            text = newline + 1;
        }
}

void write_markdown(GString *out, const Run *runs, size_t n_runs)
{
    for (size_t n; n_runs > 0; runs += n, n_runs -= n) {
        n = count_block(runs, n_runs);
        /* A list's item may start with a quotation. */
        if (runs->block != BLOCK_PROSE && out->len > 0 && out->str[out->len - 1] != '\n')
            g_string_append_c(out, '\n');
        if (runs->block == BLOCK_CODE) {
            g_autofree char *fence = markdown_fence(runs->text, runs->size, 3);

            g_string_append_printf(out, "%s%s\n%.*s\n%s", fence, runs->language ?: "", (int)runs->size, runs->text,
                                   fence);
        } else {
            append_lines(out, runs, n);
        }
    }
}
