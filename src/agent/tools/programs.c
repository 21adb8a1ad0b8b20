/* Tools that are programs: NAME.json describes the executable NAME beside it. */
#include <string.h>
#include <unistd.h>

#include "agent/core/config.h"
#include "agent/core/trust.h"
#include "agent/loop/extension.h"
#include "agent/mcp/content.h"
#include "agent/tools/run.h"
#include "base/text.h"

#define DESCRIPTION_VERSION 1
#define MAX_DESCRIPTION_BYTES (1 << 20)

typedef struct Description {
    int64_t version, timeout_sec;
    const char *text;
    json_t *parameters;
    Tier tier;
    enum {
        RESULT_TEXT,
        RESULT_MCP
    } result;
    bool read_only;
} Description;

typedef struct Added {
    char *path;
    Description description; /* of which the numbers last */
    bool is_of_project;
} Added;

static const Field description_fields[] = {
    {"version", FIELD_INT, offsetof(Description, version), 1, DESCRIPTION_VERSION},
    {"description", FIELD_STRING, offsetof(Description, text), .required = true},
    {"parameters", FIELD_OBJECT, offsetof(Description, parameters)},
    {"tier", FIELD_ENUM, offsetof(Description, tier), .names = tier_names},
    {"result", FIELD_ENUM, offsetof(Description, result), .names = (const char *const[]){"text", "mcp", NULL}},
    {"read_only", FIELD_BOOL, offsetof(Description, read_only)},
    {"timeout", FIELD_INT, offsetof(Description, timeout_sec), 1, 86400},
    {0},
};

static void added_free(void *added)
{
    g_free(((Added *)added)->path);
    g_free(added);
}

static int report_mcp_result(const GString *text, ToolOutput *output, Error *error)
{
    g_autoptr(json_t) result = NULL;

    if (json_parse(text->str, text->len, NULL, &result, NULL) < 0 || !json_is_array(json_get(result, "content")))
        return error_set(error, -EIO, "the tool did not print a JSON object with a \"content\" array");
    mcp_write_tool_result(mcp_writer_to_output(output), result);
    tool_output_note(output, "structured", json_incref(result));
    return json_is_true(json_get(result, "isError")) ? error_set(error, -EINVAL, "the tool reported a failure") : 0;
}

static int run_added(const ToolCall *call, ToolOutput *output, Error *error)
{
    const Added *added = call->tool->data;
    g_autofree char *folder = g_path_get_dirname(added->path);
    g_autoptr(GString) text = g_string_new(NULL), errors = g_string_new(NULL);
    bool is_mcp = added->description.result == RESULT_MCP;
    int status = 0;

    if (added->is_of_project && trust_check(agent_get_options(call->agent)->workspace) != TRUST_GIVEN)
        return error_set(error, -EACCES, "this project's tools have changed; the user must run 'llm-agent trust'");

    Run run = {(const char *[]){added->path, NULL},
               call->arguments,
               folder,
               added->description.timeout_sec,
               .is_read_only = added->description.read_only,
               .output = is_mcp ? NULL : output,
               .captured = text,
               .errors = errors};
    int r = run_program(call, &run, &status, error) ?: run_report_status(output, status, error);
    if (r < 0)
        tool_output_add(output, errors->str, errors->len);
    return r == 0 && is_mcp ? report_mcp_result(text, output, error) : r;
}

static int add_described(Agent *agent, const char *path, Added *added, Error *error)
{
    g_autofree char *name = g_path_get_basename(added->path), *text = NULL;
    g_autoptr(json_t) object = NULL;
    Description *description = &added->description;

    int r = text_read_file(path, MAX_DESCRIPTION_BYTES, &text, error);
    if (r < 0)
        return r;
    r = json_parse(text, strlen(text), NULL, &object, error)
            ?: fields_read_strict(description_fields, object, description, error);
    if (r < 0)
        return r;
    if (access(added->path, X_OK) < 0)
        return error_set(error, -ENOENT, "there is no executable '%s' beside it", name);

    g_autofree char *schema = description->parameters ? json_to_text(description->parameters) : NULL;
    ToolFlags flags =
        (description->read_only ? 0 : TOOL_CHANGES_FILES) | (description->timeout_sec ? TOOL_OWN_TIMEOUT : 0);
    return agent_add_tool(agent,
                          &(Tool){name, description->text, schema ?: "{\"type\":\"object\",\"properties\":{}}",
                                  description->tier, flags, NULL, run_added, added},
                          error);
}

static void add_folder(Agent *agent, GPtrArray *all, const char *parent, bool is_of_project)
{
    g_autofree char *folder = g_build_filename(parent, "tools", NULL);
    g_autoptr(GPtrArray) paths = run_list_files(folder, "*.json");

    for (size_t i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        Added added = {g_strndup(path, strlen(path) - strlen(".json")), {.tier = TIER_ASK}, is_of_project};
        Error error;

        g_ptr_array_add(all, g_memdup2(&added, sizeof added));
        if (add_described(agent, path, all->pdata[all->len - 1], &error) < 0)
            agent_notice(agent, "The tool in %s is left out: %s", path, error.message);
    }
}

static int open_programs(Agent *agent, void **state, const Cancel *cancel, Error *error)
{
    const char *workspace = agent_get_options(agent)->workspace;
    g_autofree char *project = g_build_filename(workspace, PROJECT_FOLDER, NULL);
    Trust trust = trust_check(workspace);

    *state = g_ptr_array_new_with_free_func(added_free);
    add_folder(agent, *state, config_dir(), false);
    if (trust == TRUST_GIVEN && strcmp(project, config_dir()) != 0)
        add_folder(agent, *state, project, true);
    else if (trust == TRUST_MISSING || trust == TRUST_OUTDATED)
        agent_notice(agent,
                     "This project's own hooks, tools, skills, workflows and MCP servers are ignored, since %s; see "
                     "'llm-agent trust'.",
                     trust == TRUST_MISSING ? "you have not trusted them" : "they have changed");
    return 0;
}

static void close_programs(void *state)
{
    g_clear_pointer(&state, g_ptr_array_unref);
}

const Extension programs_extension = {.open = open_programs, .close = close_programs};
