#include "daemon/gate/quota/book.h"

#include <string.h>

#include "base/log.h"
#include "daemon/core/loop.h"
#include "daemon/core/name-tree.h"
#include "daemon/gate/quota/lots.h"

#define FLUSH_USEC G_USEC_PER_SEC
#define N_NAMES 6

static const char schema[] =
    /* `lots` is a list of numbers: the end and the amount of each. `end` is the last of those ends. */
    "CREATE TABLE counters (name TEXT PRIMARY KEY, end INTEGER NOT NULL, lots TEXT NOT NULL) WITHOUT ROWID;"
    "CREATE INDEX counters_by_end ON counters (end);"
    "CREATE TABLE usage (payer TEXT, day TEXT, user TEXT, program TEXT, project TEXT, model TEXT, requests INTEGER, "
    "prompt_tokens INTEGER, cached_tokens INTEGER, output_tokens INTEGER, cost INTEGER, "
    "PRIMARY KEY (payer, day, user, program, project, model)) WITHOUT ROWID";
static const char *const formats[] = {schema, NULL};

typedef struct Changes {
    GTree *rows;     /* a set of UsageRow, each in one block with its names */
    GTree *counters; /* from a name to its lots */
} Changes;

typedef struct Query {
    Report *report;
    LoopFunc done;
    void *data;
} Query;

/* One visit to the database. There is one at a time, so that writes stay in order, and reports cannot hold them up. */
typedef struct Visit {
    Book *book;
    Changes changes;
    GTree *lots; /* a copy of `changes.counters`, which the loop goes on changing */
    Query *query;
    Error error;
} Visit;

struct Book {
    sqlite3 *db; /* after the start, only a visit uses it */
    Changes changes;
    GQueue queries;
    Timer *flush;
    bool visiting, failing;
};

static const char **get_name(const UsageRow *row, size_t index)
{
    static const size_t offsets[N_NAMES] = {offsetof(UsageRow, payer),   offsetof(UsageRow, day),
                                            offsetof(UsageRow, user),    offsetof(UsageRow, program),
                                            offsetof(UsageRow, project), offsetof(UsageRow, model)};

    return (const char **)((const char *)row + offsets[index]);
}

static int compare_rows(const void *a, const void *b, void *unused)
{
    int order = 0;

    for (size_t i = 0; order == 0 && i < N_NAMES; i++)
        order = strcmp(*get_name(a, i), *get_name(b, i));
    return order;
}

static UsageRow *copy_row(const UsageRow *row)
{
    size_t size = sizeof *row;

    for (size_t i = 0; i < N_NAMES; i++)
        size += strlen(*get_name(row, i)) + 1;

    UsageRow *copy = memcpy(g_malloc(size), row, sizeof *row);
    char *text = (char *)(copy + 1);
    for (size_t i = 0; i < N_NAMES; i++) {
        *get_name(copy, i) = text;
        text = stpcpy(text, *get_name(row, i)) + 1;
    }
    return copy;
}

static GTree *counters_new(void)
{
    return name_tree_new((GDestroyNotify)g_array_unref);
}

static Changes changes_new(void)
{
    return (Changes){g_tree_new_full(compare_rows, NULL, g_free, NULL), counters_new()};
}

static bool changes_are_empty(const Changes *changes)
{
    return g_tree_height(changes->rows) == 0 && g_tree_height(changes->counters) == 0;
}

static void changes_clear(Changes *changes)
{
    g_tree_unref(changes->rows);
    g_tree_unref(changes->counters);
}

static int write_rows(sqlite3 *db, GTree *rows, Error *error)
{
    g_autoptr(sqlite3_stmt) statement = NULL;

    int r = database_prepare(db,
                             "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT DO "
                             "UPDATE SET requests = requests + ?7, prompt_tokens = prompt_tokens + ?8, cached_tokens = "
                             "cached_tokens + ?9, output_tokens = output_tokens + ?10, cost = cost + ?11",
                             &statement, error);
    for (GTreeNode *node = g_tree_node_first(rows); r == 0 && node; node = g_tree_node_next(node)) {
        const UsageRow *row = g_tree_node_key(node);
        const int64_t sums[] = {row->requests, row->prompt_tokens, row->cached_tokens, row->output_tokens, row->cost};

        for (int i = 0; i < N_NAMES; i++)
            sqlite3_bind_text(statement, 1 + i, *get_name(row, i), -1, SQLITE_STATIC);
        for (int i = 0; i < (int)G_N_ELEMENTS(sums); i++)
            sqlite3_bind_int64(statement, 1 + N_NAMES + i, sums[i]);
        r = database_run(statement, error);
    }
    return r;
}

static int write_counters(sqlite3 *db, GTree *counters, Error *error)
{
    g_autoptr(sqlite3_stmt) statement = NULL;
    g_autoptr(GString) text = g_string_new(NULL);

    int r = database_prepare(db, "INSERT OR REPLACE INTO counters VALUES (?1, ?2, ?3)", &statement, error);
    for (GTreeNode *node = g_tree_node_first(counters); r == 0 && node; node = g_tree_node_next(node)) {
        const GArray *lots = g_tree_node_value(node);

        lots_append_text(g_string_truncate(text, 0), lots);
        sqlite3_bind_text(statement, 1, g_tree_node_key(node), -1, SQLITE_STATIC);
        sqlite3_bind_int64(statement, 2, lots->len > 0 ? g_array_index(lots, Lot, lots->len - 1).end : 0);
        sqlite3_bind_text(statement, 3, text->str, -1, SQLITE_STATIC);
        r = database_run(statement, error);
    }
    return r ?: database_execute(db, "DELETE FROM counters WHERE end < CAST(strftime('%s') AS INTEGER)", error);
}

static int write_changes(sqlite3 *db, const Changes *changes, Error *error)
{
    if (changes_are_empty(changes))
        return 0;

    int r = database_execute(db, "BEGIN IMMEDIATE", error)
                ?: write_rows(db, changes->rows, error)
                ?: write_counters(db, changes->counters, error) ?: database_execute(db, "COMMIT", error);
    if (r < 0)
        database_execute(db, "ROLLBACK", NULL);
    return r;
}

static void pay_visit(void *data)
{
    Visit *visit = data;
    Report *report = visit->query ? visit->query->report : NULL;

    int r = write_changes(visit->book->db, &(Changes){visit->changes.rows, visit->lots}, &visit->error);
    if (report && r < 0)
        report->error = visit->error;
    else if (report)
        report_run(report, visit->book->db);
}

static gboolean keep_counter_again(void *name, void *lots, void *data)
{
    book_keep_counter(data, name, g_tree_lookup(((Book *)data)->changes.counters, name) ?: lots);
    return FALSE;
}

static gboolean add_row_again(void *row, void *unused, void *book)
{
    book_add(book, row);
    return FALSE;
}

static void start_visit(void *data);

static void plan_visit(Book *book)
{
    if (book->visiting)
        return;
    if (book->queries.length > 0)
        start_visit(book);
    else if (!timer_is_running(book->flush) && !changes_are_empty(&book->changes))
        timer_start(book->flush, FLUSH_USEC);
}

static void end_visit(void *data)
{
    g_autofree Visit *visit = data;
    g_autofree Query *query = visit->query;
    Book *book = visit->book;

    if (visit->error.code < 0) {
        if (!book->failing)
            log_error("%s; usage is kept in memory until it can be written", visit->error.message);
        g_tree_foreach(visit->changes.rows, add_row_again, book);
        g_tree_foreach(visit->changes.counters, keep_counter_again, book);
    }
    book->failing = visit->error.code < 0;
    book->visiting = false;
    changes_clear(&visit->changes);
    g_tree_unref(visit->lots);
    plan_visit(book);
    if (query)
        query->done(query->data);
}

static gboolean copy_counter(void *name, void *lots, void *copies)
{
    g_tree_insert(copies, g_strdup(name), g_array_copy(lots));
    return FALSE;
}

static void start_visit(void *data)
{
    Book *book = data;
    Visit *visit = g_new(Visit, 1);

    *visit = (Visit){book, book->changes, counters_new(), g_queue_pop_head(&book->queries)};
    g_tree_foreach(visit->changes.counters, copy_counter, visit->lots);
    book->changes = changes_new();
    book->visiting = true;
    timer_stop(book->flush);
    loop_offload(LANE_USAGE, pay_visit, end_visit, visit);
}

void book_keep_counter(Book *book, const char *name, GArray *lots)
{
    if (g_tree_lookup(book->changes.counters, name) != lots)
        g_tree_insert(book->changes.counters, g_strdup(name), g_array_ref(lots));
    plan_visit(book);
}

void book_add(Book *book, const UsageRow *row)
{
    UsageRow *sum = g_tree_lookup(book->changes.rows, row);

    if (sum) {
        sum->requests += row->requests;
        sum->prompt_tokens += row->prompt_tokens;
        sum->cached_tokens += row->cached_tokens;
        sum->output_tokens += row->output_tokens;
        sum->cost += row->cost;
    } else {
        sum = copy_row(row);
        g_tree_insert(book->changes.rows, sum, sum);
    }
    plan_visit(book);
}

void book_report(Book *book, Report *report, void (*done)(void *data), void *data)
{
    g_queue_push_tail(&book->queries, g_memdup2(&(Query){report, done, data}, sizeof(Query)));
    plan_visit(book);
}

int book_read_counters(Book *book, void (*func)(const char *name, GArray *lots, void *data), void *data, Error *error)
{
    g_autoptr(sqlite3_stmt) query = NULL;

    int r = database_prepare(book->db, "SELECT name, lots FROM counters", &query, error);
    while (r >= 0 && (r = database_run(query, error)) == DATABASE_ROW) {
        g_autoptr(GArray) lots = lots_from_text(database_text(query, 1));

        func((const char *)sqlite3_column_text(query, 0), lots, data);
    }
    return r;
}

int book_open(const char *path, Book **ret, Error *error)
{
    g_autoptr(Book) book = g_new0(Book, 1);

    book->changes = changes_new();
    book->flush = timer_new(start_visit, book);

    /* With a write-ahead log, a flush takes one sync, and somebody who reads the file holds nothing up. */
    int r = database_open(path, formats, &book->db, error)
                ?: database_execute(book->db,
                                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256",
                                    error);
    if (r < 0)
        return r;
    *ret = g_steal_pointer(&book);
    return 0;
}

void book_free(Book *book)
{
    Error error;

    if (!book)
        return;
    if (write_changes(book->db, &book->changes, &error) < 0)
        log_error("%s; the latest usage is lost", error.message);
    sqlite3_close(book->db);
    changes_clear(&book->changes);
    timer_free(book->flush);
    g_free(book);
}
