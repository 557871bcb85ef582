/* Adds a wait to a diagnosis. */
#pragma once

#include "diagnosis/diagnosis.h"

void finding_add_wait(struct diagnosis *diagnosis, int rank, const char *call, struct ranks *on,
                      const char *site);
