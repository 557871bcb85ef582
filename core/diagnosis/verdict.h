/* Reaches the verdict on a rankfs run. */
#pragma once

#include "diagnosis/finding.h"
#include "diagnosis/job.h"

/* Fills a zeroed finding. */
int verdict_reach(const struct job *job, struct diagnosis *finding);
