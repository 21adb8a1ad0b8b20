#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/tools/worker/worker.h"
#include "base/files.h"

static int work(GString *out, Error *error)
{
    g_autoptr(GString) input = g_string_new(NULL);
    g_autoptr(json_t) request = NULL;

    return fd_read_all(STDIN_FILENO, 2 * MAX_FILE_BYTES, "the call", input, error) ?: json_parse(input->str, input->len, NULL, &request, error) ?: job_dispatch(request, out, error);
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
