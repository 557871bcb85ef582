/* Puts the waits and faults of a rankfs run into words, below the headline. */
#pragma once

#include "diagnosis/blame.h"

/*
 * Adds to a finding whose verdict and suspects are set its "waits" and its further sentences.
 * `faults` is of struct fault. With no stall, it tells only of waits that have lasted a while.
 */
int explain_waits(struct waits *waits, const struct buffer *faults, struct diagnosis *finding);
