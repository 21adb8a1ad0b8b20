/* One message's way through its chat's agent. The agent is open only for that long, so an idle chat costs nothing. */
#include <string.h>

#include "agent/channels/gateway.h"
#include "agent/channels/store.h"
#include "agent/core/verbatim.h"
#include "agent/loop/extension.h"
#include "base/log.h"

#define GROUP_INSTRUCTIONS "You are in a group chat. Each message starts with its writer's name."

typedef struct Turn {
    Letter letter;
    const Cancel *cancel;
    char *address;
    json_t *chat; /* its row, or NULL */
    Agent *agent;
    GString *reply;
} Turn;

static void show(const json_t *event, void *data)
{
    if (text_is(event, "type", "notice"))
        log_debug("chat %s: %s", ((const Letter *)data)->place.chat, text_at(event, "text"));
}

static int load_chat(Turn *turn, Error *error)
{
    const Letter *letter = &turn->letter;

    /* What was said to somebody as the owner is not theirs as a guest, nor the reverse. */
    return store_get(&turn->chat, error,
                     "SELECT session, model FROM chats WHERE channel = ? AND chat = ? AND is_owners = ?", "[s s b]",
                     letter->place.channel->heading.name, letter->place.chat, letter_is_in_owners_chat(letter));
}

static int save_chat(const Turn *turn, const char *session, const char *model, Error *error)
{
    const Letter *letter = &turn->letter;

    return store_query(NULL, error, "INSERT OR REPLACE INTO chats VALUES (?, ?, ?, ?, ?)", "[s s b s? s?]",
                       letter->place.channel->heading.name, letter->place.chat, letter_is_in_owners_chat(letter),
                       session, model);
}

static int make_workspace(const Turn *turn, char **ret, Error *error)
{
    const Letter *letter = &turn->letter;
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, letter->place.chat, -1);
    g_autofree char *name = g_strdup_printf("workspaces/chats/%s/%.24s", letter->place.channel->heading.name,
                                            letter_is_in_owners_chat(letter) ? "owner" : digest);

    return state_make_folder(name, ret, error);
}

static int open_agent(Turn *turn, Error *error)
{
    Letter *letter = &turn->letter;
    const ChannelSettings *channel = letter->place.channel;
    bool is_owners = letter_is_in_owners_chat(letter);
    const ChatSettings *settings = chat_settings_find(channel, letter->place.chat, is_owners);
    g_autofree char *own_workspace = NULL;
    g_autofree char *instructions =
        letter_is_in_group(letter) ? g_strjoin("\n", GROUP_INSTRUCTIONS, settings->instructions, NULL) : NULL;

    int r = settings->workspace ? 0 : make_workspace(turn, &own_workspace, error);
    if (r < 0)
        return r;

    AgentOptions options = {
        .model = json_get_string(turn->chat, "model") ?: settings->model ?: channel->model,
        .workspace = settings->workspace ?: own_workspace,
        .session = json_get_string(turn->chat, "session"),
        .origin = "channel",
        .person = is_owners ? NULL : turn->address,
        .rights = settings->rights ?: is_owners ? NULL : "guest",
        .instructions = instructions ?: settings->instructions,
        .cache_salt = turn->address,
        /* What is sent later goes to whoever is the owner then. */
        .address = is_owners ? channel->heading.name : turn->address,
        .patient = true,
        .answers_leave = !channel->allow_local_only,
        .frontend = {.show = show, .approve = approval_ask, .data = letter},
    };
    r = agent_open(&options, turn->cancel, &turn->agent, error);
    /* A session has a file only once something was said in it, and the owner may have removed it. */
    if (r == -ENOENT && options.session) {
        options.session = NULL;
        r = agent_open(&options, turn->cancel, &turn->agent, error);
    }
    if (r < 0 || options.session)
        return r;
    return save_chat(turn, agent_get_session_id(turn->agent), json_get_string(turn->chat, "model"), error);
}

static void reply_verbatim(Turn *turn, const char *heading, const char *text)
{
    g_autofree char *block = markdown_verbatim(text);

    g_string_append_printf(turn->reply, "%s%s\n\n", heading, block);
}

static int ask(Turn *turn, const char *text, Error *error)
{
    const Letter *letter = &turn->letter;
    g_autoptr(GString) attached = g_string_new(NULL);
    g_autofree char *answer = NULL;
    g_autofree char *said = letter_is_in_group(letter)
                                ? g_strconcat(letter->name[0] ? letter->name : letter->sender, ": ", text, NULL)
                                : g_strdup(text[0] ? text : "Here is a file.");

    int r = received_save(letter, agent_get_options(turn->agent)->workspace, turn->cancel, attached, error);
    if (r == 0)
        r = agent_ask(turn->agent, &(Message){said, attached->str, letter->is_forwarded ? MARK_UNTRUSTED : 0},
                      turn->cancel, &answer, error);
    if (r < 0)
        return r;
    g_string_append(turn->reply, answer && answer[strspn(answer, " \t\r\n")] ? answer : "The model gave no answer.");
    return 0;
}

/* An extension's command must be named here, since its reply leaves the machine. */
static bool is_offered(const Turn *turn, const char *command)
{
    static const char *const harmless[] = {"/plan",     "/undo",   "/skill",  "/mcp",  "/prompt",
                                           "/remember", "/memory", "/update", "/rate", NULL};
    static const char *const revealing[] = {"/diff", "/forget", NULL};

    return g_strv_contains(harmless, command) ||
           (turn->letter.place.channel->allow_local_only && g_strv_contains(revealing, command));
}

static void list_commands(Turn *turn)
{
    bool is_owners = letter_is_in_owners_chat(&turn->letter);

    g_string_append(turn->reply, "- `/new`: Start a new conversation\n- `/stop`: Stop what I am doing\n");
    if (!is_owners)
        return;
    g_string_append(turn->reply, "- `/model [NAME]`: Show or change the model\n"
                                 "- `/approve ID`, `/deny ID [REASON]`: Answer a question of mine\n");
    for (const Extension *const *extension = agent_extensions; *extension; extension++)
        for (const Slash *slash = (*extension)->slashes; slash && slash->name; slash++)
            if (is_offered(turn, slash->name))
                g_string_append_printf(turn->reply, "- `%s%s%s`: %s\n", slash->name, slash->synopsis[0] ? " " : "",
                                       slash->synopsis, slash->summary);
}

static int change_model(Turn *turn, const char *name, Error *error)
{
    const json_t *model = NULL;

    int r = open_agent(turn, error)
                ?: (name[0] ? agent_set_model(turn->agent, name, error) : 0) ?: agent_get_model(turn->agent, &model, error);
    if (r == 0 && name[0])
        r = save_chat(turn, agent_get_session_id(turn->agent), text_at(model, "name"), error);
    if (r == 0)
        reply_verbatim(turn, "The model is:\n\n", text_at(model, "name"));
    return r;
}

static int run_extension_command(Turn *turn, const char *command, const char *argument, Error *error)
{
    g_autoptr(GString) text = g_string_new(NULL), message = g_string_new(NULL);
    g_autofree char *line = g_strconcat(command, argument[0] ? " " : "", argument, NULL);
    const json_t *model;

    /* What a command may show depends on where the model is. */
    int r = open_agent(turn, error) ?: agent_get_model(turn->agent, &model, error) ?: agent_run_slash(turn->agent, line, turn->cancel, &(SlashReply){text, message}, error);
    if (r < 0)
        return r;
    if (text->len > 0)
        reply_verbatim(turn, "", g_strchomp(text->str));
    else if (message->len == 0)
        g_string_append(turn->reply, "Done.");
    return message->len > 0 ? ask(turn, message->str, error) : 0;
}

static int run_command(Turn *turn, const char *command, const char *argument, Error *error)
{
    bool is_model = strcmp(command, "/model") == 0;

    /* Telegram opens each chat with /start. */
    if (strcmp(command, "/help") == 0 || strcmp(command, "/start") == 0) {
        list_commands(turn);
    } else if (strcmp(command, "/new") == 0) {
        g_string_append(turn->reply, "This is a new conversation.");
        return save_chat(turn, NULL, json_get_string(turn->chat, "model"), error);
    } else if (!is_model && !is_offered(turn, command)) {
        g_string_append(turn->reply, "I have no such command. Send /help to see them.");
    } else if (!letter_is_in_owners_chat(&turn->letter)) {
        g_string_append(turn->reply, "That command works only in my owner's direct chat.");
    } else {
        return is_model ? change_model(turn, argument, error) : run_extension_command(turn, command, argument, error);
    }
    return 0;
}

static int answer_letter(Turn *turn, Error *error)
{
    const Letter *letter = &turn->letter;
    bool has_files = json_array_size(letter->files) > 0;
    const char *argument = "";
    g_autofree char *command = letter->is_forwarded || has_files ? NULL : command_split(letter->text, &argument);

    int r = load_chat(turn, error);
    if (r < 0 || command)
        return r ?: run_command(turn, command, argument, error);
    if (has_files && !letter_is_in_owners_chat(letter))
        g_string_append(turn->reply,
                        "I take files only in my owner's direct chat. Send your message again without it.");
    else if (!has_files && !letter->text[0])
        g_string_append(turn->reply, "I found no text in that message.");
    else
        r = open_agent(turn, error) ?: ask(turn, letter->text, error);
    return r;
}

static void explain_failure(Turn *turn, const Error *error)
{
    log_warning("chat %s: %s", turn->address, error->message);
    /* A message can name paths and models, which are no guest's business. */
    if (letter_is_in_owners_chat(&turn->letter))
        reply_verbatim(turn, "That did not work:\n\n", error->message);
    else if (error->code == -EMSGSIZE || error->code == -ERANGE || error->code == -ETIMEDOUT)
        g_string_append(turn->reply, "That was too much for one message. Try something smaller.");
    else
        g_string_append(turn->reply, "That did not work. My owner can find the reason in my log.");
}

static int finish(void *data, Error *error)
{
    const Turn *turn = data;
    const Letter *letter = &turn->letter;

    /* They may have been unpaired meanwhile. */
    int role = people_get_role(letter->place.channel, letter->sender, error);
    if (role < 0)
        return role;
    return letter_close(letter, turn->reply->len > 0 && role >= (int)letter->role ? turn->reply->str : NULL, error);
}

void turn_run(Job *job)
{
    const char *stored = text_at(job->row, "message");
    g_autofree char *address = g_strconcat(job->link->settings->heading.name, ":", job->chat, NULL);
    g_autoptr(GString) reply = g_string_new(NULL);
    g_autoptr(json_t) message = NULL;
    Error error = {0};

    if (json_parse(stored, strlen(stored), NULL, &message, NULL) < 0)
        log_warning("chat %s: a message in the inbox is damaged, and gets no answer", address);

    Turn turn = {
        .letter = {job->gateway,
                   job->link,
                   job->seq,
                   {job->link->settings, job->chat, json_get_string(message, "thread")},
                   text_at(message, "sender"),
                   text_at(message, "name"),
                   text_at(message, "text"),
                   json_get(message, "files"),
                   json_is_true(json_get(message, "is_forwarded")),
                   number_at(job->row, "role")},
        .cancel = job->cancel,
        .address = address,
        .reply = reply,
    };
    int r = turn.letter.role == ROLE_STRANGER ? 0 : answer_letter(&turn, &error);

    if (turn.agent && (agent_get_marks(turn.agent) & MARK_LOCAL_ONLY) && !job->link->settings->allow_local_only)
        g_string_assign(reply, "This conversation holds local-only text, which may not leave the machine. Send /new.");
    else if (r < 0 && cancel_check(job->cancel, NULL) == 0)
        explain_failure(&turn, &error);
    else if (reply->len > OUTBOX_MAX_BYTES)
        g_string_assign(reply, "The answer has more than 1 MB, which is too much for a chat. It is in the session.");
    agent_free(turn.agent);
    json_decref(turn.chat);

    /* A turn that the service's end cut off stays as it is, and is reported at the next start. */
    if (r == 0 || cancel_check(job->gateway->cancel, NULL) == 0)
        gateway_insist(job->gateway, finish, &turn);
}
