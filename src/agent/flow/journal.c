#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/core/config.h"
#include "agent/flow/journal-store.h"
#include "agent/tasks/queue.h"
#include "agent/tasks/redis.h"
#include "base/random.h"

/* A record wraps values that were within their limits when they were made. */
static const JsonLimits limits = {JSON_MAX_DEPTH, INT64_MAX};

struct Journal {
    const JournalStore *type;
    void *store;
    Claim claim;
    int64_t n_entries;
};

typedef struct Listing {
    json_t *summaries;
    char *holder; /* of the last */
} Listing;

typedef struct Reading {
    JournalFunc func;
    void *data;
    int64_t n_entries;
} Reading;

/* Names a living process for those who share its boot and its process ids; NULL if there is none. */
static char *name_process(const char *pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%s/stat", pid), *status = NULL;

    if (!g_file_get_contents(path, &status, NULL, NULL) || !strrchr(status, ')'))
        return NULL;

    /* From the third field on. The 22nd is its start, which tells it from a later one with the same id. */
    g_auto(GStrv) fields = g_strsplit(strrchr(status, ')') + 2, " ", 21);
    return g_strv_length(fields) > 19 && fields[0][0] != 'Z' ? g_strdup_printf("%s %s ", pid, fields[19]) : NULL;
}

static char *name_place(void)
{
    g_autofree char *boot = NULL;
    struct stat pids = {0}, times = {0};

    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL) ||
        stat("/proc/self/ns/pid", &pids) < 0)
        return NULL;
    stat("/proc/self/ns/time", &times);
    return g_strdup_printf("%s-%ju-%ju-%u ", g_strstrip(boot), (uintmax_t)pids.st_ino, (uintmax_t)times.st_ino,
                           getuid());
}

static char *name_holder(void)
{
    g_autofree char *pid = g_strdup_printf("%d", getpid()), *place = name_place(), *process = name_process(pid);
    char token[17];

    return g_strconcat(place && process ? place : "", process ?: "", random_hex(token, sizeof token), NULL);
}

static bool is_surely_gone(const char *holder)
{
    g_autofree char *place = name_place();

    if (!place || !g_str_has_prefix(holder, place))
        return false;
    holder += strlen(place);

    g_autofree char *pid = g_strndup(holder, strspn(holder, G_CSET_DIGITS)), *process = name_process(pid);
    return !process || !g_str_has_prefix(holder, process);
}

bool journal_exists(void)
{
    g_autofree char *path = g_build_filename(state_dir(), JOURNAL_FILE, NULL);

    return redis_is_configured() || access(path, F_OK) == 0;
}

int journal_open(Journal **ret, Error *error)
{
    Journal journal = {redis_is_configured() ? &redis_journal : &sqlite_journal};

    int r = journal.type->open(&journal.store, error);
    if (r >= 0)
        *ret = g_memdup2(&journal, sizeof journal);
    return r;
}

void journal_close(Journal *journal)
{
    if (!journal)
        return;
    /* If this fails, the lease runs out. */
    journal->claim.lease_msec = 0;
    if (journal->claim.holder)
        journal->type->claim(journal->store, &journal->claim, journal->claim.holder, &(Error){0});
    journal->type->close(journal->store);
    g_free(journal->claim.holder);
    g_free(journal);
}

static int parse(const char *text, json_t **ret, Error *error)
{
    return json_parse(text, strlen(text), &limits, ret, error) < 0 ? error_prefix(error, "the journal is damaged") : 0;
}

int journal_create(Journal *journal, const char *id, const json_t *summary, const json_t *records, Error *error)
{
    g_autofree char *text = json_to_text(records), *summary_text = json_to_text(summary);

    int r = journal->type->create(journal->store, id, &(Entry){0, text, summary_text, .sync = true}, error);
    return r == 0 ? error_set(error, -EEXIST, "there is a run %s already", id) : MIN(r, 0);
}

/* Whether it has all that its readers take for granted. */
static bool is_summary(const json_t *summary)
{
    const json_t *wait;
    size_t i;

    json_array_foreach(json_get(summary, "waits"), i, wait)
        if (!json_get_string(wait, "id") || !json_get_string(wait, "step") || !json_get_string(wait, "question"))
            return false;
    return json_is_object(summary) && (!json_get(summary, "ended") || json_get_string(summary, "outcome"));
}

static int add_summary(const char *id, const char *text, const char *holder, void *data, Error *error)
{
    Listing *listing = data;
    g_autoptr(json_t) summary = NULL;

    if (parse(text, &summary, error) < 0)
        return error->code;
    if (!is_summary(summary))
        return error_set(error, -EINVAL, "the journal is damaged: the summary of the run %s lacks a part", id);
    json_object_set_new(summary, "id", json_string(id));
    if (holder && !is_surely_gone(holder))
        json_object_set_new(summary, "held", json_true());
    json_array_append(listing->summaries, summary);
    g_free(listing->holder);
    listing->holder = g_strdup(holder);
    return 0;
}

static int list(Journal *journal, const char *id, bool only_open, json_t **ret, char **ret_holder, Error *error)
{
    g_autoptr(json_t) summaries = json_array();
    Listing listing = {summaries};

    int r = journal->type->list(journal->store, id, only_open, add_summary, &listing, error);
    g_autofree char *holder = listing.holder;
    if (r < 0)
        return r;
    if (id && json_array_size(summaries) == 0)
        return error_set(error, -ENOENT, "there is no run %s; see 'llm-agent flow list'", id);
    *ret = json_incref(id ? json_array_get(summaries, 0) : summaries);
    if (ret_holder)
        *ret_holder = g_steal_pointer(&holder);
    return 0;
}

int journal_list(Journal *journal, bool only_open, json_t **ret, Error *error)
{
    return list(journal, NULL, only_open, ret, NULL, error);
}

int journal_get(Journal *journal, const char *id, json_t **ret, Error *error)
{
    return list(journal, id, false, ret, NULL, error);
}

static int read_entry(const char *text, void *data, Error *error)
{
    g_autoptr(json_t) records = NULL;
    Reading *reading = data;

    int r = parse(text, &records, error);
    for (size_t i = 0; r >= 0 && i < json_array_size(records); i++)
        r = reading->func(json_array_get(records, i), reading->data, error);
    reading->n_entries++;
    return r;
}

int journal_read(Journal *journal, const char *id, JournalFunc func, void *data, Error *error)
{
    Reading reading = {func, data};

    int r = journal->type->read(journal->store, id, read_entry, &reading, error);
    journal->n_entries = reading.n_entries;
    return r;
}

int journal_claim(Journal *journal, const char *id, Error *error)
{
    g_autofree char *former = NULL, *holder = name_holder();
    g_autoptr(json_t) summary = NULL;
    Claim claim = {.holder = holder, .lease_msec = (int64_t)(queue_get_settings()->claim_sec * 1000)};

    int r = list(journal, id, false, &summary, &former, error);
    if (r < 0)
        return r;
    g_strlcpy(claim.id, id, sizeof claim.id);
    if (!json_get(summary, "held"))
        r = journal->type->claim(journal->store, &claim, former ?: "", error);
    if (r <= 0)
        return r ?: error_set(error, -EBUSY, "another process is working on the run %s", id);
    journal->claim = claim;
    journal->claim.holder = g_steal_pointer(&holder);
    return 0;
}

static int check_claim(const Journal *journal, int r, Error *error)
{
    return r == 0 ? error_set(error, -ESTALE, "this process has lost its claim on the run %s", journal->claim.id)
                  : MIN(r, 0);
}

int journal_renew(Journal *journal, Error *error)
{
    return check_claim(journal, journal->type->claim(journal->store, &journal->claim, journal->claim.holder, error),
                       error);
}

int journal_append(Journal *journal, const json_t *records, const json_t *summary, bool sync, Error *error)
{
    g_autofree char *text = json_to_text(records), *summary_text = summary ? json_to_text(summary) : NULL;
    Entry entry = {journal->n_entries, text, summary_text, json_get(summary, "ended") != NULL, sync};

    int r = journal->type->append(journal->store, &journal->claim, &entry, error);
    journal->n_entries += r > 0;
    return check_claim(journal, r, error);
}

int journal_remove(Journal *journal, Error *error)
{
    return check_claim(journal, journal->type->remove(journal->store, &journal->claim, error), error);
}

int journal_answer(Journal *journal, const char *id, const char *key, const json_t *answer, Error *error)
{
    g_autofree char *text = json_to_text(answer);

    int r = journal->type->answer(journal->store, id, key, text, error);
    return r == 0 ? error_set(error, -EALREADY, "%s has its answer already", key) : MIN(r, 0);
}

static int take_answer(const char *text, void *data, Error *error)
{
    return parse(text, data, error);
}

int journal_get_answer(Journal *journal, const char *id, const char *key, json_t **ret, Error *error)
{
    *ret = NULL;
    return journal->type->get_answer(journal->store, id, key, take_answer, ret, error);
}
