#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/tools/worker/worker.h"
#include "base/fields.h"
#include "base/files.h"

/* For the remark that ends a result. */
#define REMARK_BYTES 160

static const Field job_fields[] = {
    {"tool", FIELD_STRING, offsetof(Job, tool), .required = true},
    {"workspace", FIELD_STRING, offsetof(Job, workspace), .required = true},
    {"path", FIELD_STRING, offsetof(Job, path), .required = true},
    {"room", FIELD_INT, offsetof(Job, room)},
    {"preview", FIELD_BOOL, offsetof(Job, preview)},
    {"is_remote", FIELD_BOOL, offsetof(Job, is_remote)},
    {"restricted", FIELD_STRINGS, offsetof(Job, restricted)},
    {"offset", FIELD_INT, offsetof(Job, offset)},
    {"limit", FIELD_INT, offsetof(Job, limit)},
    {"content", FIELD_STRING, offsetof(Job, content)},
    {"old", FIELD_STRING, offsetof(Job, old_text)},
    {"new", FIELD_STRING, offsetof(Job, new_text)},
    {"pattern", FIELD_STRING, offsetof(Job, pattern)},
    {"glob", FIELD_STRING, offsetof(Job, glob)},
    {0},
};

static int work(GString *out, Error *error)
{
    static const struct {
        const char *tool;
        int (*run)(const Job *job, GString *out, Error *error);
    } modes[] = {{"read", job_read}, {"write", job_write}, {"edit", job_edit}, {"glob", job_glob}, {"grep", job_grep}};
    g_autoptr(GString) input = g_string_new(NULL);
    g_autoptr(json_t) request = NULL;
    Job job = {0};

    int r = fd_read_all(STDIN_FILENO, 2 * MAX_FILE_BYTES, "the call", input, error) ?: json_parse(input->str, input->len, NULL, &request, error) ?: fields_read(job_fields, request, &job, error);
    if (r < 0)
        return r;
    job.room = MAX(job.room - REMARK_BYTES, REMARK_BYTES);
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++)
        if (g_strcmp0(job.tool, modes[i].tool) == 0)
            return modes[i].run(&job, out, error);
    return error_set(error, -EINVAL, "there is no tool %s", job.tool);
}

int main(void)
{
    GString *out = g_string_new(NULL);
    Error error = {0};

    signal(SIGXFSZ, SIG_IGN);
    int r = work(out, &error);
    fputs(r < 0 ? error.message : out->str, stdout);
    fflush(stdout);
    /* A leak checker could not run in the sandbox. */
    _exit(r < 0);
}
