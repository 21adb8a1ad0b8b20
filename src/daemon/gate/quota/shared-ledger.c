#include "daemon/gate/quota/shared-ledger.h"

#include <inttypes.h>

#include "base/wall-clock.h"
#include "daemon/gate/quota/local-ledger.h"
#include "daemon/gate/quota/lots.h"

#define COUNTERS "quota"

typedef struct SharedLedger {
    Ledger ledger;
    Cluster *cluster;
    Ledger *local;
} SharedLedger;

typedef struct Taking {
    SharedLedger *shared;
    GPtrArray *postings;
    int64_t now;
    LedgerFunc done;
    void *data;
} Taking;

/* A day's lot is each node's own, so that it can be restored. A minute's are not worth that, and sixty for each node
 * would be slow to read. */
static void add_posting(ClusterCall *call, const Posting *posting, bool checked)
{
    cluster_call_add_key(call, COUNTERS, posting->counter);
    if (posting->period == PERIOD_DAY || posting->period == PERIOD_MONTH)
        cluster_call_add(call, "%" PRId64 ":%s", posting->end, cluster_get_node(call->cluster));
    else
        cluster_call_add(call, "%s", "");
    cluster_call_add(call, "%" PRId64, posting->spend);
    cluster_call_add(call, "%" PRId64, posting->hold - posting->held);
    if (checked)
        cluster_call_add(call, "%" PRId64, posting->ceiling);
    else
        cluster_call_add(call, "%s", "");
    cluster_call_add(call, "%d", !posting->ignores_holds);
}

static void read_standing(const redisReply *numbers, int64_t now, Standing *standing)
{
    g_clear_pointer(&standing->lots, g_array_unref);
    *standing =
        (Standing){.held = lot_bound(reply_integer_at(numbers, 0)), .lots = g_array_new(FALSE, FALSE, sizeof(Lot))};
    for (size_t i = 1; reply_at(numbers, i + 1); i += 2)
        standing_add_lot(standing,
                         (Lot){now + lot_bound(reply_integer_at(numbers, i)), reply_integer_at(numbers, i + 1)});
}

static int take_alone(SharedLedger *shared, GPtrArray *postings, int64_t now, Error *error)
{
    if (!cluster_may_act_alone(shared->cluster))
        return cluster_fail_away("check quotas", error);
    return shared->local->ops->take(shared->local, postings, now, NULL, NULL, error);
}

static void on_posted(const redisReply *reply, void *data)
{
    g_autofree Taking *taking = data;
    Ledger *local = taking->shared->local;
    Error error = {0};
    int r = 0;

    if (!reply) {
        r = take_alone(taking->shared, taking->postings, taking->now, &error);
    } else if (!reply_at(reply, 0)) {
        local->ops->settle(local, taking->postings, taking->now);
    } else {
        for (size_t i = 0; i < taking->postings->len; i++)
            read_standing(reply_at(reply, i), now_sec(), &((Posting *)taking->postings->pdata[i])->standing);
        r = -EDQUOT;
    }
    taking->done(r, &error, taking->data);
}

static int take(Ledger *ledger, GPtrArray *postings, int64_t now, LedgerFunc done, void *data, Error *error)
{
    SharedLedger *shared = (SharedLedger *)ledger;

    if (!cluster_is_joined(shared->cluster))
        return take_alone(shared, postings, now, error);

    ClusterCall call = cluster_call_new(shared->cluster, "post");
    for (size_t i = 0; i < postings->len; i++)
        add_posting(&call, postings->pdata[i], true);
    cluster_call_send(&call, on_posted, g_memdup2(&(Taking){shared, postings, now, done, data}, sizeof(Taking)));
    return LEDGER_PENDING;
}

static void settle(Ledger *ledger, GPtrArray *postings, int64_t now)
{
    SharedLedger *shared = (SharedLedger *)ledger;
    ClusterCall call = {0};

    for (size_t i = 0; cluster_is_joined(shared->cluster) && i < postings->len; i++) {
        if (posting_is_idle(postings->pdata[i]))
            continue;
        if (!call.cluster)
            call = cluster_call_new(shared->cluster, "post");
        add_posting(&call, postings->pdata[i], false);
    }
    if (call.cluster)
        cluster_call_send(&call, NULL, NULL);
    shared->local->ops->settle(shared->local, postings, now);
}

static void restore_counter(const char *name, const Standing *standing, void *data)
{
    Cluster *cluster = data;
    Lot lot = {0};

    /* A day or a month has one lot, or after a change of the time zone two, of which the older is left to lapse. */
    for (size_t i = 0; i < standing->lots->len; i++) {
        const Lot *next = &g_array_index(standing->lots, Lot, i);

        lot = (Lot){next->end, next->amount + (next->end == lot.end ? lot.amount : 0)};
    }
    if (lot.end <= now_sec() + 60)
        lot = (Lot){0};
    if (lot.amount == 0 && standing->held == 0)
        return;

    ClusterCall call = cluster_call_new(cluster, "restore");
    cluster_call_add_key(&call, COUNTERS, name);
    cluster_call_add(&call, "%" PRId64, standing->held);
    cluster_call_add(&call, "%" PRId64 ":%s", lot.end, cluster_get_node(cluster));
    cluster_call_add(&call, "%" PRId64, lot.amount);
    cluster_call_send(&call, NULL, NULL);
}

static void on_cluster_changed(void *data)
{
    SharedLedger *shared = data;

    if (cluster_is_joined(shared->cluster))
        local_ledger_for_each(shared->local, restore_counter, shared->cluster);
}

static void shared_free(Ledger *ledger)
{
    Ledger *local = ((SharedLedger *)ledger)->local;

    local->ops->free(local);
    g_free(ledger);
}

Ledger *shared_ledger_new(Cluster *cluster, Ledger *local)
{
    static const LedgerOps ops = {take, settle, shared_free};
    SharedLedger *shared = g_memdup2(&(SharedLedger){{&ops}, cluster, local}, sizeof(SharedLedger));

    cluster_watch(cluster, on_cluster_changed, shared);
    return &shared->ledger;
}
