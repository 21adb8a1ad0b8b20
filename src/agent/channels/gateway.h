/* gateway.h: what the parts of the running service share.
 *
 * Each link's thread puts messages into the inbox (intake.c). The scheduler (channels.c) gives the oldest message of
 * each chat to a thread (turn.c), and likewise its oldest text in the outbox (dispatch.c). The store is the only queue.
 */
#pragma once

#include "agent/channels/link.h"
#include "agent/channels/people.h"
#include "agent/loop/agent.h"

typedef struct Gateway {
    const Cancel *cancel;
    const Cancel *links_cancel; /* fires later, so that a piece on its way can arrive */
    GPtrArray *links;
    GMutex lock;          /* of all below; it is taken before the store's */
    GPtrArray *jobs;      /* of Job */
    GPtrArray *questions; /* approval.c's */
} Gateway;

/* A row of the inbox or the outbox, on its thread. */
typedef struct Job {
    Gateway *gateway;
    Link *link;
    void (*run)(struct Job *job);
    json_t *row;
    int64_t seq;
    const char *chat;
    Cancel *cancel;
    GThread *thread;
    _Atomic bool is_over;
} Job;

/* A message from somebody who is paired. */
typedef struct Letter {
    Gateway *gateway;
    Link *link;
    int64_t seq;
    Place place;
    const char *sender, *name, *text;
    const json_t *files;
    bool is_forwarded;
    Role role;
} Letter;

static inline bool letter_is_in_group(const Letter *letter)
{
    return g_str_has_prefix(letter->place.chat, GROUP_PREFIX);
}

static inline bool letter_is_in_owners_chat(const Letter *letter)
{
    return letter->role == ROLE_OWNER && !letter_is_in_group(letter);
}

/* intake.c */

/* An AcceptFunc, whose data is the Gateway. */
int intake_accept(Link *link, const Incoming *message, void *data, Error *error);
/* The name of the command that `text` is, in small letters and with its slash; or NULL. */
char *command_split(const char *text, const char **ret_argument);
/* Marks a waiting message as running. `*ret` is its row for turn_run(), or NULL if it no longer waits. */
int intake_begin(int64_t seq, json_t **ret, Error *error);
/* Queues the reply, which may be NULL, and marks the message as done: both or neither. */
int letter_close(const Letter *letter, const char *reply, Error *error);
/* Tells each chat of the message that was running when the service last ended. */
int intake_report_cut_off(Error *error);

/* turn.c */

void turn_run(Job *job);

/* received.c */

/* Saves the letter's files in the workspace, and describes them for the model. */
int received_save(const Letter *letter, const char *workspace, const Cancel *cancel, GString *attached, Error *error);

/* approval.c */

/* Frontend.approve, whose data is the Letter. */
Decision approval_ask(const json_t *request, const Cancel *cancel, void *data);
/* Acts on "/approve ID" or "/deny ID REASON", and returns the reply. */
char *approval_answer(const Letter *letter, bool granted, const char *argument);

/* dispatch.c */

void dispatch_run(Job *job);
int dispatch_give_up(const Link *link, const json_t *row, const char *problem, Error *error);

/* channels.c */

/* Repeats a change of the store until it works or the service stops, so that a full disk repeats no other work. */
void gateway_insist(Gateway *gateway, int (*change)(void *data, Error *error), void *data);
