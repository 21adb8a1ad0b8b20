/* service-fuzz.h: all of llmd on one thread, for the targets that call its methods.
 *
 * Each input gets a new service. It has the models "m", which writes, and "e", which embeds and reranks; the routes "r"
 * and "cached"; and for the user a quota, redaction and watermarks. */
#pragma once

#include <sys/types.h>

#include "fuzz.h"

#define FUZZ_ADMIN 0
#define FUZZ_USER 1000

/* More of llmd.conf, which is read at the first start. */
void fuzz_service_add_settings(const char *text);
/* llmd.db first holds `records`, an array of {"kind", "name", "value"} or NULL. Returns whether llmd has started. */
bool fuzz_service_start(const json_t *records);
/* Sends one message on a connection of its own, and lets llmd do all that it can. */
void fuzz_service_call(uid_t uid, const char *message);
/* All who have called so far go away. */
void fuzz_service_hang_up(void);
/* Takes a line. One with a "method" is a call: an admin's, unless it has "user". Any other JSON comes from the newest
 * child, and at other text that exits. At an empty line the callers hang up. */
void fuzz_service_take_turn(FuzzInput *input);
/* Then checks that each call has had exactly one last reply, and that all replies, and the parameters of each call that
 * succeeded, have the types that io.llmd.varlink declares. */
void fuzz_service_stop(void);

/* service-outside.c: the linker puts stand-ins in the place of threads, timers, children, providers, devices, sockets
 * and the user database. */

/* What the next llmd.db holds. Every database is in memory. */
void outside_set_records(const json_t *records);
/* Runs the loop until it has nothing to do. No timer with a delay ever fires. */
void outside_settle(void);
/* Returns a descriptor that is connected to the native socket. */
int outside_connect(uid_t uid);
/* The newest child that has not been stopped says this, or exits if it is NULL. There may be none. */
void outside_speak_as_child(json_t *message);
/* How often the store has been changed, or llmd-hub started. */
size_t outside_count_changes(void);
