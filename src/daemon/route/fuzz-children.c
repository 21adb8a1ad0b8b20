/* What engines and llmd-hub say to the daemon. A line with a "method" is a call: an admin's, unless it has "user". Any
 * other JSON comes from the newest child, and at other text that exits. At an empty line the callers hang up. Whatever
 * they say, and in whatever order, each call ends exactly once, and its replies keep to the interface's types. */
#include "service-fuzz.h"

#define MAX_LINES 48

FUZZ_TARGET(input)
{
    g_assert_true(fuzz_service_start(NULL));
    for (size_t i = 0; i < MAX_LINES && input->size > 0; i++) {
        g_autofree char *line = fuzz_take_line(input);
        g_autoptr(json_t) message = NULL;

        json_parse(line, strlen(line), NULL, &message, NULL);
        if (!line[0])
            fuzz_service_hang_up();
        else if (json_get(message, "method"))
            fuzz_service_call(json_get(message, "user") ? FUZZ_USER : FUZZ_ADMIN, line);
        else
            outside_speak_as_child(message);
    }
    fuzz_service_stop();
}
