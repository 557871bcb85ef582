/* Runs the program as a child, in such a way that its launcher and the program notice nothing. */
#pragma once

#include "store/seal.h"

/* The program has ended, but its process cannot, because the trace's filesystem hangs. */
#define CHILD_HELD_UP 1

/*
 * Passes signals on until the program has ended, and says how it did. Returns 0 or CHILD_HELD_UP,
 * or a negative errno if it could not be started.
 */
int child_run(char *const *command, struct death *death);

/* Ends this process in the same way. */
_Noreturn void child_imitate(const struct death *death);
