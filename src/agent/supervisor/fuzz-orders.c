/* A program's arguments and variables, in turns; the first also stands for a whole plan, and for git's settings. The
 * supervisor reads the very orders that were written. Of git's settings it copies no more than a name and an address,
 * and takes none for plain that could name a program. */
#include "agent-fuzz.h"
#include "agent/supervisor/git-config.h"
#include "agent/supervisor/supervisor.h"

static void plan_clear(Plan *plan)
{
    const char *const *lists[] = {plan->arguments,   plan->variables,    plan->read_paths,
                                  plan->write_paths, plan->closed_paths, plan->temp_parents};

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_free((void *)lists[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)

static void check_round_trip(const GPtrArray *words)
{
    g_autofree char *program = fuzz_write_file("program", "", 0);
    g_autoptr(GPtrArray) arguments = g_ptr_array_new_null_terminated(1, NULL, true);
    g_autoptr(GPtrArray) variables = g_ptr_array_new_null_terminated(1, NULL, true);
    g_autoptr(GString) text = g_string_new(NULL);

    g_ptr_array_add(arguments, program);
    for (size_t i = 0; i < words->len; i++)
        g_ptr_array_add(i % 2 ? variables : arguments, ((GString *)words->pdata[i])->str);

    const Launch launch = {(const char **)arguments->pdata, NULL, (const char **)variables->pdata};
    g_assert_cmpint(plan_write(&launch, text, NULL), ==, 0);

    g_auto(Plan) plan = plan_read(text);
    g_assert_cmpstr(plan.program, ==, program);
    g_assert_true(g_strv_equal(plan.arguments, launch.arguments));
    g_assert_true(g_strv_equal(plan.variables + g_strv_length(environ), launch.environment));
    g_assert_false(plan.confined || plan.network || plan.directory || plan.write_paths[0]);
}

static void check_any_plan(const GString *text)
{
    g_auto(Plan) plan = plan_read(text);

    for (const char *const *path = plan.write_paths; *path; path++)
        g_assert_true((*path)[-1] == PLAN_WRITE && (*path == text->str + 1 || (*path)[-2] == '\0'));
}

static void check_git_config(const char *text)
{
    g_autoptr(GString) identity = g_string_new(NULL);

    git_config_find_identity(text, identity);
    for (const char *line = identity->str; *line; line = strchr(line, '\n') + 1)
        g_assert_true(g_ascii_strncasecmp(line, "name", 4) == 0 || g_ascii_strncasecmp(line, "email", 5) == 0);
    if (!git_config_is_plain(text))
        return;

    /* A helper's URL, a value that goes on in the next line, and a line end that only git would see. */
    g_assert_null(strstr(text, "::") ?: strpbrk(text, "\\\r"));
    g_assert_null(strstr(text, "\n\thooksPath") ?: strstr(text, "\n[include"));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *first = parts.all->pdata[0];

    check_round_trip(parts.all);
    check_any_plan(first);
    check_git_config(first->str);
}
