/* Sends one text of the outbox, piece by piece. */
#include <string.h>

#include "agent/channels/gateway.h"
#include "agent/channels/split.h"
#include "agent/channels/store.h"
#include "agent/core/verbatim.h"
#include "base/log.h"

typedef struct Progress {
    const Job *job;
    json_t *pieces;
    size_t n_sent;
    int64_t n_failures; /* since the last piece went */
    bool is_withdrawn;  /* its row no longer waits */
    Error failure;
} Progress;

typedef struct Loss {
    const Link *link;
    const json_t *row;
    const char *problem;
} Loss;

static int record_loss(void *data, Error *error)
{
    const Loss *loss = data;
    const char *chat = text_at(loss->row, "chat");
    g_autofree char *owner_chat = NULL;
    Place owner = {0};
    int64_t seq = 0;

    int r = store_query(NULL, error, "UPDATE outbox SET state = 'failed', problem = ?, pieces = NULL WHERE seq = ?",
                        "[o I]", json_string_lossy(loss->problem, -1), (json_int_t)number_at(loss->row, "seq"))
                ?: people_find_owner(loss->link->settings, &owner.channel, &owner_chat, error);
    /* Else one lost report would bring the next, for ever. */
    if (r < 0 || !owner_chat || number_at(loss->row, "is_report"))
        return r;

    g_autofree char *what = g_strdup_printf("%s:%s: %s", loss->link->settings->heading.name, chat, loss->problem);
    g_autofree char *shown = markdown_verbatim(what);
    g_autofree char *text =
        g_strconcat("I gave up sending a message; `llm-agent channel list --json` has its text.\n\n", shown, NULL);
    /* One for each chat and hour. */
    g_autofree char *key =
        g_strdup_printf("loss:%s:%s:%lld", loss->link->settings->heading.name, chat, now_msec() / 3600000);

    owner.chat = owner_chat;
    return outbox_add(&owner, text, key, &seq, error)
               ?: store_query(NULL, error, "UPDATE outbox SET is_report = 1 WHERE seq = ?", "[I]", (json_int_t)seq);
}

int dispatch_give_up(const Link *link, const json_t *row, const char *problem, Error *error)
{
    log_warning("channel %s: gave up a message to '%s': %s", link->settings->heading.name, text_at(row, "chat"),
                problem);
    return store_change(record_loss, &(Loss){link, row, problem}, error);
}

static int record_pieces(void *data, Error *error)
{
    const Progress *progress = data;

    return store_query(NULL, error, "UPDATE outbox SET pieces = ?, n_sent = 0 WHERE seq = ?", "[O I]", progress->pieces,
                       (json_int_t)progress->job->seq);
}

/* Anything else would count as sent, though a part of the text never went. */
static bool can_go_on(const Progress *progress)
{
    for (size_t i = 0; i < json_array_size(progress->pieces); i++)
        if (!json_get_string(json_array_get(progress->pieces, i), "plain"))
            return false;
    return progress->n_sent < json_array_size(progress->pieces);
}

static void load_pieces(Progress *progress)
{
    const Job *job = progress->job;
    const char *stored = json_get_string(job->row, "pieces");

    if (stored && json_parse(stored, strlen(stored), NULL, &progress->pieces, NULL) == 0 && can_go_on(progress))
        return;
    json_decref(progress->pieces);
    progress->n_sent = 0;
    progress->pieces = split_reply(job->link->platform->markup, text_at(job->row, "text"));
    if (json_array_size(progress->pieces) > 1)
        gateway_insist(job->gateway, record_pieces, progress);
}

static int record_progress(void *data, Error *error)
{
    Progress *progress = data;
    const Error *failure = &progress->failure;
    json_int_t seq = progress->job->seq;
    g_autoptr(json_t) row = NULL;

    if (failure->code == -EINVAL)
        return dispatch_give_up(progress->job->link, progress->job->row, failure->message, error);
    if (failure->code < 0)
        return store_query(
            NULL, error, "UPDATE outbox SET n_failures = ?, due = ?, problem = ? WHERE seq = ? AND state = 'waiting'",
            "[I I o I]", (json_int_t)progress->n_failures + 1,
            now_msec() + retry_delay_msec(progress->n_failures, failure), json_string_lossy(failure->message, -1), seq);
    if (progress->n_sent >= json_array_size(progress->pieces))
        return store_query(NULL, error,
                           "UPDATE outbox SET state = 'sent', text = NULL, pieces = NULL, problem = NULL WHERE seq = ?",
                           "[I]", seq);

    int r = store_get(&row, error,
                      "UPDATE outbox SET n_sent = ?, n_failures = 0 WHERE seq = ? AND state = 'waiting' RETURNING seq",
                      "[I I]", (json_int_t)progress->n_sent, seq);
    progress->is_withdrawn = r == 0 && !row;
    return r;
}

static int send_next(Progress *progress)
{
    const Job *job = progress->job;
    const json_t *stored = json_array_get(progress->pieces, progress->n_sent);
    bool is_group = g_str_has_prefix(job->chat, GROUP_PREFIX);
    g_autofree char *key = g_strdup_printf("%s-%zu", text_at(job->row, "nonce"), progress->n_sent);
    g_autofree char *plain_key = g_strconcat(key, "p", NULL);
    Piece piece = {job->chat + (is_group ? strlen(GROUP_PREFIX) : 0),
                   is_group,
                   json_get_string(job->row, "thread"),
                   text_at(stored, "markup"),
                   text_at(stored, "plain"),
                   key};

    int r = link_send(job->link, &piece, job->cancel, &progress->failure);
    /* Platforms do not say reliably that it was the markup. */
    if (r != -EINVAL || !job->link->platform->markup)
        return r;
    piece.markup = NULL;
    piece.key = plain_key;
    return link_send(job->link, &piece, job->cancel, &progress->failure);
}

void dispatch_run(Job *job)
{
    Progress progress = {job, .n_sent = number_at(job->row, "n_sent"), .n_failures = number_at(job->row, "n_failures")};

    load_pieces(&progress);
    do {
        if (cancel_check(job->gateway->cancel, NULL) < 0)
            break;
        if (progress.n_sent < json_array_size(progress.pieces) && send_next(&progress) == 0) {
            progress.failure = (Error){0};
            progress.n_failures = 0;
            progress.n_sent++;
        }
        gateway_insist(job->gateway, record_progress, &progress);
    } while (!progress.failure.code && !progress.is_withdrawn && progress.n_sent < json_array_size(progress.pieces));
    json_decref(progress.pieces);
}
