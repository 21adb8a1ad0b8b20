/* Each line is a record of llmd.db: {"kind", "name", "value"}. Those of keys and grants may come from Redis. llmd
 * either refuses to start, or lists, uses and removes what it has, in replies that keep to the interface's types. */
#include "daemon/api/device/bindings.h"
#include "service-fuzz.h"

#define CALL(method, parameters) "{\"method\":\"io.llmd." method "\",\"more\":true,\"parameters\":{" parameters "}}"

static const char *const calls[] = {
    CALL("ListModels", ""),
    CALL("ListGrants", ""),
    CALL("ListKeys", ""),
    CALL("ListProviders", ""),
    CALL("ShowModel", "\"model\":\"a\""),
    CALL("LoadModel", "\"model\":\"a\""),
    CALL("ExplainPolicy", "\"model\":\"a\",\"subject\":{\"key\":\"k\"}"),
    CALL("Trace", "\"text\":\"a\""),
    CALL("RevokeKey", "\"name\":\"k\""),
    CALL("RemoveProvider", "\"name\":\"p\""),
    CALL("RemoveModel", "\"model\":\"m\""),
};

FUZZ_TARGET(input)
{
    g_autoptr(json_t) records = json_array();

    while (input->size > 0) {
        g_autoptr(json_t) record = fuzz_take_json_line(input);

        /* With a binding, llmd would open the kernel's device. */
        if (g_strcmp0(json_get_string(record, "kind"), KIND_BINDING) != 0)
            json_array_append(records, record);
    }
    if (!fuzz_service_start(records))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        fuzz_service_call(FUZZ_ADMIN, calls[i]);
    fuzz_service_stop();
}
