#include "engine/gguf-header.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "engine/runtime.h"

#define MAX_KEYS 256
#define MAX_KEY_BYTES 128
#define MAX_TEXT_BYTES 1024

static uint64_t needed_size(const GgufHeader *header)
{
    int64_t last = gguf_get_n_tensors(header) - 1;

    if (last < 0)
        return 0;

    /* ggml has checked that each tensor follows the one before it. */
    uint64_t size = gguf_get_data_offset(header);
    bool fits = g_uint64_checked_add(&size, size, gguf_get_tensor_offset(header, last)) &&
                g_uint64_checked_add(&size, size, gguf_get_tensor_size(header, last));
    return fits ? size : UINT64_MAX;
}

int gguf_header_read(const char *path, GgufHeader **ret, Error *error)
{
    g_autofree char *name = g_filename_display_basename(path);
    auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    char magic[4];

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set_errno(error, -errno, "cannot open %s", path);
    if (!S_ISREG(status.st_mode) || read(fd, magic, sizeof magic) != sizeof magic ||
        memcmp(magic, GGUF_MAGIC, sizeof magic) != 0)
        return error_set(error, -EINVAL, "%s is not a GGUF file", name);

    g_autoptr(GgufHeader) header = gguf_init_from_file(path, (struct gguf_init_params){.no_alloc = true});
    if (!header) {
        g_autofree char *what = g_strdup_printf("%s is cut short, damaged, or too new for this libllama", name);

        return runtime_fail(error, -EINVAL, what);
    }
    if (needed_size(header) > (uint64_t)status.st_size)
        return error_set(error, -EINVAL, "%s is cut short: it has %jd of %" PRIu64 " bytes; download it again", name,
                         (intmax_t)status.st_size, needed_size(header));

    *ret = g_steal_pointer(&header);
    return 0;
}

const char *gguf_header_string(const GgufHeader *header, const char *key)
{
    int64_t id = gguf_find_key(header, key);

    return id >= 0 && gguf_get_kv_type(header, id) == GGUF_TYPE_STRING ? gguf_get_val_str(header, id) : NULL;
}

/* A float, as the shortest decimal that means it: 1e-5 rather than 9.99999974737875e-6. */
static double shortest_decimal(float value)
{
    for (int digits = 1; digits < 9; digits++) {
        g_autofree char *text = g_strdup_printf("%.*g", digits, value);
        double decimal = g_strtod(text, NULL);

        if ((float)decimal == value)
            return decimal;
    }
    return value;
}

/* NULL for what JSON cannot hold, such as NaN. */
static json_t *number_to_json(enum gguf_type type, const void *items, size_t index)
{
    switch (type) {
    case GGUF_TYPE_BOOL:
        return json_boolean(((const uint8_t *)items)[index]);
    case GGUF_TYPE_UINT8:
        return json_integer(((const uint8_t *)items)[index]);
    case GGUF_TYPE_INT8:
        return json_integer(((const int8_t *)items)[index]);
    case GGUF_TYPE_UINT16:
        return json_integer(((const uint16_t *)items)[index]);
    case GGUF_TYPE_INT16:
        return json_integer(((const int16_t *)items)[index]);
    case GGUF_TYPE_UINT32:
        return json_integer(((const uint32_t *)items)[index]);
    case GGUF_TYPE_INT32:
        return json_integer(((const int32_t *)items)[index]);
    case GGUF_TYPE_UINT64: {
        uint64_t value = ((const uint64_t *)items)[index];

        return value > INT64_MAX ? json_real((double)value) : json_integer((json_int_t)value);
    }
    case GGUF_TYPE_INT64:
        return json_integer(((const int64_t *)items)[index]);
    case GGUF_TYPE_FLOAT32:
        return json_real(shortest_decimal(((const float *)items)[index]));
    case GGUF_TYPE_FLOAT64:
        return json_real(((const double *)items)[index]);
    default:
        return NULL;
    }
}

static json_t *scalar_to_json(const GgufHeader *header, int64_t id)
{
    enum gguf_type type = gguf_get_kv_type(header, id);

    if (type == GGUF_TYPE_STRING) {
        const char *text = gguf_get_val_str(header, id);

        return strlen(text) <= MAX_TEXT_BYTES ? json_string_lossy(text, -1) : NULL;
    }
    return type == GGUF_TYPE_ARRAY ? NULL : number_to_json(type, gguf_get_val_data(header, id), 0);
}

static json_t *item_to_json(const GgufHeader *header, int64_t id, size_t index)
{
    if (gguf_get_kv_type(header, id) != GGUF_TYPE_ARRAY)
        return scalar_to_json(header, id);
    if (gguf_get_arr_type(header, id) == GGUF_TYPE_STRING || index >= gguf_get_arr_n(header, id))
        return NULL;
    return number_to_json(gguf_get_arr_type(header, id), gguf_get_arr_data(header, id), index);
}

int64_t gguf_header_number(const GgufHeader *header, const char *name, size_t layer, int64_t fallback)
{
    g_autofree char *key = g_strconcat(gguf_header_string(header, "general.architecture") ?: "", ".", name, NULL);
    int64_t id = gguf_find_key(header, key);
    g_autoptr(json_t) value = id < 0 ? NULL : item_to_json(header, id, layer);

    if (json_is_boolean(value))
        return json_is_true(value);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

json_t *gguf_header_to_json(const GgufHeader *header)
{
    json_t *object = json_object();

    for (int64_t id = 0; id < gguf_get_n_kv(header) && json_object_size(object) < MAX_KEYS; id++) {
        const char *key = gguf_get_key(header, id);

        /* jansson declines a missing value, and a key that is not UTF-8. */
        if (strlen(key) <= MAX_KEY_BYTES && !g_str_has_prefix(key, "tokenizer.chat_template"))
            json_object_set_new(object, key, scalar_to_json(header, id));
    }
    return object;
}

double gguf_header_kv_values(const GgufHeader *header, size_t layer)
{
    int64_t n_heads = gguf_header_number(header, "attention.head_count", 0, 0);
    int64_t head_length = n_heads > 0 ? gguf_header_number(header, "embedding_length", 0, 0) / n_heads : 0;
    /* Some hybrids attend only in every nth layer; the others give the rest no heads. */
    int64_t interval = gguf_header_number(header, "full_attention_interval", 0, 1);
    int64_t n_query_heads = gguf_header_number(header, "attention.head_count", layer, 0);
    double n_kv_heads = (double)gguf_header_number(header, "attention.head_count_kv", layer, n_query_heads);
    double key_length = (double)gguf_header_number(header, "attention.key_length", layer, head_length);
    double value_length = (double)gguf_header_number(header, "attention.value_length", layer, head_length);

    return interval <= 1 || (layer + 1) % (size_t)interval == 0 ? n_kv_heads * (key_length + value_length) : 0;
}
