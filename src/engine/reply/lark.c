#include "engine/reply/lark.h"

#include <string.h>

#include "base/cpu-budget.h"

#define MAX_GRAMMAR_BYTES (4 << 20)
#define MAX_SCRATCH_BYTES (64 << 20)
/* Each step has its own bound, but a small schema can ask for very many. Real ones take milliseconds. */
#define MAX_WRITING_USEC (5 * G_TIME_SPAN_SECOND)

struct Lark {
    const Lexicon *lexicon;
    GString *text;
    GStringChunk *strings;
    GHashTable *rules, *terminals; /* body -> name */
    GHashTable *verdicts;          /* expression -> reason, or NULL */
    unsigned n_names;
    size_t n_scratch_bytes;
    CpuBudget budget;
};

Lark *lark_new(const Lexicon *lexicon)
{
    Lark *lark = g_new0(Lark, 1);

    *lark = (Lark){.lexicon = lexicon,
                   .text = g_string_new(NULL),
                   .strings = g_string_chunk_new(1 << 14),
                   .rules = g_hash_table_new(g_str_hash, g_str_equal),
                   .terminals = g_hash_table_new(g_str_hash, g_str_equal),
                   .verdicts = g_hash_table_new(g_str_hash, g_str_equal),
                   .budget = cpu_budget_start(MAX_WRITING_USEC)};
    return lark;
}

void lark_free(Lark *lark)
{
    if (!lark)
        return;
    g_string_free(lark->text, TRUE);
    g_string_chunk_free(lark->strings);
    g_hash_table_unref(lark->rules);
    g_hash_table_unref(lark->terminals);
    g_hash_table_unref(lark->verdicts);
    g_free(lark);
}

static char *keep(Lark *lark, const char *text)
{
    lark->n_scratch_bytes += strlen(text);
    return g_string_chunk_insert_const(lark->strings, text);
}

const char *lark_printf(Lark *lark, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return keep(lark, text);
}

void list_add(GString *list, const char *separator, const char *item)
{
    if (item && list->len > 0)
        g_string_append(list, separator);
    if (item)
        g_string_append(list, item);
}

static const char *quote(Lark *lark, const char *text, size_t length)
{
    g_autoptr(GString) out = g_string_new("\"");

    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"' || text[i] == '\\')
            g_string_append_printf(out, "\\%c", text[i]);
        else if (g_ascii_iscntrl(text[i]))
            g_string_append_printf(out, "\\u%04x", text[i]);
        else
            g_string_append_c(out, text[i]);
    }
    return keep(lark, g_string_append_c(out, '"')->str);
}

const char *lark_text(Lark *lark, const char *text)
{
    return quote(lark, text, strlen(text));
}

const char *lark_spelling(Lark *lark, const char *spelling)
{
    g_autoptr(GString) out = g_string_new(NULL);

    for (const char *at = spelling; at && *at;) {
        size_t length = strcspn(at, (const char[]){MARKER_BYTE, ANY_ID[0], '\0'});

        if (length > 0) {
            list_add(out, " ", quote(lark, at, length));
        } else if (*at == MARKER_BYTE) {
            list_add(out, " ", lark_printf(lark, "<[%d]>", dialect_marker_at(lark->lexicon->dialect, at)));
            length = MARKER_LENGTH;
        } else {
            list_add(out, " ", "/[0-9A-Za-z]{1,9}/");
            length = 1;
        }
        at += length;
    }
    return out->len > 0 ? keep(lark, out->str) : "\"\"";
}

/* Copies one character or escape of a pattern, and returns where the next starts. As in JavaScript and so in JSON
 * Schema, \d and \w are ASCII. */
static const char *copy_regex_atom(GString *out, const char *at)
{
    bool is_escape = at[0] == '\\' && at[1] != '\0';
    char c = at[is_escape];

    if (is_escape && strchr("dDwW", c))
        g_string_append_printf(out, "[%s%s]", g_ascii_isupper(c) ? "^" : "", strchr("dD", c) ? "0-9" : "0-9A-Za-z_");
    else if (c == '/' || g_ascii_iscntrl(c))
        g_string_append_printf(out, "\\x%02x", c);
    else
        g_string_append_len(out, at, 1 + is_escape);
    return at + 1 + is_escape;
}

/* Copies up to the next "|" outside brackets, without the anchors that llguidance does not know. */
static const char *copy_regex_branch(GString *out, const char *at, bool is_search)
{
    const char *anything = is_search ? "(?s:.*)" : "";
    bool is_in_class = false, is_anchored = false;
    int depth = 0;

    g_string_append_printf(out, "%s(?:", *at == '^' ? "" : anything);
    for (at += *at == '^'; *at && depth >= 0 && (*at != '|' || depth > 0 || is_in_class);) {
        if (is_in_class || *at == '[')
            is_in_class = *at != ']';
        else
            depth += (*at == '(') - (*at == ')');
        is_anchored = *at == '$' && !is_in_class && depth == 0 && (at[1] == '\0' || at[1] == '|');
        if (at[0] == '\\' && at[1] == '\0')
            return NULL;
        at = is_anchored ? at + 1 : copy_regex_atom(out, at);
    }
    g_string_append_printf(out, ")%s", is_anchored ? "" : anything);
    return depth == 0 && !is_in_class ? at : NULL;
}

const char *lark_regex(Lark *lark, const char *pattern, bool is_search)
{
    g_autoptr(GString) out = g_string_new("/");
    const char *at = copy_regex_branch(out, pattern, is_search);

    while (at && *at == '|')
        at = copy_regex_branch(g_string_append_c(out, '|'), at + 1, is_search);
    return at ? keep(lark, g_string_append_c(out, '/')->str) : NULL;
}

static void append_real(GString *out, double value)
{
    static const char *const formats[] = {"%.15g", "%.16g", "%.17g"};
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, formats[i], value), NULL) == value)
            break;
    g_string_append(out, text);
}

static void append_json(Lark *lark, GString *out, const json_t *value)
{
    const char *key;
    json_t *item;
    size_t i = 0;

    if (json_is_object(value)) {
        g_string_append_c(out, '{');
        json_object_foreach((json_t *)value, key, item) {
            g_string_append_printf(out, "%s%s:", i++ > 0 ? "," : "", lark_text(lark, key));
            append_json(lark, out, item);
        }
        g_string_append_c(out, '}');
    } else if (json_is_array(value)) {
        g_string_append_c(out, '[');
        json_array_foreach(value, i, item)
            append_json(lark, g_string_append(out, i > 0 ? "," : ""), item);
        g_string_append_c(out, ']');
    } else if (json_is_real(value)) {
        append_real(out, json_real_value(value));
    } else {
        json_append(out, value);
    }
}

const char *lark_json(Lark *lark, const json_t *value)
{
    g_autoptr(GString) out = g_string_new(NULL);

    append_json(lark, out, value);
    return keep(lark, out->str);
}

const char *lark_new_name(Lark *lark)
{
    return lark_printf(lark, "r%u", lark->n_names++);
}

void lark_define(Lark *lark, const char *name, const char *body)
{
    g_string_append_printf(lark->text, "%s: %s\n", name, body);
}

static const char *name_body(Lark *lark, GHashTable *names, char prefix, const char *body)
{
    const char *name = g_hash_table_lookup(names, body);

    if (!name) {
        name = lark_printf(lark, "%c%u", prefix, lark->n_names++);
        g_hash_table_insert(names, keep(lark, body), (char *)name);
        lark_define(lark, name, body);
    }
    return name;
}

const char *lark_rule(Lark *lark, const char *body)
{
    return name_body(lark, lark->rules, 'r', body);
}

const char *lark_terminal(Lark *lark, const char *body)
{
    return name_body(lark, lark->terminals, 'T', body);
}

bool lark_is_exhausted(Lark *lark)
{
    return lark->text->len > MAX_GRAMMAR_BYTES || lark->n_scratch_bytes > MAX_SCRATCH_BYTES ||
           cpu_budget_is_spent(&lark->budget);
}

static Matcher *compile(Lark *lark, const char *start, const char *rules, const char **ret_reason)
{
    g_autofree char *text = g_strconcat("start: ", start, "\n", rules, NULL);
    char reason[256] = LARK_EXHAUSTED;
    Matcher *matcher = NULL;

    if (!lark_is_exhausted(lark) && strlen(text) <= MAX_GRAMMAR_BYTES)
        matcher = matcher_new(lark->lexicon->matchers, text, reason, sizeof reason);
    *ret_reason = matcher ? NULL : keep(lark, reason);
    return matcher;
}

const char *lark_check(Lark *lark, const char *expression)
{
    const char *reason;

    if (g_hash_table_contains(lark->verdicts, expression))
        return g_hash_table_lookup(lark->verdicts, expression);

    /* A terminal's name is in capitals. */
    const char *name = g_str_has_prefix(expression, "%json") ? "it" : "IT";
    matcher_free(compile(lark, name, lark_printf(lark, "%s: %s\n", name, expression), &reason));
    g_hash_table_insert(lark->verdicts, keep(lark, expression), (char *)reason);
    return reason;
}

Matcher *lark_compile(Lark *lark, const char *start, const char **ret_reason)
{
    return compile(lark, start, lark->text->str, ret_reason);
}
