#include <stdlib.h>
#include <sys/stat.h>

#include "agent-fuzz.h"
#include "agent/core/config.h"
#include "agent/tasks/states.h"
#include "base/files.h"

#define SEPARATOR "\n%%\n"

static const char settings[] = "[kb]\npassage_tokens = 32\n"
                               "[task_api]\nrights = guest, helper\nflows = *\nmodels = small*\ndeliver = tea:*\n"
                               "[web]\nsearxng = http://search.invalid\nsearch_results = 2\n"
                               "[hook check]\ntool = brew\nbefore = before\nafter = after\n"
                               "[agent]\nparallel_calls = 1\n"
                               "[channel tea]\nplatform = webhook\n"
                               "[undo]\nenabled = no\n"
                               "[recall]\nembedding_model = none\n"
                               "[rights mute]\ntools = none\n"
                               "[heartbeat]\nrights = mute\n";

static void make_home(void)
{
    g_free(fuzz_write_file("llm-agent.conf", settings, strlen(settings)));
    /* An input can name variables, and must do the same everywhere. */
    clearenv();
    g_setenv("HOME", fuzz_folder(), true);
    g_setenv("LLM_AGENT_HOME", fuzz_folder(), true);
    g_setenv("SQLITE_TMPDIR", fuzz_folder(), true);
    g_setenv("TZ", "Europe/Berlin", true);
    g_assert_cmpint(config_load(&(Error){0}), ==, 0);
}

static void free_string(void *string)
{
    g_string_free(string, true);
}

Parts parts_split(const FuzzInput *input)
{
    Parts parts = {g_ptr_array_new_with_free_func(free_string)};
    const char *at = input->data, *end = at + input->size;

    if (!state_dir())
        make_home();
    for (const char *stop; (stop = memmem(at, end - at, SEPARATOR, strlen(SEPARATOR))); at = stop + strlen(SEPARATOR))
        g_ptr_array_add(parts.all, g_string_new_len(at, stop - at));
    g_ptr_array_add(parts.all, g_string_new_len(at, end - at));
    return parts;
}

void parts_clear(Parts *parts)
{
    g_ptr_array_unref(parts->all);
}

bool parts_are_over(const Parts *parts)
{
    return parts->n_taken == parts->all->len;
}

GString *parts_take(Parts *parts)
{
    if (parts_are_over(parts))
        g_ptr_array_add(parts->all, g_string_new(NULL));
    return parts->all->pdata[parts->n_taken++];
}

const char *parts_take_text(Parts *parts)
{
    GString *part = parts_take(parts);
    g_autofree char *valid = g_utf8_make_valid(part->str, (gssize)part->len);

    return g_string_assign(part, valid)->str;
}

json_t *parts_take_json(Parts *parts)
{
    const GString *part = parts_take(parts);
    json_t *value = NULL;

    json_parse(part->str, part->len, NULL, &value, NULL);
    return value;
}

void assert_utf8(const char *text)
{
    if (!g_utf8_validate(text, -1, NULL))
        g_error("this is not UTF-8: %s", text);
}

void assert_printable(const char *text, const char *allowed)
{
    assert_utf8(text);
    for (const char *at = text; *at; at = g_utf8_next_char(at))
        if (g_unichar_iscntrl(g_utf8_get_char(at)) && !strchr(allowed, *at))
            g_error("this has the control character %#x: %s", g_utf8_get_char(at), text);
}

char *without_spaces(const char *text)
{
    GString *out = g_string_new(NULL);

    for (const char *at = text; *at; at = g_utf8_next_char(at))
        if (!g_unichar_isspace(g_utf8_get_char(at)) && *at != '\v')
            g_string_append_len(out, at, g_utf8_next_char(at) - at);
    return g_string_free(out, false);
}

GString *as_saved_on_windows(const GString *text)
{
    if (!g_utf8_validate_len(text->str, text->len, NULL) || strchr(text->str, '\r') || strstr(text->str, "\ufeff"))
        return NULL;

    GString *saved = g_string_append(g_string_new("\ufeff"), text->str);
    g_string_replace(saved, "\n", "\r\n", 0);
    return saved;
}

size_t count_in(const char *text, const char *part)
{
    size_t n = 0;

    for (const char *at = text; (at = strstr(at, part)); at += strlen(part))
        n++;
    return n;
}

char *home_path(const char *name)
{
    return g_build_filename(fuzz_folder(), name, NULL);
}

void home_remove(const char *name)
{
    g_autofree char *path = home_path(name);

    g_assert_cmpint(remove_tree(path), ==, 0);
}

void home_empty_ledger(void)
{
    g_autoptr(json_t) tasks = NULL;
    json_t *task;
    size_t i;

    g_assert_cmpint(task_list("all", G_MAXINT, &tasks, NULL), ==, 0);
    json_array_foreach(tasks, i, task) {
        task_cancel(json_get_string(task, "id"), &(Error){0});
        g_assert_cmpint(ledger()->discard(json_get_string(task, "id"), NULL), ==, 0);
    }
}

void home_add_tool(const char *name, const char *description, size_t size)
{
    g_autofree char *program = g_strconcat("tools/", name, NULL), *file = g_strconcat(program, ".json", NULL);
    g_autofree char *path = fuzz_write_file(program, "", 0);

    g_assert_no_errno(chmod(path, 0700));
    g_free(fuzz_write_file(file, description, size));
}
