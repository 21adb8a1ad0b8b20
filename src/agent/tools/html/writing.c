#include "agent/tools/html/writing.h"

#include <stdbool.h>
#include <string.h>

#include "agent/core/verbatim.h"

/* A person would not see these, but a model would. The joiners stay, since some scripts need them. */
static bool is_invisible(gunichar c)
{
    return (g_unichar_iscntrl(c) && c != '\n' && c != '\t') || c == 0xad || c == 0x200b || c == 0xfeff ||
           (c >= 0x202a && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069) || (c >= 0xe0000 && c <= 0xe007f);
}

static char last_of(const GString *out)
{
    return out->len ? out->str[out->len - 1] : (char)'\n';
}

static bool line_is_number(const GString *out)
{
    size_t n = 0;

    while (n < out->len && n < 10 && g_ascii_isdigit(out->str[out->len - 1 - n]))
        n++;
    return n > 0 && (n == out->len || out->str[out->len - 1 - n] == '\n');
}

/* Where a text ends, the next one may go on with anything. */
static bool needs_escape(const GString *out, const char *c)
{
    switch (*c) {
    case '\\':
    case '*':
    case '`':
    case '[':
    case ']':
    case '~':
        return true;
    case '_':
        return !g_ascii_isalnum(last_of(out)) || !g_ascii_isalnum(c[1]);
    case '<':
        return !g_ascii_isspace(c[1]) && !g_ascii_isdigit(c[1]) && c[1] != '=';
    case '&':
        c += 1 + strspn(c + 1, "#" G_CSET_DIGITS G_CSET_a_2_z G_CSET_A_2_Z);
        return *c == ';';
    case '.':
    case ')':
        return (!c[1] || g_ascii_isspace(c[1]) || g_str_has_prefix(c + 1, "\u00a0")) && line_is_number(out);
    default:
        return last_of(out) == '\n' && strchr("#>-+=|:", *c);
    }
}

void write_space(GString *out)
{
    if (!g_ascii_isspace(last_of(out)))
        g_string_append_c(out, ' ');
}

void write_text(GString *out, const char *text)
{
    for (const char *c = text; *c; c = g_utf8_next_char(c)) {
        gunichar character = g_utf8_get_char(c);

        if (g_ascii_isspace(*c) || character == 0xa0) {
            write_space(out);
        } else if (!is_invisible(character)) {
            if (needs_escape(out, c))
                g_string_append_c(out, '\\');
            g_string_append_unichar(out, character);
        }
    }
}

void write_verbatim(GString *out, const char *text)
{
    for (const char *c = text; *c; c = g_utf8_next_char(c)) {
        gunichar character = g_utf8_get_char(c);

        if (!is_invisible(character))
            g_string_append_unichar(out, character == 0xa0 ? ' ' : character);
    }
}

void end_block(GString *out, size_t n_newlines)
{
    while (out->len && g_ascii_isspace(last_of(out)))
        g_string_truncate(out, out->len - 1);
    if (out->len)
        g_string_append_len(out, "\n\n", (gssize)n_newlines);
}

void write_line_break(GString *out)
{
    if (last_of(out) == '\n') {
        end_block(out, 2);
    } else {
        write_space(out);
        g_string_append(out, " \n");
    }
}

/* end_block() may have eaten into what came before the part. */
static char *cut_from(GString *out, size_t start)
{
    char *part = g_strdup(out->str + MIN(start, out->len));

    g_string_truncate(out, start);
    return part;
}

void flatten(GString *out, size_t start)
{
    g_autofree char *part = cut_from(out, start);

    for (const char *c = part; *c; c++)
        if (g_ascii_isspace(*c))
            write_space(out);
        else
            g_string_append_c(out, *c);
}

static void enclose_paragraph(GString *out, const char *text, const char *opening, const char *closing)
{
    const char *first = text + strspn(text, " \n"), *end = text + strlen(text);

    if (!*first || strchr("|>-", *first) || g_str_has_prefix(first, "1. ")) {
        g_string_append(out, text);
        return;
    }
    if (*first == '#')
        first += strspn(first, "# ");
    while (end > first && g_ascii_isspace(end[-1]))
        end--;

    g_string_append_len(out, text, first - text);
    /* It would turn a link into an image. */
    if (*opening == '[' && last_of(out) == '!')
        g_string_insert_c(out, (gssize)out->len - 1, '\\');
    g_string_append_printf(out, "%s%.*s%s%s", opening, (int)(end - first), first, closing, end);
}

void enclose(GString *out, size_t start, const char *opening, const char *closing)
{
    if (start >= out->len || strstr(out->str + start, "```"))
        return;

    g_autofree char *part = cut_from(out, start);
    g_auto(GStrv) paragraphs = g_strsplit(part, "\n\n", -1);

    for (char **paragraph = paragraphs; *paragraph; paragraph++) {
        enclose_paragraph(out, *paragraph, opening, closing);
        if (paragraph[1])
            g_string_append(out, "\n\n");
    }
}

void write_code_span(GString *out, const char *code)
{
    g_autofree char *line = g_strstrip(g_strdelimit(g_strdup(code), "\n\t", ' ')),
                    *fence = markdown_fence(code, strlen(code), 1);
    const char *padding = fence[1] ? " " : "";

    if (g_ascii_isspace(code[0]) || (line[0] && last_of(out) == '`'))
        write_space(out);
    if (line[0])
        g_string_append_printf(out, "%s%s%s%s%s", fence, padding, line, padding, fence);
    if (g_str_has_suffix(code, " "))
        write_space(out);
}

void write_code_block(GString *out, const char *code, const char *language)
{
    g_autofree char *lines = g_strchomp(g_strdup(code + strspn(code, "\n"))),
                    *fence = markdown_fence(code, strlen(code), 3);

    end_block(out, 2);
    if (lines[0])
        g_string_append_printf(out, "%s%s\n%s\n%s\n\n", fence, language ?: "", lines, fence);
}

void write_indented(GString *out, const char *text, const char *first, const char *rest)
{
    for (const char *prefix = first; *text; prefix = rest) {
        size_t length = strcspn(text, "\n");

        g_string_append_len(out, prefix, (gssize)(length ? strlen(prefix) : strcspn(prefix, " ")));
        g_string_append_len(out, text, (gssize)length);
        g_string_append_c(out, '\n');
        text += length + (text[length] != '\0');
    }
}
