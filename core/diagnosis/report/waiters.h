/* Puts each wait into words, and into the diagnosis's edges. */
#pragma once

#include "diagnosis/report/wording.h"

/* With nothing wrong, it tells only of the waits that have lasted a while. */
int waiters_describe(struct report_draft *report);

/*
 * Whether it tells of this member's waits. A short one is no news, unless the job hung or crashed.
 */
bool waiters_are_told(const struct report_draft *report, const struct job_member *member);
