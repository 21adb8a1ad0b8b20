/* The scheduler: it starts what the store says is due, and sleeps until that changes. */
#include "agent/channels/channels.h"

#include <string.h>
#include <unistd.h>

#include "agent/channels/gateway.h"
#include "agent/channels/store.h"
#include "base/files.h"
#include "base/log.h"

#define MAX_SENDS_PER_CHANNEL 16
#define LONGEST_SLEEP_MSEC 30000
#define UNWATCHED_SLEEP_MSEC 250
#define STORE_RETRY_MSEC 5000
/* For a piece that is on its way when the service stops, so that it is not sent twice. */
#define GRACE_USEC (3 * G_USEC_PER_SEC)
/* Of the ids of messages, the keys of deliveries, and what was given up. */
#define KEEP_MSEC (90LL * 86400 * 1000)
#define PRUNE_MSEC (3600 * 1000)

typedef struct Scheduler {
    Gateway gateway;
    int64_t started_msec, pruned_msec, due_msec;
} Scheduler;

void gateway_insist(Gateway *gateway, int (*change)(void *data, Error *error), void *data)
{
    Error error = {0};

    for (unsigned n_tries = 0; store_change(change, data, &error) < 0; n_tries++) {
        if (n_tries == 0)
            log_warning("%s; trying again", error.message);
        if (cancel_poll(gateway->cancel, NULL, 0, STORE_RETRY_MSEC, NULL) < 0)
            return;
    }
}

static void *run_job(void *data)
{
    Job *job = data;

    job->run(job);
    job->is_over = true;
    store_announce();
    return NULL;
}

static void job_free(void *data)
{
    Job *job = data;

    g_thread_join(job->thread);
    cancel_free(job->cancel);
    json_decref(job->row);
    g_free(job);
}

static void start_job(Gateway *gateway, Link *link, void (*run)(Job *job), json_t *row, const Cancel *parent)
{
    Job *job = g_new(Job, 1);

    *job =
        (Job){gateway, link, run, json_incref(row), number_at(row, "seq"), text_at(row, "chat"), cancel_new(parent, 0)};
    job->thread = g_thread_new("chat", run_job, job);
    g_ptr_array_add(gateway->jobs, job);
}

/* NULL matches any link, or any chat. */
static int64_t count_jobs(const Gateway *gateway, void (*run)(Job *job), const Link *link, const char *chat)
{
    int64_t n = 0;

    for (size_t i = 0; i < gateway->jobs->len; i++) {
        const Job *job = gateway->jobs->pdata[i];

        n += job->run == run && (!link || job->link == link) && (!chat || strcmp(job->chat, chat) == 0);
    }
    return n;
}

static Link *find_link(const Gateway *gateway, const char *name)
{
    for (size_t i = 0; i < gateway->links->len; i++)
        if (strcmp(((Link *)gateway->links->pdata[i])->settings->heading.name, name) == 0)
            return gateway->links->pdata[i];
    return NULL;
}

/* Ends the turns of those who have been unpaired, or are no longer the owner. */
static int check_roles(Gateway *gateway, Error *error)
{
    for (size_t i = 0; i < gateway->jobs->len; i++) {
        Job *job = gateway->jobs->pdata[i];
        int role = job->run == turn_run ? people_get_role(job->link->settings, text_at(job->row, "sender"), error) : 0;

        if (role < 0)
            return role;
        if (role < number_at(job->row, "role"))
            cancel_fire(job->cancel);
    }
    return 0;
}

static int start_turn(Gateway *gateway, Link *link, int64_t seq, Error *error)
{
    g_autoptr(json_t) row = NULL;

    int r = intake_begin(seq, &row, error);
    if (row)
        start_job(gateway, link, turn_run, row, gateway->cancel);
    return r;
}

static int start_turns(Gateway *gateway, Error *error)
{
    g_autoptr(json_t) heads = NULL;

    int r = store_query(&heads, error,
                        "SELECT min(seq) AS seq, channel, chat, (SELECT is_owner FROM people"
                        " WHERE people.channel = inbox.channel AND people.id = inbox.chat) AS is_owners"
                        " FROM inbox WHERE state = 'waiting' GROUP BY channel, chat ORDER BY 1",
                        "[]");
    for (size_t i = 0; r == 0 && i < json_array_size(heads); i++) {
        const json_t *head = json_array_get(heads, i);
        Link *link = find_link(gateway, text_at(head, "channel"));
        /* Guests cannot keep the owner waiting. */
        bool has_room =
            number_at(head, "is_owners") || count_jobs(gateway, turn_run, NULL, NULL) < gateway_settings()->max_turns;

        if (link && has_room && count_jobs(gateway, turn_run, link, text_at(head, "chat")) == 0)
            r = start_turn(gateway, link, number_at(head, "seq"), error);
    }
    return r;
}

static int consider_send(Scheduler *scheduler, Link *link, const json_t *head, Error *error)
{
    Gateway *gateway = &scheduler->gateway;
    const char *chat = text_at(head, "chat");
    /* The time during which the service was off does not count. */
    int64_t end_msec =
        MAX(number_at(head, "time"), scheduler->started_msec) + gateway_settings()->outbox_timeout_sec * 1000;
    int64_t due_msec = number_at(head, "n_failures") > 0 ? number_at(head, "due") : 0, now = now_msec();
    bool can_send = link->connected_usec && chat[0];
    g_autoptr(json_t) row = NULL;

    /* One that has only queued behind others still gets its try. */
    if (now >= end_msec && (!can_send || number_at(head, "n_failures") > 0)) {
        scheduler->due_msec = now;
        return dispatch_give_up(link, head,
                                !chat[0]               ? "no owner is paired"
                                : link->connected_usec ? text_at(head, "problem")
                                                       : "the channel is not connected",
                                error);
    }
    if (!can_send || due_msec > now) {
        scheduler->due_msec = MIN(scheduler->due_msec, can_send ? MIN(due_msec, end_msec) : end_msec);
        return 0;
    }
    if (count_jobs(gateway, dispatch_run, link, NULL) >= MAX_SENDS_PER_CHANNEL)
        return 0;

    int r = store_get(&row, error, "SELECT * FROM outbox WHERE seq = ? AND state = 'waiting'", "[I]",
                      (json_int_t)number_at(head, "seq"));
    if (row)
        start_job(gateway, link, dispatch_run, row, gateway->links_cancel);
    return r;
}

static int start_sends(Scheduler *scheduler, Error *error)
{
    g_autoptr(json_t) heads = NULL;

    int r = store_query(&heads, error,
                        "SELECT min(seq) AS seq, channel, chat, is_report, n_failures, due, problem, time"
                        " FROM outbox WHERE state = 'waiting' GROUP BY channel, chat ORDER BY 1",
                        "[]");
    for (size_t i = 0; r == 0 && i < json_array_size(heads); i++) {
        const json_t *head = json_array_get(heads, i);
        Link *link = find_link(&scheduler->gateway, text_at(head, "channel"));

        if (link && count_jobs(&scheduler->gateway, dispatch_run, link, text_at(head, "chat")) == 0)
            r = consider_send(scheduler, link, head, error);
    }
    return r;
}

static int prune(Scheduler *scheduler, Error *error)
{
    json_int_t now = now_msec();

    if (now < scheduler->pruned_msec + PRUNE_MSEC)
        return 0;
    scheduler->pruned_msec = now;
    return store_query(NULL, error, "DELETE FROM inbox WHERE state IN ('done', 'refused') AND time < ?", "[I]",
                       now - KEEP_MSEC)
               ?: store_query(NULL, error, "DELETE FROM outbox WHERE state != 'waiting' AND time < ?", "[I]",
                              now - KEEP_MSEC);
}

static int start_due_jobs(Scheduler *scheduler, Error *error)
{
    Gateway *gateway = &scheduler->gateway;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&gateway->lock);

    for (size_t i = gateway->jobs->len; i-- > 0;)
        if (((Job *)gateway->jobs->pdata[i])->is_over)
            g_ptr_array_remove_index(gateway->jobs, i);
    /* A turn that began now would only be reported as cut off. */
    if (cancel_check(gateway->cancel, NULL) < 0)
        return 0;
    return check_roles(gateway, error) ?: start_turns(gateway, error) ?: start_sends(scheduler, error) ?: prune(scheduler, error);
}

static void schedule(Scheduler *scheduler, int watch_fd)
{
    char events[4096];

    for (int r = 0; r >= 0;) {
        Error error = {0};

        while (watch_fd >= 0 && read(watch_fd, events, sizeof events) > 0)
            continue;
        scheduler->due_msec = now_msec() + (watch_fd >= 0 ? LONGEST_SLEEP_MSEC : UNWATCHED_SLEEP_MSEC);
        if (start_due_jobs(scheduler, &error) < 0) {
            log_warning("%s", error.message);
            r = cancel_poll(scheduler->gateway.cancel, NULL, 0, STORE_RETRY_MSEC, NULL);
        } else {
            int64_t left_msec = scheduler->due_msec - now_msec();

            r = cancel_poll(scheduler->gateway.cancel, &(struct pollfd){watch_fd, POLLIN}, 1,
                            CLAMP(left_msec, 0, LONGEST_SLEEP_MSEC), NULL);
        }
    }
}

static void *run_link(void *data)
{
    Link *link = data;

    link_run(link, ((Gateway *)link->data)->links_cancel);
    return NULL;
}

static void wait_for_sends(const Gateway *gateway)
{
    g_autoptr(Cancel) grace = cancel_new(NULL, GRACE_USEC);

    for (size_t i = 0; i < gateway->jobs->len; i++) {
        const Job *job = gateway->jobs->pdata[i];

        while (job->run == dispatch_run && !job->is_over && cancel_poll(grace, NULL, 0, 10, NULL) >= 0)
            continue;
    }
}

int channels_serve(const Cancel *cancel, Error *error)
{
    const GPtrArray *channels = config_list(&channel_section);
    auto_close int claim = -1;

    if (channels->len == 0)
        return 0;

    int r = store_claim(&claim, error) ?: store_query(NULL, error, "DELETE FROM links", "[]") ?: intake_report_cut_off(error);
    if (r < 0)
        return r;

    auto_close int watch_fd = store_watch();
    g_autoptr(Cancel) links_cancel = cancel_new(NULL, 0);
    g_autoptr(GPtrArray) links = g_ptr_array_new_with_free_func((GDestroyNotify)link_free);
    g_autoptr(GPtrArray) questions = g_ptr_array_new();
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func(job_free);
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    Scheduler scheduler = {{cancel, links_cancel, links, .jobs = jobs, .questions = questions}, now_msec()};

    for (size_t i = 0; i < channels->len; i++) {
        g_ptr_array_add(links, link_new(channels->pdata[i], intake_accept, &scheduler.gateway));
        g_ptr_array_add(threads, g_thread_new("link", run_link, links->pdata[i]));
    }
    schedule(&scheduler, watch_fd);

    wait_for_sends(&scheduler.gateway);
    cancel_fire(links_cancel);
    for (size_t i = 0; i < threads->len; i++)
        g_thread_join(threads->pdata[i]);
    g_ptr_array_set_size(jobs, 0);
    return 0;
}
