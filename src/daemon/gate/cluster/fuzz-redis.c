/* What Redis answers: an object with a list of replies for each function of cluster.lua. Where a list ends, the
 * connection is lost. Each further line is a call, or else comes from an engine, as for `children`. Whatever shape the
 * replies have, each call ends exactly once and keeps to the interface's types, and nothing is sent after a loss. */
#include "daemon/core/loop.h"
#include "daemon/core/redis.h"
#include "service-fuzz.h"

#define MAX_LINES 12

struct Redis {
    const RedisOps *ops;
    void *data;
    bool connected;
};

typedef struct Command {
    Redis *redis;
    char *function;
    RedisFunc func;
    void *data;
} Command;

static json_t *replies;

FUZZ_WRAP(redis_free);
FUZZ_WRAP(redis_new);
FUZZ_WRAP(redis_send);

static void connect_now(void *data)
{
    Redis *redis = data;

    redis->connected = true;
    redis->ops->connected(redis->data);
}

Redis *__wrap_redis_new(const RedisAddress *address, const char *password, int64_t timeout_usec, const RedisOps *ops,
                        void *data)
{
    Redis *redis = g_memdup2(&(Redis){ops, data}, sizeof(Redis));

    loop_defer(connect_now, redis);
    return redis;
}

void __wrap_redis_free(Redis *redis)
{
    g_free(redis);
}

/* Its memory goes into `pool`. Like Lua, JSON has nothing for a status, so that is what true stands for. */
static redisReply *make_reply(const json_t *json, GPtrArray *pool)
{
    redisReply *reply = g_new0(redisReply, 1);

    g_ptr_array_add(pool, reply);
    if (json_is_array(json)) {
        *reply = (redisReply){REDIS_REPLY_ARRAY, .elements = json_array_size(json)};
        g_ptr_array_add(pool, reply->element = g_new(redisReply *, reply->elements));
        for (size_t i = 0; i < reply->elements; i++)
            reply->element[i] = make_reply(json_array_get(json, i), pool);
    } else if (json_is_string(json) || json_is_true(json)) {
        reply->type = json_is_true(json) ? REDIS_REPLY_STATUS : REDIS_REPLY_STRING;
        /* A question mark becomes a byte that is not UTF-8. */
        g_ptr_array_add(pool, reply->str = g_strdelimit(g_strdup(json_string_value(json) ?: "OK"), "?", '\xff'));
        reply->len = strlen(reply->str);
    } else {
        *reply = (redisReply){json_is_integer(json) ? REDIS_REPLY_INTEGER : REDIS_REPLY_NIL, json_integer_value(json)};
    }
    return reply;
}

static void answer(void *data)
{
    g_autofree Command *command = data;
    g_autofree char *function = command->function;
    g_autoptr(GPtrArray) pool = g_ptr_array_new_with_free_func(g_free);
    json_t *list = json_get(replies, function);
    Redis *redis = command->redis;

    if (redis->connected && json_array_size(list) == 0) {
        redis->connected = false;
        redis->ops->lost(&(Error){-EHOSTDOWN, "the connection was closed"}, redis->data);
    }

    const redisReply *reply = redis->connected ? make_reply(json_array_get(list, 0), pool) : NULL;
    json_array_remove(list, 0);
    command->func(reply, command->data);
}

void __wrap_redis_send(Redis *redis, const GPtrArray *words, RedisFunc func, void *data)
{
    g_assert_true(redis->connected);
    if (!func)
        return;

    /* EVALSHA, the script's hash, the number of keys, the keys, and the function. */
    const char *function = words->pdata[3 + g_ascii_strtoull(words->pdata[2], NULL, 10)];
    loop_defer(answer, g_memdup2(&(Command){redis, g_strdup(function), func, data}, sizeof(Command)));
}

FUZZ_TARGET(input)
{
    replies = fuzz_take_json_line(input);
    fuzz_service_add_settings("[cluster]\nredis = unix:/none\n");
    g_assert_true(fuzz_service_start(NULL));
    for (size_t i = 0; i < MAX_LINES && input->size > 0; i++)
        fuzz_service_take_turn(input);
    fuzz_service_stop();
    g_clear_pointer(&replies, json_decref);
}
