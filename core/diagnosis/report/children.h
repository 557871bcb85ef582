/* Puts into words the processes below the suspects: those that they wait for, or that crashed. */
#pragma once

#include "diagnosis/report/wording.h"

/* Call it before the suspects' own places are added, since a child's line says more. */
void children_describe(struct report_draft *report);

/* One statement of those, on a child that any member waits for. */
void children_describe_awaited(struct report_draft *report, const struct job_member *member,
                               const struct child_place *child);
