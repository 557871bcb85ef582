/* The report's picture of what each rank's main thread did over the run. */
#pragma once

#include "base/ranks.h"
#include "formats/run.h"

/*
 * `length` is the longest rank's time. Where ranks must share rows, the lowest few of `singled_out`
 * get one each as well. `run` may be NULL.
 */
void time_axis_put(struct buffer *out, struct run *run, int64_t length, struct ranks *singled_out);
