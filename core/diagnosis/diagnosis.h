/* Says who waits for whom in a run, and why. result.h describes the answer. */
#pragma once

#include "diagnosis/result.h"
#include "formats/run.h"

/*
 * Looks at every rank once, and fills `diagnosis`. Call diagnosis_free whatever it returns. `run`
 * is NULL where the source has none.
 */
int diagnosis_make(struct run *run, struct diagnosis *diagnosis);

/* Each appends the whole of a file: `diagnosis`, and `diagnosis.json`. */
int diagnosis_put_text(struct buffer *out, struct diagnosis *diagnosis);
int diagnosis_put_json(struct buffer *out, struct diagnosis *diagnosis);

/* Each makes a diagnosis, and appends that file. */
int diagnosis_text(struct run *run, struct buffer *out);
int diagnosis_json(struct run *run, struct buffer *out);
