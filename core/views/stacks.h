/* The files `stacks` and `stacks.json`. `run` may be NULL, or of any format. */
#pragma once

#include "formats/run.h"

int stacks_text(struct run *run, struct buffer *out);
int stacks_json(struct run *run, struct buffer *out);
