/* A text is redacted as one window, and as several that are cut anywhere in it. The output and the findings are the
 * same. A value is found again only within its window, so the text is no longer than what two windows share. */
#include <sodium.h>

#include "daemon/gate/redact/stream.h"
#include "fuzz.h"

#define MAX_TEXT_BYTES 512
/* Before the text, so that the stream has some bytes to drop. */
#define MAX_LEAD_BYTES 2560

typedef struct Result {
    GString *text, *findings;
} Result;

static void result_clear(Result *result)
{
    g_string_free(result->text, TRUE);
    g_string_free(result->findings, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Result, result_clear)

static const RedactSettings *get_settings(void)
{
    static const Section *const parts[] = {&detector_section, &redact_section, NULL};
    static Config *config;

    if (!config) {
        g_assert_cmpint(sodium_init(), >=, 0);
        g_assert_cmpint(config_load(fuzz_folder(), parts, &config, &(Error){0}), ==, 0);
    }
    return redact_settings_get(config);
}

/* `ends` says where each window ends, and the last is the end of `all`. */
static Result redact(const GString *all, size_t margin_bytes, const size_t *ends)
{
    RedactStream *stream = redact_stream_new(get_settings(), "domain", margin_bytes);
    Result result = {g_string_new(NULL), g_string_new(NULL)};
    g_autoptr(GString) window = g_string_new(NULL);

    for (size_t at = 0; at < all->len; at = *ends++) {
        g_string_append_len(window, all->str + at, (gssize)(*ends - at));
        g_assert_cmpint(redact_stream_advance(stream, window, *ends == all->len, result.text, result.findings, NULL),
                        ==, 0);
    }
    redact_stream_free(stream);
    return result;
}

static void append_blank(GString *text, size_t n_bytes)
{
    size_t start = text->len;

    memset(g_string_set_size(text, start + n_bytes)->str + start, '\n', n_bytes);
}

FUZZ_TARGET(input)
{
    size_t size = MIN(input->size, MAX_TEXT_BYTES), margin_bytes = size + 16;
    size_t lead = fuzz_choose(input, 4) == 0 ? MAX_LEAD_BYTES - fuzz_choose(input, MAX_TEXT_BYTES) : 0;
    size_t first = fuzz_choose(input, size + 1), second = first + fuzz_choose(input, size - first + 1);
    g_autoptr(GString) all = g_string_new(NULL);

    append_blank(all, lead);
    g_string_append_len(all, input->data, (gssize)size);
    /* No value goes on past this, so none is too long. */
    g_string_append(all, "\n\n# -\n");
    append_blank(all, margin_bytes);

    g_auto(Result) whole = redact(all, margin_bytes, &all->len);
    g_auto(Result) cut =
        redact(all, margin_bytes, (size_t[]){lead + first + margin_bytes, lead + second + margin_bytes, all->len});
    g_autoptr(json_t) findings = json_loads(whole.findings->str, 0, NULL);

    g_assert_true(json_is_array(findings));
    g_assert_cmpstr(cut.findings->str, ==, whole.findings->str);
    g_assert_true(g_string_equal(cut.text, whole.text));
}
