/* route.h: the one way to a host that a model or a page has named. It keeps the rule on private addresses. */
#pragma once

#include "agent/core/http.h"

/* Starts as zeroes. `text` is written anew from its parts, so that every parser finds the same host in it. */
typedef struct Url {
    char *text;
    char *host; /* in lower-case ASCII, without brackets or a final dot */
} Url;

/* `base` may be NULL; a reference without a scheme is then https. */
int url_parse(const char *reference, const char *base, Url *ret, Error *error);
void url_clear(Url *url);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Url, url_clear)

/* Whether a Url's host is this machine, or is in a list such as $no_proxy. */
bool route_skips_proxy(const char *host, const char *no_proxy);
/* Both fail with -EACCES for an address that is neither public nor listed. */
int route_get(const Url *url, const Cancel *cancel, HttpResponse *response, Error *error);
int route_connect(const Url *url, const Cancel *cancel, HttpConnection **ret, Error *error);
