/* Finds the ranks that the others keep waiting for, in any format and whatever the calls. */
#pragma once

#include "diagnosis/model/timings.h"
#include "diagnosis/result.h"
#include "formats/run.h"

/*
 * If there are stragglers, gives an empty `diagnosis` its verdict, suspects and sentences. If not,
 * it may put a sentence in `remark`, to be said after the headline, about a rank that was late all
 * the same. `run`, which may be NULL, is where it looks up the sites at which ranks wait.
 *
 * Returns how many collectives and periods it could compare across ranks, or a negative errno.
 */
int stragglers_find(struct timings *timings, struct run *run, struct diagnosis *diagnosis,
                    struct buffer *remark);
