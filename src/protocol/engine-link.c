#include "protocol/engine-link.h"

static const char *const op_names[] = {"prepare", "run", "pause", "resume", "cancel", "threads", "allow", NULL};

const Field engine_order_fields[] = {
    {"op", FIELD_ENUM, offsetof(EngineOrder, op), .names = op_names, .required = true},
    {"id", FIELD_INT, offsetof(EngineOrder, id)},
    {"threads", FIELD_INT, offsetof(EngineOrder, threads)},
    {"tokens", FIELD_INT, offsetof(EngineOrder, allowance.n_tokens)},
    {"more", FIELD_BOOL, offsetof(EngineOrder, allowance.more)},
    {"request", FIELD_OBJECT, offsetof(EngineOrder, request)},
    {"domain", FIELD_STRING, offsetof(EngineOrder, domain)},
    {"owner", FIELD_STRING, offsetof(EngineOrder, owner)},
    {"weight", FIELD_REAL, offsetof(EngineOrder, weight)},
    {"watermark", FIELD_STRING, offsetof(EngineOrder, watermark)},
    {0},
};

const Field engine_info_fields[] = {
    {"cores", FIELD_INT, offsetof(EngineInfo, cores), 1, 1 << 20, .required = true},
    {"threads", FIELD_INT, offsetof(EngineInfo, threads), 1, 1 << 20, .required = true},
    {"device", FIELD_STRING, offsetof(EngineInfo, device), .max = 512, .required = true},
    {0},
};

const Field prepared_fields[] = {
    {"prompt_tokens", FIELD_INT, offsetof(Prepared, prompt_tokens), 0, INT32_MAX, .required = true},
    {"max_tokens", FIELD_INT, offsetof(Prepared, max_tokens), 0, INT32_MAX, .required = true},
    {0},
};

int engine_order_read(const json_t *message, EngineOrder *ret, Error *error)
{
    EngineOrder order = {0};

    if (fields_read(engine_order_fields, message, &order, error) < 0)
        return -EINVAL;
    if (order.op == OP_PREPARE && !(order.request && order.domain && order.owner && order.weight > 0))
        return error_set(error, -EINVAL, "'prepare' needs a request, a domain, an owner and a weight above 0");
    if (order.op == OP_THREADS && (order.threads < 0 || order.threads > INT32_MAX))
        return error_set_field(error, -EINVAL, "threads", "must be from 0 to %d", INT32_MAX);
    *ret = order;
    return 0;
}
