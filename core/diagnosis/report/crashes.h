/* Tells how ranks died, and where. */
#pragma once

#include "diagnosis/report/wording.h"

/* The headline of a job that crashed. It also gives the suspects their places. */
void crashes_say_first(struct report *report);

/* The last sentence of any job in which ranks died. */
void crashes_say_rest(struct report *report);
