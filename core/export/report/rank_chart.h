/* The report's chart of each rank's working and waiting time. */
#pragma once

#include "profile/profile.h"

void rank_chart_put(struct buffer *out, const struct profile *profile);
