/* What happens to a message before its platform gets the acknowledgement. */
#include <string.h>

#include "agent/channels/gateway.h"
#include "agent/channels/store.h"
#include "agent/core/verbatim.h"

#define MAX_NAME_CHARACTERS 40
#define EXCERPT_CHARACTERS 80
/* Of strangers' messages, so that one which comes again after the pairing still does not run. */
#define MAX_REFUSED 1000

typedef struct Arrival {
    const Incoming *message;
    Letter letter;
    bool is_urgent; /* it is answered at once, even while a turn runs */
} Arrival;

typedef struct Closing {
    const Letter *letter;
    const char *reply;
} Closing;

char *command_split(const char *text, const char **ret_argument)
{
    size_t length = text[0] == '/' ? 1 + strspn(text + 1, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-:") : 0;

    /* "/etc/hosts" is none. */
    if (length < 2 || length > 80 || (text[length] && !g_ascii_isspace(text[length])))
        return NULL;
    *ret_argument = text + length + strspn(text + length, " \t\r\n");
    return g_ascii_strdown(text, length);
}

static int close_letter(void *data, Error *error)
{
    const Closing *closing = data;
    const Letter *letter = closing->letter;

    return (closing->reply ? outbox_add(&letter->place, closing->reply, NULL, NULL, error) : 0)
               ?: store_query(NULL, error, "UPDATE inbox SET state = 'done', message = NULL WHERE seq = ?", "[I]",
                              (json_int_t)letter->seq);
}

int letter_close(const Letter *letter, const char *reply, Error *error)
{
    return store_change(close_letter, &(Closing){letter, reply}, error);
}

/* One short line that can neither pose as another speaker nor act on a terminal. */
static char *clean_name(const char *name)
{
    GString *clean = g_string_new(NULL);

    for (size_t n = 0; name && *name && n < MAX_NAME_CHARACTERS; name = g_utf8_next_char(name), n++) {
        gunichar c = g_utf8_get_char(name);

        g_string_append_unichar(clean, g_unichar_isgraph(c) && c != ':' ? c : ' ');
    }
    return g_strstrip(g_string_free(clean, false));
}

static int refuse_stranger(const Letter *letter, Error *error)
{
    return store_query(NULL, error,
                       "DELETE FROM inbox WHERE seq IN (SELECT seq FROM inbox WHERE state = 'refused' AND channel = ?"
                       " ORDER BY seq DESC LIMIT -1 OFFSET ?)",
                       "[s i]", letter->place.channel->heading.name, MAX_REFUSED)
               ?: letter_is_in_group(letter) ? 0
                                             : people_offer_pairing(&letter->place, letter->name, error);
}

static int limit_backlog(const Letter *letter, Error *error)
{
    g_autoptr(json_t) row = NULL;
    int64_t max_waiting = gateway_settings()->max_waiting;

    int r = store_get(
        &row, error,
        "SELECT count(*) AS n, min(seq) AS first FROM inbox WHERE state = 'waiting' AND channel = ? AND chat = ?",
        "[s s]", letter->place.channel->heading.name, letter->place.chat);
    if (r < 0 || number_at(row, "n") <= max_waiting)
        return r;

    /* Once for each backlog, however many more come. */
    g_autofree char *key = g_strdup_printf("backlog:%" G_GINT64_FORMAT, number_at(row, "first"));
    return outbox_add(&letter->place, "Too many messages are waiting here. I ignore new ones until I have caught up.",
                      key, NULL, error)
               ?: letter_close(letter, NULL, error);
}

/* Returns 1 if the message is new, and is from somebody who is paired. */
static int store_arrival(void *data, Error *error)
{
    Arrival *arrival = data;
    Letter *letter = &arrival->letter;
    g_autoptr(json_t) row = NULL;

    int r = people_get_role(letter->place.channel, letter->sender, error);
    if (r < 0)
        return r;
    letter->role = r;

    bool is_known = letter->role != ROLE_STRANGER;
    json_t *stored = is_known ? json_pack("{ss ss ss* ss sO* sb}", "sender", letter->sender, "name", letter->name,
                                          "thread", letter->place.thread, "text", letter->text, "files",
                                          arrival->message->files, "is_forwarded", letter->is_forwarded)
                              : NULL;
    r = store_get(&row, error,
                  "INSERT OR IGNORE INTO inbox (channel, id, chat, state, message, time) VALUES (?, ?, ?, ?, ?, ?)"
                  " RETURNING seq",
                  "[s s s s o? I]", letter->place.channel->heading.name, arrival->message->id, letter->place.chat,
                  !is_known            ? "refused"
                  : arrival->is_urgent ? "running"
                                       : "waiting",
                  stored, now_msec());
    if (r < 0 || !row)
        return r;
    letter->seq = number_at(row, "seq");
    if (!is_known)
        return refuse_stranger(letter, error);
    return arrival->is_urgent ? 1 : limit_backlog(letter, error) ?: 1;
}

static int stop_chat(const Letter *letter, Error *error)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&letter->gateway->lock);
    const GPtrArray *jobs = letter->gateway->jobs;
    g_autoptr(json_t) dropped = NULL, running = NULL;
    const char *channel = letter->place.channel->heading.name;

    int r = store_query(&dropped, error,
                        "UPDATE inbox SET state = 'done', message = NULL"
                        " WHERE state = 'waiting' AND channel = ? AND chat = ? AND seq < ? RETURNING seq",
                        "[s s I]", channel, letter->place.chat, (json_int_t)letter->seq)
                ?: store_get(&running, error,
                             "SELECT seq FROM inbox WHERE state = 'running' AND channel = ? AND chat = ? AND seq < ?",
                             "[s s I]", channel, letter->place.chat, (json_int_t)letter->seq);
    if (r < 0)
        return r;
    for (size_t i = 0; i < jobs->len; i++) {
        Job *job = jobs->pdata[i];

        if (job->run == turn_run && job->link == letter->link && strcmp(job->chat, letter->place.chat) == 0)
            cancel_fire(job->cancel);
    }

    size_t n = json_array_size(dropped);
    g_autofree char *reply = n > 0
                                 ? g_strdup_printf("Stopped, and dropped %zu waiting message%s.", n, n == 1 ? "" : "s")
                                 : g_strdup(running ? "Stopped." : "Nothing is running.");
    return letter_close(letter, reply, error);
}

int intake_accept(Link *link, const Incoming *message, void *data, Error *error)
{
    if (message->group && !message->is_addressed)
        return 0;
    if (!id_is_valid(message->id) || !id_is_valid(message->sender) || g_str_has_prefix(message->sender, GROUP_PREFIX) ||
        (message->group && !id_is_valid(message->group)) || (message->thread && !id_is_valid(message->thread)))
        return error_set(error, -EINVAL,
                         "the ids of a message, its sender, group and thread have 1 to 256 bytes and no space, "
                         "and a sender's does not start with '" GROUP_PREFIX "'");

    g_autofree char *chat =
        message->group ? g_strconcat(GROUP_PREFIX, message->group, NULL) : g_strdup(message->sender);
    g_autofree char *text = g_strstrip(g_strdup(message->text ?: "")), *name = clean_name(message->name);
    const char *argument = "";
    g_autofree char *command = message->is_forwarded ? NULL : command_split(text, &argument);
    Arrival arrival = {
        message,
        {data,
         link,
         0,
         {link->settings, chat, message->thread},
         message->sender,
         name,
         text,
         message->files,
         message->is_forwarded},
        command && g_strv_contains((const char *[]){"/stop", "/approve", "/deny", NULL}, command),
    };

    int r = store_change(store_arrival, &arrival, error);
    if (r <= 0 || !command || !arrival.is_urgent)
        return MIN(r, 0);
    if (strcmp(command, "/stop") == 0)
        return stop_chat(&arrival.letter, error);

    g_autofree char *reply = approval_answer(&arrival.letter, strcmp(command, "/approve") == 0, argument);
    return letter_close(&arrival.letter, reply, error);
}

int intake_begin(int64_t seq, json_t **ret, Error *error)
{
    return store_get(
        ret, error,
        "UPDATE inbox SET state = 'running' WHERE seq = ? AND state = 'waiting'"
        " RETURNING seq, chat, message, " OF_MESSAGE(
            "sender") " AS sender,"
                      " coalesce((SELECT iif(is_owner, ?, ?) FROM people"
                      " WHERE people.channel = inbox.channel AND people.id = " OF_MESSAGE("sender") "), ?) AS role",
        "[I i i i]", (json_int_t)seq, ROLE_OWNER, ROLE_GUEST, ROLE_STRANGER);
}

int intake_report_cut_off(Error *error)
{
    g_autoptr(json_t) rows = NULL;

    int r = store_query(&rows, error,
                        "SELECT seq, channel, chat, " OF_MESSAGE("thread") " AS thread, substr(" OF_MESSAGE(
                            "text") ", 1, ?) AS text"
                                    " FROM inbox WHERE state = 'running' ORDER BY seq",
                        "[i]", EXCERPT_CHARACTERS);
    for (size_t i = 0; r == 0 && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const Letter letter = {
            .seq = number_at(row, "seq"),
            .place = {config_find(&channel_section, text_at(row, "channel")), text_at(row, "chat"),
                      json_get_string(row, "thread")},
        };
        g_autofree char *excerpt = markdown_verbatim(text_at(row, "text"));
        g_autofree char *reply =
            g_strconcat("I was stopped while I worked on this message, and may have done a part of it. "
                        "Send it again if you still want it.\n\n",
                        excerpt, NULL);

        r = letter_close(&letter, letter.place.channel ? reply : NULL, error);
    }
    return r;
}
