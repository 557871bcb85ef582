/* The report's pictures, in SVG. None grows with the job beyond a fixed size. */
#pragma once

#include "diagnosis/result.h"
#include "profile/profile.h"

/* Who waits for whom. */
void charts_put_waits(struct buffer *out, struct diagnosis *diagnosis);

/* Each rank's working and waiting time. */
void charts_put_times(struct buffer *out, const struct profile *profile);

/* How many bytes each rank sent to each other. */
void charts_put_traffic(struct buffer *out, const struct profile *profile);
