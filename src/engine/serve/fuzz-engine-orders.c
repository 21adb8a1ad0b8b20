/* Each line is an order from the daemon. Between them, the other two threads' steps come at random. Each request is
 * reported as prepared at most once, runs only after that, and ends exactly once. */
#include "base/frame.h"
#include "engine/serve/board.h"
#include "fuzz.h"

#define MAX_REQUESTS 32

typedef enum Phase {
    PHASE_QUEUED,
    PHASE_PREPARING,
    PHASE_PREPARED,
    PHASE_RUNNING,
    PHASE_ENDED,
} Phase;

typedef struct Account {
    int64_t id;
    Phase phase;
} Account;

/* What the daemon can know of its requests, and what the preparing thread has in hand. */
static struct {
    Account all[MAX_REQUESTS];
    size_t count;
    Job *preparing;
} requests;

static Board *board;

static Account *find_account(int64_t id)
{
    for (size_t i = 0; i < requests.count; i++)
        if (requests.all[i].id == id)
            return &requests.all[i];
    return NULL;
}

static bool any_is(Phase phase)
{
    for (size_t i = 0; i < requests.count; i++)
        if (requests.all[i].phase == phase)
            return true;
    return false;
}

static void move(int64_t id, Phase from, Phase to)
{
    Account *account = find_account(id);

    g_assert_nonnull(account);
    g_assert_cmpint(account->phase, ==, from);
    account->phase = to;
}

FUZZ_WRAP(frame_send);

int __wrap_frame_send(int fd, const char *data, size_t size, const int *fds, size_t n_fds)
{
    for (const char *text = data; text < data + size; text += strlen(text) + 1) {
        g_autoptr(json_t) message = json_loads(text, 0, NULL);
        int64_t id = json_integer_value(json_get(message, "id"));
        Account *account = find_account(id);

        g_assert_true(account && account->phase != PHASE_ENDED);
        if (json_get(message, "prepared"))
            move(id, PHASE_PREPARING, PHASE_PREPARED);
        else
            account->phase = PHASE_ENDED;
    }
    return 0;
}

static void obey(const EngineOrder *order)
{
    /* The daemon uses no id twice. */
    if (order->op == OP_PREPARE && (find_account(order->id) || requests.count == MAX_REQUESTS))
        return;
    if (order->op == OP_PREPARE)
        requests.all[requests.count++] = (Account){order->id};

    Job *job = board_obey(board, order);
    if (job) {
        move(job->id, PHASE_PREPARED, PHASE_RUNNING);
        board_start(board, job);
    }
    g_assert_cmpint(board_get_threads(board), >=, 0);
    jobs_flush();
}

static void prepare_a_little(void)
{
    if (requests.preparing) {
        board_report_prepared(board, g_steal_pointer(&requests.preparing), &(Prepared){0});
    } else if (any_is(PHASE_QUEUED)) {
        requests.preparing = board_take_unprepared(board);
        move(requests.preparing->id, PHASE_QUEUED, PHASE_PREPARING);
    }
    jobs_flush();
}

static void finish_started(void)
{
    for (Job *job; (job = board_take_started(board));)
        job_finish(job, &(Event){.type = EVENT_DONE});
    jobs_flush();
}

FUZZ_TARGET(input)
{
    board = board ?: board_new();
    requests.count = 0;
    while (input->size > 0) {
        g_autoptr(json_t) message = fuzz_take_json_line(input);
        EngineOrder order;
        Error error;

        if (fuzz_succeeded(engine_order_read(message, &order, &error), &error))
            obey(&order);
        for (size_t n = fuzz_choose(input, 4); n > 0; n--)
            prepare_a_little();
        if (fuzz_choose(input, 4) == 0)
            finish_started();
    }

    for (size_t i = 0; i < requests.count; i++)
        obey(&(EngineOrder){OP_CANCEL, requests.all[i].id});
    prepare_a_little();
    finish_started();
    for (size_t i = 0; i < requests.count; i++)
        g_assert_cmpint(requests.all[i].phase, ==, PHASE_ENDED);
}
