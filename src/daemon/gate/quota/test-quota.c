/* What the end-to-end tests cannot reach: the passing of time, and stages that are entered twice. */
#include <sodium.h>

#include "base/files.h"
#include "daemon/core/loop.h"
#include "daemon/gate/quota/demand.h"
#include "daemon/gate/quota/local-ledger.h"
#include "daemon/gate/quota/tab.h"

static int64_t at(const char *text)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);

    return g_date_time_to_unix(time);
}

static void test_calendar(void)
{
    static const struct {
        const char *zone, *now, *date, *day_end, *month_end;
    } cases[] = {
        {"UTC", "2028-02-28T23:59:59Z", "2028-02-28", "2028-02-29T00:00:00Z", "2028-03-01T00:00:00Z"},
        {"+08:00", "2027-12-31T16:00:00Z", "2028-01-01", "2028-01-01T16:00:00Z", "2028-01-31T16:00:00Z"},
        /* A day of 23 hours, and one whose midnight is skipped. */
        {"CET-1CEST,M3.5.0,M10.5.0/3", "2027-03-27T23:00:00Z", "2027-03-28", "2027-03-28T22:00:00Z",
         "2027-03-31T22:00:00Z"},
        {"CST5CDT,M3.2.0/0,M11.1.0/1", "2027-03-13T17:00:00Z", "2027-03-13", "2027-03-14T05:00:00Z",
         "2027-04-01T04:00:00Z"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Calendar) calendar = NULL;
        int64_t now = at(cases[i].now);

        g_assert_cmpint(calendar_new(cases[i].zone, &calendar, NULL), ==, 0);
        /* The calendar remembers its last day, so it is taken both back and forth. */
        g_assert_cmpstr(calendar_get_date(calendar, at(cases[i].day_end)), >, cases[i].date);
        g_assert_cmpstr(calendar_get_date(calendar, now), ==, cases[i].date);
        g_assert_cmpint(calendar_get_end(calendar, PERIOD_DAY, now), ==, at(cases[i].day_end));
        g_assert_cmpint(calendar_get_end(calendar, PERIOD_MONTH, now), ==, at(cases[i].month_end));
        g_assert_cmpstr(calendar_get_date(calendar, at(cases[i].day_end)), >, cases[i].date);
    }
}

typedef struct Fixture {
    Book *book;
    Ledger *ledger;
    Quota quota;
} Fixture;

enum {
    TOKENS_PER_MINUTE = 3,
    COST_PER_DAY = 6
};

static void set_up(Fixture *fixture, const void *unused)
{
    Error error;

    fixture->quota = (Quota){{"q"}, .limits = {[0 ... N_LIMITS - 1] = INT_UNSET}, .id = "q"};
    g_assert_cmpint(book_open(":memory:", &fixture->book, &error), ==, 0);
    g_assert_cmpint(local_ledger_open(fixture->book, &fixture->ledger, &error), ==, 0);
}

static void tear_down(Fixture *fixture, const void *unused)
{
    fixture->ledger->ops->free(fixture->ledger);
    book_free(fixture->book);
}

/* Returns 0 if the tokens were spent, and otherwise the Retry-After. */
static int64_t try_spending(Fixture *fixture, int64_t n_tokens, int64_t now)
{
    g_autoptr(GPtrArray) meters = meters_new();
    Shortfall shortfall = {0};

    meters_add(meters, &fixture->quota, ~0U, "ada");
    Posting *posting = meters->pdata[0];
    posting->spend = n_tokens;
    posting->end = now + 60;
    if (fixture->ledger->ops->take(fixture->ledger, meters, now, NULL, NULL, NULL) < 0)
        shortfall_note(&shortfall, meters->pdata[0], n_tokens, n_tokens, now);
    return shortfall.wait_sec;
}

static void test_minute(Fixture *fixture, const void *unused)
{
    fixture->quota.limits[TOKENS_PER_MINUTE] = 100;
    g_assert_cmpint(try_spending(fixture, 30, 1000), ==, 0);
    g_assert_cmpint(try_spending(fixture, 70, 1040), ==, 0);
    g_assert_cmpint(try_spending(fixture, 30, 1050), ==, 10);
    g_assert_cmpint(try_spending(fixture, 31, 1050), ==, 50);
    g_assert_cmpint(try_spending(fixture, 101, 1050), ==, INT64_MAX);
    g_assert_cmpint(try_spending(fixture, 30, 1059), ==, 1);
    g_assert_cmpint(try_spending(fixture, 30, 1060), ==, 0);
    g_assert_cmpint(try_spending(fixture, 1, 1060), ==, 40);

    /* The clock is set back. */
    g_assert_cmpint(try_spending(fixture, 100, 500), ==, 60);
    g_assert_cmpint(try_spending(fixture, 100, 560), ==, 0);
}

typedef struct Runner {
    GPtrArray *meters;
    Demand demand;
    int64_t n_allowed;
} Runner;

static bool reserve(Ledger *ledger, Runner *runner)
{
    Shortfall shortfall;

    runner->n_allowed = demand_propose(&runner->demand, runner->meters);
    if (ledger->ops->take(ledger, runner->meters, 0, NULL, NULL, NULL) == 0)
        return true;
    if (demand_judge(&runner->demand, runner->meters, 0, &runner->n_allowed, &shortfall) != VERDICT_TAKE)
        return false;
    g_assert_cmpint(ledger->ops->take(ledger, runner->meters, 0, NULL, NULL, NULL), ==, 0);
    return true;
}

/* Requests of every style start and end in any order, and use any part of what they were allowed. */
static void test_never_overspent(Fixture *fixture, const void *unused)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(5);
    const Price price = {1234567, 123456, 1534567, 7654321};

    for (int round = 0; round < 100; round++) {
        g_autofree char *user = g_strdup_printf("user%d", round);
        int64_t n_tokens = 0, cost = 0;
        Runner runners[6] = {0};

        fixture->quota.limits[TOKENS_PER_MINUTE] = g_rand_int_range(rand, 200, 5000);
        fixture->quota.limits[COST_PER_DAY] = g_rand_int_range(rand, 1000, 20000);
        for (int turn = 0; turn < 300 + (int)G_N_ELEMENTS(runners); turn++) {
            Runner *runner = &runners[turn < 300 ? g_rand_int_range(rand, 0, G_N_ELEMENTS(runners)) : turn - 300];

            if (!runner->meters && turn < 300) {
                *runner = (Runner){meters_new(), {turn % 3, price, g_rand_int_range(rand, 0, 50), 1 << (turn % 11)}};
                meters_add(runner->meters, &fixture->quota, ~0U, user);
                for (size_t i = 0; i < runner->meters->len; i++)
                    ((Posting *)runner->meters->pdata[i])->end = 60;
                if (!reserve(fixture->ledger, runner))
                    g_clear_pointer(&runner->meters, g_ptr_array_unref);
            } else if (runner->meters) {
                Usage usage = {.prompt_tokens = runner->demand.prompt_tokens,
                               .output_tokens = turn % 2 ? runner->n_allowed : runner->n_allowed / 3,
                               .cache_write_tokens = g_rand_int_range(rand, 0, 50)};
                Posting *tokens = runner->meters->pdata[0], *money = runner->meters->pdata[1];

                g_assert_true(runner->n_allowed >= 1 && runner->n_allowed <= runner->demand.max_tokens);
                n_tokens += tokens->spend = usage.prompt_tokens + usage.output_tokens;
                cost += money->spend = price_get_cost(&price, &usage);
                tokens->hold = money->hold = 0;
                fixture->ledger->ops->settle(fixture->ledger, runner->meters, 0);
                g_clear_pointer(&runner->meters, g_ptr_array_unref);
            }
        }
        g_assert_cmpint(n_tokens, <=, fixture->quota.limits[TOKENS_PER_MINUTE]);
        g_assert_cmpint(cost, <=, fixture->quota.limits[COST_PER_DAY]);
        /* Nor is much wasted. */
        g_assert_true(n_tokens > fixture->quota.limits[TOKENS_PER_MINUTE] - 100 ||
                      cost > fixture->quota.limits[COST_PER_DAY] - 200);
    }
}

static void note_done(void *done)
{
    *(bool *)done = true;
}

/* Takes a job through the stages of quota/ as a retry does, once for each model. Returns the last refusal. */
static int pass(Gate *gate, Caller *caller, const char *const *models)
{
    Request request = {.max_tokens = 5};
    Job job = {
        .gate = gate, .caller = caller, .config = gate->policy.config, .original = &request, .request = &request};
    Step tab = {&job};
    Model model = {0};
    int n_served = 0;
    Error error;

    job.notes = json_object();
    job.model = &model;
    job.trace = &(RequestTrace){0};
    int r = tab_stage.enter(&tab, &error);
    for (; *models; models++) {
        Step quota = {&job}, reserve = {&job};

        model.name = *models;
        job.usage = (Usage){.prompt_tokens = 10}; /* which cost 1 */
        if ((r = quota_stage.enter(&quota, &error)) == 0) {
            r = reserve_stage.enter(&reserve, &error);
            reserve_stage.leave(&reserve);
            n_served++;
        }
        quota_stage.leave(&quota);
    }
    tab_stage.leave(&tab);
    if (r == 0)
        g_assert_cmpfloat(json_real_value(json_get(job.notes, "cost")), ==, n_served);
    json_decref(job.notes);
    return r;
}

static void test_retry_counts_once(void)
{
    static const Section *const sections[] = {&quota_section, &usage_section, &price_section, NULL};
    g_autofree char *dir = g_dir_make_tmp(NULL, NULL), *path = g_build_filename(dir, "llmd.conf", NULL);
    g_autoptr(Caller) caller = caller_new_from_key("k", g_strdup("key:k"), g_strdup("key:k"));
    Report report = {.since = "2000-01-01", .until = "9999-01-01"};
    Gate gate = {0};
    bool done = false;
    Error error;

    g_file_set_contents(path,
                        "[quota all]\nrequests_per_minute = 2\nconcurrency = 1\n"
                        "[quota b]\nmodel = b\nrequests_per_minute = 1\n"
                        "[price ?]\ninput = 100000\n",
                        -1, NULL);
    g_assert_cmpint(config_load(dir, sections, &gate.policy.config, &error), ==, 0);
    g_assert_cmpint(quotas_open(dir, NULL, &gate.quotas, &error), ==, 0);

    g_assert_cmpint(pass(&gate, caller, (const char *[]){"a", "a", "b", "b", NULL}), ==, 0);
    g_assert_cmpint(pass(&gate, caller, (const char *[]){"b", NULL}), ==, -EDQUOT);
    g_assert_cmpint(pass(&gate, caller, (const char *[]){"b", "a", NULL}), ==, 0);
    g_assert_cmpint(pass(&gate, caller, (const char *[]){"a", NULL}), ==, -EDQUOT);

    book_report(quotas_get_book(gate.quotas), &report, note_done, &done);
    loop_run_until(&done);
    g_assert_cmpint(json_integer_value(json_get(json_array_get(report.rows, 0), "requests")), ==, 2);
    g_assert_cmpint(json_integer_value(json_get(json_array_get(report.rows, 0), "prompt_tokens")), ==, 50);

    json_decref(report.rows);
    quotas_free(gate.quotas);
    config_unref(gate.policy.config);
    remove_tree(dir);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_assert_cmpint(sodium_init(), ==, 0);
    loop_init();
    g_test_add_func("/calendar", test_calendar);
    g_test_add("/ledger/minute", Fixture, NULL, set_up, test_minute, tear_down);
    g_test_add("/demand/never-overspent", Fixture, NULL, set_up, test_never_overspent, tear_down);
    g_test_add_func("/stages/retry-counts-once", test_retry_counts_once);
    return g_test_run();
}
