/* The report's map of how many bytes each rank sent to each other. */
#pragma once

#include "profile/profile.h"

void heat_map_put(struct buffer *out, const struct profile *profile);
