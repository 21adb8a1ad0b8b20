/* The settings of an engine's first message, and then on each line the header of one part of a model; see
 * small-gguf.h. A file that is taken holds its tensors, an integer is the same in any type, the description keeps to
 * its bounds, and no estimate of memory is negative or infinite. */
#include <math.h>

#include "engine/footprint.h"
#include "engine/gguf-header.h"
#include "engine/modes.h"
#include "small-gguf.h"

#define MAX_PARTS 3

static void check_header(const char *path, const json_t *part)
{
    g_autoptr(GgufHeader) header = NULL;
    uint64_t n_spare = FUZZ_GGUF_FILE_BYTES - FUZZ_GGUF_DATA_OFFSET;
    const char *name;
    json_t *value;
    Error error;

    if (!fuzz_succeeded(gguf_header_read(path, &header, &error), &error))
        return;
    json_object_foreach(json_get(part, "tensors"), name, value) {
        g_assert_cmpuint(json_integer_value(value), <=, n_spare);
        n_spare -= (uint64_t)json_integer_value(value);
    }

    if (g_strcmp0(gguf_header_string(header, "general.architecture"), "a") != 0)
        return;
    json_object_foreach(json_get(part, "keys"), name, value) {
        if (!g_str_has_prefix(name, "a.") || !g_str_is_ascii(name))
            continue;
        if (json_is_integer(value))
            g_assert_cmpint(gguf_header_number(header, name + 2, 1, 7), ==, json_integer_value(value));
        if (json_is_integer(json_array_get(value, 0)) && json_is_integer(json_array_get(value, 1)))
            g_assert_cmpint(gguf_header_number(header, name + 2, 1, 7), ==,
                            json_integer_value(json_array_get(value, 1)));
    }
}

static void check_description(json_t *files)
{
    g_autoptr(json_t) job = json_pack("{sO}", "files", files), info = NULL;
    json_int_t kv_bytes = 0;
    const char *text;
    json_t *metadata;
    Error error;

    if (!fuzz_succeeded(inspect_run(job, &info, &error), &error))
        return;
    g_assert_cmpint(json_unpack(info, "{ss ss s[s] sI so}", "architecture", &text, "quantization", &text,
                                "capabilities", &text, "kv_bytes_per_token", &kv_bytes, "metadata", &metadata),
                    ==, 0);
    g_assert_true(kv_bytes >= 0 && kv_bytes <= INT32_MAX);
    g_assert_null(json_get(metadata, "tokenizer.chat_template"));

    g_autofree char *sent = json_to_text(info);
    g_assert_true(g_utf8_validate(sent, -1, NULL));
}

static void check_footprint(const json_t *files, const ModelSettings *settings)
{
    g_auto(Footprint) footprint = {0};
    Error error;

    if (!fuzz_succeeded(footprint_estimate(files, settings, &footprint, &error), &error))
        return;
    g_assert_true(footprint.n_layers > 0 && isfinite(footprint.compute_bytes) && footprint.compute_bytes >= 0);
    for (size_t i = 0; i < footprint.n_layers; i++)
        g_assert_true(isfinite(footprint.layer_bytes[i]) && footprint.layer_bytes[i] >= 0);
}

static void check_lists(const ModelSettings *settings)
{
    for (size_t i = 0; i < json_array_size(settings->split); i++)
        g_assert_cmpfloat(model_settings_get_share(settings, i), >=, 0);
    for (size_t i = 0; i < json_array_size(settings->lora); i++) {
        float scale;
        g_autofree char *path = model_settings_get_adapter(settings, i, &scale);

        g_assert_true(isfinite(scale) && g_str_has_prefix(json_string_value(json_array_get(settings->lora, i)), path));
    }
}

FUZZ_TARGET(input)
{
    g_autoptr(json_t) json = fuzz_take_json_line(input), parts = json_array(), files = json_array();
    ModelSettings settings;
    Error error;

    for (size_t i = 0; i < MAX_PARTS && input->size > 0; i++) {
        json_t *part = fuzz_take_json_line(input);
        const char *path = fuzz_gguf_file(i, part, input);

        json_array_append_new(parts, part);
        json_array_append_new(files, json_string(path));
        check_header(path, part);
    }
    check_description(files);
    if (!fuzz_succeeded(model_settings_read(json, &settings, &error), &error))
        return;
    check_lists(&settings);
    if (json_array_size(files) > 0)
        check_footprint(files, &settings);
}
