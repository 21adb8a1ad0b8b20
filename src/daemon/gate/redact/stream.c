#include "daemon/gate/redact/stream.h"

#include <inttypes.h>

#include "daemon/gate/redact/scanner.h"
#include "daemon/gate/redact/vault.h"

/* So much of what is done stays in the window, for the words before a value. */
#define CONTEXT_BYTES 2048
/* The vault only keeps two values from sharing a placeholder, so it may start afresh. */
#define MAX_VAULT_BYTES (STREAM_MEMORY_BYTES / 2)

struct RedactStream {
    const RedactSettings *settings;
    char *domain;
    Vault *vault;
    size_t margin_bytes;
    uint64_t offset; /* of the window */
    size_t n_done;   /* of the window's bytes */
    bool has_findings;
};

RedactStream *redact_stream_new(const RedactSettings *settings, const char *domain, size_t margin_bytes)
{
    return g_memdup2(&(RedactStream){settings, g_strdup(domain), vault_new_for_domain(domain, SIZE_MAX), margin_bytes},
                     sizeof(RedactStream));
}

void redact_stream_free(RedactStream *stream)
{
    if (!stream)
        return;
    vault_free(stream->vault);
    g_free(stream->domain);
    g_free(stream);
}

static void write_finding(RedactStream *stream, const Finding *finding, const char *placeholder, GString *out)
{
    char line[256];
    int length = g_snprintf(line, sizeof line,
                            "%c\n{\"type\":\"%s\",\"start\":%" PRIu64 ",\"end\":%" PRIu64 ",\"placeholder\":\"%s\"}",
                            stream->has_findings ? ',' : '[', finding->type->name, stream->offset + finding->start,
                            stream->offset + finding->end, placeholder);

    g_string_append_len(out, line, length);
    stream->has_findings = true;
}

static void copy_up_to(RedactStream *stream, const GString *window, size_t end, GString *text)
{
    if (text && end > stream->n_done)
        g_string_append_len(text, window->str + stream->n_done, (gssize)(end - stream->n_done));
    stream->n_done = MAX(stream->n_done, end);
}

static void move_on(RedactStream *stream, GString *window)
{
    size_t n_dropped = stream->n_done - MIN(stream->n_done, CONTEXT_BYTES);

    g_string_erase(window, 0, (gssize)n_dropped);
    stream->offset += n_dropped;
    stream->n_done -= n_dropped;
    if (vault_count_bytes(stream->vault) > MAX_VAULT_BYTES) {
        vault_free(stream->vault);
        stream->vault = vault_new_for_domain(stream->domain, SIZE_MAX);
    }
}

int redact_stream_advance(RedactStream *stream, GString *window, bool at_end, GString *text, GString *findings,
                          Error *error)
{
    g_autoptr(Scanner) scanner = scanner_new(stream->settings, SIZE_MAX, false);
    g_autoptr(GString) placeholder = g_string_new(NULL);
    size_t settled = at_end ? window->len : window->len - stream->margin_bytes;

    int r = scanner_learn(scanner, window->str, window->len, NULL, error);
    if (r < 0)
        return r;

    const GArray *found = scanner_find(scanner, window->str, window->len);
    for (size_t i = 0; i < found->len && g_array_index(found, Finding, i).start < settled; i++) {
        Finding finding = g_array_index(found, Finding, i);

        if (finding.end <= stream->n_done)
            continue;
        finding.start = MAX(finding.start, stream->n_done);
        /* It may go on in the next window, which then starts with it. */
        if (finding.end > settled && finding.start > window->len / 8) {
            settled = finding.start;
            break;
        }
        if (!at_end && finding.end == window->len)
            return error_set(error, -E2BIG, "the %s at byte %" PRIu64 " is too long: a value must fit into %d kB",
                             finding.type->name, stream->offset + finding.start, STREAM_WINDOW_BYTES / 8 * 7 >> 10);

        vault_hide(stream->vault, finding.type, window->str + finding.start, finding.end - finding.start,
                   g_string_truncate(placeholder, 0));
        copy_up_to(stream, window, finding.start, text);
        stream->n_done = finding.end;
        if (text)
            g_string_append_len(text, placeholder->str, (gssize)placeholder->len);
        if (findings)
            write_finding(stream, &finding, placeholder->str, findings);
    }
    copy_up_to(stream, window, settled, text);
    if (findings && at_end)
        g_string_append(findings, stream->has_findings ? "\n]\n" : "[]\n");
    move_on(stream, window);
    return 0;
}
