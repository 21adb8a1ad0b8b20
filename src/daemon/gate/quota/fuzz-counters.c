/* A counter as usage.db holds it. It is read the same once written. A request that it refuses is told when to come
 * back, within the quota's period, and then fits. */
#include "daemon/gate/quota/local-ledger.h"
#include "daemon/gate/quota/lots.h"
#include "daemon/gate/quota/meter.h"
#include "fuzz.h"

#define NOW 1000
#define PERIOD_SEC 60
#define LIMIT 100

static struct {
    const char *name;
    GArray *lots;
} stored;

FUZZ_WRAP(book_keep_counter);
FUZZ_WRAP(book_read_counters);

void __wrap_book_keep_counter(Book *book, const char *name, GArray *lots)
{
}

static void check_round_trip(const GArray *lots)
{
    g_autoptr(GString) text = g_string_new(NULL);

    lots_append_text(text, lots);
    g_autoptr(GArray) again = lots_from_text(text->str);
    g_assert_cmpmem(again->data, again->len * sizeof(Lot), lots->data, lots->len * sizeof(Lot));
}

int __wrap_book_read_counters(Book *book, void (*func)(const char *name, GArray *lots, void *data), void *data,
                              Error *error)
{
    func(stored.name, stored.lots, data);
    return 0;
}

static bool try_spending(Ledger *ledger, GPtrArray *meters, int64_t amount, int64_t now)
{
    Posting *posting = meters->pdata[0];

    posting->spend = amount;
    posting->end = now + PERIOD_SEC;
    return ledger->ops->take(ledger, meters, now, NULL, NULL, NULL) == 0;
}

FUZZ_TARGET(input)
{
    g_autofree char *text = fuzz_take_rest(input);
    g_autoptr(GArray) lots = lots_from_text(text);
    g_autoptr(GPtrArray) meters = meters_new();
    Quota quota = {{"q"}, .limits = {[0 ... N_LIMITS - 1] = INT_UNSET}, .id = "q"};
    int64_t amount = 1 + (int64_t)fuzz_choose(input, LIMIT);
    Ledger *ledger = NULL;

    check_round_trip(lots);
    quota.limits[fuzz_choose(input, N_LIMITS)] = LIMIT;
    meters_add(meters, &quota, ~0U, "ana");
    const Meter *meter = meters->pdata[0];
    stored = (typeof(stored)){meter->posting.counter, lots};
    g_assert_cmpint(local_ledger_open(NULL, &ledger, NULL), ==, 0);

    if (!try_spending(ledger, meters, amount, NOW)) {
        g_autoptr(json_t) allowance = meter_describe(meter, NOW);
        Shortfall shortfall = {0};
        Error error;

        g_assert_nonnull(allowance);
        shortfall_note(&shortfall, meter, amount, amount, NOW);
        g_assert_false(fuzz_succeeded(shortfall_explain(&shortfall, &error), &error));
        g_assert_true(error.retry_after_sec >= 1 && error.retry_after_sec <= PERIOD_SEC);
        g_assert_true(try_spending(ledger, meters, amount, NOW + error.retry_after_sec));
    }
    ledger->ops->free(ledger);
}
