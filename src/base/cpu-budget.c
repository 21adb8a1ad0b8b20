#include "base/cpu-budget.h"

#include <glib.h>
#include <time.h>

static int64_t get_cpu_usec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / 1000;
}

CpuBudget cpu_budget_start(int64_t usec)
{
    return (CpuBudget){get_cpu_usec() + usec, g_get_monotonic_time() + usec};
}

/* The thread's clock costs a system call. It is never the faster one, so it is read only when it may have run out. */
bool cpu_budget_is_spent(CpuBudget *budget)
{
    int64_t now_usec = g_get_monotonic_time();

    if (now_usec < budget->next_look_usec)
        return false;

    int64_t left_usec = budget->end_usec - get_cpu_usec();
    budget->next_look_usec = now_usec + left_usec;
    return left_usec <= 0;
}
