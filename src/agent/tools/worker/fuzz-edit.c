/* A file, an old and a new text, a glob, and a job. An edit that succeeds makes that one change, and its diff leads
 * from the one text to the other. One that fails changes nothing. Reading from an offset starts with that line. A job
 * changes the file only if it is a write or an edit that succeeds, and no preview. */
#include <signal.h>
#include <stdio.h>

#include "agent-fuzz.h"
#include "agent/core/config.h"
#include "agent/tools/worker/worker.h"
#include "base/files.h"

static char *apply_diff(const char *text, const char *diff)
{
    g_autoptr(GPtrArray) before = lines_split(text), rows = lines_split(diff);
    GString *after = g_string_new(NULL);
    size_t next = 0;

    for (size_t i = 2; i < rows->len; i++) {
        char *row = rows->pdata[i], *count;

        if (i + 1 < rows->len && *(char *)rows->pdata[i + 1] == '\\')
            row[strlen(row) - 1] = '\0';
        if (row[0] == '@') {
            size_t start = g_ascii_strtoull(row + strlen("@@ -"), &count, 10);

            while (next < start - (count[1] != '0'))
                g_string_append(after, before->pdata[next++]);
        }
        if (row[0] == ' ' || row[0] == '-')
            g_assert_cmpstr(before->pdata[next++], ==, row + 1);
        if (row[0] == ' ' || row[0] == '+')
            g_string_append(after, row + 1);
    }
    while (next < before->len)
        g_string_append(after, before->pdata[next++]);
    return g_string_free(after, false);
}

static char *without_returns(const char *text)
{
    GString *out = g_string_new(text);

    g_string_replace(out, "\r", "", 0);
    g_string_replace(out, "\ufeff", "", 0);
    return g_string_free(out, false);
}

static void assert_same_lines(const char *text, const char *other)
{
    g_autofree char *a = without_returns(text), *b = without_returns(other);

    g_assert_cmpstr(a, ==, b);
}

static void check_edit(Job job, const GString *content)
{
    g_autoptr(GString) diff = g_string_new(NULL), out = g_string_new(NULL), stored = g_string_new(NULL);
    g_auto(Document) before = {0}, after = {0};
    Error error = {0};

    document_load(&before, job.path, &error);
    job.preview = true;
    int previewed = job_edit(&job, diff, &error);
    job.preview = false;
    int r = job_edit(&job, out, &error);
    signal(SIGTERM, SIG_DFL);
    g_assert_cmpint(r, ==, previewed);
    fuzz_succeeded(r, &error);
    if (r < 0) {
        file_read(job.path, MAX_FILE_BYTES, stored, &error);
        g_assert_true(g_string_equal(stored, content));
        return;
    }

    g_autoptr(GString) wanted = g_string_new(before.text);
    g_autofree char *old = g_strdup(job.old_text), *patched = apply_diff(before.text, diff->str);
    text_drop_carriage_returns(old);
    g_string_replace(wanted, old, job.new_text, 1);
    assert_same_lines(patched, wanted->str);
    /* The encoding of a file without a mark is guessed anew from its content. */
    if (document_load(&after, job.path, &error) == 0 && g_strcmp0(after.form.encoding, before.form.encoding) == 0)
        assert_same_lines(after.text, wanted->str);
}

static void check_reading(Job job)
{
    g_auto(Document) document = {0};
    Error error = {0};

    if (document_load(&document, job.path, &error) < 0 || document.form.is_guess)
        return;

    g_autoptr(GPtrArray) lines = lines_split(document.text);
    job.limit = 1;
    job.room = 100;
    for (size_t i = 0; i < MIN(lines->len, 4); i++) {
        g_autoptr(GString) out = g_string_new(NULL);
        const char *line = lines->pdata[i];

        job.offset = (int64_t)i + 1;
        g_assert_cmpint(job_read(&job, out, &error), ==, 0);
        assert_utf8(out->str);
        /* A longer one is cut between two characters. */
        g_assert_true(strncmp(out->str, line, MIN(strlen(line), (size_t)job.room - 3)) == 0);
    }
}

static void check_job(json_t *request, const Job *place, const GString *content)
{
    g_autoptr(GString) out = g_string_new(NULL), stored = g_string_new(NULL);
    const char *tool = json_get_string(request, "tool") ?: "";
    Error error = {0};

    g_free(fuzz_write_file("work/notes/tea.txt", content->str, content->len));
    json_object_set_new(request, "workspace", json_string(place->workspace));
    json_object_set_new(request, "path", json_string(place->path));

    bool succeeded = fuzz_succeeded(job_dispatch(request, out, &error), &error);
    signal(SIGTERM, SIG_DFL);
    assert_utf8(out->str);
    if (succeeded && !json_is_true(json_get(request, "preview")) &&
        (g_str_equal(tool, "write") || g_str_equal(tool, "edit")))
        return;
    file_read(place->path, MAX_FILE_BYTES, stored, &error);
    g_assert_true(g_string_equal(stored, content));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *content = parts_take(&parts);
    g_autofree char *path = fuzz_write_file("work/notes/tea.txt", content->str, content->len);
    g_autofree char *folder = g_build_filename(state_dir(), "work", NULL);
    g_autoptr(GString) found = g_string_new(NULL);
    /* A workspace that exists would stay locked until the program ends. */
    Job job = {.workspace = "/nonexistent", .path = path, .room = 1000};

    job.old_text = job.pattern = parts_take_text(&parts);
    job.new_text = parts_take_text(&parts);
    job.glob = parts_take_text(&parts);
    job.is_remote = fuzz_choose(input, 4) == 0;
    check_reading(job);
    check_edit(job, content);

    g_autoptr(json_t) request = parts_take_json(&parts);
    if (request)
        check_job(request, &job, content);

    job.workspace = job.path = folder;
    job_grep(&job, found, &(Error){0});
    assert_utf8(found->str);
}
