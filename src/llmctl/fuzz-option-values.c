/* The name of one of run's settings, and then a value, which is also tried as a time. What is taken is not lost. */
#include "fuzz.h"
#include "llmctl/session.h"
#include "llmctl/time-option.h"

static void check_time(char *text)
{
    static const Option options[] = {{"since", "TIME"}, {0}};
    g_autoptr(json_t) parameters = json_object();
    g_auto(Invocation) invocation = {0};
    Error error;

    g_assert_cmpint(
        invocation_parse(&invocation, &(Command){.options = options}, (char *[]){"--since", text, NULL}, NULL), ==, 0);
    if (fuzz_succeeded(time_option_read(&invocation, "since", true, parameters, &error), &error))
        g_assert_true(json_is_integer(json_get(parameters, "since_usec")));
}

FUZZ_TARGET(input)
{
    g_autofree char *name = fuzz_take_line(input), *value = fuzz_take_rest(input);
    g_auto(Session) session = SESSION_INIT;
    Error error;

    check_time(value);
    if (fuzz_succeeded(session_set(&session, name, value, &error), &error))
        g_assert_cmpuint(json_object_size(session.fields), ==, 1);
}
