/* proxy.h: the setting `proxy`, which is a URL or "none". */
#pragma once

#include "base/error.h"

/* `setting` is NULL where it is not set. */
int proxy_check(const char *setting, Error *error);
/* As `proxy` of an HttpRequest takes it. */
const char *proxy_for_request(const char *setting);
