#include "agent/tasks/redis.h"

#include <fcntl.h>
#include <poll.h>

#include "agent/tasks/queue.h"

#define TIMEOUT ((struct timeval){.tv_sec = 5})

G_DEFINE_AUTOPTR_CLEANUP_FUNC(redisContext, redisFree)

static GPrivate connection = G_PRIVATE_INIT((GDestroyNotify)redisFree);

bool redis_is_configured(void)
{
    return queue_get_settings()->redis != NULL;
}

const char *redis_get_prefix(void)
{
    return queue_get_settings()->prefix;
}

static int fail_as_away(const char *reason, Error *error)
{
    return error_set(error, -EHOSTDOWN, "cannot reach Redis at %s: %s", queue_get_settings()->redis, reason);
}

static int exchange(redisContext *context, const char *const *words, redisReply **ret, Error *error)
{
    g_autoptr(redisReply) reply =
        redisCommandArgv(context, (int)g_strv_length((char **)words), (const char **)words, NULL);

    if (!reply)
        return fail_as_away(context->errstr, error);
    if (reply->type == REDIS_REPLY_ERROR && g_str_has_prefix(reply->str, "LOADING"))
        return fail_as_away("it is still loading its data", error);
    if (reply->type == REDIS_REPLY_ERROR) {
        bool about_password = g_str_has_prefix(reply->str, "NOAUTH") || g_str_has_prefix(reply->str, "WRONGPASS");

        return error_set(error, -EIO, "Redis at %s says: %s%s", queue_get_settings()->redis, reply->str,
                         about_password ? " Check password_file in [queue]." : "");
    }
    if (ret)
        *ret = g_steal_pointer(&reply);
    return 0;
}

static int log_in(redisContext *context, const QueueSettings *settings, Error *error)
{
    const char *user = settings->address.user;
    char *password = NULL;

    if (!settings->password_file)
        return 0;

    int r = secret_read(settings->password_file, &password, error);
    if (r >= 0)
        r = exchange(context, (const char *[]){"AUTH", user ?: password, user ? password : NULL, NULL}, NULL, error);
    secret_free(password);
    return r;
}

static int open_connection(redisContext **ret, Error *error)
{
    const QueueSettings *settings = queue_get_settings();
    const RedisAddress *address = &settings->address;
    g_autoptr(redisContext) context = address->path ? redisConnectUnixWithTimeout(address->path, TIMEOUT)
                                                    : redisConnectWithTimeout(address->host, address->port, TIMEOUT);

    if (!context || context->err)
        return fail_as_away(context ? context->errstr : "out of memory", error);
    fcntl(context->fd, F_SETFD, FD_CLOEXEC);
    if (!address->path)
        redisEnableKeepAlive(context);
    redisSetTimeout(context, TIMEOUT);

    int r = log_in(context, settings, error);
    if (r >= 0 && address->database)
        r = exchange(context, (const char *[]){"SELECT", address->database, NULL}, NULL, error);
    if (r >= 0)
        *ret = g_steal_pointer(&context);
    return r;
}

int redis_call(const char *const *words, redisReply **ret, Error *error)
{
    redisContext *context = g_private_get(&connection);

    /* Between two commands there is nothing to read, unless the server has hung up. */
    if (!context || context->err || poll(&(struct pollfd){context->fd, POLLIN}, 1, 0) > 0) {
        int r = open_connection(&context, error);
        if (r < 0)
            return r;
        g_private_replace(&connection, context);
    }
    return exchange(context, words, ret, error);
}

const char *redis_get_text(const redisReply *list, size_t index)
{
    return index < list->elements ? list->element[index]->str : NULL;
}

int redis_subscribe(const char *channel, Error *error)
{
    g_autoptr(redisContext) context = NULL;

    int r = open_connection(&context, error);
    if (r >= 0)
        r = exchange(context, (const char *[]){"SUBSCRIBE", channel, NULL}, NULL, error);
    return r < 0 ? r : redisFreeKeepFd(g_steal_pointer(&context));
}
