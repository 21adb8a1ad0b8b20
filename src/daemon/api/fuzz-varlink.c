/* Each line is a message on the native socket, from an ordinary user and then from an admin. No child ever answers.
 * Each call ends exactly once, all keeps to the interface's types, and the user's calls change nothing that is stored.
 */
#include "service-fuzz.h"

#define MAX_LINES 12

FUZZ_TARGET(input)
{
    g_assert_true(fuzz_service_start(NULL));
    for (size_t i = 0; i < MAX_LINES && input->size > 0; i++) {
        g_autofree char *message = fuzz_take_line(input);
        size_t n_changes = outside_count_changes();

        fuzz_service_call(FUZZ_USER, message);
        g_assert_cmpuint(outside_count_changes(), ==, n_changes);
        fuzz_service_call(FUZZ_ADMIN, message);
    }
    fuzz_service_stop();
}
