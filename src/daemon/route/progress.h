/* progress.h: llmd-hub's reports of how far it is. */
#pragma once

#include "daemon/core/child.h"

/* Hands `func` the type Progress of io.llmd.varlink, or kills a child that has sent anything else. */
void progress_pass_on(Child *child, json_t *progress, void (*func)(json_t *progress, void *data), void *data);
