/* Looks for an exact pattern in the indexed text, line by line. */
#include "agent/memory/kb/find.h"
#include "base/cpu-budget.h"
#include "cli/service.h"

#define MAX_CPU_SEC 10
/* Nothing can interrupt one match. The limit on its steps holds for each place where it may start, so a long line is
 * searched in windows. */
#define STEP_LIMIT "(*LIMIT_MATCH=100000)"
#define WINDOW_BYTES 2048
#define OVERLAP_CHARACTERS 256

typedef struct Hunt {
    const Pattern *pattern;
    GRegex *regex;
    const Cancel *cancel;
    CpuBudget budget;
    size_t n_matches;
    /* The line in hand, which may go on in the next passage. */
    GString *text;
    Item *line;
    bool is_reported;
} Hunt;

static int check_patience(Hunt *hunt, Error *error)
{
    if (cpu_budget_is_spent(&hunt->budget))
        return error_set(error, -ETIMEDOUT,
                         "the search took more than %d s; narrow it with --source, or simplify the pattern",
                         MAX_CPU_SEC);
    return cancel_check(hunt->cancel, error);
}

/* Returns 1 once there are too many matches. */
static int try_line(Hunt *hunt, Error *error)
{
    g_autoptr(GError) problem = NULL;

    if (!hunt->line || hunt->is_reported)
        return 0;
    if (!g_regex_match_full(hunt->regex, hunt->text->str, (gssize)hunt->text->len, 0, 0, NULL, &problem))
        return problem ? error_set(error, -E2BIG, "the pattern takes too many steps in %s; make it simpler",
                                   hunt->line->thread)
                       : check_patience(hunt, error);
    if (++hunt->n_matches > hunt->pattern->max_matches)
        return 1;

    Item line = *hunt->line;
    line.text = hunt->text->str;
    hunt->pattern->func(&line, hunt->pattern->data);
    hunt->is_reported = true;
    return check_patience(hunt, error);
}

static bool goes_on(const Item *line, const Item *passage)
{
    return line && !json_get(passage->details, "converted") && json_equal(line->details, passage->details) &&
           g_str_equal(line->thread, passage->thread);
}

/* Takes `passage`. */
static int hunt_in_passage(Hunt *hunt, Item *passage, Error *error)
{
    int64_t number = reply_integer(passage->details, "first_line");
    int r = 0;

    if (!goes_on(hunt->line, passage)) {
        r = try_line(hunt, error);
        g_string_truncate(hunt->text, 0);
        hunt->is_reported = false;
    } else if (hunt->text->len > WINDOW_BYTES) {
        const char *end = hunt->text->str + hunt->text->len;

        r = try_line(hunt, error);
        g_string_erase(hunt->text, 0, g_utf8_offset_to_pointer(end, -OVERLAP_CHARACTERS) - hunt->text->str);
    }
    item_free(hunt->line);
    hunt->line = passage;

    for (char *rest = passage->text; r == 0 && rest; number++) {
        g_string_append(hunt->text, strsep(&rest, "\n"));
        if (!json_get(passage->details, "converted"))
            json_object_update_new(passage->details, json_pack("{sI sI}", "first_line", (json_int_t)number, "last_line",
                                                               (json_int_t)number));
        if (rest) {
            r = try_line(hunt, error);
            g_string_truncate(hunt->text, 0);
            hunt->is_reported = false;
        }
    }
    return r;
}

static int hunt_in_file(Hunt *hunt, Memory *memory, const char *path, Error *error)
{
    g_autoptr(Rows) rows = NULL;

    int r =
        memory_query(memory, &rows, error,
                     "SELECT " ITEM_COLUMNS " FROM items WHERE thread = ? AND kind = 4 ORDER BY position", "s", path);
    while (r == 0 && (r = database_run(rows, error)) == DATABASE_ROW)
        r = hunt_in_passage(hunt, item_from_row(rows), error);
    return r;
}

int find_pattern(const Library *library, const Filter *filter, const Pattern *pattern, bool *ret_is_cut, Error *error)
{
    g_autofree char *expression =
        pattern->is_regex ? g_strdup(pattern->text) : g_regex_escape_string(pattern->text, -1);
    g_autofree char *limited = g_strconcat(STEP_LIMIT, expression, NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GPtrArray) files = NULL;
    g_autoptr(GError) problem = NULL;
    /* A message quotes the expression, and should quote the person's own. */
    g_autoptr(GRegex) plain = g_regex_new(expression, 0, 0, &problem);
    g_autoptr(GRegex) regex =
        plain ? g_regex_new(limited, pattern->ignores_case ? G_REGEX_CASELESS : 0, 0, &problem) : NULL;
    Hunt hunt = {pattern, regex, library->cancel, cpu_budget_start(MAX_CPU_SEC * G_TIME_SPAN_SECOND), .text = text};

    if (!regex)
        return error_set(error, -EINVAL, "%s", problem->message);

    int r = filter_list_files(library, filter, &files, error);
    for (size_t i = 0; r == 0 && i < files->len; i++)
        r = hunt_in_file(&hunt, library->memory, files->pdata[i], error);
    r = r ?: try_line(&hunt, error);
    item_free(hunt.line);
    *ret_is_cut = r > 0;
    return r < 0 ? r : (int)MIN(hunt.n_matches, pattern->max_matches);
}
