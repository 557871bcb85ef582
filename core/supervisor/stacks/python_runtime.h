/* Finds CPython in a process. */
#pragma once

#include "store/python_layout.h"
#include "supervisor/stacks/process.h"

/* Returns 1 if it is found, 0 if the process has no Python, and -ENOTSUP for another version. */
int python_runtime_find(struct process *process, struct python_layout *layout);
