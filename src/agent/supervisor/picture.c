#include "agent/supervisor/picture.h"

#include "base/files.h"

Entry picture_get_entry(GVariant *picture, size_t index)
{
    g_autoptr(GVariant) content = NULL;
    Entry entry;

    g_variant_get_child(picture, index, "(^&ayu@ay)", &entry.path, &entry.mode, &content);
    entry.content = g_variant_get_fixed_array(content, &entry.size, 1);
    entry.size--;
    return entry;
}

bool picture_is_of(GVariant *memory, const char *path)
{
    g_autoptr(GVariant) picture = g_variant_get_child_value(memory, 1);

    for (size_t i = 0; i < g_variant_n_children(picture); i++) {
        Entry entry = picture_get_entry(picture, i);

        if (!entry.content || entry.content[entry.size] != '\0' || !path_is_within(entry.path, path) ||
            g_pattern_match_simple("*/../*", entry.path) || g_str_has_suffix(entry.path, "/.."))
            return false;
    }
    return true;
}
