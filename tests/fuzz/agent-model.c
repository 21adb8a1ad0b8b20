/* The stand-ins for llmd. libllm's own functions read the events. */
#include "agent-fuzz.h"
#include "cli/service.h"
#include "libllm/objects.h"

STAND_IN(llm_job_free);
STAND_IN(llm_job_next);
STAND_IN(llm_request_from_json);
STAND_IN(llm_submit);
STAND_IN(service_call);

struct LlmJob {
    LlmEvent events[2];
    size_t n_given;
};

int fake_llm_request_from_json(const char *json, LlmRequest **ret)
{
    outside_note(json_pack("{ss}", "question", json));
    return real_llm_request_from_json(json, ret);
}

int fake_llm_submit(LlmClient *client, const LlmRequest *request, LlmJob **ret)
{
    const char *text = parts_take_text(outside_get_script());
    LlmJob job = {{
        {LLM_EVENT_TEXT, json_pack("{ss}", "text", text)},
        {LLM_EVENT_DONE, json_pack("{ss}", "reason", g_str_has_suffix(text, "...") ? "length" : "stop")},
    }};

    *ret = g_memdup2(&job, sizeof job);
    return 0;
}

int fake_llm_job_next(LlmJob *job, int timeout_msec, const LlmEvent **ret)
{
    if (job->n_given == G_N_ELEMENTS(job->events))
        return 0;
    *ret = &job->events[job->n_given++];
    return 1;
}

void fake_llm_job_free(LlmJob *job)
{
    for (size_t i = 0; job && i < G_N_ELEMENTS(job->events); i++)
        json_decref(job->events[i].json);
    g_free(job);
}

int fake_service_call(const char *method, json_t **ret, Error *error, const char *format, ...)
{
    if (!g_str_equal(method, "ShowModel"))
        return error_set(error, -EHOSTDOWN, "llmd does not run here");
    *ret = json_pack("{s{ss si sb}}", "model", "name", "small", "context", MODEL_WINDOW, "leaves_machine", false);
    return 0;
}
