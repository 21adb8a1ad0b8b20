/* The bodies of a task's row, of its event and of a letter; then replies of Redis, as JSON in which an object stands
 * for its text. What a ledger hands out is whole, a task that can be read can be cancelled, and a damaged one keeps no
 * other from being offered. */
#include "agent-fuzz.h"
#include "agent/flow/journal-store.h"
#include "agent/tasks/redis.h"
#include "agent/tasks/states.h"

STAND_IN(redis_call);

static Parts *replies;

static redisReply *make_reply(const json_t *value)
{
    redisReply *reply = g_new0(redisReply, 1);

    if (json_is_array(value)) {
        reply->type = REDIS_REPLY_ARRAY;
        reply->elements = json_array_size(value);
        reply->element = g_new(redisReply *, reply->elements);
        for (size_t i = 0; i < reply->elements; i++)
            reply->element[i] = make_reply(json_array_get(value, i));
    } else if (json_is_string(value) || json_is_object(value)) {
        reply->type = REDIS_REPLY_STRING;
        reply->str = json_is_string(value) ? g_strdup(json_string_value(value)) : json_to_text(value);
        reply->len = strlen(reply->str);
    } else {
        reply->type = json_is_integer(value) ? REDIS_REPLY_INTEGER : REDIS_REPLY_NIL;
        reply->integer = json_integer_value(value);
    }
    return reply;
}

int fake_redis_call(const char *const *words, redisReply **ret, Error *error)
{
    if (!replies || parts_are_over(replies))
        return error_set(error, -EHOSTDOWN, "the input is over");

    g_autoptr(json_t) value = parts_take_json(replies);
    if (ret)
        *ret = make_reply(value);
    return 0;
}

static void assert_all_have(const json_t *found, const char *const *names)
{
    for (size_t i = 0; i < json_array_size(found); i++) {
        g_assert_true(json_is_object(json_array_get(found, i)));
        for (const char *const *name = names; *name; name++)
            g_assert_nonnull(json_get_string(json_array_get(found, i), *name));
    }
}

static void check_reading(const Ledger *from)
{
    g_autoptr(json_t) tasks = json_array(), events = json_array(), letters = json_array();
    Error error = {0};

    fuzz_succeeded(from->list("all", 9, tasks, &error), &error);
    fuzz_succeeded(from->read_events("a", 0, 9, events, &error), &error);
    fuzz_succeeded(from->list_letters(letters, &error), &error);
    assert_all_have(tasks, WORDS("id", "kind", "state", "revision"));
    assert_all_have(events, WORDS(NULL));
    assert_all_have(letters, WORDS("key", "address", "text"));
}

/* Makes it end, whatever its body is. */
static void remove_row(const char *id, const char *revision)
{
    const Change end = {id, SHARED_QUEUE, revision, "x", "", STATE_LOST, ""};

    g_assert_cmpint(sqlite_ledger.put(&end, NULL) ?: sqlite_ledger.discard(id, NULL), ==, 0);
}

static void check_sqlite(const char *body, const char *event, const char *letter)
{
    const Change row = {"a", SHARED_QUEUE, "", "r", body, STATE_QUEUED, "", .event = event, .letter = {"k", letter}};
    g_autoptr(json_t) offered = json_array(), order = json_pack("{ss}", "prompt", "Tea"), task = NULL, all = NULL;
    Error error = {0};

    g_assert_cmpint(sqlite_ledger.put(&row, NULL) ?: task_submit(&(TaskOrder){"agent", order, "b"}, NULL, &error), ==,
                    0);
    check_reading(&sqlite_ledger);
    g_assert_cmpint(sqlite_ledger.offer(offered, NULL), ==, 0);
    g_assert_cmpuint(json_array_size(offered), ==, 1);

    bool is_whole = fuzz_succeeded(task_list("all", 9, &all, &error), &error);
    g_assert_cmpint(task_cancel("a", &error), !=, is_whole ? -EIO : 0);
    g_assert_true(is_whole == (task_read("a", &task, &error) == 0 && task_has_ended(task)));

    remove_row("a", json_get_string(task, "revision") ?: "r");
    g_assert_cmpint(sqlite_ledger.remove_letter("k", NULL), ==, 0);
    home_empty_ledger();
}

static int check_entry(const char *text, void *data, Error *error)
{
    g_assert_nonnull(text);
    return 0;
}

static int check_summary(const char *id, const char *summary, const char *holder, void *data, Error *error)
{
    g_assert_true(id && summary);
    return 0;
}

static void check_redis(void)
{
    Error error = {0};

    check_reading(&redis_ledger);

    int r = redis_ledger.renew("a", "c", &error);
    g_assert_true(!fuzz_succeeded(MIN(r, 0), &error) || r <= CLAIM_CANCELLING);
    redis_ledger.has_listeners(TOPIC_WORK);
    fuzz_succeeded(redis_journal.open(&(void *){NULL}, &error), &error);
    fuzz_succeeded(redis_journal.list(NULL, NULL, false, check_summary, NULL, &error), &error);
    fuzz_succeeded(redis_journal.read(NULL, "a", check_entry, NULL, &error), &error);
    fuzz_succeeded(redis_journal.get_answer(NULL, "a", "k", check_entry, NULL, &error), &error);
    r = redis_journal.answer(NULL, "a", "k", "yes", &error);
    g_assert_true(r == 0 || r == 1 || r == -EHOSTDOWN);
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const char *body = parts_take(&parts)->str, *event = parts_take(&parts)->str;

    check_sqlite(body, event, parts_take(&parts)->str);
    replies = &parts;
    check_redis();
    replies = NULL;
}
