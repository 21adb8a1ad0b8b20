/* redis.h: the server that [queue] redis names, for the task ledger and the state of workflow runs. It blocks. */
#pragma once

#include <hiredis.h>

#include "base/json.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(redisReply, freeReplyObject)

bool redis_is_configured(void);
/* What each key starts with. */
const char *redis_get_prefix(void);

/* `words` ends with NULL. Each thread has a connection, which is made again when it is lost. Fails with -EHOSTDOWN if
 * the command may or may not have been carried out, and with -EIO for an error from the server. `ret` may be NULL. */
int redis_call(const char *const *words, redisReply **ret, Error *error);
/* The text of a list's item. NULL if there is none, whatever the reply is. */
const char *redis_get_text(const redisReply *list, size_t index);
/* A descriptor that is readable after each message on `channel`, and when the connection is lost. */
int redis_subscribe(const char *channel, Error *error);
