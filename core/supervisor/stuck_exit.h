/*
 * A thread that is inside a filesystem that hangs cannot be killed, and until it is gone nobody can
 * wait for its process. This finds a program that has ended but for such threads of rankfs's.
 */
#pragma once

#include <stdbool.h>

/* If that is all that is left of the process, gives the status that waitpid would. */
bool stuck_exit_detect(int pid, int *status);
