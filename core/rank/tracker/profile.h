/* Tells the helper thread where the rank's time has gone. */
#pragma once

#include "rank/guest/runtime.h"

/* A profile has rows for this many sites and peers, the costliest ones, and sums the rest. */
#define PROFILE_ROW_LIMIT 16384

/* Sets the fields of `activity` that are about time. */
void profile_look(struct activity *activity, const struct tick_scale *scale);

/* Adds the totals, the stretches and the traffic: see `profile` in struct observer. */
void profile_describe(struct snapshot *profile, const struct tick_scale *scale);

/* Sets them all to zero, if the runtime has ended since they were counted. */
void profile_clear(void);
