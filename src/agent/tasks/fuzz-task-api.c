/* Requests to the task API. None is the server's fault, each refusal says why, and a task that came another way is
 * neither shown nor changed. */
#include "agent-fuzz.h"
#include "agent/tasks/service.h"
#include "agent/tasks/states.h"
#include "cli/service.h"

/* As a schedule of this name would make it. */
#define OTHER_ID "api-check-20270314T131500Z-ab"

static void check_exchange(const json_t *exchange, const char *secret)
{
    int64_t status = reply_integer(exchange, "status");
    const json_t *body = json_get(exchange, "body") ?: json_get(exchange, "events");

    g_assert_nonnull(body);
    g_assert_cmpint(status, <, 500);
    g_assert_true((status >= 400) == (json_get_string(json_get(body, "error"), "message") != NULL));

    g_autofree char *text = json_to_text(body);
    g_assert_null(strstr(text, secret));
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    g_autofree char *secret = g_compute_checksum_for_data(G_CHECKSUM_MD5, (const guchar *)input->data, input->size);
    g_autoptr(json_t) order = json_pack("{ss}", "prompt", secret), before = NULL, after = NULL;
    Error error = {0};

    home_empty_ledger();
    g_assert_cmpint(task_submit(&(TaskOrder){"agent", order, OTHER_ID}, NULL, &error), ==, 0);
    g_assert_cmpint(task_read(OTHER_ID, &before, &error), ==, 0);

    outside_play(&parts);
    g_assert_cmpint(api_start("nowhere:0", &(Server *){NULL}, &error), ==, -EHOSTDOWN);
    for (size_t i = 0; i < json_array_size(outside_get_log()); i++)
        check_exchange(json_array_get(outside_get_log(), i), secret);
    g_assert_cmpint(task_read(OTHER_ID, &after, &error), ==, 0);
    fuzz_assert_same_json(before, after);
}
