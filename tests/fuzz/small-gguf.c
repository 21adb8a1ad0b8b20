#include "small-gguf.h"

#include <gguf.h>
#include <math.h>

#include "engine/gguf-header.h"
#include "engine/runtime.h"
#include "small-vocab.h"

#define MAX_FILES 4
#define MAX_LAYERS 512 /* libllama's */

typedef struct Key {
    char *name;
    bool is_array;
    enum gguf_type type;
    size_t n_items;
    void *items; /* exactly as large as they are, so that a sanitizer sees a read past them */
} Key;

typedef struct Tensor {
    const char *name;
    size_t offset, size;
    enum ggml_type type;
} Tensor;

struct gguf_context {
    GArray *keys, *tensors;
};

static struct {
    char *path;
    json_t *part;
    FuzzInput dice;
} known[MAX_FILES];

/* The first file's, while a model is loaded. */
static GgufHeader *loaded;

const char *fuzz_gguf_file(size_t index, json_t *part, FuzzInput *input)
{
    static const char bytes[FUZZ_GGUF_FILE_BYTES] = GGUF_MAGIC;

    g_assert_cmpuint(index, <, MAX_FILES);
    if (!known[index].path)
        known[index].path = fuzz_write_file((char[]){(char)('a' + index), '\0'}, bytes, sizeof bytes);
    known[index].part = part;
    known[index].dice = *input;
    return known[index].path;
}

static char *to_latin1(const char *text)
{
    GString *bytes = g_string_new(NULL);

    for (; *text; text = g_utf8_next_char(text))
        g_string_append_c(bytes, (char)(MIN(g_utf8_get_char(text), 0xff)));
    return g_string_free(bytes, FALSE);
}

static const struct {
    enum gguf_type type;
    size_t size;
    int64_t min, max;
} integer_types[] = {
    {GGUF_TYPE_UINT8, 1, 0, UINT8_MAX},   {GGUF_TYPE_INT8, 1, INT8_MIN, INT8_MAX},
    {GGUF_TYPE_UINT16, 2, 0, UINT16_MAX}, {GGUF_TYPE_INT16, 2, INT16_MIN, INT16_MAX},
    {GGUF_TYPE_UINT32, 4, 0, UINT32_MAX}, {GGUF_TYPE_INT32, 4, INT32_MIN, INT32_MAX},
    {GGUF_TYPE_UINT64, 8, 0, INT64_MAX},  {GGUF_TYPE_INT64, 8, INT64_MIN, INT64_MAX},
};

static void store_integers(Key *key, const json_t *items, FuzzInput *dice)
{
    size_t kind = fuzz_choose(dice, G_N_ELEMENTS(integer_types));

    for (size_t i = 0; i < key->n_items; i++) {
        int64_t value = json_integer_value(json_array_get(items, i));

        if (value < integer_types[kind].min || value > integer_types[kind].max)
            kind = G_N_ELEMENTS(integer_types) - 1;
    }

    size_t size = integer_types[kind].size, skipped = G_BYTE_ORDER == G_BIG_ENDIAN ? sizeof(int64_t) - size : 0;
    key->type = integer_types[kind].type;
    key->items = g_malloc(key->n_items * size);
    for (size_t i = 0; i < key->n_items; i++) {
        int64_t value = json_integer_value(json_array_get(items, i));

        memcpy((char *)key->items + i * size, (const char *)&value + skipped, size);
    }
}

static void store_reals(Key *key, const json_t *items, FuzzInput *dice)
{
    bool is_wide = fuzz_choose(dice, 2);

    key->type = is_wide ? GGUF_TYPE_FLOAT64 : GGUF_TYPE_FLOAT32;
    key->items = g_malloc(key->n_items * (is_wide ? sizeof(double) : sizeof(float)));
    for (size_t i = 0; i < key->n_items; i++) {
        double value = json_is_real(json_array_get(items, i)) ? json_real_value(json_array_get(items, i)) : NAN;

        if (is_wide)
            ((double *)key->items)[i] = value;
        else
            ((float *)key->items)[i] = (float)value;
    }
}

/* An array has the type of its first item. */
static Key make_key(const char *name, json_t *value, FuzzInput *dice)
{
    g_autoptr(json_t) items = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
    const json_t *first = json_array_get(items, 0);
    Key key = {to_latin1(name), json_is_array(value), .n_items = json_array_size(items)};

    if (json_is_string(first)) {
        key.type = GGUF_TYPE_STRING;
        key.items = to_latin1(json_string_value(first));
    } else if (json_is_boolean(first)) {
        key.type = GGUF_TYPE_BOOL;
        key.items = g_malloc(key.n_items);
        for (size_t i = 0; i < key.n_items; i++)
            ((uint8_t *)key.items)[i] = json_is_true(json_array_get(items, i));
    } else if (!first || json_is_integer(first)) {
        store_integers(&key, items, dice);
    } else {
        store_reals(&key, items, dice);
    }
    return key;
}

struct gguf_context *gguf_init_from_file(const char *fname, struct gguf_init_params params)
{
    size_t index = (size_t)(fname[strlen(fname) - 1] - 'a'), offset = 0;
    FuzzInput dice = known[index].dice;
    const char *name;
    json_t *value;

    g_assert_true(params.no_alloc);
    if (!json_is_object(known[index].part))
        return NULL;

    g_autoptr(GgufHeader) header = g_new(GgufHeader, 1);
    *header = (GgufHeader){g_array_new(FALSE, FALSE, sizeof(Key)), g_array_new(FALSE, FALSE, sizeof(Tensor))};
    json_object_foreach(json_get(known[index].part, "keys"), name, value) {
        Key key = make_key(name, value, &dice);

        g_array_append_val(header->keys, key);
    }
    json_object_foreach(json_get(known[index].part, "tensors"), name, value) {
        Tensor tensor = {name, offset, (size_t)json_integer_value(value), fuzz_choose(&dice, GGML_TYPE_COUNT + 1)};

        if (!g_size_checked_add(&offset, offset, tensor.size))
            return NULL;
        g_array_append_val(header->tensors, tensor);
    }
    return g_steal_pointer(&header);
}

static const Key *get_key(const GgufHeader *header, int64_t id)
{
    g_assert_true(id >= 0 && id < header->keys->len);
    return &g_array_index(header->keys, Key, id);
}

static const Tensor *get_tensor(const GgufHeader *header, int64_t id)
{
    g_assert_true(id >= 0 && id < header->tensors->len);
    return &g_array_index(header->tensors, Tensor, id);
}

void gguf_free(struct gguf_context *ctx)
{
    for (int64_t id = 0; id < ctx->keys->len; id++) {
        g_free(get_key(ctx, id)->name);
        g_free(get_key(ctx, id)->items);
    }
    g_array_unref(ctx->keys);
    g_array_unref(ctx->tensors);
    g_free(ctx);
}

size_t gguf_get_data_offset(const struct gguf_context *ctx)
{
    return FUZZ_GGUF_DATA_OFFSET;
}

int64_t gguf_get_n_kv(const struct gguf_context *ctx)
{
    return ctx->keys->len;
}

int64_t gguf_find_key(const struct gguf_context *ctx, const char *key)
{
    for (int64_t id = 0; id < ctx->keys->len; id++)
        if (g_str_equal(get_key(ctx, id)->name, key))
            return id;
    return -1;
}

const char *gguf_get_key(const struct gguf_context *ctx, int64_t key_id)
{
    return get_key(ctx, key_id)->name;
}

enum gguf_type gguf_get_kv_type(const struct gguf_context *ctx, int64_t key_id)
{
    return get_key(ctx, key_id)->is_array ? GGUF_TYPE_ARRAY : get_key(ctx, key_id)->type;
}

enum gguf_type gguf_get_arr_type(const struct gguf_context *ctx, int64_t key_id)
{
    g_assert_true(get_key(ctx, key_id)->is_array);
    return get_key(ctx, key_id)->type;
}

size_t gguf_get_arr_n(const struct gguf_context *ctx, int64_t key_id)
{
    return get_key(ctx, key_id)->n_items;
}

const void *gguf_get_arr_data(const struct gguf_context *ctx, int64_t key_id)
{
    g_assert_cmpint(get_key(ctx, key_id)->type, !=, GGUF_TYPE_STRING);
    return get_key(ctx, key_id)->items;
}

const void *gguf_get_val_data(const struct gguf_context *ctx, int64_t key_id)
{
    g_assert_cmpuint(get_key(ctx, key_id)->n_items, ==, 1);
    return gguf_get_arr_data(ctx, key_id);
}

const char *gguf_get_val_str(const struct gguf_context *ctx, int64_t key_id)
{
    g_assert_true(get_key(ctx, key_id)->n_items == 1 && get_key(ctx, key_id)->type == GGUF_TYPE_STRING);
    return get_key(ctx, key_id)->items;
}

int64_t gguf_get_n_tensors(const struct gguf_context *ctx)
{
    return ctx->tensors->len;
}

int64_t gguf_find_tensor(const struct gguf_context *ctx, const char *name)
{
    for (int64_t id = 0; id < ctx->tensors->len; id++)
        if (g_str_equal(get_tensor(ctx, id)->name, name))
            return id;
    return -1;
}

size_t gguf_get_tensor_offset(const struct gguf_context *ctx, int64_t tensor_id)
{
    return get_tensor(ctx, tensor_id)->offset;
}

const char *gguf_get_tensor_name(const struct gguf_context *ctx, int64_t tensor_id)
{
    return get_tensor(ctx, tensor_id)->name;
}

enum ggml_type gguf_get_tensor_type(const struct gguf_context *ctx, int64_t tensor_id)
{
    return get_tensor(ctx, tensor_id)->type;
}

size_t gguf_get_tensor_size(const struct gguf_context *ctx, int64_t tensor_id)
{
    return get_tensor(ctx, tensor_id)->size;
}

const char *ggml_type_name(enum ggml_type type)
{
    g_assert_cmpint(type, <, GGML_TYPE_COUNT);
    return "f32";
}

/* The loader takes any header, so that all of them are described. */

int runtime_start(const Sandbox *sandbox, Error *error)
{
    return 0;
}

const char **runtime_paths(const json_t *files)
{
    return NULL;
}

int runtime_fail(Error *error, int code, const char *what)
{
    return error_set(error, code, "%s", what);
}

int runtime_load_model(const json_t *files, struct llama_model_params params, struct llama_model **ret, Error *error)
{
    *ret = (struct llama_model *)fuzz_vocab()->llama;
    return gguf_header_read(json_string_value(json_array_get(files, 0)), &loaded, error);
}

void llama_model_free(struct llama_model *model)
{
    g_clear_pointer(&loaded, gguf_free);
}

struct llama_model_params llama_model_default_params(void)
{
    return (struct llama_model_params){0};
}

const char *llama_model_chat_template(const struct llama_model *model, const char *name)
{
    return gguf_header_string(loaded, "tokenizer.chat_template");
}

int32_t llama_model_n_layer(const struct llama_model *model)
{
    return (int32_t)((uint64_t)gguf_header_number(loaded, "block_count", 0, 0) % MAX_LAYERS);
}

#define CONSTANT(type, name, argument, value) \
    type name(const struct argument *unused)  \
    {                                         \
        return value;                         \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
CONSTANT(bool, llama_model_has_decoder, llama_model, true)
CONSTANT(bool, llama_model_has_encoder, llama_model, false)
CONSTANT(bool, llama_model_is_diffusion, llama_model, false)
CONSTANT(bool, llama_model_is_recurrent, llama_model, false)
CONSTANT(int32_t, llama_model_n_ctx_train, llama_model, 1)
CONSTANT(int32_t, llama_model_n_embd, llama_model, 1)
CONSTANT(uint64_t, llama_model_n_params, llama_model, 1)
CONSTANT(llama_token, llama_vocab_fim_mid, llama_vocab, LLAMA_TOKEN_NULL)
CONSTANT(llama_token, llama_vocab_fim_pre, llama_vocab, LLAMA_TOKEN_NULL)
CONSTANT(llama_token, llama_vocab_fim_suf, llama_vocab, LLAMA_TOKEN_NULL)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
