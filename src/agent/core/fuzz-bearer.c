/* An Authorization header, and a token. Exactly those headers pass that a regular expression of the form allows. */
#include "agent-fuzz.h"
#include "agent/core/bearer.h"

static void check(const char *header, const char *token)
{
    g_autofree char *digest = bearer_digest(token), *literal = g_regex_escape_string(token, -1);
    g_autofree char *form = g_strdup_printf("\\A[Bb][Ee][Aa][Rr][Ee][Rr] ++%s\\z", literal);

    g_assert_cmpint(bearer_matches(header, digest), ==, g_regex_match_simple(form, header, G_REGEX_RAW, 0));
    g_assert_false(bearer_matches(NULL, digest));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const char *header = parts_take(&parts)->str, *token = parts_take_text(&parts);
    g_autofree char *whole = g_strconcat(header, token, NULL);

    check(header, token);
    check(whole, token);
}
