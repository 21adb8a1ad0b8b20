#include "daemon/wiring.h"

#include <unistd.h>

#include "base/wall-clock.h"
#include "daemon/api/activation.h"
#include "daemon/api/device/server.h"
#include "daemon/api/http/server.h"
#include "daemon/api/varlink.h"
#include "daemon/core/secrets.h"
#include "daemon/gate/activity.h"
#include "daemon/gate/audit/audit.h"
#include "daemon/gate/cache/cache.h"
#include "daemon/gate/metrics/traffic.h"
#include "daemon/gate/policy/doubts.h"
#include "daemon/gate/quota/quotas.h"
#include "daemon/gate/routing/routing.h"

void warn_of_rules(const Config *config, Router *router)
{
    g_autoptr(json_t) warnings = doubts_list(config, router);

    config_log_warnings(warnings);
}

int service_open(Service *service, Error *error)
{
    g_autofree char *database = g_build_filename(service->home.state_dir, "llmd.db", NULL);
    int r;

    if ((r = secrets_open(service->home.state_dir, error)) < 0 ||
        (r = store_open(database, &service->store, error)) < 0 ||
        (r = router_open(service->config, service->store, service->home.state_dir, &service->router, error)) < 0)
        return r;

    warn_of_rules(service->config, service->router);
    service->started = now_sec();
    service->gate = (Gate){.policy = {service->gate.policy.config, service->store, service->router,
                                      .owner = service->home.kind == HOME_SYSTEM ? NO_UID : geteuid()},
                           .accounts = accounts_new(&service->config->limits),
                           .traffic = traffic_new(),
                           .activity = activity_new(),
                           .routing = routing_new(),
                           .cache = cache_new()};
    if ((r = audit_open(&service->gate.policy, service->home.state_dir, &service->gate.audit, error)) < 0)
        return r;
    service->gate.cluster = cluster_new(service->gate.policy.config);
    service->shared_keys = shared_keys_new(service->gate.cluster, service->store);
    if ((r = quotas_open(service->home.state_dir, service->gate.cluster, &service->gate.quotas, error)) < 0)
        return r;
    shared_keys_await_first(service->shared_keys);
    service->devices = device_server_new(service);
    /* Clients take the native socket as the sign that all is ready, so it comes last. */
    return http_server_new(service, &service->http, error) ?: varlink_server_new(service, &service->varlink, error) ?: activation_check_all_taken(service->home.run_dir, error);
}

void service_close(Service *service)
{
    if (service->varlink)
        varlink_server_stop(service->varlink);
    if (service->http)
        http_server_stop(service->http);
    if (service->devices)
        device_server_stop(service->devices);
    if (service->router)
        router_stop(service->router);
    loop_finish();
    cluster_leave(service->gate.cluster);

    shared_keys_free(service->shared_keys);
    audit_close(service->gate.audit);
    varlink_server_free(service->varlink);
    http_server_free(service->http);
    device_server_free(service->devices);
    config_unref(service->gate.policy.config);
    accounts_free(service->gate.accounts);
    activity_free(service->gate.activity);
    traffic_free(service->gate.traffic);
    routing_free(service->gate.routing);
    cache_free(service->gate.cache);
    quotas_free(service->gate.quotas);
    cluster_free(service->gate.cluster);
    router_free(service->router);
    store_free(service->store);
}
