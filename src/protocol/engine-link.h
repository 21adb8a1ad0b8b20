/* engine-link.h: what the daemon and `llmd-engine serve` say to each other.
 *
 *   daemon  {"name", "files": [...], "settings": {...}, "generates", "cache_dir", "seal"}  once, first
 *   engine  {"ready": EngineInfo}, or an error                      once, first
 *
 * A trial has no "cache_dir". Then, for each request, under an id that the daemon chooses:
 *
 *   daemon  {"op": "prepare", "id", "request", "domain", "owner", "weight", "watermark"}
 *   engine  {"id", "prepared": Prepared}
 *   daemon  {"op": "run", "id"}, and then "pause" and "resume" at will
 *   engine  {"id", "event": Event}...
 *
 * Before "run", {"op": "allow", "id", "tokens", "more"} limits the answer. With "more" the engine does not end it
 * there, but says {"id", "exhausted": Usage}, and waits for the next "allow".
 *
 * The engine ends each request exactly once, with a `done` event or with {"id", "error", "parameters", "usage"}. The
 * daemon may send "cancel" at any time; the end still follows. An order for a request that has ended is ignored.
 * {"op": "threads", "threads"} limits its threads from the next step on. When the daemon hangs up, the engine ends. */
#pragma once

#include "base/fields.h"

typedef enum EngineOp {
    OP_PREPARE,
    OP_RUN,
    OP_PAUSE,
    OP_RESUME,
    OP_CANCEL,
    OP_THREADS,
    OP_ALLOW,
} EngineOp;

/* How long an answer may get. */
typedef struct Allowance {
    int64_t n_tokens; /* in all, and at least 1 */
    bool more;        /* may follow, once those have been written */
} Allowance;

typedef struct EngineOrder {
    EngineOp op;
    int64_t id;
    json_t *request;
    const char *domain; /* only requests of one domain may share cached prompts */
    const char *owner;  /* those of one owner share one turn... */
    double weight;      /* ...of this size */
    int64_t threads;
    Allowance allowance;
    const char *watermark; /* the key to mark the answer with, in hex, or NULL */
} EngineOrder;

typedef struct EngineInfo {
    int64_t threads, cores; /* the most that it uses, and what the machine has */
    const char *device;
} EngineInfo;

typedef struct Prepared {
    int64_t prompt_tokens;
    int64_t max_tokens; /* clamped to what the context leaves */
} Prepared;

/* The order borrows from `message`. */
int engine_order_read(const json_t *message, EngineOrder *ret, Error *error);

extern const Field engine_order_fields[], engine_info_fields[], prepared_fields[];
