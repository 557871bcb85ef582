/* Puts into words the exceptions that were under way when ranks went wrong. */
#pragma once

#include "diagnosis/report/wording.h"

/* If an exception is the cause, says so as the headline, and returns true. */
bool exceptions_say_cause(struct report_draft *report);

/* Adds statements on the exceptions that the headline does not have, and that may matter. */
void exceptions_describe(struct report_draft *report);
