#include "daemon/route/progress.h"

#include "base/fields.h"

typedef struct Progress {
    const char *status, *file, *digest;
    int64_t completed, total;
} Progress;

static const Field fields[] = {
    {"status", FIELD_STRING, offsetof(Progress, status), .required = true},
    {"file", FIELD_STRING, offsetof(Progress, file)},
    {"digest", FIELD_STRING, offsetof(Progress, digest)},
    {"completed", FIELD_INT, offsetof(Progress, completed), 0, 0x1p63},
    {"total", FIELD_INT, offsetof(Progress, total), 0, 0x1p63},
    {0},
};

void progress_pass_on(Child *child, json_t *progress, void (*func)(json_t *progress, void *data), void *data)
{
    if (fields_read_strict(fields, progress, &(Progress){0}, NULL) < 0)
        child_kill(child, "broke the protocol");
    else
        func(progress, data);
}
