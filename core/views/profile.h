/* The files `profile`, `profile.json` and `traffic.csv`. */
#pragma once

#include "formats/run.h"

/* Each appends the whole of its file. `run` is NULL where the source has none. */
int profile_text(struct run *run, struct buffer *out);
int profile_json(struct run *run, struct buffer *out);
int profile_traffic_csv(struct run *run, struct buffer *out);
