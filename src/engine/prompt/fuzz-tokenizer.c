/* The first line is text in which markers count, and the rest is plain text, which is often repeated to fill several
 * slices. With any type of vocabulary, the tokens spell the text, and their markers are exactly the first line's. A
 * long prompt is never said to have more tokens than it has. */
#include "engine/prompt/tokenizer.h"
#include "fuzz.h"
#include "small-vocab.h"

#define SLICES_BYTES 3200
#define ESTIMATED_BYTES 66000

typedef struct Kit {
    Vocab vocab;
    Markers *markers;
    Tokenizer *tokenizer;
} Kit;

static const Kit *choose_kit(FuzzInput *dice)
{
    static const struct {
        enum llama_vocab_type type;
        Normalization normalization;
    } kinds[] = {
        {LLAMA_VOCAB_TYPE_BPE},
        {LLAMA_VOCAB_TYPE_BPE, {.composes = true}},
        {LLAMA_VOCAB_TYPE_SPM},
        {LLAMA_VOCAB_TYPE_SPM, {.space_is_prefix = true, .prefixes_only_once = true}},
        {LLAMA_VOCAB_TYPE_WPM, {.strips_accents = true}},
    };
    static Kit kits[G_N_ELEMENTS(kinds)];
    size_t index = fuzz_choose(dice, G_N_ELEMENTS(kinds));
    Kit *kit = &kits[index];

    if (!kit->tokenizer) {
        kit->vocab = *fuzz_vocab_of_type(kinds[index].type);
        kit->vocab.normalization = kinds[index].normalization;
        kit->markers = markers_new(&kit->vocab, "");
        kit->tokenizer = tokenizer_new(&kit->vocab, kit->markers);
    }
    return kit;
}

/* What the tokens must keep. All but BPE add and swallow whitespace, and normalizing leaves only ASCII as it is. */
static char *reduce(const Vocab *vocab, const char *text)
{
    enum llama_vocab_type type = llama_vocab_type(vocab->llama);
    bool normalizes = vocab->normalization.composes || vocab->normalization.strips_accents;
    g_autofree char *decomposed = normalizes ? g_utf8_normalize(text, -1, G_NORMALIZE_NFD) : NULL;
    GString *kept = g_string_new(NULL);

    for (const char *at = decomposed ?: text; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);

        if (!(type != LLAMA_VOCAB_TYPE_BPE && g_unichar_isspace(c)) && !(normalizes && g_unichar_ismark(c)))
            g_string_append_unichar(kept, type == LLAMA_VOCAB_TYPE_SPM && (uint8_t)*at == FUZZ_MISSING_BYTE ? '?' : c);
    }
    return g_string_free(kept, FALSE);
}

static void check_tokens(const Kit *kit, const MarkedText *marked, const GArray *tokens)
{
    bool splits_words = llama_vocab_type(kit->vocab.llama) == LLAMA_VOCAB_TYPE_WPM;
    g_autoptr(GString) spelled = g_string_new(NULL);
    size_t n_marks = 0;

    for (size_t i = 0; i < tokens->len; i++) {
        Token token = g_array_index(tokens, Token, i);
        const Piece *piece = &kit->vocab.pieces[token];
        bool is_unknown = token == FUZZ_MISSING_BYTE && piece->is_marker;

        if (n_marks < marked->marks->len && token == g_array_index(marked->marks, Mark, n_marks).token)
            n_marks++;
        else if (piece->is_marker && !is_unknown && !splits_words)
            g_error("plain text has become the marker %s", piece->bytes);
        g_string_append(spelled, is_unknown ? "?" : piece->bytes);
    }
    g_assert_cmpuint(n_marks, ==, marked->marks->len);
    g_assert_true(g_utf8_validate(spelled->str, -1, NULL));

    g_autofree char *wanted = reduce(&kit->vocab, marked->text->str), *found = reduce(&kit->vocab, spelled->str);
    g_assert_cmpstr(found, ==, wanted);
}

static void check_estimate(const Kit *kit, const MarkedText *marked, int64_t n_tokens)
{
    g_autoptr(GArray) tokens = g_array_new(FALSE, FALSE, sizeof(Token));
    Error error;

    /* Normalizing or a marker may leave next to nothing of it. */
    if (n_tokens < 2)
        return;
    g_assert_cmpint(tokenizer_run(kit->tokenizer, marked, 1, tokens, &error), ==, -EMSGSIZE);
    g_assert_true(error.n_tokens > 1 && error.n_tokens <= n_tokens);
}

FUZZ_TARGET(input)
{
    const Kit *kit = choose_kit(input);
    g_autofree char *raw = fuzz_take_line(input), *plain = fuzz_take_text(input);
    size_t way = fuzz_choose(input, 512), n_bytes = way == 0 ? ESTIMATED_BYTES : way < 64 ? SLICES_BYTES : 0;
    g_autoptr(GArray) tokens = g_array_new(FALSE, FALSE, sizeof(Token));
    g_auto(MarkedText) marked = marked_text_init();

    marked_text_append_raw(&marked, kit->markers, raw);
    do
        g_string_append(marked.text, plain);
    while (plain[0] && marked.text->len < n_bytes);

    g_assert_cmpint(tokenizer_run(kit->tokenizer, &marked, 0, tokens, NULL), ==, 0);
    check_tokens(kit, &marked, tokens);
    if (n_bytes == ESTIMATED_BYTES && plain[0])
        check_estimate(kit, &marked, tokens->len);
}
