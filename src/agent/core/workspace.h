/* workspace.h: where a conversation, task or workflow that a person starts works. */
#pragma once

#include "base/error.h"

/* Tools cannot be given the home folder. So for a folder that holds it, `*ret` is one that llm-agent keeps in its
 * place, and the result is 1. Any other stays as it is. `folder` is NULL for the current one. */
int workspace_choose(const char *folder, char **ret, Error *error);
/* The same, and tells the person if it is another. */
int workspace_choose_aloud(const char *folder, char **ret, Error *error);
