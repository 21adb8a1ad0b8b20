/* store.h: the channels' database, which any thread and process may use. A change is on disk when its call returns. */
#pragma once

#include "base/json.h"

/* In SQL, a member of an inbox row's message. It is null if that is damaged, where ->> would fail the statement. */
#define OF_MESSAGE(name) "(iif(json_valid(inbox.message), inbox.message, NULL) ->> '" name "')"

/* Runs one statement. Its parameters are the array that json_pack() makes of `format`. `*ret` gets an object for each
 * row, without the columns that are null, and with numbers from 0 to 2^53; `ret` may be NULL. */
int store_query(json_t **ret, Error *error, const char *sql, const char *format, ...);
/* The same for at most one row. `*ret` is NULL if there is none. */
int store_get(json_t **ret, Error *error, const char *sql, const char *format, ...);
/* Runs `func` in a transaction, which a negative result undoes. They nest. It ends with store_announce(). */
int store_change(int (*func)(void *data, Error *error), void *data, Error *error);

bool store_exists(void);
/* Leaves no bytes of what was removed or replaced. */
int store_purge(Error *error);

/* Makes this process the one that serves the channels, until `*ret` is closed. Fails with -EBUSY. */
int store_claim(int *ret, Error *error);
bool store_is_claimed(void);
/* An inotify descriptor that store_announce() makes readable, from any process; or -1. After store_claim(). */
int store_watch(void);
void store_announce(void);

/* The store's unit of time: milliseconds since 1970. */
static inline json_int_t now_msec(void)
{
    return g_get_real_time() / 1000;
}
