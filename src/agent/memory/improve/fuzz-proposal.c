/* What a model drafts from a bad rating, and then what it says as a judge. A proposal that is open hides nothing from
 * its reviewer and is one rule or one valid skill, and a score is on its scale. */
#include <fcntl.h>
#include <unistd.h>

#include "agent-fuzz.h"
#include "agent/memory/improve/proposals.h"
#include "agent/memory/improve/suite.h"
#include "agent/skills/skill.h"
#include "base/files.h"

static void start_over(Memory *memory)
{
    g_autoptr(json_t) rating = json_pack("{ss ss ss ss ss}", "id", "1", "rating", "bad", "note", "Be brief", "prompt",
                                         "Tea?", "answer", "Well now");
    Error error = {0};

    g_assert_cmpint(database_execute(memory_get_database(memory), "DELETE FROM proposals", &error), ==, 0);
    g_assert_cmpint(shelf_put(memory, SHELF_RATINGS, rating, &error), ==, 0);
}

static void check_open(const json_t *proposal)
{
    const char *text = reply_text(proposal, "text"), *name = json_get_string(proposal, "name");
    g_autoptr(Skill) skill = NULL;

    assert_printable(text, name ? "\n\t" : "");
    g_assert_null(strstr(text, "\u202e") ?: strstr(text, "\u200b"));
    g_assert_true(text[0] && entry_is(proposal, "kind", name ? "skill" : "instruction"));
    if (!name)
        return;
    g_assert_cmpint(skill_parse(text, name, &skill, NULL), ==, 0);
    g_assert_cmpstr(skill->name, ==, name);
    g_assert_false(skill->flaw || skill->for_person_only);
}

static void check_draft(void)
{
    /* It looks for skills of the same name in the current folder. */
    auto_close int here = open(".", O_PATH | O_CLOEXEC);
    g_autoptr(json_t) proposal = NULL;
    Error error = {0};

    g_assert_no_errno(chdir(fuzz_folder()));
    fuzz_succeeded(proposal_draft(NULL, NULL, NULL, &proposal, &error), &error);
    g_assert_no_errno(fchdir(here));
    g_assert_true(proposal || error.code == -EBADMSG);
    if (entry_is(proposal, "state", "open"))
        check_open(proposal);
}

static void check_judge(void)
{
    g_autoptr(json_t) test = json_pack("{ss ss}", "rubric", "Brief", "prompt", "Tea?");
    g_autoptr(json_t) present = json_pack("{ss}", "answer", "Well now"), proposed = json_pack("{ss}", "answer", "Yes");
    const char *winner = NULL;
    Error error = {0};

    if (!fuzz_succeeded(judge_pair((Asker){0}, test, present, proposed, &winner, &error), &error))
        return;

    double old = json_number_value(json_get(present, "score")), new = json_number_value(json_get(proposed, "score"));
    g_assert_true(MIN(old, new) >= 1 && MAX(old, new) <= MAX_SCORE);
    g_assert_true(g_str_equal(winner, "tie") || g_str_equal(winner, "proposed") == (new > old));
}

FUZZ_TARGET(input)
{
    static Memory *memory;
    g_auto(Parts) parts = parts_split(input);

    if (!memory)
        g_assert_cmpint(memory_open(&memory, &(Error){0}), ==, 0);
    start_over(memory);
    outside_play(&parts);
    check_draft();
    check_judge();
}
