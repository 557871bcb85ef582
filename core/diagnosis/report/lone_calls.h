/*
 * Finds a collective that only one rank has made.
 *
 * It pairs with whatever the others call next, and the job may run on for long, one call apart,
 * before two calls fail to agree. So the line at fault is not among those that wait.
 */
#pragma once

#include "diagnosis/report/wording.h"

/* Gathers a statement for each such call, if the job hangs on a collective. */
void lone_calls_describe(struct report_draft *report);
