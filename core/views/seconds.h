/* Times as the tables and the JSON of the profile's files give them. A negative one is unknown. */
#pragma once

#include "profile/profile.h"
#include "views/columns.h"

/* Each takes nanoseconds. */
void seconds_add(struct columns *table, double time, int decimals);
void seconds_write(struct buffer *out, const char *key, double time);

/* The same with the rank whose time it is: two cells, or an object. */
void seconds_add_extreme(struct columns *table, struct profile_extreme extreme, int decimals);
void seconds_write_extreme(struct buffer *out, const char *key, struct profile_extreme extreme);

/* Takes per cent. */
void seconds_add_share(struct columns *table, double share);
