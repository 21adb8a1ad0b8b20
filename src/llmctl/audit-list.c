/* llmctl audit list and follow. Records are printed as they come, so a log of any size can be piped. */
#include <inttypes.h>
#include <string.h>

#include "cli/output.h"
#include "cli/service.h"
#include "llmctl/audit.h"
#include "llmctl/time-option.h"
#include "protocol/audit/query.h"

#define FOLLOW_LAST 10

typedef struct Listing {
    bool as_json, follows;
    size_t n_records;
} Listing;

static int read_query(const Invocation *invocation, bool follows, json_t *query, Error *error)
{
    static const char *const texts[] = {"user", "model", "id", "digest"};
    const GPtrArray *kinds = option_values(invocation, "kind");
    const char *last = option_value(invocation, "last");
    guint64 n_last = FOLLOW_LAST;

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (option_given(invocation, texts[i]))
            json_object_set_new(query, texts[i], json_string_lossy(option_value(invocation, texts[i]), -1));
    json_object_update_new(query, json_pack("{s[] sb}", "kinds", "follow", follows));
    for (size_t i = 0; kinds && i < kinds->len; i++)
        json_array_append_new(json_get(query, "kinds"), json_string_lossy(kinds->pdata[i], -1));

    if (last && !g_ascii_string_to_unsigned(last, 10, 0, G_MAXUINT32, &n_last, NULL))
        return error_set(error, -EINVAL, "--last takes a number of records, not '%s'", last);
    if (last || (follows && !option_given(invocation, "since")))
        json_object_set_new(query, "last", json_integer((json_int_t)n_last));
    return time_option_read(invocation, "since", false, query, error)
               ?: time_option_read(invocation, "until", true, query, error);
}

/* A text is quoted unless it is one plain word, so that a caller's text cannot pass for another member. */
static void append_value(GString *line, const json_t *value)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-/:@*";
    const char *text = json_string_value(value);

    if (text && text[0] && !text[strspn(text, plain)])
        g_string_append(line, text);
    else
        json_append(line, value);
}

static bool is_shown(const char *name, const json_t *value)
{
    static const char *const others[] = {"v",         "seq",      "time", "kind",    "account", "uid", "user", "prev",
                                         "signature", "next_key", "hash", "digests", "content", "key", NULL};

    return !g_strv_contains(others, name) && !(json_is_integer(value) && json_integer_value(value) == 0);
}

static void print_for_people(json_t *record)
{
    g_autoptr(GDateTime) utc = g_date_time_new_from_iso8601(reply_text(record, "time"), NULL);
    g_autoptr(GDateTime) local = utc ? g_date_time_to_local(utc) : NULL;
    g_autofree char *time = local ? g_date_time_format(local, "%F %T") : NULL;
    const json_t *who = json_get(record, "user") ?: json_get(record, "account");
    g_autoptr(GString) line = g_string_new(NULL);
    const char *name;
    json_t *value;

    g_string_printf(line, "%6" PRId64 "  %s  %-9s ", reply_integer(record, "seq"), time ?: "?",
                    reply_text(record, "kind"));
    if (who)
        append_value(line, who);
    else
        g_string_append_c(line, '-');
    json_object_foreach(record, name, value)
        if (is_shown(name, value)) {
            g_string_append_printf(line, " %s=", name);
            append_value(line, value);
        }
    output_line("%s", line->str);
}

static void print_record(Listing *listing, json_t *record)
{
    g_autoptr(GString) text = g_string_new(listing->follows ? NULL : listing->n_records > 0 ? ",\n" : "[\n");

    listing->n_records++;
    if (!listing->as_json) {
        print_for_people(record);
        return;
    }
    json_append_ascii(text, record);
    output_write(g_string_append(text, listing->follows ? "\n" : "")->str);
}

static int list_from_daemon(Listing *listing, const json_t *query, Error *error)
{
    g_autofree char *parameters = json_to_text(query);
    g_autoptr(LlmJob) job = NULL;
    const LlmEvent *event;
    json_t *record;
    size_t i;

    int r = llm_call_start(NULL, "ReadAudit", parameters, NULL, 0, LLM_CALL_MORE, &job);
    while (r >= 0 && (r = llm_job_next(job, -1, &event)) > 0) {
        g_autoptr(json_t) reply = NULL;
        g_autofree char *text = NULL;

        /* A record may hold a request that was just within the usual limits. */
        if (service_check(llm_event_to_json(event, &text), error) < 0 ||
            json_parse(text, strlen(text), &(JsonLimits){INT64_MAX, INT64_MAX}, &reply, error) < 0)
            return error->code;
        json_array_foreach(json_get(reply, "records"), i, record)
            print_record(listing, record);
    }
    return service_check(r, error);
}

static int on_record(const AuditRecord *record, void *listing, Error *error)
{
    g_autoptr(json_t) json = audit_record_to_json(record);

    if (json)
        print_record(listing, json);
    return 0;
}

static int list_from_files(Listing *listing, const char *dir, const json_t *json, Error *error)
{
    g_autoptr(AuditCursor) cursor = NULL;
    g_autoptr(GArray) files = NULL;
    AuditQuery query;
    int r;

    if (audit_query_read(json, &query, error) < 0 || audit_folder_list(dir, &files, error) < 0)
        return error->code;
    if (files->len == 0)
        return error_set(error, -ENOENT, "%s holds no audit log", dir);
    cursor = audit_cursor_new(dir, &query, NULL);
    while ((r = audit_cursor_step(cursor, NULL, on_record, listing, error)) > 0)
        ;
    return r;
}

int audit_list(const Invocation *invocation, Error *error)
{
    Listing listing = {option_given(invocation, "json"),
                       option_given(invocation, "follow") || g_strcmp0(argument_at(invocation, 0), "follow") == 0};
    const char *folder = argument_at(invocation, 1);
    g_autoptr(json_t) query = json_object();
    g_auto(AuditSource) source = {0};

    if (listing.follows && folder)
        return error_set(error, -EINVAL, "only the daemon's own log can be followed; leave out the folder");
    if (read_query(invocation, listing.follows, query, error) < 0 ||
        (!listing.follows && audit_source_find(folder, &source, error) < 0))
        return error->code;

    int r = source.dir ? list_from_files(&listing, source.dir, query, error) : list_from_daemon(&listing, query, error);
    if (r < 0)
        return source.dir && !folder ? error_prefix(error, "llmd is not running") : r;
    if (listing.as_json)
        output_write(listing.n_records > 0 ? "\n]\n" : "[]\n");
    else if (listing.n_records == 0)
        notice("There are no such records.");
    return 0;
}
