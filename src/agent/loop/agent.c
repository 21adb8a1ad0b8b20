/* An agent's life: opening, recording and closing. turn.c has the loop. */
#include <stdlib.h>
#include <string.h>

#include "agent/loop/settings.h"
#include "agent/loop/state.h"
#include "base/files.h"

/* Of a provider's model that does not say. If that is too much, the first refusal corrects it. */
#define ASSUMED_WINDOW 128000

static const char *keep_string(Agent *agent, const char *text)
{
    return text ? g_string_chunk_insert_const(agent->strings, text) : NULL;
}

static Agent *agent_new(const AgentOptions *options)
{
    Agent *agent = g_new0(Agent, 1);
    AgentOptions *own = &agent->options;
    const char **strings[] = {&own->model,  &own->workspace,    &own->session,    &own->origin,  &own->person,
                              &own->rights, &own->instructions, &own->cache_salt, &own->address, &own->proposal};

    *own = *options;
    own->tools = json_deep_copy(options->tools);
    agent->strings = g_string_chunk_new(256);
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        *strings[i] = keep_string(agent, *strings[i]);
    g_rec_mutex_init(&agent->lock);
    agent->transcript = (Transcript)TRANSCRIPT_INIT;
    agent->transcript.marks = (options->person ? MARK_UNTRUSTED : 0) | (options->local_only ? MARK_LOCAL_ONLY : 0);
    agent->context = g_string_new(NULL);
    return agent;
}

static void start_session(Agent *agent, const char *parent)
{
    const AgentOptions *options = &agent->options;
    json_t *header = json_pack("{ss ss ss* ss*}", "workspace", options->workspace, "origin",
                               options->origin ?: "script", "person", options->person, "parent", parent);

    agent->session = session_new(json_incref(header), !options->ephemeral);
    agent->transcript.header = header;
}

static int read_record(json_t *record, int64_t offset, void *data, Error *error)
{
    transcript_add(&((Agent *)data)->transcript, record);
    return 0;
}

static int replay_record(json_t *record, int64_t offset, void *data, Error *error)
{
    Agent *agent = data;

    FOR_EACH_EXTENSION(agent, replay, extension->replay(agent, state, record));
    return 0;
}

static int resume_session(Agent *agent, Error *error)
{
    AgentOptions *options = &agent->options;
    const Transcript *transcript = &agent->transcript;

    int r = session_resume(options->session, read_record, agent, &agent->session, error);
    if (r < 0)
        return r;
    /* Its turns would otherwise pass for those of another person. */
    if (transcript->header && g_strcmp0(json_get_string(transcript->header, "person"), options->person) != 0)
        return error_set(error, -EACCES, "the session %s is another person's; 'session export' shows it",
                         options->session);
    options->model = options->model ?: keep_string(agent, transcript->model);
    options->workspace = options->workspace ?: keep_string(agent, json_get_string(transcript->header, "workspace"));
    return 0;
}

static int find_workspace(Agent *agent, Error *error)
{
    const char *given = agent->options.workspace ?: ".";
    g_autofree char *path = realpath(given, NULL);

    if (!path)
        return error_set_errno(error, -errno, "cannot use %s as the workspace", given);
    if (!g_file_test(path, G_FILE_TEST_IS_DIR))
        return error_set(error, -ENOTDIR, "the workspace %s is no folder", given);
    if (!g_utf8_validate(path, -1, NULL))
        return error_set(error, -EILSEQ, "the workspace's path is not UTF-8, so a model could not spell it");
    agent->options.workspace = keep_string(agent, path);
    return 0;
}

static int open_family(Agent *agent, const Cancel *cancel, Error *error)
{
    Family *family = agent->family = g_new0(Family, 1);
    const char *forked = json_get_string(agent->transcript.header, "fork_of");
    g_autofree char *forked_results = forked ? session_get_results_folder(forked) : NULL;

    family->toolbox = toolbox_new();
    family->states = g_ptr_array_new();
    family->always = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    family->results_folder = session_get_results_folder(session_get_id(agent->session));

    int r = rights_new(agent->options.rights, agent->options.workspace, &family->rights, error);
    if (r < 0)
        return r;
    rights_add_readable(family->rights, family->results_folder);
    if (forked_results)
        rights_add_readable(family->rights, forked_results);

    for (const Extension *const *extension = agent_extensions; r >= 0 && *extension; extension++) {
        void *state = NULL;

        r = (*extension)->open ? (*extension)->open(agent, &state, cancel, error) : 0;
        g_ptr_array_add(family->states, state);
    }
    toolbox_close(family->toolbox);
    return MIN(r, 0);
}

static void close_family(Agent *agent)
{
    Family *family = agent->family;

    for (size_t i = family->states->len; i-- > 0;)
        if (agent_extensions[i]->close)
            agent_extensions[i]->close(family->states->pdata[i]);
    if (agent->options.ephemeral && !agent->options.session)
        remove_tree(family->results_folder);
    g_ptr_array_unref(family->states);
    toolbox_free(family->toolbox);
    rights_free(family->rights);
    g_hash_table_unref(family->always);
    g_free(family->results_folder);
    g_free(family);
}

int agent_open(const AgentOptions *options, const Cancel *cancel, Agent **ret, Error *error)
{
    g_autoptr(Agent) agent = agent_new(options);

    int r = (options->session ? resume_session(agent, error) : 0) ?: find_workspace(agent, error);
    if (r < 0)
        return r;
    agent->options.model = agent->options.model ?: agent_settings()->model;
    if (!agent->session)
        start_session(agent, NULL);

    r = open_family(agent, cancel, error);
    if (r == 0 && options->session)
        r = session_read(options->session, 0, replay_record, agent, error) ?: agent_close_calls(agent, error);
    if (r < 0)
        return r;

    size_t n_damaged = session_count_damaged(agent->session);
    if (n_damaged > 0)
        agent_notice(agent, "Skipped %zu damaged line%s of this session.", n_damaged, n_damaged == 1 ? "" : "s");
    *ret = g_steal_pointer(&agent);
    return 0;
}

Agent *agent_new_child(Agent *parent)
{
    Agent *agent = agent_new(&parent->options);

    agent->options.session = NULL;
    agent->options.origin = "subagent";
    agent->options.budget = parent->share;
    agent->options.frontend.steer = NULL;
    agent->family = parent->family;
    agent->depth = parent->depth + 1;
    agent->model = json_incref(parent->model);
    start_session(agent, session_get_id(parent->session));

    /* With the same fixed prompt, it finds that in the cache. */
    g_rec_mutex_lock(&parent->lock);
    json_t *inherited[] = {json_copy(parent->transcript.prompt), json_copy(parent->transcript.window)};
    agent->transcript.marks = parent->transcript.marks;
    g_rec_mutex_unlock(&parent->lock);
    for (size_t i = 0; i < G_N_ELEMENTS(inherited); i++)
        if (inherited[i])
            agent_record(agent, inherited[i], NULL);
    return agent;
}

void agent_free(Agent *agent)
{
    if (!agent)
        return;
    if (agent->family && agent->depth == 0)
        close_family(agent);
    session_free(agent->session);
    transcript_clear(&agent->transcript);
    g_string_free(agent->context, TRUE);
    g_rec_mutex_clear(&agent->lock);
    json_decref(agent->model);
    json_decref(agent->options.tools);
    g_string_chunk_free(agent->strings);
    g_free(agent);
}

void agent_show(Agent *agent, json_t *event)
{
    const Frontend *frontend = &agent->options.frontend;

    if (frontend->show && event) {
        if (agent->depth > 0)
            json_object_set_new(event, "depth", json_integer(agent->depth));
        g_mutex_lock(&agent->family->show_lock);
        frontend->show(event, frontend->data);
        g_mutex_unlock(&agent->family->show_lock);
    }
    json_decref(event);
}

int agent_record(Agent *agent, json_t *record, Error *error)
{
    Error failure;

    g_rec_mutex_lock(&agent->lock);
    /* A result says whether its own text is untrusted. */
    record_set_marks(record, agent->transcript.marks & (record_is(record, "result") ? MARK_LOCAL_ONLY : ~0U));

    int r = session_append(agent->session, record, &failure);
    if (r == 0) {
        if (!agent->has_shown_header)
            agent_show(agent, json_copy(agent->transcript.header));
        agent->has_shown_header = true;
        transcript_add(&agent->transcript, record);
        agent_show(agent, json_copy(record));
    } else {
        if (agent->store_error.code == 0)
            agent->store_error = failure;
        if (error)
            *error = failure;
    }
    g_rec_mutex_unlock(&agent->lock);
    json_decref(record);
    return r;
}

int agent_close_calls(Agent *agent, Error *error)
{
    g_autoptr(json_t) results = transcript_close_calls(&agent->transcript);
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(results); i++)
        r = agent_record(agent, json_incref(json_array_get(results, i)), error);
    return r;
}

void agent_notice(Agent *agent, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    agent_show(agent, json_pack("{ss so}", "type", "notice", "text", json_string_lossy(text, -1)));
}

void agent_add_context(Agent *agent, const char *text)
{
    g_rec_mutex_lock(&agent->lock);
    g_string_append_printf(agent->context, "%s%s", agent->context->len > 0 ? "\n" : "", text);
    g_rec_mutex_unlock(&agent->lock);
}

Marks agent_get_marks(Agent *agent)
{
    g_rec_mutex_lock(&agent->lock);
    Marks marks = agent->transcript.marks;
    g_rec_mutex_unlock(&agent->lock);
    return marks;
}

void agent_start_over(Agent *agent, Marks marks)
{
    g_assert(!agent->transcript.request);
    g_rec_mutex_lock(&agent->lock);
    agent->transcript.marks = marks;
    g_rec_mutex_unlock(&agent->lock);
}

void agent_add_marks(Agent *agent, Marks marks)
{
    g_rec_mutex_lock(&agent->lock);
    agent->transcript.marks |= marks;
    g_rec_mutex_unlock(&agent->lock);
}

int agent_set_model(Agent *agent, const char *model, Error *error)
{
    json_t *description;

    int r = model_describe(model, &description, error);
    if (r < 0)
        return r;
    json_decref(agent->model);
    agent->model = description;
    agent->options.model = keep_string(agent, json_get_string(description, "name"));
    return 0;
}

int agent_get_model(Agent *agent, const json_t **ret, Error *error)
{
    int r = agent->model ? 0 : agent_set_model(agent, agent->options.model, error);

    if (r == 0)
        *ret = agent->model;
    return r;
}

bool agent_is_remote(const Agent *agent)
{
    if (agent->options.answers_leave)
        return true;
    return agent->model ? model_is_remote(agent->model) : !agent->options.local_only;
}

bool agent_bars_local_only(const Agent *agent)
{
    return agent_is_remote(agent) && !agent->options.keeps_marks;
}

int64_t agent_get_window(const Agent *agent)
{
    const json_t *learned = agent->transcript.window;
    int64_t wanted = agent_settings()->window;
    int64_t window = reply_integer(agent->model, "context") ?: wanted ?: ASSUMED_WINDOW;

    if (g_strcmp0(json_get_string(learned, "model"), agent->options.model) == 0 && reply_integer(learned, "tokens") > 0)
        window = MIN(window, reply_integer(learned, "tokens"));
    return MIN(window, wanted ?: window);
}

int64_t agent_count_tokens(const Agent *agent, int64_t *ret_window)
{
    *ret_window = agent->model ? agent_get_window(agent) : 0;
    return transcript_count(&agent->transcript, *ret_window);
}

bool agent_prompt_holds(const Agent *agent, const char *text)
{
    const json_t *record;
    size_t i;

    json_array_foreach(agent->transcript.records, i, record)
        if (strstr(reply_text(record, "text"), text) || strstr(reply_text(record, "context"), text))
            return true;
    return strstr(reply_text(agent->transcript.prompt, "system"), text) != NULL;
}

Asker agent_get_asker(Agent *agent, const Cancel *cancel)
{
    const AgentOptions *options = &agent->options;

    return (Asker){options->model,
                   options->class,
                   agent_get_marks(agent) & MARK_LOCAL_ONLY,
                   options->patient,
                   options->cache_salt,
                   agent->budget ?: options->budget,
                   cancel};
}

static bool is_wanted(const Agent *agent, bool (*matches)(const char *, const char *), const char *name)
{
    const json_t *patterns = agent->options.tools;

    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (matches(json_string_value(json_array_get(patterns, i)) ?: "", name))
            return true;
    return !patterns;
}

bool agent_may_have_tools(const Agent *agent, const char *prefix)
{
    return rights_may_include_tools(agent->family->rights, prefix) && is_wanted(agent, name_may_match, prefix);
}

int agent_add_tool(Agent *agent, const Tool *tool, Error *error)
{
    if (!rights_include_tool(agent->family->rights, tool->name) || !is_wanted(agent, name_matches, tool->name))
        return 0;
    return toolbox_add(agent->family->toolbox, tool, error);
}

const Slash *slash_find(const Slash *slashes, const char *line, char **ret_argument)
{
    size_t length = strcspn(line, " \t\n\r\f");

    for (const Slash *slash = slashes; slash && slash->name; slash++)
        if (strlen(slash->name) == length && g_ascii_strncasecmp(slash->name, line, length) == 0) {
            *ret_argument = g_strstrip(g_strdup(line + length));
            return slash;
        }
    return NULL;
}

int agent_run_slash(Agent *agent, const char *line, const Cancel *cancel, SlashReply *reply, Error *error)
{
    for (size_t i = 0; agent_extensions[i]; i++) {
        g_autofree char *argument = NULL;
        const Slash *slash = slash_find(agent_extensions[i]->slashes, line, &argument);

        if (slash)
            return slash->run(agent, agent->family->states->pdata[i], argument, cancel, reply, error);
    }
    return error_set(error, -ENOSYS, "there is no command %.*s; see /help", (int)strcspn(line, " \t\n\r\f"), line);
}

const GPtrArray *agent_list_tools(const Agent *agent)
{
    return toolbox_list(agent->family->toolbox);
}

const AgentOptions *agent_get_options(const Agent *agent)
{
    return &agent->options;
}

const char *agent_get_session_id(const Agent *agent)
{
    return session_get_id(agent->session);
}

Rights *agent_get_rights(const Agent *agent)
{
    return agent->family->rights;
}

unsigned agent_get_depth(const Agent *agent)
{
    return agent->depth;
}
