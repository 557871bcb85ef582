/* Fills a profile from a run of any format. */
#pragma once

#include "formats/native/native.h"
#include "profile/profile.h"

/* Gives the ranks and those `parts`, finished. `run` may be NULL. Free the profile either way. */
int profile_take(struct profile *profile, struct run *run, unsigned parts);

/*
 * A rank publishes nothing while it stays in one wait, or outside any call. This is for how long it
 * is known to have gone on so since its snapshot.
 */
int64_t profile_time_since_taken(const struct observation *seen,
                                 const struct snapshot_times *times);
