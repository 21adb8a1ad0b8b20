/* The journal in Redis. After the prefix, flow:ID is a hash with a run's summary, claim and answers, and flow:ID:log a
 * list; flows:all and flows:open are sorted sets of ids. Leases go by the server's clock. */
#include <string.h>

#include "agent/flow/journal-store.h"
#include "agent/tasks/redis.h"
#include "agent/tasks/words.h"

#define PAGE_ENTRIES 256

/* Each script has the run's id in ARGV[1]. */
#define SCRIPT(body)                            \
    "local run, log, all, open = unpack(KEYS) " \
    "local clock = redis.call('TIME') "         \
    "local now = clock[1] * 1000 + math.floor(clock[2] / 1000) " body
#define REQUIRE_CLAIM "if redis.call('HGET', run, 'holder') ~= ARGV[2] then return 0 end "

static char *name_key(const char *first, const char *id, const char *last)
{
    return g_strconcat(redis_get_prefix(), first, id, last, NULL);
}

/* `arguments` ends with NULL. Without `ret`, it returns whether the script's number is above 0. */
static int evaluate(const char *script, const char *id, const char *const *arguments, redisReply **ret, Error *error)
{
    g_autofree char *run = name_key("flow:", id, ""), *log = name_key("flow:", id, ":log");
    g_autofree char *all = name_key("flows:all", "", ""), *open = name_key("flows:open", "", "");
    const char *words[16] = {"EVAL", script, "4", run, log, all, open, id};
    g_autoptr(redisReply) reply = NULL;

    for (size_t i = 0; arguments[i]; i++)
        words[8 + i] = arguments[i];

    int r = redis_call(words, ret ?: &reply, error);
    return r < 0 || ret ? r : reply->integer > 0;
}

static int open_store(void **ret, Error *error)
{
    g_autofree char *key = name_key("flows:version", "", "");
    g_autoptr(redisReply) reply = NULL;

    int r = redis_call(WORDS("EVAL", "redis.call('SETNX', KEYS[1], ARGV[1]) return redis.call('GET', KEYS[1])", "1",
                             key, G_STRINGIFY(JOURNAL_VERSION)),
                       &reply, error);
    if (r >= 0 && g_ascii_strtoll(reply->str ?: "", NULL, 10) > JOURNAL_VERSION)
        return error_set(error, -EINVAL, "the runs in Redis have format %s, but this llmd knows only %d; upgrade llmd",
                         reply->str, JOURNAL_VERSION);
    return r;
}

static void close_store(void *store)
{
}

static int create(void *store, const char *id, const Entry *first, Error *error)
{
    return evaluate(SCRIPT("if redis.call('HSETNX', run, 'summary', ARGV[2]) == 0 then return 0 end "
                           "redis.call('RPUSH', log, ARGV[3]) "
                           "redis.call('ZADD', all, now, ARGV[1]) "
                           "redis.call('ZADD', open, now, ARGV[1]) "
                           "return 1"),
                    id, WORDS(first->summary, first->text), NULL, error);
}

static int list_one(const char *id, SummaryFunc func, void *data, Error *error)
{
    g_autoptr(redisReply) reply = NULL;

    int r = evaluate(SCRIPT("local found = redis.call('HMGET', run, 'summary', 'holder', 'lease_end') "
                            "return {found[1], tonumber(found[3] or 0) > now and found[2]}"),
                     id, WORDS(NULL), &reply, error);
    if (r < 0 || !redis_get_text(reply, 0))
        return r;
    return func(id, redis_get_text(reply, 0), redis_get_text(reply, 1), data, error);
}

static int list(void *store, const char *id, bool only_open, SummaryFunc func, void *data, Error *error)
{
    g_autofree char *key = name_key("flows:", only_open ? "open" : "all", "");
    g_autoptr(redisReply) ids = NULL;

    if (id)
        return list_one(id, func, data, error);

    int r = redis_call(WORDS("ZREVRANGE", key, "0", "-1"), &ids, error);
    for (size_t i = 0; r >= 0 && i < ids->elements; i++)
        r = list_one(redis_get_text(ids, i) ?: "", func, data, error);
    return r;
}

static int read_log(void *store, const char *id, EntryFunc func, void *data, Error *error)
{
    g_autofree char *key = name_key("flow:", id, ":log");

    for (int64_t start = 0;; start += PAGE_ENTRIES) {
        g_autoptr(redisReply) page = NULL;

        int r = redis_call(WORDS("LRANGE", key, digits_of(start).text, digits_of(start + PAGE_ENTRIES - 1).text), &page,
                           error);
        for (size_t i = 0; r >= 0 && i < page->elements; i++)
            r = func(redis_get_text(page, i) ?: "", data, error);
        if (r < 0 || page->elements < PAGE_ENTRIES)
            return r;
    }
}

static int claim_run(void *store, const Claim *claim, const char *former, Error *error)
{
    return evaluate(SCRIPT("local found = redis.call('HMGET', run, 'summary', 'holder', 'lease_end') "
                           "local is_free = ARGV[2] ~= ARGV[3] and tonumber(found[3] or 0) <= now "
                           "if not found[1] or not (is_free or found[2] == ARGV[3]) then return 0 end "
                           "redis.call('HSET', run, 'holder', ARGV[2], "
                           "           'lease_end', ARGV[4] == '0' and 0 or now + ARGV[4]) "
                           "return 1"),
                    claim->id, WORDS(claim->holder, former, digits_of(claim->lease_msec).text), NULL, error);
}

/* One entry more than expected is this one, whose reply was lost. Fewer mean that the server has lost some. */
static int append(void *store, const Claim *claim, const Entry *entry, Error *error)
{
    return evaluate(SCRIPT(REQUIRE_CLAIM "local excess = redis.call('LLEN', log) - ARGV[3] "
                                         "if excess ~= 0 then return excess == 1 and 1 or 0 end "
                                         "redis.call('RPUSH', log, ARGV[4]) "
                                         "if ARGV[5] ~= '' then redis.call('HSET', run, 'summary', ARGV[5]) end "
                                         "if ARGV[6] == '1' then redis.call('ZREM', open, ARGV[1]) end "
                                         "return 1"),
                    claim->id,
                    WORDS(claim->holder, digits_of(entry->number).text, entry->text, entry->summary ?: "",
                          entry->ended ? "1" : "0"),
                    NULL, error);
}

static int remove_run(void *store, const Claim *claim, Error *error)
{
    return evaluate(SCRIPT(REQUIRE_CLAIM "redis.call('DEL', run, log) "
                                         "redis.call('ZREM', all, ARGV[1]) "
                                         "redis.call('ZREM', open, ARGV[1]) "
                                         "return 1"),
                    claim->id, WORDS(claim->holder), NULL, error);
}

static int answer(void *store, const char *id, const char *key, const char *text, Error *error)
{
    return evaluate(SCRIPT("if redis.call('EXISTS', run) == 0 then return 0 end "
                           "return redis.call('HSETNX', run, 'answer:' .. ARGV[2], ARGV[3])"),
                    id, WORDS(key, text), NULL, error);
}

static int get_answer(void *store, const char *id, const char *key, EntryFunc func, void *data, Error *error)
{
    g_autofree char *run = name_key("flow:", id, ""), *field = g_strconcat("answer:", key, NULL);
    g_autoptr(redisReply) reply = NULL;

    int r = redis_call(WORDS("HGET", run, field), &reply, error);
    return r < 0 || !reply->str ? r : func(reply->str, data, error);
}

const JournalStore redis_journal = {open_store, close_store, create,     list,   read_log,
                                    claim_run,  append,      remove_run, answer, get_answer};
