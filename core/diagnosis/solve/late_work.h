/* Finds what ranks were doing when they kept the others waiting. */
#pragma once

#include "diagnosis/solve/delays.h"

/* What each straggler does that the other ranks do not. */
void late_work_of_stragglers(struct delay_search *search);

/* These three explain the time for which all ranks wait. Each has what those before it leave. */

/* What ranks do in the steps for which they are late, and not in their other steps. */
void late_work_in_turn(struct delay_search *search);

/* Work during which a started send lies still, while its receiver waits. */
void late_work_with_held_sends(struct delay_search *search);

/* What a rank does that is always late for one call, and waits for another rank in some other. */
void late_work_before_one_call(struct delay_search *search);
