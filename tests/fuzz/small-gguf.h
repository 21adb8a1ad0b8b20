/* small-gguf.h: stands in for ggml's reader of GGUF, and for libllama's loader. The getters abort where ggml's do. */
#pragma once

#include "fuzz.h"

#define FUZZ_GGUF_DATA_OFFSET 32
#define FUZZ_GGUF_FILE_BYTES 4096

/* The path of a file whose header is from now on `part`, which is borrowed: {"keys": {NAME: VALUE}, "tensors": {NAME:
 * BYTES}}. A number gets any type that holds it, null is NaN, and a text is in Latin-1. Any other `part` is damaged. */
const char *fuzz_gguf_file(size_t index, json_t *part, FuzzInput *input);
