#include "agent/memory/archive/turns.h"

#include <math.h>

#include "agent/memory/store/backlog.h"
#include "agent/memory/store/tables.h"
#include "agent/memory/text/dates.h"

typedef struct Reading {
    Memory *memory;
    const JsonLines *lines;
    TurnImport *import;
    GHashTable *seen; /* ids */
} Reading;

static const char *const known_keys[] = {"id", "conversation", "speaker", "time", "text"};

/* A spreadsheet's headings may have capitals. */
static json_t *lower_known_keys(json_t *line)
{
    json_t *mended = json_object(), *value;
    const char *key;

    json_object_foreach(line, key, value) {
        const char *name = key;

        for (size_t i = 0; i < G_N_ELEMENTS(known_keys); i++)
            if (g_ascii_strcasecmp(key, known_keys[i]) == 0 && !json_object_get(line, known_keys[i]) &&
                !json_object_get(mended, known_keys[i]))
                name = known_keys[i];
        json_object_set(mended, name, value);
    }
    return mended;
}

/* A string or a number, as text. Gives NULL for an absent or empty one. */
static int read_name(const json_t *line, const char *key, char **ret, Error *error)
{
    const json_t *value = json_get(line, key);
    double number = json_real_value(value);

    /* pandas writes 17 as 17.0 once a column has a gap. It must stay the same id. */
    if (json_is_real(value) && fabs(number) < 0x1p53 && number == trunc(number))
        *ret = g_strdup_printf("%.0f", number);
    else if (json_is_number(value))
        *ret = json_to_text(value);
    else if (json_is_string(value))
        *ret = json_string_length(value) ? g_strdup(json_string_value(value)) : NULL;
    else if (value)
        return error_set(error, -EINVAL, "\"%s\" must be a string or a number", key);
    return 0;
}

static void append_part(GString *id, const char *part)
{
    for (const char *p = part; *p; p++)
        if (strchr("%/@", *p))
            g_string_append_printf(id, "%%%02X", *p);
        else
            g_string_append_c(id, *p);
}

/* [PERSON@]CONVERSATION/ID */
static char *make_id(const char *person, const char *conversation, const char *own_id)
{
    GString *id = g_string_new(NULL);

    if (person) {
        append_part(id, person);
        g_string_append_c(id, '@');
    }
    append_part(id, conversation ?: "");
    g_string_append_printf(id, "/%s", own_id);
    return g_string_free(id, FALSE);
}

static json_t *make_details(json_t *line)
{
    g_autoptr(json_t) extra = json_copy(line);

    for (size_t i = 0; i < G_N_ELEMENTS(known_keys); i++)
        json_object_del(extra, known_keys[i]);
    return json_pack("{s:O, s:O*, s:O*}", "imported_id", json_get(line, "id"), "time", json_get(line, "time"), "extra",
                     json_object_size(extra) ? extra : NULL);
}

static bool is_own(const TurnImport *import, const char *speaker)
{
    for (size_t i = 0; speaker && import->own_names && i < import->own_names->len; i++)
        if (g_ascii_strcasecmp(import->own_names->pdata[i], speaker) == 0)
            return true;
    return false;
}

static int read_turn(const TurnImport *import, json_t *given, Item *item, Error *error)
{
    g_autoptr(json_t) line = lower_known_keys(given);
    g_autofree char *id = NULL;
    g_autofree char *time = NULL;

    int r = read_name(line, "id", &id, error) ?: read_name(line, "conversation", &item->thread, error) ?: read_name(line, "speaker", &item->title, error) ?: read_name(line, "time", &time, error) ?: read_name(line, "text", &item->text, error);
    if (r < 0)
        return r;
    if (!id || !json_object_get(line, "text"))
        return error_set(error, -EINVAL, "\"%s\" is missing", id ? "text" : "id");

    item->id = make_id(import->person, item->thread, id);
    item->kind = ITEM_TURN;
    item->person = g_strdup(import->person);
    item->project = g_strdup(import->project);
    item->text = item->text ?: g_strdup("");
    item->time = time ? time_parse(g_strstrip(time)) : 0;
    item->importance = 0.5;
    item->provenance = is_own(import, item->title) ? PROVENANCE_PERSON : PROVENANCE_OUTSIDE;
    item->local_only = import->local_only;
    item->details = make_details(line);
    return 0;
}

static bool has_same_words(const Item *a, const Item *b)
{
    return g_str_equal(a->text, b->text) && g_strcmp0(a->title, b->title) == 0;
}

static int find_next_position(Memory *memory, Item *item, Error *error)
{
    g_autoptr(Rows) row = NULL;

    int r = memory_query(memory, &row, error, "SELECT max(position) + 1 FROM items WHERE thread = ? AND kind = ?", "si",
                         item->thread, item->kind)
                ?: database_run(row, error);
    if (r >= 0)
        item->position = sqlite3_column_int64(row, 0);
    return MIN(r, 0);
}

/* Importing again takes no mark away, and undoes no review. Returns whether anything is new. */
static bool carry_over(Item *item, const Item *old)
{
    item->position = old->position;
    item->importance = old->importance;
    item->local_only |= old->local_only;
    item->project = item->project ?: g_strdup(old->project);
    if (!has_same_words(item, old))
        return true;

    item->replaced_by = g_strdup(old->replaced_by);
    if (item->provenance != PROVENANCE_PERSON)
        item->provenance = old->provenance;
    return item->provenance != old->provenance || item->local_only != old->local_only ||
           g_strcmp0(item->project, old->project) != 0 || !json_equal(item->details, old->details);
}

/* Facts come only from the person's own words. A turn that something was made of has had its dream. */
static int offer_to_dream(const Reading *reading, const Item *turn, Error *error)
{
    Memory *memory = reading->memory;

    if (!reading->import->for_dream || !turn->text[0])
        return 0;

    int r = memory_query(memory, NULL, error, "SELECT 1 FROM sources WHERE source = ?", "s", turn->id);
    if (r == 0 && turn->provenance == PROVENANCE_PERSON)
        r = backlog_add(memory, STEP_EXTRACT, turn->id, error);
    return r != 0 ? MIN(r, 0) : backlog_add(memory, STEP_SESSION, turn->id, error);
}

static int import_line(json_t *line, void *data, Error *error)
{
    Reading *reading = data;
    TurnImport *import = reading->import;
    g_autoptr(Item) item = g_new0(Item, 1);
    g_autoptr(Item) old = NULL;

    int r = read_turn(import, line, item, error) ?: memory_get(reading->memory, item->id, &old, error);
    if (r == -ENOENT)
        r = find_next_position(reading->memory, item, error);
    if (r < 0)
        return r;
    if (!g_hash_table_add(reading->seen, g_strdup(item->id)) && old && !has_same_words(item, old))
        return error_set(error, -EINVAL, "an earlier line of this conversation has the same id, and another text");
    import->n_own += is_own(import, item->title);
    if (old && !carry_over(item, old)) {
        import->n_unchanged++;
        return offer_to_dream(reading, item, error);
    }

    item_screen(item);
    import->n_suspect += item->provenance == PROVENANCE_SUSPECT;
    (*(old ? &import->n_changed : &import->n_added))++;
    return memory_store_item(reading->memory, item, error) ?: offer_to_dream(reading, item, error);
}

static int import_lines(Memory *memory, void *data, Error *error)
{
    return json_lines_read(((Reading *)data)->lines, import_line, data, error);
}

int turns_import(Memory *memory, const JsonLines *lines, TurnImport *import, Error *error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    return memory_change(memory, import_lines, &(Reading){memory, lines, import, seen}, error);
}
