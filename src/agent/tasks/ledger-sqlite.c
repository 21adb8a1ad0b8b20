/* The ledger in tasks/ledger.db. Processes wake each other by touching a file beside it, which inotify reports. */
#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "agent/tasks/files.h"
#include "agent/tasks/ledger.h"
#include "agent/tasks/queue.h"
#include "base/database.h"
#include "base/files.h"

static const char schema[] =
    "CREATE TABLE tasks (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, revision TEXT NOT NULL,"
    "  state TEXT NOT NULL, changed INTEGER NOT NULL, ended INTEGER, dead INTEGER NOT NULL, claim TEXT NOT NULL,"
    "  cancelling INTEGER NOT NULL, boot TEXT NOT NULL, claimed_until INTEGER NOT NULL, body TEXT NOT NULL);"
    "CREATE INDEX tasks_by_state ON tasks (state, changed);"
    "CREATE INDEX tasks_by_end ON tasks (ended);"
    "CREATE TABLE events (task TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE, seq INTEGER NOT NULL,"
    "  body TEXT NOT NULL, PRIMARY KEY (task, seq));"
    "CREATE TABLE letters (key TEXT NOT NULL UNIQUE, body TEXT NOT NULL)";
static const char *const formats[] = {schema, NULL};

/* Claims go by the monotonic clock of one boot, so neither a suspend nor a jump of the time ends them. */
#define STALLED "(state = 'running' AND (boot != :boot OR claimed_until < :clock))"
#define SELECT_TASKS "SELECT body, id, revision, " STALLED " FROM tasks "

static GRecMutex lock;
static sqlite3 *db;
static char *boot;

static int open_database(Error *error)
{
    g_autofree char *path = task_file_path("ledger.db");

    int r = state_make_folder("tasks", NULL, error) ?: database_open_shared(path, formats, &db, error);
    if (r < 0)
        return r;
    r = database_execute(db,
                         "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; "
                         "PRAGMA cache_size = -256",
                         error);
    if (r < 0)
        g_clear_pointer(&db, sqlite3_close);
    else if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL))
        boot = g_strdup("");
    return r;
}

static void bind_all(sqlite3_stmt *statement, const char *const *words)
{
    int64_t clock_usec = g_get_monotonic_time();
    const struct {
        const char *name;
        int64_t value;
    } times[] = {
        {":clock", clock_usec},
        {":until", clock_usec + (int64_t)(queue_get_settings()->claim_sec * G_USEC_PER_SEC)},
        {":now", g_get_real_time()},
    };

    for (int i = 0; words && words[i]; i++) {
        const char name[] = {':', (char)('a' + i), '\0'};

        sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, name), words[i], -1, SQLITE_STATIC);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        sqlite3_bind_int64(statement, sqlite3_bind_parameter_index(statement, times[i].name), times[i].value);
    sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, ":boot"), boot, -1, SQLITE_STATIC);
}

static int add_row(sqlite3_stmt *statement, const Findings *found, Error *error)
{
    Stored stored = {(const char *)sqlite3_column_text(statement, 0)};

    if (found->kind == FINDING_TASKS) {
        stored.id = (const char *)sqlite3_column_text(statement, 1);
        stored.revision = (const char *)sqlite3_column_text(statement, 2);
        stored.stalled = sqlite3_column_int(statement, 3);
    }
    return ledger_add_found(found, &stored, error);
}

/* The words are :a, :b and so on. Returns the number of rows. */
static int query(const char *sql, const char *const *words, const Findings *found, Error *error)
{
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);
    g_autoptr(sqlite3_stmt) statement = NULL;
    int n_rows = 0, damage = 0;

    int r = (db ? 0 : open_database(error)) ?: database_prepare(db, sql, &statement, error);
    if (r < 0)
        return r;
    bind_all(statement, words);
    for (; (r = database_run(statement, error)) == DATABASE_ROW; n_rows++) {
        if (!found)
            continue;
        /* A damaged row holds up no other. */
        int added = add_row(statement, found, damage < 0 ? NULL : error);
        if (added == 0 && found->one_is_enough)
            return 1;
        damage = damage ?: added;
    }
    return r < 0 ? r : damage ?: n_rows;
}

static int run(const char *sql, const char *const *words, const Findings *found, Error *error)
{
    int r = query(sql, words, found, error);

    return MIN(r, 0);
}

static void ring(const char *topic)
{
    int fd = task_file_open(topic, O_WRONLY, NULL);

    fd_close(&fd);
}

static int insert_event(const char *id, const char *event, Error *error)
{
    return run("INSERT INTO events SELECT id, (SELECT ifnull(max(seq), 0) + 1 FROM events WHERE task = :a), :b"
               " FROM tasks WHERE id = :a",
               WORDS(id, event), NULL, error);
}

static int insert_letter(const void *data, Error *error)
{
    const Letter *letter = data;

    return run("INSERT OR IGNORE INTO letters VALUES (:a, :b)", WORDS(letter->key, letter->body), NULL, error);
}

static int write_change(const void *data, Error *error)
{
    const Change *change = data;
    const char *sql =
        change->old_revision[0]
            ? "UPDATE tasks SET revision = :b, changed = iif(state = :c, changed, :now), state = :c,"
              " ended = iif(:d, :now, NULL), dead = :e, cancelling = :g, body = :h,"
              " boot = iif(claim = :f, boot, :boot), claimed_until = iif(claim = :f, claimed_until, :until),"
              " claim = :f WHERE id = :a AND revision = :i RETURNING 1"
            : "INSERT OR IGNORE INTO tasks VALUES (NULL, :a, :b, :c, :now, iif(:d, :now, NULL), :e, :f,"
              " :g, :boot, 0, :h) RETURNING 1";

    int r = query(sql,
                  WORDS(change->id, change->revision, task_state_names[change->state],
                        change->state >= STATE_SUCCEEDED ? "1" : "0", change->dead_letter ? "1" : "0", change->claim,
                        change->cancelling ? "1" : "0", change->body, change->old_revision),
                  NULL, error);
    if (r <= 0)
        return r ?: error_set(error, -ESTALE, "the task has changed");
    return (change->drops_log ? run("DELETE FROM events WHERE task = :a", WORDS(change->id), NULL, error) : 0)
               ?: (change->event ? insert_event(change->id, change->event, error) : 0)
               ?: (change->letter.key ? insert_letter(&change->letter, error) : 0);
}

/* This outlasts a power loss. Renewals and logs need not, and so do not wait for the disk. */
static int write_durably(int (*func)(const void *data, Error *error), const void *data, Error *error)
{
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);

    int r = run("PRAGMA synchronous = FULL", NULL, NULL, error);
    if (r < 0)
        return r;
    r = database_execute(db, "BEGIN IMMEDIATE", error) ?: func(data, error) ?: database_execute(db, "COMMIT", error);
    if (r < 0)
        database_execute(db, "ROLLBACK", NULL);
    database_execute(db, "PRAGMA synchronous = NORMAL", NULL);
    return r;
}

static int put(const Change *change, Error *error)
{
    int r = write_durably(write_change, change, error);
    if (r < 0)
        return r;

    if (change->state == STATE_QUEUED || change->cancelling)
        ring(TOPIC_WORK);
    if (change->letter.key)
        ring(TOPIC_LETTERS);
    ring(TOPIC_LOG);
    return 0;
}

static int get(const char *id, json_t *found, Error *error)
{
    return run(SELECT_TASKS "WHERE id = :a", WORDS(id), &(Findings){FINDING_TASKS, found}, error);
}

/* The file is one machine's, so every task in it is for this one. */
static int offer(json_t *found, Error *error)
{
    const Findings first = {FINDING_TASKS, found, .one_is_enough = true};

    int stalled = query(SELECT_TASKS "WHERE " STALLED, NULL, &first, error);
    if (stalled > 0)
        return 0;

    int queued = query(SELECT_TASKS "WHERE state = 'queued' ORDER BY changed", NULL, &first, error);
    return queued ? MIN(queued, 0) : stalled;
}

static int list(const char *shelf, int64_t limit, json_t *found, Error *error)
{
    return run(SELECT_TASKS "WHERE :a IN ('all', state) OR (:a = 'dead' AND dead) ORDER BY number DESC LIMIT :b",
               WORDS(shelf, digits_of(limit).text), &(Findings){FINDING_TASKS, found}, error);
}

static int renew(const char *id, const char *claim, Error *error)
{
    int r = query("UPDATE tasks SET claimed_until = :until WHERE id = :a AND claim = :b RETURNING 1", WORDS(id, claim),
                  NULL, error);
    if (r <= 0)
        return r ?: error_set(error, -ESTALE, "the claim is lost");
    r = query("SELECT 1 FROM tasks WHERE id = :a AND cancelling", WORDS(id), NULL, error);
    return r > 0 ? CLAIM_CANCELLING : r;
}

static int prune(int64_t age_sec, Error *error)
{
    return run("DELETE FROM tasks WHERE ended < :now - :a", WORDS(digits_of(age_sec * G_USEC_PER_SEC).text), NULL,
               error);
}

static int discard(const char *id, Error *error)
{
    return run("DELETE FROM tasks WHERE id = :a AND ended IS NOT NULL", WORDS(id), NULL, error);
}

static int purge(Error *error)
{
    g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);

    return (db ? 0 : open_database(error)) ?: database_purge(db, error);
}

static int add_event(const char *id, const char *event, Error *error)
{
    int r = insert_event(id, event, error);

    ring(TOPIC_LOG);
    return r;
}

static int read_events(const char *id, int64_t n_skipped, int64_t limit, json_t *found, Error *error)
{
    return run("SELECT body FROM events WHERE task = :a AND seq > :b ORDER BY seq LIMIT :c",
               WORDS(id, digits_of(n_skipped).text, digits_of(limit).text), &(Findings){FINDING_EVENTS, found}, error);
}

static int add_letter(const Letter *letter, Error *error)
{
    int r = write_durably(insert_letter, letter, error);

    ring(TOPIC_LETTERS);
    return r;
}

static int list_letters(json_t *found, Error *error)
{
    return run("SELECT body FROM letters ORDER BY rowid", NULL, &(Findings){FINDING_LETTERS, found}, error);
}

static int remove_letter(const char *key, Error *error)
{
    return run("DELETE FROM letters WHERE key = :a", WORDS(key), NULL, error);
}

static int listen_to(const char *topic, Error *error)
{
    g_autofree char *path = task_file_path(topic);
    auto_close int made_fd = task_file_open(topic, O_RDONLY, error), fd = inotify_init1(IN_CLOEXEC);

    if (fd < 0 || inotify_add_watch(fd, path, IN_CLOSE_WRITE) < 0)
        return error_set_errno(error, -errno, "cannot watch %s", path);
    return g_steal_fd(&fd);
}

static int show_presence(const char *topic)
{
    int fd = task_file_open(topic, O_RDONLY, NULL);

    if (fd >= 0)
        fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
    return fd;
}

const Ledger sqlite_ledger = {
    .put = put,
    .get = get,
    .offer = offer,
    .list = list,
    .renew = renew,
    .prune = prune,
    .discard = discard,
    .purge = purge,
    .add_event = add_event,
    .read_events = read_events,
    .add_letter = add_letter,
    .list_letters = list_letters,
    .remove_letter = remove_letter,
    .listen = listen_to,
    .show_presence = show_presence,
    .has_listeners = task_file_is_held,
};
