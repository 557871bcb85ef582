/* Works one rank's totals out from its events, for the formats that keep no totals. */
#pragma once

#include "formats/run.h"
#include "profile/profile.h"

/* Adds the rank's totals and then the rank. Returns -ENODATA, adding nothing, if it has none. */
int profile_add_from_events(struct profile *profile, struct run *run, int rank, unsigned parts);
