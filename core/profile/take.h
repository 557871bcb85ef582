/* Fills a profile from a run of any format. */
#pragma once

#include "formats/run.h"
#include "profile/profile.h"

/* Gives the ranks and those `parts`, finished. `run` may be NULL. Free the profile either way. */
int profile_take(struct profile *profile, struct run *run, unsigned parts);
