/* Puts into words the processes below the suspects: those that they wait for, or that crashed. */
#pragma once

#include "diagnosis/report/wording.h"

/* Call it before the suspects' own places are added, since a child's line says more. */
void children_describe(struct report_draft *report);
