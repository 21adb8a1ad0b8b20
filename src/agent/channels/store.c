#include "agent/channels/store.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "agent/core/config.h"
#include "base/database.h"
#include "base/files.h"

#define DATABASE_NAME "channels.db"
/* All numbers are counts or times. Within this, no damaged one makes a sum overflow. */
#define MAX_NUMBER ((int64_t)1 << 53)

static const char schema[] =
    /* How each channel's connection last stood. */
    "CREATE TABLE links (channel TEXT PRIMARY KEY, state TEXT NOT NULL, detail TEXT);"
    "CREATE TABLE people (channel TEXT NOT NULL, id TEXT NOT NULL, name TEXT,"
    "  is_owner INTEGER NOT NULL, PRIMARY KEY (channel, id));"
    "CREATE TABLE pairings (code TEXT PRIMARY KEY, channel TEXT NOT NULL, id TEXT NOT NULL, name TEXT,"
    "  expires INTEGER NOT NULL);"
    /* `is_owners` says as whose chat the session began. */
    "CREATE TABLE chats (channel TEXT NOT NULL, chat TEXT NOT NULL, is_owners INTEGER NOT NULL,"
    "  session TEXT, model TEXT, PRIMARY KEY (channel, chat));"
    /* A state is waiting, running, done or refused. The last two keep no message. */
    "CREATE TABLE inbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT NOT NULL, id TEXT NOT NULL,"
    "  chat TEXT NOT NULL, state TEXT NOT NULL, message TEXT, time INTEGER NOT NULL, UNIQUE (channel, id));"
    "CREATE INDEX inbox_by_state ON inbox (state, channel, chat);"
    /* A state is waiting, sent or failed. `pieces` is fixed at the first try, so that `n_sent` keeps its meaning. */
    "CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT NOT NULL,"
    "  chat TEXT NOT NULL, thread TEXT, key TEXT, nonce TEXT NOT NULL, text TEXT, pieces TEXT,"
    "  is_report INTEGER NOT NULL DEFAULT 0, state TEXT NOT NULL DEFAULT 'waiting', n_sent INTEGER NOT NULL DEFAULT 0,"
    "  n_failures INTEGER NOT NULL DEFAULT 0, due INTEGER NOT NULL DEFAULT 0, problem TEXT, time INTEGER NOT NULL,"
    "  UNIQUE (channel, key));"
    "CREATE INDEX outbox_by_state ON outbox (state, channel, chat)";
static const char *const formats[] = {schema, NULL};

static GRecMutex lock;
static sqlite3 *db;

static char *get_path(const char *name)
{
    return g_build_filename(state_dir(), "channels", name, NULL);
}

static int open_database(Error *error)
{
    if (db)
        return 0;

    g_autofree char *path = get_path(DATABASE_NAME);
    return state_make_folder("channels", NULL, error)
               ?: database_open_shared(path, formats, &db, error)
               ?: database_execute(db, "PRAGMA secure_delete = ON", error);
}

static void bind_values(sqlite3_stmt *statement, const json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);

        if (json_is_string(value))
            sqlite3_bind_text(statement, i + 1, json_string_value(value), -1, SQLITE_TRANSIENT);
        else if (json_is_integer(value) || json_is_boolean(value))
            sqlite3_bind_int64(statement, i + 1, json_is_true(value) ? 1 : json_integer_value(value));
        else if (!json_is_null(value))
            sqlite3_bind_text(statement, i + 1, json_to_text(value), -1, g_free);
    }
}

static json_t *read_row(sqlite3_stmt *statement)
{
    json_t *row = json_object();

    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        const char *name = sqlite3_column_name(statement, i);
        int type = sqlite3_column_type(statement, i);

        if (type == SQLITE_INTEGER)
            json_object_set_new(row, name, json_integer(CLAMP(sqlite3_column_int64(statement, i), 0, MAX_NUMBER)));
        else if (type != SQLITE_NULL)
            json_object_set_new(row, name, json_string_lossy((const char *)sqlite3_column_text(statement, i), -1));
    }
    return row;
}

static int run(json_t *rows, Error *error, const char *sql, const char *format, va_list arguments)
{
    g_autoptr(GRecMutexLocker) locker G_GNUC_UNUSED = g_rec_mutex_locker_new(&lock);
    g_autoptr(json_t) values = json_vpack_ex(NULL, 0, format, arguments);
    g_autoptr(sqlite3_stmt) statement = NULL;

    if (!values)
        return error_set(error, -EINVAL, "cannot store a text that is not UTF-8");

    int r = open_database(error) ?: database_prepare(db, sql, &statement, error);
    if (r < 0)
        return r;
    bind_values(statement, values);
    while ((r = database_run(statement, error)) == DATABASE_ROW)
        json_array_append_new(rows, read_row(statement));
    return r;
}

int store_query(json_t **ret, Error *error, const char *sql, const char *format, ...)
{
    g_autoptr(json_t) rows = json_array();
    va_list arguments;

    va_start(arguments, format);
    int r = run(rows, error, sql, format, arguments);
    va_end(arguments);
    if (r == 0 && ret)
        *ret = g_steal_pointer(&rows);
    return r;
}

int store_get(json_t **ret, Error *error, const char *sql, const char *format, ...)
{
    g_autoptr(json_t) rows = json_array();
    va_list arguments;

    va_start(arguments, format);
    int r = run(rows, error, sql, format, arguments);
    va_end(arguments);
    if (r == 0)
        *ret = json_incref(json_array_get(rows, 0));
    return r;
}

int store_change(int (*func)(void *data, Error *error), void *data, Error *error)
{
    g_autoptr(GRecMutexLocker) locker G_GNUC_UNUSED = g_rec_mutex_locker_new(&lock);

    int r = open_database(error);
    if (r < 0)
        return r;
    if (!sqlite3_get_autocommit(db))
        return func(data, error);

    r = database_execute(db, "BEGIN IMMEDIATE", error) ?: func(data, error);
    if (r >= 0)
        r = database_execute(db, "COMMIT", error) ?: r;
    if (r < 0)
        database_execute(db, "ROLLBACK", NULL);
    else
        store_announce();
    return r;
}

bool store_exists(void)
{
    g_autofree char *path = get_path(DATABASE_NAME);

    return g_file_test(path, G_FILE_TEST_EXISTS);
}

int store_purge(Error *error)
{
    g_autoptr(GRecMutexLocker) locker G_GNUC_UNUSED = g_rec_mutex_locker_new(&lock);

    return open_database(error) ?: database_purge(db, error);
}

int store_claim(int *ret, Error *error)
{
    g_autofree char *path = get_path("gateway.lock");

    int r = state_make_folder("channels", NULL, error);
    if (r < 0)
        return r;

    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set_errno(error, -errno, "cannot open %s", path);
    if (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0) {
        fd_close(&fd);
        return error_set(error, -EBUSY, "another 'llm-agent serve' has the channels of %s", state_dir());
    }
    *ret = fd;
    return 0;
}

bool store_is_claimed(void)
{
    g_autofree char *path = get_path("gateway.lock");
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct flock holder = {.l_type = F_WRLCK};

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

int store_watch(void)
{
    g_autofree char *path = get_path("gateway.lock");
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd >= 0 && inotify_add_watch(fd, path, IN_ATTRIB) < 0)
        fd_close(&fd);
    return fd;
}

void store_announce(void)
{
    g_autofree char *path = get_path("gateway.lock");

    utimensat(AT_FDCWD, path, NULL, 0);
}
