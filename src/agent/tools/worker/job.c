#include "agent/tools/worker/worker.h"
#include "base/fields.h"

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

static const struct {
    const char *tool;
    int (*run)(const Job *job, GString *out, Error *error);
    const char *needs[2];
} modes[] = {
    {"read", job_read},
    {"write", job_write, {"content"}},
    {"edit", job_edit, {"old", "new"}},
    {"glob", job_glob, {"pattern"}},
    {"grep", job_grep, {"pattern"}},
};

int job_dispatch(const json_t *request, GString *out, Error *error)
{
    Job job = {0};

    int r = fields_read(job_fields, request, &job, error);
    if (r < 0)
        return r;
    job.room = MAX(job.room, 2 * REMARK_BYTES) - REMARK_BYTES;
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        if (!g_str_equal(job.tool, modes[i].tool))
            continue;
        for (size_t j = 0; j < G_N_ELEMENTS(modes[i].needs) && modes[i].needs[j]; j++)
            if (!json_get(request, modes[i].needs[j]))
                return error_set(error, -EINVAL, "%s needs '%s'", job.tool, modes[i].needs[j]);
        return modes[i].run(&job, out, error);
    }
    return error_set(error, -EINVAL, "there is no tool %s", job.tool);
}
