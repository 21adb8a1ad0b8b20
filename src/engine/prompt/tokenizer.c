/* libllama gets the text in slices, because it
 *   - matches user-defined tokens even when told to leave special tokens alone;
 *   - takes quadratic time in the number of such tokens;
 *   - finds words with std::regex, which in some C++ libraries recurses once for each character;
 *   - throws, which ends a C program, when a SentencePiece vocabulary can spell a character neither whole nor in bytes.
 */
#include "engine/prompt/tokenizer.h"

#include <inttypes.h>
#include <string.h>

#include "engine/prompt/token-floor.h"

/* A multiple of three and of a large power of two, so that a cut falls between tokens even in a run of digits or of
 * one letter. */
#define MAX_SLICE_BYTES 3072
#define BEST_GAP 6
#define MAX_ACCENTS 30 /* on one letter, which a cut should not part from them */
/* Up to this size, an over-long prompt is still counted exactly. */
#define ALWAYS_COUNTED_BYTES 65536

struct Tokenizer {
    const Vocab *vocab;
    const Markers *markers;
    Token bytes[256], unknown; /* or LLAMA_TOKEN_NULL */
    GHashTable *characters;    /* those that have a token; NULL if no character can make libllama throw */
    bool is_usable;
    bool splits_words;       /* WordPiece and Unigram, which also normalize their input */
    bool adds_space;         /* to the start of a text... */
    bool adds_space_to_runs; /* ...and after each marker too */
    const char *glue;        /* put before a slice to take that space, and then dropped; or NULL */
    GArray *glue_tokens;
    TokenFloor *floor; /* or NULL */
};

typedef struct Run {
    const char *text;
    size_t length;
} Run;

static bool can_spell(const Tokenizer *tokenizer, const char *character)
{
    if (!tokenizer->characters)
        return true;
    if (*character == ' ')
        character = "▁";
    if (g_hash_table_contains(tokenizer->characters, GUINT_TO_POINTER(g_utf8_get_char(character))))
        return true;

    for (const char *byte = character; byte < g_utf8_next_char(character); byte++)
        if (tokenizer->bytes[(uint8_t)*byte] == LLAMA_TOKEN_NULL)
            return false;
    return true;
}

static bool can_spell_all(const Tokenizer *tokenizer, const char *text)
{
    for (const char *at = text; *at; at = g_utf8_next_char(at))
        if (!can_spell(tokenizer, at))
            return false;
    return true;
}

static void call_llama(const Tokenizer *tokenizer, Run run, bool parse_special, GArray *tokens)
{
    guint before = tokens->len;
    int32_t count = -((int32_t)run.length + 8);

    while (count < 0) {
        g_array_set_size(tokens, before - count);
        count = llama_tokenize(tokenizer->vocab->llama, run.text, (int32_t)run.length,
                               &g_array_index(tokens, Token, before), -count, false, parse_special);
    }
    g_array_set_size(tokens, before + count);
}

/* No tokens if the vocabulary cannot spell `text`. */
static GArray *try_tokenize(const Tokenizer *tokenizer, const char *text)
{
    GArray *tokens = g_array_new(FALSE, FALSE, sizeof(Token));

    if (can_spell_all(tokenizer, text))
        call_llama(tokenizer, (Run){text, strlen(text)}, true, tokens);
    return tokens;
}

static bool comes_back_with(const Tokenizer *tokenizer, const char *text, const char *wanted)
{
    g_autoptr(GArray) tokens = try_tokenize(tokenizer, text);
    g_autoptr(GString) spelled = g_string_new(NULL);

    for (size_t i = 0; i < tokens->len; i++)
        g_string_append(spelled, tokenizer->vocab->pieces[g_array_index(tokens, Token, i)].bytes);
    return strstr(spelled->str, wanted);
}

static void read_alphabet(Tokenizer *tokenizer)
{
    const Vocab *vocab = tokenizer->vocab;
    bool can_throw = llama_vocab_type(vocab->llama) == LLAMA_VOCAB_TYPE_SPM;

    tokenizer->unknown = LLAMA_TOKEN_NULL;
    for (size_t byte = 0; byte < 256; byte++)
        tokenizer->bytes[byte] = LLAMA_TOKEN_NULL;
    tokenizer->characters = can_throw ? g_hash_table_new(NULL, NULL) : NULL;

    for (Token token = 0; token < vocab->n_tokens; token++) {
        const Piece *piece = &vocab->pieces[token];
        const char *text = llama_vocab_get_text(vocab->llama, token);

        if (llama_vocab_get_attr(vocab->llama, token) & LLAMA_TOKEN_ATTR_UNKNOWN)
            tokenizer->unknown = token;
        if (piece->length == 1 && !piece->is_marker)
            tokenizer->bytes[(uint8_t)piece->bytes[0]] = token;
        if (can_throw && g_utf8_validate(text, -1, NULL) && g_utf8_strlen(text, -1) == 1)
            g_hash_table_add(tokenizer->characters, GUINT_TO_POINTER(g_utf8_get_char(text)));
    }
}

/* By normalizing, or by taking one unknown token for a character that cannot be spelled. */
static bool may_shorten(const Tokenizer *tokenizer)
{
    for (size_t byte = 0x80; tokenizer->characters && byte < 256; byte++)
        if (tokenizer->bytes[byte] == LLAMA_TOKEN_NULL)
            return true;
    return tokenizer->vocab->normalization.composes || tokenizer->vocab->normalization.strips_accents;
}

/* libllama has no way to ask about spaces or normalizing, so we watch what it does. */
static void observe(Tokenizer *tokenizer)
{
    static const char *const glues[] = {"\x01", "\n", ".", NULL};
    const Vocab *vocab = tokenizer->vocab;

    tokenizer->adds_space = tokenizer->adds_space_to_runs = comes_back_with(tokenizer, "a", " a");
    for (size_t i = 0; tokenizer->adds_space && i < vocab->markers->len; i++) {
        Token token = g_array_index(vocab->markers, Token, i);
        g_autofree char *text = g_strconcat(vocab->pieces[token].bytes, "a", NULL);

        if (markers_contain(tokenizer->markers, token)) {
            tokenizer->adds_space_to_runs = !comes_back_with(tokenizer, text, text);
            break;
        }
    }
    tokenizer->adds_space_to_runs &= !vocab->normalization.prefixes_only_once;

    for (size_t i = 0; tokenizer->adds_space && !tokenizer->splits_words && !tokenizer->glue && glues[i]; i++) {
        if (comes_back_with(tokenizer, glues[i], glues[i])) {
            tokenizer->glue = glues[i];
            tokenizer->glue_tokens = try_tokenize(tokenizer, glues[i]);
        }
    }

    if (comes_back_with(tokenizer, "A  b\n c", "A  b\n c"))
        tokenizer->floor = token_floor_new(vocab, comes_back_with(tokenizer, "a▁b", "a b"), may_shorten(tokenizer));
}

Tokenizer *tokenizer_new(const Vocab *vocab, const Markers *markers)
{
    enum llama_vocab_type type = llama_vocab_type(vocab->llama);
    Tokenizer *tokenizer = g_new0(Tokenizer, 1);

    tokenizer->vocab = vocab;
    tokenizer->markers = markers;
    tokenizer->splits_words = type == LLAMA_VOCAB_TYPE_WPM || type == LLAMA_VOCAB_TYPE_UGM;
    if (type == LLAMA_VOCAB_TYPE_NONE)
        return tokenizer;

    read_alphabet(tokenizer);
    tokenizer->is_usable = can_spell(tokenizer, " ");
    if (tokenizer->is_usable)
        observe(tokenizer);
    return tokenizer;
}

void tokenizer_free(Tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    g_clear_pointer(&tokenizer->characters, g_hash_table_unref);
    g_clear_pointer(&tokenizer->glue_tokens, g_array_unref);
    token_floor_free(tokenizer->floor);
    g_free(tokenizer);
}

/* How sure it is that splitting a text into words would cut between these characters. */
static int rate_word_gap(gunichar before, gunichar after)
{
    if (g_unichar_isalpha(before) && after == ' ')
        return 3;
    if (g_unichar_isalpha(before) && !g_unichar_isalpha(after) && !g_unichar_ismark(after) && after != '\'')
        return 2;
    return g_unichar_isdigit(before) && !g_unichar_isdigit(after);
}

/* How sure it is, up to BEST_GAP, that a cut before `at` changes no token. */
static int rate_gap(const Tokenizer *tokenizer, const char *at)
{
    int rating = rate_word_gap(g_utf8_get_char(g_utf8_prev_char(at)), g_utf8_get_char(at));

    if (tokenizer->floor && token_floor_can_span(tokenizer->floor, at))
        return rating;
    /* SentencePiece knows nothing of words. */
    if (llama_vocab_type(tokenizer->vocab->llama) == LLAMA_VOCAB_TYPE_SPM)
        return BEST_GAP;
    return rating > 0 ? rating + BEST_GAP / 2 : 0;
}

/* Where to end the first slice of a long run. */
static size_t find_gap(const Tokenizer *tokenizer, const char *text)
{
    const char *at = text + MAX_SLICE_BYTES;
    int best_rating = 0;

    while ((*at & 0xc0) == 0x80)
        at--;
    for (int i = 0; i < MAX_ACCENTS && g_unichar_ismark(g_utf8_get_char(at)); i++)
        at = g_utf8_prev_char(at);
    const char *best = at;
    for (; best_rating < BEST_GAP && at > text + MAX_SLICE_BYTES / 8; at = g_utf8_prev_char(at)) {
        int rating = rate_gap(tokenizer, at);

        if (rating > best_rating) {
            best_rating = rating;
            best = at;
        }
    }
    return (size_t)(best - text);
}

/* The length of the next slice; 0 if the first character cannot be spelled. */
static size_t measure_slice(const Tokenizer *tokenizer, Run run)
{
    for (const char *at = run.text; at < run.text + MIN(run.length, MAX_SLICE_BYTES); at = g_utf8_next_char(at)) {
        size_t offset = (size_t)(at - run.text);
        MarkerMatch match = markers_match(tokenizer->markers, at, run.length - offset);

        if (!can_spell(tokenizer, at))
            return offset;
        if (match.length > 0 && !tokenizer->vocab->pieces[match.token].is_control)
            return (size_t)(g_utf8_next_char(at) - run.text);
    }
    return run.length <= MAX_SLICE_BYTES ? run.length : find_gap(tokenizer, run.text);
}

static void tokenize_glued(const Tokenizer *tokenizer, Run slice, GArray *tokens)
{
    g_autoptr(GString) glued = g_string_append_len(g_string_new(tokenizer->glue), slice.text, (gssize)slice.length);
    const GArray *glue = tokenizer->glue_tokens;

    call_llama(tokenizer, (Run){glued->str, glued->len}, false, tokens);
    if (tokens->len >= glue->len && memcmp(tokens->data, glue->data, glue->len * sizeof(Token)) == 0) {
        g_array_remove_range(tokens, 0, glue->len);
        return;
    }
    g_array_set_size(tokens, 0);
    call_llama(tokenizer, slice, false, tokens);
}

static int append_fallback(const Tokenizer *tokenizer, Token token, const char *character, GArray *tokens, Error *error)
{
    if (token == LLAMA_TOKEN_NULL)
        token = tokenizer->unknown;
    if (token == LLAMA_TOKEN_NULL)
        return error_set(error, -EINVAL, "the model's vocabulary cannot spell U+%04X", g_utf8_get_char(character));
    g_array_append_val(tokens, token);
    return 0;
}

static int append_slice(const Tokenizer *tokenizer, Run slice, bool continues, GArray *tokens, Error *error)
{
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(Token));
    g_autofree char *normalized = normalization_apply(&tokenizer->vocab->normalization, slice.text, slice.length);

    if (normalized && can_spell_all(tokenizer, normalized))
        slice = (Run){normalized, strlen(normalized)};
    continues |= tokenizer->vocab->normalization.space_is_prefix && slice.text[0] == ' ';
    if (continues && tokenizer->splits_words && tokenizer->adds_space && slice.text[0] == ' ')
        slice = (Run){slice.text + 1, slice.length - 1};
    if (continues && tokenizer->glue)
        tokenize_glued(tokenizer, slice, found);
    else
        call_llama(tokenizer, slice, false, found);

    for (size_t i = 0; i < found->len; i++) {
        Token token = g_array_index(found, Token, i);
        const Piece *piece = &tokenizer->vocab->pieces[token];

        if (tokenizer->splits_words || !markers_contain(tokenizer->markers, token)) {
            g_array_append_val(tokens, token);
            continue;
        }
        /* Merges can arrive at a marker, and one of a single character cannot be cut. */
        for (size_t at = 0; at < piece->length; at++)
            if (append_fallback(tokenizer, tokenizer->bytes[(uint8_t)piece->bytes[at]], piece->bytes, tokens, error))
                return -EINVAL;
    }
    return 0;
}

/* The text before the mark `index`, or after the last one, less the whitespace that those marks swallow. */
static Run get_run(const Tokenizer *tokenizer, const MarkedText *marked, size_t index)
{
    const Mark *before = index > 0 ? &g_array_index(marked->marks, Mark, index - 1) : NULL;
    const Mark *after = index < marked->marks->len ? &g_array_index(marked->marks, Mark, index) : NULL;
    const char *start = marked->text->str + (before ? before->end : 0);
    const char *end = marked->text->str + (after ? after->start : marked->text->len);

    if (before && (llama_vocab_get_attr(tokenizer->vocab->llama, before->token) & LLAMA_TOKEN_ATTR_RSTRIP))
        while (start < end && g_unichar_isspace(g_utf8_get_char(start)))
            start = g_utf8_next_char(start);
    if (after && (llama_vocab_get_attr(tokenizer->vocab->llama, after->token) & LLAMA_TOKEN_ATTR_LSTRIP))
        while (start < end && g_unichar_isspace(g_utf8_get_char(g_utf8_prev_char(end))))
            end = g_utf8_prev_char(end);
    return (Run){start, (size_t)(end - start)};
}

/* Stops early once there are more than `enough` tokens. */
static int append_run(const Tokenizer *tokenizer, Run run, bool continues, size_t enough, GArray *tokens, Error *error)
{
    for (; run.length > 0 && tokens->len <= enough; continues = true) {
        size_t length = measure_slice(tokenizer, run);
        int r = length > 0 ? append_slice(tokenizer, (Run){run.text, length}, continues, tokens, error)
                           : append_fallback(tokenizer, LLAMA_TOKEN_NULL, run.text, tokens, error);

        if (r < 0)
            return r;
        length = length ?: (size_t)(g_utf8_next_char(run.text) - run.text);
        run = (Run){run.text + length, run.length - length};
    }
    return 0;
}

static int64_t count_at_least(const Tokenizer *tokenizer, const MarkedText *marked)
{
    int64_t count = marked->marks->len;

    for (size_t i = 0; tokenizer->floor && i <= marked->marks->len; i++) {
        Run run = get_run(tokenizer, marked, i);

        count += token_floor_count(tokenizer->floor, run.text, run.length);
    }
    return count;
}

static int refuse(int64_t n_tokens, int64_t n_context, Error *error)
{
    error_set(error, -EMSGSIZE,
              "the prompt has at least %" PRId64 " tokens, but the model's context holds %" PRId64 "; shorten it",
              n_tokens, n_context);
    if (error) {
        error->n_tokens = n_tokens;
        error->n_limit = n_context;
    }
    return -EMSGSIZE;
}

int tokenizer_run(const Tokenizer *tokenizer, const MarkedText *marked, int64_t n_context, GArray *tokens, Error *error)
{
    size_t before = tokens->len, enough = SIZE_MAX;

    if (!tokenizer->is_usable)
        return error_set(error, -EOPNOTSUPP, "the model has no vocabulary that can spell text");
    if (!g_utf8_validate_len(marked->text->str, marked->text->len, NULL))
        return error_set(error, -EINVAL, "the text is not valid UTF-8");

    if (n_context > 0 && marked->text->len > ALWAYS_COUNTED_BYTES) {
        int64_t n_least = count_at_least(tokenizer, marked);

        if (n_least > n_context)
            return refuse(n_least, n_context, error);
        /* A prompt that is only a little too long gets its exact size, so that its sender knows how much to cut. */
        enough = before + (size_t)(n_context + n_context / 2);
    }

    for (size_t i = 0; i <= marked->marks->len; i++) {
        bool continues = i > 0 && !tokenizer->adds_space_to_runs;
        int r = append_run(tokenizer, get_run(tokenizer, marked, i), continues, enough, tokens, error);

        if (r < 0)
            return r;
        if (tokens->len > enough)
            return refuse((int64_t)(tokens->len - before), n_context, error);
        if (i < marked->marks->len)
            g_array_append_val(tokens, g_array_index(marked->marks, Mark, i).token);
    }
    return 0;
}
