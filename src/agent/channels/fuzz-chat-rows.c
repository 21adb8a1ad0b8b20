/* Columns of the channels' store: a message in the inbox; then a text's pieces in the outbox, and its counts of sent
 * pieces and of failures. Whatever they hold, no message stays in the way, and no text counts as sent that was not. */
#include "agent-fuzz.h"
#include "agent/channels/gateway.h"
#include "agent/channels/store.h"
#include "agent/core/config.h"

static size_t n_pieces;
static bool is_away;

static int send_piece(Link *link, const Piece *piece, const Cancel *cancel, Error *error)
{
    n_pieces += !is_away;
    return is_away ? error_set(error, -EHOSTDOWN, "it is away") : 0;
}

static void check_inbox(Job job, const char *message)
{
    g_autoptr(json_t) row = NULL, left = NULL;

    g_assert_cmpint(store_query(NULL, NULL,
                                "INSERT INTO inbox VALUES (1, 'tea', 'a', 'bob', 'running', ?1, 0),"
                                " (2, 'tea', 'b', 'bob', 'waiting', ?1, 0)",
                                "[s]", message),
                    ==, 0);
    g_assert_cmpint(intake_report_cut_off(NULL) ?: intake_begin(2, &row, NULL), ==, 0);
    job.row = row;
    job.seq = 2;
    turn_run(&job);
    g_assert_cmpint(store_get(&left, NULL, "SELECT seq FROM inbox WHERE state != 'done'", "[]"), ==, 0);
    g_assert_null(left);
}

static void check_outbox(Job job, Parts *parts)
{
    const char *pieces = parts_take_text(parts), *n_sent = parts_take_text(parts);
    g_autoptr(json_t) row = NULL, after = NULL;

    g_assert_cmpint(store_get(&row, NULL,
                              "INSERT INTO outbox (channel, chat, nonce, text, pieces, n_sent, n_failures, time)"
                              " VALUES ('tea', 'bob', 'n', 'Tea', ?, ?, ?, 0) RETURNING *",
                              "[s s s]", pieces, n_sent, parts_take_text(parts)),
                    ==, 0);
    job.row = row;
    job.seq = number_at(row, "seq");
    n_pieces = 0;
    dispatch_run(&job);
    g_assert_cmpint(store_get(&after, NULL, "SELECT state FROM outbox WHERE seq = ?", "[I]", (json_int_t)job.seq), ==,
                    0);
    g_assert_cmpstr(text_at(after, "state"), ==, is_away ? "waiting" : "sent");
    g_assert_true(is_away || n_pieces > 0);
}

FUZZ_TARGET(input)
{
    static const char *const start[] = {"DELETE FROM inbox", "DELETE FROM outbox", "DELETE FROM chats",
                                        "INSERT OR IGNORE INTO people VALUES ('tea', 'bob', NULL, 0)"};
    g_auto(Parts) parts = parts_split(input);
    g_autoptr(Cancel) cancel = cancel_new(NULL, 0);
    Gateway gateway = {cancel};
    Link *link = link_new(config_find(&channel_section, "tea"), intake_accept, &gateway);
    const Job job = {&gateway, link, .chat = "bob", .cancel = cancel};
    const char *message = parts_take_text(&parts);
    Platform platform = *link->platform;

    platform.send = send_piece;
    link->platform = &platform;
    is_away = fuzz_choose(input, 4) == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(start); i++)
        g_assert_cmpint(store_query(NULL, NULL, start[i], "[]"), ==, 0);
    check_outbox(job, &parts);
    outside_play(&parts);
    check_inbox(job, message);
    link_free(link);
}
