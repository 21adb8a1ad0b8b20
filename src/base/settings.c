#include "base/settings.h"

#include <string.h>
#include <sys/stat.h>

#include "base/ini.h"
#include "base/text.h"
#include "base/user-path.h"

typedef struct Loader {
    Settings *settings;
    const char *dir, *path;
    const Section *section;
    json_t *values;
    void *target; /* what the section's fields fill */
} Loader;

static bool is_any_of(const char *text, const char *const *words)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);

    return g_strv_contains(words, lower);
}

/* What a suffix multiplies by, or 0 if the unit has no such suffix. */
static double read_suffix(Unit unit, const char *suffix)
{
    static const struct {
        Unit unit;
        const char *spellings[4];
        double factor;
    } suffixes[] = {
        {UNIT_BYTES, {"b"}, 1},
        {UNIT_BYTES, {"k", "kb", "kib"}, 0x1p10},
        {UNIT_BYTES, {"m", "mb", "mib"}, 0x1p20},
        {UNIT_BYTES, {"g", "gb", "gib"}, 0x1p30},
        {UNIT_BYTES, {"t", "tb", "tib"}, 0x1p40},
        {UNIT_SECONDS, {"s", "sec"}, 1},
        {UNIT_SECONDS, {"m", "min"}, 60},
        {UNIT_SECONDS, {"h"}, 3600},
        {UNIT_SECONDS, {"d"}, 86400},
        {UNIT_SECONDS, {"w"}, 7 * 86400},
        {UNIT_COUNT, {"k"}, 1e3},
        {UNIT_COUNT, {"m"}, 1e6},
        {UNIT_COUNT, {"g", "b"}, 1e9},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        if (suffixes[i].unit == unit && is_any_of(suffix, suffixes[i].spellings))
            return suffixes[i].factor;
    return suffix[0] ? 0 : 1;
}

/* A time that may run to a century, such as how long records are kept, is thought of in days or months. Reading its
 * "90" as seconds, or its "6m" as minutes, would delete them. */
static bool is_unclear_age(const Field *field, const char *suffix)
{
    return field->unit == UNIT_SECONDS && field->max > INT32_MAX && is_any_of(suffix, (const char *[]){"", "m", NULL});
}

/* Likewise "24", for a size that may run to gigabytes. */
static bool is_unclear_size(const Field *field, double number, const char *suffix)
{
    return field->unit == UNIT_BYTES && field->max > INT32_MAX && number > 0 && number < 1024 && !suffix[0];
}

static json_t *read_number(const Field *field, const char *text, Error *error)
{
    char *end;
    double number = g_ascii_strtod(text, &end);
    const char *suffix = end + strspn(end, " ");
    bool is_unclear = (number != 0 && is_unclear_age(field, suffix)) || is_unclear_size(field, number, suffix);
    double factor = is_unclear ? 0 : read_suffix(field->unit, suffix);

    if (end > text && factor > 0 && isfinite(number * factor))
        return json_real(factor > 1 ? round(number * factor) : number);

    error_set_field(error, -EINVAL, field->name, "must be %s, not '%s'",
                    field->unit == UNIT_BYTES     ? "a size such as 512M or 8G"
                    : is_unclear_age(field, "")   ? "a time such as 30min, 12h, 90d or 4w"
                    : field->unit == UNIT_SECONDS ? "a time such as 30s, 10m or 2h"
                    : field->unit == UNIT_COUNT   ? "a number such as 5000, 200k or 1.5M"
                                                  : "a number",
                    text);
    return NULL;
}

static json_t *read_list(const char *text)
{
    g_auto(GStrv) words = g_strsplit_set(text, ", \t", -1);
    json_t *list = json_array();

    for (char **word = words; *word; word++)
        if (**word)
            json_array_append_new(list, json_string(*word));
    return list;
}

/* A path may hold spaces, so only commas end it. */
static json_t *read_paths(const char *text, const char *dir)
{
    g_auto(GStrv) words = g_strsplit(text, ",", -1);
    json_t *list = json_array();

    for (char **word = words; *word; word++) {
        g_autofree char *path = *g_strstrip(*word) ? user_path_resolve(*word, dir) : NULL;

        if (path)
            json_array_append_new(list, json_string_lossy(path, -1));
    }
    return list;
}

json_t *settings_read_value(const Field *field, const char *text, const char *dir, Error *error)
{
    g_autofree char *changed = NULL;

    switch (field->type) {
    case FIELD_BOOL:
    case FIELD_SWITCH:
        if (is_any_of(text, (const char *[]){"true", "yes", "on", "1", NULL}))
            return json_true();
        return is_any_of(text, (const char *[]){"false", "no", "off", "0", NULL}) ? json_false() : json_string(text);
    case FIELD_INT:
    case FIELD_REAL:
        return read_number(field, text, error);
    case FIELD_STRINGS:
        return field->unit == UNIT_PATH ? read_paths(text, dir) : read_list(text);
    case FIELD_ENUM:
        changed = g_ascii_strdown(text, -1);
        break;
    default:
        changed = field->unit == UNIT_PATH ? user_path_resolve(text, dir) : NULL;
    }
    return json_string_lossy(changed ?: text, -1);
}

static const Section *find_section(const Settings *settings, const char *name)
{
    for (const Section *own = settings->own; own && own->section; own++)
        if (strcmp(own->section, name) == 0)
            return own;
    for (const Section *const *part = settings->parts; *part; part++)
        if (strcmp((*part)->section, name) == 0)
            return *part;
    return NULL;
}

static Heading *add_entry(Settings *settings, const Section *section)
{
    Heading *entry = section->defaults ? g_memdup2(section->defaults, section->size) : g_malloc0(section->size);

    g_ptr_array_add(g_hash_table_lookup(settings->entries, section), entry);
    return entry;
}

static int start_section(Loader *loader, const IniLine *line, Error *error)
{
    const Section *section = loader->section = find_section(loader->settings, line->section);

    if (!section)
        return error_set(error, -EINVAL, "there is no section [%s]; see %s(5)", line->section, loader->settings->file);
    if (section->named != (line->name != NULL))
        return error_set(error, -EINVAL, "write this header as [%s%s]", line->section, line->name ? "" : " NAME");

    g_autofree char *origin = g_strdup_printf("%s:%zu", loader->path, line->number);
    json_t *record = json_pack("{ss ss* so s{}}", "section", line->section, "name", line->name, "origin",
                               json_string_lossy(origin, -1), "values");
    json_array_append_new(loader->settings->sections, record);
    loader->values = json_get(record, "values");
    loader->target = loader->settings->owner;
    if (section->size == 0)
        return 0;

    Heading *entry = (Heading *)settings_find(loader->settings, section, line->name);
    if (entry && section->named)
        return error_set(error, -EINVAL, "there is already a [%s %s], at %s", line->section, line->name, entry->origin);
    loader->target = entry = entry ?: add_entry(loader->settings, section);
    *entry = (Heading){json_get_string(record, "name"), json_get_string(record, "origin")};
    return 0;
}

/* Takes `value`. */
static void keep_value(json_t *values, const Field *field, json_t *value)
{
    json_t *earlier = json_object_get(values, field->name);

    if (earlier)
        json_array_append_new(earlier, value);
    else
        json_object_set_new(values, field->name, field->repeats ? json_pack("[o]", value) : value);
}

/* Lists as other languages write them. Taken for a name, such an item would match nothing, and so forbid nothing. A
 * bracket may start an IPv6 address. */
static int check_items(const Field *field, const json_t *list, Error *error)
{
    static const char marks[] = "^!?(['\"\u2018\u201c]|\\[(?![[:xdigit:]]*:))|[;\uff0c\uff1b\u3001]";
    const json_t *item;
    size_t i;

    json_array_foreach(field->unit == UNIT_PATH ? NULL : list, i, item)
        if (g_regex_match_simple(marks, json_string_value(item), 0, 0))
            return error_set_field(error, -EINVAL, field->name,
                                   "takes items with plain commas between, and no quotes or brackets, not %s",
                                   json_string_value(item));
    return 0;
}

static int on_line(const IniLine *line, void *data, Error *error)
{
    Loader *loader = data;

    if (!line->key)
        return start_section(loader, line, error);

    const Field *fields = loader->section->fields;
    const Field *field = fields ? fields_find(fields, line->key) : loader->section->find_field(line->key);
    if (!field)
        return error_set(error, -EINVAL, "[%s] has no setting '%s'; see %s(5)", line->section, line->key,
                         loader->settings->file);
    if (json_object_get(loader->values, line->key) && !field->repeats)
        return error_set(error, -EINVAL, "'%s' is set twice in this section", line->key);
    if (line->value[0] == '\0' && field->type != FIELD_STRINGS)
        return error_set(error, -EINVAL, "'%s' has no value; remove the line to use the default", line->key);

    json_t *value = settings_read_value(field, line->value, loader->dir, error);
    if (!value)
        return -EINVAL;
    keep_value(loader->values, field, value);
    if (check_items(field, value, error) < 0)
        return -EINVAL;

    if (!fields)
        return loader->section->check_values(loader->values, error);

    int r = field_read(field, value, loader->target, error);
    return r == 0 && loader->section->accept ? loader->section->accept(loader->target, field, error) : r;
}

/* A link that leads nowhere is there too: its target may be on a disk that is not mounted yet. */
static bool is_absent(const char *path)
{
    return lstat(path, &(struct stat){0}) < 0 && errno == ENOENT;
}

static GPtrArray *list_files(const char *dir, const char *file)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *main_file = g_build_filename(dir, file, NULL);
    g_autofree char *drop_in_dir = g_build_filename(dir, "conf.d", NULL);
    g_autoptr(GDir) drop_ins = g_dir_open(drop_in_dir, 0, NULL);

    /* A folder that is there but cannot be read must not pass for an empty one; reading it as a file reports it. */
    if (!drop_ins && !is_absent(drop_in_dir))
        g_ptr_array_add(paths, g_strdup(drop_in_dir));
    for (const char *name; drop_ins && (name = g_dir_read_name(drop_ins));)
        if (name[0] != '.' && name_matches("*.conf", name))
            g_ptr_array_add(paths, g_build_filename(drop_in_dir, name, NULL));
    g_ptr_array_sort(paths, compare_strings);

    if (!is_absent(main_file))
        g_ptr_array_insert(paths, 0, g_steal_pointer(&main_file));
    return paths;
}

void settings_init(Settings *settings, const char *file, Config *owner, const Section *own, const Section *const *parts)
{
    *settings = (Settings){file, owner, own, parts, .sections = json_array()};
    settings->entries = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (const Section *const *part = parts; *part; part++) {
        g_hash_table_insert(settings->entries, (void *)*part, g_ptr_array_new_with_free_func(g_free));
        if (!(*part)->named)
            add_entry(settings, *part)->origin = (*part)->section;
    }
}

int settings_read(Settings *settings, const char *dir, Error *error)
{
    g_autoptr(GPtrArray) paths = list_files(dir, settings->file);
    int r = 0;

    for (size_t i = 0; r == 0 && i < paths->len; i++)
        r = ini_read(paths->pdata[i], on_line, &(Loader){settings, dir, paths->pdata[i]}, error);
    return r;
}

int settings_finish(Settings *settings, Error *error)
{
    for (const Section *const *part = settings->parts; *part; part++) {
        const GPtrArray *entries = settings_list(settings, *part);

        for (size_t i = 0; (*part)->finish && i < entries->len; i++)
            if ((*part)->finish(entries->pdata[i], settings->owner, error) < 0)
                return error_prefix(error, "%s", ((Heading *)entries->pdata[i])->origin);
    }
    return 0;
}

void settings_clear(Settings *settings)
{
    for (const Section *const *part = settings->parts; *part; part++) {
        const GPtrArray *entries = settings_list(settings, *part);

        for (size_t i = 0; (*part)->clear && i < entries->len; i++)
            (*part)->clear(entries->pdata[i]);
    }
    g_hash_table_unref(settings->entries);
    json_decref(settings->sections);
}

const GPtrArray *settings_list(const Settings *settings, const Section *section)
{
    return g_hash_table_lookup(settings->entries, section);
}

const void *settings_find(const Settings *settings, const Section *section, const char *name)
{
    const GPtrArray *entries = settings_list(settings, section);

    for (size_t i = 0; i < entries->len; i++) {
        const Heading *entry = entries->pdata[i];

        if (!name || g_ascii_strcasecmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

int secret_read(const char *path, char **ret, Error *error)
{
    g_autoptr(GError) problem = NULL;
    char *text;
    size_t length;

    if (!g_file_get_contents(path, &text, &length, &problem))
        return error_set(error, -EIO, "%s", problem->message);

    char *decoded = NULL;
    bool valid = text_decode_unicode(text, length, path, &decoded, NULL, NULL) == 0;
    size_t n_decoded = valid ? strlen(decoded) : 0;
    char *secret = g_strdup(valid ? g_strstrip(decoded) : "");

    explicit_bzero(text, length);
    g_free(text);
    if (decoded)
        explicit_bzero(decoded, n_decoded);
    g_free(decoded);
    for (const char *c = secret; *c; c++)
        valid = valid && g_ascii_isgraph(*c);
    if (!valid || secret[0] == '\0') {
        secret_free(secret);
        return error_set(error, -EINVAL, "%s must hold one line of plain ASCII, without spaces", path);
    }
    *ret = secret;
    return 0;
}

void secret_free(char *secret)
{
    if (secret)
        explicit_bzero(secret, strlen(secret));
    g_free(secret);
}

bool name_matches(const char *pattern, const char *name)
{
    g_autofree char *lower_pattern = g_ascii_strdown(pattern, -1), *lower_name = g_ascii_strdown(name, -1);

    return g_pattern_match_simple(lower_pattern, lower_name);
}

bool name_may_match(const char *pattern, const char *prefix)
{
    for (; *prefix && *pattern != '*'; pattern++, prefix++)
        if (*pattern != '?' && g_ascii_tolower(*pattern) != g_ascii_tolower(*prefix))
            return false;
    return true;
}
