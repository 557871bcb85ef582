/* The files resources and resources.json: what each rank had, and what it used. */
#pragma once

#include "formats/run.h"

/* Each appends a whole file. `run` may be NULL. */
int resources_text(struct run *run, struct buffer *out);
int resources_json(struct run *run, struct buffer *out);
