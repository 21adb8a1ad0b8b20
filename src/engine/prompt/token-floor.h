/* token-floor.h: the fewest tokens that a text can take, found far faster than by tokenizing it. */
#pragma once

#include "engine/vocab.h"

typedef struct TokenFloor TokenFloor;

/* Only for a tokenizer whose pieces spell its input again. With `folds_spaces`, it reads U+2581 as a space. With
 * `shortens`, what is not ASCII may lose bytes on the way. */
TokenFloor *token_floor_new(const Vocab *vocab, bool folds_spaces, bool shortens);
void token_floor_free(TokenFloor *floor);

int64_t token_floor_count(const TokenFloor *floor, const char *text, size_t length);
/* False if no token can span the gap before `at`, which is not the start of its text. */
bool token_floor_can_span(const TokenFloor *floor, const char *at);
