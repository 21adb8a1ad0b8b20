/* What engines and llmd-hub say to the daemon, in lines for fuzz_service_take_turn(). Whatever they say, and in
 * whatever order, each call ends exactly once, and its replies keep to the interface's types. */
#include "service-fuzz.h"

#define MAX_LINES 48

FUZZ_TARGET(input)
{
    g_assert_true(fuzz_service_start(NULL));
    for (size_t i = 0; i < MAX_LINES && input->size > 0; i++)
        fuzz_service_take_turn(input);
    fuzz_service_stop();
}
