/* Finds what ranks run short of, which is a finding even if all do: input, memory or processors. */
#pragma once

#include "diagnosis/solve/delays.h"

void shortages_find(struct delay_search *search);

/* From which of a rank's readings on its memory has grown steadily, or -1 if it has not. */
int shortages_growth_start(const struct time_use *use);
