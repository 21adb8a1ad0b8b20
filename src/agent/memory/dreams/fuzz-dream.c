/* A session's log, and what a model answers in a dream about it. Whatever that is, the dream leaves nothing to do, and
 * no fact has a number that was never said, or is trusted more than those who spoke. */
#include "agent-fuzz.h"
#include "agent/loop/session-list.h"
#include "agent/memory/dreams/dream.h"
#include "agent/memory/facts/facts.h"

static void check_fact(Memory *memory, const Item *fact)
{
    g_autoptr(GPtrArray) sources = NULL;
    g_autoptr(GString) said = g_string_new(NULL);
    Provenance best = PROVENANCE_SUSPECT;
    Error error = {0};

    assert_utf8(fact->text);
    g_assert_cmpint(memory_list_sources(memory, fact->id, &sources, &error), ==, 0);
    g_assert_cmpuint(sources->len, >, 0);
    for (size_t i = 0; i < sources->len; i++) {
        g_autoptr(Item) turn = NULL;

        g_assert_cmpint(memory_get(memory, sources->pdata[i], &turn, &error), ==, 0);
        g_string_append(said, turn->text);
        best = MIN(best, turn->provenance);
    }
    g_assert_cmpint(fact->provenance, >=, best);
    /* Digits may stand for a number that was spelled out, but not four of them. */
    if (fact->kind == ITEM_FACT && g_regex_match_simple("\\b[0-9]{4,}\\b", fact->text, 0, 0))
        g_assert_nonnull(strpbrk(said->str, G_CSET_DIGITS));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *log = parts_take(&parts);
    g_autoptr(json_t) report = json_object();
    g_autoptr(GPtrArray) facts = NULL;
    g_autoptr(Memory) memory = NULL;
    Error error = {0};

    home_remove(MEMORY_FOLDER);
    home_remove("USER.md");
    home_remove("core");
    g_free(fuzz_write_file(SESSION_FOLDER "/0123456789ab.jsonl", log->str, log->len));
    outside_play(&parts);
    g_assert_cmpint(memory_open(&memory, &error), ==, 0);
    if (memory_dream_now(NULL, report, NULL, &error) < 0)
        g_error("the dream failed: %s", error.message);

    size_t n_questions = outside_count("question");
    g_assert_cmpint(memory_dream_now(NULL, report, NULL, &error), ==, 0);
    g_assert_cmpuint(outside_count("question"), ==, n_questions);
    g_assert_cmpint(facts_list(memory, (Scope){0}, true, &facts, &error), ==, 0);
    for (size_t i = 0; i < facts->len; i++)
        check_fact(memory, facts->pdata[i]);
}
