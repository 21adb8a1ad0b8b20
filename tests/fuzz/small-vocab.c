#include "small-vocab.h"

#include <string.h>

#include "engine/runtime.h"

static const char *const markers[] = {"</s>",         "<think>",      "</think>",     "<tool_call>", "</tool_call>",
                                      "[TOOL_CALLS]", "[ARGS]",       "<|channel|>",  "<|message|>", "<|end|>",
                                      "<|start|>",    "<|tool_call>", "<tool_call|>", "<|\"|>",      "<|unused|>"};
/* Many straddle what a parser looks for. */
static const char *const words[] = {"\n\n", "  ",   "{\"", "\":",       "\": \"",    "\",",       "\"}",  "}\n",  "}}",
                                    ">\n",  "><",   "</",  "\n</",      ">{",        "name",      "true", "null", "12",
                                    "ab",   "\\\"", "é",   "\xa6\xa9 ", "parameter", "function=", "]["};

#define FIRST_WORD (FUZZ_END_TOKEN + (Token)G_N_ELEMENTS(markers))
#define N_TOKENS (FIRST_WORD + (Token)G_N_ELEMENTS(words))

/* It serves as its own model. */
struct llama_vocab {
    enum llama_vocab_type type;
};

const Vocab *fuzz_vocab_of_type(enum llama_vocab_type type)
{
    static struct llama_vocab kinds[LLAMA_VOCAB_TYPE_UGM + 1];
    static Vocab *vocabs[G_N_ELEMENTS(kinds)];

    if (!vocabs[type]) {
        kinds[type].type = type;
        vocabs[type] = vocab_new((const struct llama_model *)&kinds[type]);
    }
    return vocabs[type];
}

const Vocab *fuzz_vocab(void)
{
    return fuzz_vocab_of_type(LLAMA_VOCAB_TYPE_BPE);
}

static bool is_missing(const struct llama_vocab *vocab, Token token)
{
    return vocab->type == LLAMA_VOCAB_TYPE_SPM && token == FUZZ_MISSING_BYTE;
}

static Token find_longest(const char *text, size_t length, Token first, Token end)
{
    const Piece *pieces = fuzz_vocab()->pieces;
    Token best = (uint8_t)text[0];

    for (Token token = first; token < end; token++)
        if (pieces[token].bytes[0] == text[0] && pieces[token].length > pieces[best].length &&
            pieces[token].length <= length && memcmp(pieces[token].bytes, text, pieces[token].length) == 0)
            best = token;
    return best;
}

Token fuzz_vocab_match(const char *text, size_t length, bool with_words)
{
    Token token = find_longest(text, length, FUZZ_END_TOKEN, with_words ? N_TOKENS : FIRST_WORD);

    /* As in a real tokenizer, no word takes the start of a marker. */
    for (size_t at = 1; token >= FIRST_WORD && at < fuzz_vocab()->pieces[token].length; at++)
        if (find_longest(text + at, length - at, FUZZ_END_TOKEN, FIRST_WORD) >= FUZZ_END_TOKEN)
            return (uint8_t)text[0];
    return token;
}

bool runtime_model_flag(const struct llama_model *model, const char *key, bool fallback)
{
    return fallback;
}

const struct llama_vocab *llama_model_get_vocab(const struct llama_model *model)
{
    return (const struct llama_vocab *)model;
}

enum llama_vocab_type llama_vocab_type(const struct llama_vocab *vocab)
{
    return vocab->type;
}

int32_t llama_vocab_n_tokens(const struct llama_vocab *vocab)
{
    return N_TOKENS;
}

llama_token llama_vocab_bos(const struct llama_vocab *vocab)
{
    return LLAMA_TOKEN_NULL;
}

llama_token llama_vocab_eos(const struct llama_vocab *vocab)
{
    return FUZZ_END_TOKEN;
}

bool llama_vocab_is_eog(const struct llama_vocab *vocab, llama_token token)
{
    return token == FUZZ_END_TOKEN;
}

enum llama_token_attr llama_vocab_get_attr(const struct llama_vocab *vocab, llama_token token)
{
    if (is_missing(vocab, token))
        return LLAMA_TOKEN_ATTR_UNKNOWN;
    if (token < FUZZ_END_TOKEN || token >= FIRST_WORD)
        return LLAMA_TOKEN_ATTR_NORMAL;
    if (vocab->type == LLAMA_VOCAB_TYPE_BPE)
        return LLAMA_TOKEN_ATTR_CONTROL;
    return token % 2 ? LLAMA_TOKEN_ATTR_USER_DEFINED
                     : LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_LSTRIP | LLAMA_TOKEN_ATTR_RSTRIP;
}

const char *llama_vocab_get_text(const struct llama_vocab *vocab, llama_token token)
{
    return fuzz_vocab()->pieces[token].bytes;
}

int32_t llama_token_to_piece(const struct llama_vocab *vocab, llama_token token, char *buf, int32_t length,
                             int32_t lstrip, bool special)
{
    const char byte[] = {(char)token, '\0'};
    const char *text = token < FUZZ_END_TOKEN ? byte
                       : token < FIRST_WORD   ? markers[token - FUZZ_END_TOKEN]
                                              : words[token - FIRST_WORD];
    int32_t size = MAX((int32_t)strlen(text), 1);

    if (size > length)
        return -size;
    memcpy(buf, text, (size_t)size);
    return size;
}

int32_t llama_tokenize(const struct llama_vocab *vocab, const char *text, int32_t text_len, llama_token *tokens,
                       int32_t n_tokens_max, bool add_special, bool parse_special)
{
    int32_t n_tokens = 0;

    if (vocab->type != LLAMA_VOCAB_TYPE_BPE && text_len > 0)
        tokens[n_tokens++] = ' ';
    for (size_t at = 0; at < (size_t)text_len; n_tokens++) {
        Token token = fuzz_vocab_match(text + at, (size_t)text_len - at, true);

        /* libllama would throw. */
        g_assert_false(is_missing(vocab, token));
        tokens[n_tokens] = llama_vocab_get_attr(vocab, token) & LLAMA_TOKEN_ATTR_CONTROL ? (uint8_t)text[at] : token;
        at += fuzz_vocab()->pieces[tokens[n_tokens]].length;
    }
    return n_tokens;
}
