/* commands.h: what the commands for tasks and for schedules share. */
#pragma once

#include "agent/tasks/task.h"
#include "cli/command.h"
#include "cli/output.h"

/* The options that say what to run. */
/* clang-format off */
#define OPTIONS_OF_ORDER \
    {"model", "MODEL", "The model", 'm'}, \
    {"workspace", "DIR", "The folder to work in; by default the current one", 'C'}, \
    {"rights", "NAME", "The rights to work with"}, \
    {"yes", NULL, "Approve the calls that would be asked about", 'y'}, \
    {OPTION_LOCAL_ONLY}, \
    {"flow", "NAME", "Run this workflow in place of a prompt"}, \
    {"kind", "KIND", "Run a task of this kind in place of a prompt"}, \
    {"input", "JSON", "The inputs of the workflow, or the input of the kind"}, \
    {"deliver", "ADDRESS", "Send the result to this channel or chat"}, \
    {"timeout", "TIME", "The time limit, such as 10m"}
/* clang-format on */

/* `prompt` may be NULL, and "-" is stdin. The caller owns `ret->input`; the strings borrow from `invocation`. */
int order_from_invocation(const Invocation *invocation, const char *prompt, TaskOrder *ret, Error *error);
/* Checks --workspace and --rights, so that a mistake shows now, and not when a schedule first fires or a run first
 * calls a tool. Where they may be another machine's, they are taken as they are. */
int order_read_workspace(const Invocation *invocation, bool may_run_elsewhere, char **ret, Error *error);

/* Each leaves `*value` as it is if the option was not given. */
int option_read_count(const Invocation *invocation, const char *name, int64_t max, int64_t *value, Error *error);
int option_read_duration(const Invocation *invocation, const char *name, int64_t *value, Error *error);
/* Prints a new task's id, and says so if nothing is there to run it. */
void announce_task(const char *id);
/* In the local zone, to the second. */
Brief brief_time(int64_t time);
