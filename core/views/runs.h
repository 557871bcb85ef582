/* The text of runs and runs.json. */
#pragma once

#include "formats/source.h"

/* Each appends the whole file, with a row for each run of `listing`. `shown` may be NULL. */
int runs_text(struct source *source, const struct source_listing *listing, const struct run *shown,
              struct buffer *out);
int runs_json(struct source *source, const struct source_listing *listing, const struct run *shown,
              struct buffer *out);
