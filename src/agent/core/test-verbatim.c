#include <glib.h>

#include "agent/core/verbatim.h"

static void check_fence(const char *text, size_t size, size_t least, const char *expected)
{
    g_autofree char *fence = markdown_fence(text, size, least);

    g_assert_cmpstr(fence, ==, expected);
}

static void test_fence(void)
{
    check_fence("", 0, 1, "`");
    check_fence("a`b`c", 5, 1, "``");
    check_fence("a``b", 4, 3, "```");
    check_fence("` a ````", 8, 3, "`````");
    check_fence("` a ````", 4, 1, "``");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/verbatim/fence", test_fence);
    return g_test_run();
}
