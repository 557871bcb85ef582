/* Takes from a rank's snapshot its waiting time by period, and with whom it keeps step. */
#pragma once

#include "diagnosis/model/timings.h"
#include "store/snapshot.h"

/* Call it for ranks in rising order. A rank whose waits were not timed is left out. */
void history_read(struct timings *timings, int rank, const struct snapshot *snapshot);
