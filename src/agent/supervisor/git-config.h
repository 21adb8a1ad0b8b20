/* git-config.h: the little that the supervisor reads of git's settings. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Appends the lines of the section [user] that give a name or an address. */
void git_config_find_identity(const char *text, GString *identity);
/* Whether it has only what git init and git clone write, which runs nothing. */
bool git_config_is_plain(const char *text);
