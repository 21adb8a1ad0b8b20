/* stream.h: redacts any number of bytes, a window at a time. Nothing is restored, so text that looks like a placeholder
 * stays as it is. One thread at a time may use it, and not the loop's. */
#pragma once

#include "daemon/gate/redact/settings.h"

#define STREAM_WINDOW_BYTES (512 << 10)
/* A window's end is scanned again with the next, so that a value is seen whole, and with the words after it. */
#define STREAM_MARGIN_BYTES (32 << 10)
/* About the most that a stream and its buffers hold. */
#define STREAM_MEMORY_BYTES (16 << 20)

typedef struct RedactStream RedactStream;

/* `settings` must outlast it. */
RedactStream *redact_stream_new(const RedactSettings *settings, const char *domain, size_t margin_bytes);
void redact_stream_free(RedactStream *stream);

/* `window` holds what the last call left in it, and then new bytes: up to STREAM_WINDOW_BYTES in all, and far more than
 * the margin unless `at_end`. Appends the next part of the redacted bytes to `text`, and of a JSON array of the type
 * Finding in io.llmd.varlink to `findings`; either may be NULL. */
int redact_stream_advance(RedactStream *stream, GString *window, bool at_end, GString *text, GString *findings,
                          Error *error);
