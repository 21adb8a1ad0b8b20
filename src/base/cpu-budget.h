/* cpu-budget.h: a limit on one thread's processor time, which a busy machine does not shorten. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct CpuBudget {
    int64_t end_usec;       /* on the thread's clock */
    int64_t next_look_usec; /* on the monotonic clock */
} CpuBudget;

CpuBudget cpu_budget_start(int64_t usec);
/* Only for the thread that started it. Cheap enough for an inner loop. */
bool cpu_budget_is_spent(CpuBudget *budget);
