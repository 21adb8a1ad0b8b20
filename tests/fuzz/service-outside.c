/* All that lies outside llmd's loop. See service-fuzz.h. */
#include <grp.h>
#include <pwd.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/database.h"
#include "base/log.h"
#include "daemon/api/device/server.h"
#include "daemon/api/http/server.h"
#include "daemon/api/listener.h"
#include "daemon/gate/audit/writer.h"
#include "daemon/route/provider/transfer.h"
#include "service-fuzz.h"

static struct {
    bool finishing;
    const json_t *records;
    size_t n_changes;
    GQueue children; /* that have not been stopped */
    AcceptFunc accept;
    void *server;
    uid_t uid;
} outside;

/* Threads and time. */

typedef struct Errand {
    LoopFunc work, done;
    void *data;
} Errand;

FUZZ_WRAP(g_thread_join);
FUZZ_WRAP(g_thread_new);
FUZZ_WRAP(loop_finish);
FUZZ_WRAP(loop_is_finishing);
FUZZ_WRAP(loop_offload);
FUZZ_WRAP(timer_start);

/* The audit log's syncer, which may be late. */
GThread *__wrap_g_thread_new(const char *name, GThreadFunc func, void *data)
{
    return NULL;
}

void *__wrap_g_thread_join(GThread *thread)
{
    return NULL;
}

static void run_errand(void *data)
{
    g_autofree Errand *errand = data;

    if (errand->work)
        errand->work(errand->data);
    if (errand->done)
        errand->done(errand->data);
}

void __wrap_loop_offload(Lane lane, LoopFunc work, LoopFunc done, void *data)
{
    loop_defer(run_errand, g_memdup2(&(Errand){work, done, data}, sizeof(Errand)));
}

void __wrap_timer_start(Timer *timer, int64_t delay_usec)
{
    __real_timer_start(timer, delay_usec > 0 ? G_TIME_SPAN_DAY : 0);
}

void outside_settle(void)
{
    event_base_loop(loop_base(), EVLOOP_NONBLOCK);
}

bool __wrap_loop_is_finishing(void)
{
    return outside.finishing;
}

/* Work that never ends shows as a hang. */
void __wrap_loop_finish(void)
{
    outside.finishing = true;
    for (outside_settle(); outside.children.head;)
        outside_speak_as_child(NULL);
    __real_loop_finish();
    outside.finishing = false;
}

/* The disk. */

FUZZ_WRAP(change_commit);
FUZZ_WRAP(database_open);
FUZZ_WRAP(log_line);

/* Not wraps, since libraries call them too. */
int fsync(int fd)
{
    return 0;
}

int fdatasync(int fildes)
{
    return 0;
}

int __wrap_database_open(const char *path, const char *const *formats, sqlite3 **ret, Error *error)
{
    g_assert_cmpint(__real_database_open(":memory:", formats, ret, error), ==, 0);
    for (size_t i = 0; g_str_has_suffix(path, "/llmd.db") && i < json_array_size(outside.records); i++) {
        const json_t *record = json_array_get(outside.records, i);
        g_autofree char *text = json_to_text(json_get(record, "value") ?: json_null());

        /* The table refuses one without a kind or a name, and a second of the same. */
        database_query(*ret, NULL, NULL, "INSERT INTO records VALUES (?, ?, ?)", "sss", json_get_string(record, "kind"),
                       json_get_string(record, "name"), text);
    }
    return 0;
}

void outside_set_records(const json_t *records)
{
    outside.records = records;
}

void __wrap_change_commit(Change *change, DoneFunc done, void *data)
{
    outside.n_changes++;
    __real_change_commit(change, done, data);
}

size_t outside_count_changes(void)
{
    return outside.n_changes;
}

G_GNUC_PRINTF(2, 3) void __wrap_log_line(int level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_free(g_strdup_vprintf(format, args));
    va_end(args);
}

/* The audit log is real, but is written at once. */

struct AuditWriter {
    AuditLog *log;
    LoopFunc progressed;
    void *data;
};

typedef struct Receipt {
    AuditWriter *writer;
    DoneFunc done;
    void *data;
} Receipt;

FUZZ_WRAP(audit_writer_configure);
FUZZ_WRAP(audit_writer_free);
FUZZ_WRAP(audit_writer_get_head);
FUZZ_WRAP(audit_writer_get_start);
FUZZ_WRAP(audit_writer_new);
FUZZ_WRAP(audit_writer_set_watched);
FUZZ_WRAP(audit_writer_submit);

int __wrap_audit_writer_new(const char *state_dir, const AuditSettings *settings, LoopFunc progressed, void *data,
                            AuditWriter **ret, Error *error)
{
    *ret = g_memdup2(&(AuditWriter){audit_log_new(state_dir), progressed, data}, sizeof(AuditWriter));
    return audit_log_prepare((*ret)->log, error);
}

void __wrap_audit_writer_free(AuditWriter *writer)
{
    audit_log_free(writer->log);
    g_free(writer);
}

void __wrap_audit_writer_configure(AuditWriter *writer, const AuditSettings *settings)
{
}

void __wrap_audit_writer_set_watched(AuditWriter *writer, bool watched)
{
}

AuditHead __wrap_audit_writer_get_head(AuditWriter *writer)
{
    return audit_log_get_head(writer->log);
}

AuditPlace __wrap_audit_writer_get_start(AuditWriter *writer)
{
    return audit_log_get_start(writer->log);
}

static void hand_back(void *data)
{
    g_autofree Receipt *receipt = data;

    receipt->done(NULL, receipt->data);
    receipt->writer->progressed(receipt->writer->data);
}

void __wrap_audit_writer_submit(AuditWriter *writer, const AuditEntry *entry)
{
    AuditDraft draft = {entry->kind, g_get_real_time(), entry->members};
    Error error;

    if ((entry->kind && audit_log_append(writer->log, &draft, 1, entry->reserve, &error) < 0) ||
        (entry->work && entry->work(writer->log, entry->data, &error) < 0))
        g_error("%s", error.message);
    json_decref(entry->members);
    json_decref(entry->request);
    json_decref(entry->sent);
    if (entry->done)
        loop_defer(hand_back, g_memdup2(&(Receipt){writer, entry->done, entry->data}, sizeof(Receipt)));
}

/* Callers. The user database is empty, so each goes by a number. */

FUZZ_WRAP(caller_new_from_socket);
FUZZ_WRAP(device_server_attach);
FUZZ_WRAP(getgrgid_r);
FUZZ_WRAP(getgrnam_r);
FUZZ_WRAP(getpwnam_r);
FUZZ_WRAP(getpwuid_r);
FUZZ_WRAP(http_server_get_console_address);
FUZZ_WRAP(listener_new_unix);

int __wrap_getgrgid_r(gid_t id, struct group *entry, char *buffer, size_t size, struct group **ret)
{
    return ENOENT;
}

int __wrap_getgrnam_r(const char *name, struct group *entry, char *buffer, size_t size, struct group **ret)
{
    return ENOENT;
}

int __wrap_getpwnam_r(const char *name, struct passwd *entry, char *buffer, size_t size, struct passwd **ret)
{
    return ENOENT;
}

int __wrap_getpwuid_r(uid_t id, struct passwd *entry, char *buffer, size_t size, struct passwd **ret)
{
    return ENOENT;
}

int __wrap_device_server_attach(DeviceServer *server, Error *error)
{
    return error_set(error, -EHOSTDOWN, "there is no module");
}

int __wrap_http_server_get_console_address(HttpServer *server, const char **ret, Error *error)
{
    *ret = "console.invalid";
    return 0;
}

int __wrap_listener_new_unix(const char *dir, const char *name, AcceptFunc accepted, void *data, Listener **ret,
                             Error *error)
{
    if (g_str_equal(name, HOME_NATIVE_SOCKET)) {
        outside.accept = accepted;
        outside.server = data;
    }
    /* Nothing is ever written to it. */
    *ret = listener_new(eventfd(0, EFD_CLOEXEC), accepted, data);
    return 0;
}

int __wrap_caller_new_from_socket(int unix_fd, Caller **ret, Error *error)
{
    *ret = caller_new_from_uid(outside.uid);
    (*ret)->direct = true;
    return 0;
}

int outside_connect(uid_t uid)
{
    int fds[2];

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds));
    outside.uid = uid;
    outside.accept(fds[0], outside.server);
    return fds[1];
}

/* Children. */

struct Child {
    const ChildOps *ops;
    void *data;
    const char *how;
};

FUZZ_WRAP(child_kill);
FUZZ_WRAP(child_pid);
FUZZ_WRAP(child_send);
FUZZ_WRAP(child_spawn);
FUZZ_WRAP(child_stop);

int __wrap_child_spawn(Program program, const char *mode, const ChildOps *ops, void *data, Child **ret, Error *error)
{
    *ret = g_memdup2(&(Child){ops, data, "exited"}, sizeof(Child));
    g_queue_push_tail(&outside.children, *ret);
    outside.n_changes += program == PROGRAM_HUB;
    return 0;
}

pid_t __wrap_child_pid(const Child *child)
{
    g_assert_nonnull(child->ops);
    return 0;
}

void __wrap_child_send(Child *child, json_t *message, const int *fds, size_t n_fds)
{
    EngineOrder order;

    g_assert_true(child->ops && message);
    if (json_get(message, "op"))
        g_assert_cmpint(engine_order_read(message, &order, NULL), ==, 0);
    json_decref(message);
}

static void reap(void *data)
{
    g_autofree Child *child = data;

    child->ops->exited(child->how, child->data);
}

void __wrap_child_stop(Child *child)
{
    g_assert_nonnull(child->ops);
    if (g_queue_remove(&outside.children, child))
        loop_defer(reap, child);
}

void __wrap_child_kill(Child *child, const char *why)
{
    child->how = "was killed";
    __wrap_child_stop(child);
}

void outside_speak_as_child(json_t *message)
{
    Child *child = g_queue_peek_tail(&outside.children);

    if (child && message)
        child->ops->message(message, child->data);
    else if (child)
        __wrap_child_stop(child);
    outside_settle();
}

/* Providers, of which none can be reached. */

struct Transfer {
    const TransferOps *ops;
    void *data;
    Timer *end;
};

FUZZ_WRAP(transfer_close);
FUZZ_WRAP(transfer_start);

static void fail_transfer(void *data)
{
    Transfer *transfer = data;

    transfer->ops->end(&(Error){-EHOSTDOWN, "there is no network"}, BROKE_UNUSABLE, transfer->data);
}

Transfer *__wrap_transfer_start(Transfers *transfers, const TransferRequest *request, const TransferOps *ops,
                                void *data)
{
    Transfer *transfer = g_new(Transfer, 1);

    for (size_t i = 0; i < TRANSFER_MAX_HEADERS; i++)
        g_free(request->headers[i]);
    g_free(request->body);
    *transfer = (Transfer){ops, data, timer_new(fail_transfer, transfer)};
    timer_start(transfer->end, 0);
    return transfer;
}

void __wrap_transfer_close(Transfer *transfer)
{
    if (!transfer)
        return;
    timer_free(transfer->end);
    g_free(transfer);
}
