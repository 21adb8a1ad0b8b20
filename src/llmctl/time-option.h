/* time-option.h: the values of --since and --until: a date, a time, "today", "now", or so long ago. */
#pragma once

#include <jansson.h>

#include "cli/command.h"

/* If the option of this name was given, sets the member NAME_usec to its time. A day stands for its first moment, or
 * with `through_day` for its last. */
int time_option_read(const Invocation *invocation, const char *name, bool through_day, json_t *parameters,
                     Error *error);
/* For what is kept by the day, perhaps in another time zone. Gives a date as 2027-03-14, any other time as
 * 2027-03-14T13:15:00Z, and NULL if the option was not given. */
int time_option_read_day(const Invocation *invocation, const char *name, char **ret, Error *error);
