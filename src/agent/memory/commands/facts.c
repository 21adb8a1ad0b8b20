/* The commands for facts, the core, forgetting, review and dreams, and the search of sessions. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/core/model.h"
#include "agent/loop/session.h"
#include "agent/memory/commands/options.h"
#include "agent/memory/dreams/dream.h"
#include "agent/memory/facts/facts.h"
#include "agent/memory/forget/forget.h"
#include "agent/memory/journal.h"
#include "agent/memory/search/recall.h"
#include "agent/memory/settings.h"
#include "agent/memory/text/sentences.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/output.h"

#define OPTION_PERSON "person", "NAME", "Another person's memory, in place of yours"
#define OPTION_PROJECT "project", "DIR"
#define OPTION_CORE "core", NULL, "Put it into the core too"

/* What each of these commands starts with. */
typedef struct Use {
    Memory *memory;
    Scope scope;
    char *project;
    char *words; /* the arguments, from the first that is no id */
    bool as_json;
} Use;

static void use_clear(Use *use)
{
    memory_free(use->memory);
    free(use->project);
    g_free(use->words);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Use, use_clear)

static int use_start(Use *use, const Invocation *invocation, size_t n_ids, Error *error)
{
    const char *project = option_value(invocation, "project");

    use->words = join_arguments(invocation, n_ids);
    use->as_json = option_given(invocation, "json");
    if (project && !(use->project = realpath(project, NULL)))
        return error_set_errno(error, -errno, "cannot find the project %s", project);
    use->scope = (Scope){option_value(invocation, "person"), use->project};
    return input_check_utf8(use->words, "the text", error) ?: memory_open(&use->memory, error);
}

static void add_date(Table *table, int64_t time)
{
    g_autoptr(GDateTime) date = g_date_time_new_from_unix_local(time);
    g_autofree char *text = date ? g_date_time_format(date, "%F %R") : NULL;

    table_add(table, "%s", text ?: "");
}

static char *list_notes(const Item *fact)
{
    const char *replaces = json_get_string(fact->details, "replaces");
    GString *notes = g_string_new(provenance_names[fact->provenance]);

    g_string_append(notes, fact->kind == ITEM_LESSON ? ", lesson" : "");
    g_string_append(notes, json_get(fact->details, "core") ? ", core" : "");
    g_string_append(notes, fact->local_only ? ", local-only" : "");
    g_string_append(notes, fact->replaced_by ? ", replaced" : "");
    if (fact->person)
        g_string_append_printf(notes, ", of %s", fact->person);
    if (fact->project)
        g_string_append_printf(notes, ", in %s", fact->project);
    if (replaces)
        g_string_append_printf(notes, ", would replace %s", replaces);
    return g_string_free(notes, FALSE);
}

static int report_facts(const Use *use, const GPtrArray *facts, const char *if_empty, Error *error)
{
    g_autoptr(Table) table = table_new_titled("ID TIME TRUST TEXT");
    g_autoptr(json_t) all = json_array();

    for (size_t i = 0; i < facts->len; i++) {
        const Item *fact = facts->pdata[i];
        g_autofree char *notes = list_notes(fact), *line = text_to_line(fact->text, SIZE_MAX);
        g_autoptr(GPtrArray) sources = NULL;
        json_t *entry = item_to_json(fact);

        json_array_append_new(all, entry);
        if (memory_list_sources(use->memory, fact->id, &sources, error) < 0)
            return error->code;
        json_object_set_new(entry, "sources", ids_to_json(sources));
        table_add(table, "%s", fact->id);
        add_date(table, fact->time);
        table_add(table, "%s", notes);
        table_add(table, "%s", line);
    }
    table_report(table, all, use->as_json, if_empty);
    return 0;
}

typedef struct Storing {
    Item *fact;
    const char *replaces;
    bool into_core;
} Storing;

/* If the core refuses it, nothing is stored. */
static int store_fact(Memory *memory, void *data, Error *error)
{
    const Storing *storing = data;
    int r = facts_remember(memory, storing->fact, storing->replaces, error);

    return r < 0 || !storing->into_core ? r : facts_promote(memory, storing->fact->id, INT64_MAX, error) ?: r;
}

static int read_importance(const char *text, double *ret, Error *error)
{
    char *end;
    double value = g_ascii_strtod(text, &end);

    if (end == text || *end || !(value >= 0 && value <= 1))
        return error_set(error, -EINVAL, "--importance takes a number from 0 to 1, not '%s'", text);
    *ret = value;
    return 0;
}

static int store(const Invocation *invocation, const char *replaces, Error *error)
{
    const char *importance = option_value(invocation, "importance");
    g_autoptr(Item) fact = NULL, old = NULL;
    g_auto(Use) use = {0};

    if (use_start(&use, invocation, replaces != NULL, error) < 0 ||
        (replaces && memory_get_in_scope(use.memory, use.scope, replaces, &old, error) < 0) ||
        fact_new(use.scope, use.words, option_given(invocation, "local-only") ? MARK_LOCAL_ONLY : 0, PROVENANCE_PERSON,
                 "person", &fact, error) < 0 ||
        (importance && read_importance(importance, &fact->importance, error) < 0))
        return error->code;

    int r = memory_change(use.memory, store_fact, &(Storing){fact, replaces, option_given(invocation, "core")}, error);
    if (r < 0)
        return r;

    g_autoptr(json_t) result =
        json_pack("{so ss}", "id", json_string_lossy(fact->id, -1), "outcome", fact_outcome_names[r]);
    if (use.as_json)
        output_json(result);
    else
        output_line("%s", fact->id);
    return 0;
}

static int run_remember(const Invocation *invocation, Error *error)
{
    return store(invocation, NULL, error);
}

static int run_update(const Invocation *invocation, Error *error)
{
    return store(invocation, argument_at(invocation, 0), error);
}

static int run_list(const Invocation *invocation, Error *error)
{
    g_autoptr(GPtrArray) facts = NULL;
    g_auto(Use) use = {0};

    return use_start(&use, invocation, 0, error) ?: facts_list(use.memory, use.scope, option_given(invocation, "all"), &facts, error)
           ?: report_facts(&use, facts, "There are no facts yet.", error);
}

static int run_history(const Invocation *invocation, Error *error)
{
    g_autoptr(GPtrArray) versions = NULL;
    g_auto(Use) use = {0};

    return use_start(&use, invocation, 0, error) ?: facts_list_history(use.memory, use.words, &versions, error) ?: report_facts(&use, versions, "", error);
}

static int run_core(const Invocation *invocation, Error *error)
{
    const char *folder = option_value(invocation, "project") ?: ".";
    g_autofree char *project = realpath(folder, NULL);
    Scope scope = {option_value(invocation, "person"), project};

    if (!project)
        return error_set_errno(error, -errno, "cannot find the project %s", folder);

    g_autoptr(GPtrArray) paths = core_list_files(scope), problems = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *text = core_render(scope, problems);
    g_autoptr(json_t) result = json_pack("{ss sI sI s[]}", "text", text, "tokens", (json_int_t)estimate_tokens(text),
                                         "max_tokens", (json_int_t)memory_settings()->core_tokens, "files");
    for (size_t i = 0; i < paths->len; i++)
        json_array_append_new(json_get(result, "files"), json_string_lossy(paths->pdata[i], -1));
    for (size_t i = 0; i < problems->len; i++)
        notice("Note: %s.", (char *)problems->pdata[i]);
    if (option_given(invocation, "json")) {
        output_json(result);
        return 0;
    }
    for (size_t i = 0; i < paths->len; i++)
        output_line("%s%s", (char *)paths->pdata[i], access(paths->pdata[i], F_OK) == 0 ? "" : " (not there yet)");
    if (text[0]) {
        output_write("\n");
        output_write(text);
        output_write("\n");
    }
    return 0;
}

static bool person_agrees(void)
{
    char answer[16];

    notice("Remove all this for good? [y/N]");
    return fgets(answer, sizeof answer, stdin) && g_ascii_tolower(answer[0]) == 'y';
}

static void report_forgetting(const Use *use, const Forgetting *forgetting)
{
    g_autoptr(json_t) result = forgetting_to_json(forgetting);
    g_autofree char *text = forgetting_describe(forgetting, false);

    json_object_set_new(result, "removed", json_boolean(!forgetting->dry));
    if (use->as_json)
        output_json(result);
    else
        output_write(text);
}

static int run_forget(const Invocation *invocation, Error *error)
{
    bool is_sure = option_given(invocation, "yes");
    g_auto(Use) use = {0};
    g_autoptr(Forgetting) forgetting = NULL;

    int r = use_start(&use, invocation, 0, error) ?: forgetting_new(use.memory, use.scope, use.words, &forgetting, error)
            ?: forgetting_run(forgetting, !is_sure, error);
    if (r <= 0)
        return r
                   ?: error_set(error, -ENOENT,
                                "nothing in memory has that id or those words; see 'llm-agent memory search'");

    report_forgetting(&use, forgetting);
    if (!is_sure && (use.as_json || !isatty(STDIN_FILENO) || !person_agrees()))
        return error_set(error, -ECANCELED, "nothing was removed; --yes removes it");
    if (!is_sure && forgetting_run(forgetting, false, error) < 0)
        return error->code;
    notice("Forgotten. %s", forgetting_limits);
    return 0;
}

static int decide(Memory *memory, void *data, Error *error)
{
    const Invocation *invocation = data;
    const GPtrArray *approved = option_values(invocation, "approve"), *rejected = option_values(invocation, "reject");
    int r = 0;

    for (size_t i = 0; r == 0 && rejected && i < rejected->len; i++)
        r = review_decide(memory, rejected->pdata[i], false, error);
    for (size_t i = 0; r == 0 && approved && i < approved->len; i++)
        r = review_decide(memory, approved->pdata[i], true, error);
    for (size_t i = 0; r == 0 && approved && option_given(invocation, "core") && i < approved->len; i++)
        r = facts_promote(memory, approved->pdata[i], INT64_MAX, error);
    return r;
}

static int run_review(const Invocation *invocation, Error *error)
{
    g_autoptr(GPtrArray) waiting = NULL;
    g_auto(Use) use = {0};

    if (option_given(invocation, "core") && !option_given(invocation, "approve"))
        return error_set(error, -EINVAL, "--core goes with --approve");
    return use_start(&use, invocation, 0, error) ?: memory_change(use.memory, decide, (void *)invocation, error)
           ?: review_list(use.memory, &waiting, error) ?: report_facts(&use, waiting, "Nothing waits for a review.", error);
}

static int run_dream(const Invocation *invocation, Error *error)
{
    g_autoptr(Cancel) cancel = cancel_new(NULL, 0);
    g_autoptr(json_t) report = json_object();
    g_autoptr(Table) table = table_new(2);
    const char *what;
    json_t *count;

    cancel_on_signals(cancel);
    status_set("Dreaming...");
    int r = memory_dream_now(option_value(invocation, "model"), report, cancel, error);
    status_clear();
    json_object_foreach(report, what, count) {
        g_autofree char *words = g_strdelimit(g_strdup(what), "_", ' ');

        table_add(table, "%s", words);
        table_add(table, "%lld", json_integer_value(count));
    }
    if (option_given(invocation, "json"))
        output_json(report);
    else if (json_object_size(report) > 0)
        table_print(table);
    else if (r == 0)
        notice("There was nothing new.");
    return r;
}

static int run_session_search(const Invocation *invocation, Error *error)
{
    g_autoptr(Table) table = table_new_titled("SESSION TIME SPEAKER TEXT");
    int max_hits = count_option(invocation, "limit", MAX_HITS, 10, error);
    g_autoptr(json_t) all = json_array();
    g_autoptr(GPtrArray) hits = NULL;
    g_auto(Use) use = {0};

    if (max_hits < 0)
        return max_hits;
    /* Imported conversations are turns too, and are passed over below. */
    if (use_start(&use, invocation, 0, error) < 0 || journal_catch_up(use.memory, NULL, error) < 0 ||
        memory_search(use.memory,
                      &(Query){use.words, 10 * (size_t)max_hits, .kinds = 1U << ITEM_TURN, .person = use.scope.person,
                               .project = use.scope.project, .with_suspect = true},
                      &hits, error) < 0)
        return error->code;

    for (size_t i = 0; i < hits->len && json_array_size(all) < (size_t)max_hits; i++) {
        const Item *turn = ((Hit *)hits->pdata[i])->item;
        g_autofree char *line = item_render(turn, DEPTH_LINE, use.words);

        if (!json_get(turn->details, "seq"))
            continue;

        json_t *entry = item_to_json(turn);
        json_object_set(entry, "session", json_get(entry, "thread"));
        json_array_append_new(all, entry);
        table_add(table, "%s", turn->thread ?: "");
        add_date(table, turn->time);
        table_add(table, "%s", turn->title ?: "");
        table_add(table, "%s", line);
    }
    table_report(table, all, use.as_json, "No session matches.");
    return 0;
}

static int run_session_remove(const Invocation *invocation, Error *error)
{
    g_autofree char *id = NULL;

    return session_resolve(argument_at(invocation, 0), &id, error) ?: session_remove(id, error) ?: forget_session(id, error);
}

static const Option remember_options[] = {
    {OPTION_PROJECT, "Only for this project"},
    {OPTION_PERSON},
    {OPTION_CORE},
    {"importance", "N", "From 0 to 1"},
    {"local-only", NULL, "Keep it from every model that leaves this machine"},
    {OPTION_JSON},
    {0},
};
const Command memory_remember_command = {"memory remember", "TEXT...",        "Store a fact", 1,
                                         ANY_NUMBER,        remember_options, run_remember};

static const Option update_options[] = {{OPTION_PERSON}, {OPTION_CORE}, {OPTION_JSON}, {0}};
const Command memory_update_command = {
    "memory update", "ID TEXT...", "Replace a fact, which stays in its history", 2, ANY_NUMBER,
    update_options,  run_update};

static const Option forget_options[] = {
    {"yes", NULL, "Remove it without asking", 'y'}, {OPTION_PERSON}, {OPTION_JSON}, {0}};
const Command memory_forget_command = {
    "memory forget", "ID|WORDS...", "Remove a thing from the memory and the sessions", 1, ANY_NUMBER,
    forget_options,  run_forget};

static const Option list_options[] = {{"all", NULL, "With those that were replaced", 'a'},
                                      {OPTION_PROJECT, "Only those that hold in this project"},
                                      {OPTION_PERSON},
                                      {OPTION_JSON},
                                      {0}};
const Command memory_list_command = {"memory list", "", "List facts and lessons", 0, 0, list_options, run_list};

const Command memory_history_command = {"memory history", "ID",       "Show all versions of a fact", 1, 1,
                                        json_option_only, run_history};

static const Option core_options[] = {
    {OPTION_PROJECT, "This project, in place of the current folder"}, {OPTION_PERSON}, {OPTION_JSON}, {0}};
const Command memory_core_command = {"memory core", "",      "Show the files that are in every prompt", 0, 0,
                                     core_options,  run_core};

static const Option review_options[] = {
    {"approve", "ID", "Take it as your own word"}, {"reject", "ID", "Remove it"}, {OPTION_CORE}, {OPTION_JSON}, {0}};
const Command memory_review_command = {
    "memory review", "", "List, approve or reject what came from outside", 0, 0, review_options, run_review};

static const Option dream_options[] = {{"model", "MODEL", "The model that dreams", 'm'}, {OPTION_JSON}, {0}};
const Command memory_dream_command = {
    "memory dream", "", "Distil sessions into facts, lessons and summaries", 0, 0, dream_options, run_dream};

static const Option search_options[] = {{"limit", "N", "The most turns to list", 'k'},
                                        {OPTION_PROJECT, "Only this project's sessions"},
                                        {OPTION_PERSON},
                                        {OPTION_JSON},
                                        {0}};
const Command session_search_command = {
    "session search", "QUERY...", "Search the logs of all sessions", 1, ANY_NUMBER, search_options, run_session_search};

const Command session_remove_command = {
    "session remove", "SESSION", "Remove a session, and its turns from memory", 1, 1, NULL, run_session_remove};
