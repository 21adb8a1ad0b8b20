/* audit.h: what the actions of `llmctl audit` share. */
#pragma once

#include "llmctl/commands.h"
#include "protocol/audit/head.h"

/* Where the log is to be had: from the daemon if it runs and no folder is named, and otherwise from the files. */
typedef struct AuditSource {
    char *dir;       /* NULL for the daemon */
    char *state_dir; /* the folder above it, or NULL if it is a copy of the log alone */
} AuditSource;

/* `folder` is a log's folder, a home, or NULL. */
int audit_source_find(const char *folder, AuditSource *ret, Error *error);
void audit_source_clear(AuditSource *source);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AuditSource, audit_source_clear)

int audit_list(const Invocation *invocation, Error *error);
int audit_verify(const Invocation *invocation, Error *error);
