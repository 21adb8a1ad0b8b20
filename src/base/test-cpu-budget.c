#include <glib.h>

#include "base/cpu-budget.h"

#define BUDGET_USEC (100 * G_TIME_SPAN_MILLISECOND)

static void *use_up(void *unused)
{
    CpuBudget budget = cpu_budget_start(BUDGET_USEC);

    while (!cpu_budget_is_spent(&budget))
        ;
    g_assert_true(cpu_budget_is_spent(&budget));
    return NULL;
}

static void test_only_own_work_counts(void)
{
    CpuBudget budget = cpu_budget_start(BUDGET_USEC);
    int64_t began_usec = g_get_monotonic_time();

    g_thread_join(g_thread_new("other", use_up, NULL));
    g_assert_cmpint(g_get_monotonic_time() - began_usec, >=, BUDGET_USEC);
    g_assert_false(cpu_budget_is_spent(&budget));

    while (!cpu_budget_is_spent(&budget))
        ;
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cpu-budget/only-own-work-counts", test_only_own_work_counts);
    return g_test_run();
}
