/* Has a job judged, and turns what the solver found into the sentences, edges and places. */
#pragma once

#include "diagnosis/model/job.h"

/* From a finished job, whose texts are those of `diagnosis`, fills the rest of that. */
int report_make(struct job *job, struct diagnosis *diagnosis);
