/* Adds to a snapshot the threads and streams that wait, and the operations under way. */
#pragma once

#include "rank/tracker/description.h"

/* Returns false if memory ran out. */
bool waiters_describe(const struct description *description);
