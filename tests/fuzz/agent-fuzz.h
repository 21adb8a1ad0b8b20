/* agent-fuzz.h: what the fuzz targets in src/agent share. */
#pragma once

#include "fuzz.h"

/* An input is one part or several, with a line of "%%" between them. */
typedef struct Parts {
    GPtrArray *all; /* of GString */
    size_t n_taken;
} Parts;

/* Also makes sure that llm-agent's folders are fuzz_folder(). */
Parts parts_split(const FuzzInput *input);
void parts_clear(Parts *parts);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Parts, parts_clear)

bool parts_are_over(const Parts *parts);
/* The next part, which is empty once they are over. */
GString *parts_take(Parts *parts);
/* The same, made UTF-8 without NUL. */
const char *parts_take_text(Parts *parts);
/* NULL if it is no JSON. */
json_t *parts_take_json(Parts *parts);

void assert_utf8(const char *text);
/* Also, that it has no control character but those in `allowed`. */
void assert_printable(const char *text, const char *allowed);
/* Without white space. */
char *without_spaces(const char *text);

/* As a program on Windows saves it: with a byte order mark and CR LF. NULL if it has either, or is not UTF-8. */
GString *as_saved_on_windows(const GString *text);
size_t count_in(const char *text, const char *part);
/* The path of a file or folder in fuzz_folder(). */
char *home_path(const char *name);
void home_remove(const char *name);
void home_empty_ledger(void);
/* Writes tools/NAME.json, and an empty executable beside it. */
void home_add_tool(const char *name, const char *description, size_t size);

/* agent-outside.c and agent-model.c: the linker puts stand-ins in the place of all that would reach a network, a
 * program, a model or a secret. Whatever would come from there is the next of these parts.
 *
 * A reply or request is a body alone, or a line with a status or with a method and a path, lines of headers, a blank
 * line and a body. In a request, the header "ECHO" stands for what the server last sent under that name. A program's
 * output for a tool is written as a reply, with its exit status and the header "stderr". A WebSocket gets its head, in
 * which "ACCEPT" stands for the right key, and then each part as a message. A model's answer is its text, and the token
 * limit has cut it off if that ends with "...". */
void outside_play(Parts *parts);
/* In tokens. The one model is local. */
#define MODEL_WINDOW 1024
/* What has happened since outside_play(), as objects with one of these:
 *
 *   url        was asked for
 *   program    its last argument, with "status"
 *   question   the protocol's Request, as text
 *   path       of a request to our server, with "method", "request", and "status" with "body" or else "events" */
const json_t *outside_get_log(void);
/* How many have this member. */
size_t outside_count(const char *key);

/* For the stand-ins. Each fake_NAME takes the place of NAME; src/agent/meson.build lists them for the linker. */
#define STAND_IN(name) __typeof__(name) fake_##name __asm__("__wrap_" #name), real_##name __asm__("__real_" #name)
Parts *outside_get_script(void);
/* Takes `entry`, and returns it. */
json_t *outside_note(json_t *entry);
