/* An llm-agent.conf with every section, and a command. Each number that is taken is in its range, a mistake names its
 * place, a byte order mark and CR LF change nothing, and a command that a rule forbids stays so after another. */
#include "agent-fuzz.h"
#include "agent/core/config.h"
#include "agent/loop/rights-permit.h"

static json_t *spell_entry(const Section *section, const Heading *entry)
{
    for (const Field *field = section->fields; field->name; field++) {
        if (field->type != FIELD_INT || field->max == 0)
            continue;

        int64_t value = G_STRUCT_MEMBER(int64_t, entry, field->offset);
        int64_t usual = section->defaults ? G_STRUCT_MEMBER(int64_t, section->defaults, field->offset) : 0;
        g_assert_true(value == usual || ((double)value >= field->min && (double)value <= field->max));
    }
    return json_pack("[s? s? o]", entry->name, entry->origin, fields_write(section->fields, entry));
}

/* All that was read, or the message. */
static json_t *load(const GString *text)
{
    g_autofree char *path = fuzz_write_file("llm-agent.conf", text->str, text->len);
    Error error = {0};

    config_unload();
    if (!fuzz_succeeded(config_load(&error), &error)) {
        g_assert_nonnull(strstr(error.message, path));
        return json_string(error.message);
    }

    json_t *all = json_array();
    for (const Section *const *section = agent_sections; *section; section++)
        for (size_t i = 0; i < config_list(*section)->len; i++)
            json_array_append_new(all, spell_entry(*section, config_list(*section)->pdata[i]));
    return all;
}

static Tier judge(const char *command)
{
    return permits_judge(&(Subject){"owner", "/work", "shell", "/work/a.md", command}, TIER_ASK, &(const char *){NULL});
}

FUZZ_TARGET(input)
{
    g_auto(Parts) parts = parts_split(input);
    const GString *text = parts_take(&parts);
    g_autoptr(GString) saved = as_saved_on_windows(text);
    g_autoptr(json_t) plain = load(text), again = saved ? load(saved) : NULL;

    if (saved)
        fuzz_assert_same_json(plain, again);

    const char *command = parts_take_text(&parts);
    g_autofree char *chained = g_strconcat("git status && ", command, NULL);
    if (json_is_array(plain) && judge(command) == TIER_FORBIDDEN)
        g_assert_cmpint(judge(chained), ==, TIER_FORBIDDEN);
}
