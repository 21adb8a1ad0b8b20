/* bearer.h: the token in an Authorization header. */
#pragma once

#include <stdbool.h>

/* What a server keeps in place of its token. */
char *bearer_digest(const char *token);
/* `header` may be NULL. */
bool bearer_matches(const char *header, const char *token_digest);
