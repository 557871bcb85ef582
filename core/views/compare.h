/* The files in compare/: the run that is shown against another, by set-up and by place. */
#pragma once

#include "formats/run.h"

/* Each appends a whole file. */
int compare_text(struct run *shown, struct run *other, struct buffer *out);
int compare_json(struct run *shown, struct run *other, struct buffer *out);
