/* small-vocab.h: a small vocabulary for the engine's fuzz targets, which do without libllama. */
#pragma once

#include "engine/vocab.h"

/* The first 256 tokens are the bytes. Words and the markers of several families follow. */
#define FUZZ_END_TOKEN 256

/* SentencePiece has its unknown token in the place of this byte, and so cannot spell an emoji. */
#define FUZZ_MISSING_BYTE 0xf0

/* Byte-level BPE, whose markers are all control tokens. */
const Vocab *fuzz_vocab(void);
/* Up to Unigram. Any other type than BPE puts a space before a text. Half of its markers are user-defined, and the
 * others swallow whitespace. */
const Vocab *fuzz_vocab_of_type(enum llama_vocab_type type);
/* The longest token that `text` starts with; without `with_words`, only a marker or a byte. */
Token fuzz_vocab_match(const char *text, size_t length, bool with_words);
