/* Puts each wait into words, and into the diagnosis's edges. */
#pragma once

#include "diagnosis/report/wording.h"

/* With nothing wrong, it tells only of the waits that have lasted a while. */
int waiters_describe(struct report_draft *report);
