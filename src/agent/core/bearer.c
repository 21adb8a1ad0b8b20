#include "agent/core/bearer.h"

#include <glib.h>
#include <string.h>

#define SCHEME "Bearer "

char *bearer_digest(const char *token)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
}

/* Digests are compared, in full, so the time tells neither the token's length nor how much of it was right. */
bool bearer_matches(const char *header, const char *token_digest)
{
    unsigned difference = 0;

    if (!header || g_ascii_strncasecmp(header, SCHEME, strlen(SCHEME)) != 0)
        return false;

    const char *rest = header + strlen(SCHEME);
    g_autofree char *digest = bearer_digest(rest + strspn(rest, " "));
    for (size_t i = 0; digest[i]; i++)
        difference |= (unsigned)(digest[i] ^ token_digest[i]);
    return difference == 0;
}
