#include "daemon/gate/audit/settings.h"

#include <string.h>
#include <sys/un.h>

#define AT(member) offsetof(AuditSettings, member)

static const AuditSettings defaults = {.sync_sec = 1,
                                       .seal_sec = 60,
                                       .seal_records = 10000,
                                       .file_bytes = 64 << 20,
                                       .queue_bytes = 64 << 20,
                                       .refusals_per_hour = 3600,
                                       .anonymous_refusals_per_hour = 360,
                                       .readers_per_user = 16,
                                       .journal_socket = "/run/systemd/journal/socket"};

static const Field fields[] = {
    {"sync_interval", FIELD_REAL, AT(sync_sec), 0, 60, .unit = UNIT_SECONDS},
    {"seal_interval", FIELD_INT, AT(seal_sec), 1, 86400, .unit = UNIT_SECONDS},
    {"seal_records", FIELD_INT, AT(seal_records), 1, INT32_MAX},
    {"file_size", FIELD_INT, AT(file_bytes), 4096, 0x1p50, .unit = UNIT_BYTES},
    {"keep_size", FIELD_INT, AT(keep_bytes), 0, 0x1p50, .unit = UNIT_BYTES},
    {"keep_time", FIELD_INT, AT(keep_sec), 0, 36500.0 * 86400, .unit = UNIT_SECONDS},
    {"queue_size", FIELD_INT, AT(queue_bytes), 4096, 0x1p40, .unit = UNIT_BYTES},
    {"refusals_per_hour", FIELD_INT, AT(refusals_per_hour), 1, INT32_MAX},
    {"anonymous_refusals_per_hour", FIELD_INT, AT(anonymous_refusals_per_hour), 1, INT32_MAX},
    {"readers_per_user", FIELD_INT, AT(readers_per_user), 0, INT32_MAX},
    {"journal", FIELD_BOOL, AT(journal)},
    {"journal_socket", FIELD_STRING, AT(journal_socket), .max = sizeof((struct sockaddr_un *)0)->sun_path - 1,
     .unit = UNIT_PATH},
    {0},
};

static int finish(void *entry, const Config *config, Error *error)
{
    const AuditSettings *settings = entry;

    if (settings->keep_bytes > 0 && settings->keep_bytes / 2 < settings->file_bytes)
        return error_set(error, -EINVAL, "keep_size must be at least twice file_size, since whole files are pruned");
    return 0;
}

const Section audit_section = {"audit", fields, .size = sizeof(AuditSettings), .defaults = &defaults, .finish = finish};
