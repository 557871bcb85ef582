/* Says who waits for whom in a run, and why. result.h describes the answer. */
#pragma once

#include "diagnosis/result.h"
#include "formats/run.h"

/*
 * Looks at every rank once, and fills `diagnosis`. Call diagnosis_free whatever it returns. `run`
 * is NULL where the source has none.
 */
int diagnosis_make(struct run *run, struct diagnosis *diagnosis);

/*
 * If the run is a launch's second attempt or a later one, says so, and gives the first failure.
 * That costs a diagnosis of an earlier run.
 */
int diagnosis_add_attempts(struct run *run, struct diagnosis *diagnosis);

/* Each does both, and appends the result as diagnosis_put_text or diagnosis_put_json does. */
int diagnosis_text(struct run *run, struct buffer *out);
int diagnosis_json(struct run *run, struct buffer *out);
