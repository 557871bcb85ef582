/* Finds CPython in a process. */
#pragma once

#include "inspect/process.h"
#include "python/layout.h"

/* Returns 1 if it is found, 0 if the process has no Python, and -ENOTSUP for another version. */
int python_runtime_find(struct process *process, struct python_layout *layout);
