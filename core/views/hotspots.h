/* The files hotspots, hotspots.json and export/hotspots.folded. */
#pragma once

#include "formats/run.h"

/* Each appends a whole file. `run` may be NULL. */
int hotspots_text(struct run *run, struct buffer *out);
int hotspots_json(struct run *run, struct buffer *out);
int hotspots_folded(struct run *run, struct buffer *out);
