/* Tells where the suspects are that do not wait, and of ranks whose state is in doubt. */
#pragma once

#include "diagnosis/report/wording.h"

void states_describe(struct report *report);
