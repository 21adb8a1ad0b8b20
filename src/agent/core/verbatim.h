/* verbatim.h: any text inside Markdown, so that it stays text. */
#pragma once

#include <stddef.h>

/* Markdown that shows `text` as a block of code, with its invisible characters spelled out. */
char *markdown_verbatim(const char *text);
/* A row of at least `least` backticks that nothing in `text` can close. */
char *markdown_fence(const char *text, size_t size, size_t least);
