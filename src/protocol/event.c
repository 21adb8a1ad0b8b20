#include "protocol/event.h"

static const char *const type_names[] = {"started",   "text",  "reasoning", "tool_call", "tokens",
                                         "embedding", "score", "signature", "done",      NULL};
const char *const finish_names[] = {"stop", "length", "tool_calls", "filtered", "cancelled", NULL};

const Field usage_fields[] = {
    {"prompt_tokens", FIELD_INT, offsetof(Usage, prompt_tokens), 0, INT32_MAX},
    {"cached_tokens", FIELD_INT, offsetof(Usage, cached_tokens), 0, INT32_MAX},
    {"cache_write_tokens", FIELD_INT, offsetof(Usage, cache_write_tokens), 0, INT32_MAX},
    {"output_tokens", FIELD_INT, offsetof(Usage, output_tokens), 0, INT32_MAX},
    {"reasoning_tokens", FIELD_INT, offsetof(Usage, reasoning_tokens), 0, INT32_MAX},
    {"steps", FIELD_INT, offsetof(Usage, steps), 0, INT32_MAX},
    {"load_usec", FIELD_INT, offsetof(Usage, load_usec), 0, 1e15},
    {"prompt_usec", FIELD_INT, offsetof(Usage, prompt_usec), 0, 1e15},
    {"output_usec", FIELD_INT, offsetof(Usage, output_usec), 0, 1e15},
    {"marked_tokens", FIELD_INT, offsetof(Usage, marked_tokens), 0, INT32_MAX},
    {0},
};

#define TYPE "type", FIELD_ENUM, offsetof(Event, type), .names = type_names, .required = true
#define TEXT "text", FIELD_STRING, offsetof(Event, text), .required = true
#define ID "id", FIELD_STRING, offsetof(Event, id), .max = 256
#define INDEX "index", FIELD_INT, offsetof(Event, index), 0, REQUEST_MAX_INPUTS, .required = true

static const Field type_fields[] = {{TYPE}, {0}};
static const Field fields_by_type[][8] = {
    [EVENT_STARTED] = {{TYPE},
                       {ID},
                       {"model", FIELD_STRING, offsetof(Event, model)},
                       {"class", FIELD_ENUM, offsetof(Event, class), .names = class_names},
                       {"route", FIELD_STRING, offsetof(Event, route)},
                       {"cache", FIELD_STRING, offsetof(Event, cache)},
                       {"prompt_tokens", FIELD_INT, offsetof(Event, usage.prompt_tokens), 0, INT32_MAX}},
    [EVENT_TEXT] = {{TYPE}, {TEXT}, {"logprobs", FIELD_ARRAY, offsetof(Event, logprobs)}},
    [EVENT_REASONING] = {{TYPE}, {TEXT}, {"logprobs", FIELD_ARRAY, offsetof(Event, logprobs)}},
    [EVENT_TOOL_CALL] = {{TYPE}, {INDEX}, {ID}, {"name", FIELD_STRING, offsetof(Event, name)}, {TEXT}},
    [EVENT_TOKENS] = {{TYPE},
                      {INDEX},
                      {"ids", FIELD_ARRAY, offsetof(Event, ids), .required = true},
                      {"pieces", FIELD_STRINGS, offsetof(Event, pieces)},
                      {"controls", FIELD_ARRAY, offsetof(Event, controls)},
                      {"ends", FIELD_ARRAY, offsetof(Event, ends)},
                      {TEXT}},
    [EVENT_EMBEDDING] = {{TYPE}, {INDEX}, {"vector", FIELD_STRING, offsetof(Event, vector), .required = true}},
    [EVENT_SCORE] = {{TYPE}, {INDEX}, {"score", FIELD_REAL, offsetof(Event, score), .required = true}},
    [EVENT_SIGNATURE] = {{TYPE}, {"signature", FIELD_STRING, offsetof(Event, signature), .required = true}},
    [EVENT_DONE] = {{TYPE},
                    {"reason", FIELD_ENUM, offsetof(Event, reason), .names = finish_names},
                    {"ids", FIELD_ARRAY, offsetof(Event, ids), .max = 1},
                    {"stop", FIELD_STRING, offsetof(Event, stop)}},
};

json_t *event_to_json(const Event *event)
{
    g_assert(event->type != EVENT_ERROR);
    json_t *json = fields_write(fields_by_type[event->type], event);

    if (event->type == EVENT_DONE) {
        Usage usage = event->usage;

        usage.marked_tokens = usage.marked_tokens ?: INT_UNSET;
        json_object_set_new(json, "usage", fields_write(usage_fields, &usage));
        if (event->cost)
            json_object_set_new(json, "cost", json_real(*event->cost));
    }
    return json;
}

static bool ids_are_valid(const json_t *ids)
{
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (!json_is_integer(json_array_get(ids, i)))
            return false;
    return true;
}

static bool logprobs_are_valid(const json_t *logprobs, bool may_nest)
{
    json_t *item;
    size_t i;

    json_array_foreach(logprobs, i, item) {
        const json_t *id = json_get(item, "id"), *top = json_get(item, "top");

        if (!json_get_string(item, "token") || !json_get_string(item, "bytes") ||
            !json_is_number(json_get(item, "logprob")) || (id && !json_is_integer(id)))
            return false;
        if (top && !(may_nest && json_is_array(top) && logprobs_are_valid(top, false)))
            return false;
    }
    return true;
}

int event_from_json(const json_t *json, Event *ret, Error *error)
{
    Event event = {0};

    if (fields_read(type_fields, json, &event, error) < 0 ||
        fields_read(fields_by_type[event.type], json, &event, error) < 0)
        return -EINVAL;
    if (event.type == EVENT_DONE && fields_read(usage_fields, json_get(json, "usage"), &event.usage, error) < 0)
        return -EINVAL;
    if (!ids_are_valid(event.ids) || !ids_are_valid(event.controls) || !ids_are_valid(event.ends))
        return error_set(error, -EINVAL, "a token's id must be a whole number");
    if (!logprobs_are_valid(event.logprobs, true))
        return error_set_field(error, -EINVAL, "logprobs", "is malformed");

    *ret = event;
    return 0;
}

json_t *logprob_to_json(int64_t id, const char *bytes, size_t n_bytes, double logprob)
{
    g_autofree char *encoded = g_base64_encode((const guchar *)bytes, n_bytes);

    /* JSON has no infinity. */
    return json_pack("{so* so ss sf}", "id", id < 0 ? NULL : json_integer(id), "token",
                     json_string_lossy(bytes, (gssize)n_bytes), "bytes", encoded, "logprob", fmax(logprob, -9999));
}
