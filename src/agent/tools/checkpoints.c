/* The checkpoints around a turn, and the commands that use them. */
#include <inttypes.h>
#include <string.h>

#include "agent/core/config.h"
#include "agent/core/path-pattern.h"
#include "agent/loop/extension.h"
#include "agent/tools/shadow.h"
#include "agent/tools/undo.h"
#include "base/files.h"
#include "base/wall-clock.h"
#include "cli/command.h"
#include "cli/output.h"

typedef struct UndoSettings {
    Heading heading;
    bool enabled;
    int64_t timeout_sec, keep_sec;
} UndoSettings;

const Section undo_section = {
    .section = "undo",
    .fields =
        (const Field[]){
            {"enabled", FIELD_BOOL, offsetof(UndoSettings, enabled)},
            {"timeout", FIELD_INT, offsetof(UndoSettings, timeout_sec), 1, 3600, .unit = UNIT_SECONDS},
            {"keep", FIELD_INT, offsetof(UndoSettings, keep_sec), 3600, 1e10, .unit = UNIT_SECONDS},
            {0},
        },
    .size = sizeof(UndoSettings),
    .defaults = &(const UndoSettings){.enabled = true, .timeout_sec = 15, .keep_sec = INT64_C(30) * 86400},
};

typedef struct Checkpoints {
    Agent *agent; /* never a sub-agent */
    GMutex lock;
    bool is_off;
    char *before;    /* the tree from this turn's start, or NULL */
    GString *untold; /* what a resumed session's model has yet to learn */
} Checkpoints;

static int open_checkpoints(Agent *agent, void **state, const Cancel *cancel, Error *error)
{
    const UndoSettings *settings = config_find(&undo_section, NULL);
    Checkpoints *self = *state = g_new0(Checkpoints, 1);

    self->agent = agent;
    self->is_off = !settings->enabled || agent_get_options(agent)->ephemeral;
    self->untold = g_string_new(NULL);
    g_mutex_init(&self->lock);
    return 0;
}

static void close_checkpoints(void *state)
{
    Checkpoints *self = state;

    if (!self)
        return;
    g_mutex_clear(&self->lock);
    g_string_free(self->untold, true);
    g_free(self->before);
    g_free(self);
}

/* Records a tree under `side`. With a `path`, it is the turn's first tree with that file, if that lacks it. After a
 * failure there are no more, so that it costs time only once. */
static bool take_checkpoint(Checkpoints *self, const char *side, const char *path, const Cancel *parent)
{
    const UndoSettings *settings = config_find(&undo_section, NULL);
    g_autoptr(Cancel) cancel = cancel_new(parent, settings->timeout_sec * G_USEC_PER_SEC);
    g_autoptr(Shadow) shadow = NULL;
    g_autofree char *tree = NULL;
    struct timespec start;
    Error error;

    /* The clock that stamps files. */
    clock_gettime(CLOCK_REALTIME_COARSE, &start);
    json_int_t usec = (json_int_t)start.tv_sec * G_USEC_PER_SEC + start.tv_nsec / 1000;
    int r = shadow_open(agent_get_options(self->agent)->workspace, cancel, &shadow, &error);
    if (r == 0)
        r = path ? shadow_widen(shadow, self->before, path, &tree, &error) : shadow_save(shadow, &tree, &error);
    if (r == 0 && tree) {
        r = agent_record(self->agent, json_pack("{ss ss sI}", "type", "checkpoint", side, tree, "usec", usec), &error);
        g_free(self->before);
        self->before = r == 0 ? g_steal_pointer(&tree) : NULL;
    }
    if (r == 0 || cancel_check(parent, NULL) < 0)
        return r == 0;
    if (r == -ETIMEDOUT)
        error_set(&error, r,
                  "a checkpoint takes over %" PRId64 " s; list large files in .gitignore, or raise [undo] timeout",
                  settings->timeout_sec);
    agent_notice(self->agent, "Changes to files cannot be undone from here on: %s", error.message);
    self->is_off = true;
    return false;
}

/* What fails here is tried again after the next turn. */
static void prune(const Checkpoints *self)
{
    const UndoSettings *settings = config_find(&undo_section, NULL);
    g_autoptr(Cancel) cancel = cancel_new(NULL, settings->timeout_sec * G_USEC_PER_SEC);
    g_autoptr(Shadow) shadow = NULL;

    if (shadow_open(agent_get_options(self->agent)->workspace, cancel, &shadow, &(Error){0}) == 0)
        shadow_prune(shadow, now_sec() - settings->keep_sec);
}

static int before_call(const ToolCall *call, void *state, Error *error)
{
    Checkpoints *self = state;
    const char *workspace = agent_get_options(self->agent)->workspace;
    const GPtrArray *paths = call->action.paths;

    if (!call_changes_files(call))
        return 0;
    g_mutex_lock(&self->lock);
    if (!self->is_off && !self->before)
        take_checkpoint(self, "before", NULL, call->cancel);
    for (size_t i = 0; !self->is_off && self->before && paths && i < paths->len; i++)
        if (path_is_within(paths->pdata[i], workspace) && g_file_test(paths->pdata[i], G_FILE_TEST_IS_REGULAR))
            take_checkpoint(self, "wider", path_shorten(paths->pdata[i], workspace), call->cancel);
    g_mutex_unlock(&self->lock);
    return 0;
}

static void end_turn(Agent *agent, void *state, const json_t *end)
{
    Checkpoints *self = state;

    g_mutex_lock(&self->lock);
    if (self->before && take_checkpoint(self, "after", NULL, NULL))
        prune(self);
    g_clear_pointer(&self->before, g_free);
    g_mutex_unlock(&self->lock);
}

static void replay(Agent *agent, void *state, const json_t *record)
{
    Checkpoints *self = state;
    const char *type = reply_text(record, "type");

    if (strcmp(type, "user") == 0)
        g_string_truncate(self->untold, 0);
    else if (strcmp(type, "undo") == 0 || strcmp(type, "redo") == 0)
        g_string_append_printf(self->untold, "%s\n", reply_text(record, "text"));
}

static void recall(Agent *agent, void *state, const char *message, const Cancel *cancel, GString *context)
{
    Checkpoints *self = state;

    if (self->untold->len > 0)
        g_string_append_printf(context, "%s%s", context->len > 0 ? "\n" : "", self->untold->str);
    g_string_truncate(self->untold, 0);
}

static int slash_undo(Agent *agent, void *state, const char *argument, const Cancel *cancel, SlashReply *reply,
                      Error *error)
{
    bool forces = g_strcmp0(argument, "--force") == 0, redoes = g_strcmp0(argument, "--redo") == 0;
    json_t *record = NULL;

    if (argument && argument[0] && !forces && !redoes)
        return error_set(error, -EINVAL, "/undo takes --force, --redo or nothing");
    int r = undo_turn(agent_get_session_id(agent),
                      redoes   ? UNDO_REDO
                      : forces ? UNDO_BY_FORCE
                               : UNDO_CAREFULLY,
                      cancel, &record, error);
    if (r < 0)
        return r;
    g_string_append_printf(reply->text, "%s\n", reply_text(record, "text"));
    agent_add_context(agent, reply_text(record, "text"));
    return agent_record(agent, record, error);
}

static int slash_diff(Agent *agent, void *state, const char *argument, const Cancel *cancel, SlashReply *reply,
                      Error *error)
{
    g_autoptr(GString) diff = NULL;

    int r = undo_diff(agent_get_session_id(agent), cancel, &diff, error);
    if (r < 0)
        return r;

    g_autofree char *text = g_utf8_make_valid(diff->str, (gssize)diff->len);
    g_string_append(reply->text, text[0] ? text : "The files are as they were.\n");
    return 0;
}

const Extension checkpoints_extension = {
    .open = open_checkpoints,
    .close = close_checkpoints,
    .recall = recall,
    .replay = replay,
    .before_call = before_call,
    .end_turn = end_turn,
    .slashes =
        (const Slash[]){
            {"/undo", "[--force|--redo]", "Take back the last turn's changes to files", slash_undo},
            {"/diff", "", "Show how the files have changed in this session", slash_diff},
            {0},
        },
};

static int skip_record(json_t *record, int64_t offset, void *data, Error *error)
{
    return 0;
}

static int run_undo(const Invocation *invocation, Error *error)
{
    UndoMode mode = option_given(invocation, "redo")    ? UNDO_REDO
                    : option_given(invocation, "force") ? UNDO_BY_FORCE
                                                        : UNDO_CAREFULLY;
    g_autofree char *id = NULL;
    g_autoptr(json_t) record = NULL;
    Session *session = NULL;

    int r = argument_at(invocation, 0) ? session_resolve(argument_at(invocation, 0), &id, error)
                                       : session_find_last(".", &id, error);
    r = r ?: session_resume(id, skip_record, NULL, &session, error) ?: undo_turn(id, mode, NULL, &record, error) ?: session_append(session, record, error) ?: session_sync(session, error);
    g_clear_pointer(&session, session_free);
    if (r == 0 && option_given(invocation, "json"))
        output_json(record);
    else if (r == 0)
        output_line("%s", reply_text(record, "text"));
    return r;
}

const Command undo_command = {"undo",
                              "[SESSION]",
                              "Take back the last turn's changes to files",
                              0,
                              1,
                              (const Option[]){{"force", NULL, "Even in files that have been edited since"},
                                               {"redo", NULL, "Take back the last undo"},
                                               {OPTION_JSON},
                                               {0}},
                              run_undo};
