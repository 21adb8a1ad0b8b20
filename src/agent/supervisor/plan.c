/* Reads what plan_write() has written. */
#include <string.h>

#include "agent/supervisor/supervisor.h"

static const char *const *get_list(const GString *text, PlanKey key)
{
    GPtrArray *values = g_ptr_array_new();

    for (char *entry = text->str; entry < text->str + text->len; entry += strlen(entry) + 1)
        if (*entry == (char)key)
            g_ptr_array_add(values, entry + 1);
    g_ptr_array_add(values, NULL);
    return (const char *const *)g_ptr_array_free(values, false);
}

/* NULL if there is none. */
static const char *get_first(const GString *text, PlanKey key)
{
    for (const char *entry = text->str; entry < text->str + text->len; entry += strlen(entry) + 1)
        if (*entry == (char)key)
            return entry + 1;
    return NULL;
}

static int64_t get_number(const GString *text, PlanKey key)
{
    return g_ascii_strtoll(get_first(text, key) ?: "0", NULL, 10);
}

Plan plan_read(const GString *text)
{
    return (Plan){
        .program = get_first(text, PLAN_PROGRAM),
        .directory = get_first(text, PLAN_DIRECTORY),
        .home = get_first(text, PLAN_HOME),
        .ledger = get_first(text, PLAN_LEDGER),
        .arguments = get_list(text, PLAN_ARGUMENT),
        .variables = get_list(text, PLAN_VARIABLE),
        .read_paths = get_list(text, PLAN_READ),
        .write_paths = get_list(text, PLAN_WRITE),
        .closed_paths = get_list(text, PLAN_CLOSED),
        .temp_parents = get_list(text, PLAN_TEMP_PARENT),
        .confined = get_number(text, PLAN_LANDLOCK) > 0,
        .network = get_number(text, PLAN_NETWORK),
        .unix_sockets = get_number(text, PLAN_UNIX_SOCKETS),
        .namespaces = (Namespaces)get_number(text, PLAN_NAMESPACES),
        .landlock_abi = (int)get_number(text, PLAN_LANDLOCK),
        .memory_bytes = get_number(text, PLAN_MEMORY),
        .file_bytes = get_number(text, PLAN_FILE_SIZE),
        .n_processes = get_number(text, PLAN_PROCESSES),
    };
}
