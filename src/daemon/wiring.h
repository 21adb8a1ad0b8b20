/* wiring.h: opens the daemon's parts in their order, joins them, and closes them again. */
#pragma once

#include "daemon/api/service.h"

/* The service has its home and its configuration. Blocks. Close it even if this fails. */
int service_open(Service *service, Error *error);
void service_close(Service *service);

/* Logs what looks wrong in the policy. `router` may be NULL. */
void warn_of_rules(const Config *config, Router *router);
