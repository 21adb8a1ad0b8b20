/* tree.h: a folder that an input describes. */
#pragma once

#include "fuzz.h"

/* Empties a folder inside fuzz_folder(), fills it from what is left of `input`, and returns its real path. A line is
 * the path of a file, "PATH=TEXT" for one that is not empty, or "PATH>TARGET" for a link. Paths start at that folder,
 * and cannot leave it. */
const char *fuzz_take_tree(FuzzInput *input);
