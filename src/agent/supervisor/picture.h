/* picture.h: what a guarded path held, in the form that supervisors share through their ledger. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* For each entry, with a folder before what is in it: its path, its mode, and its content or a link's target. */
#define PICTURE "a(ayuay)"
/* Whether the path's parent was missing, and its picture. */
#define MEMORY "(b" PICTURE ")"

typedef struct Entry {
    const char *path;
    mode_t mode;
    const char *content; /* followed by a NUL */
    size_t size;
} Entry;

/* It borrows from `picture`. */
Entry picture_get_entry(GVariant *picture, size_t index);
/* Whether a MEMORY from the ledger can be read, and put back without writing outside `path`. */
bool picture_is_of(GVariant *memory, const char *path);
