/*
 * Tells of the ranks that do not wait: where they are, how they died, or that they cannot be seen.
 */
#pragma once

#include "diagnosis/report/wording.h"

/* Gathers statements on the suspects that live, and on ranks whose state is not certain. */
void states_describe(struct report_draft *report);

/* The headline of a job that crashed. It also gives the suspects their places. */
void states_say_crash(struct report_draft *report);

/* The last sentence of any job in which ranks died. */
void states_say_deaths(struct report_draft *report);
