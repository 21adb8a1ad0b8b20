#include "agent/core/workspace.h"

#include "agent/core/child.h"
#include "agent/core/config.h"
#include "cli/output.h"

int workspace_choose(const char *folder, char **ret, Error *error)
{
    if (child_check_writable(folder ?: ".", NULL) < 0)
        return state_make_folder("workspaces/home", ret, error) ?: 1;
    *ret = g_strdup(folder ?: ".");
    return 0;
}

int workspace_choose_aloud(const char *folder, char **ret, Error *error)
{
    int r = workspace_choose(folder, ret, error);

    if (r > 0)
        notice("This folder holds keys or settings, so tools work in %s. To work on your files, start in their folder.",
               *ret);
    return r;
}
