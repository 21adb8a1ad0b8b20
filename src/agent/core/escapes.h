/* escapes.h: lines with C's escapes, in which llm-agent's own lists hold paths. */
#pragma once

/* The reverse of g_strescape(). NULL if that cannot have made `line`. */
char *line_unescape(const char *line);
