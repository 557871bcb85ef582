/* What a profile says of the job as a whole. */
#pragma once

#include "profile/profile.h"

/* Appends one line, with no newline: the job's time, and its most and least waiting ranks. */
void profile_put_summary(struct buffer *out, struct profile *profile);
