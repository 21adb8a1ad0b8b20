/* The ledger in Redis; docs/tasks.md lists its keys. A task that is queued or running has one entry in a stream, and a
 * worker's claim is that entry's place among the consumer group's pending ones. Each operation is one script, and all
 * times are the server's. */
#include "agent/tasks/ledger.h"
#include "agent/tasks/queue.h"
#include "agent/tasks/redis.h"

#define FORMAT G_STRINGIFY(LEDGER_VERSION)

/* Every script gets the prefix, the machine and the claim time, and then its own words as A. */
#define PRELUDE                                                                                                   \
    "local P, machine, claim_ms = ARGV[1], ARGV[2], ARGV[3]\n"                                                    \
    "local A, call = {unpack(ARGV, 4)}, redis.call\n"                                                             \
    "local format = " FORMAT "\n"                                                                                 \
    "call('SETNX', P .. 'tasks:version', format)\n"                                                               \
    "if tonumber(call('GET', P .. 'tasks:version')) > format then\n"                                              \
    "  return redis.error_reply('ERR the task ledger was written by a newer llm-agent; upgrade this one')\n"      \
    "end\n"                                                                                                       \
    "local function now() local t = call('TIME') return t[1] .. string.format('%06d', t[2]) end\n"                \
    "local function add_letter(key, body)\n"                                                                      \
    "  call('ZADD', P .. 'letters', 'NX', now(), key)\n"                                                          \
    "  call('HSETNX', P .. 'letter:' .. key, 'body', body)\n"                                                     \
    "  call('PUBLISH', P .. '" TOPIC_LETTERS "', '')\n"                                                           \
    "end\n"                                                                                                       \
    "local function add_event(id, event)\n"                                                                       \
    "  call('RPUSH', P .. 'log:' .. id, event)\n"                                                                 \
    "  call('PUBLISH', P .. '" TOPIC_LOG "', '')\n"                                                               \
    "end\n"                                                                                                       \
    "local function read(id)\n"                                                                                   \
    "  local t = call('HMGET', P .. 'task:' .. id, 'body', 'state', 'stream', 'entry', 'claim_ms', 'revision')\n" \
    "  if t[2] ~= 'running' then return t[1] and {t[1], 0, id, t[6]} end\n"                                       \
    "  local pending = call('XPENDING', t[3], 'workers', t[4], t[4], 1)[1]\n"                                     \
    "  return {t[1], pending and pending[3] > tonumber(t[5]) and 1 or 0, id, t[6]}\n"                             \
    "end\n"

static const char put_script[] = PRELUDE
    "local id, queue, old_revision, revision, body, state, ended, claim, cancelling, dead, event = unpack(A)\n"
    "local drops_log, letter_key, letter = unpack(A, 12)\n"
    "local key, stream = P .. 'task:' .. id, P .. 'queue:' .. queue\n"
    "local old = call('HMGET', key, 'revision', 'state', 'entry', 'claim', 'number')\n"
    /* The same change again, after its reply was lost. */
    "if old[1] == revision then return 0 end\n"
    "if (old[1] or '') ~= old_revision then return -1 end\n"
    "local number = old[5] or call('INCR', P .. 'count')\n"
    "call('HSET', key, 'revision', revision, 'body', body, 'state', state, 'claim', claim, 'cancelling', cancelling,\n"
    "     'stream', stream, 'number', number)\n"
    "if state == 'running' and claim ~= old[4] then\n"
    "  call('HSET', key, 'claim_ms', claim_ms)\n"
    "  call('XCLAIM', stream, 'workers', machine, 0, old[3], 'JUSTID')\n"
    "elseif state ~= old[2] then\n"
    "  if old[3] then\n"
    "    call('XACK', stream, 'workers', old[3])\n"
    "    call('XDEL', stream, old[3])\n"
    "    call('HDEL', key, 'entry', 'claim_ms')\n"
    "  end\n"
    "  if state == 'queued' then\n"
    "    if call('EXISTS', stream) == 0 then call('XGROUP', 'CREATE', stream, 'workers', 0, 'MKSTREAM') end\n"
    "    call('HSET', key, 'entry', call('XADD', stream, '*', 'task', id))\n"
    "  end\n"
    "end\n"
    "if old[2] then call('ZREM', P .. 'shelf:' .. old[2], id) end\n"
    "call('ZADD', P .. 'shelf:' .. state, number, id)\n"
    "call('ZADD', P .. 'shelf:all', number, id)\n"
    "if dead == '1' then call('ZADD', P .. 'shelf:dead', number, id) else call('ZREM', P .. 'shelf:dead', id) end\n"
    "if ended == '1' then call('ZADD', P .. 'ended', now(), id) else call('ZREM', P .. 'ended', id) end\n"
    "if state == 'queued' or cancelling == '1' then call('PUBLISH', P .. '" TOPIC_WORK "', '') end\n"
    "if drops_log == '1' then call('DEL', P .. 'log:' .. id) end\n"
    "if event ~= '' then add_event(id, event) end\n"
    "if letter_key then add_letter(letter_key, letter) end\n"
    "return 0";

/* Stalled work comes first. That includes a queued task whose worker died between this offer and its claim. */
static const char offer_script[] =
    PRELUDE "for _, queue in ipairs({machine, '" SHARED_QUEUE "'}) do\n"
            "  local stream = P .. 'queue:' .. queue\n"
            "  if call('EXISTS', stream) == 1 then\n"
            "    for _, pending in ipairs(call('XPENDING', stream, 'workers', 'IDLE', claim_ms, '-', '+', 100)) do\n"
            "      local id = call('XRANGE', stream, pending[1], pending[1])[1][2][2]\n"
            "      local task = read(id)\n"
            "      if task and (task[2] == 1 or call('HGET', P .. 'task:' .. id, 'state') == 'queued') then\n"
            "        call('XCLAIM', stream, 'workers', machine, 0, pending[1])\n"
            "        return {task}\n"
            "      end\n"
            "    end\n"
            "    local fresh = call('XREADGROUP', 'GROUP', 'workers', machine, 'COUNT', 1, 'STREAMS', stream, '>')\n"
            "    if fresh then return {read(fresh[1][2][1][2][2]) or nil} end\n"
            "  end\n"
            "end\n"
            "return {}";

static const char list_script[] =
    PRELUDE "local found = {}\n"
            "for _, id in ipairs(call('ZREVRANGE', P .. 'shelf:' .. A[1], 0, A[2] - 1)) do\n"
            "  found[#found + 1] = read(id) or nil\n"
            "end\n"
            "return found";

static const char renew_script[] =
    PRELUDE "local t = call('HMGET', P .. 'task:' .. A[1], 'claim', 'stream', 'entry', 'cancelling')\n"
            "if t[1] ~= A[2] then return -1 end\n"
            "call('XCLAIM', t[2], 'workers', machine, 0, t[3], 'JUSTID')\n"
            "return tonumber(t[4])";

/* A few at a time, since a script stops the server. */
static const char prune_script[] =
    PRELUDE "local before = string.format('%.0f', now() - A[1] * 1e6)\n"
            "local ids = call('ZRANGEBYSCORE', P .. 'ended', '-inf', before, 'LIMIT', 0, 200)\n"
            "for _, id in ipairs(ids) do\n"
            "  local state = call('HGET', P .. 'task:' .. id, 'state') or 'all'\n"
            "  for _, set in ipairs({'ended', 'shelf:all', 'shelf:dead', 'shelf:' .. state}) do call('ZREM', P .. set, "
            "id) end\n"
            "  call('DEL', P .. 'task:' .. id, P .. 'log:' .. id)\n"
            "end\n"
            "return #ids";

static const char list_letters_script[] = PRELUDE "local found = {}\n"
                                                  "for _, key in ipairs(call('ZRANGE', P .. 'letters', 0, -1)) do\n"
                                                  "  found[#found + 1] = call('HGET', P .. 'letter:' .. key, 'body')\n"
                                                  "end\n"
                                                  "return found";

/* For good: only the taker's outbox knows whether it has the letter already. */
static const char take_letter_script[] =
    PRELUDE "local key = P .. 'letter:' .. A[1]\n"
            "if call('EXISTS', key) == 1 then call('HSETNX', key, 'taker', machine) end\n"
            "return call('HGET', key, 'taker') == machine and 0 or -1";

/* A script gives a number, of which -1 means -ESTALE; or a list for `found`, of texts or of {body, stalled, id,
 * revision}. */
static int evaluate(const char *script, const char *const *words, const Findings *found, Error *error)
{
    g_autofree char *claim_msec = g_strdup_printf("%.0f", queue_get_settings()->claim_sec * 1000);
    const char *all[24] = {"EVAL", script, "0", redis_get_prefix(), queue_get_machine(), claim_msec};
    g_autoptr(redisReply) reply = NULL;

    for (size_t i = 0; words && words[i]; i++)
        all[6 + i] = words[i];

    int r = redis_call(all, &reply, error);
    if (r < 0)
        return r;
    if (reply->type != (found ? REDIS_REPLY_ARRAY : REDIS_REPLY_INTEGER))
        return error_set(error, -EIO, "the task ledger in Redis is damaged");
    if (!found)
        return reply->integer < 0 ? error_set(error, -ESTALE, "another was first") : reply->integer > 0;

    /* A damaged one holds up no other. */
    for (size_t i = 0; i < reply->elements; i++) {
        const redisReply *item = reply->element[i];
        const Stored stored = {item->str ?: redis_get_text(item, 0), redis_get_text(item, 2), redis_get_text(item, 3),
                               item->elements > 1 && item->element[1]->integer};
        int added = item->type == REDIS_REPLY_NIL ? 0 : ledger_add_found(found, &stored, r < 0 ? NULL : error);

        r = r ?: added;
    }
    return r;
}

static int put(const Change *change, Error *error)
{
    const char *const *words =
        WORDS(change->id, change->queue, change->old_revision, change->revision, change->body,
              task_state_names[change->state], change->state >= STATE_SUCCEEDED ? "1" : "0", change->claim,
              change->cancelling ? "1" : "0", change->dead_letter ? "1" : "0", change->event ?: "",
              change->drops_log ? "1" : "0", change->letter.key, change->letter.body);
    int r = evaluate(put_script, words, NULL, error);

    return r == -EHOSTDOWN ? evaluate(put_script, words, NULL, error) : r;
}

static int get(const char *id, json_t *found, Error *error)
{
    return evaluate(PRELUDE "return {read(A[1]) or nil}", WORDS(id), &(Findings){FINDING_TASKS, found}, error);
}

static int offer(json_t *found, Error *error)
{
    return evaluate(offer_script, NULL, &(Findings){FINDING_TASKS, found}, error);
}

static int list(const char *shelf, int64_t limit, json_t *found, Error *error)
{
    return evaluate(list_script, WORDS(shelf, digits_of(limit).text), &(Findings){FINDING_TASKS, found}, error);
}

static int renew(const char *id, const char *claim, Error *error)
{
    return evaluate(renew_script, WORDS(id, claim), NULL, error);
}

static int prune(int64_t age_sec, Error *error)
{
    int r;

    while ((r = evaluate(prune_script, WORDS(digits_of(age_sec).text), NULL, error)) > 0)
        continue;
    return r;
}

static int discard(const char *id, Error *error)
{
    return evaluate(PRELUDE "call('ZADD', P .. 'ended', 'XX', 0, A[1]) return 0", WORDS(id), NULL, error)
               ?: prune(queue_get_settings()->keep_sec, error);
}

static int add_event(const char *id, const char *event, Error *error)
{
    return evaluate(PRELUDE "if call('EXISTS', P .. 'task:' .. A[1]) == 1 then add_event(A[1], A[2]) end return 0",
                    WORDS(id, event), NULL, error);
}

static int read_events(const char *id, int64_t n_skipped, int64_t limit, json_t *found, Error *error)
{
    return evaluate(PRELUDE "return call('LRANGE', P .. 'log:' .. A[1], A[2], A[3])",
                    WORDS(id, digits_of(n_skipped).text, digits_of(n_skipped + limit - 1).text),
                    &(Findings){FINDING_EVENTS, found}, error);
}

static int add_letter(const Letter *letter, Error *error)
{
    return evaluate(PRELUDE "add_letter(A[1], A[2]) return 0", WORDS(letter->key, letter->body), NULL, error);
}

static int list_letters(json_t *found, Error *error)
{
    return evaluate(list_letters_script, NULL, &(Findings){FINDING_LETTERS, found}, error);
}

static int take_letter(const char *key, Error *error)
{
    return evaluate(take_letter_script, WORDS(key), NULL, error);
}

static int remove_letter(const char *key, Error *error)
{
    return evaluate(PRELUDE "call('ZREM', P .. 'letters', A[1]) call('DEL', P .. 'letter:' .. A[1]) return 0",
                    WORDS(key), NULL, error);
}

static int listen_to(const char *topic, Error *error)
{
    g_autofree char *channel = g_strconcat(redis_get_prefix(), topic, NULL);

    return redis_subscribe(channel, error);
}

static bool has_listeners(const char *topic)
{
    g_autofree char *channel = g_strconcat(redis_get_prefix(), topic, NULL);
    g_autoptr(redisReply) reply = NULL;

    return redis_call(WORDS("PUBSUB", "NUMSUB", channel), &reply, NULL) == 0 && reply->elements == 2 &&
           reply->element[1]->integer > 0;
}

const Ledger redis_ledger = {
    .put = put,
    .get = get,
    .offer = offer,
    .list = list,
    .renew = renew,
    .prune = prune,
    .discard = discard,
    .add_event = add_event,
    .read_events = read_events,
    .add_letter = add_letter,
    .list_letters = list_letters,
    .take_letter = take_letter,
    .remove_letter = remove_letter,
    .listen = listen_to,
    .has_listeners = has_listeners,
};
