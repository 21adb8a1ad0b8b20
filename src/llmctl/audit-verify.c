/* llmctl audit verify. */
#include <inttypes.h>
#include <string.h>

#include "base/fields.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/service.h"
#include "llmctl/audit.h"
#include "llmctl/time-option.h"
#include "protocol/audit/epoch-keys.h"
#include "protocol/audit/verify.h"

static int read_export(const char *path, const char *name, json_t *parameters, Error *error)
{
    g_autoptr(json_t) json = NULL;
    g_autofree char *text = NULL;
    AuditExport export;

    if (!path)
        return 0;
    if (input_read_file(path, &text, error) < 0)
        return error->code;
    if (json_parse(text, strlen(text), NULL, &json, error) < 0)
        return error_prefix(error, "cannot use %s: it is not what 'llmctl audit %s' prints", path, name);
    if (audit_export_from_json(json, g_str_equal(name, "checkpoint"), &export, error) < 0)
        return error_prefix(error, "cannot use %s", path);
    json_object_set(parameters, name, json);
    return 0;
}

/* What a home keeps beside the log. */
typedef struct Surroundings {
    AuditHead head;
    AuditBytes held_key;
    Error objection; /* if only part of it is there */
} Surroundings;

static int read_surroundings(const char *state_dir, Surroundings *found, AuditDemands *demands, Error *error)
{
    g_autofree char *database = g_build_filename(state_dir, "llmd.db", NULL);
    EpochKeys *keys = epoch_keys_new();
    Error key_error;

    int key_result = epoch_keys_load(keys, state_dir, &key_error);
    if (key_result == 0) {
        found->held_key = epoch_key_get_public(keys->current);
        demands->held_key = &found->held_key;
    }
    epoch_keys_free(keys);

    int head_result = audit_head_read(state_dir, &found->head, error);
    if (head_result == 0)
        demands->head = &found->head;
    else if (head_result != -ENOENT && head_result != -EBADMSG)
        return head_result;
    if (key_result < 0 && key_result != -ENOENT)
        return error_set(error, key_result, "%s", key_error.message);

    /* Where llmd has never run, a copy of the log alone is no fault. */
    if (head_result != key_result || (head_result < 0 && g_file_test(database, G_FILE_TEST_EXISTS)))
        found->objection = head_result < 0 ? *error : key_error;
    return 0;
}

static int verify_files(const AuditSource *source, const json_t *parameters, json_t **ret, Error *error)
{
    const json_t *since = json_get(parameters, "since_usec");
    AuditDemands demands = {json_get(parameters, "key"), json_get(parameters, "checkpoint"),
                            since ? json_integer_value(since) : INT_UNSET};
    g_autoptr(AuditVerifier) verifier = NULL;
    Surroundings found = {0};
    int r;

    if ((source->state_dir && read_surroundings(source->state_dir, &found, &demands, error) < 0) ||
        audit_verifier_new(source->dir, &demands, &verifier, error) < 0)
        return error->code;
    while ((r = audit_verifier_step(verifier, error)) > 0)
        ;
    if (r < 0)
        return r;
    if (found.objection.code)
        audit_verifier_object(verifier, found.objection.message);
    *ret = json_pack("{so}", "report", audit_verifier_report(verifier));
    return 0;
}

static void print_event(const json_t *event)
{
    if (g_str_equal(reply_text(event, "kind"), "outage"))
        output_line("Record %" PRId64 ": from %s to %s the log could not be written, and requests were refused.",
                    reply_integer(event, "seq"), reply_text(event, "since"), reply_text(event, "time"));
    else
        output_line("Record %" PRId64 ": at %s llmd recovered from a %s; %" PRId64 " records were lost, and %" PRId64
                    " bytes were torn.",
                    reply_integer(event, "seq"), reply_text(event, "time"), reply_text(event, "cause"),
                    reply_integer(event, "lost"), reply_integer(event, "torn_bytes"));
}

static void print_report(const json_t *report)
{
    int64_t n_records = reply_integer(report, "records"), n_unsealed = reply_integer(report, "unsealed");
    json_t *event;
    size_t i;

    output_line("The log is intact: %" PRId64 " records, from %s to %s.", n_records, reply_text(report, "first_time"),
                reply_text(report, "last_time"));
    if (reply_integer(report, "pruned") > 0)
        output_line("Records 1 to %" PRId64 ", up to %s, were pruned on record: only their seals are left.",
                    reply_integer(report, "pruned"), reply_text(report, "pruned_time"));
    json_array_foreach(json_get(report, "events"), i, event)
        print_event(event);
    if (n_unsealed == 0)
        output_line("All of it is sealed.");
    else
        output_line("The last %" PRId64 " of them %s not sealed, so whoever can write llmd's files could have made up "
                    "all that follows %s.",
                    n_unsealed, n_unsealed == 1 ? "is" : "are", reply_text(report, "sealed_time"));
    if (reply_integer(report, "torn_bytes") > 0)
        output_line("It ends in %" PRId64 " bytes of an unfinished record, as a crash or a write in progress leaves.",
                    reply_integer(report, "torn_bytes"));
    if (!json_is_true(json_get(report, "with_key")))
        output_line("Without --key, a whole new log in its place would pass too.");
    if (!json_is_true(json_get(report, "with_checkpoint")) && !json_is_true(json_get(report, "with_head")))
        output_line("Without --checkpoint, a copy that was cut short would pass too.");
}

/* Each checkpoint gets a pass, until one fails: a later one does not vouch for an earlier, since the log may have been
 * rewritten between them. `checkpoints` may be NULL. */
static int verify_against(const AuditSource *source, const GPtrArray *checkpoints, json_t *parameters, json_t **ret,
                          Error *error)
{
    for (size_t i = 0;; i++) {
        g_autoptr(json_t) reply = NULL;

        if (read_export(checkpoints ? checkpoints->pdata[i] : NULL, "checkpoint", parameters, error) < 0 ||
            (source->dir ? verify_files(source, parameters, &reply, error)
                         : service_call("VerifyAudit", &reply, error, "O", parameters)) < 0)
            return error->code;
        if (!checkpoints || i + 1 == checkpoints->len || json_get(json_get(reply, "report"), "fault")) {
            *ret = g_steal_pointer(&reply);
            return 0;
        }
    }
}

int audit_verify(const Invocation *invocation, Error *error)
{
    g_autoptr(json_t) parameters = json_object(), reply = NULL;
    g_auto(AuditSource) source = {0};

    if (read_export(option_value(invocation, "key"), "key", parameters, error) < 0 ||
        time_option_read(invocation, "since", false, parameters, error) < 0 ||
        audit_source_find(argument_at(invocation, 1), &source, error) < 0 ||
        verify_against(&source, option_values(invocation, "checkpoint"), parameters, &reply, error) < 0)
        return error->code;

    const json_t *report = json_get(reply, "report"), *fault = json_get(report, "fault");
    bool ok = json_is_true(json_get(report, "ok"));
    if (option_given(invocation, "json"))
        output_json(report);
    else if (ok)
        print_report(report);
    if (ok)
        return 0;
    if (!json_get(fault, "file"))
        return error_set(error, -EBADMSG, "the audit log fails: %s", reply_text(fault, "message"));
    return error_set(error, -EBADMSG, "the audit log fails: %s (%s, line %" PRId64 ")", reply_text(fault, "message"),
                     reply_text(fault, "file"), reply_integer(fault, "line"));
}
