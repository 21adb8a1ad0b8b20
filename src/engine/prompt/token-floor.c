/* A token of n bytes costs each of them 1/n. A byte can only be in a token together with a neighbour if some piece
 * holds that pair, so the longest such piece gives the least that the byte can cost. */
#include "engine/prompt/token-floor.h"

#include <string.h>

#define NO_BYTE 256
#define ONE_TOKEN (1U << 20)

struct TokenFloor {
    bool folds_spaces, shortens;
    bool has_token[256];                     /* a byte that has none may be dropped */
    uint32_t cost[NO_BYTE + 1][NO_BYTE + 1]; /* in parts of ONE_TOKEN, rounded down */
};

TokenFloor *token_floor_new(const Vocab *vocab, bool folds_spaces, bool shortens)
{
    TokenFloor *floor = g_new0(TokenFloor, 1);

    floor->folds_spaces = folds_spaces;
    floor->shortens = shortens;
    for (size_t first = 0; first <= NO_BYTE; first++)
        for (size_t second = 0; second <= NO_BYTE; second++)
            floor->cost[first][second] = ONE_TOKEN;

    for (Token token = 0; token < vocab->n_tokens; token++) {
        const Piece *piece = &vocab->pieces[token];
        const uint8_t *bytes = (const uint8_t *)piece->bytes;

        if (piece->length == 1)
            floor->has_token[bytes[0]] = true;
        for (size_t i = 1; i < piece->length; i++) {
            uint32_t *cost = &floor->cost[bytes[i - 1]][bytes[i]];

            *cost = MIN(*cost, ONE_TOKEN / piece->length);
        }
    }

    return floor;
}

void token_floor_free(TokenFloor *floor)
{
    g_free(floor);
}

static unsigned read_byte(const TokenFloor *floor, const char **at, const char *end)
{
    if (*at == end)
        return NO_BYTE;
    if (floor->folds_spaces && end - *at >= 3 && memcmp(*at, "▁", 3) == 0) {
        *at += 3;
        return ' ';
    }
    return (uint8_t) * (*at)++;
}

int64_t token_floor_count(const TokenFloor *floor, const char *text, size_t length)
{
    const char *end = text + length;
    unsigned previous = ' '; /* which the tokenizer may add */
    uint64_t total = 0;

    for (unsigned byte = read_byte(floor, &text, end); byte != NO_BYTE;) {
        unsigned next = read_byte(floor, &text, end);

        /* Composing also changes the letter before an accent, and that letter has a neighbour too. */
        bool may_change = floor->shortens && ((previous | byte | next | (text < end ? (uint8_t)*text : 0)) & 0x80);

        if (floor->has_token[byte] && !may_change)
            total += MIN(floor->cost[previous][byte], floor->cost[byte][next]);
        previous = byte;
        byte = next;
    }
    return (int64_t)(total / ONE_TOKEN);
}

bool token_floor_can_span(const TokenFloor *floor, const char *at)
{
    if (g_utf8_get_char(at) == U'▁' || g_utf8_get_char(g_utf8_prev_char(at)) == U'▁')
        return true;
    return floor->cost[(uint8_t)at[-1]][(uint8_t)at[0]] < ONE_TOKEN;
}
