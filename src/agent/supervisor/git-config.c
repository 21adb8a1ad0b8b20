#include "agent/supervisor/git-config.h"

#include <string.h>

void git_config_find_identity(const char *text, GString *identity)
{
    g_autofree char *lines = g_strdup(text);
    bool is_in_user = false;

    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        if (*g_strstrip(line) == '[')
            is_in_user = g_ascii_strncasecmp(line, "[user]", strlen("[user]")) == 0;
        else if (is_in_user && g_regex_match_simple("^(name|email)\\s*=", line, G_REGEX_CASELESS, 0))
            g_string_append_printf(identity, "%s\n", line);
    }
}

bool git_config_is_plain(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (char **line = lines; *line; line++)
        if (!g_regex_match_simple(
                "^(\\[(core|user|extensions|remote|branch)( "
                "\"[\\w./"
                "-]+\")?\\]|\\t(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|"
                "objectformat|refstorage|name|email|url|fetch|remote|merge) = (?!.*::)[^\\\\\\r]*)?$",
                *line, G_REGEX_RAW | G_REGEX_DOTALL | G_REGEX_DOLLAR_ENDONLY, 0))
            return false;
    return true;
}
