/* read. */
#include <inttypes.h>
#include <string.h>

#include "agent/core/path-pattern.h"
#include "agent/tools/worker/worker.h"

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');

    return end + (*end != '\0');
}

int job_read(const Job *job, GString *out, Error *error)
{
    const char *name = path_shorten(job->path, job->workspace);
    int64_t first = MAX(job->offset, 1), last = first - 1, n_lines = 0;
    g_auto(Document) document = {0};
    bool is_cut = false;

    int r = document_load(&document, name, error);
    if (r == -ENOENT || r == -EINVAL || r == -E2BIG) {
        g_autofree char *cause = g_strdup(error->message);

        return error_set(error, r, "%s; %s", cause,
                         r == -E2BIG ? "use shell, with head or grep" : "find files with glob");
    }
    if (r < 0)
        return r;
    if (document.form.is_guess)
        g_string_append(out, "[Not UTF-8, so it is read as Latin-1.]\n");

    for (const char *line = document.text, *end; *line; line = end) {
        end = next_line(line);
        if (++n_lines - 1 != last || is_cut || (job->limit > 0 && n_lines - first >= job->limit))
            continue;
        if ((int64_t)out->len + (end - line) <= job->room) {
            g_string_append_len(out, line, end - line);
            last++;
        } else if (n_lines == first) {
            g_string_append_len(out, line, g_utf8_prev_char(line + job->room + 1) - line);
            g_string_append_printf(out,
                                   "\n[Line %" PRId64 " is cut here: it has %td bytes. Use shell to see the rest.]\n",
                                   ++last, end - line);
            is_cut = true;
        }
    }
    if (n_lines == 0)
        g_string_append(out, "[The file is empty.]");
    else if (first > n_lines)
        return error_set(error, -EINVAL, "%s has only %" PRId64 " lines", name, n_lines);
    else if (last < n_lines)
        g_string_append_printf(
            out, "[Lines %" PRId64 "-%" PRId64 " of %" PRId64 ". For more, read with offset %" PRId64 ".]", first, last,
            n_lines, last + 1);
    return 0;
}
