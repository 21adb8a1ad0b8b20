/* keys.h: what the bytes from a terminal do to the line that is being typed. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define PASTE_START "\033[200~"
#define PASTE_END "\033[201~"

/* Starts as zeroes. */
typedef struct Keys {
    char escape[sizeof PASTE_START]; /* the start of a key such as an arrow */
    size_t n_escape;                 /* its bytes so far, which may be more */
    unsigned char last;
    bool is_pasting;
} Keys;

/* Returns whether `key` enters the line. */
bool keys_press(Keys *keys, unsigned char key, GString *line);
