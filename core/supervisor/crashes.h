/* Stores why and where a rank failed. */
#pragma once

#include "supervisor/supervised.h"

/* Takes back the crash of a rank whose own handler has recovered from it. Its reader is idle. */
void crashes_withdraw(struct supervised *rank);

/* For a rank that has just gone: notes whether the kernel killed it for lack of memory. */
void crashes_check_memory(struct supervised *rank, struct supervised_list *ranks);

/* In the worker that seals a rank: brings its crash file into line with how it ended. */
void crashes_settle(const struct supervised *rank);
